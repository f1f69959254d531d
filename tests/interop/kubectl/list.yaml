apiVersion: v1
kind: List
items:
- apiVersion: sutler/v1
  kind: Secret
  metadata: {name: login}
  values: {username: orders, ports: [5432, 5433]}
