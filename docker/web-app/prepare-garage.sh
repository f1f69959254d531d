#!/bin/sh
# Gives a new Garage its one node, and Sutler the admin token. It can be run again.
set -eu

call() { curl -fsS --retry 30 --retry-delay 1 --retry-connrefused -H 'Content-Type: application/json' "$@"; }
garage() { call -H "Authorization: Bearer $SUTLER_BROKER_PASSWORD" "$@"; }
admin=http://storage:3903/v2

status=$(garage "$admin/GetClusterStatus")
case $status in
*'"layoutVersion": 0,'*)
  node=${status#*'"id": "'}
  node=${node%%'"'*}
  garage -o /dev/null "$admin/UpdateClusterLayout" -d '{"roles": [{"id": "'"$node"'", "zone": "here", "capacity": 10000000000, "tags": []}]}'
  garage -o /dev/null "$admin/ApplyClusterLayout" -d '{"version": 1}'
  ;;
esac

call -X PUT -o /dev/null -H "Authorization: Bearer $SUTLER_TOKEN" -d '{"values": {"token": "'"$SUTLER_BROKER_PASSWORD"'"}}' \
  "$SUTLER_SERVER/apis/sutler/v1/namespaces/sutler-system/secrets/storage"
