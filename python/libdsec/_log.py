"""Logs as JSON Lines, and what a replay of one finds."""

import json
from base64 import b64decode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from ._arguments import encode_json, query, without_unset_placement
from ._body import data_body
from ._errors import invalid_argument
from ._receive import Incoming
from ._records import record
from ._transport import Transport

Entries: TypeAlias = str | bytes | Iterable[Mapping[str, Any]]


class Log(str):
    """JSON Lines, an operation to a line, to be saved as they are. `entries` has them parsed."""

    @cached_property
    def entries(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.splitlines()]


@dataclass(frozen=True, slots=True)
class Difference:
    """The line `number` of a log had `expected` in its `field`. Output is shown from near `offset`."""

    number: int
    operation: str
    field: str
    expected: Any
    actual: Any
    offset: int | None = None


@dataclass(frozen=True, slots=True)
class Replay:
    """`sandbox` is the id of the one in which it ran, and which has a log of its own."""

    sandbox: str
    replayed: int
    passed_over: int
    differences: list[Difference] = field(hash=False)

    @property
    def first_difference(self) -> Difference | None:
        return self.differences[0] if self.differences else None


def bytes_in(entry: Mapping[str, Any], name: str) -> bytes:
    """Bytes that are not UTF-8 stand in a field of their own."""
    coded = entry.get(f"{name}_base64")
    return str(entry.get(name, "")).encode() if coded is None else b64decode(coded)


async def fetch_log(transport: Transport, target: str) -> Log:
    async def attempt() -> bytes:
        async with transport.stream("GET", target) as frames:
            return await Incoming(frames).to_memory()

    return Log((await transport.repeat(attempt)).decode())


def as_lines(log: Entries) -> bytes:
    if isinstance(log, str | bytes):
        return log.encode() if isinstance(log, str) else log
    entries = list(log) if isinstance(log, Iterable) else [log]
    if not all(isinstance(each, Mapping) for each in entries):
        raise invalid_argument("log must be JSON Lines, or a list of their entries")
    return b"".join(encode_json("log", entry) + b"\n" for entry in entries)


def _parsed(lines: bytes) -> Iterator[Any]:
    try:
        yield from (json.loads(line) for line in lines.splitlines() if line.strip())
    except ValueError as error:
        raise invalid_argument(f"log must be the text of JSON Lines, and not a path: {error}") from None


def creation_in(lines: bytes, env: Mapping[str, str]) -> dict[str, Any]:
    """The arguments for a sandbox like the log's, in no job, and not tied to its node, which may be gone."""
    first = next(_parsed(lines), None)
    if not isinstance(first, dict) or first.get("operation") != "create":
        raise invalid_argument("the log does not begin with a creation; use replay() of a sandbox")
    arguments = dict(first.get("arguments") or {})
    if "forked_from" in arguments:
        raise invalid_argument(
            f"the log is of a fork of {arguments['forked_from']}; use replay() of a sandbox"
        )
    if missing := sorted(set(arguments.get("env") or ()) - set(env)):
        raise invalid_argument(
            f"a log keeps no values of a sandbox's env; give env= for {', '.join(missing)}"
        )
    arguments.pop("node", None)
    if isinstance(labels := arguments.get("node_labels"), dict):
        labels.pop("node", None)
    return without_unset_placement(arguments) | {"env": env, "job": None}


async def replay(transport: Transport, sandbox: str, target: str, lines: bytes, goes_on: bool) -> Replay:
    def parse(reply: dict[str, Any]) -> Replay:
        differences = [record(Difference, each) for each in reply["differences"]]
        return record(Replay, reply, sandbox=sandbox, differences=differences)

    body = data_body("log", lines)
    body.spent_when = "begun"
    return await transport.call(
        "POST", f"{target}/replay{query(('all', 'true' if goes_on else None))}", parse, body
    )
