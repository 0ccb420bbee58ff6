"""A computer-use loop: look at the screen, choose an action, and do it. The last screenshot gives the reward.

Run it with a node, Pillow, and the disk that `scripts/setup --guest` makes, which has form.py and no agent:

    dsec image import --disk build/disks/desktop.qcow2 desktop
    python -m examples.computer_use desktop

Put your model in place of `policy`.
"""

import asyncio
import hashlib
import io
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from PIL import Image, ImageChops

from libdsec import DSecClient, DSecFullVMRunArgs, Sandbox

TASKS = [
    'Hello, World! (50% "off" #1)',
    "x_Y-z = {A|b} ~ <c/d> & $e; f?",
    "C:\\Users\\Me @ [2^8] + 'q' * `r`",
]
FIELD, BUTTON, UNTOUCHED_BANNER = "#ffffc0", "#40c040", "#808080"
MOST_STEPS = 20

Action = Callable[[], Coroutine[Any, Any, None]]


async def look(sandbox: Sandbox) -> Image.Image:
    return Image.open(io.BytesIO(await sandbox.screenshot())).convert("RGB")


def find(screen: Image.Image, colour: str) -> tuple[int, int] | None:
    """The middle of what has that colour, if that is large."""
    difference = ImageChops.difference(screen, Image.new("RGB", screen.size, colour)).convert("L")
    matches = difference.point(lambda value: 255 * (value == 0))
    box = matches.getbbox()
    return (
        ((box[0] + box[2]) // 2, (box[1] + box[3]) // 2) if box and matches.histogram()[255] > 5000 else None
    )


def policy(sandbox: Sandbox, task: str, screen: Image.Image, step: int) -> Action | None:
    """The next action, or None when it is done."""
    field, button = find(screen, FIELD), find(screen, BUTTON)
    if not find(screen, UNTOUCHED_BANNER):
        return None
    if not field or not button or step > 2:
        return partial(asyncio.sleep, 0.5)
    plan = [partial(sandbox.click, *field), partial(sandbox.type_text, task), partial(sandbox.click, *button)]
    return plan[step]


async def prepare(client: DSecClient, disk: str) -> str:
    """Boots once, and saves the running desktop."""
    args = DSecFullVMRunArgs(disk, agent=False, display="virtio_2d", memory_limit_mb=768, cpu_cores_limit=1)
    async with await client.run_fullvm(args) as sandbox:
        while not find(await look(sandbox), BUTTON):
            await asyncio.sleep(1)
        return await sandbox.pack_diff("computer-use:ready")


async def rollout(client: DSecClient, snapshot: str, task: str) -> float:
    async with await client.run_fullvm(DSecFullVMRunArgs(snapshot)) as sandbox:
        for step in range(MOST_STEPS):
            if (action := policy(sandbox, task, await look(sandbox), step)) is None:
                break
            await action()
        expected = "#" + hashlib.sha256(task.encode()).hexdigest()[:6]
        return float(find(await look(sandbox), expected) is not None)


async def main(disk: str) -> None:
    async with DSecClient() as client:
        snapshot = await prepare(client, disk)
        rewards = await asyncio.gather(*(rollout(client, snapshot, task) for task in TASKS))
        for task, reward in zip(TASKS, rewards, strict=True):
            print(f"reward {reward} for {task}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(sys.argv[1]))
