"""Unpacks a download. The tar describes a hostile sandbox, so tarfile only reads its headers."""

import errno
import os
import stat
import tarfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import IO, cast

from ._destination import Destination, Made, Parts, new_file
from ._errors import DSecError, local_file, os_error

_MAX_PATH_BYTES = 4095
_MAX_HEADER_BYTES = 1 << 20
_MAX_SECONDS = 2**33


class SpecialFile(Exception):
    """What was asked for is neither a regular file nor a directory."""


class LargeFile(Exception):
    """What was asked for is a regular file that the caller would rather not stream."""

    def __init__(self, size: int, mode: int, mtime: int) -> None:
        self.size, self.mode, self.mtime = size, mode, mtime


def _invalid(reason: str) -> DSecError:
    return DSecError("invalid_archive", f"the download was refused: {reason}", "sandbox")


class _Stream:
    """As much of a file as tarfile needs, over pieces that arrive in order."""

    def __init__(self, receive: Callable[[], list[memoryview]]) -> None:
        self._receive = receive
        self._pieces: deque[memoryview] = deque()
        self._position = 0
        self.header_bytes = 0  # Of the member at hand. Newer Pythons read a long header in parts.

    def take(self, size: int) -> Iterator[memoryview]:
        while size > 0:
            if not self._pieces:
                self._pieces.extend(self._receive())
                if not self._pieces:
                    raise _invalid("the tar is truncated")
            piece = self._pieces.popleft()
            if len(piece) > size:
                self._pieces.appendleft(piece[size:])
                piece = piece[:size]
            size -= len(piece)
            self._position += len(piece)
            yield piece

    def read(self, size: int) -> bytes:
        self.header_bytes += size
        if self.header_bytes > _MAX_HEADER_BYTES:
            raise _invalid(f"a header is longer than {_MAX_HEADER_BYTES} bytes")
        return b"".join(self.take(size))

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise _invalid("a member has a negative size")
        deque(self.take(position - self._position), maxlen=0)

    def finish(self) -> None:
        """An error can follow the tar's last byte."""
        while self._receive():
            pass


def extract(
    receive: Callable[[], list[memoryview]], path: bytes, made: Made, largest_file: int | None = None
) -> None:
    """Writes the file or tree to `path`. `receive` gives the next pieces of the tar, and none at its end."""
    stream = _Stream(receive)
    members = _members(stream)
    if (first := next(members, None)) is None:
        raise _invalid("the tar is empty")
    with local_file("write", path):
        if first.isdir() and not _parts(first.name):
            _extract_tree(stream, first, members, path, made)
        else:
            _extract_file(stream, first, path, largest_file)


def _members(stream: _Stream) -> Iterator[tarfile.TarInfo]:
    try:
        tar = tarfile.TarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8", errors="surrogateescape")
        while (member := tar.next()) is not None:
            if member.issparse() or member.size < 0:
                raise _invalid(f"{member.name!r} is sparse or has a negative size")
            # tarfile remembers every member, and a tree may have millions.
            vars(tar)["members"].clear()
            stream.header_bytes = 0
            yield member
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise _invalid(f"the tar is damaged: {error}") from error


def _extract_file(stream: _Stream, member: tarfile.TarInfo, path: bytes, largest: int | None) -> None:
    if not member.isreg():
        raise SpecialFile
    with suppress(FileNotFoundError):
        kind = stat.S_IFMT(os.lstat(path).st_mode)
        if kind not in (stat.S_IFREG, stat.S_IFLNK):
            # Taking the place of /dev/null would harm the whole machine.
            raise os_error(errno.EISDIR if kind == stat.S_IFDIR else errno.EEXIST)
    os.makedirs(os.path.dirname(path) or b".", exist_ok=True)
    if largest is not None and member.size > largest:
        raise LargeFile(member.size, _mode(member), _mtime(member))
    with new_file(None, path, _mode(member), _mtime(member)) as file:
        file.writelines(stream.take(member.size))
        stream.finish()


def _extract_tree(
    stream: _Stream, root: tarfile.TarInfo, members: Iterator[tarfile.TarInfo], path: bytes, made: Made
) -> None:
    dropped: set[Parts] = set()
    with closing(Destination(path, _mode(root), _mtime(root), made)) as destination:
        for member in members:
            parts = _parts(member.name)
            target = _parts(member.linkname) if member.islnk() else None
            if not parts or target == ():
                raise _invalid(f"{member.name!r} names the root again")
            with local_file("write", os.path.join(path, *parts)):
                if member.isdir():
                    destination.add_directory(parts, _mode(member), _mtime(member))
                elif member.isreg():
                    destination.add_file(parts, stream.take(member.size), _mode(member), _mtime(member))
                elif member.issym():
                    destination.add_symlink(parts, _raw(member.linkname), _mtime(member))
                elif target and target not in dropped:
                    destination.add_hardlink(parts, target)
                else:
                    dropped.add(parts)
        stream.finish()
        destination.finish()


def _raw(name: str) -> bytes:
    raw = name.encode("utf-8", "surrogateescape")
    if b"\0" in raw or len(raw) > _MAX_PATH_BYTES + len("./"):
        raise _invalid(f"{name[:200]!r} holds a NUL or is longer than {_MAX_PATH_BYTES} bytes")
    return raw


def _parts(name: str) -> Parts:
    parts = tuple(part for part in _raw(name).split(b"/") if part not in (b"", b"."))
    if b".." in parts:
        raise _invalid(f"{name!r} leads out of the destination")
    return parts


def _mode(member: tarfile.TarInfo) -> int:
    return stat.S_IMODE(member.mode) & ~(stat.S_ISUID | stat.S_ISGID)


def _mtime(member: tarfile.TarInfo) -> int:
    # tarfile's own float would lose nanoseconds.
    whole, _, fraction = member.pax_headers.get("mtime", str(member.mtime)).partition(".")
    try:
        return max(-_MAX_SECONDS, min(int(whole), _MAX_SECONDS)) * 10**9 + int(fraction[:9].ljust(9, "0"))
    except ValueError:
        raise _invalid(f"{member.name!r} has a damaged time") from None
