# Sutler, and a PostgreSQL server that it hands out databases on. From the repository's root:
#
#   docker build -f docker/Dockerfile -t sutler .
#   export SUTLER_TOKEN=$(openssl rand -hex 24) BROKER_PASSWORD=$(openssl rand -hex 24) DATABASE_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f docker/compose.postgres.yaml up --detach
x-sutler: &sutler
  image: ${SUTLER_IMAGE:-sutler}
  read_only: true
  cap_drop: [ALL]

services:
  server:
    <<: *sutler
    environment:
      SUTLER_ADMIN_TOKEN: ${SUTLER_TOKEN:?set SUTLER_TOKEN to the admin token that you want}
    ports: ["127.0.0.1:${SERVER_PORT:-8480}:8480"]
    volumes: ["server:/data"]
    restart: unless-stopped

  database:
    image: ${DATABASE_IMAGE:-postgres:17}
    environment:
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set DATABASE_PASSWORD to any long text}
      SUTLER_BROKER_PASSWORD: ${BROKER_PASSWORD:?set BROKER_PASSWORD to any long text}
    ports: ["127.0.0.1:${DATABASE_PORT:-5432}:5432"]
    volumes:
    - database:/var/lib/postgresql/data
    - ./postgres-admin.sql:/docker-entrypoint-initdb.d/admin.sql:ro
    stop_signal: SIGINT
    restart: unless-stopped

  # Registers the database, and ends.
  register:
    <<: *sutler
    command: broker add main --url postgres://sutler@database/postgres --driver-file /driver.yaml --update --wait
    environment:
      SUTLER_SERVER: http://server:8480
      SUTLER_TOKEN: ${SUTLER_TOKEN}
      SUTLER_BROKER_PASSWORD: ${BROKER_PASSWORD}
    volumes: ["${DRIVER_FILE:-./postgres-driver.yaml}:/driver.yaml:ro"]
    depends_on:
      server: {condition: service_healthy}
      database: {condition: service_started}
    healthcheck: {disable: true}

volumes:
  server:
  database:
