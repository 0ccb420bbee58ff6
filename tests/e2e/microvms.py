"""What the tests of microVMs share."""

import platform
from pathlib import Path

import pytest

from libdsec import DSecMicroVMRunArgs
from support import DEBIAN, host_pids_of, status_of

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="microVMs are x86-64 only")

# One shape, and so one template, serves most tests.
SMALL = {"memory_limit_mb": 512, "cpu_cores_limit": 1}
QUICK = "reclaim_after = 2\npatience = 6"


def run_microvm(client, image=DEBIAN, **fields):
    return client.run_microvm(DSecMicroVMRunArgs(image, **SMALL | fields))


def qemu_of(sandbox):
    """Its pid, or None while the guest is in a snapshot."""
    return next(iter(host_pids_of(sandbox.id)), None)


def status_of_pid(pid):
    return status_of(Path(f"/proc/{pid}/status").read_text())


def keeper_of(sandbox):
    return int(status_of_pid(qemu_of(sandbox))["PPid"])


def own_mib(sandbox):
    return int(status_of_pid(qemu_of(sandbox))["RssAnon"].split()[0]) >> 10


def files_of(node, sandbox):
    return node.data_dir / "sandboxes" / sandbox.id / "machine"
