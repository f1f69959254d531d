# shellcheck shell=bash
# What the interop lanes share. A lane is tests/interop/NAME/run, and begins:
#
#   # shellcheck source=tests/interop/lib.sh
#   source "$(dirname "$0")/../lib.sh"
#
# It then has ROOT, LANE_DIR, a scratch directory WORK and SUTLER_BIN. However it ends, what it
# started is stopped and WORK is removed; a failed lane first shows the end of each WORK/*.log.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
LANE_DIR=$(cd "$(dirname "$0")" && pwd)
LANE=$(basename "$LANE_DIR")
CACHE=$ROOT/target/interop
WORK=$(mktemp -d "${TMPDIR:-/tmp}/sutler-$LANE.XXXXXX")
SUTLER_BIN=$(realpath -m "${SUTLER_BIN:-$ROOT/target/debug/sutler}")
export ROOT LANE_DIR WORK SUTLER_BIN
export SUTLER_CONFIG_DIR=$WORK/config
export no_proxy="127.0.0.1,localhost${no_proxy:+,$no_proxy}"

exit_commands=()

step() { printf '== %s: %s\n' "$LANE" "$*"; }

fail() {
  printf 'FAILED %s: %s\n' "$LANE" "$*" >&2
  exit 1
}

# expect_equal WHAT WANTED GOT
expect_equal() { [[ $2 == "$3" ]] || fail "$1: wanted '$2', got '$3'"; }

# on_exit COMMAND...: runs when the lane ends, the last registered first.
on_exit() { exit_commands=("$(printf '%q ' "$@")" "${exit_commands[@]}"); }

clean_up() {
  local status=$? command log
  trap - EXIT
  if ((status != 0)); then
    for log in "$WORK"/*.log; do
      [[ -f $log ]] && printf -- '---- %s ----\n%s\n' "${log##*/}" "$(tail -n 40 "$log")" >&2
    done
  fi
  for command in "${exit_commands[@]}"; do eval "$command" || true; done
  rm -rf "$WORK"
  exit "$status"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# with_package_lock COMMAND...: runs it while no other lane installs anything. Lanes run side by side
# and share the package caches, and `apt-get update` fails rather than wait for its lock.
with_package_lock() { { flock 9 && "$@" 9<&-; } 9<"$ROOT/tests/interop"; }

apt_install() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get -o DPkg::Lock::Timeout=300 update &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
      install -y --no-install-recommends "$@"
}

# need_packages DEBIAN_PACKAGE...: installs those that are missing.
need_packages() {
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "installing ${missing[*]}"
  with_package_lock apt_install "${missing[@]}" >"$WORK/apt.log" 2>&1 || fail "could not install ${missing[*]}"
}

# unpack_package DEBIAN_PACKAGE: puts its files in CACHE/LANE/PACKAGE, kept between runs. It is for a
# package that would start a system-wide server if it were installed.
unpack_package() {
  local folder=$CACHE/$LANE/$1 options=(-o "Dir::State::Lists=$WORK/lists" -o "Dir::Cache=$WORK/apt")
  [[ ! -d $folder ]] || return 0
  step "fetching $1"
  mkdir -p "$WORK/lists/partial" "$WORK/apt" "$CACHE/$LANE"
  (cd "$WORK" && apt-get "${options[@]}" update && apt-get "${options[@]}" download "$1" &&
    dpkg-deb -R "$1"_*.deb unpacked && mv unpacked "$folder") >"$WORK/apt.log" 2>&1 || fail "could not fetch $1"
}

# use_venv PIP_ARGUMENT...: puts the lane's virtualenv first on PATH. It is kept between runs, and
# made again when the arguments, or the files that they name, change.
use_venv() {
  local venv=$CACHE/$LANE/venv argument
  local wanted="$venv $*"
  for argument in "$@"; do
    if [[ -f $argument ]]; then wanted+=$(<"$argument"); fi
  done
  if [[ ! -f $venv/.holds || $(<"$venv/.holds") != "$wanted" ]]; then
    step "installing $*"
    { python3 -m venv --clear "$venv" && "$venv/bin/pip" install "$@"; } >"$WORK/pip.log" 2>&1 ||
      fail "could not install $*"
    printf '%s' "$wanted" >"$venv/.holds"
  fi
  export PATH=$venv/bin:$PATH
}

