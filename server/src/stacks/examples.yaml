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
