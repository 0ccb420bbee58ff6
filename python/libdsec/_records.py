"""What the node reports."""

from base64 import b64decode
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record", bound="DataclassInstance")

Outcome = Literal["exited", "signaled", "timed_out", "out_of_memory"]


@dataclass(frozen=True)
class Result:
    """What a command did. After a signal, `exit_code` is 128 plus its number."""

    exit_code: int
    outcome: Outcome
    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool
    duration: float

    @cached_property
    def stdout(self) -> str:
        """`stdout_bytes` as UTF-8, with bad bytes replaced."""
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        """`stderr_bytes` as UTF-8, with bad bytes replaced."""
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True, slots=True)
class SteeringChange:
    """A change under `keep` that may steer the tests. One that is `dropped` did not reach the grader."""

    path: str
    change: Literal["added", "replaced", "deleted"]
    reason: Literal["runner", "link", "privilege", "test", "result"]
    dropped: bool


@dataclass(frozen=True)
class Verdict(Result):
    """What the tests did in the grader, and what it kept of the sandbox.

    `missing` has the paths of `keep` where nothing lies. Each path of `fetch` is in `files`, with its bytes,
    or in `unfetched`, with the reason.
    """

    kept_files: int
    steering: list[SteeringChange] = field(hash=False)
    unlisted_steering: int
    missing: list[str] = field(hash=False)
    files: dict[str, bytes] = field(hash=False)
    unfetched: dict[str, str] = field(hash=False)


@dataclass(frozen=True, slots=True)
class AuditEvent:
    """Something that a sandbox did `count` times. `subject` may be text that the code inside chose."""

    kind: Literal["connection", "name", "package", "program", "limit", "process", "unlisted", "incomplete"]
    subject: str
    detail: str
    count: int


@dataclass(frozen=True, slots=True)
class Exit:
    """How a process ended."""

    exit_code: int
    outcome: Outcome
    duration: float


@dataclass(frozen=True, slots=True)
class ProcessInfo:
    """A process at one moment. The sizes count dropped output too, and `exit` is `None` while it runs."""

    id: str
    kind: Literal["command", "spawned", "shell"]
    command: str
    pid: int | None
    tty: bool
    started_at: float
    stdout_size: int
    stderr_size: int
    exit: Exit | None


@dataclass(frozen=True, slots=True)
class Output:
    """Bytes that a process wrote, and where in their stream they begin. They may end inside a character."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    offset: int


@dataclass(frozen=True, slots=True)
class Usage:
    """What a sandbox's commands use, page cache included. `reclaimed_bytes` is what its pause has freed."""

    memory_bytes: int
    peak_memory_bytes: int
    processes: int
    swap_bytes: int = 0
    reclaimed_bytes: int | None = None
    cpu_seconds: float | None = None
    disk_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class FinalUsage:
    """What a sandbox's commands used in its whole life."""

    peak_memory_bytes: int
    cpu_seconds: float | None


@dataclass(frozen=True, slots=True)
class Machine:
    """What a full VM has been given. It was restored "ahead" of the request, or when that came."""

    firmware: str
    disk_bus: str
    network_card: str
    display: str
    screen_width: int
    screen_height: int
    agent: bool
    memory_mb: int
    cores: int
    processor: str
    started_by: Literal["boot", "snapshot", "ahead", "fork"]


@dataclass(frozen=True, slots=True)
class StartInfo:
    """Where the time of a sandbox's start went, in seconds. `stage` is the one that it is still in."""

    request_id: str | None
    seconds: float
    stages: dict[str, float]
    stage: str | None
    hindrance: str | None


@dataclass(frozen=True, slots=True)
class SandboxInfo:
    """A sandbox at one moment. Times are Unix seconds, and `usage` is `None` unless it runs or is paused."""

    id: str
    state: str
    backend: str
    container_image: str
    workspace: str | None
    toolkits: list[str]
    image_digests: list[str]
    memory_limit_mb: int
    cpu_cores_limit: float | None
    pids_limit: int
    init_user: str
    workdir: str
    ttl_running_stop: float
    job: str | None
    labels: dict[str, str]
    created_at: float
    ended_at: float | None
    end_reason: str | None
    end_message: str | None
    usage: Usage | None
    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)
    qos: str | None = None
    seconds_since_pause: float | None = None
    disk_limit_mb: int | None = None
    final_usage: FinalUsage | None = None
    network_rules: dict[str, bool] = field(default_factory=dict)
    forked_from: str | None = None
    protected_paths: list[str] = field(default_factory=list)
    hide_protected_paths: bool = False
    gpu: str | None = None
    gpu_device: str | None = None
    machine: Machine | None = None
    project: str = "/"
    principal: str = "admin"
    node: str | None = None
    movable: bool = False
    node_labels: dict[str, str] = field(default_factory=dict)
    nested_namespaces: bool = False
    stops_with_main: bool = False
    output_grace: float = 0
    calls: int = 0
    notes: dict[str, str] = field(default_factory=dict)
    deadline: float | None = None
    at_deadline: str = "stop"
    main: dict[str, Any] | None = None
    start: StartInfo | None = None


@dataclass(frozen=True, slots=True)
class NetworkRefusal:
    """Something that a sandbox tried to reach, `count` times, and did not. Times are Unix seconds."""

    host: str
    port: int | None
    protocol: Literal["tcp", "udp", "dns", "pypi", "other"]
    cause: Literal["rules", "limit", "unreachable"]
    reason: str
    count: int
    first_at: float
    last_at: float


