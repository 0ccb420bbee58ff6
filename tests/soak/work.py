"""The mixed work, and the check of all that the node has acknowledged of it."""

import asyncio

from libdsec import DSecFnCallArgs
from rolling import small
from support import MIB

from .images import KnownImages
from .referee import expect_kept
from .sandbox import KnownSandbox, expect_success

KINDS = [{}, {}, {"network_rules": {"*": False}}, {"disk_limit_mb": 32}]
# Sandboxes that live through many faults. Their kinds are fixed, so the node has the same to hold each time.
RESIDENTS = KINDS * 2
_EPISODES_AT_ONCE = 3
_PACE_SECONDS = 0.15


class Work:
    def __init__(self, referee, random, rollouts):
        self.referee, self.random, self.rollouts = referee, random, rollouts
        self.images = KnownImages(random)
        self.client = None
        self.live = set()
        self.residents = [None] * len(RESIDENTS)
        self.ended = []
        self.goes_on = False
        self._checked_ends = 0

    def __str__(self):
        return "the node"

    async def use(self, client):
        """Each round has a client of its own, so that none of its connections is taken for a leak."""
        self.client = self.images.client = client
        for sandbox in self.live:
            sandbox.handle = await client.attach(sandbox.handle.id)

    async def run(self):
        """Until `goes_on` is cleared."""
        chores = [self._episode] * _EPISODES_AT_ONCE
        chores += [
            self._visit_resident,
            self._tend_images,
            self.read_a_new_image,
            self._tend_rollouts,
            self._call,
        ]
        await asyncio.gather(*map(self._repeat, chores))

    async def _repeat(self, chore):
        while self.goes_on:
            await chore()
            await self._rest()

    async def _rest(self, times=1):
        await asyncio.sleep(self.random.uniform(0, 2 * times * _PACE_SECONDS))

    async def create(self, kind, image):
        handle = await self.client.run_container(small(workspace=image and image.name, **kind))
        return self._adopt(handle, kind, image)

    def _adopt(self, handle, kind, image):
        self.live.add(sandbox := KnownSandbox(self, handle, kind, image))
        if image:
            image.users += 1
        return sandbox

    def adopt_forks(self, source, handles):
        forks = [self._adopt(handle, source.kind, source.image) for handle in handles]
        for fork in forks:
            fork.files, fork.steps = dict(source.files), list(source.steps)
            fork.steps_in_doubt = set(source.steps_in_doubt)
        return forks

    async def _start(self, kind, image):
        if image:
            image.users += 1  # Or it might be removed meanwhile.
        sandbox = await self.referee.run(self.create, kind, image)
        if image:
            image.users -= 1
        return sandbox

    async def _end(self, sandbox):
        """One whose stop fails is stopped again at the next check."""
        if await self.referee.run(sandbox.stop):
            self.live.remove(sandbox)
            self.ended.append(sandbox)
            if sandbox.image:
                sandbox.image.users -= 1

    async def _take_step(self, sandbox, step):
        sandbox.states |= {"running", "paused"} if step == sandbox.pause else {"running"}
        if not sandbox.is_lost:
            for fork in await self.referee.run(step, guard=sandbox.may_be_lost) or []:
                await self._take_step(fork, fork.read_all_files)
                await self._take_step(fork, fork.keyed_command)
                await self._end(fork)

    async def _episode(self):
        if sandbox := await self._start(self.random.choice(KINDS), self.images.pick()):
            for _ in range(self.random.randint(1, 12)):
                await self._take_step(sandbox, sandbox.choose_step())
                await self._rest()
            await self._end(sandbox)

    async def _visit_resident(self):
        place = self.random.randrange(len(self.residents))
        if sandbox := self.residents[place]:
            await self._take_step(sandbox, sandbox.choose_step())
            if self.random.random() < 0.01:
                self.residents[place] = None
                await self._end(sandbox)

    async def _tend_images(self):
        sizes = [self.random.randrange(MIB // 2) for _ in range(4)]
        if image := await self.referee.run(self.images.import_image, sizes):
            self.images.offer(image)
        for image in self.images.withdraw_surplus():
            await self.referee.run(self.images.remove_image, image)
        await self._rest(10)

    async def read_a_new_image(self, files=8, mebibytes=1):
        """Slowly, so that the store goes in the middle. Only a hold keeps the image from the collector."""
        if image := await self.referee.run(self.images.import_image, [mebibytes * MIB] * files):
            sandbox = await self._start({}, image)
            await self.referee.run(self.images.remove_image, image)
            await self.referee.run(self.images.gc)
            if sandbox:
                for path in image.files:
                    await self.referee.run(sandbox.read_on_demand, path)
                    await self._rest(4 * self.goes_on)
                await self._end(sandbox)
        await self._rest(4)

    async def _tend_rollouts(self):
        await self.referee.run(self.rollouts.submit_rollout)
        await self._rest(3)
        await self.referee.run(self.rollouts.read_results)

    async def _call(self):
        await self.referee.run(self.fncall)
        await self._rest(2)

    async def fncall(self):
        word = self.random.randbytes(8).hex()
        args = DSecFnCallArgs(
            language="sh", code="cat given - > f && cat f", files={"given": word}, stdin="!"
        )
        expect_success("its result", await self.client.run_fncall(args), f"{word}!")

    async def check(self):
        """With no fault and no work going on. Afterwards the residents, and only they, are live."""
        await self.referee.run(self.rollouts.check_results)
        await self.referee.run(self.images.check_names)
        for sandbox in filter(None, self.residents):
            await self.referee.run(sandbox.check)
        self.residents = [each if each and not each.is_lost else None for each in self.residents]
        for sandbox in self.live - set(self.residents):
            await self._end(sandbox)
        for sandbox in self.ended[self._checked_ends :]:
            await self.referee.run(sandbox.check_end)
        self._checked_ends = len(self.ended)
        for place, kind in enumerate(RESIDENTS):
            self.residents[place] = self.residents[place] or await self._start(kind, self.images.pick())
        await self.referee.run(self.check_listing)

    async def check_listing(self):
        listed = {info.id for info in await self.client.list()}
        known = {sandbox.handle.id for sandbox in self.live}
        if strays := listed - known:
            self.referee.breach("leaked sandbox", f"no client was told of {sorted(strays)}")
        expect_kept("sandboxes that are not listed", known - listed, set())

    async def wind_up(self):
        """Checks everything once more, from the first round on, and removes it."""
        for sandbox in list(self.live):
            await self._end(sandbox)
        for image in list(self.images.named.values()):
            if sandbox := await self._start({}, image):
                await self.referee.run(sandbox.check)
                await self._end(sandbox)
            await self.referee.run(self.images.remove_image, self.images.withdraw(image))
        for sandbox in self.ended:
            await self.referee.run(sandbox.check_end)
        await self.referee.run(self.rollouts.check_none_runs_again)
