#!/usr/bin/env bash
# The check of action.yml. Its arguments are the command that starts preflight, and it exits as the check does.
set -euo pipefail

check=("$@" check)
add_lines() {
  while read -r line; do
    if [ -n "$line" ]; then check+=("$line"); fi
  done <<<"${1//$'\r'/}"
}

if [ -n "$INPUT_TARGET" ]; then check+=("--target=$INPUT_TARGET"); fi
case "$INPUT_STRICT" in
  true) check+=(--strict) ;;
  false) check+=(--no-strict) ;;
  "") ;;
  *) echo "::error title=preflight::The input strict must be true or false." && exit 2 ;;
esac
add_lines "$INPUT_ARGS"
options=${#check[@]}
add_lines "$INPUT_PATHS"

check_as() { "${check[@]:0:options}" "--format=$1" -- "${check[@]:options}"; }

log=$(mktemp)
trap 'rm -f "$log"' EXIT
status=0
check_as github 2>"$log" || status=$?
cat "$log" >&2
# Indented, it is a block of code, in which no file's name can be taken for Markdown.
{ printf '### preflight\n\n' && sed 's/^/    /' "$log"; } >>"${GITHUB_STEP_SUMMARY:-/dev/null}"

if [ -n "$INPUT_SARIF_FILE" ] && [ "$status" -le 1 ]; then
  mkdir -p -- "$(dirname -- "$INPUT_SARIF_FILE")"
  : >"$INPUT_SARIF_FILE" || exit 2
  check_as sarif >"$INPUT_SARIF_FILE" 2>"$log" || [ $? -eq 1 ] || { cat "$log" >&2 && exit 2; }
fi
exit "$status"
