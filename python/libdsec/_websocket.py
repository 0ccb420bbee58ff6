"""A WebSocket to a server in a sandbox: aiohttp's client, at the near end of a tunnel."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from ._arguments import check_seconds
from ._channel import Channel, InnerChannel
from ._delays import blame_delay
from ._errors import DSecError, invalid_argument, unavailable
from ._relay import Relay
from ._transport import Transport
from ._tunnel import open_tunnel

_MAX_MESSAGE = 64 << 20


class WebSocket:
    """Iterating gives the messages. Leaving its `async with` block closes it."""

    def __init__(
        self, transport: Transport, sandbox: str, check_sandbox: Callable[[], Awaitable[object]]
    ) -> None:
        self._transport = transport
        self._sandbox = sandbox
        self._check_sandbox = check_sandbox
        self._parts = AsyncExitStack()
        self._messages: asyncio.Queue[str | bytes | None] = asyncio.Queue()
        self._room = asyncio.Semaphore(4)
        self._failure: DSecError | None = None
        self._closed = False

    @property
    def protocol(self) -> str | None:
        """The subprotocol that the server chose."""
        return self._socket.protocol

    @property
    def close_code(self) -> int | None:
        return self._socket.close_code

    async def send(self, message: str | bytes) -> None:
        """Text or binary, by its type."""
        if self._closed:
            raise invalid_argument("the WebSocket is closed")
        try:
            await (
                self._socket.send_str(message)
                if isinstance(message, str)
                else self._socket.send_bytes(message)
            )
        except (TypeError, UnicodeError) as error:
            raise invalid_argument(f"message: {error}") from None
        except (OSError, aiohttp.ClientError):
            raise self._failure or await self._blame("has closed the WebSocket") from None

    async def receive(self, timeout: float | None = None) -> str | bytes | None:
        """The next message, or `None` once either side has closed in good order.

        After `timeout` seconds it raises `response_timed_out`. Neither that nor cancelling loses a message.
        """
        check_seconds("timeout", timeout)
        began = time.monotonic()
        try:
            message = await asyncio.wait_for(
                self._messages.get(), timeout if self._messages.empty() else None
            )
        except asyncio.TimeoutError:
            raise await self._blame_for_delay(began, f"sent no message in {timeout:g} seconds") from None
        if message is not None:
            self._room.release()
            return message
        self._messages.put_nowait(None)
        if self._failure is not None:
            raise self._failure
        return None

    async def close(self) -> None:
        self._closed = True
        self._transport.dependents.discard(self.close)
        await self._parts.aclose()

    def __aiter__(self) -> "WebSocket":
        return self

    async def __anext__(self) -> str | bytes:
        if (message := await self.receive()) is None:
            raise StopAsyncIteration
        return message

    async def __aenter__(self) -> "WebSocket":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _connect(
        self,
        target: str,
        url: URL,
        headers: list[tuple[str, str]],
        protocols: Sequence[str],
        timeout: float | None,
    ) -> None:
        tunnel, early, self._node_run = await open_tunnel(self._transport, target, accountable=True)
        self._is_direct = isinstance(tunnel, InnerChannel)  # Then the node has no part in it.
        self._parts.callback(tunnel.close)
        try:
            ours, relays = socket.socketpair()
        except OSError as error:
            raise unavailable(f"the client cannot open a WebSocket: {error.strerror}", error.errno) from error
        self._parts.callback(ours.close)
        self._parts.callback((near := Channel(relays)).close)
        self._relay = Relay(near, tunnel)
        self._parts.push_async_callback(_stop, asyncio.create_task(self._relay.run(early)))
        session = aiohttp.ClientSession(connector=_Connected(ours), timeout=aiohttp.ClientTimeout())
        await self._parts.enter_async_context(session)
        began = time.monotonic()
        try:
            self._socket = await asyncio.wait_for(
                session.ws_connect(url, headers=headers, protocols=protocols, max_msg_size=_MAX_MESSAGE),
                timeout,
            )
        except asyncio.TimeoutError:
            raise await self._blame_for_delay(
                began, f"did not accept the WebSocket in {timeout:g} seconds"
            ) from None
        except aiohttp.WSServerHandshakeError as error:
            raise await self._blame(
                f"refused the WebSocket with HTTP {error.status}: {error.message}"
            ) from None
        except (OSError, aiohttp.ClientError) as error:
            raise await self._blame(f"did not accept the WebSocket: {error}") from None
        except (TypeError, ValueError) as error:
            raise invalid_argument(f"headers or protocols: {error}") from None
        self._parts.push_async_callback(_stop, asyncio.create_task(self._read()))
        self._parts.push_async_callback(self._socket.close)
        self._transport.dependents.add(self.close)

    async def _read(self) -> None:
        """Runs by itself, because aiohttp answers pings only while it is asked for a message."""
        try:
            while (message := await self._socket.receive()).type in (
                aiohttp.WSMsgType.TEXT,
                aiohttp.WSMsgType.BINARY,
            ):
                await self._room.acquire()
                self._messages.put_nowait(message.data)
            if message.type is not aiohttp.WSMsgType.CLOSE and not self._closed:
                reason = message.data or "it ended without a closing message"
                self._failure = await self._blame(f"broke the WebSocket: {reason}")
        finally:
            self._messages.put_nowait(None)

    async def _blame(self, deed: str) -> DSecError:
        return await self._other_cause() or DSecError("bad_response", f"the server {deed}", "sandbox")

    async def _blame_for_delay(self, began: float, deed: str) -> DSecError:
        cause = None if self._is_direct else await self._other_cause()
        return cause or await blame_delay(
            self._transport, self._sandbox, began, "response_timed_out", f"the server {deed}"
        )

    async def _other_cause(self) -> DSecError | None:
        """Than the server: the sandbox's end, the node's, or the network."""
        transport = self._transport
        try:
            if self._is_direct:
                await transport.repeat(self._check_sandbox)
                return None
            await self._check_sandbox()
            # A gateway passes this on to the sandbox's node. Its id ends the path of its routes.
            of_sandbox = {"Dsec-Sandbox": self._sandbox.rpartition("/")[2]}
            run = await transport.call_once("GET", "/healthz", lambda reply: reply["run"], None, of_sandbox)
        except DSecError as error:
            return DSecError(*error.args)
        if run != self._node_run:
            return unavailable(f"the node at {transport.endpoints.address} has restarted")
        # A Unix socket has no reset, and a proxy may close it whole after an orderly end.
        if self._relay.far_was_cut and not transport.endpoints.is_unix:
            return unavailable(f"the connection to the node at {transport.endpoints.address} was reset")
        return None


async def connect(
    transport: Transport,
    sandbox: str,
    target: str,
    url: URL,
    headers: list[tuple[str, str]],
    protocols: Sequence[str],
    timeout: float | None,
    check_sandbox: Callable[[], Awaitable[object]],
) -> WebSocket:
    websocket = WebSocket(transport, sandbox, check_sandbox)
    try:
        await websocket._connect(target, url, headers, protocols, timeout)
    except BaseException:
        await websocket.close()
        raise
    return websocket


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])


class _Connected(aiohttp.BaseConnector):
    """Has one connection, so a redirect can lead nowhere else."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._unused = [connection]

    async def _create_connection(self, req: Any, traces: Any, timeout: Any) -> ResponseHandler:
        if not self._unused:
            raise ConnectionResetError("it hung up, or sent a redirect")
        loop = asyncio.get_running_loop()
        return (await loop.create_unix_connection(self._factory, sock=self._unused.pop()))[1]
