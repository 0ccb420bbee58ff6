"""A task's environment as services, laid out as Harbor's Docker environment does it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harbor.constants import MAIN_SERVICE_NAME
from harbor.environments.definition import COMPOSE_FILE_NAME, DOCKERFILE_NAME
from harbor.models.task.config import NetworkMode, NetworkPolicy

from ..compose import Service, read_compose


def egress_of(policy: NetworkPolicy) -> dict[str, bool] | None:
    """`None` leaves each service what its compose file gives it."""
    if policy.network_mode == NetworkMode.PUBLIC:
        return None
    return dict.fromkeys(policy.allowed_hosts, True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Definition:
    """All but `directory` and `overlays` is about the main service. `image` is a prebuilt one."""

    directory: Path
    overlays: Sequence[Path]
    image: str | None
    environment: Mapping[str, str]
    settings: Mapping[str, Any]
    mounts: Sequence[Mapping[str, Any]]
    log_directories: Sequence[str]

    def services(self, variables: Mapping[str, str]) -> dict[str, Service]:
        """Blocks on the disk."""
        base: dict[str, Any] = {"command": ["sh", "-c", "sleep infinity"]}
        if self.image:
            base["image"] = self.image
        elif (self.directory / DOCKERFILE_NAME).exists():
            base["build"] = "."
        own = [path for path in [self.directory / COMPOSE_FILE_NAME] if path.exists()]
        layers: list[Any] = [_for_main(base), *own, *self.overlays, _for_main({"volumes": self.mounts})]
        services = read_compose(*layers, directory=self.directory, variables=variables)
        main = services[MAIN_SERVICE_NAME]
        services[MAIN_SERVICE_NAME] = replace(
            main,
            build=None if self.image else main.build,
            environment={**main.environment, **self.environment},
            settings={key: value for key, value in self.settings.items() if value} | dict(main.settings),
            # Older tasks bind these themselves. Harbor downloads them instead.
            mounts=[mount for mount in main.mounts if mount.target not in self.log_directories],
        )
        return services


def _for_main(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {"services": {MAIN_SERVICE_NAME: keys}}
