"""The task: write a small Python function. Its problems, its images, and the rollouts of a step."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from examples.harness.node import BASE_TAR, Node
from libdsec import DSecContainerRunArgs, DSecRolloutArgs, DSecVerifyArgs

GROUP_SIZE = 4

_BASE, _AGENT, _TESTS = "debian:12", "agent:1", "hidden-tests:1"
_REWARD_FILE = "/tmp/reward"


@dataclass(frozen=True)
class Problem:
    name: str
    parameters: str
    returns: str
    example: str  # The agent has this one.
    hidden_test: str


PROBLEMS = [
    Problem("last", "items", "the last item of a list", "last([1, 2]) == 2", "last([4, 9, 1, 3]) == 3"),
    Problem("reverse", "text", "the string reversed", "reverse('ab') == 'ba'", "reverse('hello') == 'olleh'"),
    Problem("larger", "a, b", "the larger of a and b", "larger(2, 5) == 5", "larger(7, -9) == 7"),
    Problem("shout", "text", "the string in upper case", "shout('a') == 'A'", "shout('Oh, no') == 'OH, NO'"),
]


async def import_images(node: Node) -> None:
    agent, tests = node.scratch / "agent", node.scratch / "tests"
    agent.mkdir()
    shutil.copy(Path(__file__).with_name("agent.py"), agent)
    tests.mkdir()
    for problem in PROBLEMS:
        # The reward is written last, so a solution earns nothing by exiting with 0.
        (tests / f"{problem.name}.py").write_text(
            f"from solution import {problem.name}\n"
            f"assert {problem.example}\n"
            f"assert {problem.hidden_test}\n"
            f"with open({_REWARD_FILE!r}, 'w') as reward: reward.write('1')\n"
        )
    await node.client.images.import_(BASE_TAR, _BASE)
    await node.client.images.import_(agent, _AGENT, at="/opt/agent")
    await node.client.images.import_(tests, _TESTS, at="/tests")


def rollouts_of(step: int) -> list[DSecRolloutArgs]:
    """Always the same for a step, names and all, so a trainer that has restarted just submits them again."""
    return [_rollout(step, problem, sample) for problem in PROBLEMS for sample in range(GROUP_SIZE)]


def _rollout(step: int, problem: Problem, sample: int) -> DSecRolloutArgs:
    request = (
        f"Write a Python function `{problem.name}({problem.parameters})` that returns {problem.returns}."
    )
    return DSecRolloutArgs(
        name=f"{step}/{problem.name}/{sample}",
        sandbox=DSecContainerRunArgs(_BASE, toolkits=[_AGENT], workdir="/work", memory_limit_mb=256),
        command=["python3", "/opt/agent/agent.py", request, problem.example],
        verify=DSecVerifyArgs(
            ["python3", f"/tests/{problem.name}.py"],
            tests=_TESTS,
            keep=["/work/solution.py"],
            env={"PYTHONPATH": "/work"},
            reward_file=_REWARD_FILE,
            timeout=20,
        ),
        timeout=600,
        labels={"step": str(step), "group": f"{step}/{problem.name}"},
    )
