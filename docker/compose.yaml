# The server, and a broker apart from it. From the repository's root:
#
#   export SUTLER_TOKEN=$(openssl rand -hex 24) BROKER_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f docker/compose.yaml up --detach
x-sutler: &sutler
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: minimal
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  server:
    <<: *sutler
    environment:
      SUTLER_ADMIN_TOKEN: ${SUTLER_TOKEN:?set SUTLER_TOKEN to the admin token that you want}
    ports: ["127.0.0.1:${SERVER_PORT:-8480}:8480"]
    volumes: ["server:/data"]

  broker:
    <<: *sutler
    command: [demo-broker]
    environment:
      SUTLER_PASSWORD: ${BROKER_PASSWORD:?set BROKER_PASSWORD to any long text}
      # Credentials name this address, so they work from the host.
      SUTLER_PUBLIC_URL: http://127.0.0.1:${BROKER_PORT:-8481}
    ports: ["127.0.0.1:${BROKER_PORT:-8481}:8480"]
    volumes: ["broker:/data"]

volumes:
  server:
  broker:
