"""A directory store with two images, and nodes that load them on demand."""

import hashlib
import json
import random
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from stores import DirectoryStore
from support import BUSYBOX, MIB, sh
from tars import member

# A workspace that doesn't compress. Its blob has the files in this order, with nothing between them.
DATA = "data"
FILES = {f"/f{index}": random.Random(index).randbytes(MIB) for index in range(24)}
DATA_BYTES = len(FILES) * MIB

either_mount = pytest.mark.parametrize("loop_devices", [False, True], ids=["by file", "by loop device"])
either_mount_in_the_long_run = pytest.mark.parametrize(
    "loop_devices", [False, pytest.param(True, marks=pytest.mark.long)], ids=["by file", "by loop device"]
)


class Store(DirectoryStore):
    def node(self, *, size_mb=1024, loop_devices=False, **options):
        config = f"[cache]\nsize_mb = {size_mb}\n[container]\nloop_devices = {json.dumps(loop_devices)}"
        return super().node(config=config, **options)

    def node_with_images(self, **options):
        """Publishing leaves nothing in a node's cache."""
        return publish_images(self.node(**options))

    @property
    def data_pack(self):
        return max((self.path / "packs").iterdir(), key=lambda pack: pack.stat().st_size)

    def traced_chunks(self):
        """Of DATA, for each recording."""
        trace = self.path / "traces" / self.data_pack.name
        lines = trace.read_text().splitlines()[1:] if trace.exists() else []
        return [[int(word) for word in line.split()[2:]] for line in lines]

    @contextmanager
    def away(self):
        elsewhere = self.path.rename(self.path.with_name("elsewhere"))
        try:
            yield
        finally:
            elsewhere.rename(self.path)


def publish_images(node):
    node.import_busybox()
    node.import_members(DATA, *(member(name, data) for name, data in FILES.items()))
    return node


def start(client, workspace=DATA, **fields):
    """A sandbox whose base has been read whole, so that only its workspace needs the store."""
    sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, workspace=workspace, **fields))
    sh(sandbox, "cat /bin/busybox > /dev/null")
    return sandbox


def assert_reads(sandbox, *names):
    expected = hashlib.md5(b"".join(FILES[name] for name in names)).hexdigest()
    assert sh(sandbox, f"cat {' '.join(names)} | md5sum").split()[0] == expected


def counters(node):
    return node.request("GET", "/v1/cache").json()


def fetched(node):
    return sum(counters(node)[f"{kind}_bytes"] for kind in ("on_demand", "read_ahead", "prefetched"))


def disk_usage(directory):
    total = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.lstat().st_blocks * 512
    return total


def flip_a_bit(path: Path, at):
    with open(path, "r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 1]))
