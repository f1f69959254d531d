# shellcheck shell=bash
# For the lanes that follow what `sutler serve --demo` prints, as a newcomer would.

# follow_demo_output FILE: runs each curl line in it, and checks what they answer between them.
follow_demo_output() {
  local line wanted
  : >"$WORK/curl.log"
  while read -r line; do
    bash -c "$line --fail-with-body" >>"$WORK/curl.log" 2>&1 || fail "a printed line failed: $line"
  done < <(grep '^  curl ' "$1")
  for wanted in 'Hello from Sutler' '"name":"example"' '"uri":' '"name":"second"'; do
    grep -qF "$wanted" "$WORK/curl.log" || fail "no printed line answered with $wanted"
  done
}

# expect_pages URL: the pages that are built into the binary.
expect_pages() {
  local page
  for page in / /docs /docs/swagger-ui-bundle.js /openapi.json; do
    expect_equal "$page" 200 "$(curl -sS -o /dev/null -w '%{http_code}' "$1$page")"
  done
}
