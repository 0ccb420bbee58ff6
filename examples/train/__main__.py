"""Trains a small model for a few steps, and kills and restarts its trainer halfway. See docs/training.md."""

import argparse
import asyncio
import json
import os
import sys
import time
from asyncio.subprocess import Process
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from examples.harness.node import BASE_TAR, Node, run_on_temporary_node
from examples.train.task import import_images
from libdsec import Job, RolloutInfo

JOB = "train"
_POLL_SECONDS = 0.2
_PAUSE_PATIENCE_SECONDS = 60


@asynccontextmanager
async def trainer_process(options: dict[str, object]) -> AsyncIterator[Process]:
    """Leaving the block sends it SIGKILL."""
    arguments = [f"--{name}={value}" for name, value in options.items()]
    # Torch's threads would spin on the cores that the sandboxes need.
    env = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-u", "-m", "examples.train.trainer", *arguments, env=env, start_new_session=True
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def is_amid_step(job: Job, first_step: int) -> bool:
    """Whether, in that step or a later one, some rollouts have ended and others wait for the model."""
    rollouts, info = await job.rollouts(), await job.info()
    is_late_enough = any(int(rollout.labels["step"]) >= first_step for rollout in rollouts)
    return is_late_enough and info.results > 0 and info.model_calls > 0


async def wait_until_paused(node: Node, job: Job) -> None:
    began = time.monotonic()
    async with asyncio.timeout(_PAUSE_PATIENCE_SECONDS):
        while True:
            info = await job.info()
            states = Counter(sandbox.state for sandbox in await node.client.list(job=job.name))
            if info.paused and not states["running"]:
                break
            await asyncio.sleep(_POLL_SECONDS)
    print(
        f"  The job paused after {time.monotonic() - began:.1f} s: {states['paused']} sandboxes are paused,"
        f" {info.model_calls} calls wait, and {info.results} results are kept",
        flush=True,
    )


def report_survivors(in_flight: list[RolloutInfo], journal: Path) -> bool:
    results = {result["name"]: result for result in map(json.loads, journal.read_text().splitlines())}
    survivors = 0
    print("The rollouts that were in flight at the kill:")
    for rollout in in_flight:
        result = results[rollout.name]
        is_same = result["sandboxes"] == [rollout.sandbox]
        survivors += is_same and result["status"] == "completed"
        where = "the same sandbox" if is_same else "another sandbox"
        print(f"  {rollout.name}: {result['status']} in {where}, held for {result['held']:.0f} s")
    print(f"{survivors} of {len(in_flight)} went on where they were, and completed")
    return 0 < survivors == len(in_flight)


async def main(node: Node, model: str, steps: int) -> int:
    await import_images(node)
    job = node.client.job(JOB)
    journal = node.scratch / "results.jsonl"
    options = {
        "endpoint": node.endpoint,
        "job": JOB,
        "model": model,
        "steps": steps,
        "checkpoint": node.scratch / "checkpoint.pt",
        "journal": journal,
    }

    print(f"Training {model} for {steps} steps. Each digit is a reward, and each word a group", flush=True)
    async with trainer_process(options) as first:
        while not await is_amid_step(job, steps // 2):
            if first.returncode is not None:
                print(f"The trainer exited with {first.returncode} before it could be killed")
                return 1
            await asyncio.sleep(_POLL_SECONDS)
    print("Killed the trainer with SIGKILL", flush=True)
    await wait_until_paused(node, job)
    in_flight = await job.rollouts()

    async with trainer_process(options) as second:
        if await second.wait() != 0:
            print(f"The second trainer exited with {second.returncode}")
            return 1
    return 0 if report_survivors(in_flight, journal) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m examples.train", description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a chat model's name")
    parser.add_argument("--steps", type=int, default=4, help="how many updates (default 4)")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps takes 1 or more")
    if not BASE_TAR.exists():
        sys.exit(f"{BASE_TAR} is missing: run scripts/demo first")
    run_on_temporary_node(lambda node: main(node, args.model, args.steps))
