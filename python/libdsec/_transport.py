"""HTTP calls to a node. Every failure leaves here as a `DSecError`."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import aiohttp

from . import _errors
from ._arguments import new_name
from ._attempts import Attempts, send_undo
from ._body import Body, Sending
from ._endpoint import SILENCE_SECONDS, Endpoint
from ._endpoints import Endpoints
from ._errors import Disconnected, DSecError
from ._frames import STREAM_TYPE, Frames
from ._link import Link, Undo

_T = TypeVar("_T")

_NETWORK_FAILURES = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, asyncio.TimeoutError)
_UNEXPECTED_JSON = (ValueError, KeyError, TypeError)
_NO_TIMEOUT = aiohttp.ClientTimeout()
_PROBE_SECONDS = 5.0
_CLOSE_SECONDS = 5.0
_SLACK_SECONDS = 10.0
_MAX_PATIENCE = 86400.0
_WORKERS_RECONNECT_SECONDS = 365 * 86400.0

_call: ContextVar[str | None] = ContextVar("dsec_call", default=None)


@contextmanager
def one_call() -> Iterator[None]:
    """The requests within are tries of one call, and make one entry in a sandbox's log."""
    token = _call.set(_call.get() or new_name())
    try:
        yield
    finally:
        _call.reset(token)


