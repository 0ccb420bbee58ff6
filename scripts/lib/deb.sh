# shellcheck shell=bash
# The Debian package of the programs in build/.

# Prints the libraries that the programs load, as a Depends field.
library_dependencies() (
  # It expects them in a source package.
  mkdir -p build/shlibdeps/debian/dsec/DEBIAN
  cd build/shlibdeps || exit
  touch debian/control
  cp ../dsec ../dsec-daemon ../dsec-cache ../dsec-check ../dsec-gateway ../dsec-vm debian/dsec
  dpkg-shlibdeps -O debian/dsec/dsec* | sed 's/^shlibs:Depends=//'
)

# stage_deb ROOT VERSION
stage_deb() {
  local root=$1 version=$2 share=$1/usr/share
  cmake --install build --strip --prefix "$root/usr" >/dev/null
  cp -r build/console "$root/usr/libexec/dsec/"
  if [[ -d build/guest-kernel ]]; then cp -r build/guest-kernel "$root/usr/libexec/dsec/"; fi
  install -Dm644 deploy/dsec.toml "$root/etc/dsec/dsec.toml"
  install -Dm644 deploy/dsec.service "$root/lib/systemd/system/dsec.service"
  install -Dm644 deploy/dsec.1 "$share/man/man1/dsec.1"
  install -Dm644 deploy/dsec.bash-completion "$share/bash-completion/completions/dsec"
  install -Dm644 -t "$share/dsec/fncall" deploy/fncall/{Dockerfile,packages.txt}
  install -Dm755 -t "$share/dsec/fncall" deploy/fncall/tune.sh
  install -Dm644 -t "$share/dsec/monitoring" deploy/monitoring/*
  install -Dm644 deploy/sysctl.conf "$share/doc/dsec/examples/sysctl.conf"
  install -Dm644 deploy/debian/copyright "$share/doc/dsec/copyright"
  install -Dm644 deploy/debian/lintian-overrides "$share/lintian/overrides/dsec"
  printf 'dsec (%s) unstable; urgency=medium\n\n  * Version %s of dsec.\n\n -- %s  %s\n' "$version" "$version" \
    "$(sed -n 's/^Maintainer: //p' deploy/debian/control)" "$(date -Ru)" >"$share/doc/dsec/changelog"
  gzip -9n "$share/man/man1/dsec.1" "$share/doc/dsec/changelog"
}

# make_deb DIRECTORY
make_deb() {
  local root=$PWD/build/deb version libraries
  version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' build/CMakeCache.txt)
  libraries=$(library_dependencies)
  rm -rf "$root"
  stage_deb "$root" "$version"
  install -d "$root/DEBIAN"
  install -m755 deploy/debian/{postinst,prerm,postrm} "$root/DEBIAN"
  install -m644 deploy/debian/conffiles "$root/DEBIAN"
  sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$(dpkg --print-architecture)/; s/@LIBRARIES@/$libraries/" \
    -e "s/@SIZE@/$(du -sk "$root" | cut -f1)/" deploy/debian/control >"$root/DEBIAN/control"
  (cd "$root" && find lib usr -type f -exec md5sum {} + >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$1" >/dev/null
}
