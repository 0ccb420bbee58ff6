"""Many sandboxes: how fast they come and go, and what they do to the next one."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from examples.harness.figures import Timing, show_progress
from examples.harness.memory import settled_memory_use

from bench import docker
from bench.race import check, timing_row
from bench.report import Report
from bench.setting import Setting
from bench.work import all_at_once
from libdsec import DSecSyncClient

_TRUE = ["/bin/true"]
_TURNS = 3


async def sustained(setting: Setting) -> Report:
    """Create, run and stop without a rest, from eight callers for each core, beside Docker."""
    callers = 8 * len(os.sched_getaffinity(0))
    seconds = max(setting.rounds / 30, 1)

    async def dsec() -> None:
        async with await setting.client.run_container(setting.sandbox) as sandbox:
            check(await sandbox.exec(_TRUE))

    async def take_turn(cycle: Callable[[], Awaitable[object]], samples: list[float]) -> float:
        async def caller() -> None:
            while (cycle_began := time.perf_counter()) < began + seconds:
                await cycle()
                samples.append(time.perf_counter() - cycle_began)

        await asyncio.sleep(1)
        began = time.perf_counter()
        await all_at_once(caller() for _ in range(callers))
        return time.perf_counter() - began

    async with docker.daemon(setting.scratch) as (peer_name, peer):
        cycles: dict[str, Callable[[], Awaitable[object]]] = {
            "dsec": dsec,
            peer_name: lambda: peer.run(_TRUE),
        }
        samples: dict[str, list[float]] = {name: [] for name in cycles}
        spent = dict.fromkeys(cycles, 0.0)
        for turn in range(_TURNS):
            for name, cycle in cycles.items():
                spent[name] += await take_turn(cycle, samples[name])
            show_progress("Sustained", turn + 1, _TURNS)
    rates = {name: len(samples[name]) / spent[name] for name in cycles}
    rows = {
        name: timing_row(samples[name]) | {"a second": rate, "dsec/this, rate": rates["dsec"] / rate}
        for name, rate in rates.items()
    }
    return Report(f"Create, run and stop, by {callers} callers ({_TURNS} turns of {seconds:g} s)", rows)


async def live(setting: Setting) -> Report:
    """Create plus first command, one after another, while all the earlier sandboxes live on."""
    count = setting.sizes.live
    tenth = max(count // 10, 1)
    before = await settled_memory_use()
    seconds = []
    for number in range(1, count + 1):
        await asyncio.sleep(0.01)
        began = time.perf_counter()
        check(await (await setting.client.run_container(setting.sandbox, timeout=30)).exec(_TRUE))
        seconds.append(time.perf_counter() - began)
        show_progress("Live sandboxes", number, count)
    each = (await settled_memory_use()).per_item_since(before, count).total / 1024
    growth = Timing.of(seconds[-tenth:]).median / Timing.of(seconds[:tenth]).median
    rows = {
        f"the last {tenth}": timing_row(seconds[-tenth:]) | {"last/first": growth, "KiB each": each},
        f"the first {tenth}": timing_row(seconds[:tenth]),
    }
    return Report(f"Create plus first command, up to {count} live sandboxes", rows)


def _call_until(endpoint: str, sandbox_id: str, flag: Path) -> list[tuple[float, float]]:
    """When each call began, and how long it took. In a process of its own, as another user's would be."""
    calls = []
    with DSecSyncClient(endpoint) as client:
        sandbox = client.attach(sandbox_id)
        flag.touch()
        while flag.exists():
            began = time.monotonic()
            check(sandbox.run_shell("true"))
            calls.append((began, time.monotonic() - began))
            time.sleep(0.01)
    return calls


async def bystander(setting: Setting) -> Report:
    """run_shell("true") in a live sandbox, while another job creates a burst of sandboxes."""
    count = max(setting.sizes.live // 2, 10)
    sandbox = await setting.client.run_container(setting.sandbox)
    flag = setting.scratch / "calling"
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        calling = pool.submit(_call_until, setting.client.endpoint, sandbox.id, flag)
        try:
            while not (flag.exists() or calling.done()):
                await asyncio.sleep(0.05)
            await asyncio.sleep(2)
            began = time.monotonic()
            await all_at_once(setting.client.run_container(setting.sandbox) for _ in range(count))
            burst_seconds = time.monotonic() - began
        finally:
            flag.unlink(missing_ok=True)
        calls = calling.result()
    rows = {
        "during the burst": timing_row([took for at, took in calls if at + took >= began])
        | {"created a second": count / burst_seconds},
        "before it": timing_row([took for at, took in calls if at + took < began]),
    }
    return Report(f'run_shell("true") beside a burst of {count}', rows)
