"""What a call costs, beside the same Python with no isolation."""

import asyncio
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

from examples.harness.figures import show_progress
from examples.harness.node import BUILD

from bench.race import check
from bench.report import Report
from bench.setting import Setting
from libdsec import DSecFnCallArgs

_IMAGE_TAR = BUILD / "images/fncall-base.tar"
_PYTHONS_FILES = ["./etc", "./lib*", "./usr/bin", "./usr/lib*"]

# With how many local runs take about half a second.
_PROGRAMS = {"pass": 48, "import numpy": 8, "import sympy": 2}
_CALLS_IN_A_TURN = 96


async def _ours(setting: Setting, code: str, callers: int) -> float:
    """Calls a second, to the point where the node has made up for them."""
    args = DSecFnCallArgs(image="fncall", code=code)
    left = iter(range(_CALLS_IN_A_TURN))

    async def call() -> None:
        for _ in left:
            check(await setting.client.run_fncall(args))

    began = time.perf_counter()
    await asyncio.gather(*(call() for _ in range(callers)))
    while any(pool.ready < pool.lanes for pool in (await setting.client.fncall_info()).pools):
        await asyncio.sleep(0.001)
    return _CALLS_IN_A_TURN / (time.perf_counter() - began)


async def _local(root: Path, code: str, at_once: int) -> float:
    runs = _PROGRAMS[code] * at_once
    argv = ["chroot", str(root), "/usr/bin/xargs", f"-P{at_once}", "-I@", "/usr/bin/python3", "-c", code]
    began = time.perf_counter()
    await asyncio.to_thread(
        subprocess.run, argv, input=b"run\n" * runs, env={"PATH": os.environ["PATH"]}, check=True
    )
    return runs / (time.perf_counter() - began)


async def sustained(setting: Setting) -> Report:
    """Python calls, back to back, beside `python3 -c` on the same files."""
    await setting.client.images.import_(_IMAGE_TAR, "fncall")
    root = setting.scratch / "fncall"
    (root / "dev").mkdir(parents=True)
    (root / "dev/null").touch()  # For xargs.
    subprocess.run(
        ["tar", "-xf", _IMAGE_TAR, "-C", root, "--exclude=./usr/lib/[gjr]*", "--wildcards", *_PYTHONS_FILES],
        check=True,
    )
    subprocess.run(["sync", "--file-system", root], check=True)

    cores = len(os.sched_getaffinity(0))
    loads = {"all cores": (4 * cores, cores), "one at a time": (1, 1)}
    turns = max(setting.rounds // 30, 1)
    rates: dict[tuple[str, str], list[tuple[float, float]]] = {
        (code, load): [] for code in _PROGRAMS for load in loads
    }
    for turn in range(1 + turns):  # The first warms up.
        for code, load in random.sample(list(rates), len(rates)):
            callers, at_once = loads[load]
            rates[code, load].append((await _ours(setting, code, callers), await _local(root, code, at_once)))
        show_progress("FnCall", turn, turns)
    await setting.client.images.remove("fncall")
    rows = {
        f"{code}, {load}": {
            "dsec calls/s": statistics.median(ours for ours, _ in pairs[1:]),
            "local runs/s": statistics.median(local for _, local in pairs[1:]),
            "dsec/local": statistics.median(ours / local for ours, local in pairs[1:]),
        }
        for (code, load), pairs in rates.items()
    }
    return Report(f"FnCall, sustained (medians of {turns} turns of {_CALLS_IN_A_TURN} calls)", rows)
