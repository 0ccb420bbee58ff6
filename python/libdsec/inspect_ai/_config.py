"""The services that a task's sandbox config stands for, as Inspect's Docker provider reads it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inspect_ai.util import ComposeConfig, is_dockerfile

from .._errors import invalid_argument
from ..compose import Service, read_compose

CONFIG_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

_METADATA_PREFIX = "SAMPLE_METADATA_"
_DEFAULT_IMAGE = "python:3.12-bookworm"


def _found(config: object) -> object:
    return config or next((name for name in CONFIG_FILES if Path(name).is_file()), None)


def depends_on_sample(config: object) -> bool:
    config = _found(config)
    return isinstance(config, str) and _METADATA_PREFIX.encode() in Path(config).read_bytes()


def read_services(config: object, metadata: Mapping[str, object]) -> dict[str, Service]:
    """The default service comes first."""
    services = _read(_found(config), metadata)
    marked = [name for name, each in services.items() if _is_true(each.extensions.get("x-default"))]
    default = marked[-1] if marked else "default"
    if default not in services:
        raise invalid_argument("the compose file needs a service named default, or one with x-default: true")
    return {default: services[default]} | services


def _is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on")


def _read(config: object, metadata: Mapping[str, object]) -> dict[str, Service]:
    if config is None:
        return read_compose(_alone(image=_DEFAULT_IMAGE))
    if isinstance(config, ComposeConfig):
        return read_compose(config.model_dump(mode="json", by_alias=True, exclude_none=True))
    if not isinstance(config, str):
        raise invalid_argument(
            f"a sandbox's config is a path or a ComposeConfig, not {type(config).__name__}"
        )
    if is_dockerfile(config):
        path = Path(config)
        return read_compose(_alone(build={"dockerfile": path.name}), directory=path.parent)
    variables = {
        _METADATA_PREFIX + key.replace(" ", "_").upper(): str(value) for key, value in metadata.items()
    }
    return read_compose(config, variables=variables)


def _alone(**source: object) -> dict[str, Any]:
    return {"services": {"default": {**source, "command": "tail -f /dev/null", "network_mode": "none"}}}
