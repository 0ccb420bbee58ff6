"""Memory as the whole host sees it, so that what the kernel and the daemon spend is counted too.

Whatever else runs on the host is counted as well, so these figures need a quiet machine.
"""

import asyncio
import re
import resource
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

# Parts of the total, as fields of /proc/meminfo.
_PARTS = {
    "processes": ("AnonPages", "Shmem"),
    "kernel objects": ("Slab", "Percpu"),
    "page tables and stacks": ("PageTables", "KernelStack"),
}


@dataclass(frozen=True)
class MemoryUse:
    """In bytes. `total` is all that is not free, less the page cache, which comes and goes by itself."""

    total: float
    parts: dict[str, float]

    def per_item_since(self, before: "MemoryUse", count: int) -> "MemoryUse":
        parts = {name: (value - before.parts[name]) / count for name, value in self.parts.items()}
        return MemoryUse((self.total - before.total) / count, parts)


def _meminfo() -> dict[str, int]:
    fields = re.findall(r"^(\w+): +(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return {name: int(kibibytes) * 1024 for name, kibibytes in fields}


def page_cache_bytes(info: dict[str, int] | None = None) -> int:
    info = info or _meminfo()
    return info["Cached"] + info["Buffers"] - info["Shmem"]


def memory_use() -> MemoryUse:
    info = _meminfo()
    # Each CPU keeps lists of free pages, up to hundreds of MiB, which MemFree leaves out.
    lists = re.findall(r"^ +count: +(\d+)", Path("/proc/zoneinfo").read_text(), re.MULTILINE)
    free = info["MemFree"] + sum(map(int, lists)) * resource.getpagesize()
    # Room for kernel objects in pages that are already taken would make new ones look free.
    caches = re.findall(r"^\S+ +(\d+) +(\d+) +(\d+)", Path("/proc/slabinfo").read_text(), re.MULTILINE)
    room = sum((int(slots) - int(used)) * int(size) for used, slots, size in caches)
    info["Slab"] -= room
    parts = {part: float(sum(info[name] for name in names)) for part, names in _PARTS.items()}
    return MemoryUse(info["MemTotal"] - free - room - page_cache_bytes(info), parts)


async def settled_memory_use() -> MemoryUse:
    """Agents drop an unused network after a second, the kernel frees it late, and its counters lag."""
    await asyncio.sleep(4)
    return memory_use()


async def cost_by_halves(start: Callable[[], Awaitable[None]], count: int) -> tuple[MemoryUse, MemoryUse]:
    """What each of `count` calls keeps, over the first half and the second.

    A busy host sets them far apart.
    """

    async def measure(calls: int) -> MemoryUse:
        before = memory_use()
        for _ in range(calls):
            await start()
        return (await settled_memory_use()).per_item_since(before, calls)

    await start()  # The first sandbox mounts the images and fills the page cache, which the rest share.
    await settled_memory_use()
    return await measure(count // 2), await measure(count - count // 2)
