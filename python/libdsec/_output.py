"""Reads a process's output, in a way that can be interrupted and taken up again."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Literal

from ._arguments import new_name
from ._attempts import Attempts
from ._errors import Disconnected
from ._frames import DATA, STDERR
from ._link import Undo
from ._records import Output
from ._transport import Transport

_STREAMS: dict[int, Literal["stdout", "stderr"]] = {DATA: "stdout", STDERR: "stderr"}
_READ_NOTHING = f"follow=false&stdout_offset={1 << 53}&stderr_offset={1 << 53}"


class OutputStream:
    """Comes from `Process.stream`. After a cancellation, an error or an idle spell it goes on where it was.

    The process waits for it until it is closed or dropped.
    """

    def __init__(
        self,
        transport: Transport,
        process: str,
        offsets: tuple[int, int],
        follow: bool,
        idle_timeout: float | None,
    ) -> None:
        self._transport = transport
        self._process = process
        self._offsets = dict(zip(_STREAMS.values(), offsets, strict=True))
        self._follow = follow
        self._idle_timeout = idle_timeout
        self._outputs: AsyncGenerator[Output, None] | None = None
        # A read has its own task, since cancelling it would hang up.
        self._reading: asyncio.Task[Output | None] | None = None
        self._ended = self._closed = False

    @property
    def ended(self) -> bool:
        """Whether all the output has been given. False after a loop that `idle_timeout` stopped."""
        return self._ended

    def __aiter__(self) -> "OutputStream":
        return self

    async def __anext__(self) -> Output:
        if self._ended or self._closed:
            raise StopAsyncIteration
        reading = self._begin_read()
        try:
            await asyncio.wait([reading], timeout=self._idle_timeout)
        except asyncio.CancelledError:
            del self  # A traceback that is kept must not keep the process waiting.
            raise
        if self._closed or not reading.done():
            raise StopAsyncIteration
        if reading is not self._reading:
            raise RuntimeError("two tasks are reading one stream")
        output = reading.result()
        self._reading = None
        if output is None:
            self._ended = True
            raise StopAsyncIteration
        self._offsets[output.stream] = output.offset + len(output.data)
        return output

    async def aclose(self) -> None:
        """Lets go of the process."""
        self._closed = True
        if self._reading is not None and self._reading.cancel():
            await asyncio.wait([self._reading])
        if self._outputs is not None:
            await self._outputs.aclose()

    def __del__(self) -> None:
        if self._reading is not None and not self._reading.done():
            with suppress(RuntimeError):  # Its loop has closed.
                self._reading.get_loop().call_soon_threadsafe(self._reading.cancel)

    def _begin_read(self) -> asyncio.Task[Output | None]:
        last = self._reading
        if last is not None and not (last.done() and (last.cancelled() or last.exception())):
            return last
        if last is not None or self._outputs is None:
            offsets = {kind: self._offsets[name] for kind, name in _STREAMS.items()}
            self._outputs = _read(self._transport, self._process, offsets, self._follow)
        self._reading = asyncio.create_task(_next(self._outputs))
        # If nobody comes back for a failure, asyncio is not to log it.
        self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._reading


async def _next(outputs: AsyncGenerator[Output, None]) -> Output | None:
    return await anext(outputs, None)


async def _read(
    transport: Transport, process: str, offsets: dict[int, int], follow: bool
) -> AsyncGenerator[Output, None]:
    reader = f"{process}/output?reader={new_name()}"
    final = transport.hang_up_is_final
    manner = f"follow={'true' if follow else 'false'}&patience={transport.patience:.0f}"
    manner += "" if final else "&on_hangup=wait"
    # A reader of the same name takes this one's place, and leaves at once.
    leave = Undo("GET", f"{reader}&{_READ_NOTHING}")
    async with Attempts(transport, resumes=True, undo=leave, hang_up_undoes=final) as attempts:
        while True:
            target = f"{reader}&{manner}&stdout_offset={offsets[DATA]}&stderr_offset={offsets[STDERR]}"
            try:
                async with transport.stream("GET", target) as frames:
                    offsets = await frames.preface(
                        lambda at: {kind: int(at[f"{name}_offset"]) for kind, name in _STREAMS.items()}
                    )
                    while pieces := await frames.read():
                        attempts.progress()
                        for kind, piece in pieces:
                            yield Output(_STREAMS[kind], bytes(piece), offsets[kind])
                            offsets[kind] += len(piece)
                return
            except Disconnected as lost:
                await attempts.wait(lost)
