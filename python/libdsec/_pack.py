"""Local files and trees as streams of pieces. Everything here blocks on the disk."""

import base64
import errno
import os
import stat
import tarfile
from collections.abc import Iterator
from urllib.parse import quote

from ._body import PIECE_BYTES
from ._errors import DSecError, local_file
from ._ignored import Ignored

_TAR_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
    stat.S_IFCHR: tarfile.CHRTYPE,
    stat.S_IFBLK: tarfile.BLKTYPE,
}


def inspect_source(path: bytes) -> os.stat_result:
    """The status of the regular file or directory that `path` leads to."""
    with local_file("read", path):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EINVAL, "it is neither a regular file nor a directory")
        return status


def file_pieces(path: bytes, size: int, *, follow_link: bool = True) -> Iterator[bytes]:
    """Exactly `size` bytes, because that many were announced."""

    def opener(name: str, flags: int) -> int:
        # A FIFO or a link may have taken the file's place since it was seen.
        return os.open(name, flags | os.O_NONBLOCK | (0 if follow_link else os.O_NOFOLLOW))

    with local_file("read", path), open(path, "rb", buffering=0, opener=opener) as file:
        while size:
            if not (piece := file.read(min(size, PIECE_BYTES))):
                raise DSecError("file_error", f"{os.fsdecode(path)!r} shrank while it was read", "request")
            size -= len(piece)
            yield piece


def tar_pieces(root: bytes, *, xattrs: bool, ignored: Ignored | None = None) -> Iterator[bytes]:
    """A pax tar of a directory, parents first and sorted by name. No link below `root` is followed."""
    batch: list[bytes] = []
    size = 0
    for piece in _tar(root, xattrs, ignored):
        # Each piece costs a trip to a thread and a write, so small ones travel together.
        if batch and size + len(piece) > PIECE_BYTES:
            yield b"".join(batch)
            batch, size = [], 0
        batch.append(piece)
        size += len(piece)
    yield b"".join(batch)


def _tar(root: bytes, xattrs: bool, ignored: Ignored | None) -> Iterator[bytes]:
    first_names: dict[tuple[int, int], str] = {}
    for name, path, status in _walk(root, ignored):
        with local_file("read", path):
            member = _member(name, path, status)
            if status.st_nlink > 1 and not member.isdir():
                first = first_names.setdefault((status.st_dev, status.st_ino), member.name)
                if first != member.name:
                    member.type, member.linkname, member.size = tarfile.LNKTYPE, first, 0
            if xattrs:
                member.pax_headers = {**member.pax_headers, **_xattr_records(path)}
        yield member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        if member.size:
            yield from file_pieces(path, member.size, follow_link=False)
            yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _walk(root: bytes, ignored: Ignored | None) -> Iterator[tuple[bytes, bytes, os.stat_result]]:
    # The path "root/." follows a root that is a link.
    pending = [b"."]
    while pending:
        name = pending.pop()
        path = os.path.join(root, name.removeprefix(b"./"))
        is_ignored = ignored is not None and ignored.covers(name)
        if is_ignored and ignored is not None and not ignored.may_spare_below(name):
            continue
        with local_file("read", path):
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                pending += (name + b"/" + child for child in sorted(os.listdir(path), reverse=True))
        if stat.S_IFMT(status.st_mode) in _TAR_TYPES and not is_ignored:
            yield name, path, status


def _member(name: bytes, path: bytes, status: os.stat_result) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name.decode("utf-8", "surrogateescape"))
    member.type = _TAR_TYPES[stat.S_IFMT(status.st_mode)]
    member.mode = stat.S_IMODE(status.st_mode)
    member.uid, member.gid = status.st_uid, status.st_gid
    # tarfile's own float would lose nanoseconds.
    seconds, nanoseconds = divmod(status.st_mtime_ns, 10**9)
    member.pax_headers = {"mtime": f"{seconds}.{nanoseconds:09}"}
    if member.isreg():
        member.size = status.st_size
    elif member.issym():
        member.linkname = os.readlink(path).decode("utf-8", "surrogateescape")
    elif member.ischr() or member.isblk():
        member.devmajor, member.devminor = os.major(status.st_rdev), os.minor(status.st_rdev)
    return member


def _xattr_records(path: bytes) -> dict[str, str]:
    """In libarchive's form, which can hold any name and value. Python reads xattrs on Linux only."""
    try:
        names = os.listxattr(path, follow_symlinks=False) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return {
        "LIBARCHIVE.xattr." + quote(os.fsencode(name)): base64.b64encode(
            os.getxattr(path, name, follow_symlinks=False)
        ).decode()
        for name in names
    }
