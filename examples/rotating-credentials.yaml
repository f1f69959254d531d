# Read-only credentials, under the names that an application expects, replaced every 30 days.
# The old ones work for an hour longer. Raise rotationRequests to replace them now.
apiVersion: sutler/v1
kind: ServiceBinding
metadata: {name: reports-reader, namespace: shop}
spec:
  instanceRef: {name: reports}
  parameters: {role: reader}
  secretName: reports-env
  secretTransforms:
  - renameKey: {from: uri, to: KV_URL}
  - renameKey: {from: token, to: KV_TOKEN}
  - addKey: {key: KV_TIMEOUT_SECONDS, value: 5}
  rotationInterval: 720h
  rotationOverlap: 1h
  rotationRequests: 0
---
apiVersion: sutler/v1
kind: ServiceInstance
metadata: {name: reports, namespace: shop}
spec: {class: kv, plan: small}
