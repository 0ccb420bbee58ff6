"""Takes a file or tree from a stream of frames, into memory or onto the disk."""

import asyncio
import io
from functools import partial

from ._destination import Made
from ._extract import extract
from ._frames import Frames
from ._threads import in_own_thread


class Incoming:
    def __init__(self, frames: Frames) -> None:
        self._frames = frames

    async def to_memory(self) -> bytes:
        whole = io.BytesIO()
        while pieces := await self._receive():
            whole.writelines(pieces)
        return whole.getvalue()

    async def to_disk(self, path: bytes, made: Made, largest_file: int | None) -> None:
        """Nothing is written after this returns, even when it is cancelled."""
        loop = asyncio.get_running_loop()

        def receive() -> list[memoryview]:
            reply = asyncio.run_coroutine_threadsafe(self._receive(), loop)
            # A network failure is an OSError too, and must not pass for one of the local disk.
            if (failure := reply.exception()) is not None:
                raise _Interrupted(failure)
            return reply.result()

        work = partial(extract, receive, path, made, largest_file)
        if (failure := await in_own_thread(work, self._frames.hang_up)) is not None:
            raise failure.cause if isinstance(failure, _Interrupted) else failure

    async def _receive(self) -> list[memoryview]:
        return [piece for _, piece in await self._frames.read()]


class _Interrupted(Exception):
    def __init__(self, cause: BaseException) -> None:
        self.cause = cause