@dataclass(frozen=True, slots=True)
class FileInfo:
    """What lies at a path. `mode` holds the permission bits only."""

    name: str
    type: Literal["file", "directory", "symlink", "fifo", "char_device", "block_device", "socket"]
    size: int
    mode: int
    uid: int
    gid: int
    mtime: float
    link_target: str | None


@dataclass(frozen=True, slots=True)
class LayerInfo:
    """`source` is the digest of the uncompressed Docker layer that it was made from, if any."""

    digest: str
    metadata_bytes: int
    data_bytes: int
    inodes: int
    source: str | None = None


@dataclass(frozen=True, slots=True)
class ImageDefaults:
    """What a Docker image says of how to run it. Each item of `env` is NAME=VALUE."""

    env: list[str] = field(default_factory=list)
    user: str | None = None
    workdir: str | None = None
    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ImageInfo:
    """A name for a stack of layers, lowest first, which `digest` pins. Its registry knows it as `origin`."""

    name: str
    digest: str
    created_at: float
    size_bytes: int
    layers: list[LayerInfo]
    defaults: ImageDefaults = field(default_factory=ImageDefaults)
    origin: str | None = None
    platform: str | None = None
    shared: bool = False
    base_layers: int = 0
    config: dict[str, Any] = field(default_factory=dict, hash=False)
    kind: Literal["files", "disk", "snapshot"] = "files"
    project: str = "/"


@dataclass(frozen=True, slots=True)
class LeftOut:
    """A path whose changes `pack_diff` left out, with all below it; or a variable, as $NAME."""

    path: str
    reason: Literal["excluded", "history", "credentials", "cache", "temporary", "system", "variable"]
    size_bytes: int


class PackedName(str):
    """The name of an image that `pack_diff` made. `unlisted` counts the paths past the end of `left_out`."""

    image: ImageInfo
    left_out: list[LeftOut]
    unlisted: int
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class BuildStep:
    """How far one instruction of a Dockerfile has come. "waiting" is for another build that runs the same."""

    line: int
    instruction: str
    state: Literal["running", "waiting", "cached", "done"]


@dataclass(frozen=True, slots=True)
class Finding:
    """An "error" may give a task's answer away. `path` is absolute, or a variable as $NAME."""

    kind: str
    severity: Literal["error", "warning"]
    path: str
    message: str


@dataclass(frozen=True, slots=True)
class Check:
    """What `images.check` found, errors first. It has `passed` if there is no error."""

    passed: bool
    findings: list[Finding]
    unlisted: int
    projects: list[str]
    entries: int
    size_bytes: int


@dataclass(frozen=True, slots=True)
class PullProgress:
    """The counts are 0 until the registry has said what the image holds. Bytes are compressed ones."""

    name: str
    bytes_done: int
    bytes_total: int
    layers_done: int
    layers_total: int


@dataclass(frozen=True, slots=True)
class Collected:
    """The files, and objects of the shared store, that nothing needed.

    `spared_bytes` have no name, but a publisher or the nodes in `holders` still need them.
    """

    objects: int
    bytes: int
    spared_bytes: int = 0
    holders: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class CacheInfo:
    """A node's cache of the shared store."""

    stored_bytes: int
    limit_bytes: int
    on_demand_bytes: int
    read_ahead_bytes: int
    prefetched_bytes: int
    evicted_bytes: int
    unstored_bytes: int
    damaged_chunks: int
    fetches: int
    failures: int


def record(kind: type[_Record], reply: dict[str, Any], **known: object) -> _Record:
    """Fields that a newer node adds are passed over, and those that an older one lacks have defaults."""
    values = reply | known
    names = (
        each.name
        for each in fields(kind)
        if each.name in values or (each.default is MISSING and each.default_factory is MISSING)
    )
    return kind(**{name: values[name] for name in names})


def sandbox_info(reply: dict[str, Any]) -> SandboxInfo:
    now, final, machine = reply["usage"], reply.get("final_usage"), reply.get("machine")
    start = reply.get("start")
    return record(
        SandboxInfo,
        reply,
        usage=now and record(Usage, now),
        final_usage=final and record(FinalUsage, final),
        machine=machine and record(Machine, machine),
        start=start and record(StartInfo, start),
    )


def sandbox_infos(reply: dict[str, Any]) -> list[SandboxInfo]:
    return [sandbox_info(sandbox) for sandbox in reply["sandboxes"]]


def process_info(reply: dict[str, Any]) -> ProcessInfo:
    return record(ProcessInfo, reply, exit=reply["exit"] and record(Exit, reply["exit"]))


def image_info(reply: dict[str, Any]) -> ImageInfo:
    layers = [record(LayerInfo, layer) for layer in reply["layers"]]
    return record(ImageInfo, reply, layers=layers, defaults=record(ImageDefaults, reply.get("defaults", {})))


def packed_name(reply: dict[str, Any]) -> PackedName:
    name = PackedName(reply["image"]["name"])
    name.image, name.unlisted = image_info(reply["image"]), reply["unlisted"]
    name.left_out = [record(LeftOut, each) for each in reply["left_out"]]
    name.warnings = reply["warnings"]
    return name


def check(reply: dict[str, Any]) -> Check:
    return record(Check, reply, findings=[record(Finding, each) for each in reply["findings"]])


def verdict(reply: dict[str, Any]) -> Verdict:
    return record(
        Verdict,
        reply,
        stdout_bytes=b64decode(reply["stdout"]),
        stderr_bytes=b64decode(reply["stderr"]),
        steering=[record(SteeringChange, each) for each in reply["steering"]],
        files={path: b64decode(content) for path, content in reply["files"].items()},
    )
