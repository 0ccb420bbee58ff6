"""What a client holds on one event loop: connections, and work that no caller waits for."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NamedTuple

import aiohttp

from ._body import Sending
from ._endpoint import CONNECT_SECONDS, Endpoint


class Undo(NamedTuple):
    """A request that tells the node what a hang-up did not: that a call has been abandoned."""

    method: str
    target: str


class Link:
    def __init__(self, endpoint: Endpoint) -> None:
        self.session = aiohttp.ClientSession(
            connector=endpoint.connector(),
            headers=endpoint.headers,
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            read_bufsize=1 << 20,
        )
        self.closed = False
        self.responses: set[aiohttp.ClientResponse] = set()
        self.sendings: set[Sending] = set()
        self.owed: set[Undo] = set()  # To be sent if the client is closed now.
        self.lookout: asyncio.Task[None] | None = None  # Ends when a node that was away answers.
        self.waiting = 0  # Calls that wait for the lookout.
        self._chores: set[asyncio.Task[None]] = set()

    def start(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    async def close(self) -> None:
        self.closed = True
        # aiohttp does not wake the readers of a session that it closes, and waits for unsent bytes.
        for response in list(self.responses):
            response.close()
        for sending in list(self.sendings):
            sending.abort()
        for chore in self._chores:
            chore.cancel()
        await self.session.close()
        if self._chores:
            await asyncio.wait(self._chores)
