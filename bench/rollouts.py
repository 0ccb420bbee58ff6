"""What the relay adds to a model call, and how soon a preempted job goes on."""

import asyncio
import random
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from examples.harness.figures import Timing

from bench import model_peer
from bench.report import Report
from bench.setting import Setting
from libdsec import DSecRolloutArgs, Job, ModelReply, ModelRequest

_RELAY = "http://model.dsec.internal"
_PEER = ["python3", "-c", Path(model_peer.__file__).read_text()]
_CALLS_A_TURN = 10
_RESUMES = 5

_Turn = Callable[[], Awaitable[bytes]]


async def _answer(request: ModelRequest) -> ModelReply:
    return ModelReply(model_peer.REPLY)


@asynccontextmanager
async def _on_host(*arguments: str) -> AsyncIterator[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, model_peer.__file__, *arguments, stdin=pipe, stdout=pipe
    )
    assert process.stdin is not None and process.stdout is not None  # noqa: PT018
    try:
        yield process.stdin, process.stdout
    finally:
        process.kill()
        await process.wait()


@asynccontextmanager
async def _job(setting: Setting, name: str) -> AsyncIterator[Job]:
    job = setting.client.job(f"bench-{name}")
    try:
        yield job
    finally:
        await job.stop()
        await job.acknowledge([result async for result in job.results()])


async def _agent_in(setting: Setting, job: Job) -> _Turn:
    await job.submit(DSecRolloutArgs("agent", replace(setting.sandbox, job=None), "sleep 3600"))
    while (id := (await job.rollouts())[0].sandbox) is None:
        await asyncio.sleep(0.01)
    agent = await (await setting.client.attach(id)).spawn([*_PEER, "ask", _RELAY])
    outputs = agent.stream()

    async def turn() -> bytes:
        await agent.write(f"{_CALLS_A_TURN}\n")
        line = b""
        while not line.endswith(b"\n"):
            line += (await anext(outputs)).data
        return line

    return turn


async def relay(setting: Setting) -> Report:
    """A model call from a rollout, beside the same from the host straight to the server."""
    async with AsyncExitStack() as stack:
        _, server = await stack.enter_async_context(_on_host("serve"))
        url = f"http://127.0.0.1:{int(await server.readline())}"
        to_peer, from_peer = await stack.enter_async_context(_on_host("ask", url))

        async def direct() -> bytes:
            to_peer.write(b"%d\n" % _CALLS_A_TURN)
            return await from_peer.readline()

        turns: dict[str, _Turn] = {"direct": direct}
        for name, model in (("function", _answer), ("server", url)):
            job = await stack.enter_async_context(_job(setting, name))
            await stack.enter_async_context(await job.attach(model))
            turns[f"relayed to a {name}"] = await _agent_in(setting, job)
        samples: dict[str, list[float]] = {name: [] for name in turns}
        order = random.Random(0)
        for _ in range(1 + setting.rounds // 2):
            for name in order.sample(list(turns), len(turns)):
                samples[name] += map(float, (await turns[name]()).split())
    timings = {name: Timing.of(seconds[_CALLS_A_TURN:]) for name, seconds in samples.items()}
    peer = timings["direct"].median
    rows = {
        name: {
            "median ms": each.median,
            "p99 ms": each.p99,
            "ms added": each.median - peer,
            "over direct": each.median / peer,
        }
        for name, each in timings.items()
    }
    return Report("A model call of 16 KiB, with a reply of 2 KiB", rows)


class _Rounds:
    """A model that answers each rollout once in a round, and keeps its next call."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._to_answer: set[str] = set()
        self._kept: dict[str, asyncio.Future[None]] = {}
        self.all_are_back = asyncio.Event()

    def begin(self, names: list[str]) -> None:
        self.all_are_back.clear()
        kept, self._kept = self._kept, {}
        waiting = {name: call for name, call in kept.items() if not call.done()}
        self._to_answer = set(names) - set(waiting)
        for call in waiting.values():
            call.set_result(None)

    async def __call__(self, request: ModelRequest) -> ModelReply:
        if request.rollout not in self._to_answer:
            call = self._kept[request.rollout] = asyncio.get_running_loop().create_future()
            if len(self._kept) == self._count:
                self.all_are_back.set()
            await call
        self._to_answer.discard(request.rollout)
        return await _answer(request)


async def resume(setting: Setting) -> Report:
    """From a new trainer's attach until every agent of a paused job has its reply, and has asked again."""
    names = [f"agent-{n}" for n in range(setting.sandboxes)]
    model = _Rounds(len(names))
    seconds: dict[str, list[float]] = {"after a preemption": [], "with no preemption": [], "the pause": []}
    async with _job(setting, "resume") as job:
        trainer = await job.attach(model)
        sandbox = replace(setting.sandbox, job=None)
        await job.submit(DSecRolloutArgs(name, sandbox, [*_PEER, "loop", _RELAY]) for name in names)
        await model.all_are_back.wait()
        for _ in range(_RESUMES):
            began = time.perf_counter()
            model.begin(names)
            await model.all_are_back.wait()
            seconds["with no preemption"].append(time.perf_counter() - began)

            began = time.perf_counter()
            await job.pause()
            seconds["the pause"].append(time.perf_counter() - began)
            await trainer.close()
            await asyncio.sleep(1)

            began = time.perf_counter()
            model.begin(names)
            trainer = await job.attach(model)
            await model.all_are_back.wait()
            seconds["after a preemption"].append(time.perf_counter() - began)
            await asyncio.sleep(1)
        await trainer.close()
    timings = {name: Timing.of(each) for name, each in seconds.items()}
    peer = timings["with no preemption"].median
    rows = {
        name: {"median ms": each.median, "slowest ms": each.p99, "over no preemption": each.median / peer}
        for name, each in timings.items()
    }
    return Report(f"A round of {len(names)} rollouts", rows)
