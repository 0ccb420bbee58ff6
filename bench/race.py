"""Times contenders in turns, so that the machine's moods fall on all of them alike."""

import asyncio
import os
import random
import shutil
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence

from examples.harness.figures import Timing, show_progress

from bench.report import Report
from libdsec import Result

# Does its work once, and returns the seconds that count.
Contender = Callable[[], Awaitable[float]]

WARM_UP_ROUNDS = 5


def check(result: Result) -> None:
    if result.exit_code != 0:
        raise RuntimeError(f"a command failed: {result}")


def timing_row(seconds: Sequence[float]) -> dict[str, float]:
    timing = Timing.of(seconds)
    return {"median ms": timing.median, "p99 ms": timing.p99}


def ratio_by_round(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """A shared machine's speed drifts, so each run is set against the other's of its own round."""
    return statistics.median(own / other for own, other in zip(ours, theirs, strict=True))


async def take_turns(
    title: str, contenders: dict[str, Contender], rounds: int, rest: float = 0, warm_up: int = WARM_UP_ROUNDS
) -> dict[str, list[float]]:
    """Each one's seconds. Each turn waits `rest` seconds for the kernel to tidy up."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    order = random.Random(0)
    for number in range(1, warm_up + rounds + 1):
        for name in order.sample(list(contenders), len(contenders)):
            await asyncio.sleep(rest)
            samples[name].append(await contenders[name]())
        show_progress(title, number, warm_up + rounds)
    return {name: seconds[warm_up:] for name, seconds in samples.items()}


async def race(title: str, contenders: dict[str, Contender], rounds: int, rest: float = 0) -> Report:
    """The first contender is dsec."""
    samples = await take_turns(title, contenders, rounds, rest)
    timings = {name: Timing.of(seconds) for name, seconds in samples.items()}
    ours = next(iter(timings.values()))
    rows = {
        name: {
            "median ms": timing.median,
            "p99 ms": timing.p99,
            "dsec/this, median": ours.median / timing.median,
            "dsec/this, p99": ours.p99 / timing.p99,
        }
        for name, timing in timings.items()
    }
    return Report(f"{title} ({rounds} rounds)", rows)


def program(argv: Sequence[str]) -> Contender:
    """From start to exit, by the quickest way that Python has, so as not to handicap a peer."""
    path = shutil.which(argv[0])
    if path is None:
        raise SystemExit(f"{argv[0]} is missing; `scripts/setup --bench` installs it")
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]

    async def run() -> float:
        began = time.perf_counter()
        pid = os.posix_spawn(path, list(argv), {"PATH": "/usr/sbin:/usr/bin"}, file_actions=no_input)
        _, status = os.waitpid(pid, 0)
        seconds = time.perf_counter() - began
        if status != 0:
            raise RuntimeError(f"{' '.join(argv)} gave the exit code {os.waitstatus_to_exitcode(status)}")
        return seconds

    return run
