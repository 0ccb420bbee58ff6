"""What a compose file says of one service, with every path absolute and every time in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Build:
    context: Path
    dockerfile: Path | None
    dockerfile_text: str | None
    target: str | None
    args: Mapping[str, str]
    labels: Mapping[str, str]
    has_network: bool
    cache: bool
    pull: bool


@dataclass(frozen=True, slots=True)
class Mount:
    """A `bind` has a host's path as its source, and a `volume` a name or none."""

    kind: Literal["bind", "volume", "tmpfs"]
    source: str | None
    target: str
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class Port:
    """A `local_port` of 0 is any free one."""

    port: int
    local_port: int
    host: str


@dataclass(frozen=True, slots=True)
class Restart:
    after_success: bool
    most_times: float


@dataclass(frozen=True, slots=True)
class Network:
    is_internal: bool
    aliases: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Service:
    """A `command` or `entrypoint` of `None` is the image's. `healthcheck` has what lies over the image's.

    `settings` are fields of `DSecContainerRunArgs`, and `extensions` are the keys that begin with "x-".
    `egress` is the network rules for all but other services, or `None` if it has no way out.
    """

    name: str
    image: str | None
    build: Build | None
    pull_policy: str
    platform: str | None
    entrypoint: list[str] | None
    command: list[str] | None
    tty: bool
    stdin_open: bool
    restart: Restart | None
    environment: Mapping[str, str]
    labels: Mapping[str, str]
    settings: Mapping[str, Any]
    depends_on: Mapping[str, str]
    healthcheck: Mapping[str, Any]
    networks: Mapping[str, Network]
    egress: Mapping[str, bool] | None
    aliases: list[str]
    extra_hosts: Mapping[str, str]
    ports: list[Port]
    mounts: list[Mount]
    extensions: Mapping[str, Any]
