#!/bin/sh
# The stand-in image's entry point. It reads the same variables and SQL files as the official image's.
set -eu
user=${POSTGRES_USER:-postgres}
if [ ! -f "$PGDATA/PG_VERSION" ]; then
  echo "$POSTGRES_PASSWORD" >/tmp/password
  initdb --username "$user" --pwfile /tmp/password --auth-host scram-sha-256 --auth-local trust \
    --encoding UTF8 --no-locale --no-sync
  echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
  [ "$user" = postgres ] || echo "CREATE DATABASE $user" | postgres --single postgres
  for file in /docker-entrypoint-initdb.d/*.sql; do
    [ -f "$file" ] || continue
    pg_ctl -w -o "-c listen_addresses= -k /tmp" start
    psql -h /tmp -U "$user" -v ON_ERROR_STOP=1 -f "$file"
    pg_ctl -w stop
  done
fi
exec postgres -c listen_addresses='*' -c unix_socket_directories=
