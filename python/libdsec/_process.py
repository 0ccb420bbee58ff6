"""A handle to a process that needs no caller."""

import asyncio
import io
import time
from contextlib import aclosing
from signal import Signals

from ._arguments import check_seconds, check_size, command_field, encode_fields, new_name, query, segment
from ._body import Data, data_body, json_body
from ._closing import Closing, unless_stopped
from ._delays import blame_delay
from ._errors import DSecError, invalid_argument, unavailable
from ._output import OutputStream
from ._records import ProcessInfo, Result, process_info
from ._signals import linux_number
from ._transport import Transport
from ._turns import Turns


class Process(Closing):
    """Comes from `spawn` or `attach_process`. Leaving its `async with` block kills the process."""

    def __init__(self, transport: Transport, sandbox: str, id: str) -> None:
        self._transport = transport
        self._id = id
        self._sandbox = sandbox
        self._target = f"{sandbox}/processes/{segment('id', id)}"
        self._turns = Turns()
        # The name that the node counts this handle's bytes under, and their count, for one lock's holders.
        self._writer: tuple[asyncio.Lock, str, int] | None = None

    @property
    def id(self) -> str:
        return self._id

    def __repr__(self) -> str:
        return f"<Process {self._id}>"

    async def info(self) -> ProcessInfo:
        return await self._transport.call("GET", self._target, process_info)

    def stream(
        self,
        stdout_offset: int = 0,
        stderr_offset: int = 0,
        *,
        follow: bool = True,
        idle_timeout: float | None = None,
    ) -> OutputStream:
        """The output from these offsets to the process's end, or without `follow` to the present.

        A loop also stops when nothing has come for `idle_timeout` seconds, and the next goes on from there.
        The process waits for a slow loop. Where output had been dropped, `offset` leaps.
        """
        check_size("stdout_offset", stdout_offset)
        check_size("stderr_offset", stderr_offset)
        check_seconds("idle_timeout", idle_timeout)
        offsets = (stdout_offset or 0, stderr_offset or 0)
        return OutputStream(self._transport, self._target, offsets, follow, idle_timeout)

    async def write(self, data: Data, *, key: str | None = None) -> None:
        """Feeds stdin, after earlier writes. Returns when the process's pipe or terminal has taken it all."""
        if key is None:
            return await self._feed(data, "")
        async with self._turns.lock():
            target = f"{self._target}/stdin{query(('key', key))}"
            return await self._transport.send("POST", target, data_body("data", data), resumes=True)

    async def close_stdin(self) -> None:
        """Ends stdin, after earlier writes. A terminal is sent its end-of-file character."""
        await self._feed(b"", "&close=true")

    async def resize(self, rows: int, columns: int) -> None:
        size = json_body(encode_fields({"rows": rows, "columns": columns}))
        await self._transport.send("POST", f"{self._target}/resize", size)

    async def signal(self, signal: Signals | str | int, *, key: str | None = None) -> None:
        """Signals its process group. Takes `signal.SIGINT`, "INT", or Linux's number."""
        body = json_body(encode_fields({"signal": linux_number(signal), "id": new_name()}))
        await self._transport.send("POST", f"{self._target}/signal{query(('key', key))}", body)

    async def kill(self) -> ProcessInfo | None:
        """Kills it and all that it started, and returns when they are gone.

        Succeeds if it has ended, and gives `None` if its sandbox has been stopped, or has rebooted.
        """
        with unless_stopped():
            return await self._transport.call("DELETE", self._target, process_info)
        return None

    async def wait(self, timeout: float | None = None) -> Result:
        """Waits for the end, and gives the output that is kept: the last 16 MiB of each stream.

        After `timeout` seconds it raises `wait_timed_out`. Neither that nor cancelling ends the process.
        """
        check_seconds("timeout", timeout)
        began = time.monotonic()
        try:
            info = await asyncio.wait_for(self._ended(), timeout)
        except asyncio.TimeoutError:
            # The time may have gone on a node that was away, which is not the process's fault.
            info = await self.info()
        if (end := info.exit) is None:
            if timeout is None:
                raise unavailable(f"the node did not wait for the process {self._id}")
            message = f"the process {self._id} still runs after {timeout:g} seconds"
            raise await blame_delay(self._transport, self._sandbox, began, "wait_timed_out", message)
        kept = {"stdout": io.BytesIO(), "stderr": io.BytesIO()}
        async with aclosing(self.stream(follow=False)) as outputs:
            async for output in outputs:
                kept[output.stream].write(output.data)
        stdout, stderr = kept["stdout"].getvalue(), kept["stderr"].getvalue()
        truncated = len(stdout) < info.stdout_size or len(stderr) < info.stderr_size
        return Result(end.exit_code, end.outcome, stdout, stderr, truncated, end.duration)

    async def _ended(self) -> ProcessInfo:
        transport = self._transport
        return await transport.repeat(
            lambda: transport.call_once("GET", f"{self._target}?wait=true", process_info), resumes=True
        )

    async def _feed(self, data: Data, close: str) -> None:
        body = data_body("data", data)

        async def send(name: str, offset: int) -> None:
            target = f"{self._target}/stdin?writer={name}&offset={offset}{close}"
            await self._transport.send("POST", target, body, resumes=True)
            if body.size is not None and not close:
                self._writer = (lock, name, offset + body.size)

        async with (lock := self._turns.lock()):
            # After a failure nobody knows the count, and a forked child must not share it.
            last, self._writer = self._writer, None
            if last is not None and last[0] is lock and body.size is not None:
                try:
                    return await send(*last[1:])
                except DSecError as error:
                    # The node has forgotten this writer for newer ones, and so took nothing.
                    if error.code != "output_lost" or body.begun > 1:
                        raise
            return await send(new_name(), 0)

    async def _end(self) -> None:
        await self.kill()


def command_fields(command: object, tty: bool) -> dict[str, object]:
    if command is None and not tty:
        raise invalid_argument("command is None, which means an interactive shell and needs tty=True")
    return command_field(command) | {"tty": tty}
