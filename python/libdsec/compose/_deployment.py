"""One running copy of a compose file's services."""

import asyncio
import errno
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from .._arguments import DSecContainerRunArgs
from .._client import DSecClient
from .._closing import Closing
from .._errors import DSecError
from .._forward import Forward
from .._records import Result
from .._sandbox import Sandbox
from ._images import ImageCache, Stack, prepare_images
from ._names import ROOT, peers_of, rules_of, write_hosts
from ._service import Service
from ._startup import Startup
from ._together import cancel, together

# As under Docker: no idle stop for a year, and a script that writes through `tee` loses no lines.
_DOCKERS_DEFAULTS: dict[str, Any] = {"ttl_running_stop": 365 * 86400, "output_grace": 2}


class Deployment(Closing):
    """Its services are the sandboxes of `job`, which is `name` and a random suffix.

    Leaving its `async with` block stops it. `forwards` has each service's published ports, by the inner one.
    """

    def __init__(
        self,
        client: DSecClient,
        services: Mapping[str, Service],
        name: str = "compose",
        *,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        # Services find each other by their names within a job, so no two copies can share one.
        self.job = f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', name)[:100]}-{secrets.token_hex(6)}"
        self.sandboxes: dict[str, Sandbox] = {}
        self.forwards: dict[str, list[tuple[int, Forward]]] = {name: [] for name in services}
        self._client = client
        self._services = dict(services)
        self._labels = labels or {}
        self._restarters: dict[str, asyncio.Task[Result]] = {}
        self._may_have_sandboxes = False

    async def start(
        self, *, egress: Mapping[str, bool] | None = None, cache: ImageCache | None = None
    ) -> "Deployment":
        """Returns when all services run and are healthy. A failure or a cancellation leaves nothing.

        `egress` is as for `set_egress`.
        """
        stacks = await prepare_images(self._client, self._services, cache)
        async with AsyncExitStack() as on_failure:
            await on_failure.enter_async_context(self)
            await self._create_all(stacks, egress)
            await together(map(self._furnish, self._services.values()))
            await Startup(self._services, self.sandboxes, stacks, self._restarters).run()
            on_failure.pop_all()
        return self

    async def set_egress(self, rules: Mapping[str, bool] | None) -> None:
        """Gives these network rules to each service that has a way out, or with `None` its own again.

        Services go on reaching each other.
        """
        await together(
            self.sandboxes[name].set_network_rules(rules_of(service, self._peers(service), rules))
            for name, service in self._services.items()
            if service.networks or service.egress is not None
        )

    async def stop_service(self, name: str) -> None:
        """Its files go with it."""
        await self._let_go(name)
        await self.sandboxes[name].stop()
        self._services.pop(name, None)

    async def stop(self) -> None:
        """Succeeds if it has been stopped, or never started."""
        await self.detach()
        if self._may_have_sandboxes:
            await self._client.job(self.job).stop()
            self._may_have_sandboxes = False
            self.sandboxes.clear()

    async def detach(self) -> None:
        """Ends what this process does for the services, which run on: restarts and published ports."""
        for name in self.forwards:
            await self._let_go(name)

    async def _end(self) -> None:
        await self.stop()

    async def _let_go(self, name: str) -> None:
        if restarter := self._restarters.pop(name, None):
            await cancel([restarter])
        while self.forwards[name]:
            await self.forwards[name].pop()[1].close()

    def _peers(self, service: Service) -> list[Service]:
        return peers_of(service, self._services.values())

    async def _create_all(self, stacks: Mapping[str, Stack], egress: Mapping[str, bool] | None) -> None:
        self._may_have_sandboxes = True
        # Sandboxes reach each other only within a node, so the first must find one that suits them all.
        first, *others = sorted(self._services.values(), key=lambda service: "gpu" not in service.settings)
        place: dict[str, str] = {}
        for service in self._services.values():
            place |= service.settings.get("node_labels", {})
        await self._create(first, stacks[first.name], place, egress)
        if not others:
            return
        if node := (await self.sandboxes[first.name].info()).node:
            place["node"] = node
        await together(self._create(service, stacks[service.name], place, egress) for service in others)
        # A rule can name only a sandbox that exists.
        await self.set_egress(egress)

    async def _create(
        self, service: Service, stack: Stack, place: Mapping[str, str], egress: Mapping[str, bool] | None
    ) -> None:
        args = DSecContainerRunArgs(stack.base.name, **{**_DOCKERS_DEFAULTS, **service.settings})
        args.job, args.node_labels, args.env = self.job, place, service.environment
        args.labels = {**service.labels, **self._labels, "name": service.name.lower()}
        args.network_rules = rules_of(service, [], egress) or None
        args.toolkits = [*args.toolkits, *stack.mounts]
        read_only = [mount.target for mount in service.mounts if mount.read_only]
        args.protected_paths = [*(args.protected_paths or []), *read_only] or None
        self.sandboxes[service.name] = await self._client.run_container(args)

    async def _furnish(self, service: Service) -> None:
        sandbox = self.sandboxes[service.name]
        if service.networks or service.aliases or service.extra_hosts:
            await write_hosts(sandbox, service, self._peers(service))
        for mount in service.mounts:
            if mount.kind == "volume":
                await _ensure_directory(sandbox, mount.target)
        for port in service.ports:
            forward = await sandbox.forward(port.port, local_port=port.local_port, host=port.host)
            self.forwards[service.name].append((port.port, forward))


async def _ensure_directory(sandbox: Sandbox, path: str) -> None:
    """A new volume begins as what the image has there, so the sandbox's own disk will do."""
    try:
        await sandbox.stat(path, user=ROOT)
    except DSecError as error:
        if error.errno != errno.ENOENT or error.code != "file_error":
            raise
        with tempfile.TemporaryDirectory() as empty:
            Path(empty).chmod(0o755)
            await sandbox.upload(empty, path, user=ROOT)
