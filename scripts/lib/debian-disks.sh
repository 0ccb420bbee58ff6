# shellcheck shell=bash
# Debian disks for full VMs, in build/disks: Debian's own kernel, initramfs, systemd and GRUB, for BIOS and UEFI.
# They are put together from files, with no mount or loop device.

readonly DISK_MIB=4096 DISK_ROOT_AT_MIB=9
readonly DISK_PACKAGES=(
  linux-image-amd64 systemd-sysv udev dbus zstd iproute2 procps python3 grub-pc-bin grub-efi-amd64-bin mtools fdisk
)

# make_boot_area ROOT: the partition table, both GRUBs and the EFI partition, in ROOT/tmp/boot.
make_boot_area() {
  chroot "$1" bash -eu <<END
cd /tmp
printf '%s\n' 'search.fs_label root root' 'linux /vmlinuz root=LABEL=root rw quiet net.ifnames=0 console=tty0 console=ttyS0' \
  'initrd /initrd.img' boot >grub.cfg
modules='part_msdos ext2 search_label linux boot'
grub-mkimage -O i386-pc -c grub.cfg -p / -o core.img biosdisk \$modules
grub-mkimage -O x86_64-efi -c grub.cfg -p / -o BOOTX64.EFI efi_gop \$modules
truncate -s ${DISK_MIB}M boot
printf '%s\n' 1MiB,8MiB,ef ${DISK_ROOT_AT_MIB}MiB,,83,* | sfdisk --quiet boot
dd status=none conv=notrunc if=/usr/lib/grub/i386-pc/boot.img of=boot bs=440 count=1
dd status=none conv=notrunc if=core.img of=boot seek=1
mformat -i boot@@1M -T 16384 ::
mmd -i boot@@1M ::EFI ::EFI/BOOT
mcopy -i boot@@1M BOOTX64.EFI ::EFI/BOOT
rm grub.cfg core.img BOOTX64.EFI
END
}

# make_disk_root NAME PACKAGES
make_disk_root() {
  local root=build/disks/$1.root
  say "Making the root of the disk $1 with mmdebstrap"
  rm -rf --one-file-system "$root"
  # A small initramfs, made once: under emulation the usual one takes ten seconds to unpack.
  # shellcheck disable=SC2016
  run_mmdebstrap "$DEBIAN_SUITE" "$root" --variant=apt --include="${DISK_PACKAGES[*]} $2" "${WITHOUT_MANUALS[@]}" \
    --dpkgopt=force-unsafe-io \
    --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d" && echo MODULES=list >"$1/etc/initramfs-tools/conf.d/small"' \
    --essential-hook='printf "%s\n" virtio_pci virtio_blk ahci sd_mod ext4 >"$1/etc/initramfs-tools/modules"'
  rm -f "$root"/etc/{resolv.conf,apt/apt.conf.d/99mmdebstrap,dpkg/dpkg.cfg.d/99mmdebstrap}
  echo sandbox >"$root/etc/hostname"
  echo 'nameserver 198.18.0.1' >"$root/etc/resolv.conf"
  printf '127.0.0.1 localhost\n::1 localhost\n127.0.1.1 sandbox\n' >"$root/etc/hosts"
  printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\nLinkLocalAddressing=no\n' >"$root/etc/systemd/network/wired.network"
  chroot "$root" systemctl --quiet enable systemd-networkd.service
  chroot "$root" systemctl --quiet mask timers.target e2scrub_reap.service modprobe@.service
  make_boot_area "$root"
  mv "$root/tmp/boot" "build/disks/$1.boot"
}

# write_disk NAME COMMAND...: runs the command on the root, and makes NAME.qcow2 of that.
write_disk() {
  local disk=build/disks/$1
  say "Writing $disk.qcow2"
  "${@:2}" "$disk.root"
  cp --sparse=always "$disk.boot" "$disk.img"
  mkfs.ext4 -q -F -L root -d "$disk.root" -E "nodiscard,assume_storage_prezeroed=1,offset=$((DISK_ROOT_AT_MIB << 20))" \
    "$disk.img" "$((DISK_MIB - DISK_ROOT_AT_MIB))M"
  qemu-img convert -f raw -O qcow2 "$disk.img" "$disk.qcow2"
  rm "$disk.img"
}

# debian_disk_root NAME PACKAGES
debian_disk_root() {
  mkdir -p build/disks
  unless_done "build/disks/$1.root.stamp" "$2 $(declare -f make_disk_root make_boot_area | cksum)" make_disk_root "$@"
}

# debian_disk NAME FILE COMMAND: makes it again when the file has changed.
debian_disk() {
  [[ -f build/disks/$1.qcow2 ]] || rm -f "build/disks/$1.stamp"
  unless_done "build/disks/$1.stamp" "$(cat "build/disks/$1.root.stamp" "$2" scripts/lib/debian-disks.sh | cksum)" write_disk "$1" "$3"
}

add_agent() { chroot "$1" sh <build/install-agent.sh; }

add_form() {
  install -Dm644 examples/computer_use/form.py "$1/opt/form.py"
  printf '%s\n' '[Unit]' 'After=systemd-udev-settle.service' 'Wants=systemd-udev-settle.service' '[Service]' \
    'ExecStart=xinit /usr/bin/python3 /opt/form.py -- -s 0 -dpms vt7' '[Install]' 'WantedBy=multi-user.target' \
    >"$1/etc/systemd/system/form.service"
  chroot "$1" systemctl --quiet enable form.service
}

make_server_root() {
  debian_disk_root server "$TEST_PACKAGES busybox-static ca-certificates curl iputils-ping"
}

# After the build, since it has the agent.
make_server_disk() { debian_disk server build/install-agent.sh add_agent; }

make_desktop_disk() {
  debian_disk_root desktop 'xserver-xorg-core xserver-xorg-input-libinput xinit python3-tk fonts-dejavu-core'
  debian_disk desktop examples/computer_use/form.py add_form
}
