"""A sandbox's files."""

import asyncio
import stat
from contextlib import suppress
from functools import partial

from ._arguments import (
    AnyPath,
    check_size,
    local_path,
    new_name,
    query,
)
from ._body import Body, Data, data_body
from ._destination import Made
from ._errors import DSecError, invalid_argument
from ._extract import LargeFile, SpecialFile
from ._loan import WORTH_A_LOAN, can_borrow, download_by_loan, upload_by_loan
from ._pack import file_pieces, inspect_source, tar_pieces
from ._receive import Incoming
from ._records import (
    FileInfo,
    record,
)
from ._transport import Transport

_MAX_READ = 1 << 30


class Files:
    """The calls of a `Sandbox` that read, write and copy files."""

    _transport: Transport
    _target: str

    async def read_file(
        self,
        path: AnyPath,
        *,
        user: str | None = None,
        max_size: int | None = _MAX_READ,
        key: str | None = None,
    ) -> bytes:
        """A regular file's bytes. One of more than `max_size` is refused."""
        check_size("max_size", max_size)
        target = self._at("file", path, user, max_size=max_size, key=key)

        async def attempt() -> bytes:
            async with self._transport.stream("GET", target) as frames:
                return await Incoming(frames).to_memory()

        return await self._transport.repeat(attempt)

    async def write_file(
        self,
        path: AnyPath,
        data: Data,
        *,
        user: str | None = None,
        mode: int | None = None,
        key: str | None = None,
    ) -> None:
        """Writes a regular file, and makes its parents. Without `mode` a new file gets 0o644."""
        await self._write(path, data_body("data", data), user, mode, key)

    async def upload(
        self, local: AnyPath, remote: AnyPath, *, user: str | None = None, key: str | None = None
    ) -> None:
        """Copies a file or a tree to exactly `remote`. The user owns what arrives."""
        source = local_path("local", local)
        status = await asyncio.to_thread(inspect_source, source)
        if stat.S_ISDIR(status.st_mode):
            tar = Body(
                partial(tar_pieces, source, xattrs=False), from_disk=True, content_type="application/x-tar"
            )
            await self._transport.send("PUT", self._at("tree", remote, user, key=key), tar)
            return
        size, mode = status.st_size, stat.S_IMODE(status.st_mode)
        if size > WORTH_A_LOAN and can_borrow(self._transport) and key is None:
            target = self._at("loan", remote, user, f"{mode:o}")
            if await upload_by_loan(self._transport, target, source, size):
                return
        await self._write(
            remote, Body(partial(file_pieces, source, size), size=size, from_disk=True), user, mode, key
        )

    async def download(
        self,
        remote: AnyPath,
        local: AnyPath,
        *,
        user: str | None = None,
        max_size: int | None = None,
        key: str | None = None,
    ) -> None:
        """Copies a file or a tree to exactly `local`, and writes nothing outside it.

        Setuid and setgid bits and special files are dropped. `max_size` bounds the bytes received.
        """
        check_size("max_size", max_size)
        destination = local_path("local", local)
        target = self._at("tree", remote, user, max_size=max_size, key=key)
        made: Made = {}

        async def attempt(largest_file: int | None = None) -> None:
            async with self._transport.stream("GET", target) as frames:
                await Incoming(frames).to_disk(destination, made, largest_file)

        with suppress(SpecialFile):
            try:
                return await self._transport.repeat(
                    partial(attempt, WORTH_A_LOAN if can_borrow(self._transport) and key is None else None)
                )
            except LargeFile as large:
                size, mode, mtime = large.size, large.mode, large.mtime
            # The node counts the tar's own bytes too, so near the limit it has the say.
            if max_size is None or size + WORTH_A_LOAN < max_size:
                loan = self._at("loan", remote, user)
                if await download_by_loan(self._transport, loan, destination, size, mode, mtime):
                    return None
            return await self._transport.repeat(attempt)
        # The node refuses to read such a file, and only it knows whose fault that is.
        await self.read_file(remote, user=user, max_size=0)
        raise DSecError("file_error", f"{remote!r} changed while it was read", "sandbox")

    async def list_dir(
        self, path: AnyPath, *, user: str | None = None, key: str | None = None
    ) -> list[FileInfo]:
        """A directory's entries, sorted by name."""
        return await self._transport.call(
            "GET",
            self._at("dir", path, user, key=key),
            lambda reply: [record(FileInfo, e) for e in reply["entries"]],
        )

    async def stat(self, path: AnyPath, *, user: str | None = None, key: str | None = None) -> FileInfo:
        """What lies at the path. A link is described, not followed."""
        target = self._at("stat", path, user, key=key)
        return await self._transport.call("GET", target, lambda reply: record(FileInfo, reply))

    async def make_dir(self, path: AnyPath, *, user: str | None = None, key: str | None = None) -> None:
        """Makes a directory and its parents, unless it is there."""
        await self._transport.send("PUT", self._at("dir", path, user, key=key))

    async def remove(
        self, path: AnyPath, *, recursive: bool = False, user: str | None = None, key: str | None = None
    ) -> None:
        """Removes a file, a link or an empty directory, if it is there. `recursive` takes a whole tree."""
        target = self._at("file", path, user, key=key) + ("&recursive=true" if recursive else "")
        await self._transport.send("DELETE", target)

    async def rename(
        self, path: AnyPath, to: AnyPath, *, user: str | None = None, key: str | None = None
    ) -> None:
        """As `os.replace`."""
        # Always with a key, since a repeat after a lost connection would find nothing to rename.
        parameters = query(("path", path), ("to", to), ("user", user), ("key", key or new_name()))
        await self._transport.send("POST", f"{self._target}/rename{parameters}")

    async def _write(
        self, path: AnyPath, body: Body, user: str | None, mode: int | None, key: str | None
    ) -> None:
        if mode is not None and not isinstance(mode, int):
            raise invalid_argument(f"mode must be a number such as 0o644, not {mode!r}")
        octal = None if mode is None else f"{mode:o}"
        await self._transport.send("PUT", self._at("file", path, user, octal, key=key), body)

    def _at(
        self,
        route: str,
        path: AnyPath,
        user: str | None,
        mode: str | None = None,
        max_size: int | None = None,
        key: str | None = None,
    ) -> str:
        size = None if max_size is None else str(max_size)
        parameters = query(("path", path), ("user", user), ("mode", mode), ("max_size", size), ("key", key))
        return f"{self._target}/{route}{parameters}"
