"""Model calls: as a trainer is asked them, as it answers, and as they are recorded."""

import json
from collections.abc import AsyncIterable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal

from multidict import CIMultiDict

from ._log import bytes_in


@dataclass(frozen=True)
class ModelRequest:
    """An HTTP request from a rollout. `offer` is above 1 if a trainer has had it, and not finished."""

    id: str
    rollout: str
    labels: dict[str, str]
    caller: Literal["sandbox", "worker"]
    method: str
    path: str
    headers: CIMultiDict[str]
    body: bytes = field(repr=False)
    offer: int = 1

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(slots=True)
class ModelReply:
    """A `body` of pieces is a stream. `extra` is recorded and not shown to the agent, as for token ids.

    `policy_version` is for one that was not made by the trainer's at the time of the request.
    """

    body: str | bytes | Iterable[str | bytes] | AsyncIterable[str | bytes] = b""
    _: KW_ONLY
    json: object = None
    status: int = 200
    headers: Mapping[str, str] | Iterable[tuple[str, str]] | None = None
    extra: Mapping[str, object] | None = None
    policy_version: str | int | None = None


@dataclass(frozen=True)
class ModelCall:
    """A request and its reply, whole. The last three fields are `None` where the model gave none.

    They are taken from `extra` by those names, or else from the first choice of a reply or stream of
    OpenAI's form, as vLLM and SGLang give them.
    """

    id: str
    at: float
    duration: float
    caller: Literal["sandbox", "worker"]
    method: str
    path: str
    request_headers: CIMultiDict[str]
    request_body: bytes = field(repr=False)
    status: int
    headers: CIMultiDict[str]
    body: bytes = field(repr=False)
    policy_version: str | None
    extra: dict[str, Any] = field(repr=False)

    @cached_property
    def request(self) -> Any:
        """`request_body` as JSON, or `None`."""
        return _json_or_none(self.request_body)

    @cached_property
    def events(self) -> list[Any]:
        """The JSON of each event of a stream, or of the one reply."""
        if not self.headers.get("Content-Type", "").startswith("text/event-stream"):
            texts = [self.body]
        else:
            texts = [line[5:] for line in self.body.splitlines() if line.startswith(b"data:")]
        return [event for text in texts if (event := _json_or_none(text)) is not None]

    @property
    def prompt_token_ids(self) -> list[int] | None:
        places = [self.extra, *self.events, *self._choices]
        return next((ids for each in places if (ids := _field(each, "prompt_token_ids"))), None)

    @property
    def token_ids(self) -> list[int] | None:
        found = [each for choice in self._choices for each in choice.get("token_ids") or ()]
        return self.extra.get("token_ids") or found or None

    @property
    def logprobs(self) -> list[float] | None:
        found: list[float] = []
        for given in (choice.get("logprobs") for choice in self._choices):
            found += [each["logprob"] for each in _field(given, "content") or ()]
            found += _field(given, "token_logprobs") or ()
        return self.extra.get("logprobs") or found or None

    @property
    def _choices(self) -> list[dict[str, Any]]:
        choices = (choice for event in self.events for choice in _field(event, "choices") or ())
        return [choice for choice in choices if isinstance(choice, dict) and not choice.get("index")]


def _field(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _json_or_none(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def model_call(entry: Mapping[str, Any]) -> ModelCall:
    asked, result = entry["arguments"], entry["result"]
    return ModelCall(
        id=entry["key"],
        at=entry["at"],
        duration=entry["duration"],
        caller=asked["caller"],
        method=asked["method"],
        path=asked["path"],
        request_headers=CIMultiDict(map(tuple, asked["headers"])),
        request_body=bytes_in(entry, "input"),
        status=result["status"],
        headers=CIMultiDict(map(tuple, result["headers"])),
        body=bytes_in(entry, "output"),
        policy_version=result.get("policy_version"),
        extra=result.get("extra", {}),
    )
