"""What a full VM costs: how much of its disk a boot fetches, and a boot beside a snapshot and a spare."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from examples.harness.memory import settled_memory_use
from examples.harness.node import BUILD, Node

from bench import link, servers
from bench.race import check
from bench.report import Report
from bench.setting import Setting
from libdsec import DSecFullVMRunArgs, Sandbox

_MB = 1_000_000
_FORM_PORT = 8000
_SECONDS_TO_REFILL = 3


@asynccontextmanager
async def _node(config: str = "", ahead_mb: int = 0) -> AsyncIterator[Node]:
    async with servers.node(
        f'{config}\n[vm]\naccel = "tcg"\nrender_node = "none"\nahead_mb = {ahead_mb}'
    ) as node:
        yield node


async def _import(node: Node, disk: str) -> int:
    return (await node.client.images.import_(BUILD / f"disks/{disk}.qcow2", disk, disk=True)).size_bytes


async def _use(sandbox: Sandbox, disk: str) -> None:
    """The server runs a command, and the desktop's program answers."""
    if disk == "server":
        check(await sandbox.run_shell("true"))
    else:
        await sandbox.wait_for_port(_FORM_PORT, timeout=300)
        await sandbox.request(_FORM_PORT, "GET", "/")


async def _start(node: Node, disk: str, image: str) -> tuple[Sandbox, dict[str, float]]:
    args = DSecFullVMRunArgs(
        image, agent=disk == "server", memory_limit_mb=1024, cpu_cores_limit=1, job="bench"
    )
    began = time.perf_counter()
    sandbox = await node.client.run_fullvm(args)
    row = {"start, ms": 1000 * (time.perf_counter() - began)}
    await sandbox.screenshot()
    row["with a screenshot"] = 1000 * (time.perf_counter() - began)
    await _use(sandbox, disk)
    return sandbox, row | {"and in use": 1000 * (time.perf_counter() - began)}


async def fetch(setting: Setting) -> Report:
    """What a node that has never seen a disk fetches from S3 to boot it, and to start its snapshot."""
    rows = {}
    for disk in ("server", "desktop"):
        with servers.s3(setting.scratch) as s3:
            async with _node(s3.node_config) as publisher:
                await _import(publisher, disk)
            for image in (disk, "ready"):
                # It has been booted once, elsewhere, before its snapshot is started.
                async with _node(s3.node_config) as node:
                    stored = s3.pack_bytes()
                    with link.limited(s3.port):
                        sandbox, times = await _start(node, disk, image)
                        fetched = link.bytes_sent()
                    if image == disk:
                        await sandbox.pack_diff("ready")
                rows[f"{disk}, {'booted' if image == disk else 'its snapshot'}"] = {
                    "MB in the store": stored / _MB,
                    "MB fetched": fetched / _MB,
                    "%": 100 * fetched / stored,
                    "in use after, s": times["and in use"] / 1000,
                }
    return Report(f"Emulated full VMs on a new node, at {link.MEGABYTES_A_SECOND} MB/s", rows)


async def _median_of_starts(node: Node, disk: str, started_by: str, rounds: int) -> dict[str, float]:
    rows: list[dict[str, float]] = []
    while len(rows) < rounds:
        await asyncio.sleep(_SECONDS_TO_REFILL)
        sandbox, row = await _start(node, disk, disk if started_by == "boot" else "ready")
        async with sandbox:
            machine = (await sandbox.info()).machine
            rows += [row] if machine and machine.started_by == started_by else []
            if started_by == "boot":
                await asyncio.sleep(_SECONDS_TO_REFILL)
                await sandbox.pack_diff("ready")
    return {column: statistics.median(row[column] for row in rows) for column in rows[0]}


async def _mib_each(node: Node, disk: str, count: int) -> float:
    before = await settled_memory_use()
    for _ in range(count):
        await _start(node, disk, "ready")
    each = (await settled_memory_use()).per_item_since(before, count).total
    await node.client.job("bench").stop()
    return each / (1 << 20)


async def start(setting: Setting) -> Report:
    """A boot beside a start from a snapshot, and beside one that was restored ahead."""
    rows = {}
    rounds = max(2, setting.rounds // 20)
    for disk in ("server", "desktop"):
        shared = f'[store]\nurl = "{setting.scratch}/{disk}-store"'
        async with _node(shared) as plain, _node(shared, ahead_mb=1024) as eager:
            await _import(plain, disk)
            boot = rows[f"{disk}, a boot"] = await _median_of_starts(plain, disk, "boot", max(1, rounds // 5))
            restored = await _median_of_starts(plain, disk, "snapshot", rounds)
            rows[f"{disk}, a snapshot"] = restored | {
                "MiB each": await _mib_each(plain, disk, setting.sizes.microvms)
            }
            rows[f"{disk}, restored ahead"] = await _median_of_starts(eager, disk, "ahead", rounds)
            rows[f"{disk}, boot over snapshot"] = {column: boot[column] / restored[column] for column in boot}
    return Report("Emulated full VMs of 1 GiB: medians", rows)
