"""The training loop. It may be killed at any line: started again, it goes on from its checkpoint."""

import argparse
import asyncio
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from examples.train.completions import Completions
from examples.train.policy import Policy, Sample
from examples.train.task import rollouts_of
from libdsec import DSecClient, Job, RolloutResult

LEASE_SECONDS = 5


async def train(job: Job, policy: Policy, steps: int, checkpoint: Path, journal: Path) -> None:
    progress: dict[str, Any] = policy.load(checkpoint) if checkpoint.exists() else {"step": 0, "used": []}
    print(f"The trainer begins at step {progress['step']}")
    completions = Completions(policy)
    async with (
        await job.attach(completions.answer, policy_version=progress["step"], lease=LEASE_SECONDS) as trainer,
        asyncio.TaskGroup() as tasks,
    ):
        serving = tasks.create_task(completions.serve())
        # The last trainer may have died between its checkpoint and its acknowledgement.
        await job.acknowledge(progress["used"])

        for step in range(progress["step"], steps):
            began = time.monotonic()
            await job.submit(rollouts_of(step))
            results = [result async for result in job.results()]
            groups = completed_groups(results)
            batch = await samples_with_advantages(job, groups)
            write_journal(journal, results)

            await trainer.hold()
            async with completions.model_lock:
                update = await asyncio.to_thread(policy.update, batch)
            progress = {"step": step + 1, "used": [result.name for result in results]}
            await asyncio.to_thread(policy.save, checkpoint, progress)
            await trainer.release(policy_version=step + 1)
            await job.acknowledge(results)

            rewards = " ".join("".join(f"{result.reward:g}" for result in group) for group in groups)
            print(
                f"  Step {step}: rewards {rewards}, {sum(result.model_calls for result in results)} calls,"
                f" gradient norm {update.gradient_norm:.2f}, log-probability gap {update.logprob_gap:.0e},"
                f" {time.monotonic() - began:.0f} s"
            )
        serving.cancel()


def completed_groups(results: list[RolloutResult]) -> list[list[RolloutResult]]:
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: result.name):
        if result.status == "completed":
            groups[result.labels["group"]].append(result)
        else:  # It says nothing about the policy, so it must not count as a 0.
            print(f"  Dropped {result.name}, {result.status}: {result.error or result.reason}")
    if not groups:
        raise RuntimeError("no rollout of the step has completed")
    return list(groups.values())


async def samples_with_advantages(job: Job, groups: list[list[RolloutResult]]) -> list[tuple[Sample, float]]:
    """Each turn gets its rollout's advantage: how far its reward lies from those of its group."""
    batch = []
    for group in groups:
        rewards = [result.reward or 0.0 for result in group]
        mean, deviation = statistics.fmean(rewards), statistics.pstdev(rewards)
        if deviation == 0:
            continue
        for result, reward in zip(group, rewards, strict=True):
            for call in await job.model_calls(result):
                if call.prompt_token_ids and call.token_ids and call.logprobs:
                    sample = Sample(call.prompt_token_ids, call.token_ids, call.logprobs)
                    batch.append((sample, (reward - mean) / deviation))
    return batch


def write_journal(journal: Path, results: list[RolloutResult]) -> None:
    """For the driver, since the node forgets a result that is acknowledged."""
    with journal.open("a") as file:
        for result in results:
            fields = ("name", "status", "sandboxes", "held")
            print(json.dumps({name: getattr(result, name) for name in fields}), file=file)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--endpoint", "--job", "--model"):
        parser.add_argument(name, required=True)
    for name in ("--checkpoint", "--journal"):
        parser.add_argument(name, required=True, type=Path)
    parser.add_argument("--steps", required=True, type=int)
    args = parser.parse_args()
    policy = Policy(args.model)
    async with DSecClient(args.endpoint) as client:
        await train(client.job(args.job), policy, args.steps, args.checkpoint, args.journal)


if __name__ == "__main__":
    asyncio.run(main())
