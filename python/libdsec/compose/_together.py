"""Concurrency that leaves no task behind. Python 3.10 has no TaskGroup."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


async def together(calls: Iterable[Coroutine[Any, Any, _T]]) -> list[_T]:
    """The first failure cancels the rest."""
    tasks = [asyncio.create_task(call) for call in calls]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await cancel(tasks)


async def cancel(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class Shared(Generic[_T]):
    """Callers with one key share the attempt that is in progress, and its error."""

    def __init__(self) -> None:
        self._attempts: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Future[_T]] = {}

    async def run(self, key: str, make: Callable[[], Awaitable[_T]]) -> _T:
        slot = (asyncio.get_running_loop(), key)
        while attempt := self._attempts.get(slot):
            await asyncio.wait([attempt])
            # An attempt uses its starter's client, so it ends with that caller and another takes over.
            if not attempt.cancelled():
                return attempt.result()
        attempt = self._attempts[slot] = asyncio.ensure_future(make())
        attempt.add_done_callback(lambda _: self._attempts.pop(slot))
        return await attempt
