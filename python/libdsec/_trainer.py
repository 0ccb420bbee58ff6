"""A trainer's hold on its job."""

import asyncio
import json
import logging
from contextlib import suppress
from typing import Any, TypeAlias

from multidict import CIMultiDict

from ._answering import Answerer, ModelFunction
from ._arguments import new_name, query
from ._closing import Closing
from ._errors import DSecError, invalid_argument
from ._model_calls import ModelRequest
from ._records import record
from ._trainer_line import DATA, FAREWELL, HEARTBEAT, REQUEST, WITHDRAWAL, Line, message
from ._transport import Transport
from ._tunnel import open_upgraded
from ._upstream import ModelServer, Upstream

Model: TypeAlias = ModelFunction | ModelServer | str

_LONGEST_BEAT = 1.0
_FAREWELL_SECONDS = 2.0
_MOST_VERSION_BYTES = 256

_logger = logging.getLogger("libdsec")


class Trainer(Closing):
    """Comes from `job.attach`. It keeps the lease and answers model calls, and waits for a node that is away.

    Leaving its `async with` block gives the lease up, which pauses whatever the job still has.
    """

    def __init__(
        self, transport: Transport, job: str, target: str, model: Model | None, policy_version: object
    ) -> None:
        if not (model is None or callable(model) or isinstance(model, str | ModelServer)):
            raise invalid_argument(
                f"model must be a function, a URL or a ModelServer, not {type(model).__name__}"
            )
        self._transport = transport
        self._job = job
        self._target = target
        self._model = ModelServer(model) if isinstance(model, str) else model
        self._policy_version = _version(policy_version)
        self._lease = new_name()
        self._line: Line | None = None
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._answerer: Answerer | None = None
        self._is_holding = False
        self._is_leaving = False
        self._failure: DSecError | None = None
        self._life: asyncio.Task[None] | None = None

    @property
    def policy_version(self) -> str:
        """What is recorded with each call that comes from now on."""
        return self._policy_version

    async def hold(self) -> None:
        """Takes no more calls, and returns when those in progress are over: for an update of the weights."""
        self._is_holding = True
        self._beat()
        while self._calls:
            await asyncio.wait(list(self._calls.values()))
        if self._answerer is not None:
            await self._answerer.wait_for_threads()
        self._raise_failure()

    async def release(self, policy_version: str | int | None = None) -> None:
        """Takes calls again, if it did not, and by that version if one is given."""
        self._raise_failure()
        if policy_version is not None:
            self._policy_version = _version(policy_version)
        self._is_holding = False
        self._beat()

    async def wait(self) -> None:
        """Returns when it has been closed. Raises `lease_lost` once another trainer has attached."""
        if self._life is not None:
            await asyncio.wait([self._life])
        self._raise_failure()

    async def close(self) -> None:
        if self._life is None or self._life.done():
            return
        self._is_leaving = True
        if self._line is not None:
            self._line.send(message(FAREWELL))
            await asyncio.wait([self._life], timeout=_FAREWELL_SECONDS)
        self._life.cancel()
        await asyncio.wait([self._life])

    async def _end(self) -> None:
        await self.close()

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise DSecError(*self._failure.args)

    async def _start(self, lease: float, abandon_after: float | None) -> None:
        terms = (
            ("lease", self._lease),
            ("seconds", str(lease)),
            ("abandon_after", abandon_after and str(abandon_after)),
        )
        self._target += f"/trainer{query(*terms)}"
        self._line = Line(*await open_upgraded(self._transport, self._target))
        self._transport.leases[self._job] = self._lease
        self._transport.dependents.add(self.close)
        self._life = asyncio.create_task(self._live(self._line, min(lease / 4, _LONGEST_BEAT)))
        await asyncio.sleep(0)  # A task that is cancelled before its start would not clean up.

    async def _live(self, line: Line, interval: float) -> None:
        upstream = Upstream(self._model) if isinstance(self._model, ModelServer) else None
        function: Any = upstream.answer if upstream else self._model
        answerer = self._answerer = Answerer(function) if function else None
        try:
            while True:
                await self._serve(line, answerer, interval)
                if self._is_leaving:
                    break
                line = self._line = await self._come_back()
        except DSecError as error:
            self._failure = error
            _logger.warning("the trainer of the job %r has stopped: %s", self._job, error)
        finally:
            self._transport.dependents.discard(self.close)
            if self._failure is None and self._transport.leases.get(self._job) == self._lease:
                del self._transport.leases[self._job]
            if answerer:
                answerer.close()
            if upstream:
                await upstream.close()

    async def _come_back(self) -> Line:
        while True:
            try:
                return Line(*await open_upgraded(self._transport, f"{self._target}&resume=true"))
            except DSecError as error:
                if not error.retryable:
                    raise
            await asyncio.sleep(0.5)

    def _beat(self) -> None:
        state = {
            "policy_version": self._policy_version,
            "takes_calls": self._model is not None and not self._is_holding,
        }
        if self._line is not None:
            self._line.send(message(HEARTBEAT, 0, json.dumps(state).encode()))

    async def _keep_beating(self, interval: float) -> None:
        while True:
            self._beat()
            await asyncio.sleep(interval)

    async def _serve(self, line: Line, answerer: Answerer | None, interval: float) -> None:
        beating = asyncio.create_task(self._keep_beating(interval))
        try:
            head: dict[str, Any] = {}
            async for kind, number, payload in line.messages():
                if kind == REQUEST:
                    head = json.loads(payload)
                elif kind == DATA and answerer and not self._is_holding:
                    request = record(
                        ModelRequest, head, headers=CIMultiDict(map(tuple, head["headers"])), body=payload
                    )
                    self._begin(answerer, line, number, request)
                elif kind == DATA:  # It crossed the heartbeat of a hold.
                    line.send(message(WITHDRAWAL, number))
                elif kind == WITHDRAWAL and number in self._calls:
                    self._calls[number].cancel()
        except asyncio.CancelledError:
            # The program is ending, and its job need not wait for the lease to lapse.
            line.send(message(FAREWELL))
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)
            raise
        finally:
            self._line = None
            line.close()
            for task in (beating, *self._calls.values()):
                task.cancel()
            self._calls = {}

    def _begin(self, answerer: Answerer, line: Line, number: int, request: ModelRequest) -> None:
        calls = self._calls
        calls[number] = asyncio.create_task(answerer.answer(line, number, request, self._policy_version))
        calls[number].add_done_callback(lambda _: calls.pop(number))


def _version(given: object) -> str:
    if not isinstance(given, str | int) or len(str(given).encode(errors="replace")) > _MOST_VERSION_BYTES:
        raise invalid_argument(f"policy_version must be an integer or up to 256 bytes of text, not {given!r}")
    return str(given)
