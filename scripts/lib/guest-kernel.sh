# shellcheck shell=bash
# Debian 12's kernel and a small initramfs for scripts/guest. Nothing is installed on the host.

readonly GUEST_MODULES='virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay erofs loop'

pack_guest() {
  local files=build/guest/files initramfs=build/guest/initramfs release
  rm -rf "$files" "$initramfs"
  mkdir -p "$files" "$initramfs"/{bin,modules}
  say "Unpacking the guest's kernel"
  run_mmdebstrap "$files" --variant=extract --architectures=amd64 --include=linux-image-amd64
  release=$(basename "$files"/lib/modules/*)
  depmod --basedir "$files" "$release"
  # shellcheck disable=SC2086
  modprobe --dirname "$files" --set-version "$release" --config /dev/null --show-depends --all $GUEST_MODULES |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
      cp "$module" "$initramfs/modules/"
      basename "$module" >>"$initramfs/modules/order"
    done
  cp /bin/busybox "$initramfs/bin/"
  cp scripts/lib/guest-init.sh "$initramfs/init"
  (cd "$initramfs" && find . | /bin/busybox cpio -o -H newc) >build/guest/initramfs.cpio
  cp "$files/boot/vmlinuz-$release" build/guest/vmlinuz
  rm -rf "$files" "$initramfs"
}

make_guest_kernel() {
  mkdir -p build/guest
  unless_done build/guest/stamp "$GUEST_MODULES $(sha256sum scripts/lib/guest-init.sh)" pack_guest
}
