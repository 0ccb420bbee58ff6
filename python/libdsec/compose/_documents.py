"""Compose files as plain data: loaded, interpolated, and laid over each other."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from .._errors import invalid_argument, local_file
from ._variables import interpolate

_MERGE_TAG = "tag:yaml.org,2002:merge"
_REPLACED_LISTS = ("command", "entrypoint", "test")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text. YAML 1.1 would make `no` false, `22:22` a number and `3.10` 3.1."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0] in ("tag:yaml.org,2002:null", _MERGE_TAG)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value if key.tag != _MERGE_TAG]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.MarkedYAMLError(problem=f"the key {key} comes twice", problem_mark=node.start_mark)
        return node


def load(source: Path | Mapping[str, Any], variables: Mapping[str, str]) -> dict[str, Any]:
    """Every scalar is text or `None`, and what has a short form has the long one."""
    document: object = source
    if isinstance(source, Path):
        try:
            with local_file("read", source), source.open("rb") as file:
                document = yaml.load(file, _TextLoader)
        except yaml.YAMLError as error:
            raise invalid_argument(f"cannot read the compose file {source}: {error}") from None
    if not isinstance(document, Mapping):
        raise invalid_argument(f"{source} is no compose file: it must be a mapping with `services`")
    loaded: dict[str, Any] = _as_text(document, variables, "")
    if isinstance(services := loaded.get("services"), dict):
        for service in services.values():
            if isinstance(service, dict):
                _lengthen(service)
    return loaded


def _as_text(value: object, variables: Mapping[str, str], where: str) -> Any:
    if isinstance(value, Mapping):
        prefix = where and f"{where}."
        return {str(key): _as_text(each, variables, f"{prefix}{key}") for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(each, variables, where) for each in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else interpolate(str(value), variables, where)


def _lengthen(service: dict[str, Any]) -> None:
    if isinstance(service.get("build"), str):
        service["build"] = {"context": service["build"]}
    for key in ("env_file", "tmpfs"):
        if isinstance(service.get(key), str):
            service[key] = [service[key]]
    for key in ("environment", "labels", "depends_on", "networks", "extra_hosts"):
        _list_to_mapping(service, key)
    if isinstance(build := service.get("build"), dict):
        for key in ("args", "labels"):
            _list_to_mapping(build, key)


def _list_to_mapping(parent: dict[str, Any], key: str) -> None:
    items = parent.get(key)
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return
    pairs = (item.partition(":" if key == "extra_hosts" and "=" not in item else "=") for item in items)
    parent[key] = {name: value if sign else None for name, sign, value in pairs}


def merge(lower: Any, upper: Any, key: str = "") -> Any:
    if isinstance(lower, dict) and isinstance(upper, dict):
        return lower | {name: merge(lower.get(name), value, name) for name, value in upper.items()}
    if isinstance(lower, list) and isinstance(upper, list) and key not in _REPLACED_LISTS:
        return lower + [item for item in upper if item not in lower]
    return lower if upper is None and isinstance(lower, dict) else upper
