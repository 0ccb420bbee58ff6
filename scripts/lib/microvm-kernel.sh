# shellcheck shell=bash
# The kernel of microVMs, in build/guest-kernel: Debian 13's Linux 6.12 for clouds. It is only unpacked, so the host
# boots as before.

unpack_microvm_kernel() {
  local files=$PWD/build/guest-kernel.partial release
  say "Unpacking the kernel of microVMs"
  rm -rf "$files" build/guest-kernel
  mkdir -p "$files"
  run_mmdebstrap trixie "$files" --variant=extract --architectures=amd64 --include=linux-image-cloud-amd64
  release=$(basename "$files"/usr/lib/modules/*)
  mkdir -p "$files/lib" build/guest-kernel/modules
  [[ -e $files/lib/modules ]] || ln -s ../usr/lib/modules "$files/lib/modules"
  depmod --basedir "$files" "$release"
  mv "$files/usr/lib/modules/$release" build/guest-kernel/modules/
  install -m644 "$files/boot/vmlinuz-$release" build/guest-kernel/vmlinuz
  install -m644 "$files/usr/share/doc/linux-image-$release/copyright" build/guest-kernel/
  rm -rf "$files"
}

make_microvm_kernel() {
  [[ -f build/guest-kernel/vmlinuz ]] || rm -f build/guest-kernel.stamp
  unless_done build/guest-kernel.stamp "$(sha256sum scripts/lib/microvm-kernel.sh)" unpack_microvm_kernel
}
