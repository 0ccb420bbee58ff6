"""What the tests of full VMs share."""

import fcntl
import functools
import io
import os
import shutil

import pytest
from PIL import Image

from libdsec import DSecFullVMRunArgs
from nodes import Node
from support import REPO, sh

SERVER_DISK = REPO / "build/disks/server.qcow2"
DESKTOP_DISK = REPO / "build/disks/desktop.qcow2"
SERVER = "server"
BOOTED = "booted"
SMALL = {"memory_limit_mb": 512, "cpu_cores_limit": 1}

needs_desktop = pytest.mark.skipif(not DESKTOP_DISK.exists(), reason="run scripts/setup --guest")


def run_fullvm(client, image=BOOTED, **fields):
    return client.run_fullvm(DSecFullVMRunArgs(image, **fields))


def picture_of(png):
    return Image.open(io.BytesIO(png)).convert("RGB")


@functools.cache
def _prepared_images():
    assert SERVER_DISK.exists(), f"{SERVER_DISK} is missing: run scripts/test"
    with open(SERVER_DISK.with_name("images.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _prepare_images()


def _prepare_images():
    """A node's images. The boot takes half a minute, so they are kept until the disk or a program changes."""
    kept, stamp = REPO / "build/disks/images", REPO / "build/disks/images.stamp"
    inputs = [SERVER_DISK, *(REPO / "build" / name for name in ("dsec-daemon", "dsec-vm"))]
    if stamp.exists() and all(path.stat().st_mtime < stamp.stat().st_mtime for path in inputs):
        return kept
    stamp.unlink(missing_ok=True)
    shutil.rmtree(kept, ignore_errors=True)
    node = Node(vm="")
    node.data_dir.mkdir(0o700)
    try:
        with node.start().client() as client:
            client.images.import_(SERVER_DISK, SERVER, disk=True)
            with run_fullvm(client, SERVER, **SMALL) as sandbox:
                sh(sandbox, "for name in nc wget; do ln -s /bin/busybox /bin/$name; done")
                sandbox.pack_diff(BOOTED)
        node.terminate()
        shutil.move(node.data_dir / "images", kept)
    finally:
        node.close()
    stamp.touch()
    return kept


def with_disks(node):
    """Gives SERVER and BOOTED to a node that has not started yet."""

    def place(source, target):
        return os.symlink(source, target) if "/files/" in source else shutil.copy(source, target)

    node.data_dir.mkdir(0o700)
    shutil.copytree(_prepared_images(), node.data_dir / "images", copy_function=place)
    return node


def boot_sector(says="login: ", then=None):
    """A raw disk that says that on the console at once, and then copies each key there and to the screen."""
    code = b"\xba\xf8\x03" + b"".join(b"\xb0" + bytes([byte]) + b"\xee" for byte in says.encode())  # mov, out
    # The BIOS waits for a key; the BIOS shows it; out; and again.
    code += then or bytes.fromhex("b400 cd16 50 b40e cd10 58 baf803 ee ebf0")
    return (code.ljust(510, b"\0") + b"\x55\xaa").ljust(1 << 20, b"\0")


def import_disk(client, path, contents, name=None):
    path.write_bytes(contents)
    return client.images.import_(path, name or path.name, disk=True)


def run_tiny(client, image="tiny", **fields):
    return run_fullvm(
        client, image, **{"agent": False, "memory_limit_mb": 128, "cpu_cores_limit": 1} | fields
    )


def typed_on(sandbox):
    return sandbox.console().rpartition("login: ")[2]
