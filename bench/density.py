"""What a sandbox costs while it does nothing."""

from examples.harness.figures import show_progress
from examples.harness.memory import settled_memory_use

from bench.report import Report
from bench.setting import Setting


async def idle_memory(setting: Setting) -> Report:
    """The host's memory for each idle sandbox that has run a command, kernel and daemon included."""

    async def start() -> None:
        await (await setting.client.run_container(setting.sandbox)).run_shell("true")

    await start()  # The first one mounts the image and fills the page cache that the rest share.
    before = await settled_memory_use()
    for number in range(1, setting.sandboxes + 1):
        await start()
        show_progress("Idle sandboxes", number, setting.sandboxes)
    each = (await settled_memory_use()).per_item_since(before, setting.sandboxes)

    parts = {"all": each.total, **each.parts, "the rest": each.total - sum(each.parts.values())}
    rows = {name: {"KiB": size / 1024} for name, size in parts.items()}
    return Report(f"Memory of an idle sandbox (the host's growth over {setting.sandboxes})", rows)
