# One example of each kind, for the OpenAPI document. Those that users write can be created in this
# order, beside `sutler demo-broker`; a test does so.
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
---
apiVersion: sutler/v1
kind: Secret
metadata: {name: acme}
values: {username: demo, password: change-me-first}
---
apiVersion: sutler/v1
kind: Broker
metadata: {name: acme}
spec:
  url: http://127.0.0.1:8481
  auth: {secretRef: {name: acme}}
---
apiVersion: sutler/v1
kind: ServiceClass
metadata: {name: acme.kv}
spec: {broker: acme, externalID: kv-id, externalName: kv, description: Key-value buckets, bindable: true}
---
apiVersion: sutler/v1
kind: ServicePlan
metadata: {name: acme.kv.small}
spec: {broker: acme, class: kv, classID: kv-id, externalID: small-id, externalName: small, free: true, bindable: true}
---
apiVersion: sutler/v1
kind: ServiceInstance
metadata: {name: orders}
spec: {class: kv, plan: small, parameters: {size: 5}}
---
apiVersion: sutler/v1
kind: ServiceBinding
metadata: {name: orders-app}
spec:
  instanceRef: {name: orders}
  secretTransforms: [{renameKey: {from: uri, to: KV_URL}}]
---
apiVersion: sutler/v1
kind: Blueprint
metadata: {name: shop-1.0.0}
spec:
  family: shop
  version: 1.0.0
  parameters: [{name: size, schema: {enum: [small, large]}, default: small}]
  resources:
    db: {kind: ServiceInstance, spec: {class: kv, plan: "${params.size}"}}
    app: {kind: ServiceBinding, spec: {instanceRef: {name: "${names.db}"}}}
  tasks:
    database: {apply: [db]}
    access: {apply: [app]}
  plans:
    deploy:
      phases: [{name: main, steps: [{name: db, tasks: [database]}, {name: bind, tasks: [access]}]}]
---
apiVersion: sutler/v1
kind: Stack
metadata: {name: eu}
spec: {blueprint: shop-1.0.0, parameters: {size: large}}
---
apiVersion: sutler/v1
kind: Orphan
metadata: {name: orders-5c1d0a7e}
spec:
  broker: acme
  instanceID: 5c1d0a7e-93b4-5f26-8d0c-2e6b7a41f9c3
  serviceID: kv-id
  planID: small-id
  from: {kind: ServiceInstance, namespace: shop, name: orders}
---
apiVersion: sutler/v1
kind: Event
metadata: {name: acme.7be04f19c2a6d358, namespace: sutler-system}
involvedObject: {apiVersion: sutler/v1, kind: Broker, name: acme, uid: 0b8f6d52-47c1-4e9a-b3d7-a15e28c96f04}
type: Warning
reason: BrokerUnreachable
message: The catalog could not be fetched.
count: 3
firstTimestamp: "2030-01-31T12:00:00Z"
lastTimestamp: "2030-01-31T12:00:04Z"
