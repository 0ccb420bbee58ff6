"""Passes bytes, ends and resets between two connections."""

import asyncio
import fcntl
import os
import sys
from contextlib import suppress

from ._channel import Channel, TlsChannel, ready

_PIPE_BYTES = 1 << 20
_BURST_BYTES = 32 << 10
_BURST_PAUSE = 0.1


class Relay:
    """Owns both connections."""

    def __init__(self, near: Channel, far: Channel) -> None:
        self._near, self._far = near, far
        self._deaf: set[Channel] = set()  # Those that refused a write.
        self.far_was_cut = False  # What came from there had no orderly end.

    async def run(self, early: bytes) -> None:
        """Until both directions have ended. `early` has already come from the far side."""
        near, far = self._near, self._far
        pumps = [asyncio.create_task(self._pump(*way)) for way in ((near, far, b""), (far, near, early))]
        is_whole = False
        try:
            with suppress(OSError):
                await asyncio.gather(*pumps)
                is_whole = not self._deaf
        finally:
            for pump in pumps:
                pump.cancel()
            try:
                await asyncio.gather(*pumps, return_exceptions=True)
            finally:
                near.close(reset=not is_whole)
                far.close(reset=not is_whole)

    async def _pump(self, source: Channel, sink: Channel, early: bytes) -> None:
        """A sink that refuses may have had its say first, so that ends only this direction."""
        try:
            if early:
                await _send(sink, early)
            if sys.platform == "linux" and TlsChannel not in (type(source), type(sink)):
                await _splice(source, sink)
            else:
                await _copy(source, sink)
            if source in self._deaf or source.was_cut():
                raise ConnectionResetError
            try:
                await sink.end()
            except OSError:
                raise _Refused from None
        except _Refused:
            self._deaf.add(sink)
        except OSError:
            self.far_was_cut |= source is self._far
            raise


class _Refused(Exception):
    """A write failed."""


async def _send(sink: Channel, data: bytes) -> None:
    try:
        await sink.send(data)
    except OSError:
        raise _Refused from None


async def _copy(source: Channel, sink: Channel) -> None:
    while data := await source.receive():
        await _send(sink, data)
        await asyncio.sleep(0)  # Neither call waits while data flows, and there are other connections.


if sys.platform == "linux":

    async def _splice(source: Channel, sink: Channel) -> None:
        """Moves pages through a pipe, without copying them. Small messages need no pipe."""
        while data := await source.receive():
            await _send(sink, data)
            if len(data) >= _BURST_BYTES:
                await _splice_burst(source.socket.fileno(), sink.socket.fileno())
            await asyncio.sleep(0)

    async def _splice_burst(source: int, sink: int) -> None:
        """Until splice gives nothing. It can't tell the end from TCP's urgent data, so a read must decide."""
        loop = asyncio.get_running_loop()
        try:
            pipe_out, pipe_in = os.pipe()
        except OSError:
            return
        try:
            with suppress(OSError):  # The user's pipes may have had their share.
                fcntl.fcntl(pipe_in, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            has_waited = False
            while True:
                try:
                    held = os.splice(source, pipe_in, _PIPE_BYTES, flags=os.SPLICE_F_NONBLOCK)
                except BlockingIOError:
                    if has_waited:
                        return
                    await ready(loop.add_reader, loop.remove_reader, source, _BURST_PAUSE)
                    has_waited = True
                    continue
                if not held:
                    return
                has_waited = False
                while held:
                    try:
                        held -= os.splice(pipe_out, sink, held, flags=os.SPLICE_F_NONBLOCK)
                    except BlockingIOError:
                        await ready(loop.add_writer, loop.remove_writer, sink, None)
                    except OSError:
                        raise _Refused from None
                await asyncio.sleep(0)
        finally:
            os.close(pipe_out)
            os.close(pipe_in)
