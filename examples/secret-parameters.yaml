# A parameter from a Secret reaches the broker, and reads <redacted> everywhere else.
# After changing the Secret, raise updateRequests to send it again.
apiVersion: sutler/v1
kind: Secret
metadata: {name: ledger-admin, namespace: shop}
values: {adminPassword: correct-horse-battery}
---
apiVersion: sutler/v1
kind: ServiceInstance
metadata:
  name: ledger
  namespace: shop
  annotations: {sutler/protected: "false"}  # with "true", a delete is refused
spec:
  class: kv
  plan: large
  parameters: {size: 100}
  parametersFrom: [{secretRef: {name: ledger-admin}}]
  updateRequests: 0
