# shellcheck shell=bash
# The guest that guest.py boots, in build/guest: Debian 12's kernel, and a small root with systemd and
# no compiler. The root is of the host's release, so that what is built here runs there.

readonly GUEST_BOOT_MODULES='virtio_pci virtio_blk crc32c_generic ext4'
readonly GUEST_MODULES='virtio_net 9pnet_virtio 9p autofs4 binfmt_misc overlay erofs loop fuse tun veth sch_ingress cls_bpf'
readonly GUEST_PACKAGES=(
  systemd-sysv udev dbus libpam-systemd kmod openssh-server iproute2 python3-pip python3-venv
  acl attr busybox-static e2fsprogs erofs-utils libcap2-bin openssl procps xz-utils zstd
)

# module_files ROOT RELEASE MODULES: prints those and what they need, in the order of loading.
module_files() {
  # shellcheck disable=SC2086
  modprobe --dirname "$1" --set-version "$2" --config /dev/null --show-depends --all $3 |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

pack_guest_kernel() {
  local files=$PWD/build/guest/files initramfs=build/guest/initramfs release module
  rm -rf "$files" "$initramfs" build/guest/modules
  mkdir -p "$files" "$initramfs"/{bin,modules} build/guest/modules
  say "Unpacking the guest's kernel"
  run_mmdebstrap "$DEBIAN_SUITE" "$files" --variant=extract --architectures=amd64 --include=linux-image-amd64
  release=$(basename "$files"/lib/modules/*)
  depmod --basedir "$files" "$release"
  for module in $(module_files "$files" "$release" "$GUEST_BOOT_MODULES"); do
    cp "$module" "$initramfs/modules/"
    basename "$module" >>"$initramfs/modules/order"
  done
  cp /bin/busybox "$initramfs/bin/"
  cp scripts/lib/guest-init.sh "$initramfs/init"
  (cd "$initramfs" && find . | /bin/busybox cpio -o -H newc) >build/guest/initramfs.cpio
  cp "$files/boot/vmlinuz-$release" build/guest/vmlinuz

  # The rest are loaded on demand, as on a real host.
  for module in $(module_files "$files" "$release" "$GUEST_MODULES") "$files/lib/modules/$release"/modules.{builtin*,order}; do
    install -Dm644 "$module" "build/guest/modules/${module#"$files"/}"
  done
  depmod --basedir build/guest/modules "$release"
  rm -rf "$files" "$initramfs"
}

configure_guest_root() {
  local root=$1
  cp -r build/guest/modules/lib/modules "$root/usr/lib/"
  rm -f "$root"/etc/{resolv.conf,apt/apt.conf.d/99mmdebstrap} build/guest/key{,.pub}
  touch "$root/etc/resolv.conf" # The tests of network rules mount theirs over it.
  echo guest >"$root/etc/hostname"
  printf '127.0.0.1 localhost guest\n::1 localhost\n' >"$root/etc/hosts"
  ssh-keygen -q -t ed25519 -N '' -C guest -f build/guest/key
  install -Dm600 build/guest/key.pub "$root/root/.ssh/authorized_keys"
  printf '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\nLinkLocalAddressing=no\n' \
    >"$root/etc/systemd/network/guest.network"
  systemctl_in() { chroot "$root" systemctl --quiet "$@"; }
  systemctl_in enable systemd-networkd.service
  # Each would cost seconds under emulation, at a boot or at every login.
  systemctl_in mask user@.service getty.target timers.target e2scrub_reap.service \
    systemd-networkd-wait-online.service
}

# pack_guest_root PACKAGES
pack_guest_root() {
  local root=build/guest/root
  say "Making the guest's root with mmdebstrap"
  rm -rf --one-file-system "$root" build/guest/root.img
  run_mmdebstrap "$(host_suite)" "$root" --variant=apt --include="$1" \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io
  rm "$root/etc/dpkg/dpkg.cfg.d/99mmdebstrap"
  configure_guest_root "$root"
  mkfs.ext4 -q -d "$root" build/guest/root.img 16G
  rm -rf --one-file-system "$root"
}

# After the build, because the root has the libraries that the programs load, and no others.
make_guest() {
  local kernel packages
  kernel="$GUEST_BOOT_MODULES $GUEST_MODULES $(sha256sum scripts/lib/guest-init.sh)"
  packages="${GUEST_PACKAGES[*]},$(library_dependencies | sed 's/ ([^)]*)//g')"
  mkdir -p build/guest
  unless_done build/guest/kernel.stamp "$kernel" pack_guest_kernel
  unless_done build/guest/root.stamp "$kernel $packages $(sha256sum scripts/lib/guest-image.sh)" \
    pack_guest_root "$packages"
}
