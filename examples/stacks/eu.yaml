# One installation of the shop. Apply shop-1.0.0.yaml first.
apiVersion: sutler/v1
kind: Stack
metadata: {name: eu, namespace: shop}
spec:
  blueprint: shop-1.0.0
  parameters: {region: eu-west}