# use_conda PACKAGE...: puts programs from conda-forge first on PATH, kept between runs.
use_conda() {
  local prefix=$CACHE/$LANE/conda
  if [[ ! -f $prefix/.holds || $(<"$prefix/.holds") != "$prefix $*" ]]; then
    command -v micromamba >/dev/null || fail "install micromamba, which fetches $*"
    step "installing $*"
    rm -rf "$prefix"
    with_package_lock micromamba create -y -p "$prefix" -c conda-forge "$@" >"$WORK/conda.log" 2>&1 ||
      fail "could not install $*"
    printf '%s' "$prefix $*" >"$prefix/.holds"
  fi
  export PATH=$prefix/bin:$PATH
}

# isolate_network LANE_ARGUMENT...: runs the lane again from its top, in a network namespace that has
# only loopback. Whatever the lane installs must come before this.
isolate_network() {
  local as_user=()
  if [[ -z ${SUTLER_TEST_ISOLATED:-} ]]; then
    need_packages iproute2 util-linux
    ((EUID == 0)) || as_user=(--map-current-user --keep-caps)
    # If the lane fails, its own logs should be the last that it shows.
    rm -f "$WORK"/*.log
    SUTLER_TEST_ISOLATED=1 unshare --net "${as_user[@]}" "$LANE_DIR/${0##*/}" "$@"
    exit
  fi
  ip link set lo up
  expect_equal "the interfaces that are up" lo "$(ip -o link show up | cut -d : -f 2 | xargs)"
}

# use_chromium LANE_ARGUMENT...: Chromium fails its open requests with ERR_NETWORK_CHANGED whenever an
# interface changes, as one does for each container that starts or stops. So this isolates the lane.
use_chromium() {
  need_packages chromium
  isolate_network "$@"
}

# wait_for WHAT COMMAND...: repeats the command until it succeeds, for WAIT_SECONDS (60) at most.
wait_for() {
  local what=$1 deadline=$((SECONDS + ${WAIT_SECONDS:-60}))
  shift
  until "$@" >"$WORK/last-wait.log" 2>&1; do
    ((SECONDS < deadline)) || fail "gave up waiting for $what"
    sleep 0.1
  done
}

# Prints a port that stays free until the lane binds it. The kernel hands out none below 32768 unasked,
# and the lanes take these in turn.
free_port() {
  local port
  mkdir -p "$CACHE"
  {
    flock 9
    read -r port <&9 || port=0
    for _ in {1..100}; do
      port=$((20000 + (port + 1) % 5000))
      if python3 -c "import socket; socket.socket().bind(('127.0.0.1', $port))" 2>/dev/null; then
        echo "$port" | tee "$CACHE/last-port"
        return
      fi
    done
    fail "found no free port up to $port"
  } 9<>"$CACHE/last-port"
}

# start NAME COMMAND...: runs it in the background with its output in WORK/NAME.log.
# Sets STARTED_PID.
start() {
  local log=$WORK/$1.log
  shift
  : >"$log"
  "$@" >>"$log" 2>&1 &
  STARTED_PID=$!
  on_exit stop "$STARTED_PID"
}

# Whether a pid is a job of this shell that still runs; a pid that was used again is not.
is_running() { [[ $'\n'$(jobs -pr)$'\n' == *$'\n'$1$'\n'* ]]; }

# stop PID [SIGNAL]: ends a process from `start`, by force if it takes more than 15 seconds.
stop() {
  local deadline=$((SECONDS + 15))
  is_running "$1" || return 0
  kill -s "${2:-TERM}" "$1"
  while is_running "$1" && ((SECONDS < deadline)); do sleep 0.05; done
  if is_running "$1"; then kill -s KILL "$1"; fi
  wait "$1" 2>/dev/null || true
}

