"""The `volumes` and `tmpfs` of a compose file."""

import itertools
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path

from ._fields import Fields
from ._service import Mount, Service

# All but the first two are for SELinux or Docker Desktop.
_BIND_OPTIONS = {"ro", "rw", "z", "Z", "cached", "delegated", "consistent"}


def check_volumes(volumes: Fields) -> None:
    for name in volumes.names():
        volume = volumes.child(name)
        volume.choice("driver", "local")
        volume.choice("external", "false")
        volume.ignore("labels")


def read_mounts(service: Fields, directory: Path) -> list[Mount]:
    mounts = [
        _short(service, entry, directory) if isinstance(entry, str) else _long(entry, directory)
        for entry in service.entries("volumes")
    ]
    for entry in service.texts("tmpfs"):
        target, _, options = entry.partition(":")
        if set(options.split(",")) - {"", "rw", "exec"}:
            service.refuse("tmpfs", options)
        mounts.append(Mount("tmpfs", None, _target(service, "tmpfs", target)))
    # The last for a target wins, and one that lies within another goes on top of it.
    return [mount for _, mount in sorted({mount.target: mount for mount in mounts}.items())]


def _short(service: Fields, entry: str, directory: Path) -> Mount:
    parts = entry.split(":")
    if len(parts) > 3:
        raise service.mistake("volumes", "[SOURCE:]TARGET[:OPTIONS]", entry)
    if len(parts) == 1:
        return Mount("volume", None, _target(service, "volumes", entry))
    source, target = parts[0], _target(service, "volumes", parts[1])
    options = set(parts[2].split(",")) if parts[2:] else set()
    if options - _BIND_OPTIONS:
        service.refuse("volumes", parts[2])
    if source.startswith((".", "/", "~")):
        return Mount("bind", _host_path(directory, source), target, "ro" in options)
    return Mount("volume", source, target, "ro" in options)


def _long(entry: Fields, directory: Path) -> Mount:
    kind = entry.choice("type", "bind", "volume", "tmpfs")
    source, read_only = entry.text("source"), bool(entry.flag("read_only"))
    target = _target(entry, "target", entry.text("target") or "")
    entry.ignore("consistency")
    entry.child("bind").ignore("create_host_path", "selinux")
    if kind != "bind":
        return Mount("tmpfs" if kind == "tmpfs" else "volume", source, target, read_only)
    if not source:
        raise entry.mistake("source", "a path", source)
    return Mount("bind", _host_path(directory, source), target, read_only)


def _host_path(directory: Path, source: str) -> str:
    return str((directory / Path(source).expanduser()).resolve())


def _target(fields: Fields, key: str, path: str) -> str:
    target = posixpath.normpath(path)
    if not target.startswith("/") or not target.strip("/"):
        raise fields.mistake(key, "an absolute path below /", path)
    return target


def shared_mounts(services: Mapping[str, Service]) -> Iterator[str]:
    """Sandboxes have no disk in common, so one would miss what another writes."""
    mounts = [(name, mount) for name, service in services.items() for mount in service.mounts if mount.source]
    for (name, mount), (other_name, other) in itertools.combinations(mounts, 2):
        path, other_path = Path(mount.source or ""), Path(other.source or "")
        overlap = path.is_relative_to(other_path) or other_path.is_relative_to(path)
        if name != other_name and overlap and not (mount.read_only and other.read_only):
            yield f"services.{name}.volumes ({mount.source} is writable, and shared with {other_name})"
