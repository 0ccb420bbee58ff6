"""A handle to one sandbox: its commands, processes, ports and files, and its end."""

import asyncio
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from yarl import URL

from . import _web, _websocket
from ._arguments import (
    AnyPath,
    check_port,
    check_seconds,
    check_size,
    command_field,
    encode_fields,
    local_path,
    new_name,
    query,
    segment,
)
from ._body import Body, Data, data_body, json_body
from ._closing import Closing
from ._commands import MAX_OUTPUT, run_command, start_process
from ._destination import Made
from ._errors import DSecError, invalid_argument
from ._extract import LargeFile, SpecialFile
from ._forward import Forward, listen
from ._loan import WORTH_A_LOAN, can_borrow, download_by_loan, upload_by_loan
from ._log import Entries, Log, Replay, as_lines, fetch_log, replay
from ._pack import file_pieces, inspect_source, tar_pieces
from ._process import Process, command_fields
from ._receive import Incoming
from ._records import (
    AuditEvent,
    FileInfo,
    NetworkRefusal,
    PackedName,
    ProcessInfo,
    Result,
    SandboxInfo,
    Verdict,
    packed_name,
    process_info,
    record,
    sandbox_info,
    verdict,
)
from ._screen import Screen
from ._shell import Shell
from ._transport import Transport
from ._tunnel import wait_for_server
from ._turns import Turns
from ._web import Content, Headers, Params, Response, StreamedResponse
from ._websocket import WebSocket

_MAX_READ = 1 << 30


