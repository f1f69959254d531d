# Sutler with PostgreSQL, Valkey and Garage, and the Stack `shop` of the Blueprint web-app. From the repository's root:
#
#   docker build -f docker/Dockerfile -t sutler .
#   export SUTLER_TOKEN=$(openssl rand -hex 24) BROKER_PASSWORD=$(openssl rand -hex 24)
#   export DATABASE_PASSWORD=$(openssl rand -hex 24) STORAGE_SECRET=$(openssl rand -hex 32)
#   docker compose -f docker/compose.web-app.yaml up --detach

# Each of these runs one command of Sutler's, and ends.
x-command: &command
  image: ${SUTLER_IMAGE:-sutler}
  read_only: true
  cap_drop: [ALL]
  environment:
    SUTLER_SERVER: http://server:8480
    SUTLER_TOKEN: ${SUTLER_TOKEN}
    SUTLER_BROKER_PASSWORD: ${BROKER_PASSWORD}
  volumes:
  - ${DRIVER_FILE:-./postgres-driver.yaml}:/postgres-driver.yaml:ro
  - ${WEB_APP_FILES:-./web-app}:/web-app:ro
  - ../examples/stacks/web-app-1.0.0.yaml:/blueprint.yaml:ro
  depends_on:
    server: {condition: service_healthy}
  healthcheck: {disable: true}

services:
  server:
    extends: {file: compose.postgres.yaml, service: server}

  database:
    extends: {file: compose.postgres.yaml, service: database}

  cache:
    image: ${CACHE_IMAGE:-valkey/valkey:9.1}
    user: valkey
    command: [sh, /start-valkey.sh]
    environment:
      SUTLER_BROKER_PASSWORD: ${BROKER_PASSWORD}
    ports: ["127.0.0.1:${CACHE_PORT:-6379}:6379"]
    volumes: ["cache:/data", "./web-app/start-valkey.sh:/start-valkey.sh:ro"]
    restart: unless-stopped

  storage:
    image: ${STORAGE_IMAGE:-dxflrs/garage:v2.2.0}
    environment:
      GARAGE_ADMIN_TOKEN: ${BROKER_PASSWORD}
      GARAGE_RPC_SECRET: ${STORAGE_SECRET:?set STORAGE_SECRET to 64 hexadecimal digits}
    ports: ["127.0.0.1:${STORAGE_PORT:-3900}:3900"]
    volumes: ["storage:/var/lib/garage", "./web-app/garage.toml:/etc/garage.toml:ro"]
    restart: unless-stopped

  prepare-storage:
    <<: *command
    image: ${CURL_IMAGE:-curlimages/curl:8.11.1}
    entrypoint: [sh, /web-app/prepare-garage.sh]

  register-database:
    <<: *command
    command: broker add main --url postgres://sutler@database/postgres --driver-file /postgres-driver.yaml --update --wait

  register-cache:
    <<: *command
    command: broker add cache --url valkey://sutler@cache --driver-file /web-app/valkey-driver.yaml --update --wait

  register-storage:
    <<: *command
    command: broker add storage --url s3+http://storage:3900 --secret storage --driver-file /web-app/garage-driver.yaml --update --wait
    depends_on:
      prepare-storage: {condition: service_completed_successfully}

  install:
    <<: *command
    command: apply -f /blueprint.yaml -f /web-app/stack.yaml --wait
    depends_on:
      register-database: {condition: service_completed_successfully}
      register-cache: {condition: service_completed_successfully}
      register-storage: {condition: service_completed_successfully}

volumes:
  server:
  database:
  cache:
  storage:
