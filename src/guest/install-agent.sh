#!/bin/sh
# Puts dsec's agent on the system that this runs on, for use as a full VM's disk. Run it as root, in the guest or in
# a chroot of its disk. It needs x86-64, systemd, cgroup v2 and Linux 5.14, and does nothing outside dsec.

set -eu
umask 022
fail() {
  echo "install-agent.sh: $1" >&2
  exit 1
}
[ "$(id -u)" = 0 ] || fail "run it as root"
command -v systemctl >/dev/null || fail "this system has no systemd"

mkdir -p /opt/dsec-agent
base64 -d <<'END' | tar -xzC /opt/dsec-agent
@PROGRAMS@
END

cat >/etc/systemd/system/dsec-agent.service <<'END'
[Unit]
Description=dsec's agent
Wants=network-online.target
After=multi-user.target network-online.target
ConditionPathExists=/dev/virtio-ports/dsec.agent
StartLimitIntervalSec=0

[Service]
ExecStart=/opt/dsec-agent/dsec-guest service
Restart=always
Delegate=yes
KillMode=mixed
OOMPolicy=continue
OOMScoreAdjust=-1000
TasksMax=infinity
LimitNOFILE=1048576
IgnoreSIGPIPE=no
RuntimeDirectory=dsec-agent
RuntimeDirectoryMode=0700
StateDirectory=dsec-agent
StateDirectoryMode=0700
StandardError=journal+console
END

mkdir -p /etc/udev/rules.d
cat >/etc/udev/rules.d/99-dsec-agent.rules <<'END'
SUBSYSTEM=="virtio-ports", ATTR{name}=="dsec.agent", TAG+="systemd", ENV{SYSTEMD_WANTS}="dsec-agent.service"
END

# One that runs is left alone: it may be running this script.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl start dsec-agent.service
fi
sync -f /opt/dsec-agent
echo "The agent is installed."
