"""Whether the node's time and memory grow any faster than its work."""

import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from examples.harness.node import BASE_TAR, Node, temporary_node

from bench.cost import peak_memory_mb
from bench.growing_work import KINDS, Prepare
from bench.report import Report
from bench.setting import Setting
from libdsec import DSecContainerRunArgs

_FACTOR = 10
# A busy machine slows one run against another by up to a half.
_MOST_LINEAR_RATIO = 1.5 * _FACTOR
# Less is the allocator's noise, and would make any ratio.
_LEAST_MB = 1.0


@dataclass(frozen=True)
class _Use:
    cpu_ms: float
    memory_mb: float


def _cgroups(node: Node) -> Path:
    return node.scratch.parent / "data/cgroups"


def _count_agents(node: Node) -> None:
    """On cgroup v1 they are outside the group that counts CPU time. Those to come follow the spawner."""
    for counter in _cgroups(node).glob("*/cpuacct.usage"):
        for pid in (_cgroups(node) / "pids/agents/cgroup.procs").read_text().split():
            counter.with_name("cgroup.procs").write_text(pid)


def _cpu_seconds(node: Node) -> float:
    """Of the daemon, and of its cgroup, which has the agents and the sandboxes."""
    clock_of_daemon = ~node.pid << 3 | 2  # As clock_getcpuclockid() makes it.
    if counters := list(_cgroups(node).glob("*/cpuacct.usage")):
        others = int(counters[0].read_text()) / 1e9
    else:
        others = (
            int(re.findall(r"usage_usec (\d+)", (_cgroups(node) / "unified/cpu.stat").read_text())[0]) / 1e6
        )
    return time.clock_gettime(clock_of_daemon) + others


def _reset_peak_mb(node: Node) -> float:
    Path(f"/proc/{node.pid}/clear_refs").write_text("5")
    return peak_memory_mb(node.pid)


async def _use_of(prepare: Prepare, size: int) -> _Use:
    with temporary_node() as node:
        _count_agents(node)
        async with node.client as client:
            await client.images.import_(BASE_TAR, "base")
            async with await client.run_container(DSecContainerRunArgs("base")) as sandbox:
                await sandbox.exec(["true"])
            idle_mb = _reset_peak_mb(node)
            work = await prepare(node, size)
            _reset_peak_mb(node)
            began = _cpu_seconds(node)
            await work
            return _Use(
                1000 * (_cpu_seconds(node) - began), max(peak_memory_mb(node.pid) - idle_mb, _LEAST_MB)
            )


async def _least_use_of(prepare: Prepare, size: int, runs: int) -> _Use:
    uses = [await _use_of(prepare, size) for _ in range(runs)]
    return _Use(min(use.cpu_ms for use in uses), min(use.memory_mb for use in uses))


async def growth(setting: Setting) -> Report:
    """The node's CPU time and peak memory for each kind of work, at its usual size and at ten times that."""
    rows = {}
    for title, (usual_size, prepare) in KINDS.items():
        size = max(usual_size * setting.sizes.growth_percent // 100, 1)
        usual = await _least_use_of(prepare, size, setting.sizes.growth_runs)
        large = await _least_use_of(prepare, _FACTOR * size, setting.sizes.growth_runs)
        time_ratio, memory_ratio = large.cpu_ms / usual.cpu_ms, large.memory_mb / usual.memory_mb
        flag = ": FASTER THAN LINEAR" if max(time_ratio, memory_ratio) > _MOST_LINEAR_RATIO else ""
        print(f"  {size:,} {title}: {time_ratio:.1f} times the CPU time{flag}", file=sys.stderr)
        rows[f"{size:,} {title}{flag}"] = {
            "CPU ms": usual.cpu_ms,
            "CPU ms, x10": large.cpu_ms,
            "CPU ratio": time_ratio,
            "MB": usual.memory_mb,
            "MB, x10": large.memory_mb,
            "MB ratio": memory_ratio,
        }
    return Report(f"Growth from the usual size to {_FACTOR} times that", rows)
