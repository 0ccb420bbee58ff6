"""What a rollout is made of, and what comes of it."""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Literal

from ._arguments import AnyPath, DSecFullVMRunArgs, RunArgs, command_field, creation_fields, without_none
from ._body import as_view
from ._errors import DSecError, invalid_argument
from ._records import Result, Verdict, record, verdict


@dataclass(slots=True)
class DSecVerifyArgs:
    """The arguments of `verify`. The reward is the number in `reward_file`, or else 1 for the exit code 0."""

    command: str | Sequence[str]
    _: KW_ONLY
    reward_file: AnyPath | None = None
    tests: str | None = None
    keep: Sequence[AnyPath] | None = None
    network_rules: Mapping[str, bool] | None = None
    fetch: Sequence[AnyPath] | None = None
    drop_steering: bool | None = None
    steering: Sequence[AnyPath] | None = None
    timeout: float | None = None
    env: Mapping[str, str] | None = None
    cwd: str | None = None
    user: str | None = None
    max_output: int | None = None
    max_files: int | None = None
    max_size: int | None = None


@dataclass(slots=True)
class DSecRolloutArgs:
    """`command` runs in `sandbox`, and `verify` then grades it. With a `worker` it runs there, and reports.

    `name` is the rollout's key in its job. `labels` come back with its result and with each model call.
    """

    name: str
    sandbox: RunArgs | DSecFullVMRunArgs
    command: str | Sequence[str]
    _: KW_ONLY
    verify: DSecVerifyArgs | str | None = None
    worker: RunArgs | None = None
    timeout: float | None = None
    stdin: str | bytes | None = None
    env: Mapping[str, str] | None = None
    cwd: str | None = None
    user: str | None = None
    max_output: int | None = None
    labels: Mapping[str, str] | None = None
    restarts: int | None = None
    live_streams: bool | None = None


@dataclass(frozen=True, slots=True)
class RolloutInfo:
    """`sandbox` and `worker` are ids, once those have started."""

    name: str
    state: Literal["queued", "running", "finished", "acknowledged"]
    sandbox: str | None
    worker: str | None
    labels: dict[str, str] = field(hash=False)


@dataclass(frozen=True, slots=True)
class RolloutResult:
    """Only one that has "completed" has a `reward`. One that has "failed" says in `error` whose fault it was.

    `run` is what its command did, and `info` what its worker reported. Of each output, they have the end.
    `doubtful_reward` is what a failed one was given all the same, for a trainer who thinks it provoked that.
    """

    name: str
    status: Literal["completed", "failed", "cancelled"]
    reward: float | None
    error: DSecError | None
    labels: dict[str, str] = field(hash=False)
    policy_versions: list[str] = field(hash=False)
    model_calls: int
    failed_model_calls: int
    held: float
    attempts: int
    sandboxes: list[str] = field(hash=False)
    worker: str | None
    submitted_at: float
    finished_at: float
    run: Result | None = None
    verdict: Verdict | None = None
    info: Any = field(default=None, hash=False)
    reason: str | None = None
    doubtful_reward: float | None = None


@dataclass(frozen=True, slots=True)
class JobInfo:
    """`results` are not acknowledged, and `model_calls` have no reply yet. `abandoned_at` lies ahead."""

    name: str
    project: str
    paused: bool
    has_trainer: bool
    policy_version: str | None
    queued: int
    running: int
    results: int
    model_calls: int
    abandoned_at: float | None


def rollout_fields(args: DSecRolloutArgs) -> dict[str, object]:
    if not isinstance(args, DSecRolloutArgs):
        raise invalid_argument(f"a rollout must be a DSecRolloutArgs, not {type(args).__name__}")
    run = command_field(args.command)
    run |= {name: getattr(args, name) for name in ("timeout", "env", "cwd", "user", "max_output")}
    if args.stdin is not None:
        if not isinstance(args.stdin, str | bytes):
            raise invalid_argument(f"stdin must be text or bytes, not {type(args.stdin).__name__}")
        run["stdin"] = b64encode(as_view("stdin", args.stdin)).decode()
    given = {name: getattr(args, name) for name in ("name", "labels", "restarts", "live_streams")}
    given |= {"run": without_none(run), "sandbox": without_none(creation_fields("sandbox", args.sandbox))}
    if args.worker is not None:
        given["worker"] = without_none(creation_fields("worker", args.worker))
    if args.verify is not None:
        verify = args.verify if isinstance(args.verify, DSecVerifyArgs) else DSecVerifyArgs(args.verify)
        grading = {each.name: getattr(verify, each.name) for each in fields(verify)}
        given["reward_file"] = grading.pop("reward_file")
        given["verify"] = without_none(command_field(grading.pop("command")) | grading)
    return without_none(given)


def rollout_result(reply: dict[str, Any]) -> RolloutResult:
    error, run, graded = reply["error"], reply.get("run"), reply.get("verdict")
    return record(
        RolloutResult,
        reply,
        error=error
        and DSecError(*(error.get(name) for name in ("code", "message", "fault", "retryable", "errno"))),
        run=run
        and record(Result, run, stdout_bytes=b64decode(run["stdout"]), stderr_bytes=b64decode(run["stderr"])),
        verdict=graded and verdict(graded),
    )
