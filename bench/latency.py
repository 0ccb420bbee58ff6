"""How long one caller waits."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from bench import docker, peers
from bench.race import Contender, check, program, race
from bench.report import Report
from bench.setting import Setting
from libdsec import Result


async def create(setting: Setting) -> Report:
    """Create plus first command, beside bubblewrap, runc and Docker."""
    argv = ["/bin/true"]

    async def dsec(disk_limit_mb: int | None = None) -> float:
        args = replace(setting.sandbox, disk_limit_mb=disk_limit_mb)
        began = time.perf_counter()
        async with await setting.client.run_container(args) as sandbox:
            check(await sandbox.exec(argv))
            return time.perf_counter() - began

    # A peer's time runs to its exit, which holds its clean-up, so this row is the like-for-like one.
    async def dsec_with_stop() -> float:
        began = time.perf_counter()
        await dsec()
        return time.perf_counter() - began

    async with docker.daemon(setting.scratch) as (docker_name, peer):
        contenders: dict[str, Contender] = {
            "dsec": dsec,
            "dsec, with the stop": dsec_with_stop,
            "dsec, with a disk limit": lambda: dsec(10240),
            "bubblewrap": peers.bubblewrap(setting, argv),
            "runc": peers.runc(setting, argv),
            docker_name: lambda: peer.run(argv),
        }
        return await race("Create plus first command", contenders, setting.rounds, rest=0.03)


async def command(setting: Setting) -> Report:
    """run_shell("true") in a live sandbox, beside a local `bash -c true`."""
    sandbox = await setting.client.run_container(setting.sandbox)

    async def dsec() -> float:
        began = time.perf_counter()
        check(await sandbox.run_shell("true"))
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
            check(await run(command))
            return time.perf_counter() - began

        return contender

    contenders = {
        "kept shell": timed(shell.run, "/bin/true"),
        "run_shell": timed(sandbox.run_shell, "/bin/true"),
        "kept shell, a builtin": timed(shell.run, "true"),
        "run_shell, a builtin": timed(sandbox.run_shell, "true"),
    }
    return await race("/bin/true in a kept shell", contenders, setting.rounds)
