"""Lets a signal cancel a program's work, but never its clean-up."""

import asyncio
import signal
import sys
from collections.abc import Awaitable
from typing import TypeVar

_T = TypeVar("_T")


class Interruption:
    """Catches SIGINT, SIGTERM and SIGHUP from when it is made."""

    def __init__(self) -> None:
        self._received: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _frame: self._received.append(number))

    @property
    def exit_code(self) -> int | None:
        """As a shell gives it for the first signal, if any has come."""
        return 128 + self._received[0] if self._received else None

    async def run(self, work: Awaitable[_T]) -> _T | None:
        """None if a signal came first."""
        task = asyncio.ensure_future(work)
        while not (self._received or task.done()):
            await asyncio.wait([task], timeout=0.2)
        if not self._received:
            return task.result()
        print("\nInterrupted; cleaning up", file=sys.stderr)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        return None
