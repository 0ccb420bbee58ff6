"""A local port that leads to one in a sandbox."""

import asyncio
import os
import socket
from contextlib import suppress

from ._channel import Channel
from ._errors import DSecError, invalid_argument, is_out_of_descriptors, unavailable
from ._relay import Relay
from ._runner import LoopThread
from ._transport import Transport
from ._tunnel import open_tunnel

_ACCEPT_PAUSE = 0.1


class Forward:
    """Listens until it or its client is closed. Leaving its `async with` block closes it.

    It has a thread of its own, so a caller may block its event loop on the port.
    """

    def __init__(self, transport: Transport, target: str, listener: socket.socket) -> None:
        self._owner = transport
        self._transport = Transport(transport.endpoints, transport.reconnect_timeout, reached=True)
        self._target = target
        self._listener = listener
        self._pid = os.getpid()
        self._connections: dict[asyncio.Task[None], Channel] = {}
        self.host: str = listener.getsockname()[0]
        self.port: int = listener.getsockname()[1]
        self.last_error: DSecError | None = None  # Why a connection was last reset unserved.
        try:
            self._thread = LoopThread(self._clean_up)
        except DSecError:
            listener.close()
            raise
        self._accepting = asyncio.run_coroutine_threadsafe(self._accept(), self._thread.loop)
        transport.dependents.add(self.close)

    @property
    def url(self) -> str:
        """http://HOST:PORT"""
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"

    def __repr__(self) -> str:
        return f"<Forward {self.url}>"

    async def close(self) -> None:
        """Stops listening, and resets the connections that are still open."""
        self._owner.dependents.discard(self.close)
        if os.getpid() == self._pid:
            self._thread.stop()
            await asyncio.to_thread(self._thread.thread.join)

    async def __aenter__(self) -> "Forward":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                connection, _ = await loop.sock_accept(self._listener)
            except OSError as error:
                self.last_error = unavailable(f"{self.url} cannot accept: {error.strerror}", error.errno)
                await asyncio.sleep(_ACCEPT_PAUSE)
                continue
            serving = asyncio.create_task(self._serve(local := Channel(connection)))
            self._connections[serving] = local
            serving.add_done_callback(lambda task: self._connections.pop(task).close(reset=True))
            await asyncio.sleep(0)

    async def _serve(self, local: Channel) -> None:
        try:
            tunnel = await open_tunnel(self._transport, self._target)
            await Relay(local, tunnel.channel).run(tunnel.early)
        except DSecError as error:
            self.last_error = error

    async def _clean_up(self) -> None:
        with suppress(OSError):  # A forked child may hold the socket too.
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        await self._transport.close()


async def listen(host: str, port: int) -> socket.socket:
    if not isinstance(host, str) or not host:
        raise invalid_argument(f"host must be an address or a name of this machine, not {host!r}")
    try:
        addresses = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = addresses[0]
        listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None)
        message = f"cannot listen on {host} port {port}: {getattr(error, 'strerror', None) or error}"
        if is_out_of_descriptors(number):
            raise unavailable(message, number) from error
        raise DSecError("invalid_argument", message, "request", errno=number) from error
    listener.setblocking(False)
    return listener