# start_sutler [FLAG...]: sets SUTLER_URL, SUTLER_TOKEN and SUTLER_PID. The server is named by NAME
# (sutler), listens on LISTEN (a free port) and keeps its data in WORK/NAME-data, so calling this
# again after `stop` is a restart.
# shellcheck disable=SC2120  # the flags are optional
start_sutler() {
  local name=${NAME:-sutler} banner='Sutler is listening on '
  [[ -x $SUTLER_BIN ]] || fail "no binary at $SUTLER_BIN: run cargo build, or set SUTLER_BIN"
  SUTLER_TOKEN=interop-admin-token-0123456789
  start "$name" env SUTLER_ADMIN_TOKEN="$SUTLER_TOKEN" SUTLER_DATA_DIR="$WORK/$name-data" \
    SUTLER_LISTEN="${LISTEN:-127.0.0.1:0}" SUTLER_POLL_MIN=50ms SUTLER_POLL_MAX=500ms \
    SUTLER_RETRY_MIN=50ms SUTLER_RETRY_MAX=1s "$SUTLER_BIN" serve "$@"
  SUTLER_PID=$STARTED_PID
  wait_for "$name to listen" grep -q "^$banner" "$WORK/$name.log"
  SUTLER_URL=$(sed -n "s/^$banner//p" "$WORK/$name.log")
  export SUTLER_URL SUTLER_TOKEN SUTLER_PID
}

# api METHOD PATH [BODY]: calls /apis/sutler/v1/PATH as the admin and prints the reply. An error
# status fails, and the reply then goes to stderr.
api() {
  local reply body=()
  if (($# > 2)); then body=(-H 'Content-Type: application/json' --data-binary "$3"); fi
  if ! reply=$(curl -sS --fail-with-body -X "$1" -H "Authorization: Bearer $SUTLER_TOKEN" \
    "${body[@]}" "$SUTLER_URL/apis/sutler/v1/$2"); then
    printf '%s %s: %s\n' "$1" "$2" "$reply" >&2
    return 1
  fi
  printf '%s\n' "$reply"
}

# postgres_tool PROGRAM ARGUMENT...: one of PostgreSQL's server programs, which refuse to be root.
# They are Debian's, or those in POSTGRES_PROGRAMS.
postgres_tool() {
  local programs as_owner=()
  programs=${POSTGRES_PROGRAMS:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)}
  ((EUID != 0)) || as_owner=(runuser -u postgres --)
  (cd / && "${as_owner[@]}" "$programs/$1" "${@:2}")
}

# start_postgres [SETTING=VALUE...]: a private cluster that asks for passwords. Sets POSTGRES_URL
# (the superuser's), POSTGRES_PORT and POSTGRES_DIR (for `postgres_tool pg_ctl -D`).
# shellcheck disable=SC2120  # the settings are optional
start_postgres() {
  local home=$WORK/postgres password=interop-superuser
  need_packages postgresql
  POSTGRES_DIR=$home/data
  POSTGRES_PORT=$(free_port)
  POSTGRES_URL=postgres://postgres:$password@127.0.0.1:$POSTGRES_PORT/postgres
  export POSTGRES_URL POSTGRES_PORT POSTGRES_DIR
  mkdir "$home"
  echo "$password" >"$home/password"
  if ((EUID == 0)); then chmod o+x "$WORK" && chown -R postgres "$home"; fi
  postgres_tool initdb -D "$POSTGRES_DIR" -U postgres --pwfile "$home/password" -A scram-sha-256 \
    -E UTF8 --no-locale --no-sync >"$WORK/postgres.log" 2>&1 || fail "initdb failed"
  printf '%s\n' "port=$POSTGRES_PORT" "listen_addresses='127.0.0.1'" \
    "unix_socket_directories=''" "$@" >>"$POSTGRES_DIR/postgresql.conf"
  on_exit postgres_tool pg_ctl -D "$POSTGRES_DIR" -s -m immediate stop
  postgres_tool pg_ctl -D "$POSTGRES_DIR" -w start >>"$WORK/postgres.log" 2>&1 ||
    fail "PostgreSQL did not start"
}
