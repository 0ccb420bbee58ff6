"""One sandbox: the steps that work takes in it, and what those that were acknowledged must have left.

Each step takes what it is about to change out of the model, and puts it back with the answer. So after an
error the model claims nothing about that.
"""

import time
from contextlib import contextmanager

from libdsec import DSecError

from .images import digest_of
from .processes import KnownProcesses
from .referee import FULL_DISK, expect, expect_kept

STEPS_FILE = "/work/steps"
# For so long a command that fails may be put down to a disk that was full.
_DISK_IS_BLAMED_SECONDS = 60


def expect_success(what, result, stdout):
    expect(what, (result.outcome, result.exit_code, result.stdout, result.stderr), ("exited", 0, stdout, ""))


class KnownSandbox:
    def __init__(self, work, handle, kind, image):
        self.work, self.referee, self.random = work, work.referee, work.random
        self.handle, self.kind, self.image = handle, kind, image
        self.born = time.monotonic()
        self.files = dict(image.files) if image else {}
        self.steps = []  # The lines of STEPS_FILE.
        self.steps_in_doubt = set()
        self.keys = {}  # Of each, the command and its result.
        self.processes = KnownProcesses(self)
        self.states = {"running"}
        self.is_lost = False

    def __str__(self):
        return self.handle.id

    @contextmanager
    def may_be_lost(self):
        """A disk with a limit does not outlast a write that the node's disk had no room for."""
        try:
            yield
        except DSecError as error:
            if error.code != "sandbox_lost" or "disk_limit_mb" not in self.kind:
                raise
            self.is_lost = True
            self.referee.judge(str(self), error, self.born, FULL_DISK)

    def choose_step(self):
        weights = {
            self.keyed_command: 6,
            self.command: 3,
            self.failing_command: 1,
            self.write_file: 4,
            self.read_file: 3,
            self.read_all_files: 2,
            self.processes.shell_command: 3,
            self.processes.feed_process: 3,
            self.processes.end_process: 0.5,
            self.pause: 1,
            self.verify: 0.7,
            self.fork: 0.4,
            self.pack: 0.3 * (self.image is None or not self.image.is_packed),
            self.refused_lookup: "network_rules" in self.kind,
        }
        return self.random.choices(list(weights), list(weights.values()))[0]

    async def keyed_command(self):
        key = self.random.randbytes(8).hex()[:15]  # No line of 16 bytes lies in two blocks, so none is torn.
        command = f"echo {key} >> {STEPS_FILE} && cat /proc/sys/kernel/random/uuid"
        self.steps_in_doubt.add(key)
        result = await self.handle.run_shell(command, key=key)
        expect("its end", (result.exit_code, result.stderr, len(result.stdout)), (0, "", 37))
        self.steps_in_doubt.remove(key)
        self.steps.append(key)
        self.keys[key] = command, result

    async def command(self):
        data = self.random.randbytes(self.random.choice([0, 100, 5000, 20000])).hex()
        expect_success("its output", await self.handle.run_shell("sleep 0.05; cat", stdin=data), data)

    async def failing_command(self):
        try:
            result = await self.handle.run_shell("echo no >&2; exit 7")
        except DSecError as error:
            if error.code != "disk_full":
                raise
            self.referee.judge(str(self), error, time.monotonic() - _DISK_IS_BLAMED_SECONDS)
        else:
            expect("its end", (result.outcome, result.exit_code, result.stderr), ("exited", 7, "no\n"))

    async def write_file(self):
        path = f"/work/{self.random.randrange(8)}"
        data = self.random.randbytes(self.random.choice([1, 3000, 30000]))
        self.files.pop(path, None)
        await self.handle.write_file(path, data)
        self.files[path] = digest_of(data)

    async def read_file(self):
        # The log keeps what is read, so the images' large files are left to commands.
        if paths := [path for path in self.files if path.startswith("/work/")]:
            path = self.random.choice(paths)
            expect_kept(path, digest_of(await self.handle.read_file(path)), self.files[path])

    async def read_all_files(self):
        await self._expect_files(self.handle.run_shell, list(self.files))

    async def read_on_demand(self, path):
        await self._expect_files(self.handle.run_shell, [path])

    async def _expect_files(self, run, paths):
        if paths:
            result = await run(f"md5sum {' '.join(paths)}")
            found = {line[34:]: line[:32] for line in result.stdout.splitlines()}
            wrong = [path for path in paths if found.get(path) != self.files[path]]
            expect_kept(f"wrong files ({result.stderr.strip()})", wrong, [])

    async def verify(self):
        await self._expect_files(self.handle.verify, list(self.files))

    async def refused_lookup(self):
        result = await self.handle.run_shell("! wget -q http://refused.test/ 2>/dev/null")
        expect_success("its end", result, "")
        expect(
            "refused", "refused.test" in [each.host for each in await self.handle.network_refusals()], True
        )

    async def pause(self):
        expect("its state", (await self.handle.pause()).state, "paused")
        self.states = {"paused"}

    async def fork(self):
        return self.work.adopt_forks(self, await self.handle.fork(self.random.randint(1, 2)))

    async def pack(self):
        async def publish(name):
            return (await self.handle.pack_diff(name, exclude=[STEPS_FILE])).image

        images = self.work.images
        images.offer(await images.make(publish, dict(self.files), is_packed=True))

    async def stop(self):
        info = await self.handle.stop()
        self.is_lost |= info.end_reason == "lost"
        return info

    async def check(self):
        """That it lives, with all that was acknowledged."""
        self.handle = await self.work.client.attach(self.handle.id)
        with self.may_be_lost():
            if (state := (await self.handle.info()).state) != "failed":  # The next call then says why.
                expect_kept(f"whether it may be {state}", state in self.states, True)
            self.states = {"running"}
            await self.read_all_files()
            lines = (await self.handle.run_shell(f"touch {STEPS_FILE}; cat {STEPS_FILE}")).stdout.split()
            expect("steps that ran twice", len(lines) - len(set(lines)), 0)
            expect_kept("its steps", [line for line in lines if line not in self.steps_in_doubt], self.steps)
            await self.processes.check()
            await self._check_keys()

    async def check_end(self):
        """That it has stayed ended, and its log and keys still answer."""
        self.handle = await self.work.client.attach(self.handle.id)
        info = await self.handle.info()
        expect_kept("its end", info.end_reason, "lost" if self.is_lost else "requested")
        if self.is_lost:
            was_due = "disk_limit_mb" in self.kind and self.referee.has_struck(FULL_DISK, self.born)
            expect_kept(f"whether it may be lost ({info.end_message})", was_due, True)
        await self._check_keys()

    async def _check_keys(self):
        if not self.keys:
            return  # Only a key is sure of an entry: a life spent on a full disk leaves no log at all.
        logged = {entry.get("key"): entry.get("stdout") for entry in (await self.handle.log()).entries}
        missing = [key for key, (_, result) in self.keys.items() if logged.get(key) != result.stdout]
        for key in missing:
            del self.keys[key]  # One report is enough.
        expect_kept("keys that its log lacks", missing, [])
        for key in self.random.sample(list(self.keys), min(len(self.keys), 2)):
            command, result = self.keys[key]
            expect_kept(f"the key {key}", await self.handle.run_shell(command, key=key), result)
