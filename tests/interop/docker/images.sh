# shellcheck shell=bash
# Images made from this machine's own files, so that no registry is needed. Source it after lib.sh.
#
#   build_sutler_image                 builds docker/Dockerfile as SUTLER_IMAGE; quick if nothing changed
#   compose ARGUMENT...                whichever Compose is installed
#   is_healthy CONTAINER

# shellcheck source=tests/interop/compiled.sh
source "$ROOT/tests/interop/compiled.sh"

# Tags and labels name the checkout, so that two checkouts never replace or prune each other's images.
CHECKOUT=$(cksum <<<"$ROOT" | cut -d ' ' -f 1)
SUTLER_IMAGE=sutler-test:$CHECKOUT
BUILDER_IMAGE=sutler-test-builder:$CHECKOUT
IMAGE_PROFILE=${IMAGE_PROFILE:-dev}
BUILD_ARGUMENTS=(--build-arg "BUILDER=$BUILDER_IMAGE" --build-arg "PROFILE=$IMAGE_PROFILE")

docker version >"$WORK/docker.log" 2>&1 || fail "this needs a running Docker Engine"
docker buildx version >/dev/null 2>&1 || export DOCKER_BUILDKIT=0

compose() {
  if docker compose version >/dev/null 2>&1; then docker compose "$@"; else docker-compose "$@"; fi
}

is_healthy() { [[ $(docker inspect -f '{{.State.Health.Status}}' "$1") == healthy ]]; }

# package_files PACKAGE...: the paths of those packages, of a shell, and of all that they depend on.
# shellcheck disable=SC2016  # the format is dpkg-query's to expand
package_files() {
  local path
  printf '%s\n' /bin /sbin /lib /lib64 /tmp /etc/passwd /etc/group /etc/alternatives/cc /usr/bin/cc
  apt-cache depends --recurse --important --installed dash coreutils "$@" | grep '^[a-z0-9]' |
    xargs dpkg-query -W -f '${db:Status-Status} ${binary:Package}\n' 2>/dev/null | sed -n 's/^installed //p' |
    xargs dpkg-query -L | grep '^/' | grep -Ev '^/usr/share/(doc|info|locale|man)/' |
    sed -E 's,^/(s?bin|lib|lib64)/,/usr&,' |
    while read -r path; do
      if [[ -e $path || -L $path ]]; then echo "$path"; fi
    done
}

# holds TAG RECIPE: whether the image exists and was made to that recipe.
holds() { [[ $(docker image inspect -f '{{index .Config.Labels "sutler.recipe"}}' "$1" 2>/dev/null) == "$2" ]]; }

# import_files TAG RECIPE [DOCKERFILE_LINE...]: an image of the paths on standard input, each in its
# own place, except that ROOT becomes /src.
import_files() {
  local line changes=(--change "LABEL sutler.checkout=$CHECKOUT sutler.recipe=$2")
  for line in "${@:3}"; do changes+=(--change "$line"); done
  # tar exits with 1 if something changes as it is read, as /tmp does while other lanes run.
  sed 's,^/,,' | LC_ALL=C sort -u |
    { tar -c -C / --no-recursion --ignore-failed-read --transform "s,^${ROOT#/}/,src/,S" -T - || (($? == 1)); } |
    docker import "${changes[@]}" - "$1" >>"$WORK/docker.log"
}

# Stands in for the official Rust image. It also holds the crates and what has been compiled of them,
# so the build needs no network and compiles little but Sutler.
import_builder() {
  local recipe toolchain cargo_home=${CARGO_HOME:-$HOME/.cargo}
  toolchain=$(rustc --print sysroot)
  recipe=$({ rustc -V && cat "$ROOT/Cargo.lock" "${BASH_SOURCE[0]}"; } | cksum | tr ' ' -)
  if holds "$BUILDER_IMAGE" "$recipe"; then return; fi
  step "making a builder image"
  need_packages gcc libc6-dev ca-certificates
  cargo fetch --locked --quiet --manifest-path "$ROOT/Cargo.toml" --target host-tuple
  {
    package_files gcc libc6-dev
    echo /etc/ssl/certs/ca-certificates.crt
    find "$toolchain"/{bin/{cargo,rustc},lib} "$cargo_home/registry"
    compiled_dependencies | sed "s,^,$ROOT/,"
  } | import_files "$BUILDER_IMAGE" "$recipe" "ENV PATH=$toolchain/bin:/usr/bin" \
    "ENV CARGO_HOME=$cargo_home CARGO_NET_OFFLINE=true CARGO_INCREMENTAL=0" || fail "could not make the builder"
}

build_dockerfile() {
  docker build --network none --force-rm "${BUILD_ARGUMENTS[@]}" -f "$ROOT/docker/Dockerfile" "$@" "$ROOT"
}

build_sutler_image() {
  import_builder
  step "building docker/Dockerfile with the $IMAGE_PROFILE profile"
  # A tag keeps the first stage, and so the cache, from being pruned with what earlier builds left.
  {
    build_dockerfile --target build -t "sutler-test-build:$CHECKOUT" &&
      build_dockerfile --target minimal --label "sutler.checkout=$CHECKOUT" -t "$SUTLER_IMAGE"
  } >"$WORK/build.log" 2>&1 || fail "the image did not build"
  docker image prune --force --filter "label=sutler.checkout=$CHECKOUT" >/dev/null
}
