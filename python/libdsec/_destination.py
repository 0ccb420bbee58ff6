"""A local directory that a hostile tree is written into. Everything here blocks on the disk."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

# Names below the root. None is empty, "." or "..".
Parts: TypeAlias = tuple[bytes, ...]


def _open_directory(name: bytes, parent: int) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def write_new_file(
    parent: int | None, name: bytes, data: Iterable[memoryview], mode: int, mtime: int
) -> None:
    """Takes the place of what is there, so it never writes through a link. No half file is left."""
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=parent)
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(data)
            file.flush()
            os.fchmod(descriptor, mode)
            os.utime(descriptor, ns=(mtime, mtime))
    except BaseException:
        with suppress(OSError):
            os.unlink(name, dir_fd=parent)
        raise


class Destination:
    """Every name is opened from its parent's descriptor, and the kernel follows no link on the way.

    Times are in nanoseconds.
    """

    def __init__(self, path: bytes, mode: int, mtime: int) -> None:
        # Modes and times come last: a directory may be read-only, and each new name changes its time.
        self._made: dict[Parts, tuple[int, int]] = {}
        if not os.path.isdir(path):
            with suppress(FileNotFoundError):
                if stat.S_ISLNK(os.lstat(path).st_mode):
                    os.unlink(path)
            os.makedirs(path, 0o700)
            self._made[()] = (mode, mtime)
        self._path = os.path.realpath(path)
        self._root = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)

    def close(self) -> None:
        os.close(self._root)

    def add_directory(self, parts: Parts, mode: int, mtime: int) -> None:
        with self._directory(parts, (mode, mtime)):
            pass

    def add_file(self, parts: Parts, data: Iterable[memoryview], mode: int, mtime: int) -> None:
        with self._directory(parts[:-1]) as parent:
            write_new_file(parent, parts[-1], data, mode, mtime)

    def add_symlink(self, parts: Parts, target: bytes, mtime: int) -> None:
        with self._room_for(parts) as parent:
            os.symlink(target, parts[-1], dir_fd=parent)
            os.utime(parts[-1], ns=(mtime, mtime), dir_fd=parent, follow_symlinks=False)

    def add_hardlink(self, parts: Parts, target: Parts) -> None:
        with self._directory(target[:-1]) as source, self._room_for(parts) as parent:
            os.link(target[-1], parts[-1], src_dir_fd=source, dst_dir_fd=parent, follow_symlinks=False)

    def finish(self) -> None:
        for parts, (mode, mtime) in reversed(list(self._made.items())):
            with self._directory(parts) as directory:
                os.utime(directory, ns=(mtime, mtime))
                os.fchmod(directory, mode)

    @contextmanager
    def _room_for(self, parts: Parts) -> Iterator[int]:
        with self._directory(parts[:-1]) as parent:
            with suppress(FileNotFoundError):
                os.unlink(parts[-1], dir_fd=parent)
            yield parent

    @contextmanager
    def _directory(self, parts: Parts, attributes: tuple[int, int] | None = None) -> Iterator[int]:
        """Opens a directory, making what is missing. `attributes` are for the last part, if it is made."""
        descriptor = os.dup(self._root)
        real: Parts = ()
        try:
            for depth, name in enumerate(parts, 1):
                parent = descriptor
                descriptor, real = self._enter(
                    parent, (*real, name), attributes if depth == len(parts) else None
                )
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)

    def _enter(self, parent: int, parts: Parts, attributes: tuple[int, int] | None) -> tuple[int, Parts]:
        """Opens the last of `parts`, and says where it really is."""
        name = parts[-1]
        try:
            return _open_directory(name, parent), parts
        except OSError as error:
            if error.errno != errno.ENOENT:
                if not stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
                    raise
                if (inside := self._leads_inside(parts)) is not None:
                    return self._open_without_links(inside), inside
                os.unlink(name, dir_fd=parent)
        try:
            os.mkdir(name, 0o700 if attributes else 0o777, dir_fd=parent)
            if attributes:
                self._made[parts] = attributes
        except FileExistsError:
            pass  # Another download into the same place made it first.
        return _open_directory(name, parent), parts

    def _leads_inside(self, link: Parts) -> Parts | None:
        """Where a link leads, if that is a directory inside the root."""
        path = os.path.join(self._path, *link)
        # The kernel goes first, because it gives up on long chains of links and realpath does not.
        if not os.path.isdir(path):
            return None
        parts = tuple(os.path.relpath(os.path.realpath(path), self._path).split(b"/"))
        if b".." in parts:
            return None
        return () if parts == (b".",) else parts

    def _open_without_links(self, parts: Parts) -> int:
        descriptor = os.dup(self._root)
        for name in parts:
            parent = descriptor
            try:
                descriptor = _open_directory(name, parent)
            finally:
                os.close(parent)
        return descriptor
