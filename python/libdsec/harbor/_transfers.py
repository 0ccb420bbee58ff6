"""Files in and out as `docker cp` moves them, which is what Harbor expects."""

import errno
import os
import posixpath
from pathlib import Path

from .._errors import DSecError
from .._sandbox import Sandbox

ROOT = "0:0"


async def upload_file(sandbox: Sandbox, source: Path, target: str) -> None:
    if target.endswith("/") or await _is_directory(sandbox, target):
        target = posixpath.join(target, source.name)
    await sandbox.upload(source, target, user=ROOT)


async def download_file(sandbox: Sandbox, source: str, target: Path) -> None:
    await _download(sandbox, source, target / posixpath.basename(source) if target.is_dir() else target)


async def download_directory(sandbox: Sandbox, source: str, target: Path) -> None:
    await _download(sandbox, posixpath.join(source, "."), target)


async def _download(sandbox: Sandbox, source: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    hosts_own = _links_out_of(target)
    try:
        await sandbox.download(source, target, user=ROOT)
    finally:
        # Harbor reads what arrives, so such a link would show it, or have it overwrite, any file here.
        while arrived := _links_out_of(target) - hosts_own:
            for path, _ in arrived:
                path.unlink()


def _links_out_of(top: Path) -> set[tuple[Path, Path]]:
    """Each with its text."""
    inside = top.resolve()
    paths = (
        Path(parent, name) for parent, directories, files in os.walk(top) for name in directories + files
    )
    links = (path for path in paths if path.is_symlink())
    return {
        (link, link.readlink()) for link in links if not Path(os.path.realpath(link)).is_relative_to(inside)
    }


async def _is_directory(sandbox: Sandbox, path: str) -> bool:
    try:
        return (await sandbox.stat(posixpath.join(path, "."), user=ROOT)).type == "directory"
    except DSecError as error:
        if error.code != "file_error" or error.errno not in (errno.ENOENT, errno.ENOTDIR):
            raise
        return False
