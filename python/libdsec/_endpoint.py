"""Where a node listens, and how connections to it are made."""

import asyncio
import errno
import socket
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from ._errors import invalid_argument

CONNECT_SECONDS = 60.0

# Calls have no deadline, so the kernel must notice a host that vanished: here after about 90 seconds.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}


class Endpoint:
    def __init__(self, address: str) -> None:
        self._socket_path: str | None = None
        scheme, _, rest = str(address).partition("://")
        if scheme.lower() == "unix" and rest and "\0" not in rest:
            self._socket_path = rest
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

    def url(self, target: str) -> URL:
        # `encoded` keeps a name like ".." or "a%2Fb" from being rewritten.
        return URL(self._prefix + target, encoded=True)

    def connector(self) -> aiohttp.BaseConnector:
        """Has no cap on connections: a command holds one for as long as it runs."""
        if self._socket_path is not None:
            return _PatientUnixConnector(self._socket_path)
        return aiohttp.TCPConnector(limit=0, socket_factory=_tcp_socket)


def _tcp_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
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
            while (connection := self._try_to_connect()) is None:
                if loop.time() > max(began, self._last_success) + CONNECT_SECONDS:
                    raise OSError(errno.EAGAIN, f"it accepted no connection for {CONNECT_SECONDS:g} seconds")
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.05)
            self._last_success = loop.time()
            return connection

    def _try_to_connect(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.setblocking(False)
            connection.connect(self.path)
        except OSError as error:
            connection.close()
            if error.errno == errno.EAGAIN:
                return None
            raise
        return connection
