"""One rollout: an agent works on a repository through tools, then the repository's tests give the reward.

Copy this file, and put your model behind `Policy`. examples/demo runs it with scripted agents.
"""

import asyncio
import logging
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from libdsec import DSecClient, DSecContainerRunArgs, DSecError, Sandbox

ATTEMPTS = 3
MAX_TURNS = 50
TIMEOUT = 300
REPORT = "/tmp/report.xml"


@dataclass
class Task:
    sandbox: DSecContainerRunArgs  # Its workdir is the repository.
    tests: str  # An image of the real tests, which only the grader has.
    source: str  # The directory where the agent's changes count.


# A tool's name and its arguments, such as ("read", "setup.py").
ToolCall = tuple[str, ...]
# Gets each call so far with what it showed. Gives the next call, or None when it is done.
Policy = Callable[[list[tuple[ToolCall, str]]], Awaitable[ToolCall | None]]


async def rollout(client: DSecClient, task: Task, policy: Policy) -> float | None:
    """The reward, or None for a rollout to leave out of the batch."""
    for attempt in range(ATTEMPTS):
        try:
            async with await client.run_container(task.sandbox) as sandbox:
                await play(sandbox, policy)
                return await score(sandbox, task)
        except DSecError as error:
            if error.fault == "sandbox":
                return 0.0  # The agent wrecked its sandbox, which must be no way out of a bad reward.
            if error.fault == "request":
                raise  # A bug in this program.
            # "platform": dsec or its host failed, which says nothing about the agent.
            logging.warning("a rollout's attempt %d failed: %s", attempt + 1, error)
            if not error.retryable:
                break
            await asyncio.sleep(2**attempt)
    return None


async def play(sandbox: Sandbox, policy: Policy) -> None:
    history: list[tuple[ToolCall, str]] = []
    while len(history) < MAX_TURNS and (call := await policy(history)):
        try:
            history.append((call, await use_tool(sandbox, call)))
        except DSecError as error:
            if error.code not in ("file_error", "invalid_argument", "limit_exceeded"):
                raise
            history.append((call, error.message))  # The agent chose these arguments, so it is told.


async def use_tool(sandbox: Sandbox, call: ToolCall) -> str:
    match call:
        case ("search", pattern):
            return await shell(sandbox, f"git grep -n -e {shlex.quote(pattern)}")
        case ("read", path):
            return (await sandbox.read_file(path, max_size=1 << 20)).decode(errors="replace")
        case ("edit", path, old, new):
            content = await sandbox.read_file(path, max_size=1 << 20)
            if (count := content.count(old.encode())) != 1:
                return f"the text to replace is there {count} times"
            await sandbox.write_file(path, content.replace(old.encode(), new.encode()))
            return "edited"
        case ("test", path):
            return await shell(sandbox, f"python3 -m pytest -q --tb=line {shlex.quote(path)}")
        case ("shell", command):
            return await shell(sandbox, command)
    return "there is no such tool"


async def shell(sandbox: Sandbox, command: str) -> str:
    # A command that fails, hangs or runs out of memory is a Result, never an error.
    result = await sandbox.run_shell(command, timeout=TIMEOUT, max_output=1 << 16)
    return f"{result.stdout}{result.stderr}[{result.outcome}, code {result.exit_code}]"


async def score(sandbox: Sandbox, task: Task) -> float:
    verdict = await sandbox.verify(
        f"python3 -m pytest -q --tb=no --junitxml={REPORT} tests",
        tests=task.tests,
        keep=[task.source],
        drop_steering=True,
        fetch=[REPORT],
        timeout=TIMEOUT,
    )
    # The code under test still runs in the grader, and can exit with 0 before the first test.
    return float(verdict.exit_code == 0 and REPORT in verdict.files)
