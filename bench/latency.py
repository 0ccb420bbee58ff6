"""How long one caller waits."""

import time
from collections.abc import Awaitable, Callable

from bench import peers
from bench.race import Contender, program, race
from bench.report import Report
from bench.setting import Setting
from libdsec import Result


def _check(result: Result) -> None:
    if result.exit_code != 0:
        raise RuntimeError(f"a command failed: {result}")


async def create(setting: Setting) -> Report:
    """Create plus first command, beside bubblewrap and runc."""
    argv = ["/bin/true"]

    async def dsec() -> float:
        began = time.perf_counter()
        async with await setting.client.run_container(setting.sandbox) as sandbox:
            _check(await sandbox.exec(argv))
            return time.perf_counter() - began

    # A peer's time runs to its exit, which holds its clean-up, so this row is the like-for-like one.
    async def dsec_with_stop() -> float:
        began = time.perf_counter()
        await dsec()
        return time.perf_counter() - began

    contenders = {
        "dsec": dsec,
        "dsec, with the stop": dsec_with_stop,
        "bubblewrap": peers.bubblewrap(setting, argv),
        "runc": peers.runc(setting, argv),
    }
    return await race("Create plus first command", contenders, setting.rounds, rest=0.03)


async def command(setting: Setting) -> Report:
    """run_shell("true") in a live sandbox, beside a local `bash -c true`."""
    sandbox = await setting.client.run_container(setting.sandbox)

    async def dsec() -> float:
        began = time.perf_counter()
        _check(await sandbox.run_shell("true"))
        return time.perf_counter() - began

    contenders = {"dsec": dsec, "local bash": program(["bash", "-c", "true"])}
    return await race('run_shell("true")', contenders, setting.rounds)


async def kept_shell(setting: Setting) -> Report:
    """A program run in a kept shell, beside the same through run_shell."""
    sandbox = await setting.client.run_container(setting.sandbox)
    shell = await sandbox.open_shell()

    def timed(run: Callable[[str], Awaitable[Result]], command: str) -> Contender:
        async def contender() -> float:
            began = time.perf_counter()
            _check(await run(command))
            return time.perf_counter() - began

        return contender

    contenders = {
        "kept shell": timed(shell.run, "/bin/true"),
        "run_shell": timed(sandbox.run_shell, "/bin/true"),
        "kept shell, a builtin": timed(shell.run, "true"),
        "run_shell, a builtin": timed(sandbox.run_shell, "true"),
    }
    return await race("/bin/true in a kept shell", contenders, setting.rounds)
