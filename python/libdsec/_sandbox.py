"""A handle to one sandbox: its commands and processes, what is made of it, and its end."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._arguments import (
    AnyPath,
    command_field,
    encode_fields,
    new_name,
    segment,
)
from ._body import Data, json_body
from ._closing import Closing
from ._commands import MAX_OUTPUT, run_command, start_process
from ._errors import invalid_argument
from ._files import Files
from ._log import Entries, Log, Replay, as_lines, fetch_log, replay
from ._ports import Ports
from ._process import Process, command_fields
from ._records import (
    AuditEvent,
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
from ._turns import Turns


class Sandbox(Closing, Files, Ports, Screen):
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
