"""Turns what a trainer's function gives into messages."""

import asyncio
import inspect
import json
import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, TypeAlias, cast

from ._arguments import encode_json
from ._model_calls import ModelReply, ModelRequest
from ._trainer_line import DATA, END, HEAD, WITHDRAWAL, Line, message
from ._upstream import Unreachable
from ._web import pairs_of

Answer: TypeAlias = ModelReply | Mapping[str, Any]
ModelFunction: TypeAlias = Callable[[ModelRequest], Answer | Awaitable[Answer]]

_MOST_OFFERS = 20  # With the pauses between them, a server has two minutes to come back.
_LONGEST_PAUSE = 10.0
_MOST_THREADS = 256
_PIECE_BYTES = 1 << 20

_logger = logging.getLogger("libdsec")


class Answerer:
    """What blocks runs on threads, so that the lease is kept meanwhile."""

    def __init__(self, function: ModelFunction) -> None:
        self._function = function
        self._blocks = not any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "dsec-model")
        self._at_work: set[Future[Any]] = set()

    async def wait_for_threads(self) -> None:
        """A call that has been withdrawn runs on in its thread."""
        if at_work := [asyncio.wrap_future(each) for each in self._at_work.copy()]:
            await asyncio.gather(*at_work, return_exceptions=True)

    def _in_thread(self, function: Callable[..., Any], *arguments: object) -> asyncio.Future[Any]:
        self._at_work.add(work := self._threads.submit(function, *arguments))
        work.add_done_callback(self._at_work.discard)
        return asyncio.wrap_future(work)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def answer(self, line: Line, number: int, request: ModelRequest, policy_version: str) -> None:
        has_begun = False
        try:
            reply = await self._ask(request)
            head = _head(number, reply, policy_version)
            if reply.json is not None or isinstance(reply.body, str | bytes):
                body = reply.body if reply.json is None else encode_json("json", reply.json)
                line.send(head + _data(number, body) + _end(number, reply))
                return
            line.send(head)
            has_begun = True
            async with aclosing(cast(Any, self._pieces(reply))) as pieces:
                async for piece in pieces:
                    line.send(_data(number, piece))
            line.send(_end(number, reply))
        except Exception as error:
            _logger.warning(
                "a model call of the rollout %r failed: %s",
                request.rollout,
                error,
                exc_info=not isinstance(error, Unreachable),
            )
            if isinstance(error, Unreachable) and request.offer < _MOST_OFFERS:
                await asyncio.sleep(min(0.05 * 2**request.offer, _LONGEST_PAUSE))
                line.send(message(WITHDRAWAL, number))
                return
            # What went wrong may hold a secret, so the agent is not told.
            failure = ModelReply(json={"error": {"message": "the trainer failed"}}, status=502)
            text = _data(number, encode_json("json", failure.json))
            # A second head is out of order, which the node answers in the same way.
            line.send(
                _head(number, failure, policy_version) + (b"" if has_begun else text + _end(number, failure))
            )

    async def _ask(self, request: ModelRequest) -> ModelReply:
        given = await self._in_thread(self._function, request) if self._blocks else self._function(request)
        answer = await given if inspect.isawaitable(given) else given
        if isinstance(answer, Mapping):
            return ModelReply(json=answer)
        if not isinstance(answer, ModelReply):
            raise TypeError(f"a model must give a ModelReply or a dict, not {type(answer).__name__}")
        return answer

    async def _pieces(self, reply: ModelReply) -> AsyncIterator[object]:
        if isinstance(reply.body, AsyncIterable):
            async for piece in reply.body:
                yield piece
            return
        pieces = iter(reply.body)
        while (taken := await self._in_thread(next, pieces, None)) is not None:
            yield taken


def _head(number: int, reply: ModelReply, policy_version: str) -> bytes:
    headers = pairs_of("headers", reply.headers)
    if not any(name.lower() == "content-type" for name, _ in headers):
        is_stream = reply.json is None and not isinstance(reply.body, str | bytes)
        headers.append(("Content-Type", "text/event-stream" if is_stream else "application/json"))
    version = policy_version if reply.policy_version is None else str(reply.policy_version)
    head = {"status": reply.status, "headers": headers, "policy_version": version}
    return message(HEAD, number, json.dumps(head).encode())


def _data(number: int, piece: object) -> bytes:
    if not isinstance(piece, str | bytes):
        raise TypeError(f"a piece of a reply must be text or bytes, not {type(piece).__name__}")
    data = piece.encode() if isinstance(piece, str) else piece
    return b"".join(
        message(DATA, number, data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES)
    )


def _end(number: int, reply: ModelReply) -> bytes:
    return message(END, number, encode_json("extra", reply.extra) if reply.extra else b"")
