"""A node's images."""

import asyncio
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
            pieces, size = tar_pieces(path, xattrs=True), None
        else:
            pieces, size = file_pieces(path, status.st_size), status.st_size
        tar = Body(pieces, size=size, from_disk=True, content_type="application/x-tar")
        parameters = query(("name", name), ("at", at), ("owner", owner))
        return await self._transport.call("POST", f"/v1/images{parameters}", image_info, tar)

    async def list(self) -> list[ImageInfo]:
        """Every named image, sorted by name."""
        return await self._transport.call(
            "GET", "/v1/images", lambda reply: [image_info(image) for image in reply["images"]]
        )

    async def inspect(self, reference: str) -> ImageInfo:
        return await self._transport.call("GET", f"/v1/images/{segment('reference', reference)}", image_info)

    async def remove(self, reference: str) -> ImageInfo:
        """Removes the name. Sandboxes that use the image go on."""
        return await self._transport.call(
            "DELETE", f"/v1/images/{segment('reference', reference)}", image_info
        )