class Sandbox(Closing, Screen):
    """Comes from `run_container`, its kin, or `attach`. Leaving its `async with` block stops it.

    A call with a `key` runs once, whoever repeats it and when: the repeat gets the first one's result.

    A relative path starts at the sandbox's `workdir`. `user` is USER[:GROUP], by name or number.
    """

    def __init__(self, transport: Transport, id: str) -> None:
        self._transport = transport
        self._id = id
        self._target = f"/v1/sandboxes/{segment('id', id)}"
        self._input_turns = Turns()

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
        max_output: int | None = MAX_OUTPUT,
        key: str | None = None,
    ) -> Result:
        """Runs a command in a fresh bash, or sh where there is none. Without a `key`, cancelling kills it.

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
        max_output: int | None = MAX_OUTPUT,
        key: str | None = None,
    ) -> Result:
        """`run_shell` without a shell."""
        return await self._run(
            stdin, argv=argv, timeout=timeout, env=env, cwd=cwd, user=user, max_output=max_output, key=key
        )

    async def open_shell(
        self,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        key: str | None = None,
    ) -> Shell:
        """Starts a bash, or sh where there is none, that is kept between commands."""
        id = await start_process(
            self._transport, self._target, "shells", env=env, cwd=cwd, user=user, key=key
        )
        return Shell(self._transport, self._target, id)

    async def attach_shell(self, id: str) -> Shell:
        """A handle to a shell that any process opened."""
        if (await Process(self._transport, self._target, id).info()).kind != "shell":
            raise invalid_argument(f"the process {id} is not a kept shell; use attach_process")
        return Shell(self._transport, self._target, id)

    async def spawn(
        self,
        command: str | Sequence[str] | None = None,
        *,
        tty: bool = False,
        rows: int | None = None,
        columns: int | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        timeout: float | None = None,
        key: str | None = None,
    ) -> Process:
        """Starts a process that goes on without its caller, with stdin open.

        Text is for a shell, and a sequence is an argv. With `tty` it has a terminal, 24 by 80 by default,
        and `None` is an interactive shell. After `timeout` seconds it is killed with all that it started.
        """
        fields = command_fields(command, tty) | {"rows": rows, "columns": columns, "timeout": timeout}
        id = await start_process(
            self._transport, self._target, "processes", env=env, cwd=cwd, user=user, key=key, **fields
        )
        return Process(self._transport, self._target, id)

    async def attach_process(self, id: str) -> Process:
        """A handle to a process that any client started."""
        process = Process(self._transport, self._target, id)
        await process.info()
        return process

    async def processes(self) -> list[ProcessInfo]:
        """Spawned processes, kept shells and commands in progress, oldest first."""
        return await self._transport.call(
            "GET", f"{self._target}/processes", lambda reply: [process_info(p) for p in reply["processes"]]
        )

    async def wait_for_port(self, port: int, *, timeout: float | None = 60) -> None:
        """Returns once a server accepts a connection. After `timeout` seconds it raises `port_closed`."""
        check_seconds("timeout", timeout)
        await wait_for_server(self._transport, self._at_port(port, "tunnel"), timeout)

    async def request(
        self,
        port: int,
        method: str,
        path: str,
        *,
        headers: Headers | None = None,
        params: Params | None = None,
        body: Content | None = None,
        json: object = None,
        timeout: float | None = None,
        max_size: int | None = _web.MAX_RESPONSE,
        key: str | None = None,
    ) -> Response:
        """Makes one HTTP request to a server on the sandbox's loopback, and follows no redirect.

        The server may take `timeout` seconds in all, and send a body of `max_size` bytes.
        """
        check_size("max_size", max_size)
        request = _web.port_request(method, path, headers, params, body, json, timeout)
        if key is not None:
            request.spent_when = "never"
        response = await _web.begin(
            self._transport, self._at_port(port, "request") + query(("key", key)), request
        )
        return await _web.read_whole(response, max_size)

    async def request_stream(
        self,
        port: int,
        method: str,
        path: str,
        *,
        headers: Headers | None = None,
        params: Params | None = None,
        body: Content | None = None,
        json: object = None,
        timeout: float | None = None,
    ) -> StreamedResponse:
        """`request` that returns once the headers have come, as server-sent events need."""
        request = _web.port_request(method, path, headers, params, body, json, timeout)
        return await _web.begin(self._transport, self._at_port(port, "request"), request)

    async def forward(self, port: int, local_port: int = 0, *, host: str = "127.0.0.1") -> Forward:
        """Listens on this machine, by default on a free port, and relays each connection to `port` inside."""
        target = self._at_port(port, "tunnel")
        check_port("local_port", local_port, lowest=0)
        await self._transport.repeat(self._check_alive)
        return Forward(self._transport, target, await listen(host, local_port))

    async def websocket(
        self,
        port: int,
        path: str = "/",
        *,
        headers: Headers | None = None,
        params: Params | None = None,
        protocols: Sequence[str] = (),
        timeout: float | None = None,
    ) -> WebSocket:
        """Opens a WebSocket to a server on the sandbox's loopback, which has `timeout` seconds to accept."""
        check_seconds("timeout", timeout)
        target = self._at_port(port, "tunnel")
        url = URL(f"http://localhost:{port}{_web.request_target(path, params)}", encoded=True)
        fields = _web.pairs_of("headers", headers)
        offered = [protocols] if isinstance(protocols, str) else protocols
        return await _websocket.connect(
            self._transport, self._target, target, url, fields, offered, timeout, self._check_server
        )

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

    async def set_network_rules(self, rules: Mapping[str, bool], *, key: str | None = None) -> SandboxInfo:
        """Replaces its rules, and cuts the connections that these don't allow. A pause goes on.

        After an error the old rules stay.
        """
        body = json_body(encode_fields({"network_rules": rules}))
        return await self._transport.call("PUT", self._keyed("network/rules", key), sandbox_info, body)

    async def network_refusals(self) -> list[NetworkRefusal]:
        """What it tried and did not reach since it first had rules, oldest first. It may have ended."""
        return await self._transport.call(
            "GET",
            f"{self._target}/network/refusals",
            lambda reply: [record(NetworkRefusal, each) for each in reply["refusals"]],
        )

    async def pause(self) -> SandboxInfo:
        """Freezes its processes and their timeouts, and pushes its memory to swap.

        Any command or file call resumes it first.
        """
        return await self._transport.call("POST", f"{self._target}/pause", sandbox_info)

    async def resume(self) -> SandboxInfo:
        """Succeeds if it is not paused."""
        return await self._transport.call("POST", f"{self._target}/resume", sandbox_info)

    async def fork(
        self,
        n: int = 1,
        *,
        job: str | None = None,
        labels: Mapping[str, str] | None = None,
        timeout: float | None = None,
        key: str | None = None,
    ) -> list["Sandbox"]:
        """Starts `n` sandboxes, or none, with this one's settings and its disk as it is now.

        Processes are copied only for a VM. `labels` lie over this one's. The same `key` gives the same forks.
        """
        key = new_name() if key is None else key
        body = json_body(
            encode_fields({"count": n, "job": job, "labels": labels, "timeout": timeout, "key": key})
        )

        def handles(reply: dict[str, Any]) -> list[Sandbox]:
            return [Sandbox(self._transport, each["id"]) for each in reply["sandboxes"]]

        return await self._transport.call("POST", f"{self._target}/fork", handles, body)

    async def pack_diff(
        self,
        name: str,
        *,
        exclude: Sequence[AnyPath] | None = None,
        keep: Sequence[AnyPath] | None = None,
        env: Mapping[str, str] | None = None,
        memory: bool | None = None,
        key: str | None = None,
    ) -> PackedName:
        """Makes an image of the disk as it is now. It serves as a base, or as a workspace over another base.

        Changes under `exclude` are left out, and so is build residue unless it is under `keep`. Both are
        patterns such as "/repo/build" or "**/*.log". The name that is returned has `left_out`.

        A full VM is saved whole and running, or with `memory=False` as a disk to boot.
        """
        body = json_body(
            encode_fields({"name": name, "exclude": exclude, "keep": keep, "env": env, "memory": memory})
        )
        return await self._transport.call("POST", self._keyed("pack", key), packed_name, body)

    async def verify(
        self,
        command: str | Sequence[str],
        *,
        tests: str | None = None,
        keep: Sequence[AnyPath] | None = None,
        network_rules: Mapping[str, bool] | None = None,
        fetch: Sequence[AnyPath] | None = None,
        drop_steering: bool = False,
        steering: Sequence[AnyPath] | None = None,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        max_output: int | None = None,
        max_files: int | None = None,
        max_size: int | None = None,
        key: str | None = None,
    ) -> Verdict:
        """Grades in a new sandbox: this one's images, its changes under `keep`, and the image `tests` on top.

        Text is for a shell, and a sequence is an argv. `keep` is the workdir by default. Changes to files
        that steer test runners are reported, and left out with `drop_steering`; `steering` names more of
        them. `fetch` names result files to bring back. The default `timeout` is an hour.
        """
        fields = command_field(command) | {
            "tests": tests,
            "keep": keep,
            "network_rules": network_rules,
            "fetch": fetch,
            "drop_steering": drop_steering,
            "steering": steering,
            "timeout": timeout,
            "env": env,
            "cwd": cwd,
            "user": user,
            "max_output": max_output,
            "max_files": max_files,
            "max_size": max_size,
        }
        body = json_body(encode_fields(fields))
        return await self._transport.call("POST", self._keyed("verify", key), verdict, body)

    async def console(self) -> str:
        """The last 64 KiB of a VM's serial console, where its kernel reports errors. A pause goes on."""
        return await self._transport.call("GET", f"{self._target}/console", lambda reply: str(reply["text"]))

    async def audit(self) -> list[AuditEvent]:
        """What the node saw it try and do. Works after the end too, and does not count as activity."""
        return await self._transport.call(
            "GET", f"{self._target}/audit", lambda reply: [record(AuditEvent, e) for e in reply["events"]]
        )

    async def log(self) -> Log:
        """Its operations and their results, in order, as JSON Lines. Works for a time after the end too."""
        return await fetch_log(self._transport, f"{self._target}/log")

    async def replay(self, log: Entries, *, all: bool = False) -> Replay:
        """Does a log's operations here, one at a time, until a result differs; or with `all`, to its end."""
        return await replay(self._transport, self._id, self._target, as_lines(log), all)

    async def stop(self) -> SandboxInfo:
        """Ends the sandbox and removes its disk. Succeeds if it has already ended."""
        return await self._transport.call("DELETE", self._target, sandbox_info)

    async def _end(self) -> None:
        await self.stop()

    async def _run(self, stdin: Data | None, **command: object) -> Result:
        return await run_command(self._transport, self._target, stdin, **command)

    async def _check_alive(self) -> None:
        """One attempt. Unlike `info`, it fails with the error of the sandbox's end."""
        try:
            await self._transport.call_once("GET", self._at("stat", "/", "0:0"), dict)
        except DSecError as error:
            if error.code != "unsupported":  # A VM with no agent.
                raise

    async def _check_server(self) -> None:
        """One attempt. It fails with whatever else than the code inside may have broken a server there."""
        await self._check_alive()
        try:
            await self._transport.call_once("GET", f"{self._target}/reads", dict)
        except DSecError as error:
            if error.code != "route_not_found":  # An older node has all its layers.
                raise

    def _at_port(self, port: int, route: str) -> str:
        check_port("port", port)
        return f"{self._target}/ports/{port:d}/{route}"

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
