"""What a pause gives back. It needs swap, so a host with none lends it an emulated guest."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from examples.harness.node import BASE_TAR, PROGRAM
from scripts.lib.guest import IMAGE, REPO, Guest

from bench.race import check
from bench.report import Report
from bench.setting import Setting
from libdsec import DSecClient

_HOLD = """
import hashlib, os, sys
held = os.urandom(1 << 20) * {mebibytes}
for _ in range(2):
    print(hashlib.md5(held).hexdigest(), flush=True)
    sys.stdin.readline()
"""


@asynccontextmanager
async def _node_in_guest() -> AsyncIterator[DSecClient]:
    with Guest(REPO) as guest:
        guest.run(f"""
            fallocate -l 1G /swap; chmod 600 /swap; mkswap /swap; swapon /swap
            systemd-run {PROGRAM} serve --default-registry '' --data-dir /srv/data
            until {PROGRAM} ls; do sleep 1; done
            {PROGRAM} image import {BASE_TAR} base
        """)
        async with DSecClient(f"unix://{guest.forward('/run/dsec/dsec.sock')}") as client:
            yield client


async def _measure(client: DSecClient, setting: Setting, place: str) -> Report:
    mebibytes = setting.sizes.paused_mb
    sandbox = await client.run_container(setting.sandbox)
    holder = await sandbox.spawn(["python3", "-c", _HOLD.format(mebibytes=mebibytes)])
    while (await holder.info()).stdout_size == 0:
        await asyncio.sleep(0.2)
    running, paused = (await sandbox.info()).usage, (await sandbox.pause()).usage
    assert running is not None and paused is not None  # noqa: PT018
    await holder.close_stdin()
    result = await holder.wait()
    check(result)
    if len(set(result.stdout.split())) != 1:
        raise RuntimeError("the pause changed the sandbox's memory")
    row = {
        "MiB before": running.memory_bytes / 2**20,
        "MiB paused": paused.memory_bytes / 2**20,
        "% returned": 100 * (1 - paused.memory_bytes / running.memory_bytes),
    }
    return Report(f"Pausing a sandbox that holds {mebibytes} MiB", {place: row})


async def pause(setting: Setting) -> Report:
    """The memory that a pause returns, with a check that the data is whole afterwards."""
    if not re.search(r"SwapTotal: +0 ", Path("/proc/meminfo").read_text()):
        return await _measure(setting.client, setting, "on this host")
    if not (IMAGE / "root.stamp").exists():
        return Report("Pausing needs swap, or the guest of `scripts/setup --all`", {"not measured": {}})
    async with _node_in_guest() as client:
        return await _measure(client, setting, "in the guest")
