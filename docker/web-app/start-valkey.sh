#!/bin/sh
# Writes the admin into the file of users on the first start. From then on Sutler adds its logins there.
# The user `default` cannot sign in. It has rights because the server replays transactions as that user when it starts.
set -eu
if [ ! -f /data/users.acl ]; then
  printf 'user default off ~* &* +@all\nuser sutler on >%s ~* &* +@all\n' "$SUTLER_BROKER_PASSWORD" >/data/users.acl
fi
exec valkey-server --dir /data --aclfile /data/users.acl --databases 64 --appendonly yes
