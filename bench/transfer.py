"""Moving one large file in and out."""

import asyncio
import os
import re
import statistics
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from bench.race import Contender, check, take_turns, timing_row
from bench.report import Report
from bench.setting import Setting
from bench.work import run_program


def _resident_mib(pids: list[int], field: str) -> float:
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(size) for status in statuses for size in re.findall(rf"{field}:\s+(\d+)", status)) / 1024


async def transfer(setting: Setting) -> Report:
    """A large file into a sandbox and out of it, beside cp on the same disk."""
    mebibytes = setting.sizes.file_mb
    source, copy = setting.scratch / "large", setting.scratch / "copy"
    with source.open("wb") as file:
        file.writelines([os.urandom(1 << 20)] * mebibytes)
    sandbox = await setting.client.run_container(setting.sandbox)
    await sandbox.upload(source, "/large")
    await asyncio.to_thread(os.sync)
    pids = [os.getpid(), setting.node_pid]
    growths: dict[str, float] = {}

    def timed(name: str, move: Callable[[], Awaitable[None]]) -> Contender:
        async def contender() -> float:
            for pid in pids:
                Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
            before = _resident_mib(pids, "VmRSS")
            began = time.perf_counter()
            await move()
            seconds = time.perf_counter() - began
            growths[name] = max(growths.get(name, 0), _resident_mib(pids, "VmHWM") - before)
            size = copy.stat().st_size if copy.exists() else (await sandbox.stat("/copy")).size
            if size != mebibytes << 20:
                raise RuntimeError(f"{name} moved {size} bytes")
            copy.unlink(missing_ok=True)
            check(await sandbox.run_shell("rm -f /copy"))
            return seconds

        return contender

    async def stream_in() -> None:
        with source.open("rb") as file:
            await sandbox.write_file("/copy", file)

    moves: dict[str, Callable[[], Awaitable[None]]] = {
        "upload": lambda: sandbox.upload(source, "/copy"),
        "download": lambda: sandbox.download("/large", copy),
        "write_file, which streams": stream_in,
        "cp": lambda: run_program("cp", "--reflink=never", source, copy),
    }
    rounds = max(setting.rounds // 30, 2)
    contenders = {name: timed(name, move) for name, move in moves.items()}
    samples = await take_turns("A large file", contenders, rounds, warm_up=1)
    source.unlink()
    peer = statistics.median(samples["cp"])
    rows = {
        name: timing_row(seconds)
        | {"median/cp": statistics.median(seconds) / peer, "MiB of memory": growths[name]}
        for name, seconds in samples.items()
    }
    return Report(f"A file of {mebibytes} MiB ({rounds} rounds)", rows)
