# A bucket at the demo broker, and credentials for it.
apiVersion: sutler/v1
kind: ServiceInstance
metadata: {name: orders, namespace: shop}
spec:
  class: kv
  plan: small
  parameters: {size: 5, region: eu-west}
---
apiVersion: sutler/v1
kind: ServiceBinding
metadata: {name: orders-app, namespace: shop}
spec:
  instanceRef: {name: orders}
