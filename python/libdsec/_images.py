"""A node's images."""

import asyncio
import builtins
import functools
import stat
from collections.abc import Iterable

from ._arguments import AnyPath, local_path, query, segment
from ._body import Body
from ._errors import DSecError
from ._pack import file_pieces, inspect_source, tar_pieces
from ._pulls import Logins, OnProgress, Puller
from ._records import CacheInfo, Collected, ImageInfo, image_info, record
from ._transport import Transport


class Images:
    """`client.images`. A reference is NAME[:TAG], or a digest."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def import_(
        self, source: AnyPath, name: str, *, at: str | None = None, owner: str | None = None
    ) -> ImageInfo:
        """Makes an image from a local directory, tar, `docker save` archive or OCI layout.

        A directory's or tar's root appears at the path `at`, or at "/". `owner`, as "UID" or "UID:GID",
        replaces the owner of its every file.
        """
        path = local_path("source", source)
        status = await asyncio.to_thread(inspect_source, path)
        if stat.S_ISDIR(status.st_mode):
            tar = Body(functools.partial(tar_pieces, path, xattrs=True))
        else:
            tar = Body(functools.partial(file_pieces, path, status.st_size), size=status.st_size)
        tar.from_disk, tar.content_type, tar.spent_when = True, "application/x-tar", "sent"
        parameters = query(("name", name), ("at", at), ("owner", owner))
        return await self._transport.call("POST", f"/v1/images{parameters}", image_info, tar)

    async def pull(
        self,
        name: str,
        *,
        platform: str | None = None,
        credentials: Logins | None = None,
        on_progress: OnProgress | None = None,
        force: bool = False,
    ) -> ImageInfo:
        """Fetches an image from its registry, unless the node has just that one.

        `credentials` are by the registry's HOST[:PORT]. Where there are none, the node uses its own.
        `force` fetches and stores every layer again, which repairs a shared store.
        """
        return await Puller(self._transport, platform, credentials, on_progress, force).pull(name)

    async def pull_many(
        self,
        names: Iterable[str],
        *,
        jobs: int = 4,
        platform: str | None = None,
        credentials: Logins | None = None,
        on_progress: OnProgress | None = None,
        force: bool = False,
    ) -> dict[str, ImageInfo | DSecError]:
        """Pulls `jobs` at a time and goes on past failures. Gives each name its image, or its error."""
        puller = Puller(self._transport, platform, credentials, on_progress, force)
        return await puller.pull_many(names, jobs)

    async def gc(self, *, dry_run: bool = False) -> Collected:
        """Removes the layers that no image or sandbox uses, from the node and its shared store."""
        target = f"/v1/gc{query(('dry_run', 'true' if dry_run else None))}"
        return await self._transport.call("POST", target, lambda reply: record(Collected, reply))

    async def cache(self) -> CacheInfo:
        """The counters of the node's cache, all 0 without a shared store."""
        return await self._transport.call("GET", "/v1/cache", lambda reply: record(CacheInfo, reply))

    async def list(self) -> builtins.list[ImageInfo]:
        """Every named image, sorted by name."""
        return await self._transport.call(
            "GET", "/v1/images", lambda reply: [image_info(image) for image in reply["images"]]
        )

    async def inspect(self, reference: str) -> ImageInfo:
        return await self._transport.call("GET", f"/v1/images/{segment('reference', reference)}", image_info)

    async def remove(self, reference: str) -> ImageInfo:
        """Removes the name. Sandboxes that use the image go on."""
        target = f"/v1/images/{segment('reference', reference)}"
        return await self._transport.call(
            "DELETE", target, image_info, Body(tuple, size=0, spent_when="begun")
        )
