"""A handle to one sandbox: its commands, its files and its end."""

import asyncio
import io
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import TracebackType

from ._arguments import AnyPath, check_size, encode_fields, local_path, query, segment
from ._body import Body, Data, data_body
from ._errors import DSecError, invalid_argument, unavailable
from ._extract import SpecialFile
from ._frames import DATA, STDERR
from ._pack import file_pieces, inspect_source, tar_pieces
from ._receive import Incoming
from ._records import FileInfo, Result, SandboxInfo, record, sandbox_info
from ._transport import Transport

_MAX_OUTPUT = 16 << 20
_MAX_READ = 1 << 30
_STOP_GRACE_SECONDS = 30.0


class Sandbox:
    """Comes from `run_container` or `attach`. Leaving its `async with` block stops the sandbox.

    A relative path starts at the sandbox's `workdir`. `user` is USER[:GROUP], by name or number.
    """

    def __init__(self, transport: Transport, id: str) -> None:
        self._transport = transport
        self._id = id
        self._target = f"/v1/sandboxes/{segment('id', id)}"

    @property
    def id(self) -> str:
        return self._id

    def __repr__(self) -> str:
        return f"<Sandbox {self._id}>"

    async def info(self) -> SandboxInfo:
        """Works after the end too, and does not count as activity."""
        return await self._transport.call("GET", self._target, sandbox_info)

    async def run_shell(
        self,
        command: str,
        *,
        timeout: float | None = None,
        stdin: Data | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        max_output: int | None = _MAX_OUTPUT,
        key: str | None = None,
    ) -> Result:
        """Runs a command in a fresh bash, or sh where there is none. Cancelling the call kills it.

        After `timeout` seconds it is killed with all that it started. The first `max_output` bytes of
        stdout, and of stderr, are kept; `None` keeps everything.
        """
        return await self._run(
            stdin,
            command=command,
            timeout=timeout,
            env=env,
            cwd=cwd,
            user=user,
            max_output=max_output,
            key=key,
        )

    async def exec(
        self,
        argv: Sequence[str],
        *,
        timeout: float | None = None,
        stdin: Data | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        max_output: int | None = _MAX_OUTPUT,
        key: str | None = None,
    ) -> Result:
        """`run_shell` without a shell."""
        return await self._run(
            stdin, argv=argv, timeout=timeout, env=env, cwd=cwd, user=user, max_output=max_output, key=key
        )

    async def read_file(
        self, path: AnyPath, *, user: str | None = None, max_size: int | None = _MAX_READ
    ) -> bytes:
        """A regular file's bytes. One of more than `max_size` is refused."""
        check_size("max_size", max_size)
        async with self._transport.stream("GET", self._at("file", path, user, max_size=max_size)) as frames:
            return await Incoming(frames).to_memory()

    async def write_file(
        self, path: AnyPath, data: Data, *, user: str | None = None, mode: int | None = None
    ) -> None:
        """Writes a regular file, and makes its parents. Without `mode` a new file gets 0o644."""
        await self._write(path, data_body("data", data), user, mode)

    async def upload(self, local: AnyPath, remote: AnyPath, *, user: str | None = None) -> None:
        """Copies a file or a tree to exactly `remote`. The user owns what arrives."""
        source = local_path("local", local)
        status = await asyncio.to_thread(inspect_source, source)
        if stat.S_ISDIR(status.st_mode):
            tar = Body(tar_pieces(source, xattrs=False), from_disk=True, content_type="application/x-tar")
            await self._transport.put(self._at("tree", remote, user), tar)
        else:
            content = Body(file_pieces(source, status.st_size), size=status.st_size, from_disk=True)
            await self._write(remote, content, user, stat.S_IMODE(status.st_mode))

    async def download(
        self, remote: AnyPath, local: AnyPath, *, user: str | None = None, max_size: int | None = None
    ) -> None:
        """Copies a file or a tree to exactly `local`, and writes nothing outside it.

        Setuid and setgid bits and special files are dropped. `max_size` bounds the bytes received.
        """
        check_size("max_size", max_size)
        destination = local_path("local", local)
        with suppress(SpecialFile):
            async with self._transport.stream(
                "GET", self._at("tree", remote, user, max_size=max_size)
            ) as frames:
                return await Incoming(frames).to_disk(destination)
        # The node refuses to read such a file, and only it knows whose fault that is.
        await self.read_file(remote, user=user, max_size=0)
        raise DSecError("file_error", f"{remote!r} changed while it was read", "sandbox")

    async def list_dir(self, path: AnyPath, *, user: str | None = None) -> list[FileInfo]:
        """A directory's entries, sorted by name."""
        return await self._transport.call(
            "GET", self._at("dir", path, user), lambda reply: [record(FileInfo, e) for e in reply["entries"]]
        )

    async def stat(self, path: AnyPath, *, user: str | None = None) -> FileInfo:
        """What lies at the path. A link is described, not followed."""
        target = self._at("stat", path, user)
        return await self._transport.call("GET", target, lambda reply: record(FileInfo, reply))

    async def stop(self) -> SandboxInfo:
        """Ends the sandbox and removes its disk. Succeeds if it has already ended."""
        return await self._transport.call("DELETE", self._target, sandbox_info)

    async def __aenter__(self) -> "Sandbox":
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self.stop()
        except asyncio.CancelledError:
            await self._stop_despite_cancellation()
            raise
        except DSecError:
            # The block's own error is the one that tells how the rollout ended.
            if error is None:
                raise

    async def _stop_despite_cancellation(self) -> None:
        stopping = asyncio.ensure_future(asyncio.wait_for(self.stop(), _STOP_GRACE_SECONDS))
        while not stopping.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([stopping])
        with suppress(DSecError, asyncio.TimeoutError):
            stopping.result()

    async def _run(self, stdin: Data | None, **command: object) -> Result:
        body = data_body("stdin", b"" if stdin is None else stdin, head=encode_fields(command) + b"\n")
        output = {DATA: io.BytesIO(), STDERR: io.BytesIO()}
        async with self._transport.stream("POST", f"{self._target}/exec/stream", body) as frames:
            while pieces := await frames.read():
                for kind, piece in pieces:
                    output[kind].write(piece)
        stdout, stderr = output[DATA].getvalue(), output[STDERR].getvalue()
        try:
            return record(Result, frames.end or {}, stdout_bytes=stdout, stderr_bytes=stderr)
        except KeyError as error:
            raise unavailable(f"the node's account of the command lacks {error}") from None

    async def _write(self, path: AnyPath, body: Body, user: str | None, mode: int | None) -> None:
        if mode is not None and not isinstance(mode, int):
            raise invalid_argument(f"mode must be a number such as 0o644, not {mode!r}")
        octal = None if mode is None else f"{mode:o}"
        await self._transport.put(self._at("file", path, user, octal), body)

    def _at(
        self,
        route: str,
        path: AnyPath,
        user: str | None,
        mode: str | None = None,
        max_size: int | None = None,
    ) -> str:
        size = None if max_size is None else str(max_size)
        parameters = query(("path", path), ("user", user), ("mode", mode), ("max_size", size))
        return f"{self._target}/{route}{parameters}"
