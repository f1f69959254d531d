# A web application's database, cache and bucket, from the drivers for PostgreSQL, Valkey and S3.
# A Stack `shop` gives one binding with all three:  sutler run --binding shop-app -- ./server
apiVersion: sutler/v1
kind: Blueprint
metadata: {name: web-app-1.0.0}
spec:
  family: web-app
  version: 1.0.0
  parameters:
  - {name: databasePlan, schema: {type: string}, default: standard}
  - {name: cachePlan, schema: {type: string}, default: standard}
  - {name: bucketPlan, schema: {type: string}, default: standard}
  resources:
    db:
      kind: ServiceInstance
      spec: {class: postgresql, plan: "${params.databasePlan}"}
    cache:
      kind: ServiceInstance
      spec: {class: valkey, plan: "${params.cachePlan}"}
    bucket:
      kind: ServiceInstance
      spec: {class: s3, plan: "${params.bucketPlan}"}
    sql:
      kind: ServiceBinding
      spec: {instanceRef: {name: "${names.db}"}}
    redis:
      kind: ServiceBinding
      spec: {instanceRef: {name: "${names.cache}"}}
    urls:
      kind: Secret
      values:
        DATABASE_URL: "${credentials.sql.uri}"
        REDIS_URL: "${credentials.redis.uri}"
        REDIS_PREFIX: '${credentials.redis.?prefix.orValue("")}'
    app:
      kind: ServiceBinding
      spec:
        instanceRef: {name: "${names.bucket}"}
        secretTransforms:
        - addKeysFrom: {secretRef: {name: "${names.urls}"}}
        # An application would take these for the address that it is to listen on.
        - removeKey: {key: host}
        - removeKey: {key: port}
  tasks:
    services: {apply: [db, cache, bucket]}
    logins: {apply: [sql, redis, urls]}
    app: {apply: [app]}
  plans:
    deploy:
      phases:
      - name: main
        steps:
        - {name: provision, tasks: [services]}
        - {name: bind, tasks: [logins]}
        - {name: combine, tasks: [app]}
