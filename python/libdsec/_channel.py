"""Connections whose two directions end apart, which asyncio's TLS cannot do."""

import asyncio
import os
import select
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress

_READ_BYTES = 256 << 10
_SEND_BUFFER_BYTES = 2 << 20
_DESCRIPTOR = struct.Struct("i")
_LINGER_NOT = struct.pack("ii", 1, 0)


class Channel:
    """Owns a socket. One task may read while another writes. Failures are `OSError`."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self._loop = asyncio.get_running_loop()
        self._ended = False
        with suppress(OSError):  # macOS refuses a size past its limit, and anything once the peer has gone.
            if connection.family == socket.AF_UNIX:
                # TCP sizes its own buffer. This one would take a fifth of a pipe at a time.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            else:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def receive(self) -> bytes:
        """Nothing at the end."""
        return await self._loop.sock_recv(self.socket, _READ_BYTES)

    async def send(self, data: bytes) -> None:
        await self._loop.sock_sendall(self.socket, data)

    def send_some(self, data: bytes) -> int:
        """As much as the socket takes at once. The rest, and any failure, is for `send`."""
        try:
            return self.socket.send(data)
        except OSError:
            return 0

    async def end(self) -> None:
        """Of what is sent."""
        self._ended = True
        self.socket.shutdown(socket.SHUT_WR)

    def was_cut(self) -> bool:
        """After the end of what is received. A Unix socket has no reset, but shows that its peer closed."""
        if self._ended or self.socket.family != socket.AF_UNIX or not hasattr(select, "POLLRDHUP"):
            return False
        poller = select.poll()
        poller.register(self.socket, 0)
        return bool(poller.poll(0))

    def close(self, *, reset: bool = False) -> None:
        if reset:
            with suppress(OSError):
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_NOT)
        if self.socket.fileno() >= 0:
            # A cancelled wait is forgotten only later, when the number may be another socket's.
            self._loop.remove_reader(self.socket.fileno())
            self._loop.remove_writer(self.socket.fileno())
            self.socket.close()


class UnixChannel(Channel):
    """Keeps the descriptors that come with what it receives, until `take_descriptor`."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self._offered: list[int] = []

    async def receive(self) -> bytes:
        room = socket.CMSG_SPACE(_DESCRIPTOR.size)
        while True:
            try:
                data, extras, *_ = self.socket.recvmsg(
                    _READ_BYTES, room, getattr(socket, "MSG_CMSG_CLOEXEC", 0)
                )
            except BlockingIOError:
                await ready(self._loop.add_reader, self._loop.remove_reader, self.socket.fileno(), None)
                continue
            for *_, numbers in extras:
                self._offered += [number for (number,) in _DESCRIPTOR.iter_unpack(numbers)]
            return data

    def take_descriptor(self) -> int | None:
        return self._offered.pop() if self._offered else None

    def close(self, *, reset: bool = False) -> None:
        while self._offered:
            os.close(self._offered.pop())
        super().close(reset=reset)


class InnerChannel(Channel):
    """A socket inside a sandbox. The connection that it came by says whether its end is the sandbox's."""

    def __init__(self, connection: socket.socket, to_node: Channel) -> None:
        super().__init__(connection)
        self._to_node = to_node

    async def receive(self) -> bytes:
        if data := await super().receive():
            return data
        verdict = b""
        with suppress(OSError):  # The node may have gone, which the sandbox outlives.
            await self._to_node.end()
            verdict = await self._to_node.receive()
        if verdict:
            raise ConnectionResetError("the sandbox has ended")
        return b""

    def close(self, *, reset: bool = False) -> None:
        self._to_node.close()
        super().close(reset=reset)


class TlsChannel(Channel):
    """A direction ends with TLS's `close_notify`. An end without one is a failure."""

    def __init__(self, connection: socket.socket, context: ssl.SSLContext, host: str) -> None:
        super().__init__(connection)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._has_end = False

    async def shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return await self._flush()
            except ssl.SSLWantReadError:
                await self._flush()
                await self._fill()

    async def receive(self) -> bytes:
        # All that has come is decrypted at once: OpenSSL fails a shutdown that finds unread data.
        while not (data := b"".join(iter(self._decrypt, b""))) and not self._has_end:
            await self._fill()
        return data

    async def send(self, data: bytes) -> None:
        self._tls.write(data)
        await self._flush()

    def send_some(self, data: bytes) -> int:
        return 0

    async def end(self) -> None:
        with suppress(ssl.SSLWantReadError):
            self._tls.unwrap()
        await self._flush()

    def _decrypt(self) -> bytes:
        try:
            data = b"" if self._has_end else self._tls.read(16 << 10)
        except ssl.SSLWantReadError:
            return b""
        except ssl.SSLZeroReturnError:
            data = b""
        self._has_end = not data
        return data

    async def _fill(self) -> None:
        if not (data := await super().receive()):
            raise ConnectionResetError("the connection was cut")
        self._incoming.write(data)

    async def _flush(self) -> None:
        if data := self._outgoing.read():
            await super().send(data)


async def ready(
    watch: Callable[..., object], unwatch: Callable[[int], object], descriptor: int, timeout: float | None
) -> None:
    woken = asyncio.Event()
    watch(descriptor, woken.set)
    timer = None if timeout is None else asyncio.get_running_loop().call_later(timeout, woken.set)
    try:
        await woken.wait()
    finally:
        unwatch(descriptor)
        if timer is not None:
            timer.cancel()
