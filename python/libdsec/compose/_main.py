"""A service's main command: started, and started again as its policy says."""

import asyncio
import itertools
import time

from .._errors import DSecError
from .._process import Process
from .._records import ImageDefaults, Result
from .._sandbox import Sandbox
from ._service import Service

_FIRST_DELAY, _LONGEST_DELAY, _SETTLED_SECONDS = 0.1, 60.0, 10.0


def main_argv(service: Service, image: ImageDefaults) -> list[str]:
    if service.entrypoint is not None:
        return service.entrypoint + (service.command or [])
    return image.entrypoint + (image.cmd if service.command is None else service.command)


async def spawn_main(sandbox: Sandbox, service: Service, argv: list[str]) -> Process:
    process = await sandbox.spawn(argv, tty=service.tty)
    if not service.stdin_open and not service.tty:
        try:
            await process.close_stdin()
        except DSecError as error:
            if error.code != "stdin_closed":
                raise
    return process


async def last_run(sandbox: Sandbox, service: Service, argv: list[str], process: Process) -> Result:
    """Returns once the command has ended for good."""
    delay = _FIRST_DELAY
    for restarts in itertools.count():
        began = time.monotonic()
        result = await process.wait()
        policy = service.restart
        if not policy or restarts >= policy.most_times or not (result.exit_code or policy.after_success):
            break
        await process.kill()  # What it left behind would hold its ports.
        delay = _FIRST_DELAY if time.monotonic() - began > _SETTLED_SECONDS else delay
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LONGEST_DELAY)
        process = await spawn_main(sandbox, service, argv)
    return result
