"""What the sandboxes of the paper's experiments do: run the test suite of the demo's project."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

from examples.harness.node import BUILD

from bench.pieces import Piece, members_of
from bench.setting import Setting
from libdsec import DSecClient, DSecContainerRunArgs, Sandbox

_TOOLKIT = "/usr/local/lib/python3.11/dist-packages"


def tests_command(runs: int) -> str:
    return "cd /repo" + " && PYTHONPATH=src python3 -m pytest -q -p no:cacheprovider tests" * runs


async def project_and_toolkit(setting: Setting) -> tuple[Piece, Piece]:
    """With the bytecode that a first run leaves."""
    project, toolkit = Piece("project"), Piece("toolkit")
    if not toolkit.gzipped.exists():
        async with await setting.client.run_container(setting.sandbox) as sandbox:
            await sandbox.upload(BUILD / "demo/toolkit", _TOOLKIT)
            await sandbox.upload(next((BUILD / "demo/project").glob("*.tar.gz")), "/project.tar.gz")
            await _must(
                sandbox,
                "mkdir /repo && tar -xzf /project.tar.gz -C /repo --strip-components=1 --no-same-owner",
            )
            await _must(sandbox, tests_command(1))
            tar = setting.scratch / "piece.tar"
            for piece, path in ((project, "/repo"), (toolkit, _TOOLKIT)):
                tar.write_bytes(await _must(sandbox, f"tar -c -C / .{path}"))
                piece.made_from(members_of(tar))
    return project, toolkit


async def run_in_new_sandbox(client: DSecClient, args: DSecContainerRunArgs, command: str) -> None:
    """Leaves the sandbox to be stopped, which is not timed for the peers either."""
    await _must(await client.run_container(args), command)


async def all_at_once(jobs: Iterable[Coroutine[Any, Any, object]]) -> None:
    async with asyncio.TaskGroup() as group:
        for job in jobs:
            group.create_task(job)


async def run_program(*argv: object) -> None:
    """Its output is shown only if it fails."""
    pipe, merged = asyncio.subprocess.PIPE, asyncio.subprocess.STDOUT
    process = await asyncio.create_subprocess_exec(
        *map(str, argv), stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=merged
    )
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()
    if process.returncode != 0:
        raise RuntimeError(f"{argv} failed:\n{output[-2000:].decode(errors='replace')}")


async def _must(sandbox: Sandbox, command: str) -> bytes:
    result = await sandbox.run_shell(command, timeout=1800, max_output=None)
    if result.exit_code != 0:
        raise RuntimeError(f"`{command}` failed:\n{result.stdout[-2000:]}{result.stderr}")
    return result.stdout_bytes
