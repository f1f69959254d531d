# Three replicas on PostgreSQL, behind a load balancer. From the repository's root:
#
#   docker build -f docker/Dockerfile -t sutler .
#   mkdir -m 700 ~/.sutler
#   export KEY_FILE=~/.sutler/secret.key
#   openssl rand -base64 32 >"$KEY_FILE" && chmod 644 "$KEY_FILE"
#   export SUTLER_TOKEN=$(openssl rand -hex 24) DATABASE_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f docker/compose.replicas.yaml up --detach
x-replica: &replica
  image: ${SUTLER_IMAGE:-sutler}
  environment:
    SUTLER_STORE: postgres://sutler@database/sutler
    PGPASSWORD: ${DATABASE_PASSWORD:?set DATABASE_PASSWORD to any long text}
    SUTLER_ADMIN_TOKEN: ${SUTLER_TOKEN:?set SUTLER_TOKEN to the admin token that you want}
    SUTLER_KEY_FILE: /run/secrets/key
  secrets: [key]
  depends_on: [database]
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  replica-1: *replica
  replica-2: *replica
  replica-3: *replica

  database:
    image: ${DATABASE_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: sutler
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped

  balancer:
    image: ${BALANCER_IMAGE:-haproxy:3.2}
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports: ["127.0.0.1:${SERVER_PORT:-8480}:8480"]
    depends_on: [replica-1, replica-2, replica-3]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

secrets:
  key:
    file: ${KEY_FILE:?set KEY_FILE to the absolute path of a file made by openssl rand -base64 32}

volumes:
  database:
