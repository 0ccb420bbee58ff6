"""Long calls whose answer is a stream: lines of JSON, perhaps a command's output, and an ending."""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ._body import Body
from ._errors import invalid_argument, unavailable
from ._frames import STDERR
from ._transport import Transport

_T = TypeVar("_T")


class _CallbackFailed(Exception):
    """Carries a caller's exception past the code that would take it for the connection's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def callback(name: str, function: Callable[[_T], object] | None) -> Callable[[_T], None]:
    """For use within `raising_what_callbacks_did`."""
    if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
        raise invalid_argument(f"{name} must be a plain function")

    def call(value: _T) -> None:
        try:
            if function is not None:
                function(value)
        except Exception as error:
            raise _CallbackFailed(error) from None

    return call


@contextmanager
def raising_what_callbacks_did() -> Iterator[None]:
    try:
        yield
    except _CallbackFailed as failure:
        raise failure.error from failure.error.__cause__


async def follow(
    transport: Transport,
    target: str,
    body: Body,
    parse: Callable[[dict[str, Any]], _T],
    on_line: Callable[[dict[str, Any]], None] = lambda line: None,
    on_output: Callable[[bytes], None] = lambda output: None,
) -> _T:
    """`parse` gets the ending. The request is repeated after a lost connection."""

    async def attempt() -> _T:
        async with transport.stream("POST", target, body) as frames:
            unfinished = b""
            try:
                while pieces := await frames.read():
                    for kind, data in pieces:
                        if kind == STDERR:
                            on_output(bytes(data))
                            continue
                        *lines, unfinished = (unfinished + data).split(b"\n")
                        for line in lines:
                            on_line(json.loads(line))
                return parse(frames.end or {})
            except (ValueError, KeyError, TypeError):
                raise unavailable("the node's answer is damaged: it holds the wrong JSON") from None

    return await transport.repeat(attempt, resumes=True)
