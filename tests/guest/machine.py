"""A guest with the package, as its operator and its clients see it."""

from contextlib import contextmanager

from guest import Guest
from libdsec import DSecContainerRunArgs, DSecSyncClient
from support import BUSYBOX, eventually
from tars import busybox_members, tar_of

SOCKET = "/run/dsec/dsec.sock"
CONFIG = "/etc/dsec/dsec.toml"
PATIENCE = 300

# Each line is something of dsec's that is still there.
_REMAINS = """
    cat /proc/[0-9]*/mountinfo 2>/dev/null | grep -E 'erofs|/var/lib/dsec' || true
    find /sys/fs/cgroup -name 'dsec*' 2>/dev/null || true
    systemctl list-units --all --plain --no-legend 'dsec*.scope'
    losetup --list --noheadings
    ps -eo uid=,args= | awk '$1 >= 1069547520 || $2 ~ /dsec/'
"""


class Machine(Guest):
    def install(self, name="dsec.deb"):
        return self.run(f"dpkg --install {self.share}/{name}")

    def configure(self, toml):
        toml = f'images.default_registry = ""\n{toml}'
        self.run(f"echo '{toml}' > {CONFIG}; systemctl restart dsec")

    def remains(self):
        return self.run(_REMAINS)

    def assert_nothing_remains(self):
        # The kernel lets go of mounts and loop devices a moment after their last process.
        try:
            eventually(lambda: not self.remains(), 60)
        except AssertionError:
            raise AssertionError(self.remains()) from None

    @contextmanager
    def client(self, socket=SOCKET):
        """The host's SDK, which spares the guest a Python. The node gets the image BUSYBOX."""
        with DSecSyncClient(f"unix://{self.forward(socket)}", reconnect_timeout=PATIENCE) as client:
            if not client.images.list():
                (self.home / "busybox.tar").write_bytes(tar_of(*busybox_members()))
                client.images.import_(self.home / "busybox.tar", BUSYBOX)
            yield client


def start_sandbox(client, **fields):
    return client.run_container(DSecContainerRunArgs(BUSYBOX, **fields))
