# Registers a broker for some namespaces, with its free plans only. To run this one:
#   sutler demo-broker --password change-me-first
# The Broker comes first, as kubectl deletes in this order. It waits for its Secret.
apiVersion: sutler/v1
kind: Broker
metadata: {name: acme}
spec:
  url: http://127.0.0.1:8481
  auth: {secretRef: {name: acme}}
  relistInterval: 1h
  visibleTo: ["team-*"]
  catalogRestrictions: {servicePlan: ["spec.free=true"]}
---
apiVersion: sutler/v1
kind: Secret
metadata: {name: acme, namespace: sutler-system}
values: {username: demo, password: change-me-first}
