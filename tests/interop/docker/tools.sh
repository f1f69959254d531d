# shellcheck shell=bash
# The Dockerfile's target `tools`. Source it after images.sh and stand-ins.sh.

# Stands in for Debian's image. The build has no network, so this already holds the packages, and apt finds each
# name that the Dockerfile gives among those that are installed.
import_tools_base() {
  local packages=(apt ca-certificates git mariadb-client postgresql-client) recipe
  need_packages "${packages[@]}"
  recipe=$({ dpkg-query -W "${packages[@]}" && cat "${BASH_SOURCE[0]}"; } | cksum | tr ' ' -)
  if holds "$1" "$recipe"; then return; fi
  with_package_lock import_packages "$1" "$recipe" "${packages[@]}" perl || fail "could not make the base of the tools"
}

# import_packages TAG RECIPE PACKAGE...
import_packages() { { package_files "${@:3}"; echo /var/lib/dpkg/status; } | import_files "$1" "$2"; }

# Needs SUTLER_IMAGE, whose first stage is then in the cache.
check_tools_target() {
  local image=sutler-test-tools-$$ base=sutler-test-tools-base:$CHECKOUT program
  step "the target tools"
  import_tools_base "$base"
  use_conda "${CONDA_PROGRAMS[@]}"
  install -D "$(command -v tofu)" "$STAGE/usr/local/bin/tofu"
  import_stage "$image:tofu" 0
  local stand_ins=(--build-arg "TOOLS_BASE=$base" --build-arg "TOFU_IMAGE=$image:tofu")
  on_exit quietly docker image rm "$image:tools" "$image:default"
  {
    build_dockerfile "${stand_ins[@]}" --target tools -t "$image:tools" &&
      build_dockerfile "${stand_ins[@]}" -t "$image:default"
  } >"$WORK/build.log" 2>&1 || fail "the target tools did not build"

  describe() { docker image inspect -f "$2" "$1"; }
  local layers='{{.RootFS.Layers}}'
  local settings='{{with .Config}}{{.User}} {{.Entrypoint}} {{.Cmd}} {{.Volumes}} {{.Healthcheck}} {{.Env}}{{end}}'
  expect_equal "the default target's layers" "$(describe "$SUTLER_IMAGE" "$layers")" "$(describe "$image:default" "$layers")"
  expect_equal "the settings with tools" "$(describe "$SUTLER_IMAGE" "$settings")" "$(describe "$image:tools" "$settings")"
  for program in sutler tofu git pg_dump pg_restore psql mariadb-dump mariadb; do
    docker run --rm --network none --read-only --entrypoint "$program" "$image:tools" --version >>"$WORK/tools.log" 2>&1 ||
      fail "$program does not run in the image"
  done
}
