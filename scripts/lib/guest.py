"""Boots the guest of guest-image.sh under emulation, and logs in to it. scripts/guest runs this."""

import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

REPO = Path(__file__).resolve().parents[2]
IMAGE = REPO / "build/guest"

_BOOT_SECONDS = 600
_OWN_SESSION = ("-S", "none")
_ENVIRONMENT = "LANG=C.UTF-8 DSEC_TEST_SLOWDOWN=20"


class Guest:
    """A machine with a disk of its own. It sees the directory `share` at the same path, and can't change it.

    Commands go over SSH, so PAM and logind give them a session scope.
    """

    def __init__(self, share: Path, *, cgroup_version: int = 2) -> None:
        self.share = share
        self.cgroup_version = cgroup_version
        self._qemu: subprocess.Popen[bytes] | None = None
        self._port = 0

    def __enter__(self) -> Self:
        # Not /tmp, which may be memory.
        self.home = Path(tempfile.mkdtemp(prefix="dsec-guest-", dir="/var/tmp"))
        try:
            subprocess.run(["cp", "--sparse=always", IMAGE / "root.img", self.home / "disk"], check=True)
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.cut_power()
        shutil.rmtree(self.home, ignore_errors=True)  # ssh is removing its sockets too.

    def boot(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        # If this process is killed, so is QEMU.
        self._qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *self._qemu_command()],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        deadline = time.monotonic() + _BOOT_SECONDS
        # Emulation is slow enough for a login to come before logind, and get no session.
        ready = self.ssh(
            "systemctl is-system-running --wait; systemctl is-active systemd-logind", *_OWN_SESSION
        )
        while subprocess.run(ready, stdin=subprocess.DEVNULL, capture_output=True).returncode != 0:
            if self._qemu.poll() is not None or time.monotonic() > deadline:
                console = (self.home / "console").read_text(errors="replace")
                raise RuntimeError(f"the guest didn't boot:\n{console[-4000:]}")
            time.sleep(1)
        self._mount_share()

    def cut_power(self) -> None:
        """What the guest has not written to its disk is lost."""
        if self._qemu is not None:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None

    def ssh(self, script: str, *options: str) -> list[str]:
        """The command line that runs a shell script. A login takes seconds, so scripts share one."""
        settings = [
            "BatchMode=yes",
            "IdentitiesOnly=yes",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "LogLevel=ERROR",
            "KexAlgorithms=curve25519-sha256",  # The default takes seconds under emulation.
            "ConnectTimeout=60",
            "ControlMaster=auto",
            "ControlPersist=yes",  # Until the guest ends.
            f"ControlPath={self.home}/%p",
        ]
        return [
            *("ssh", "-F", "none", "-i", str(IMAGE / "key"), "-p", str(self._port)),
            *(f"-o{setting}" for setting in settings),
            *options,
            "root@127.0.0.1",
            f"export {_ENVIRONMENT}; {script}",
        ]

    def run(self, script: str, *, own_session: bool = False) -> str:
        """The stdout of a shell script whose every command must succeed."""
        command = self.ssh(f"set -eo pipefail\n{script}", *(_OWN_SESSION if own_session else ()))
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"`{script}` gave {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def forward(self, path: str) -> Path:
        """A Unix socket on the host that leads to the one at `path` in the guest."""
        near = Path(tempfile.mkdtemp(dir=self.home)) / "sock"
        subprocess.run(self.ssh("true", "-L", f"{near}:{path}"), stdin=subprocess.DEVNULL, check=True)
        return near

    def _qemu_command(self) -> list[str]:
        kernel_arguments = (
            "console=ttyS0 loglevel=4 panic=-1 mitigations=off no_timer_check cryptomgr.notests "
            f"systemd.default_timeout_start_sec={_BOOT_SECONDS} "
            f"systemd.unified_cgroup_hierarchy={int(self.cgroup_version == 2)}"
        )
        if self.cgroup_version == 1:
            kernel_arguments += " SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1"
        share = str(self.share).replace(",", ",,")
        return [
            *shlex.split("qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 4096 -nodefaults -display none"),
            *("-no-reboot", "-serial", f"file:{self.home}/console", "-append", kernel_arguments),
            *("-kernel", str(IMAGE / "vmlinuz"), "-initrd", str(IMAGE / "initramfs.cpio")),
            *("-drive", f"file={self.home}/disk,format=raw,if=virtio,cache=unsafe"),
            *("-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{self._port}-:22"),
            *("-virtfs", f"local,path={share},mount_tag=share,security_model=none,readonly=on"),
        ]

    def _mount_share(self) -> None:
        path = shlex.quote(str(self.share))
        self.run(f"""
            mkdir -p /run/share/{{host,changes,work}} {path}
            cd /run/share
            mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 share host
            mount -t overlay -o lowerdir=host,upperdir=changes,workdir=work overlay {path}
        """)


def main(command: list[str]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _frame: sys.exit(128 + number))
    with Guest(REPO) as guest:
        script = f"cd {shlex.quote(str(REPO))} && {shlex.join(command)}"
        terminal = "-t" if sys.stdin.isatty() and sys.stdout.isatty() else "-T"
        return subprocess.run(guest.ssh(script, terminal)).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
