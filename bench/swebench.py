"""SWE-bench's published harness on dsec and on Docker. The times are those of its own logs."""

import asyncio
import re
import statistics
import time
from datetime import datetime
from pathlib import Path

from examples.harness.node import BASE_TAR
from tests.e2e import outside
from tests.e2e.swe_instance import BASE, Instance, logs_of, run

from bench import docker, servers
from bench.report import Report
from bench.setting import Setting, Sizes

# Each container still gets its link.
_NO_WAY_OUT = '[docker]\nnetwork_rules = { "*" = false }'

# What the harness logs as each step begins, and at the end.
_STEPS = {
    "start ms": "Creating container for",
    "patch ms": "Container for .* started",
    "stop ms": "Attempting to stop container",
    "remove ms": "Attempting to remove container",
    "end": "Container .* removed successfully",
}


def _steps_of(log: str) -> dict[str, float]:
    """What one instance spent outside its tests."""

    def find(pattern: str) -> str:
        if not (match := re.search(pattern, log, re.MULTILINE)):
            raise RuntimeError(f"the harness didn't log `{pattern}`:\n{log[-2000:]}")
        return match[1]

    times = [datetime.fromisoformat(find(rf"^(\S+ \S+) - INFO - {line}")) for line in _STEPS.values()]
    steps = {
        name: 1000 * (end - start).total_seconds()
        for name, start, end in zip(_STEPS, times, times[1:], strict=False)
    }
    tests = 1000 * float(find(r"Test runtime: (\S+) seconds"))
    steps["patch ms"] -= tests
    total = sum(steps.values())
    return steps | {"outside ms": total, "without stop ms": total - steps["stop ms"], "tests ms": tests}


def _grade(instance: Instance, host: str, directory: Path, sizes: Sizes) -> dict[str, float]:
    """The means of the instances' steps, and the time of the whole run."""
    venv, env = outside.venv("swebench"), outside.environment(DOCKER_HOST=host)
    instance.build(env)
    run([venv / "bin/python", "-c", "import swebench.cli.cli, swebench.harness"], env)  # Writes its bytecode.
    patches = {f"copy-{number}": instance.record["patch"] for number in range(sizes.instances)}
    began = time.perf_counter()
    report = instance.grade(venv, env, directory, patches, f"--workers={sizes.graders}")
    seconds = time.perf_counter() - began
    if report["resolved_instances"] != sizes.instances:
        raise RuntimeError(f"the right patch didn't resolve every instance: {report}")
    rows = [_steps_of((logs_of(directory, id) / "run_instance.log").read_text()) for id in patches]
    return {name: statistics.mean(row[name] for row in rows) for name in rows[0]} | {"whole run s": seconds}


def _client_start_ms() -> float:
    """The harness starts the client to stop a container, and again to remove it."""
    env, rounds = outside.environment(), 10
    began = time.perf_counter()
    for _ in range(rounds):
        run(["docker", "--version"], env)
    return 1000 * (time.perf_counter() - began) / rounds


async def swebench(setting: Setting) -> Report:
    """What SWE-bench's harness spends outside the tests, beside Docker."""
    scratch, sizes = setting.scratch / "swebench", setting.sizes
    instance = Instance(scratch / "instance")
    async with servers.node(_NO_WAY_OUT) as node:
        await node.client.images.import_(BASE_TAR, BASE)
        ours = await asyncio.to_thread(_grade, instance, node.endpoint, scratch / "ours", sizes)
    async with docker.daemon(setting.scratch, bridge=True) as (name, peer):
        theirs = await asyncio.to_thread(_grade, instance, peer.host, scratch / "theirs", sizes)
    rows = {
        "dsec": ours,
        name: theirs,
        "Docker/dsec": {column: theirs[column] / ours[column] for column in ours},
        "docker --version": dict.fromkeys(("stop ms", "remove ms"), _client_start_ms()),
    }
    return Report(f"SWE-bench's harness: means of {sizes.instances} instances, {sizes.graders} at once", rows)
