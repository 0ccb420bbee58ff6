"""The course of a soak. In a round, work runs, a fault strikes and is lifted, and all is checked."""

import asyncio
import itertools
import random
import time

from libdsec import DSecClient
from nodes import NodeDidNotStart
from rolling import shout
from support import BUSYBOX, SLOWDOWN

from . import leaks
from .faults import Faults
from .gauges import FEWEST_SAMPLES, Gauges
from .referee import PATIENCE
from .rig import STORE_PATIENCE
from .rollouts import KnownRollouts
from .sabotage import Saboteur
from .work import Work

_LONGEST_ROUND_SECONDS = 15


class Soak:
    def __init__(self, rig, referee, seconds, seed, is_sabotaged):
        self.rig, self.referee, self.seconds = rig, referee, seconds
        self.random = random.Random(seed)
        self.faults = Faults(rig, referee, random.Random(seed))
        self.gauges = Gauges(rig.node, referee)
        self.saboteur = rig.enter_context(Saboteur(rig)) if is_sabotaged else None
        self.round_seconds = min(_LONGEST_ROUND_SECONDS, seconds / 20)
        self.work = None

    def _client(self):
        return DSecClient(self.rig.node.endpoint, reconnect_timeout=PATIENCE)

    async def run(self):
        async with self._client() as trainer:
            rollouts = KnownRollouts(trainer, self.referee, self.random)
            self.work = Work(self.referee, self.random, rollouts)
            try:
                async with await rollouts.job.attach(shout, lease=PATIENCE):
                    await self._run_both_halves()
                    await self._finish()
            except NodeDidNotStart as error:
                self.referee.breach("crash", f"the daemon did not start again: {str(error)[-2000:]}")

    async def _run_both_halves(self):
        faults, began = self.faults, time.monotonic()
        await self._round(lambda seconds: None)  # It starts the residents.
        with_kills = [*faults.with_restarts, faults.kill, *faults.without_restarts]
        for fault in self._in_turn(with_kills, len(faults.with_restarts), began + self.seconds / 2):
            await self._round(fault)
        await self._fill_the_caches_memory()
        # A restart would hide a leak. The other faults go on, since a path of failure can leak too.
        for fault in self._in_turn(faults.lasting, FEWEST_SAMPLES, began + self.seconds):
            await self._round(fault)
            if self.saboteur:
                await asyncio.to_thread(self.saboteur.make_the_daemon_grow)
            await asyncio.to_thread(self.gauges.sample)
        self.gauges.judge()

    async def _fill_the_caches_memory(self):
        """It keeps the last 64 MiB that were read, and on its way there would seem to leak."""
        async with self._client() as client:
            await self.work.use(client)
            await self.work.read_a_new_image(files=8, mebibytes=10)

    @staticmethod
    def _in_turn(faults, fewest, deadline):
        for count, fault in enumerate(itertools.cycle(faults)):
            if count >= fewest and time.monotonic() >= deadline:
                return
            yield fault

    async def _round(self, fault):
        work = self.work
        async with self._client() as client:
            await work.use(client)
            work.goes_on = True
            working = asyncio.create_task(work.run())
            try:
                await asyncio.sleep(self.round_seconds * 0.3)
                await asyncio.to_thread(fault, self.round_seconds * 0.4)
                await asyncio.sleep(self.round_seconds * 0.3)
                work.goes_on = False
                await working
            finally:
                working.cancel()
                await asyncio.wait([working])
            await work.check()
            await self.referee.run(work.images.gc)
        await asyncio.to_thread(leaks.check_between_rounds, self.rig.node, self.referee, work.live)

    async def _finish(self):
        work = self.work
        async with self._client() as client:
            await work.use(client)
            if self.saboteur:
                await self.saboteur.wrong_the_work(work)
                await work.check()
                await asyncio.to_thread(leaks.check_between_rounds, self.rig.node, self.referee, work.live)
            await work.wind_up()
            await client.images.remove(BUSYBOX)
            await self._outlast_dead_claims()
            await self.referee.run(work.images.gc)
        if self.saboteur:
            self.saboteur.leave_litter()
        await asyncio.to_thread(leaks.check_when_empty, self.rig, self.referee)

    async def _outlast_dead_claims(self):
        """A publisher that could not take its claim back leaves one for 20 times the store's patience."""
        if self.rig.store.sizes("claims"):
            await asyncio.sleep(21 * STORE_PATIENCE * SLOWDOWN)
