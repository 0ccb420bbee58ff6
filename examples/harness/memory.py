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
    "processes": ("AnonPages",),
    "page cache": ("Cached", "Buffers"),
    "kernel objects": ("Slab", "Percpu"),
    "page tables and stacks": ("PageTables", "KernelStack"),
}


@dataclass(frozen=True)
class MemoryUse:
    """In bytes. `total` is every page that is not free, so it holds more than the parts."""

    total: float
    parts: dict[str, float]

    def per_item_since(self, before: "MemoryUse", count: int) -> "MemoryUse":
        parts = {name: (value - before.parts[name]) / count for name, value in self.parts.items()}
        return MemoryUse((self.total - before.total) / count, parts)


def memory_use() -> MemoryUse:
    fields = re.findall(r"^(\w+): +(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    info = {name: int(kibibytes) * 1024 for name, kibibytes in fields}
    # Each CPU keeps lists of free pages, up to hundreds of MiB, which MemFree leaves out.
    lists = re.findall(r"^ +count: +(\d+)", Path("/proc/zoneinfo").read_text(), re.MULTILINE)
    free = info["MemFree"] + sum(map(int, lists)) * resource.getpagesize()
    parts = {part: float(sum(info[name] for name in names)) for part, names in _PARTS.items()}
    return MemoryUse(info["MemTotal"] - free, parts)


async def settled_memory_use() -> MemoryUse:
    """The kernel frees namespaces and cgroups late, and updates its counters each second."""
    await asyncio.sleep(2)
    return memory_use()


async def cost_by_halves(start: Callable[[], Awaitable[None]], count: int) -> tuple[MemoryUse, MemoryUse]:
    """What each of `count` calls keeps, over the first half and the second.

    The first may come out lower, as it fills the kernel's spare slab space. A busy host sets them far apart.
    """

    async def measure(calls: int) -> MemoryUse:
        before = memory_use()
        for _ in range(calls):
            await start()
        return (await settled_memory_use()).per_item_since(before, calls)

    await start()  # The first sandbox mounts the images and fills the page cache, which the rest share.
    await settled_memory_use()
    return await measure(count // 2), await measure(count - count // 2)
