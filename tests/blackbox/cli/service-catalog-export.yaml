# In the form that `kubectl get ... -A -o yaml` prints.
apiVersion: v1
kind: List
metadata:
  resourceVersion: ""
items:
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ClusterServiceBroker
  metadata:
    finalizers:
    - kubernetes-incubator/service-catalog
    name: acme
    resourceVersion: "812"
  spec:
    authInfo:
      basic:
        secretRef:
          name: acme-login
          namespace: catalog
    catalogRestrictions:
      servicePlan:
      - spec.clusterServiceClass.name in (kv-id, az5fzb),spec.externalName!=frozen
    relistBehavior: Duration
    relistDuration: 20m0s
    relistRequests: 3
    url: BROKER_URL
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ClusterServiceClass
  metadata:
    name: kv-id
  spec:
    clusterServiceBrokerName: acme
    externalID: kv-id
    externalName: kv
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ClusterServicePlan
  metadata:
    name: small-id
  spec:
    clusterServiceClassRef:
      name: kv-id
    externalID: small-id
    externalName: small
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ServiceInstance
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"kind":"ServiceInstance"}
    creationTimestamp: "2021-03-01T10:00:00Z"
    labels:
      servicecatalog.k8s.io/spec.clusterServiceClassRef.name: 0f3a
      team: checkout
    name: orders
    namespace: shop
  spec:
    clusterServiceClassExternalID: kv-id
    clusterServiceClassRef:
      name: kv-id
    clusterServicePlanExternalID: small-id
    clusterServicePlanRef:
      name: small-id
    externalID: old-instance
    parameters:
      size: 5
    parametersFrom:
    - secretKeyRef:
        key: admin
        name: orders-admin
    updateRequests: 1
    userInfo:
      username: kubernetes-admin
  status:
    asyncOpInProgress: false
    conditions:
    - status: "True"
      type: Ready
    deprovisionStatus: Required
    externalProperties:
      clusterServicePlanExternalID: small-id
      clusterServicePlanExternalName: small
      parameters:
        adminPassword: <redacted>
        size: 5
    provisionStatus: Provisioned
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ServiceBinding
  metadata:
    name: app
    namespace: shop
  spec:
    externalID: old-binding
    instanceRef:
      name: orders
    secretName: app-credentials
    secretTransforms:
    - renameKey:
        from: uri
        to: DATABASE_URL
    - addKey:
        jsonPathExpression: '{.hosts[0]}'
        key: host
        stringValue: null
        value: null
    - removeKey:
        key: hosts
    - addKey:
        key: driver
        value: a3Y=
  status:
    conditions:
    - status: "True"
      type: Ready
    externalProperties: {}
    unbindStatus: Required
- apiVersion: v1
  kind: Secret
  metadata:
    name: acme-login
    namespace: catalog
  data:
    password: YnJva2VyLXBhc3N3b3Jk
    username: cGxhdGZvcm0=
  type: Opaque
- apiVersion: v1
  kind: Secret
  metadata:
    name: orders-admin
    namespace: shop
  data:
    admin: eyJhZG1pblBhc3N3b3JkIjogImh1bnRlcjIyIn0=
- apiVersion: v1
  kind: Secret
  metadata:
    name: app-credentials
    namespace: shop
  data:
    DATABASE_URL: a3Y6Ly9vbGQ=
    driver: a3Y=
    host: ZGItMQ==
- apiVersion: v1
  kind: Secret
  metadata:
    name: unrelated
    namespace: shop
  data:
    key: aHVudGVyMjI=
