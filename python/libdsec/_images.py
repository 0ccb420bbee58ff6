"""A node's images."""

import asyncio
import builtins
import functools
import stat

from ._arguments import AnyPath, local_path, query, segment
from ._body import Body
from ._pack import file_pieces, inspect_source, tar_pieces
from ._records import ImageInfo, image_info
from ._transport import Transport


class Images:
    """`client.images`. A reference is NAME[:TAG], or a digest."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def import_(
        self, source: AnyPath, name: str, *, at: str | None = None, owner: str | None = None
    ) -> ImageInfo:
        """Makes an image from a local directory or tar. Its root appears at the path `at`, or at "/".

        `owner`, as "UID" or "UID:GID", replaces the owner of every file.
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
