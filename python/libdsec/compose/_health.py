"""A service's health check, on Docker's schedule."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._errors import DSecError
from .._records import ImageInfo
from .._sandbox import Sandbox

_IMAGES_TIMES = {
    "Interval": "interval",
    "Timeout": "timeout",
    "StartPeriod": "start_period",
    "StartInterval": "start_interval",
}
_SHOWN_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Healthcheck:
    test: list[str] = field(default_factory=list)
    interval: float = 30
    timeout: float = 30
    start_period: float = 0
    start_interval: float = 5
    retries: int = 3

    async def first_verdict(self, sandbox: Sandbox) -> str | None:
        """`None` for healthy, and otherwise what the last try gave."""
        grace_ends, failures = time.monotonic() + self.start_period, 0
        while True:
            # Asking sooner would be faster, but databases answer for a moment while they set themselves up.
            await asyncio.sleep(self.start_interval if time.monotonic() < grace_ends else self.interval)
            counts = time.monotonic() >= grace_ends
            if (complaint := await self._try(sandbox)) is None:
                return None
            failures += counts
            if failures >= self.retries:
                return complaint

    async def _try(self, sandbox: Sandbox) -> str | None:
        kind, *words = self.test
        argv = words if kind == "CMD" else ["/bin/sh", "-c", *words]
        try:
            result = await sandbox.exec(argv, timeout=self.timeout, max_output=_SHOWN_BYTES)
        except DSecError as error:
            if error.code not in ("command_not_found", "command_not_executable"):
                raise
            return error.message
        if result.exit_code == 0:
            return None
        return f"{result.outcome} with code {result.exit_code}: {result.stdout}{result.stderr}"


def healthcheck_of(image: ImageInfo, overrides: Mapping[str, Any]) -> Healthcheck | None:
    own = image.config.get("Healthcheck") or {}
    fields: dict[str, Any] = {name: (own.get(key) or 0) / 1e9 for key, name in _IMAGES_TIMES.items()}
    fields |= {"test": own.get("Test"), "retries": own.get("Retries"), **overrides}
    check = Healthcheck(**{name: value for name, value in fields.items() if value})
    return check if check.test and check.test[0] != "NONE" else None
