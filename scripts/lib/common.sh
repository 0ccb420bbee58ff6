# shellcheck shell=bash
# What every script starts with: strict mode, the checkout as working directory, and messages.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
umask 022
PATH=$PATH:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# unless_done STAMP INPUTS COMMAND...: runs the command unless it last succeeded with these inputs.
unless_done() {
  local stamp=$1 inputs=$2
  shift 2
  if [[ -f $stamp && $(<"$stamp") == "$inputs" ]]; then return; fi
  rm -f "$stamp"
  "$@"
  printf '%s\n' "$inputs" >"$stamp"
}
