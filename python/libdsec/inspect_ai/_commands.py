"""Inspect's `exec`."""

import errno
import shlex
from collections.abc import Mapping
from typing import Any

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
)

from .._errors import DSecError
from .._records import Result
from .._sandbox import Sandbox
from ._failures import refuse_null_bytes, sandbox_failures

# Docker reports these as a command's failure, and Inspect's tools count on that.
_EXIT_CODES = {"command_not_found": 127, "bad_workdir": 127, "limit_exceeded": 126}


async def run(sandbox: Sandbox, argv: list[str], options: Mapping[str, Any]) -> ExecResult[str]:
    """`options` are those of `Sandbox.exec`."""
    refuse_null_bytes(*argv)
    with sandbox_failures():
        try:
            result = await _run(
                sandbox, argv, max_output=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, **options
            )
        except DSecError as error:
            if error.code == "command_not_executable":
                raise PermissionError(errno.EACCES, error.message, argv[0]) from error
            if error.code not in _EXIT_CODES:
                raise
            return ExecResult(False, _EXIT_CODES[error.code], "", error.message)
    if result.outcome == "timed_out":
        message = f"Command timed out after {options['timeout']} seconds"
        raise SandboxTimeoutError(message, result.stdout + result.stderr or None, reason="command")
    if result.truncated:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
        raise OutputLimitExceededError(limit, result.stdout + result.stderr)
    return ExecResult(result.exit_code == 0, result.exit_code, result.stdout, result.stderr)


async def _run(sandbox: Sandbox, argv: list[str], **options: Any) -> Result:
    try:
        return await sandbox.exec(argv, **options)
    except DSecError as error:
        if error.code != "limit_exceeded":
            raise
    # A node takes less in an argv than Linux does, and more in a shell's command. Nothing has run yet.
    return await sandbox.run_shell(f"exec {shlex.join(argv)}", **options)
