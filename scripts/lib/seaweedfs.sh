# shellcheck shell=bash
# SeaweedFS, the S3 server of the tests. Debian has none, so it comes from conda-forge.

install_seaweedfs() {
  local place=$PWD/build/tools/seaweedfs
  if [[ -x $place/bin/weed ]]; then return; fi
  if ! command -v micromamba >/dev/null; then
    say "There is no micromamba to install SeaweedFS with, so the tests of S3 will skip"
    return
  fi
  say "Installing SeaweedFS"
  rm -rf "$place"
  micromamba create --quiet --yes --prefix "$place" --override-channels --channel conda-forge seaweedfs=4.18
}
