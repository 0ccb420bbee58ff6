"""What a sandbox costs while it does nothing."""

import asyncio
import re
from pathlib import Path

from examples.harness.memory import MemoryUse, cost_by_halves

from bench.report import Report
from bench.setting import Setting


async def idle_memory(setting: Setting) -> Report:
    """The host's memory for each idle sandbox that has run a command, kernel and daemon included."""
    return await _memory_after(setting, "true", "an idle sandbox")


async def background_memory(setting: Setting) -> Report:
    """The same with a `sleep` left running, which keeps the sandbox's network namespace."""
    return await _memory_after(setting, "sleep infinity &", "a sandbox with a sleeping process")


async def wake_ups(setting: Setting) -> Report:
    """How often idle sandboxes, and the node that has them, are scheduled."""
    seconds = max(setting.rounds // 15, 2)
    rows = {}
    for name, command in (("with no process", "true"), ("with a sleeping one", "sleep infinity &")):
        for _ in range(setting.sandboxes):
            await (await setting.client.run_container(setting.sandbox)).run_shell(command)
        await asyncio.sleep(4)
        before = _switches(setting.node_pid)
        await asyncio.sleep(seconds)
        own, below = (now - then for now, then in zip(_switches(setting.node_pid), before, strict=True))
        rows[name] = {"all sandboxes, a second": below / seconds, "the node, a second": own / seconds}
        await setting.client.job("bench").stop()
    return Report(f"Wake-ups with {setting.sandboxes} idle sandboxes ({seconds} s)", rows)


def _switches(pid: int) -> tuple[int, int]:
    """Of the process's own threads, and of all that descend from it."""
    own = below = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        own += sum(map(int, re.findall(r"ctxt_switches:\s+(\d+)", (thread / "status").read_text())))
        below += sum(sum(_switches(int(child))) for child in (thread / "children").read_text().split())
    return own, below


async def _memory_after(setting: Setting, command: str, subject: str) -> Report:
    async def start() -> None:
        await (await setting.client.run_container(setting.sandbox)).run_shell(command)

    first, second = map(_kibibytes, await cost_by_halves(start, setting.sandboxes))
    rows = {
        name: {
            "KiB": (first[name] + second[name]) / 2,
            "first half": first[name],
            "second half": second[name],
        }
        for name in first
    }
    title = f"Memory of {subject} (the host's growth over {setting.sandboxes})"
    return Report(title, rows)


def _kibibytes(use: MemoryUse) -> dict[str, float]:
    parts = {"all": use.total, **use.parts, "the rest": use.total - sum(use.parts.values())}
    return {name: size / 1024 for name, size in parts.items()}
