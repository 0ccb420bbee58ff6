# shellcheck shell=bash
# Debian root file systems as tars, for the tests and the demo.

# The release is the same on every host, so that tests and figures are too.
readonly DEBIAN_SUITE=bookworm
readonly DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg
readonly UBUNTU_KEYRING=/usr/share/keyrings/ubuntu-archive-keyring.gpg
readonly TEST_PACKAGES=python3,git,less,procps,gdb,strace,libcap2-bin,acl,attr,passwd,login
readonly WITHOUT_MANUALS=(
  '--dpkgopt=path-exclude=/usr/share/doc/*' '--dpkgopt=path-exclude=/usr/share/locale/*'
  '--dpkgopt=path-exclude=/usr/share/man/*'
)

apt_source() {
  if [[ $1 == noble ]]; then
    echo "deb [signed-by=$UBUNTU_KEYRING] http://archive.ubuntu.com/ubuntu $1 main universe"
  else
    echo "deb [signed-by=$DEBIAN_KEYRING] ${DSEC_DEBIAN_MIRROR:-http://deb.debian.org/debian} $1 main"
  fi
}

# run_mmdebstrap SUITE TARGET OPTION...
run_mmdebstrap() {
  local suite=$1 target=$2 options=() line
  shift 2
  # mmdebstrap sees http_proxy, but none of the host's apt configuration.
  while IFS= read -r line; do
    options+=("--aptopt=$line")
  done < <(apt-config dump | grep -iE '^Acquire::https?::Proxy' || true)

  TMPDIR=${TMPDIR:-/var/tmp} mmdebstrap --mode=root --aptopt='Acquire::Retries "3"' "${options[@]}" "$@" \
    "$suite" "$target" "$(apt_source "$suite")"
}

bootstrap_debian() {
  local tar=$1
  shift
  say "Making $tar with mmdebstrap"
  # The hook keeps the host's name, resolver and proxy out of the image.
  # shellcheck disable=SC2016
  run_mmdebstrap "${suite:-$DEBIAN_SUITE}" "$tar.partial" --variant=apt --format=tar "$@" \
    --customize-hook='cd "$1/etc" && rm -f hostname resolv.conf apt/apt.conf.d/99mmdebstrap'
  mv "$tar.partial" "$tar"
}

# debian_base NAME MMDEBSTRAP_OPTION...: makes build/images/NAME.tar, unless it is up to date. The
# caller's `suite` may name another release.
debian_base() {
  local tar=build/images/$1.tar
  shift
  mkdir -p build/images
  [[ -f $tar ]] || rm -f "$tar.stamp"
  unless_done "$tar.stamp" "${suite:-$DEBIAN_SUITE} $*" bootstrap_debian "$tar" "$@"
}

make_test_base() {
  debian_base test-base --include="$TEST_PACKAGES"
}

make_network_base() {
  debian_base network-base --include=curl,git,iputils-ping,npm,python3-pip "${WITHOUT_MANUALS[@]}"
}

make_docker_base() {
  debian_base docker-base --include=docker.io,iptables "${WITHOUT_MANUALS[@]}"
}

# What deploy/fncall/Dockerfile makes, with no need of a registry.
make_fncall_base() {
  local suite=trixie recipe=deploy/fncall
  # The first hook is only there so that a change to the script makes the image again.
  debian_base fncall-base --include="$(paste -sd, $recipe/packages.txt)" "${WITHOUT_MANUALS[@]}" \
    '--dpkgopt=path-include=/usr/share/man/man1' --customize-hook=": $(cksum <$recipe/tune.sh)" --customize-hook="chroot \"\$1\" sh <$recipe/tune.sh"
}

make_demo_base() {
  debian_base demo-base --include=python3,git,procps "${WITHOUT_MANUALS[@]}"
}
