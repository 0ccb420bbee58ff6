#!/bin/busybox sh
# shellcheck shell=dash
# The guest's initramfs: it mounts the disk and starts systemd.

set -e
/bin/busybox --install /bin
while read -r module; do insmod "/modules/$module"; done </modules/order

mkdir -p /dev /new
mount -t devtmpfs devtmpfs /dev
mount -t ext4 /dev/vda /new
mount --move /dev /new/dev
exec switch_root /new /sbin/init
