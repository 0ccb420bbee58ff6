"""The names that the manual's Python examples use and don't define.

Beside those of this module, an example has all of libdsec, `client`, `job`, and a `sandbox` if it uses one.
"""

import asyncio
import os
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from doc_inputs import MODEL_URL, PATCH
from libdsec import DSecContainerRunArgs, DSecRolloutArgs, DSecVerifyArgs

# Examples leave these imports out.
MODULES = {"asyncio": asyncio, "os": os, "sys": sys, "Path": Path}

# The repository in this image passes its tests.
SOLVED = DSecContainerRunArgs("solved", job="run-7")

_WORKER = """
import asyncio, openai
from libdsec import DSecClient

async def my_agent(sandbox, model):
    reply = await model.chat.completions.create(model="any", messages=[])
    await sandbox.run_shell("git apply", stdin=reply.choices[0].message.content)

async def main():
{example}

asyncio.run(main())
"""


def worker_program(example):
    return _WORKER.format(example=textwrap.indent(example, "    "))


def _rollout(name):
    sandbox = DSecContainerRunArgs("task:1")
    return DSecRolloutArgs(
        name, sandbox, ["my-agent", "Fix it"], verify=DSecVerifyArgs(["python3", "-m", "unittest"])
    )


def readers_own():
    """A trainer's data and functions. `learned` has what an example has handed to them."""
    learned = []

    async def play(sandbox):
        await sandbox.run_shell("git apply", stdin=PATCH)

    async def checkpointed_action(episode, turn):
        return "git apply /srv/fix.patch" if turn == 0 else f"echo {episode} {turn}"

    async def goto(url):
        async with aiohttp.request("GET", url, raise_for_status=True) as response:
            learned.append(await response.text())

    async def load_weights_into_server(state):
        learned.append(state.step)

    async def sample(messages):
        return [1, 2], [3], [-0.5]

    async def calls_through(job, model):
        async with await job.attach(model):
            await job.submit(_rollout("one"))
            return [call async for result in job.results() for call in await job.model_calls(result)]

    return {
        "learned": learned,
        "calls_through": calls_through,
        "patch": PATCH,
        "play": play,
        "step": 0,
        "n": 0,
        "token": "a secret",
        "task": DSecContainerRunArgs("task:1"),
        "checkpointed_action": checkpointed_action,
        "browser": SimpleNamespace(goto=goto),
        "names": ["debian:12", "ghcr.io/team/task:v2"],
        "batch": [SimpleNamespace(id="t1", image="task:1", prompt="Fix it", tests="tests:v3")],
        "learn": lambda reward, calls: learned.append((reward, len(calls))),
        "model": MODEL_URL,
        "sample": sample,
        "decode": str,
        "STEPS": 2,
        "rollouts_of": lambda step: [_rollout(f"{step}/t1/0")],
        "update": lambda episodes: learned.extend((result.reward, len(calls)) for result, calls in episodes),
        "load_checkpoint": lambda: SimpleNamespace(step=0, used=[]),
        "save_checkpoint": SimpleNamespace,
        "load_weights_into_server": load_weights_into_server,
    }
