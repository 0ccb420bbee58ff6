"""Creating a sandbox exactly once."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ._arguments import encode_fields, new_name
from ._body import json_body
from ._errors import Disconnected
from ._transport import Transport

_T = TypeVar("_T")


async def create(
    transport: Transport, request: Mapping[str, object], key: str | None, parse: Callable[[Any], _T]
) -> _T:
    """In a cluster a key has a home node. One of our own is exchanged while its home is away."""
    may_exchange = key is None
    key = new_name() if key is None else key

    async def attempt() -> _T:
        nonlocal key, may_exchange
        body = json_body(encode_fields({**request, "key": key}))
        try:
            return await transport.call_once("POST", "/v1/sandboxes", parse, body)
        except Disconnected as lost:
            if lost.connected and not lost.unbegun:
                may_exchange = False  # A sandbox may have this key by now.
            elif lost.unbegun and may_exchange:
                key = new_name()
            raise

    return await transport.repeat(attempt)
