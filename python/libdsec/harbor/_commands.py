"""Harbor's `exec`."""

import logging

from harbor.environments.base import ExecResult, OutputCallback

from .._errors import DSecError
from .._sandbox import Sandbox

_MAX_OUTPUT = 256 << 20
# Docker reports these as a command's failure.
_CANNOT_START = ("no_shell", "bad_workdir", "unknown_user")
_log = logging.getLogger(__package__)


async def run(
    sandbox: Sandbox,
    command: str,
    cwd: str | None,
    env: dict[str, str] | None,
    timeout: int | None,
    user: str | int | None,
    on_output: OutputCallback | None,
) -> ExecResult:
    try:
        result = await sandbox.run_shell(
            command,
            cwd=cwd or None,
            env=env,
            timeout=timeout or None,
            user=None if user is None else str(user),
            max_output=_MAX_OUTPUT,
        )
    except DSecError as error:
        # A fault of the platform must fail the trial, and never pass for the agent's.
        if error.fault != "sandbox" and error.code not in _CANNOT_START:
            raise
        return ExecResult(stderr=str(error), return_code=126)
    if result.truncated:
        _log.warning("a command's output was cut at %d MiB", _MAX_OUTPUT >> 20)
    if on_output and result.stdout:
        await on_output(result.stdout, "stdout")
    if on_output and result.stderr:
        await on_output(result.stderr, "stderr")
    if result.outcome == "timed_out":
        raise RuntimeError(f"Command timed out after {timeout} seconds")
    return ExecResult(
        stdout=result.stdout or None, stderr=result.stderr or None, return_code=result.exit_code
    )
