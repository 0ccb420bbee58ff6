"""What a microVM costs: its start, its own memory, and the paper's two ways of saving the host's."""

import asyncio
import os
import re
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from examples.harness.memory import memory_use, page_cache_bytes, settled_memory_use
from examples.harness.node import BASE_TAR, BUILD, Node, temporary_node

from bench.race import check
from bench.report import Report
from bench.setting import Setting
from libdsec import DSecMicroVMRunArgs, Sandbox

_MIB = 1 << 20
_ARGS = DSecMicroVMRunArgs("base", job="bench")

# A rollout's set-up: it reads a part of its image, compiles, runs Python, and leaves a build's output behind.
_SET_UP = """
    set -e
    find /usr/lib/gcc /usr/libexec/gcc /usr/lib/jvm -type f | head -n {files} | xargs cat > /dev/null
    echo 'int main() {{ return 0; }}' | gcc -xc - -o /tmp/a.out && /tmp/a.out
    python3 -c 'held = bytearray(b"x" * (64 << 20))'
    head -c 32M /dev/zero > /tmp/output
"""
_TOOL_CALL = "ls -l /tmp > /dev/null"
_SECONDS_BETWEEN_CALLS = 20

_ARMS = {
    "neither": 'layers = "blk"\nreclaim = false',
    "sharing": "reclaim = false",
    "reclaim": 'layers = "blk"',
    "both": "",
}


@asynccontextmanager
async def _node(settings: str, image: Path = BASE_TAR) -> AsyncIterator[Node]:
    with temporary_node(f'[vm]\naccel = "tcg"\nkernel = "{BUILD}/guest-kernel"\n{settings}') as node:
        async with node.client:
            await node.client.images.import_(image, "base")
            yield node


async def _timed(call: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await call()
    return 1000 * (time.perf_counter() - began)


async def _life(node: Node) -> dict[str, float]:
    began = time.perf_counter()
    async with await node.client.run_microvm(_ARGS) as sandbox:
        row = {"start, ms": 1000 * (time.perf_counter() - began)}
        check(await sandbox.exec(["/bin/true"]))
        row["with a command"] = 1000 * (time.perf_counter() - began)
        row["pause"] = await _timed(sandbox.pause)
        row["resume"] = await _timed(sandbox.resume)
        row["fork(4)"] = await _timed(partial(sandbox.fork, 4))
    await node.client.job("bench").stop()
    return row


async def start(setting: Setting) -> Report:
    """A start from the template beside a cold boot, and what a pause, a resume and a fork take."""
    async with _node("") as warm, _node("templates = false") as cold:
        nodes = {"from the template": warm, "a cold boot": cold}
        lives: dict[str, list[dict[str, float]]] = {name: [] for name in nodes}
        for _ in range(1 + max(2, setting.rounds // 15)):
            for name, node in nodes.items():
                lives[name].append(await _life(node))
    rows = {
        name: {column: statistics.median(row[column] for row in rounds[1:]) for column in rounds[0]}
        for name, rounds in lives.items()
    }
    fast, slow = rows.values()
    rows["cold over template"] = {column: slow[column] / fast[column] for column in fast}
    return Report("An emulated microVM with the default limits: medians", rows)


def _translated_code_bytes(sandbox: Sandbox) -> int:
    """QEMU's only memory that is both written and run. Under KVM there is none."""
    (pid,) = {
        pid
        for procs in Path("/sys/fs/cgroup").rglob(f"{sandbox.id}/cgroup.procs")
        for pid in procs.read_text().split()
    }
    sizes = re.findall(
        r" rwxp .*?^Anonymous: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE | re.DOTALL
    )
    return 1024 * sum(map(int, sizes))


async def idle_memory(setting: Setting) -> Report:
    """The host's memory for each idle microVM that has run a command, and its CPU."""
    rows = {}
    for name, settings in {"from the template": "", "a cold boot": "templates = false"}.items():
        async with _node(settings) as node:
            await (await node.client.run_microvm(_ARGS)).stop()
            before = await settled_memory_use()
            sandboxes = [await node.client.run_microvm(_ARGS) for _ in range(setting.sizes.microvms)]
            for sandbox in sandboxes:
                check(await sandbox.exec(["/bin/true"]))
            await asyncio.sleep(setting.sizes.microvm_seconds / 4)
            spent = await _cpu_seconds(sandboxes)
            await asyncio.sleep(10)
            spent = await _cpu_seconds(sandboxes) - spent
            each = memory_use().per_item_since(before, len(sandboxes)).total
            translated = statistics.mean(map(_translated_code_bytes, sandboxes))
            await node.client.job("bench").pause()
            rows[name] = {
                "MiB each": each / _MIB,
                "less translated code": (each - translated) / _MIB,
                "paused": (await settled_memory_use()).per_item_since(before, len(sandboxes)).total / _MIB,
                "% of a core": 100 * spent / 10 / len(sandboxes),
            }
    return Report(f"{setting.sizes.microvms} idle microVMs, emulated", rows)


async def _cpu_seconds(sandboxes: list[Sandbox]) -> float:
    usages = [(await sandbox.info()).usage for sandbox in sandboxes]
    return sum(usage.cpu_seconds or 0 for usage in usages if usage)


def _forget_cached(directory: Path) -> None:
    os.sync()
    for path in directory.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _host_bytes() -> float:
    return memory_use().total + page_cache_bytes()


async def _rollout(node: Node, setting: Setting, ends_at: float) -> tuple[Sandbox, float]:
    args = DSecMicroVMRunArgs("base", memory_limit_mb=2048, cpu_cores_limit=1, job="bench")
    sandbox = await node.client.run_microvm(args)
    check(await sandbox.run_shell(_SET_UP.format(files=setting.sizes.microvm_files)))
    set_up = await _cpu_seconds([sandbox])
    while (left := ends_at - time.monotonic()) > 0:
        await asyncio.sleep(min(left, _SECONDS_BETWEEN_CALLS))
        check(await sandbox.run_shell(_TOOL_CALL))
    return sandbox, set_up


async def _run_arm(settings: str, setting: Setting) -> dict[str, float]:
    async with _node(settings, BUILD / "images/fncall-base.tar") as node:
        await (await _rollout(node, setting, 0))[0].stop()  # For the template.
        _forget_cached(node.scratch.parent / "data")
        await settled_memory_use()
        baseline, ends_at = _host_bytes(), time.monotonic() + setting.sizes.microvm_seconds
        work = asyncio.gather(*(_rollout(node, setting, ends_at) for _ in range(setting.sizes.microvms)))
        samples = []
        while not work.done():
            samples.append((_host_bytes() - baseline) / _MIB)
            await asyncio.wait([work], timeout=0.5)
        set_up = sum(seconds for _, seconds in work.result())
        return {
            "peak MiB": max(samples),
            "mean MiB": statistics.mean(samples),
            "CPU s, set-up": set_up,
            "CPU s, after": await _cpu_seconds([sandbox for sandbox, _ in work.result()]) - set_up,
        }


async def memory(setting: Setting) -> Report:
    """The host's memory under rollouts in microVMs, with sharing and reclaim each off and on."""
    rows = {name: await _run_arm(settings, setting) for name, settings in _ARMS.items()}
    for row in rows.values():
        for kind in ("peak", "mean"):
            row[f"{kind}, % less"] = 100 * (1 - row[f"{kind} MiB"] / rows["neither"][f"{kind} MiB"])
    return Report(
        f"{setting.sizes.microvms} rollouts of {setting.sizes.microvm_seconds} s in emulated microVMs", rows
    )
