# shellcheck shell=bash
# For the lanes that compile Sutler somewhere else, and should not compile its dependencies again.

# Lists the dependencies compiled so far, relative to ROOT. Cargo checks each before it trusts it.
# Swagger UI is left out because its generated source names the folder in which it was built.
compiled_dependencies() {
  (cd "$ROOT" && find target/debug/{.fingerprint,build,deps} \
    \( -name '*sutler*' -o -name 'blackbox-*' -o -name 'utoipa-swagger-ui-*' \) -prune -o -type f -print)
}
