apiVersion: sutler/v1
kind: Secret
metadata: {name: acme}
values: {username: demo, password: change-me-first}
