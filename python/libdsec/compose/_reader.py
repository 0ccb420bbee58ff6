"""Reads compose files into services, and refuses by name what sandboxes can't do."""

import graphlib
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .._errors import DSecError, invalid_argument
from ._fields import Fields
from ._parts import Part, read_parts
from ._read_mounts import check_volumes, read_mounts, shared_mounts
from ._read_networks import OPEN, read_extra_hosts, read_internality, read_networks, read_ports
from ._read_settings import read_settings
from ._service import Build, Restart, Service
from ._variables import read_env_file

_CONDITIONS = ("service_started", "service_healthy", "service_completed_successfully")
_PULL_POLICIES = ("missing", "if_not_present", "always", "never", "build")
_REMOTE_CONTEXT = re.compile(r"\w+://|git@")


def read_compose(
    *sources: str | os.PathLike[str] | Mapping[str, Any],
    directory: str | os.PathLike[str] | None = None,
    variables: Mapping[str, str] | None = None,
) -> dict[str, Service]:
    """Each source is a file or its data, and lies over those before it. Blocks on the disk.

    Relative paths start at `directory`, by default the first file's. `variables` lie over the process's own.
    """
    layers = [source if isinstance(source, Mapping) else Path(source) for source in sources]
    files = (layer.parent for layer in layers if isinstance(layer, Path))
    root = Path(directory or next(files, ".")).resolve()
    parts = list(read_parts(layers, root, {**os.environ, **(variables or {})}, set()))
    is_internal = {"default": False}
    for part in parts:
        part.top.ignore("version", "name")
        check_volumes(part.top.child("volumes"))
        is_internal |= read_internality(part.top.child("networks"))
    services: dict[str, Service] = {}
    for part in parts:
        for service in _read_services(part, is_internal):
            if services.setdefault(service.name, service) is not service:
                raise invalid_argument(f"the service {service.name} is in an included file too")

    if refusals := [*(each for part in parts for each in part.top.refusals()), *shared_mounts(services)]:
        message = f"dsec can't honour these keys of the compose file: {', '.join(refusals)}"
        raise DSecError("unsupported", message, "request")
    _check_whole(services)
    return services


def _read_services(part: Part, is_internal: Mapping[str, bool]) -> Iterator[Service]:
    listed = part.top.child("services")
    for name in listed.names():
        fields = listed.child(name)
        if _is_enabled(fields, part.variables):
            yield _read_service(name, fields, part.root, part.variables, is_internal)
        else:
            fields.ignore(*fields.names())


def _is_enabled(service: Fields, variables: Mapping[str, str]) -> bool:
    profiles = service.texts("profiles")
    return not profiles or bool({*profiles, "*"} & set(variables.get("COMPOSE_PROFILES", "").split(",")))


def _read_service(
    name: str, service: Fields, root: Path, variables: Mapping[str, str], is_internal: Mapping[str, bool]
) -> Service:
    # The agent reaps orphans, every port is open to other services, and a stop drops the disk at once.
    service.ignore("init", "expose", "stop_grace_period", "stop_signal", "logging")
    dsec = service.child("x-dsec")
    networks, has_way_out = read_networks(service, is_internal)
    hostname = service.text("hostname")
    return Service(
        name=name,
        image=service.text("image"),
        build=_read_build(service.child("build"), root, variables) if service.has("build") else None,
        pull_policy=service.choice("pull_policy", *_PULL_POLICIES) or "missing",
        platform=service.text("platform"),
        entrypoint=service.words("entrypoint"),
        command=service.words("command"),
        tty=bool(service.flag("tty")),
        stdin_open=bool(service.flag("stdin_open")),
        restart=_read_restart(service),
        environment=({"HOSTNAME": hostname} if hostname else {}) | _read_env(service, root, variables),
        labels=_filled(service.pairs("labels"), {}),
        settings=read_settings(service, dsec),
        depends_on=_read_dependencies(service.child("depends_on")),
        healthcheck=_read_healthcheck(service.child("healthcheck")),
        networks=networks,
        egress=_read_egress(dsec, has_way_out),
        aliases=[alias for alias in (hostname, service.text("container_name")) if alias],
        extra_hosts=read_extra_hosts(service, has_way_out),
        ports=read_ports(service),
        mounts=read_mounts(service, root),
        extensions=service.extensions(),
    )


