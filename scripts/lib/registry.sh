# shellcheck shell=bash
# Debian's docker-registry, for tests and benchmarks. It is only unpacked: installing it starts a service.

unpack_registry() (
  [[ -x build/tools/docker-registry ]] && return
  say "Unpacking docker-registry"
  mkdir -p build/tools
  tools=$PWD/build/tools
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" || exit
  download=(apt-get -qq -o Acquire::Retries=3 -o APT::Sandbox::User=root download docker-registry)
  if ! "${download[@]}" 2>/dev/null; then
    apt-get -qq update || true
    "${download[@]}"
  fi
  dpkg-deb --extract docker-registry_*.deb .
  install usr/bin/docker-registry "$tools/docker-registry.new"
  mv "$tools/docker-registry.new" "$tools/docker-registry"
)
