"""Turns a connection to the node into one to a port in a sandbox."""

import asyncio
import http.client
import io
from contextlib import suppress

from ._channel import Channel, InnerChannel, TlsChannel, UnixChannel
from ._endpoint import CONNECT_SECONDS
from ._transport import Transport

_MAX_ANSWER = 64 << 10


async def open_tunnel(transport: Transport, target: str) -> tuple[Channel, bytes]:
    """Also gives what the server has said so far. Waits for a node that is away."""

    async def attempt() -> tuple[Channel, bytes]:
        try:
            return await asyncio.wait_for(_open(transport, target), CONNECT_SECONDS)
        except (OSError, asyncio.TimeoutError) as error:
            raise transport.endpoint.failure(error) from error

    return await transport.repeat(attempt)


async def _open(transport: Transport, target: str) -> tuple[Channel, bytes]:
    endpoint = transport.endpoint
    url = endpoint.url(f"{target}?offer=true" if endpoint.is_unix else target)
    connection = await endpoint.connect()
    channel: Channel
    if endpoint.tls:
        channel = TlsChannel(connection, endpoint.tls, url.raw_host or "")
    else:
        channel = UnixChannel(connection) if endpoint.is_unix else Channel(connection)
    try:
        if isinstance(channel, TlsChannel):
            await channel.shake_hands()
        fields = endpoint.headers | {"Host": url.raw_authority, "Connection": "Upgrade", "Upgrade": "tcp"}
        lines = [f"GET {url.raw_path_qs} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
        await channel.send("\r\n".join([*lines, "", ""]).encode())
        early = await _read_answer(transport, channel)
        return (
            (await _take_offer(channel, early), b"") if isinstance(channel, UnixChannel) else (channel, early)
        )
    except BaseException:
        channel.close(reset=True)
        raise


async def _take_offer(channel: UnixChannel, early: bytes) -> Channel:
    """The socket inside spares a relay, and outlives the node. It doesn't come through a proxy."""
    if not early:
        await _more(channel)
    if (inner := channel.take_socket()) is None:
        await channel.send(b"n")
        return channel
    with suppress(OSError):
        channel.socket.send(b"y")
    return InnerChannel(inner, channel)


async def _read_answer(transport: Transport, channel: Channel) -> bytes:
    answer = b""
    while b"\r\n\r\n" not in answer and len(answer) < _MAX_ANSWER:
        answer += await _more(channel)
    head, _, rest = answer.partition(b"\r\n\r\n")
    line, _, fields = head.partition(b"\r\n")
    try:
        status = int(line.split()[1])
        headers = http.client.parse_headers(io.BytesIO(fields))
        size = min(int(headers.get("Content-Length", 0)), _MAX_ANSWER)
    except (IndexError, ValueError, http.client.HTTPException):
        raise transport.foreign(0, "not HTTP") from None
    if status == http.client.SWITCHING_PROTOCOLS:
        return rest
    while len(rest) < size:
        rest += await _more(channel)
    raise transport.refusal(status, headers.get_content_type(), rest)


async def _more(channel: Channel) -> bytes:
    if not (data := await channel.receive()):
        raise ConnectionResetError("the node hung up")
    return data
