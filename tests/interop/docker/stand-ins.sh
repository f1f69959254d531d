# shellcheck shell=bash
# Small stand-ins for the images of the compose files: a program of this machine and its libraries each.
# They take seconds to make. The docker lane tests the real Sutler image.

STAGE=$WORK/image
# shellcheck disable=SC2034  # for the scripts that source this
CONDA_PROGRAMS=(garage opentofu valkey-server)

# stage PATH...: puts those files and folders in the next image, each in its own place.
stage() { mkdir -p "$STAGE" && cp --recursive --dereference --parents "$@" "$STAGE"; }

stage_libraries_of() {
  local libraries
  mapfile -t libraries < <(ldd "$@" | grep -Eo '[[:space:]]/[^ ]+' | tr -d '[:blank:]' | sort -u)
  stage "${libraries[@]}"
}

# import_stage TAG USER_ID DOCKERFILE_LINE...: makes the image, to be removed when the lane ends.
import_stage() {
  local line changes=(--change "USER $2:$2")
  for line in "${@:3}"; do changes+=(--change "$line"); done
  tar -c -C "$STAGE" --owner "$2" --group "$2" --mode a+rX . | docker import "${changes[@]}" - "$1" >/dev/null
  on_exit quietly docker image rm "$1"
  rm -rf "$STAGE"
}

# SUTLER_BIN, with the settings of the real image.
make_sutler_image() {
  local settings
  stage_libraries_of "$SUTLER_BIN"
  install -D "$SUTLER_BIN" "$STAGE/usr/local/bin/sutler"
  mkdir "$STAGE/data"
  mapfile -t settings < <(grep -E '^(ENV|VOLUME|HEALTHCHECK|ENTRYPOINT|CMD) ' "$ROOT/docker/Dockerfile" | sort -u)
  import_stage "$1" 65532 "${settings[@]}"
}

make_database_image() {
  local home version
  need_packages postgresql
  home=$(printf '%s\n' /usr/lib/postgresql/* | sort -V | tail -n 1)
  version=${home##*/}
  stage /bin/sh "$home"/bin/{initdb,postgres,pg_ctl,psql} "$home"/lib/{plpgsql,dict_snowball}.so
  stage "/usr/share/postgresql/$version"/{*.*,timezonesets,extension} /usr/share/zoneinfo/UTC
  stage_libraries_of /bin/sh "$home"/bin/{initdb,postgres,pg_ctl,psql}
  mkdir -p "$STAGE"/{etc,tmp,var/lib/postgresql/data}
  echo 'postgres:x:999:999::/var/lib/postgresql:/bin/sh' >"$STAGE/etc/passwd"
  cp "$ROOT/tests/interop/docker/start-postgres.sh" "$STAGE"
  import_stage "$1" 999 "ENV PATH=$home/bin PGDATA=/var/lib/postgresql/data" \
    'CMD ["/bin/sh", "/start-postgres.sh"]'
}

make_balancer_image() {
  need_packages haproxy
  stage /usr/sbin/haproxy
  stage_libraries_of /usr/sbin/haproxy
  import_stage "$1" 99 'CMD ["/usr/sbin/haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]'
}

# stage_program NAME [PLACE]: a program on PATH, in /usr/local/bin or at PLACE. Its libraries keep their own places.
stage_program() {
  local program
  program=$(command -v "$1")
  stage_libraries_of "$program"
  stage "$program"
  mkdir -p "$STAGE/usr/local/bin"
  ln -s "$program" "$STAGE${2:-/usr/local/bin/$1}"
}

# These two take their programs from PATH.
make_cache_image() {
  stage_program sh
  stage_program valkey-server
  mkdir -p "$STAGE"/{data,etc}
  echo 'valkey:x:999:999::/data:/bin/sh' >"$STAGE/etc/passwd"
  import_stage "$1" 999
}

make_storage_image() {
  stage_program garage /garage
  import_stage "$1" 0 'CMD ["/garage", "server"]'
}

make_curl_image() {
  stage_program sh
  stage_program curl
  import_stage "$1" 100
}
