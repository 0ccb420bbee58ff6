#!/bin/busybox sh
# shellcheck shell=dash
# PID 1 of scripts/guest: the host's files under a throwaway overlay, a disk for /tmp, and cgroup v2
# as systemd mounts it.

set -e
/bin/busybox --install /bin
while read -r module; do insmod "/modules/$module"; done </modules/order

mkdir -p /dev /host /changes /new
mount -t devtmpfs devtmpfs /dev
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /new

cd /new
mount --move /dev dev
mkdir dev/pts dev/shm
ln -s /proc/self/fd dev/fd
mount -t devpts devpts dev/pts
mount -t tmpfs tmpfs dev/shm
mount -t tmpfs tmpfs run
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 -o nsdelegate cgroup2 sys/fs/cgroup
mount -t ext4 dev/vda tmp
mkdir run/job
mount -t 9p -o trans=virtio job run/job
ip link set lo up
exec switch_root /new /bin/busybox sh -c '/bin/bash /run/job/command; echo $? >/run/job/status; /bin/busybox poweroff -f'
