"""A rollout, as its worker sees it."""

import os
from types import TracebackType

from ._arguments import encode_fields
from ._body import json_body
from ._errors import DSecError, invalid_argument
from ._sandbox import Sandbox
from ._transport import Transport


class Rollout:
    """Comes from `client.rollout()`. A `DSecError` that leaves its `async with` block is reported.

    So the platform's failure is marked as such, and an agent that wrecks its sandbox scores 0.
    """

    def __init__(self, transport: Transport) -> None:
        if not transport.endpoints.is_workers or "DSEC_SANDBOX" not in os.environ:
            raise invalid_argument("rollout() is for the command of a rollout's worker")
        self._transport = transport
        self._has_reported = False
        self.name = os.environ["DSEC_ROLLOUT"]
        self.job = os.environ["DSEC_JOB"]
        self.sandbox = Sandbox(transport, os.environ["DSEC_SANDBOX"])

    async def report(
        self, reward: float | None, *, info: object = None, error: DSecError | None = None
    ) -> None:
        """Once. `info` is any JSON. The rollout ends when the worker's command does."""
        failure = error and {"code": error.code, "message": error.message, "fault": error.fault}
        body = json_body(encode_fields({"reward": reward, "info": info, "error": failure}))
        await self._transport.send("POST", "/v1/report", body)
        self._has_reported = True

    async def __aenter__(self) -> "Rollout":
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, DSecError) and not self._has_reported:
            await self.report(None, error=error)
