"""FnCall: short programs, each in a container of its own that the node has made ahead."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from ._arguments import encode_fields
from ._body import as_view, json_body
from ._errors import invalid_argument
from ._records import Result, record
from ._transport import Transport


@dataclass(slots=True, kw_only=True)
class DSecFnCallArgs:
    """A program and what it needs. A field left at `None` gets the language's or the node's default."""

    image: str | None = None
    language: str = "python"
    code: str
    stdin: str | bytes | None = None
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    fetch_files: Sequence[str] = field(default_factory=list)
    timeout: float | None = None
    compile_timeout: float | None = None
    queue_timeout: float | None = None
    memory_limit_mb: int | None = None
    cpu_cores_limit: float | None = None
    disk_limit_mb: int | None = None
    pids_limit: int | None = None
    max_output: int | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    gpu: Literal["shared", "exclusive"] | None = None
    job: str | None = None


@dataclass(slots=True)
class DSecFnCallCase:
    """One run of a batch. A field left at `None` is that of the call."""

    stdin: str | bytes | None = None
    _: KW_ONLY
    timeout: float | None = None
    memory_limit_mb: int | None = None
    cpu_cores_limit: float | None = None
    disk_limit_mb: int | None = None
    pids_limit: int | None = None
    max_output: int | None = None


@dataclass(frozen=True)
class FnCallResult(Result):
    """What the program did or, if `stage` is "compile", how its compiler failed.

    `compile` is the compiler's result when a run has followed it. Each path of `fetch_files` is in `files`,
    with its bytes, or in `unfetched`, with the reason.
    """

    stage: Literal["compile", "run"]
    cpu_seconds: float | None
    peak_memory_bytes: int
    files: dict[str, bytes] = field(hash=False)
    unfetched: dict[str, str] = field(hash=False)
    warm: bool
    gpu: str | None
    compile: "FnCallResult | None" = None


@dataclass(frozen=True, slots=True)
class FnCallPool:
    """Containers of one kind that the node keeps. Each lane has one at a time."""

    image: str
    warm: bool
    imports: list[str]
    gpu: bool
    why_cold: str | None
    lanes: int
    ready: int


@dataclass(frozen=True, slots=True)
class GpuInfo:
    """A GPU or a MIG instance, and who has it."""

    name: str
    calls: int
    sandboxes: int
    exclusive: bool


@dataclass(frozen=True, slots=True)
class FnCallInfo:
    """A node's FnCall at one moment. The four counts from `completed` on are since the node's start."""

    in_progress: int
    queued: int
    running: int
    completed: int
    late: int
    abandoned: int
    failed: int
    languages: dict[str, str]
    pools: list[FnCallPool]
    gpus: list[GpuInfo]
    waiting_for_gpu: int


def _base64(name: str, data: object) -> str:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise invalid_argument(f"{name} must be text or bytes, not {type(data).__name__}")
    return b64encode(as_view(name, data)).decode()


def _given(arguments: DSecFnCallArgs | DSecFnCallCase, place: str = "") -> dict[str, Any]:
    given = {name: value for name in arguments.__slots__ if (value := getattr(arguments, name)) is not None}
    if "stdin" in given:
        given["stdin"] = _base64(f"{place}stdin", given["stdin"])
    return given


def _request(args: DSecFnCallArgs) -> dict[str, Any]:
    if not isinstance(args, DSecFnCallArgs):
        raise invalid_argument(f"args must be a DSecFnCallArgs, not {type(args).__name__}")
    request = _given(args)
    if not isinstance(files := request.get("files", {}), Mapping):
        raise invalid_argument(f"files must be a mapping from paths to contents, not {type(files).__name__}")
    request["files"] = {str(path): _base64(f"files[{path!r}]", data) for path, data in files.items()}
    return request


def _result(reply: dict[str, Any]) -> FnCallResult:
    return record(
        FnCallResult,
        reply,
        stdout_bytes=b64decode(reply["stdout"]),
        stderr_bytes=b64decode(reply["stderr"]),
        files={path: b64decode(content) for path, content in reply["files"].items()},
        compile=_result(reply["compile"]) if reply.get("compile") else None,
    )


def fncall_info(reply: dict[str, Any]) -> FnCallInfo:
    pools = [record(FnCallPool, pool) for pool in reply["pools"]]
    return record(FnCallInfo, reply, pools=pools, gpus=[record(GpuInfo, gpu) for gpu in reply["gpus"]])


async def run_one(transport: Transport, args: DSecFnCallArgs) -> FnCallResult:
    return await transport.call("POST", "/v1/fncall", _result, json_body(encode_fields(_request(args))))


async def _receive_batch(
    transport: Transport, request: dict[str, Any], take: Callable[[dict[str, Any]], None]
) -> None:
    async with transport.stream("POST", "/v1/fncall/batch", json_body(encode_fields(request))) as frames:
        held = bytearray()
        while pieces := await frames.read():
            for _, piece in pieces:
                first, *later = bytes(piece).split(b"\n")
                held += first
                for part in later:
                    take(json.loads(held))
                    held = bytearray(part)


async def run_batch(
    transport: Transport, args: DSecFnCallArgs, cases: Iterable[DSecFnCallCase | str | bytes]
) -> list[FnCallResult]:
    request = _request(args)
    if isinstance(cases, str | bytes | Mapping) or not isinstance(cases, Iterable):
        raise invalid_argument(f"cases must be a list of inputs, not {type(cases).__name__}")
    given = [
        _given(case if isinstance(case, DSecFnCallCase) else DSecFnCallCase(case), f"cases[{index}]: ")
        for index, case in enumerate(cases)
    ]
    results: dict[int, FnCallResult] = {}

    async def run_the_rest() -> None:
        rest = [index for index in range(len(given)) if index not in results]
        compiled = None

        def take(line: dict[str, Any]) -> None:
            nonlocal compiled
            result = _result(line)
            if result.stage == "run":
                results[rest[line["index"]]] = replace(result, compile=compiled)
            elif (compiled := result).exit_code != 0:
                results.update(dict.fromkeys(rest, result))

        await _receive_batch(transport, request | {"cases": [given[index] for index in rest]}, take)

    await transport.repeat(run_the_rest, resumes=True)
    return [results[index] for index in range(len(given))]
