#!/bin/bash
# buildah_image.sh SCRATCH NAME SCRIPT [BASE_TAR]: builds an image of four layers and pushes it as NAME. Then
# pulls it into an empty store, and runs SCRIPT in buildah's mount of it. Give it a mount namespace of its own.
set -euo pipefail
scratch=$1 name=$2 script=$3 base_tar=${4:-}
store=$scratch/builder

b() { command buildah --root "$store/root" --runroot "$store/run" --storage-driver overlay "$@"; }

# Puts on the image what the function does in its root.
add_layer() {
  local container
  container=$(b from --quiet --pull=never "$image")
  (cd "$(b mount "$container")" && "$1")
  image=$(b commit --quiet --rm "$container")
}

tools() {
  if [[ -n $base_tar ]]; then
    tar --extract --numeric-owner --xattrs --xattrs-include='*' --file "$base_tar"
    return
  fi
  local programs=(/usr/bin/{find,getfattr,sha256sum,sort}) libraries
  mapfile -t libraries < <(ldd "${programs[@]}" | grep -oE '/\S+ \(' | tr -d ' (' | sort -u)
  cp --parents --dereference "${programs[@]}" "${libraries[@]}" .
  install -D /bin/busybox bin/sh
  mkdir etc
}

first() {
  mkdir -p t/{p/q,emptied/sub,was-directory/sub,real,kept,sticky} "t/$(printf 'long%.0s/' {1..40})"
  echo old | tee t/{p/q/old,emptied/old,emptied/sub/old,was-file,kept/{gone,changed,same}} 't/é  name' >/dev/null
  head -c 3000000 /dev/urandom >t/big
  truncate --size 5M t/zeros
  ln t/big t/big-again
  ln t/big t/kept/big-too
  ln -s real t/was-link
  ln -s /nowhere t/dangling
  mkfifo t/fifo
  install -o 1234 -g 1234 -m 700 -d t/private
  install -o 100000 -g 70000 -m 4750 t/kept/same t/private/setuid
  install t/kept/same t/capable
  chown -h 5:6 t/dangling
  chmod 1777 t/sticky
  setcap cap_net_raw=ep t/capable
  setfattr -n user.note -v first t/kept/changed t/kept/same t/kept t/real
  touch -h -d 2001-02-03 t/{big,dangling,private,fifo}
}

second() {
  rm -r t/{p,emptied,was-directory,was-file,was-link,kept/gone}
  mkdir t/{emptied,was-file,was-link}
  echo new | tee -a t/{emptied/new,was-directory,was-file/new,was-link/new,kept/changed} >/dev/null
  setfattr -n user.note -v second t/kept/changed
  chown 7:8 t/kept
  chmod 2750 t/real
}

third() {
  mkdir -p t/p/q
  echo new >t/p/q/new
  ln t/p/q/new t/private/new-again
  mv t/real t/renamed
  touch -d 2030-01-01 t/kept/same t/p
}

image=scratch
for layer in tools first second third; do add_layer "$layer"; done
b push --quiet --tls-verify=false "$image" "docker://$name"

store=$scratch/reader
chroot "$(b mount "$(b from --quiet --tls-verify=false "docker://$name")")" /bin/sh -c "$script"
