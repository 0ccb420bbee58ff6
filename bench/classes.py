"""What CPU classes do for work that someone is waiting for."""

import os
import time
from dataclasses import replace
from typing import Literal

from bench.race import Contender, check, ratio_by_round, take_turns, timing_row
from bench.report import Report
from bench.setting import Setting

# About a tenth of a second of computing.
_WORK = ["python3", "-c", "sum(n * n for n in range(2_000_000))"]

Qos = Literal["best_effort", "latency_sensitive"] | None


async def classes(setting: Setting) -> Report:
    """A short job beside two busy sandboxes for each core, with CPU classes and without."""
    busy = 2 * len(os.sched_getaffinity(0))

    async def contender(job: str, own: Qos, load: Qos, loads: int) -> Contender:
        sandbox = await setting.client.run_container(replace(setting.sandbox, qos=own))
        for _ in range(loads):
            other = await setting.client.run_container(replace(setting.sandbox, qos=load, job=job))
            await other.spawn("while :; do :; done")
        await setting.client.job(job).pause()

        async def run() -> float:
            await setting.client.job(job).resume()
            began = time.perf_counter()
            result = await sandbox.exec(_WORK)
            seconds = time.perf_counter() - began
            await setting.client.job(job).pause()
            check(result)
            return seconds

        return run

    arms: dict[str, tuple[Qos, Qos, int]] = {
        "alone": (None, None, 0),
        "latency-sensitive, beside best effort": ("latency_sensitive", "best_effort", busy),
        "no classes": (None, None, busy),
    }
    try:
        contenders = {name: await contender(name, *arm) for name, arm in arms.items()}
        rounds = max(setting.rounds // 3, 2)
        samples = await take_turns("CPU classes", contenders, rounds)
    finally:
        for job in arms:
            await setting.client.job(job).stop()
    rows = {
        name: timing_row(seconds) | {"over alone": ratio_by_round(seconds, samples["alone"])}
        for name, seconds in samples.items()
    }
    return Report(f"A job beside {busy} busy sandboxes ({rounds} rounds)", rows)
