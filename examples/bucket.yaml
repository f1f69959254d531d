# A bucket at the demo broker, and credentials for it.
# The binding comes first, as kubectl deletes in this order. It waits for its instance.
apiVersion: sutler/v1
kind: ServiceBinding
metadata: {name: orders-app, namespace: shop}
spec:
  instanceRef: {name: orders}
---
apiVersion: sutler/v1
kind: ServiceInstance
metadata: {name: orders, namespace: shop}
spec:
  class: kv
  plan: small
  parameters: {size: 5, region: eu-west}
