"""HTTP calls to a node. Every failure leaves here as a `DSecError`."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import aiohttp

from . import _errors
from ._body import Body
from ._endpoint import CONNECT_SECONDS, Endpoint
from ._frames import STREAM_TYPE, Frames

_T = TypeVar("_T")

_NETWORK_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, asyncio.TimeoutError)
_UNEXPECTED_JSON = (ValueError, KeyError, TypeError)


class Transport:
    def __init__(self, address: str, token: str | None) -> None:
        if token is not None and not (isinstance(token, str) and token.isascii() and token.isprintable()):
            raise _errors.invalid_argument("the token must be one line of ASCII text")
        self.address = address
        self._endpoint = Endpoint(address)
        self._headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        self._closed = False
        # Connections belong to the loop that made them, and a client may outlive one `asyncio.run`.
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}
        self._responses: dict[aiohttp.ClientResponse, aiohttp.ClientSession] = {}
        self._bodies: dict[Body, aiohttp.ClientSession] = {}

    def open(self) -> None:
        self._closed = False

    async def close(self) -> None:
        self._closed = True
        if (session := self._sessions.pop(asyncio.get_running_loop(), None)) is None:
            return
        # aiohttp does not wake the readers of a session that it closes, and waits for unsent bytes.
        for response, owner in list(self._responses.items()):
            if owner is session:
                response.close()
        for body, owner in list(self._bodies.items()):
            if owner is session:
                body.abort()
        await session.close()

    async def call(
        self, method: str, target: str, parse: Callable[[Any], _T], body: Body | None = None
    ) -> _T:
        """`parse` gets the answer's JSON."""
        async with self._exchange(method, target, body, None) as response:
            text = await response.read()
            try:
                return parse(json.loads(text))
            except _UNEXPECTED_JSON:
                raise self._foreign(response) from None

    async def put(self, target: str, body: Body) -> None:
        async with self._exchange("PUT", target, body, None) as response:
            await response.read()

    @asynccontextmanager
    async def stream(self, method: str, target: str, body: Body | None = None) -> AsyncIterator[Frames]:
        async with self._exchange(method, target, body, {"Accept": STREAM_TYPE}) as response:
            if not response.headers.get("Content-Type", "").startswith(STREAM_TYPE):
                raise self._foreign(response)
            yield Frames(response)

    @asynccontextmanager
    async def _exchange(
        self, method: str, target: str, body: Body | None, headers: dict[str, str] | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving early hangs up, which makes the node end the work. aiohttp never repeats a POST."""
        session = self._session()
        response = None
        if body is not None:
            self._bodies[body] = session
        try:
            url = self._endpoint.url(target)
            response = await session.request(method, url, data=body, headers=headers, allow_redirects=False)
            self._responses[response] = session
            if response.status >= 300:
                raise await self._refusal(response)
            yield response
        except _NETWORK_FAILURES as error:
            if body is not None and body.failure is not None:
                raise body.failure from None
            if self._closed:
                raise _errors.client_closed() from None
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            message = f"the connection to the node at {self.address} failed: {reason}"
            raise _errors.unavailable(message, getattr(error, "errno", None)) from error
        finally:
            if response is not None:
                del self._responses[response]
                # A whole answer has already given its connection back to the pool.
                if not response.closed:
                    response.close()
            if body is not None:
                del self._bodies[body]
                body.drop_unsent()

    def _session(self) -> aiohttp.ClientSession:
        if self._closed:
            raise _errors.client_closed()
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            for ended in [other for other in list(self._sessions) if other.is_closed()]:
                self._sessions.pop(ended, None)
            self._sessions[loop] = aiohttp.ClientSession(
                connector=self._endpoint.connector(),
                headers=self._headers,
                skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                read_bufsize=1 << 20,
            )
        return self._sessions[loop]

    async def _refusal(self, response: aiohttp.ClientResponse) -> _errors.DSecError:
        text = await response.read()
        try:
            return _errors.from_reply(json.loads(text))
        except _UNEXPECTED_JSON:
            return self._foreign(response)

    def _foreign(self, response: aiohttp.ClientResponse) -> _errors.DSecError:
        """For an answer from a proxy, say, or from another service."""
        return _errors.unavailable(
            f"{self.address} did not answer as a dsec node: HTTP {response.status}, {response.content_type}"
        )
