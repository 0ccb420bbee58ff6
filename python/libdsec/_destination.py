"""A local directory that a hostile tree is written into. Everything here blocks on the disk."""

import operator
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import BinaryIO, TypeAlias

# Names below the root. None is empty, "." or "..".
Parts: TypeAlias = tuple[bytes, ...]

# The directories that a download has made, in all its attempts, with the mode and time that each is to get.
Made: TypeAlias = dict[Parts, tuple[int, int]]


@contextmanager
def new_file(parent: int | None, name: bytes, mode: int, mtime: int) -> Iterator[BinaryIO]:
    """Takes the place of what is there once it is whole, so it never writes through a link."""
    partial = os.path.join(os.path.dirname(name), b".dsec-" + secrets.token_hex(8).encode())
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fchmod(descriptor, mode)
            os.utime(descriptor, ns=(mtime, mtime))
        os.replace(partial, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial, dir_fd=parent)
        raise


class Destination:
    """Every name is opened from its parent's descriptor, and the kernel follows no link on the way.

    Times are in nanoseconds.
    """

    def __init__(self, path: bytes, mode: int, mtime: int, made: Made) -> None:
        # Modes and times come last: a directory may be read-only, and each new name changes its time.
        self._made = made
        if not os.path.isdir(path):
            with suppress(FileNotFoundError):
                if stat.S_ISLNK(os.lstat(path).st_mode):
                    os.unlink(path)
            os.makedirs(path, 0o700)
            self._made[()] = (mode, mtime)
        self._path = os.path.realpath(path)
        # One open directory, moved from member to member, so that depth costs no time or descriptors.
        self._here = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY)
        self._real_parts: list[bytes] = []

    def close(self) -> None:
        os.close(self._here)

    def add_directory(self, parts: Parts, mode: int, mtime: int) -> None:
        self._go_to(parts[:-1])
        self._enter(parts[-1], (mode, mtime))

    def add_file(self, parts: Parts, data: Iterable[memoryview], mode: int, mtime: int) -> None:
        self._go_to(parts[:-1])
        with new_file(self._here, parts[-1], mode, mtime) as file:
            file.writelines(data)

    def add_symlink(self, parts: Parts, target: bytes, mtime: int) -> None:
        self._make_room(parts)
        os.symlink(target, parts[-1], dir_fd=self._here)
        os.utime(parts[-1], ns=(mtime, mtime), dir_fd=self._here, follow_symlinks=False)

    def add_hardlink(self, parts: Parts, target: Parts) -> None:
        with self._held(target[:-1]) as source:
            self._make_room(parts)
            os.link(target[-1], parts[-1], src_dir_fd=source, dst_dir_fd=self._here, follow_symlinks=False)

    def finish(self) -> None:
        for parts, (mode, mtime) in reversed(list(self._made.items())):
            with self._held(parts) as directory:
                self._go_to(parts[:-1])  # The new mode may bar the way out.
                os.utime(directory, ns=(mtime, mtime))
                os.fchmod(directory, mode)

    @contextmanager
    def _held(self, parts: Parts) -> Iterator[int]:
        self._go_to(parts)
        directory = os.dup(self._here)
        try:
            yield directory
        finally:
            os.close(directory)

    def _make_room(self, parts: Parts) -> None:
        self._go_to(parts[:-1])
        with suppress(FileNotFoundError):
            os.unlink(parts[-1], dir_fd=self._here)

    def _go_to(self, parts: Parts) -> None:
        """Makes the directories that are missing on the way."""
        shared = sum(takewhile(bool, map(operator.eq, self._real_parts, parts)))
        while len(self._real_parts) > shared:
            self._step(b"..")
            self._real_parts.pop()
        for name in parts[shared:]:
            self._enter(name)

    def _enter(self, name: bytes, mode_and_mtime: tuple[int, int] | None = None) -> None:
        parts = (*self._real_parts, name)
        with suppress(FileNotFoundError):
            if stat.S_ISLNK(os.lstat(name, dir_fd=self._here).st_mode):
                if (inside := self._leads_inside(parts)) is not None:
                    self._go_to(inside)
                    return
                os.unlink(name, dir_fd=self._here)
        with suppress(FileExistsError):
            os.mkdir(name, 0o700 if mode_and_mtime else 0o777, dir_fd=self._here)
            if mode_and_mtime:
                self._made[parts] = mode_and_mtime
        self._step(name)
        self._real_parts.append(name)

    def _step(self, name: bytes) -> None:
        left = self._here
        self._here = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=left)
        os.close(left)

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
