"""Notices a gateway that has fallen silent under calls, and frees those to go to another.

Calls have no deadline, TCP takes half a minute to miss a host, and it never misses a process that hangs.
"""

import asyncio
import errno
import socket
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from ._endpoint import Endpoint
from ._endpoints import Ask, Endpoints

_REST_SECONDS = 2.0
_TICK_SECONDS = 0.25
_SILENT_TICKS = 16  # Counted in turns of the loop, so that a caller who blocks it gets no gateway blamed.


class Watch:
    """Of one event loop. With a single endpoint it does nothing, as there is nowhere else to go."""

    def __init__(
        self, endpoints: Endpoints, ask: Ask, start: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    ) -> None:
        self._endpoints = endpoints
        self._ask = ask
        self._start = start
        self._calls: Counter[Endpoint] = Counter()
        self._pooled: WeakKeyDictionary[socket.socket, Endpoint] = WeakKeyDictionary()
        self._lines: WeakKeyDictionary[socket.socket, Endpoint] = WeakKeyDictionary()
        self._silent: set[Endpoint] = set()
        self._guards: dict[Endpoint, asyncio.Task[None]] = {}

    @contextmanager
    def call(self, endpoint: Endpoint) -> Iterator[None]:
        self._calls[endpoint] += 1
        self._guard(endpoint)
        try:
            yield
        finally:
            self._calls[endpoint] -= 1

    def admit(self, endpoint: Endpoint) -> None:
        """Before a request that is meant for it, though it may have been silent."""
        self._silent.discard(endpoint)

    def add_pooled(self, endpoint: Endpoint, connection: socket.socket) -> None:
        if endpoint in self._silent:  # aiohttp is repeating by itself a request that was cut here.
            connection.close()
            raise OSError(errno.ETIMEDOUT, "it does not answer")
        if self._endpoints.are_several:
            self._pooled[connection] = endpoint

    def add_line(self, endpoint: Endpoint, connection: socket.socket) -> None:
        """One that aiohttp has no part in. It counts as a call until it is closed or released."""
        if self._endpoints.are_several:
            self._lines[connection] = endpoint
            self._guard(endpoint)

    def release(self, connection: socket.socket) -> None:
        self._lines.pop(connection, None)

    def _guard(self, endpoint: Endpoint) -> None:
        if self._endpoints.are_several and (endpoint not in self._guards or self._guards[endpoint].done()):
            self._guards[endpoint] = self._start(self._keep_asking(endpoint))

    async def _keep_asking(self, endpoint: Endpoint) -> None:
        while True:
            await asyncio.sleep(_REST_SECONDS)
            if not self._calls[endpoint] and not _open_to(endpoint, self._lines):
                return
            if await self._is_silent_alone(endpoint):
                self._silent.add(endpoint)
                for connection in _open_to(endpoint, self._pooled) + _open_to(endpoint, self._lines):
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)

    async def _is_silent_alone(self, endpoint: Endpoint) -> bool:
        """A refusal is no silence: a gateway that is stopping may still finish its calls."""
        asking = asyncio.create_task(self._ask(endpoint))
        try:
            for _ in range(_SILENT_TICKS):
                if (await asyncio.wait([asking], timeout=_TICK_SECONDS))[0]:
                    return False
            finding = self._endpoints.find(self._ask, but=endpoint)
            return (
                await asyncio.wait_for(finding, _SILENT_TICKS * _TICK_SECONDS) is None and not asking.done()
            )
        except asyncio.TimeoutError:
            return False
        finally:
            asking.cancel()
            await asyncio.wait([asking])


def _open_to(endpoint: Endpoint, sockets: WeakKeyDictionary[socket.socket, Endpoint]) -> list[socket.socket]:
    return [each for each, its in sockets.items() if its is endpoint and each.fileno() >= 0]
