"""A kept shell."""

from ._arguments import segment
from ._closing import Closing, unless_stopped
from ._commands import MAX_OUTPUT, run_command
from ._records import Result
from ._transport import Transport
from ._turns import Turns


class Shell(Closing):
    """Keeps its directory, variables and functions. Leaving its `async with` block closes it."""

    def __init__(self, transport: Transport, sandbox: str, id: str) -> None:
        self._transport = transport
        self._sandbox = sandbox
        self._id = id
        self._turns = Turns()

    @property
    def id(self) -> str:
        return self._id

    def __repr__(self) -> str:
        return f"<Shell {self._id}>"

    async def run(
        self,
        command: str,
        *,
        timeout: float | None = None,
        max_output: int | None = MAX_OUTPUT,
        key: str | None = None,
    ) -> Result:
        """Runs a command after those before it. A timeout or cancelling kills it, and spares the shell."""
        async with self._turns.lock():
            return await run_command(
                self._transport,
                self._sandbox,
                None,
                shell=self._id,
                command=command,
                timeout=timeout,
                max_output=max_output,
                key=key,
            )

    async def close(self) -> None:
        """Kills the shell and all that it started. Succeeds if it has ended, or its sandbox is stopped."""
        with unless_stopped():
            await self._transport.send("DELETE", f"{self._sandbox}/processes/{segment('id', self._id)}")

    async def _end(self) -> None:
        await self.close()
