#!/bin/sh
# Writes the admin into the file of users on the first start. From then on Sutler adds its logins there.
set -eu
if [ ! -f /data/users.acl ]; then
  printf 'user default off\nuser sutler on >%s ~* &* +@all\n' "$SUTLER_BROKER_PASSWORD" >/data/users.acl
fi
exec valkey-server --dir /data --aclfile /data/users.acl --databases 64 --appendonly yes
