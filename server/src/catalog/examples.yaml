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
