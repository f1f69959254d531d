#!/usr/bin/env bash
# Runs docker/compose.web-app.yaml, and uses the Stack's database, cache and bucket through its one binding.
#
#   web-app.sh [SUTLER_IMAGE DATABASE_IMAGE]     without them, it makes stand-ins of SUTLER_BIN and Debian's PostgreSQL

# shellcheck source=tests/interop/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/interop/docker/images.sh
source "$LANE_DIR/images.sh"
# shellcheck source=tests/interop/docker/stand-ins.sh
source "$LANE_DIR/stand-ins.sh"

quietly() { "$@" >>"$WORK/cleanup.log" 2>&1; }

step "docker/compose.web-app.yaml"
name=sutler-web-app-$$
export SUTLER_IMAGE=${1:-$name:sutler} DATABASE_IMAGE=${2:-$name:database}
export CACHE_IMAGE=$name:cache STORAGE_IMAGE=$name:storage CURL_IMAGE=$name:curl
if (($# == 0)); then make_sutler_image "$SUTLER_IMAGE" && make_database_image "$DATABASE_IMAGE"; fi
make_curl_image "$CURL_IMAGE"
use_conda "${CONDA_PROGRAMS[@]}"
make_cache_image "$CACHE_IMAGE"
make_storage_image "$STORAGE_IMAGE"

SERVER_PORT=$(free_port) DATABASE_PORT=$(free_port) CACHE_PORT=$(free_port) STORAGE_PORT=$(free_port)
STORAGE_SECRET=$(printf '%064d' 1)
export SERVER_PORT DATABASE_PORT CACHE_PORT STORAGE_PORT STORAGE_SECRET SUTLER_SERVER=http://127.0.0.1:$SERVER_PORT
export SUTLER_TOKEN=interop-admin-token-0123456789 BROKER_PASSWORD=interop-broker-password DATABASE_PASSWORD=interop-database
export COMPOSE_FILE=$ROOT/docker/compose.web-app.yaml COMPOSE_PROJECT_NAME=$name
export WEB_APP_FILES=$WORK/web-app DRIVER_FILE=$WORK/web-app/postgres-driver.yaml
cp -r "$ROOT/docker/web-app" "$WEB_APP_FILES"
cp "$ROOT/docker/postgres-driver.yaml" "$DRIVER_FILE"
sed -i -E "/^publicHost/ { s/:5432/:$DATABASE_PORT/; t; s/:6379/:$CACHE_PORT/; t; s/:3900/:$STORAGE_PORT/ }" "$WEB_APP_FILES"/*.yaml
chmod -R a+rX "$WEB_APP_FILES"

up() {
  if ! compose up --detach >"$WORK/compose.log" 2>&1 ||
    [[ $(timeout 120 docker wait "$(compose ps --all -q install)") != 0 ]]; then
    compose logs --tail 8 >"$WORK/services.log"
    fail "the Stack was not installed"
  fi
}

# app LINE: runs a shell line as the application, which has `object` for an object in its bucket.
app() {
  # shellcheck disable=SC2016  # the inner shell has the credentials
  local object='object() { curl -fsS --aws-sigv4 "aws:amz:$AWS_REGION:s3" -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" "$AWS_ENDPOINT_URL/$AWS_BUCKET/note" "$@"; }'
  "$SUTLER_BIN" run --binding shop-app -- sh -ec "$object; $1"
}

on_exit quietly compose down --volumes --timeout 1
up
# shellcheck disable=SC2016
app 'test -z "${PORT:-}"
  psql "$DATABASE_URL" -Xqc "CREATE TABLE notes AS SELECT 1 AS note"
  valkey-cli --no-auth-warning -u "$REDIS_URL" SET note 2
  object -X PUT -d 3' >/dev/null

step "the same credentials after down and up"
compose down >"$WORK/compose.log" 2>&1
up
# shellcheck disable=SC2016
notes=$(app 'psql "$DATABASE_URL" -XAtc "TABLE notes"; valkey-cli --no-auth-warning -u "$REDIS_URL" GET note; object' | xargs)
expect_equal "what the three services kept" "1 2 3" "$notes"
"$SUTLER_BIN" delete stack shop --wait
expect_equal "the instances that are left" "" "$("$SUTLER_BIN" get instances -o name 2>/dev/null)"
