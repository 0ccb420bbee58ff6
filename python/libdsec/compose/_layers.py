"""A mount as an image that lies over the service's own, and hides what that has at the target."""

import asyncio
import logging
import posixpath
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from .._client import DSecClient
from .._errors import DSecError, local_file
from .._records import ImageInfo
from ._service import Mount

_log = logging.getLogger(__package__)


async def import_mount(client: DSecClient, mount: Mount, name: str, where: str) -> ImageInfo:
    if mount.kind == "bind":
        source = Path(mount.source or "")
        if not source.is_dir() and not source.is_file():
            message = f"dsec can't honour {where}: it copies {source}, which is no file or directory"
            raise DSecError("unsupported", message, "request")
        if not mount.read_only:
            _log.warning("%s: %s is copied, and what the service writes there won't come back", where, source)
    with tempfile.NamedTemporaryFile(suffix=".tar") as file:
        await asyncio.to_thread(_pack, mount, file)
        return await client.images.import_(file.name, name, at=posixpath.dirname(mount.target))


def _pack(mount: Mount, file: IO[bytes]) -> None:
    top = posixpath.basename(mount.target)
    with local_file("copy", mount.source or mount.target), tarfile.open(fileobj=file, mode="w") as tar:
        if mount.source:
            tar.add(mount.source, top)
        else:
            empty = tarfile.TarInfo(top)
            empty.type, empty.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(empty)
        if tar.getmember(top).isdir():
            tar.addfile(tarfile.TarInfo(f"{top}/.wh..wh..opq"))
    file.flush()
