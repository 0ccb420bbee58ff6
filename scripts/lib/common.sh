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

# Prints how many compilers may run at once: one for each core, as far as each gets 1.5 GiB.
parallel_jobs() {
  local bytes file limit jobs
  bytes=$(($(sed -n 's/^MemAvailable: *\([0-9]*\) kB/\1/p' /proc/meminfo) * 1024))
  # In a container, /proc/meminfo is the host's.
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    limit=$(cat "$file" 2>/dev/null || true)
    if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  done
  jobs=$((bytes / (1536 * 1024 * 1024)))
  if ((jobs > $(nproc))); then jobs=$(nproc); fi
  echo $((jobs > 0 ? jobs : 1))
}

# configure PRESET DIRECTORY. After the first time, Ninja does it again when that is needed.
configure() {
  mkdir -p "$2"
  [[ -f $2/build.ninja ]] || rm -f "$2/preset.stamp"
  unless_done "$2/preset.stamp" "$(sha256sum CMakePresets.json)" cmake --preset "$1" --log-level=WARNING
}
