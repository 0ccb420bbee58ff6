"""Turns a connection to the node into one to a port in a sandbox."""

import asyncio
import http.client
import io
import math
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import NamedTuple, TypeVar

from yarl import URL

from ._arguments import query
from ._channel import Channel, InnerChannel, TlsChannel, UnixChannel
from ._endpoint import CONNECT_SECONDS, Endpoint
from ._errors import Disconnected, DSecError
from ._transport import Transport, one_call

_T = TypeVar("_T")

_MAX_ANSWER = 64 << 10
_RUN_BYTES = 16
_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 0.2


class Tunnel(NamedTuple):
    channel: Channel
    early: bytes  # What the server has said so far.
    run: str  # Of the node that serves it, if it is accountable.


async def open_tunnel(transport: Transport, target: str, *, accountable: bool = False) -> Tunnel:
    """Waits for a node that is away. The server can end an `accountable` tunnel, but not reset it."""

    return await _keep_opening(transport, lambda endpoint: _open(transport, endpoint, target, accountable))


async def open_upgraded(transport: Transport, target: str) -> tuple[Channel, bytes]:
    """A connection to the node itself, with what has come on it so far. It ends if its gateway is silent."""
    return await _keep_opening(transport, lambda endpoint: _connect(transport, endpoint, target, Channel))


async def _keep_opening(transport: Transport, opening: Callable[[Endpoint], Awaitable[_T]]) -> _T:
    endpoints = transport.endpoints

    async def attempt_at(endpoint: Endpoint) -> _T:
        try:
            return await asyncio.wait_for(opening(endpoint), CONNECT_SECONDS)
        except (OSError, asyncio.TimeoutError) as error:
            raise endpoint.failure(error) from error

    async def attempt() -> _T:
        others = len(endpoints) - 1
        while True:
            endpoint = endpoints.current
            try:
                return await attempt_at(endpoint)
            except Disconnected as lost:
                if not lost.relayed:
                    endpoints.leave(endpoint)
                if lost.connected or not others:
                    raise
            others -= 1

    return await transport.repeat(attempt)


async def wait_for_server(transport: Transport, target: str, timeout: float | None) -> None:
    with one_call():
        await _poll_server(transport, target, timeout)


async def _poll_server(transport: Transport, target: str, timeout: float | None) -> None:
    """The last attempt is made when the time is up, so a node that was away costs the server nothing."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + (math.inf if timeout is None else timeout)
    pause = _FIRST_PAUSE
    while True:
        is_last = loop.time() >= deadline
        try:
            tunnel = await open_tunnel(transport, target)
        except DSecError as error:
            if error.code != "port_closed":
                raise
            if is_last:
                message = f"{error.message}; gave up after {timeout:g} seconds"
                raise DSecError(error.code, message, error.fault, error.retryable, error.errno) from None
        else:
            with closing(tunnel.channel), suppress(OSError):
                await tunnel.channel.end()
            return
        await asyncio.sleep(min(pause, deadline - loop.time()))
        pause = min(2 * pause, _LONGEST_PAUSE)


async def _dial(endpoint: Endpoint, seconds: float) -> socket.socket:
    try:
        return await asyncio.wait_for(endpoint.connect(seconds), seconds)
    except (OSError, asyncio.TimeoutError) as error:
        if isinstance(failure := endpoint.failure(error), Disconnected):
            failure.connected = False
        raise failure from error


async def _connect(
    transport: Transport, endpoint: Endpoint, target: str, if_unix: type[Channel]
) -> tuple[Channel, bytes]:
    url, watch = endpoint.url(target), transport.link().watch
    connection = await _dial(endpoint, transport.endpoints.connect_seconds)
    watch.add_line(endpoint, connection)
    channel: Channel
    if endpoint.tls:
        channel = TlsChannel(connection, endpoint.tls, url.raw_host or "")
    else:
        channel = if_unix(connection) if endpoint.is_unix else Channel(connection)
    try:
        if isinstance(channel, TlsChannel):
            await channel.shake_hands()
        early = await upgrade(transport, channel, url)
    except BaseException:
        channel.close(reset=True)
        raise
    transport.reached = True
    return channel, early


async def _open(transport: Transport, endpoint: Endpoint, target: str, accountable: bool) -> Tunnel:
    flags = {"offer": endpoint.is_unix, "accountable": accountable}
    target += query(*((name, "true") for name, is_set in flags.items() if is_set))
    watch = transport.link().watch
    channel, early = await _connect(transport, endpoint, target, UnixChannel)
    try:
        run_bytes = _RUN_BYTES if accountable else 0
        while len(early) < run_bytes:
            early += await _more(channel)
        run, early = early[:run_bytes].decode(errors="replace"), early[run_bytes:]
        watch.release(channel.socket)  # Its cut would pass for the orderly end of what the server sends.
        if isinstance(channel, UnixChannel):
            return Tunnel(await _take_offer(channel, early), b"", run)
        return Tunnel(channel, early, run)
    except BaseException:
        channel.close(reset=True)
        raise


async def _take_offer(channel: UnixChannel, early: bytes) -> Channel:
    """The socket inside spares a relay, and outlives the node. It doesn't come through a proxy."""
    if not early:
        await _more(channel)
    if (inner := channel.take_descriptor()) is None:
        await channel.send(b"n")
        return channel
    with suppress(OSError):
        channel.socket.send(b"y")
    return InnerChannel(socket.socket(fileno=inner), channel)


async def upgrade(transport: Transport, channel: Channel, url: URL) -> bytes:
    """Asks the node to leave HTTP. Returns what has come after its consent."""
    fields = (
        transport.endpoints.headers
        | transport.call_headers()
        | {
            "Host": url.raw_authority,
            "Connection": "Upgrade",
            "Upgrade": "tcp",
        }
    )
    lines = [f"GET {url.raw_path_qs} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    await channel.send("\r\n".join([*lines, "", ""]).encode())
    answer = b""
    while b"\r\n\r\n" not in answer and len(answer) < _MAX_ANSWER:
        answer += await _more(channel)
    head, _, rest = answer.partition(b"\r\n\r\n")
    line, _, header_lines = head.partition(b"\r\n")
    try:
        status = int(line.split()[1])
        headers = http.client.parse_headers(io.BytesIO(header_lines))
        size = min(int(headers.get("Content-Length", 0)), _MAX_ANSWER)
    except (IndexError, ValueError, http.client.HTTPException):
        raise transport.foreign(0, "not HTTP") from None
    if status == http.client.SWITCHING_PROTOCOLS:
        return rest
    while len(rest) < size:
        rest += await _more(channel)
    raise transport.refusal(status, headers.get_content_type(), rest, headers)


async def _more(channel: Channel) -> bytes:
    if not (data := await channel.receive()):
        raise ConnectionResetError("the node hung up")
    return data
