"""Takes a file or tree from a stream of frames, into memory or onto the disk."""

import asyncio
import io
import threading
from concurrent.futures import Future
from contextlib import suppress

from ._destination import Made
from ._errors import unavailable
from ._extract import extract
from ._frames import Frames


class Incoming:
    def __init__(self, frames: Frames) -> None:
        self._frames = frames

    async def to_memory(self) -> bytes:
        whole = io.BytesIO()
        while pieces := await self._receive():
            whole.writelines(pieces)
        return whole.getvalue()

    async def to_disk(self, path: bytes, made: Made) -> None:
        """Nothing is written after this returns, even when it is cancelled."""
        loop = asyncio.get_running_loop()
        outcome: Future[Exception | None] = Future()

        def receive() -> list[memoryview]:
            reply = asyncio.run_coroutine_threadsafe(self._receive(), loop)
            # A network failure is an OSError too, and must not pass for one of the local disk.
            if (failure := reply.exception()) is not None:
                raise _Interrupted(failure)
            return reply.result()

        def work() -> None:
            try:
                extract(receive, path, made)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_result(error)

        # The thread waits on the network, so a shared pool would let slow sandboxes hold up the others.
        try:
            threading.Thread(target=work, name="dsec-download", daemon=True).start()
        except RuntimeError as error:
            raise unavailable(f"the client cannot start a download: {error}") from error
        done = asyncio.wrap_future(outcome)
        try:
            failure = await asyncio.shield(done)
        except asyncio.CancelledError:
            self._frames.hang_up()
            with suppress(asyncio.CancelledError):
                await asyncio.shield(done)
            raise
        if failure is not None:
            raise failure.cause if isinstance(failure, _Interrupted) else failure

    async def _receive(self) -> list[memoryview]:
        return [piece for _, piece in await self._frames.read()]


class _Interrupted(Exception):
    def __init__(self, cause: BaseException) -> None:
        self.cause = cause