class Transport:
    def __init__(self, endpoints: Endpoints, reconnect_timeout: float, *, reached: bool = False) -> None:
        self.endpoints = endpoints
        seconds = endpoints.connect_seconds
        # `connect` also bounds the look-up, and the tries of all of a name's addresses together.
        self._timeout = aiohttp.ClientTimeout(
            sock_connect=seconds, connect=seconds if endpoints.are_several else None
        )
        self.reconnect_timeout = reconnect_timeout
        self.reached = reached  # Whether the endpoint is known to be a node's.
        # Over TCP the node can't tell a hang-up from a cut, and may see a cut long before the client does.
        self.hang_up_is_final = endpoints.is_unix or not reconnect_timeout
        slack = _SLACK_SECONDS + (0 if self.hang_up_is_final else SILENCE_SECONDS)
        self.patience = min(reconnect_timeout + slack, _MAX_PATIENCE)
        if endpoints.is_workers and reconnect_timeout:
            # Its rollout outlasts any absence of the node, and a pause would use a shorter time up.
            self.reconnect_timeout, self.reached = _WORKERS_RECONNECT_SECONDS, True
        self.leases: dict[str, str] = {}  # By job. With them, a trainer that has been replaced is refused.
        self.dependents: set[Callable[[], Awaitable[None]]] = set()  # Each closes with the client.
        self._closed = False
        # Connections belong to the loop that made them, and a client may outlive one `asyncio.run`.
        self._links: dict[asyncio.AbstractEventLoop, Link] = {}

    def open(self) -> None:
        self._closed = False

    async def close(self) -> None:
        self._closed = True
        if (link := self._links.pop(asyncio.get_running_loop(), None)) is not None:
            owed = list(link.owed)
            await link.close()
            if owed:
                await self._settle(owed)
        await asyncio.gather(*(close() for close in list(self.dependents)))

    async def _settle(self, owed: list[Undo]) -> None:
        last = Transport(self.endpoints, 0)
        try:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(asyncio.gather(*(send_undo(last, u) for u in owed)), _CLOSE_SECONDS)
        finally:
            await last.close()

    def link(self) -> Link:
        if self._closed:
            raise _errors.client_closed()
        loop = asyncio.get_running_loop()
        if loop not in self._links:
            for ended in [other for other in list(self._links) if other.is_closed()]:
                self._links.pop(ended, None)
            self._links[loop] = Link(self.endpoints, self._ask)
        return self._links[loop]

    async def repeat(self, attempt: Callable[[], Awaitable[_T]], *, resumes: bool = False) -> _T:
        attempts = Attempts(self, resumes=resumes)
        with one_call():
            while True:
                try:
                    return await attempt()
                except Disconnected as lost:
                    await attempts.wait(lost)

    def call_headers(self) -> dict[str, str]:
        headers = {"Dsec-Lease": ",".join(self.leases.values())} if self.leases else {}
        if (call := _call.get()) is not None:
            headers["Dsec-Call"] = call
        return headers

    async def call(
        self, method: str, target: str, parse: Callable[[Any], _T], body: Body | None = None
    ) -> _T:
        """`parse` gets the answer's JSON. It is repeated after a lost connection, unless `body` is spent."""
        return await self.repeat(lambda: self.call_once(method, target, parse, body))

    async def send(
        self, method: str, target: str, body: Body | None = None, *, resumes: bool = False
    ) -> None:
        """`call` for an answer that says nothing."""

        async def attempt() -> None:
            async with self._exchange(method, target, body, None) as response:
                await response.read()

        await self.repeat(attempt, resumes=resumes)

    async def fetch(self, target: str, content_type: str) -> bytes:
        """A GET whose answer is not JSON."""

        async def attempt() -> bytes:
            async with self._exchange("GET", target, None, None) as response:
                if response.content_type != content_type:
                    raise self.foreign(response.status, response.content_type)
                return await response.read()

        return await self.repeat(attempt)

    async def call_once(
        self,
        method: str,
        target: str,
        parse: Callable[[Any], _T],
        body: Body | None = None,
        headers: dict[str, str] | None = None,
    ) -> _T:
        async with self._exchange(method, target, body, headers) as response:
            return await self._parsed(response, parse)

    async def _parsed(self, response: aiohttp.ClientResponse, parse: Callable[[Any], _T]) -> _T:
        text = await response.read()
        try:
            parsed = parse(json.loads(text))
        except _UNEXPECTED_JSON:
            raise self.foreign(response.status, response.content_type) from None
        self.reached = True
        return parsed

    @asynccontextmanager
    async def stream(self, method: str, target: str, body: Body | None = None) -> AsyncIterator[Frames]:
        """One attempt."""
        async with self._exchange(method, target, body, {"Accept": STREAM_TYPE}) as response:
            if not response.headers.get("Content-Type", "").startswith(STREAM_TYPE):
                raise self.foreign(response.status, response.content_type)
            yield Frames(response)

    async def probe(self) -> Disconnected | None:
        """Why no endpoint answers, if none does. Any other trouble is left for the next call to meet."""

        async def ask(endpoint: Endpoint) -> Disconnected | None:
            try:
                return await asyncio.wait_for(self._ask(endpoint), _PROBE_SECONDS)
            except asyncio.TimeoutError:
                return _errors.disconnected(f"{endpoint.name} does not answer")

        return await self.endpoints.find(ask)

    async def _ask(self, endpoint: Endpoint) -> Disconnected | None:
        try:
            async with self._exchange_at(endpoint, "GET", "/healthz", None, None, _NO_TIMEOUT) as response:
                await self._parsed(response, lambda reply: reply)
        except Disconnected as lost:
            return lost
        except DSecError:
            pass
        return None

    @asynccontextmanager
    async def _exchange(
        self, method: str, target: str, body: Body | None, headers: dict[str, str] | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving early hangs up. `Disconnected` is raised only if the request may be repeated."""
        if body is not None and body.spent_when == "begun":
            # A loop that was busy takes some turns to see which kept connections have closed meanwhile.
            for _ in range(3):
                await asyncio.sleep(0)
        for others in reversed(range(len(self.endpoints))):
            endpoint, response = self.endpoints.current, None
            try:
                with self.link().watch.call(endpoint):
                    exchange = self._exchange_at(endpoint, method, target, body, headers, self._timeout)
                    async with exchange as response:
                        yield response
                return
            except Disconnected as lost:
                if not lost.relayed:
                    self.endpoints.leave(endpoint)
                if body is not None and body.spent:
                    message = f"{lost.message}; this call cannot safely be repeated"
                    raise _errors.unavailable(message, lost.errno) from lost.__cause__
                if lost.connected or response is not None or not others:
                    raise

    @asynccontextmanager
    async def _exchange_at(
        self,
        endpoint: Endpoint,
        method: str,
        target: str,
        body: Body | None,
        headers: dict[str, str] | None,
        timeout: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        link = self.link()
        response = sending = None
        if body is not None:
            link.sendings.add(sending := Sending(body))
        try:
            response = await link.session(endpoint).request(
                method,
                endpoint.url(target),
                data=sending,
                headers=self.call_headers() | (headers or {}),
                allow_redirects=False,
                timeout=timeout,
            )
            link.responses.add(response)
            if response.status >= 300:
                text = await response.read()
                raise self.refusal(response.status, response.content_type, text, response.headers)
            yield response
        except (*_NETWORK_FAILURES, DSecError) as error:
            if isinstance(error, DSecError) and response is not None and "X-Request-Id" in response.headers:
                error.request_id = error.request_id or response.headers["X-Request-Id"]
            if not isinstance(error, (*_NETWORK_FAILURES, Disconnected)):
                raise
            if body is not None and body.failure is not None:
                raise body.failure from None
            if self._closed or link.closed:
                raise _errors.client_closed() from None
            if isinstance(error, Disconnected):
                raise
            raise endpoint.failure(error) from error
        finally:
            if response is not None:
                link.responses.remove(response)
                # A whole answer has already given its connection back to the pool.
                if not response.closed:
                    response.close()
            if sending is not None:
                link.sendings.remove(sending)
                sending.finish()

    def refusal(self, status: int, content_type: str, text: bytes, headers: Iterable[str]) -> DSecError:
        try:
            error = _errors.from_reply(json.loads(text))
        except _UNEXPECTED_JSON:
            return self.foreign(status, content_type)
        self.reached = True
        if isinstance(error, Disconnected) and status == 503:
            names = {name.lower() for name in headers}
            error.relayed, error.unbegun = "retry-after" in names, "dsec-unbegun" in names
        if error.code == "unauthenticated" and "; " in error.message:
            reason = error.message.partition("; ")[0]  # The node's own advice knows nothing of token=.
            advice = "give the client a project's token, or the node's admin.token"
            return DSecError(error.code, f"{reason}; {advice}, as token= or in DSEC_TOKEN", error.fault)
        return error

    def foreign(self, status: int, content_type: str) -> DSecError:
        """For an answer from a proxy, say, or from another service."""
        message = f"{self.endpoints.address} did not answer as a dsec node: HTTP {status}, {content_type}"
        # These are how a proxy says that the node behind it is away.
        return _errors.disconnected(message) if status in (502, 503, 504) else _errors.unavailable(message)
