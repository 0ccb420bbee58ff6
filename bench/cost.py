"""What a piece of work costs the whole host."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path

from bench import link

_SECTOR = 512


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    written_mb: float
    fetched_mb: float

    def columns(self) -> dict[str, float]:
        return {"seconds": self.seconds, "CPU seconds": self.cpu_seconds, "MB written": self.written_mb}


async def cost_of(title: str, work: Awaitable[object], scratch: Path) -> Cost:
    """Writes count if they are on their way to the disk of `scratch`, but waiting for them takes no time."""
    written, fetched, cpu = _bytes_written(scratch), link.bytes_sent(), _cpu_seconds()
    began = time.perf_counter()
    await work
    seconds, cpu = time.perf_counter() - began, _cpu_seconds() - cpu
    print(f"  {title}: {seconds:.1f} s", file=sys.stderr)
    return Cost(seconds, cpu, (_bytes_written(scratch) - written) / 1e6, (link.bytes_sent() - fetched) / 1e6)


def peak_memory_mb(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def forget(directory: Path) -> None:
    """Drops its files from the page cache."""
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _bytes_written(scratch: Path) -> int:
    subprocess.run(["sync"], check=True)  # Of every file system, since a sandbox has its own.
    device = scratch.stat().st_dev
    counts = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text().split()
    return int(counts[6]) * _SECTOR


def _cpu_seconds() -> float:
    user, nice, system, _idle, _waiting, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")
