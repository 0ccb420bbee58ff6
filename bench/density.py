"""What a sandbox costs while it does nothing."""

from examples.harness.memory import MemoryUse, cost_by_halves

from bench.report import Report
from bench.setting import Setting


async def idle_memory(setting: Setting) -> Report:
    """The host's memory for each idle sandbox that has run a command, kernel and daemon included."""
    return await _memory_after(setting, "true", "an idle sandbox")


async def background_memory(setting: Setting) -> Report:
    """The same with a `sleep` left running, which keeps the sandbox's network namespace."""
    return await _memory_after(setting, "sleep infinity &", "a sandbox with a sleeping process")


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
