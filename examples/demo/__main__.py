import argparse
import asyncio
import time
from dataclasses import dataclass, field

from examples.demo.agents import SCRIPTS, Script
from examples.demo.task import make_task
from examples.harness.figures import Timing, format_table, show_progress
from examples.harness.memory import cost_by_halves, memory_use, settled_memory_use
from examples.harness.node import Node, run_on_temporary_node
from examples.rollout import Task, ToolCall, rollout
from libdsec import DSecClient

MIB = 1 << 20
IDLE_SANDBOXES = 64


@dataclass
class Episode:
    """One rollout of one script."""

    script: Script
    first_turn_at: float = 0
    reward: float | None = None
    surprises: list[str] = field(default_factory=list)
    finished: bool = False

    async def policy(self, history: list[tuple[ToolCall, str]]) -> ToolCall | None:
        steps = self.script.steps
        if not history:
            self.first_turn_at = time.perf_counter()
        elif (expected := steps[len(history) - 1][1]) not in history[-1][1]:
            self.surprises.append(f"{history[-1][0]} showed {history[-1][1][-500:]!r}, without {expected!r}")
        self.finished = len(history) == len(steps)
        return None if self.finished else steps[len(history)][0]

    async def run(self, client: DSecClient, task: Task) -> None:
        self.reward = await rollout(client, task, self.policy)
        if self.reward != self.script.reward:
            self.surprises.append(f"its reward is {self.reward}, and should be {self.script.reward}")
        if not self.finished:
            self.surprises.append("it didn't get to the end of its script")


async def measure_idle(client: DSecClient, task: Task) -> tuple[Timing, str]:
    """Starts sandboxes one after another. Gives their timing, and the host's memory for each."""
    seconds = []

    async def start() -> None:
        began = time.perf_counter()
        await (await client.run_container(task.sandbox)).run_shell("true")
        seconds.append(time.perf_counter() - began)

    low, high = sorted(half.total for half in await cost_by_halves(start, IDLE_SANDBOXES))
    await client.job("demo").stop()
    steady = low > 0 and high - low < MIB / 2
    memory = f"{(low + high) / 2 / MIB:.2f} MiB" if steady else "unknown: the host is too busy"
    return Timing.of(seconds[1:]), memory


async def run_batch(client: DSecClient, task: Task, episodes: list[Episode]) -> float:
    """Gives the most memory that the host used meanwhile, beyond what it used before."""
    before = peak = memory_use().total
    done = 0

    async def run(episode: Episode) -> None:
        nonlocal done
        await episode.run(client, task)
        done += 1
        show_progress("Finished", done, len(episodes))

    show_progress("Finished", 0, len(episodes))
    async with asyncio.TaskGroup() as group:
        running = {group.create_task(run(episode)) for episode in episodes}
        while running:
            _, running = await asyncio.wait(running, timeout=0.1)
            peak = max(peak, memory_use().total)
    return peak - before


def print_rewards(episodes: list[Episode]) -> None:
    rows = [("An agent that", "rollouts", "mean reward")]
    for script in SCRIPTS:
        if rewards := [e.reward for e in episodes if e.script is script and e.reward is not None]:
            rows.append((script.name, str(len(rewards)), f"{sum(rewards) / len(rewards):.2f}"))
    print(f"\nRewards, from the project's own tests, run by `verify` in a new sandbox\n{format_table(rows)}")


async def main(node: Node, count: int) -> int:
    print(
        "Making images: Debian as the base, cachetools with a planted bug, pytest, and the tests", flush=True
    )
    task = await make_task(node)

    print(f"Starting {IDLE_SANDBOXES} idle sandboxes, one after another", flush=True)
    alone, idle_memory = await measure_idle(node.client, task)
    await settled_memory_use()

    print(f"Running {count} rollouts at once", flush=True)
    episodes = [Episode(SCRIPTS[index % len(SCRIPTS)]) for index in range(count)]
    began = time.perf_counter()
    peak_bytes = await run_batch(node.client, task, episodes)
    print(f"  {count} rollouts took {time.perf_counter() - began:.1f} s")

    print_rewards(episodes)
    if surprises := [f"  {e.script.name}: {surprise}" for e in episodes for surprise in e.surprises]:
        print("\nThe demo failed:", *dict.fromkeys(surprises), sep="\n")
        return 1

    together = Timing.of([episode.first_turn_at - began for episode in episodes])
    latency = [
        ("", "median", "p99"),
        ("One at a time, with a first command", f"{alone.median:.1f} ms", f"{alone.p99:.1f} ms"),
        (f"{count} at once, as the first ones work", f"{together.median:.1f} ms", f"{together.p99:.1f} ms"),
    ]
    memory = [
        ("An idle sandbox", idle_memory),
        ("The batch at its peak", f"{peak_bytes / MIB:.0f} MiB"),
    ]
    print(f"\nStart latency, through the SDK\n{format_table(latency)}")
    print("\nMemory, as the growth of the whole host's use: kernel, daemon and any other busy program")
    print(format_table(memory))
    print("\nEvery reward is what its script should earn. The rollout's code is examples/rollout.py.")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/demo", description="Runs a batch of scripted rollouts.")
    parser.add_argument("--rollouts", type=int, default=64, help="how many, from 1 to 1,000 (default 64)")
    rollouts = parser.parse_args().rollouts
    if not 1 <= rollouts <= 1000:
        parser.error("--rollouts takes 1 to 1,000")
    run_on_temporary_node(lambda node: main(node, rollouts))
