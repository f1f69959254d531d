apiVersion: sutler/v1
kind: Account
metadata: {name: shop-ci}
spec:
  grants: [{role: developer, namespaces: [shop, "shop-*"]}]
---
apiVersion: sutler/v1
kind: Policy
metadata: {name: dev-is-free}
spec:
  match: {kinds: [ServiceInstance], namespaces: ["dev-*"]}
  rules: [{expression: plan.spec.free, message: Development namespaces use free plans only.}]
---
apiVersion: sutler/v1
kind: Quota
metadata: {name: shop}
spec:
  namespaces: [shop, "shop-*"]
  limits: [{max: 20}, {paid: true, max: 5}]
