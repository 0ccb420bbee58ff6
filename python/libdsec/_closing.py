"""The `async with` block of something that lives on the node."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import TypeVar

from ._errors import DSecError

_Self = TypeVar("_Self", bound="Closing")

_GRACE_SECONDS = 30.0


@contextmanager
def unless_stopped() -> Iterator[None]:
    """For ending something that has gone with its sandbox if that was stopped, has rebooted or has moved."""
    try:
        yield
    except DSecError as error:
        if error.code != "sandbox_stopped" and (
            error.code != "process_not_found" or error.fault == "request"
        ):
            raise


class Closing(ABC):
    """Leaving the block ends the thing, even in a task that is cancelled meanwhile."""

    @abstractmethod
    async def _end(self) -> object: ...

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self._end()
        except asyncio.CancelledError:
            await self._end_despite_cancellation()
            raise
        except DSecError as failure:
            # The block's own error is the one that tells how the rollout ended.
            if error is None and failure.code != "process_not_found":
                raise

    async def _end_despite_cancellation(self) -> None:
        ending = asyncio.ensure_future(asyncio.wait_for(self._end(), _GRACE_SECONDS))
        while not ending.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([ending])
        with suppress(DSecError, asyncio.TimeoutError):
            ending.result()
