"""The class that Inspect calls."""

import asyncio
import shlex
from typing import ClassVar, Literal, overload

from inspect_ai.util import (
    ExecResult,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    sandboxenv,
)

from ..compose import Deployment
from ._batch import Batch, stop_leftovers
from ._commands import run
from ._config import CONFIG_FILES, depends_on_sample, read_services
from ._failures import file_failures, read_limit


@sandboxenv(name="dsec")
class DSecSandboxEnvironment(SandboxEnvironment):
    """One service of one sample. `sandbox().as_type(DSecSandboxEnvironment).sandbox` is the SDK's handle."""

    # Inspect runs one evaluation at a time in a process, and calls `task_cleanup` only at its very end.
    _batch: ClassVar[Batch | None] = None

    def __init__(self, deployment: Deployment, service: str) -> None:
        super().__init__()
        self.deployment = deployment
        self.sandbox = deployment.sandboxes[service]
        self._service = service

    @classmethod
    def config_files(cls) -> list[str]:
        return CONFIG_FILES

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        is_first = cls._batch is None
        try:
            services = {} if depends_on_sample(config) else read_services(config, {})
            await cls._current_batch().prepare(services)
        except BaseException:
            if is_first:  # No `task_cleanup` is owed.
                await cls.task_cleanup(task_name, config, True)
            raise

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        services = await asyncio.to_thread(read_services, config, metadata)
        deployment = await cls._current_batch().start(task_name, services)
        return {name: cls(deployment, name) for name in services}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        if environments:
            await cls._current_batch().stop(next(iter(environments.values())).as_type(cls).deployment)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        batch, cls._batch = cls._batch, None
        if batch:
            await batch.close(cleanup)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        await stop_leftovers(id)

    @classmethod
    def _current_batch(cls) -> Batch:
        cls._batch = cls._batch or Batch()
        return cls._batch

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        options = {"stdin": input, "cwd": cwd or None, "env": env, "user": user or None}
        return await run(self.sandbox, cmd, options | {"timeout": timeout or None})

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with file_failures(file):
            await self.sandbox.write_file(file or ".", contents, user=user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        with file_failures(file), read_limit() as most:
            contents = await self.sandbox.read_file(file or ".", user=user, max_size=most)
        return contents.decode() if text else contents

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        if (await self.sandbox.info()).ended_at is not None:
            raise ConnectionError(f"the service {self._service} has ended")
        ports = [
            {
                "container_port": port,
                "protocol": "tcp",
                "mappings": [{"host_ip": to.host, "host_port": to.port}],
            }
            for port, to in self.deployment.forwards[self._service]
        ]
        command = shlex.join(["dsec", "shell", self.sandbox.id, *(["--user", user] if user else [])])
        return SandboxConnection.model_validate({"type": "dsec", "command": command, "ports": ports or None})

    def default_polling_interval(self) -> float:
        return 0.2
