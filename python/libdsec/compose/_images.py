"""Builds, pulls and imports what services need, once for all who ask at a time."""

import hashlib
import socket
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

from .._client import DSecClient
from .._errors import DSecError
from .._records import ImageInfo
from ._layers import import_mount
from ._read_networks import OPEN
from ._service import Build, Service
from ._together import Shared, together

ImageCache = dict[str, ImageInfo]
"""Begins empty. Those who share one take a build's context, and a mount, as it was the first time."""

_in_progress = Shared[ImageInfo]()


class Stack(NamedTuple):
    base: ImageInfo
    mounts: list[str]


async def prepare_images(
    client: DSecClient, services: Mapping[str, Service], cache: ImageCache | None = None
) -> dict[str, Stack]:
    """Has the node get every service's images. `Deployment.start` does that too."""
    maker = _Maker(client, {} if cache is None else cache)
    # Builds come first, since another service may name the image that one of them makes.
    built = [service for service in services.values() if service.build]
    others = [service for service in services.values() if not service.build]
    stacks = [*await together(map(maker.stack, built)), *await together(map(maker.stack, others))]
    return {service.name: stack for service, stack in zip(built + others, stacks, strict=True)}


def _name(kind: str, recipe: object) -> str:
    """The same again for a later run, so that names don't pile up. Paths mean something on one host alone."""
    return f"compose-{kind}:{hashlib.sha256(repr((socket.gethostname(), recipe)).encode()).hexdigest()[:24]}"


class _Maker:
    def __init__(self, client: DSecClient, cache: ImageCache) -> None:
        self._client = client
        self._cache = cache

    async def stack(self, service: Service) -> Stack:
        try:
            base = await self._base(service)
        except DSecError as error:
            message = f"the image of the service {service.name}: {error.message}"
            raise DSecError(error.code, message, error.fault, error.retryable, error.errno) from None
        wanted = service.platform
        if wanted and base.platform and _architecture(wanted) != _architecture(base.platform):
            message = f"dsec can't honour services.{service.name}.platform: the image is for {base.platform}"
            raise DSecError("unsupported", message, "request")
        mounts = []
        for mount in service.mounts:
            if mount.kind != "volume":
                name, where = _name("mount", mount), f"services.{service.name}.volumes"
                await self._once(name, partial(import_mount, self._client, mount, name, where))
                mounts.append(name)
        return Stack(base, mounts)

    async def _base(self, service: Service) -> ImageInfo:
        if build := service.build:
            # Samples may build different images under one `image`, so each runs under a name of its own.
            if service.image:
                await self._once((service.image, build), partial(self._build, build, service.image))
            return await self._once(build, partial(self._build, build, _name("build", build)))
        recipe = (service.image or "", service.pull_policy, service.platform)
        return await self._once(recipe, partial(self._fetch, *recipe))

    async def _once(self, recipe: object, make: Callable[[], Awaitable[ImageInfo]]) -> ImageInfo:
        # Clients with another token or project have other images.
        key = repr((self._client.endpoint, (await self._client.whoami()).project, recipe))
        if key not in self._cache:
            self._cache[key] = await _in_progress.run(key, make)
        return self._cache[key]

    async def _build(self, build: Build, name: str) -> ImageInfo:
        return await self._client.images.build(
            build.context,
            name,
            dockerfile=build.dockerfile,
            dockerfile_text=build.dockerfile_text,
            target=build.target,
            build_args=build.args,
            labels=build.labels,
            network_rules=OPEN if build.has_network else None,
            cache=build.cache,
            pull=build.pull,
        )

    async def _fetch(self, image: str, policy: str, platform: str | None) -> ImageInfo:
        if policy != "always":
            try:
                return await self._client.images.inspect(image)
            except DSecError as error:
                if error.code != "image_not_found" or policy == "never":
                    raise
        return await self._client.images.pull(image, platform=platform)


def _architecture(platform: str) -> str:
    name = platform.removeprefix("linux/").partition("/")[0]
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(name, name)
