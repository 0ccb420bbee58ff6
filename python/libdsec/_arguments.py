"""What callers pass, and how it is encoded. The node judges the values, so they are checked once."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Literal, TypeAlias
from urllib.parse import quote

from ._errors import invalid_argument

AnyPath: TypeAlias = str | bytes | os.PathLike[str]


@dataclass(slots=True)
class RunArgs:
    """What a sandbox is made of. A field left at `None` gets the image's or node's default."""

    container_image: str
    _: KW_ONLY
    workspace: str | None = None
    toolkits: Sequence[str] = field(default_factory=list)
    memory_limit_mb: int | None = None
    cpu_cores_limit: float | None = None
    disk_limit_mb: int | None = None
    pids_limit: int | None = None
    init_user: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    workdir: str | None = None
    ttl_running_stop: float | None = None
    job: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    qos: Literal["best_effort", "latency_sensitive"] | None = None
    network_rules: Mapping[str, bool] | None = None
    protected_paths: Sequence[str] | None = None
    hide_protected_paths: bool | None = None
    gpu: Literal["shared", "exclusive"] | None = None
    movable: bool = False
    node_labels: Mapping[str, str] = field(default_factory=dict)
    nested_namespaces: bool = False
    output_grace: float = 0


@dataclass(slots=True)
class DSecContainerRunArgs(RunArgs):
    """For `run_container`."""


@dataclass(slots=True)
class DSecMicroVMRunArgs(RunArgs):
    """For `run_microvm`. It takes no `gpu`."""


@dataclass(slots=True)
class DSecFullVMRunArgs:
    """For `run_fullvm`. A field left at `None` is as the image was packed, or else the node's default.

    Without an agent, only the screen, the console and ports can be used. `cold_boot` boots a snapshot's disk.
    """

    disk_image: str
    _: KW_ONLY
    agent: bool | None = None
    firmware: Literal["bios", "uefi"] | None = None
    disk_bus: Literal["virtio", "sata"] | None = None
    network_card: Literal["virtio", "e1000"] | None = None
    display: Literal["virtio", "virtio_2d", "virtio_3d", "vga"] | None = None
    screen_width: int | None = None
    screen_height: int | None = None
    cold_boot: bool = False
    wait_for_boot: bool = True
    boot_timeout: float | None = None
    workspace: str | None = None
    toolkits: Sequence[str] = field(default_factory=list)
    memory_limit_mb: int | None = None
    cpu_cores_limit: float | None = None
    pids_limit: int | None = None
    init_user: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    workdir: str | None = None
    ttl_running_stop: float | None = None
    job: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    qos: Literal["best_effort", "latency_sensitive"] | None = None
    network_rules: Mapping[str, bool] | None = None
    movable: bool = False
    node_labels: Mapping[str, str] = field(default_factory=dict)


_BACKENDS = {DSecContainerRunArgs: "container", DSecMicroVMRunArgs: "microvm", DSecFullVMRunArgs: "fullvm"}


def creation_fields(name: str, args: object, only: type | None = None) -> dict[str, object]:
    """What the node is sent for the argument of that name, which may be of any back end or `only` of one."""
    for kind, backend in _BACKENDS.items():
        if isinstance(args, kind) and only in (None, kind):
            given = {each.name: getattr(args, each.name) for each in fields(kind)}
            return without_unset_placement(given) | {"backend": backend}
    raise invalid_argument(
        f"{name} must be a {(only or DSecContainerRunArgs).__name__}, not {type(args).__name__}"
    )


def without_unset_placement(given: Mapping[str, object]) -> dict[str, object]:
    """An older node refuses these fields."""
    newer = ("movable", "node_labels", "nested_namespaces", "output_grace")
    return {name: value for name, value in given.items() if value or name not in newer}


def command_field(command: object) -> dict[str, object]:
    """Text is for a shell, and a sequence is an argv."""
    return {"command" if isinstance(command, str | bytes) else "argv": command}


def without_none(given: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in given.items() if value is not None}


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray | memoryview):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} does not belong here")


_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain).encode


def encode_json(name: str, value: object) -> bytes:
    try:
        return _to_json(value).encode()
    except (TypeError, ValueError) as error:
        raise invalid_argument(f"{name}: {error}") from None


def encode_fields(values: Mapping[str, object]) -> bytes:
    """One line of JSON, without the fields that are `None`."""
    given = without_none(values)
    try:
        return _to_json(given).encode()
    except (TypeError, ValueError):
        for name, value in given.items():
            encode_json(name, value)
        raise


def new_name() -> str:
    """For a process, key, reader or writer. The kernel's randomness is not copied by a fork."""
    return os.urandom(12).hex()


def encode_text(name: str, text: str) -> bytes:
    """UTF-8. Bytes that Python could not decode, as in a name from `os.listdir`, come back as they were."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeError as error:
        raise invalid_argument(f"{name}: {error}") from None


def as_bytes(name: str, value: object) -> bytes:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        value = encode_text(name, value)
    if not isinstance(value, bytes):
        raise invalid_argument(f"{name} must be a string, not {type(value).__name__}")
    return value


def local_path(name: str, value: object) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise invalid_argument(f"{name} must be a path, not {type(value).__name__}")
    path = os.fsencode(value)
    if b"\0" in path:
        raise invalid_argument(f"{name} holds a NUL byte")
    return path


def segment(name: str, value: object) -> str:
    """One part of a URL's path."""
    if not (raw := as_bytes(name, value)):
        raise invalid_argument(f"{name} is empty")
    return quote(raw, safe="")


def query(*parameters: tuple[str, object]) -> str:
    """A URL's query, without the parameters that are `None`."""
    pairs = [f"{name}={quote(as_bytes(name, value))}" for name, value in parameters if value is not None]
    return "?" + "&".join(pairs) if pairs else ""


def check_size(name: str, value: object) -> None:
    if value is not None and (not isinstance(value, int) or value < 0):
        raise invalid_argument(f"{name} must be a number of bytes or None, not {value!r}")


def check_seconds(name: str, value: object) -> None:
    if value is not None and (not isinstance(value, int | float) or not value >= 0):
        raise invalid_argument(f"{name} must be a number of seconds, not {value!r}")


def check_port(name: str, value: object, lowest: int = 1) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not lowest <= value <= 65535:
        raise invalid_argument(f"{name} must be a number from {lowest} to 65535, not {value!r}")
