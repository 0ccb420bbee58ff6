"""Where a node listens, and how connections to it are made."""

import asyncio
import errno
import os
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from ._arguments import AnyPath, local_path
from ._errors import DSecError, disconnected, invalid_argument, is_out_of_descriptors, unavailable

CONNECT_SECONDS = 60.0

# Calls have no deadline, so the kernel must notice a host that vanished.
SILENCE_SECONDS = 30
_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class Endpoint:
    def __init__(self, address: str, ca_file: AnyPath | None, all_addresses: str) -> None:
        self.name = address if address == all_addresses else f"{address} (of {all_addresses})"
        self.tls: ssl.SSLContext | None = None
        scheme, _, self._socket_path = str(address).partition("://")
        self.is_unix = scheme.lower() == "unix" and bool(self._socket_path) and "\0" not in self._socket_path
        if self.is_unix:
            self._prefix = "http://localhost"
            return
        try:
            url = URL(address)
        except (TypeError, ValueError):
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or url.user or url.query or url.fragment:
            raise invalid_argument(
                f"the endpoint {address!r} is none of unix:///PATH, http://HOST:PORT and https://HOST:PORT"
            )
        self._prefix = str(url).rstrip("/")
        if url.scheme == "https":
            self.tls = _tls_context(ca_file or os.environ.get("DSEC_CA_FILE") or None)
        elif ca_file:
            raise invalid_argument(f"ca_file is for https, and {address!r} is not encrypted")

    def url(self, target: str) -> URL:
        # `encoded` keeps a name like ".." or "a%2Fb" from being rewritten.
        return URL(self._prefix + target, encoded=True)

    def connector(self, on_socket: Callable[[socket.socket], None]) -> aiohttp.BaseConnector:
        """Has no cap on connections: a command holds one for as long as it runs."""
        if self.is_unix:
            return _PatientUnixConnector(self._socket_path)

        def make_socket(address: aiohttp.AddrInfoType) -> socket.socket:
            on_socket(connection := _socket_for_calls(address))
            return connection

        return aiohttp.TCPConnector(limit=0, socket_factory=make_socket, ssl=self.tls or True)

    async def connect(self, seconds: float = CONNECT_SECONDS) -> socket.socket:
        """A connection that aiohttp has no part in, before any TLS."""
        if self.is_unix:
            while (connection := _try_unix_socket(self._socket_path)) is None:
                await asyncio.sleep(0.01)
            return connection
        loop, url = asyncio.get_running_loop(), self.url("")
        *others, last = await loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
        for address in others:
            with suppress(OSError, asyncio.TimeoutError):
                return await asyncio.wait_for(_connect_tcp(address), seconds / 10)
        return await _connect_tcp(last)

    def failure(self, error: BaseException) -> DSecError:
        """`Disconnected`, unless waiting would not help."""
        cause = getattr(error, "certificate_error", error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return invalid_argument(
                f"the certificate of {self.name} was refused: {cause.verify_message}; use a host name "
                "that it lists, and give the client the certificate or its issuer's, as ca_file= or in "
                "DSEC_CA_FILE"
            )
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        message = f"the connection to the node at {self.name} failed: {reason}"
        if is_out_of_descriptors(number := getattr(error, "errno", None)):
            return unavailable(message, number)
        never_connected = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        never_connected |= number in (errno.ENOENT, errno.ECONNREFUSED, errno.EAGAIN)
        return disconnected(message, number, connected=not never_connected)


def _tls_context(ca_file: AnyPath | None) -> ssl.SSLContext:
    """Trusts only `ca_file`, if there is one."""
    path = None if ca_file is None else os.fsdecode(local_path("ca_file", ca_file))
    try:
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        reason = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise invalid_argument(f"cannot use {path!r} as ca_file or DSEC_CA_FILE: {reason}") from None


def _tcp_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


def _socket_for_calls(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = _tcp_socket(address)
    expect_stalls(connection, False)
    return connection


def expect_stalls(connection: socket.socket | None, may_stall: bool) -> None:
    """Says whether a live node may leave what is sent unread for long, as with a command's stdin.

    Keepalive stands still while data is unacknowledged, so Linux is given a limit for that, unless it would
    cut off such a node. And a hang-up would then wait behind the data, unless it is a reset.
    """
    with suppress(OSError):
        if connection is not None and connection.family != socket.AF_UNIX:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", may_stall, 0))
            if hasattr(socket, "TCP_USER_TIMEOUT"):
                limit = 0 if may_stall else SILENCE_SECONDS * 1000
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, limit)


async def _connect_tcp(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = _tcp_socket(address)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, address[4])
    except BaseException:
        connection.close()
        raise
    return connection


def _try_unix_socket(path: str) -> socket.socket | None:
    """`None` while the listener's backlog is full."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.setblocking(False)
        connection.connect(path)
    except OSError as error:
        connection.close()
        if error.errno == errno.EAGAIN:
            return None
        raise
    return connection


class _PatientUnixConnector(aiohttp.UnixConnector):
    """Waits for room in the listener's backlog.

    A full backlog makes connect() fail with EAGAIN. asyncio takes that for a connection in progress,
    and hands out a socket that is connected to nothing.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path, limit=0)
        # The kernel gives no event for room, so one caller polls and the rest queue behind it.
        self._turn = asyncio.Lock()
        self._last_success = 0.0

    async def _create_connection(self, req: Any, traces: Any, timeout: Any) -> ResponseHandler:
        loop = asyncio.get_running_loop()
        connection = await self._connected_socket(loop)
        try:
            _, protocol = await loop.create_unix_connection(self._factory, sock=connection)
        except BaseException:
            connection.close()
            raise
        return protocol

    async def _connected_socket(self, loop: asyncio.AbstractEventLoop) -> socket.socket:
        began = loop.time()
        async with self._turn:
            pause = 0.001
            while (connection := _try_unix_socket(self.path)) is None:
                if loop.time() > max(began, self._last_success) + CONNECT_SECONDS:
                    raise OSError(errno.EAGAIN, f"it accepted no connection for {CONNECT_SECONDS:g} seconds")
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.05)
            self._last_success = loop.time()
            return connection
