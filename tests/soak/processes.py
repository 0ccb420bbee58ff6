"""A sandbox's kept shell and spawned process, whose state is all that they have been told."""

import time
from dataclasses import dataclass, field

from .referee import FULL_DISK, expect, expect_kept


@dataclass
class _Counter:
    """A shell."""

    id: str
    count: int = 0


@dataclass
class _Echo:
    """A `cat`."""

    id: str
    born: float = field(default_factory=time.monotonic)
    fed: bytes = b""


class KnownProcesses:
    def __init__(self, sandbox):
        self.sandbox, self.referee = sandbox, sandbox.referee
        self.shell = self.echo = None

    def __str__(self):
        return str(self.sandbox)

    async def shell_command(self):
        known, self.shell = self.shell, None
        handle = self.sandbox.handle
        shell = await (handle.attach_shell(known.id) if known else handle.open_shell())
        count = (known.count if known else 0) + 1
        result = await shell.run("n=$((n + 1)); echo $n")
        expect_kept("the shell's count", (result.exit_code, result.stdout), (0, f"{count}\n"))
        self.shell = _Counter(shell.id, count)

    async def feed_process(self):
        known, self.echo = self.echo, None
        handle = self.sandbox.handle
        known = known or _Echo(born=time.monotonic(), id=(await handle.spawn(["cat"])).id)
        data = self.sandbox.random.randbytes(200)
        await (await handle.attach_process(known.id)).write(data)
        known.fed += data
        self.echo = known

    async def end_process(self):
        known, self.echo = self.echo, None
        if known is None:
            return
        process = await self.sandbox.handle.attach_process(known.id)
        # A read of its image that failed at any time in its life takes the place of its result.
        with self.referee.judging(f"the process of {self}", known.born), self.sandbox.may_be_lost():
            await process.close_stdin()
            result = await process.wait()
            expect("its end", (result.outcome, result.exit_code), ("exited", 0))
            # A full disk keeps no output, and the result must then say so.
            is_cut = result.truncated and self.referee.has_struck(FULL_DISK, known.born)
            kept = known.fed[len(known.fed) - len(result.stdout_bytes) :] if is_cut else known.fed
            expect_kept("its output", result.stdout_bytes, kept)

    async def check(self):
        if self.shell:
            await self.shell_command()
        if self.echo:
            info = await (await self.sandbox.handle.attach_process(self.echo.id)).info()
            expect_kept("the process's exit", info.exit, None)
