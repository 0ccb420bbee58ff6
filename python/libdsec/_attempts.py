"""When a call is tried again, and what the node is told if the caller gives it up."""

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

from ._body import Body
from ._errors import Disconnected, DSecError, client_closed, unavailable
from ._link import Link, Undo

_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 1.0
_SPREAD_PER_CALL = 0.0005  # Calls come back at about 2,000 a second.
_STEADY_SECONDS = 1.0
_UNDO_SECONDS = 1.0

# Seeding the shared generator must neither line clients up, nor give a trainer other numbers after an outage.
_jitter = random.SystemRandom().uniform


class Route(Protocol):
    """What attempts need of the way to a node."""

    reconnect_timeout: float
    reached: bool

    def link(self) -> Link: ...

    async def probe(self) -> Disconnected | None: ...

    async def send(self, method: str, target: str) -> None: ...


def _pauses() -> Iterator[float]:
    pause = _FIRST_PAUSE
    while True:
        yield _jitter(pause / 2, pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


class Attempts:
    """The attempts of one call, which gives each `Disconnected` to `wait` and then tries again.

    Only the time between attempts counts against `reconnect_timeout`. A call that `resumes` loses nothing
    by a cut, so for it a connection that held for a while is progress. An attempt that a gateway could not
    relay counts in full, or a gateway that is slow to say so would keep the call for ever.
    """

    def __init__(
        self,
        transport: Route,
        body: Body | None = None,
        *,
        resumes: bool = False,
        undo: Undo | None = None,
        hang_up_undoes: bool = False,
    ) -> None:
        self._transport = transport
        self._link = transport.link()
        self._body = body
        self._resumes = resumes
        self._undo = undo
        self._began = time.monotonic()
        self._deadline: float | None = None
        self._is_waiting = False
        if undo is not None and not hang_up_undoes:
            self._link.owed.add(undo)

    def progress(self) -> None:
        self._deadline = None

    async def wait(self, lost: Disconnected) -> None:
        """Returns when another attempt is worth making, or raises the call's error."""
        timeout = self._transport.reconnect_timeout
        if not timeout or not (self._transport.reached or await self._was_a_node(lost)):
            raise unavailable(lost.message, lost.errno) from lost.__cause__
        if self._undo is not None and (self._body is None or self._body.begun):
            self._link.owed.add(self._undo)
        now = time.monotonic()
        has_held = self._resumes and not lost.relayed and now - self._began > _STEADY_SECONDS
        if self._deadline is None or has_held:
            self._deadline, self._pauses = now + timeout, _pauses()
        elif not lost.relayed:
            self._deadline += now - self._began

        self._is_waiting = True
        await asyncio.sleep(min(next(self._pauses), self._deadline - now))
        left = self._deadline - time.monotonic()
        # A gateway's health says nothing of the node behind it. Only another attempt does.
        is_back = left > 0 if lost.relayed else await self._node_is_back(left)
        if self._link.closed:
            raise client_closed() from None
        if not is_back:
            message = f"{lost.message}; gave up after {timeout:g} seconds"
            raise unavailable(message, lost.errno) from lost.__cause__
        self._is_waiting = False
        self._began = time.monotonic()

    async def _was_a_node(self, lost: Disconnected) -> bool:
        """Tells a first call that was cut off from an endpoint that hangs up on everyone."""
        if not lost.connected:
            return False
        again = await self._transport.probe()
        self._transport.reached |= again is not None and not again.connected
        return self._transport.reached

    async def _node_is_back(self, seconds: float) -> bool:
        """However many calls wait, one task asks the node."""
        link = self._link
        if link.closed or seconds <= 0:
            return False
        if link.lookout is None or link.lookout.done():
            link.lookout = link.start(self._look_out())
        lookout = link.lookout
        link.waiting += 1
        try:
            if (await asyncio.wait([lookout], timeout=seconds))[1]:
                return False
            await asyncio.sleep(_jitter(0, min(link.waiting * _SPREAD_PER_CALL, _LONGEST_PAUSE)))
            return True
        finally:
            link.waiting -= 1
            if not link.waiting and link.lookout is not None:
                link.lookout.cancel()
                link.lookout = None

    async def _look_out(self) -> None:
        for pause in _pauses():
            if await self._transport.probe() is None:
                return
            await asyncio.sleep(pause)

    async def __aenter__(self) -> "Attempts":
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        undo, link = self._undo, self._link
        if undo is None or undo not in link.owed or link.closed:
            return
        if error is None or (isinstance(error, DSecError) and not (self._body and self._body.failure)):
            link.owed.discard(undo)
            return
        undoing = link.start(self._settle(undo))
        if not self._is_waiting:
            # The loop may end with this call.
            await asyncio.wait([undoing], timeout=_UNDO_SECONDS)

    async def _settle(self, undo: Undo) -> None:
        await send_undo(self._transport, undo)
        self._link.owed.discard(undo)


async def send_undo(transport: Route, undo: Undo) -> None:
    """If this fails, the node does the same when its patience runs out."""
    with suppress(DSecError):
        for pause in (0, 0.05, 0.5):
            await asyncio.sleep(pause)
            try:
                await transport.send(*undo)
                return
            except DSecError as error:
                # This may have overtaken the request that starts the process.
                if error.code != "process_not_found":
                    raise
