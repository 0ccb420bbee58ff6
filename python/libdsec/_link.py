"""What a client holds on one event loop: connections, and work that no caller waits for."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import Any, NamedTuple

import aiohttp

from ._body import Sending
from ._endpoint import Endpoint
from ._endpoints import Ask, Endpoints
from ._watch import Watch


class Undo(NamedTuple):
    """A request that tells the node what a hang-up did not: that a call has been abandoned."""

    method: str
    target: str


class Link:
    def __init__(self, endpoints: Endpoints, ask: Ask) -> None:
        self.watch = Watch(endpoints, ask, self.start)
        self._headers = endpoints.headers
        self._sessions: dict[Endpoint, aiohttp.ClientSession] = {}
        self.closed = False
        self.responses: set[aiohttp.ClientResponse] = set()
        self.sendings: set[Sending] = set()
        self.owed: set[Undo] = set()  # To be sent if the client is closed now.
        self.lookout: asyncio.Task[None] | None = None  # Ends when a node that was away answers.
        self.waiting = 0  # Calls that wait for the lookout.
        self._chores: set[asyncio.Task[None]] = set()

    def session(self, endpoint: Endpoint) -> aiohttp.ClientSession:
        self.watch.admit(endpoint)
        if endpoint not in self._sessions:
            self._sessions[endpoint] = aiohttp.ClientSession(
                connector=endpoint.connector(partial(self.watch.add_pooled, endpoint)),
                headers=self._headers,
                skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                read_bufsize=1 << 20,
            )
        return self._sessions[endpoint]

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
        for session in self._sessions.values():
            await session.close()
        if self._chores:
            await asyncio.wait(self._chores)