def _filled(pairs: Mapping[str, str | None], variables: Mapping[str, str]) -> dict[str, str]:
    """A name with no value gets that of the variable, or is left out."""
    values = {name: variables.get(name) if value is None else value for name, value in pairs.items()}
    return {name: value for name, value in values.items() if value is not None}


def _read_build(build: Fields, root: Path, variables: Mapping[str, str]) -> Build:
    context, dockerfile = build.text("context") or ".", build.text("dockerfile")
    if _REMOTE_CONTEXT.match(context):
        build.refuse("context", context)
    directory = (root / Path(context).expanduser()).resolve()
    return Build(
        context=directory,
        dockerfile=directory / dockerfile if dockerfile else None,
        dockerfile_text=build.text("dockerfile_inline"),
        target=build.text("target") or None,
        args=_filled(build.pairs("args"), variables),
        labels=_filled(build.pairs("labels"), {}),
        has_network=build.choice("network", "default", "none") != "none",
        cache=not build.flag("no_cache"),
        pull=bool(build.flag("pull")),
    )


def _read_env(service: Fields, root: Path, variables: Mapping[str, str]) -> dict[str, str]:
    environment: dict[str, str] = {}
    for entry in service.entries("env_file"):
        path = root / (entry if isinstance(entry, str) else entry.text("path") or "")
        if isinstance(entry, str) or entry.flag("required") is not False or path.exists():
            environment |= read_env_file(path, variables)
    return environment | _filled(service.pairs("environment"), variables)


def _read_egress(dsec: Fields, has_way_out: bool) -> Mapping[str, bool] | None:
    if not dsec.has("network_rules"):
        return OPEN if has_way_out else None
    rules = dsec.child("network_rules")
    return {key: bool(rules.flag(key)) for key in rules.names()}


def _read_restart(service: Fields) -> Restart | None:
    policy = service.text("restart") or "no"
    if policy in ("always", "unless-stopped"):
        return Restart(True, math.inf)
    if parts := re.fullmatch(r"on-failure(?::(\d+))?", policy):
        return Restart(False, int(parts[1] or 0) or math.inf)
    if policy not in ("no", "false"):
        raise service.mistake("restart", "no, always, unless-stopped or on-failure[:N]", policy)
    return None


def _read_dependencies(depends_on: Fields) -> dict[str, str]:
    conditions = {}
    for name in depends_on.names():
        dependency = depends_on.child(name)
        dependency.choice("required", "true")
        dependency.ignore("restart")  # It is about `docker compose restart`.
        conditions[name] = dependency.choice("condition", *_CONDITIONS) or "service_started"
    return conditions


def _read_healthcheck(check: Fields) -> dict[str, Any]:
    test = check.words("test", lambda command: ["CMD-SHELL", command])
    if test and test[0] != "NONE" and (test[0] not in ("CMD", "CMD-SHELL") or len(test) < 2):
        raise check.mistake("test", "NONE, or CMD or CMD-SHELL and a command", test)
    fields: dict[str, Any] = {
        "test": ["NONE"] if check.flag("disable") else test,
        "retries": check.integer("retries"),
        **{key: check.seconds(key) for key in ("interval", "timeout", "start_period", "start_interval")},
    }
    return {key: value for key, value in fields.items() if value}


def _check_whole(services: Mapping[str, Service]) -> None:
    if not services:
        raise invalid_argument("the compose file has no services")
    for name, service in services.items():
        if not service.image and not service.build:
            raise invalid_argument(f"services.{name} needs an image or a build")
        if unknown := service.depends_on.keys() - services.keys():
            raise invalid_argument(f"services.{name}.depends_on names no service: {', '.join(unknown)}")
    try:
        graphlib.TopologicalSorter({name: each.depends_on for name, each in services.items()}).prepare()
    except graphlib.CycleError as cycle:
        raise invalid_argument(f"depends_on has a cycle: {', '.join(cycle.args[1])}") from None
