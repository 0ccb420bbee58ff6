"""A node with a small disk and a store of its own, which all go at the end."""

import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from leftovers import MARK
from nodes import Node
from on_demand import Store

from .leaks import check_after_the_node

DISK_MB = 1024
CACHE_MB = 24  # Less than the work reads, so that the store stays needed.
STORE_PATIENCE = 1
JOB = "soak"

_FNCALL = """
[fncall]
image = "busybox"
[fncall.languages.sh]
file = "main.sh"
run = ["sh", "{file}"]
"""


def _new_node(config, **options):
    return Node(config=config + _FNCALL, wrapper=["prlimit", f"--rttime={MARK}"], **options)


def _run(*command):
    # In a session of its own, which Ctrl-C doesn't reach.
    subprocess.run(command, check=True, start_new_session=True)


class Rig(ExitStack):
    def __init__(self, referee):
        super().__init__()
        self.referee = referee

    def __enter__(self):
        with ExitStack() as stack:
            # Not /tmp, which may be memory.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dsec-", dir="/var/tmp")))
            (scratch / "disk").touch()
            _run("mke2fs", "-qt", "ext4", scratch / "disk", f"{DISK_MB}M")
            # In memory, or a stall of the host's disk would be an outage that nobody has caused.
            (scratch / "memory").mkdir()
            _run("mount", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "none", scratch / "memory")
            stack.callback(_run, "umount", "--lazy", scratch / "memory")
            self.store = Store(_new_node, scratch / "memory/store")
            self.node = self.store.node(size_mb=CACHE_MB, patience=STORE_PATIENCE)
            stack.callback(self._close_node)
            self.node.data_dir.mkdir()
            _run("mount", "-o", "loop", scratch / "disk", self.node.data_dir)
            self.node.start()
            # The layer with each sandbox's /etc/hosts and the like.
            self.own_files = {
                f"images/files/{file.name}" for file in self.node.data_dir.glob("images/files/*")
            }
            self.node.import_busybox()
            self.push(stack.pop_all())
        return self

    def _close_node(self):
        try:
            try:
                self._cancel_rollouts()
            finally:
                self.node.close(self._let_go_of_the_disk)
        except AssertionError as error:
            self.referee.breach("unclean end", f"{error!s:.2000}")

    def _cancel_rollouts(self):
        """After an interruption they would start more sandboxes."""
        if self.node.process is not None and self.node.process.poll() is None:
            with self.node.client() as client:
                client.job(JOB).stop()

    def _let_go_of_the_disk(self):
        check_after_the_node(self.node, self.referee)
        if self.referee.breaches:
            with tempfile.NamedTemporaryFile(prefix="dsec-soak-", suffix=".log", delete=False) as kept:
                shutil.copyfile(self.node.home / "log", kept.name)
            print(f"The node's log is kept in {kept.name}", file=sys.stderr)
        if self.node.data_dir.is_mount():
            _run("umount", "--lazy", self.node.data_dir)
