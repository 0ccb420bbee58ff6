"""Each rollout that the node has accepted gets one result, the right one, and that stays."""

import itertools
import time
from dataclasses import dataclass

from libdsec import DSecRolloutArgs, RolloutResult
from rolling import in_shell

from .referee import Breach, expect, expect_kept
from .rig import JOB

_MOST_UNFINISHED = 4
_BLAME_SECONDS = 60  # As for a command that fails.


@dataclass
class _Rollout:
    args: DSecRolloutArgs
    reward: int
    born: float
    is_accepted: bool = False
    result: RolloutResult | None = None


class KnownRollouts:
    def __init__(self, client, referee, random):
        self.job, self.referee, self.random = client.job(JOB), referee, random
        self.open = {}
        self.acknowledged = []
        self._serial = itertools.count()

    def __str__(self):
        return "the job"

    def _unfinished(self):
        return [name for name, rollout in self.open.items() if rollout.result is None]

    async def submit_rollout(self):
        if len(self._unfinished()) >= _MOST_UNFINISHED:
            return
        name, reward = f"rollout-{next(self._serial)}", int(self.random.random() < 0.8)
        script = f"ask {name} > answer && sleep 0.2 && ask again >> answer && cat answer"
        verify = f'[ "$(cat answer)" = {name.upper()}{"AGAIN" if reward else "ELSE"} ]'
        rollout = self.open[name] = _Rollout(in_shell(name, script, verify=verify), reward, time.monotonic())
        await self.job.submit(rollout.args)
        rollout.is_accepted = True

    async def read_results(self, timeout=0.5):
        """Gives the names of all that the job has."""
        names = set()
        async for result in self.job.results(timeout=timeout):
            names.add(result.name)
            with self.referee.judging(result.name, time.monotonic()):
                self._take(result)
        return names

    def _take(self, result):
        if (rollout := self.open.get(result.name)) is None:
            raise Breach("wrong result", "it has a result after its acknowledgement")
        earlier, rollout.result = rollout.result, result
        if earlier is not None:
            expect_kept("its result", repr(result), repr(earlier))
        elif result.status == "failed":
            was_to_fail = rollout.reward == 0 and result.error.code == "disk_full"
            self.referee.judge(result.name, result.error, rollout.born - was_to_fail * _BLAME_SECONDS)
        else:
            found = result.status, result.error, result.reward, result.run and result.run.stdout
            wanted = "completed", None, rollout.reward, f"{result.name.upper()}AGAIN"
            expect(f"its result ({result.run and result.run.stderr})", found, wanted)

    async def check_results(self):
        """Waits for all, and acknowledges them."""
        if in_doubt := [rollout.args for rollout in self.open.values() if not rollout.is_accepted]:
            await self.job.submit(in_doubt)
        names = await self.read_results(timeout=None)
        due, self.open = self.open, {}
        for name in names & set(due):
            if due[name].result.status == "completed":
                with self.referee.judging(name, time.monotonic()):
                    replies = [call.body.decode() for call in await self.job.model_calls(name)]
                    expect_kept("its model calls", replies[-2:], [name.upper(), "AGAIN"])
        await self.job.acknowledge(names)
        self.acknowledged += [due[name].args for name in names & set(due)]
        expect_kept("rollouts with no result", sorted(set(due) - names), [])

    async def check_none_runs_again(self):
        states = {info.state for info in await self.job.submit(self.acknowledged)}
        expect_kept("the states of acknowledged rollouts", states - {"acknowledged"}, set())
