"""The class that Harbor calls."""

import asyncio
import os
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from harbor.constants import MAIN_SERVICE_NAME
from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.definition import (
    COMPOSE_FILE_NAME,
    require_agent_environment_definition,
    should_use_prebuilt_docker_image,
)
from harbor.environments.docker.compose_env import ComposeInfraEnvVars, legacy_log_mount_env_vars
from harbor.environments.options import EnvironmentOptions
from harbor.models.task.config import NetworkPolicy
from harbor.models.trial.config import ResourceMode

from .._client import DSecClient
from .._errors import DSecError, invalid_argument
from .._sandbox import Sandbox
from ..compose import Deployment, Service
from . import _commands, _transfers
from ._task import Definition, egress_of


class DSecOptions(EnvironmentOptions):
    """What `--ek` sets."""

    keep_containers: bool = False


class DSecEnvironment(BaseEnvironment):
    """A trial's services, as the sandboxes of one job."""

    options_model = DSecOptions

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._client = DSecClient()
        self._deployment: Deployment | None = None

    @staticmethod
    def type() -> str:
        return "dsec"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
            network_allowlist_ipv4_cidrs=True,
            dynamic_network_policy=True,
            docker_compose=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True, fractional_cpus=True)

    @property
    def _uses_compose(self) -> bool:
        return (self.environment_dir / COMPOSE_FILE_NAME).exists() or bool(self.extra_docker_compose_paths)

    def _validate_definition(self) -> None:
        require_agent_environment_definition(
            self.environment_dir,
            docker_image=self.task_env_config.docker_image,
            extra_docker_compose_paths=self.extra_docker_compose_paths,
        )

    async def start(self, force_build: bool) -> None:
        await self._client.open()
        services = await asyncio.to_thread(self._read_services, force_build)
        labels = {"harness": "harbor", "task": self.environment_name}
        self._deployment = Deployment(self._client, services, f"harbor-{self.session_id}", labels=labels)
        async with AsyncExitStack() as on_failure:
            await on_failure.enter_async_context(self._deployment)
            try:
                await self._deployment.start(egress=egress_of(self.network_policy))
            except DSecError as error:
                if error.code in ("build_failed", "invalid_dockerfile"):
                    raise SandboxBuildFailedError(str(error)) from error
                raise
            await self._upload_environment_dir_after_start()
            made = await self.ensure_dirs(self._log_directories())
            if made and made.return_code:
                raise RuntimeError(f"cannot make Harbor's directories: {made.stderr}")
            on_failure.pop_all()

    def _log_directories(self) -> list[str]:
        return [mount["target"] for mount in self._mounts if mount not in self._host_mounts]

    def _read_services(self, force_build: bool) -> dict[str, Service]:
        config = self.task_env_config
        is_prebuilt = should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=config.docker_image, force_build=force_build
        )
        cpus = self._resource_limit_value("cpu", auto_mode=ResourceMode.LIMIT)
        memory = self._resource_limit_value("memory", auto_mode=ResourceMode.LIMIT)
        definition = Definition(
            directory=self.environment_dir,
            overlays=self.extra_docker_compose_paths,
            image=config.docker_image if is_prebuilt else None,
            environment=self._startup_env(),
            settings={
                "cpu_cores_limit": cpus,
                "memory_limit_mb": memory,
                "disk_limit_mb": self._effective_storage_mb,
            },
            mounts=self._host_mounts,
            log_directories=self._log_directories(),
        )
        harbors = ComposeInfraEnvVars(
            main_image_name=f"hb__{self.environment_id}",
            context_dir=str(self.environment_dir.resolve()),
            prebuilt_image_name=definition.image,
            cpus=cpus,
            memory=f"{memory}M" if memory else None,
        )
        logs = legacy_log_mount_env_vars(self._mounts, host_value="source")
        return definition.services({**definition.environment, **harbors.to_env_dict(), **logs})

    async def stop(self, delete: bool) -> None:
        """As with Docker, the sandboxes go whatever `delete` says."""
        async with self._client:
            if not self._deployment:
                return
            if isinstance(self.options, DSecOptions) and self.options.keep_containers:
                await self._deployment.detach()
                self.logger.warning(f"Left running. To end it: dsec stop --job {self._deployment.job}")
            else:
                await self._deployment.stop()

    async def stop_service(self, service: str) -> None:
        self._sandbox(service)
        await self._started().stop_service(service)

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        await self._started().set_egress(egress_of(network_policy))

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        cwd, env, user = cwd or self.task_env_config.workdir, self._merge_env(env), self._resolve_user(user)
        return await _commands.run(
            self._sandbox(), command, cwd, env, timeout_sec, user, self._output_callback()
        )

    async def service_exec(
        self,
        command: str,
        *,
        service: str | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        if self.is_main_service(service):
            return await self.exec(command, cwd, env, timeout_sec, user)
        sandbox = self._sandbox(service)
        return await _commands.run(sandbox, command, cwd, env, timeout_sec, user, self._output_callback())

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await _transfers.upload_file(self._sandbox(), Path(source_path), target_path)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._sandbox().upload(source_dir, target_dir, user=_transfers.ROOT)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self.service_download_file(source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self.service_download_dir(source_dir, target_dir)

    async def service_download_file(
        self, source_path: str, target_path: Path | str, *, service: str | None = None
    ) -> None:
        await _transfers.download_file(self._sandbox(service), source_path, Path(target_path))

    async def service_download_dir(
        self, source_dir: str, target_dir: Path | str, *, service: str | None = None
    ) -> None:
        await _transfers.download_directory(self._sandbox(service), source_dir, Path(target_dir))

    async def attach(self) -> None:
        """The services end with the shell, since nothing of this process is left to stop them."""
        script = 'dsec shell "$1"; dsec stop --job "$2"'
        os.execvp("sh", ["sh", "-c", script, "sh", self._sandbox().id, self._started().job])

    def _started(self) -> Deployment:
        if not self._deployment:
            raise invalid_argument("the environment has not been started")
        return self._deployment

    def _sandbox(self, service: str | None = None) -> Sandbox:
        name = service or MAIN_SERVICE_NAME
        if not (sandbox := self._started().sandboxes.get(name)):
            raise invalid_argument(f"the environment has no running service {name!r}")
        return sandbox
