"""Copies a large file at the speed of `cp`: a node on this machine lends the sandbox's own, open.

Whatever goes wrong, the caller streams the file instead, and that call names the cause and the fault.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from ._channel import UnixChannel
from ._destination import new_file
from ._errors import DSecError
from ._threads import in_own_thread
from ._transport import Transport
from ._tunnel import upgrade

WORTH_A_LOAN = 8 << 20

_STEP_BYTES = 16 << 20
_UNDO_SECONDS = 5.0


def can_borrow(transport: Transport) -> bool:
    return transport.endpoints.is_unix and sys.platform == "linux"


class _Loan:
    """As the thread that copies sees it."""

    def __init__(self, channel: UnixChannel, file: int) -> None:
        self.file = file
        self.given_up = threading.Event()
        self._channel = channel
        self._loop = asyncio.get_running_loop()

    def copy(self, source: int, destination: int, size: int) -> None:
        done = 0
        while done < size:
            count = os.sendfile(destination, source, done, min(size - done, _STEP_BYTES))
            if not count or self.given_up.is_set():
                raise InterruptedError
            done += count

    def confirm(self) -> None:
        async def ask() -> bytes:
            await self._channel.send(b"y")
            return await self._channel.receive()

        if asyncio.run_coroutine_threadsafe(ask(), self._loop).result() != b"y":
            raise InterruptedError


async def _borrow(transport: Transport, target: str, use: Callable[[_Loan], None]) -> bool:
    transport.link()  # Refuses a closed client.
    endpoint = transport.endpoints.current
    try:
        with closing(UnixChannel(await endpoint.connect())) as channel:
            if not await upgrade(transport, channel, endpoint.url(target)):
                await channel.receive()
            file = channel.take_descriptor()
            try:
                if file is None:
                    return False
                loan = _Loan(channel, file)
                return await in_own_thread(lambda: use(loan), loan.given_up.set) is None
            finally:
                if file is not None:
                    os.close(file)
                await _await_undo(channel)
    except (OSError, asyncio.TimeoutError, DSecError):
        return False


async def _await_undo(channel: UnixChannel) -> None:
    """The node removes a new file that was given up, which must not hit the next one of that name."""
    with suppress(OSError, asyncio.TimeoutError):
        await channel.end()
        await asyncio.wait_for(channel.receive(), _UNDO_SECONDS)


async def upload_by_loan(transport: Transport, target: str, path: bytes, size: int) -> bool:
    def use(loan: _Loan) -> None:
        with ExitStack() as stack:
            source = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO may have taken its place.
            stack.callback(os.close, source)
            loan.copy(source, loan.file, size)
        loan.confirm()

    return await _borrow(transport, f"{target}&write=true", use)


async def download_by_loan(
    transport: Transport, target: str, path: bytes, size: int, mode: int, mtime: int
) -> bool:
    """The last three are from the header of a download that was broken off."""

    def use(loan: _Loan) -> None:
        if os.fstat(loan.file).st_size != size:
            raise InterruptedError
        with new_file(None, path, mode, mtime) as file:
            loan.copy(loan.file, file.fileno(), size)
            loan.confirm()

    return await _borrow(transport, target, use)
