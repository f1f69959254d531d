# Added to docker/compose.replicas.yaml: a broker, and a port on each replica for the checker.
services:
  replica-1:
    ports: ["127.0.0.1:${REPLICA_1_PORT}:8480"]
  replica-2:
    ports: ["127.0.0.1:${REPLICA_2_PORT}:8480"]
  replica-3:
    ports: ["127.0.0.1:${REPLICA_3_PORT}:8480"]
  database:
    # The official image says so itself, and `docker import` cannot.
    stop_signal: SIGINT
  broker:
    image: ${SUTLER_IMAGE}
    command: [demo-broker]
    environment:
      SUTLER_PASSWORD: ${BROKER_PASSWORD}
    ports: ["127.0.0.1:${BROKER_PORT}:8480"]
