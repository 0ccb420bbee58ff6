# shellcheck shell=bash
# Programs of the distribution, for tests and benchmarks. They are only unpacked: installing a server starts it.

# usage: unpack_programs DIRECTORY PACKAGE NAME...
unpack_programs() (
  local directory=$PWD/$1 package=$2 name path
  shift 2
  say "Unpacking $package"
  mkdir -p "$directory"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch" || exit
  download=(apt-get -qq -o Acquire::Retries=3 -o APT::Sandbox::User=root download "$package")
  if ! "${download[@]}" 2>/dev/null; then
    apt-get -qq update || true
    "${download[@]}"
  fi
  dpkg-deb --extract "$package"_*.deb .
  for name; do
    path=$(find usr -type f -name "$name" -path '*bin/*')
    install "$path" "$directory/$name.new"
    mv "$directory/$name.new" "$directory/$name"
  done
)

unpack_registry() {
  [[ -x build/tools/docker-registry ]] || unpack_programs build/tools docker-registry docker-registry
}

unpack_docker() {
  [[ -x build/tools/docker/dockerd ]] && return
  unpack_programs build/tools/docker containerd containerd containerd-shim-runc-v2
  unpack_programs build/tools/docker docker.io docker-proxy dockerd
}

# Debian 13 gave the client a package of its own.
unpack_docker_cli() {
  [[ -x build/tools/docker-cli/docker ]] && return
  local package=docker.io
  if [[ $(apt-cache show docker-cli 2>/dev/null) == *Filename:* ]]; then package=docker-cli; fi
  unpack_programs build/tools/docker-cli "$package" docker
}

unpack_prometheus() { [[ -x build/tools/prometheus ]] || unpack_programs build/tools prometheus prometheus; }

unpack_etcd() { [[ -x build/tools/etcd ]] || unpack_programs build/tools etcd-server etcd; }
