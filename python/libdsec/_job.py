"""A job: its sandboxes, its trainer, and its rollouts with their results."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

from ._arguments import check_seconds, encode_json, query, segment
from ._body import Body, json_body
from ._errors import invalid_argument
from ._log import Log, fetch_log
from ._model_calls import ModelCall, model_call
from ._records import SandboxInfo, record, sandbox_infos
from ._rollouts import DSecRolloutArgs, JobInfo, RolloutInfo, RolloutResult, rollout_fields, rollout_result
from ._trainer import Model, Trainer
from ._transport import Transport

Named: TypeAlias = str | RolloutResult | RolloutInfo | DSecRolloutArgs

_MOST_AT_ONCE = 1024
_BATCH_BYTES = 4 << 20
_LONGEST_WAIT = 20.0  # Proxies cut a request that is silent for long.


class Results:
    """Gives each result once, as it comes. A loop over it may be left or cancelled, and begun again."""

    def __init__(self, transport: Transport, target: str, follow: bool, timeout: float | None) -> None:
        self._transport = transport
        self._target = target
        self._follow = follow
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._cursor = ""
        self._ready: deque[RolloutResult] = deque()
        self._seen: set[tuple[str, float]] = set()  # A node that has restarted begins again.

    def __aiter__(self) -> "Results":
        return self

    async def __anext__(self) -> RolloutResult:
        while not self._ready:
            is_last = time.monotonic() >= self._deadline
            count, left = await self._transport.repeat(self._read_page, resumes=True)
            if not self._ready and not count and (is_last or not (left or self._follow)):
                raise StopAsyncIteration
        return self._ready.popleft()

    async def _read_page(self) -> tuple[int, int]:
        wait = f"{min(max(self._deadline - time.monotonic(), 0), _LONGEST_WAIT):.3f}"
        parameters = query(
            ("cursor", self._cursor), ("wait", wait), ("follow", "true" if self._follow else None)
        )
        return await self._transport.call_once("GET", f"{self._target}/results{parameters}", self._take)

    def _take(self, page: dict[str, Any]) -> tuple[int, int]:
        for result in map(rollout_result, page["results"]):
            if (result.name, result.submitted_at) not in self._seen:
                self._seen.add((result.name, result.submitted_at))
                self._ready.append(result)
        self._cursor = page["cursor"]
        return len(page["results"]), page["left"]


class Job:
    """The sandboxes that were made with one `job`, and the rollouts that were submitted to it."""

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport = transport
        self._target = f"/v1/jobs/{segment('job', name)}"
        self.name = name

    async def pause(self) -> list[SandboxInfo]:
        """Pauses them all, and lists them. Those being created are waited for."""
        return await self._transport.call("POST", f"{self._target}/pause", sandbox_infos)

    async def resume(self) -> list[SandboxInfo]:
        """A sandbox that waits for the model stays frozen until its reply has come."""
        return await self._transport.call("POST", f"{self._target}/resume", sandbox_infos)

    async def stop(self) -> list[SandboxInfo]:
        """Cancels its rollouts, and stops and lists its sandboxes, those being created too."""
        return await self._transport.call("POST", f"{self._target}/stop", sandbox_infos)

    async def info(self) -> JobInfo:
        return await self._transport.call("GET", self._target, partial(record, JobInfo))

    async def attach(
        self,
        model: Model | None = None,
        *,
        policy_version: str | int = "",
        lease: float = 30,
        abandon_after: float | None = None,
    ) -> Trainer:
        """Makes this the job's trainer: any other is shut out, and all goes on.

        `model` answers the rollouts' calls: a server's URL, a `ModelServer`, or a function of a
        `ModelRequest`. After `lease` seconds of silence the job is paused, and after `abandon_after`, by
        default a day, it ends.
        """
        check_seconds("lease", lease)
        check_seconds("abandon_after", abandon_after)
        trainer = Trainer(self._transport, self.name, self._target, model, policy_version)
        await trainer._start(lease, abandon_after)
        return trainer

    async def submit(self, rollouts: DSecRolloutArgs | Iterable[DSecRolloutArgs]) -> list[RolloutInfo]:
        """Returns once they are stored. One whose name the job knows is not run again."""
        given: Iterable[Any] = (
            rollouts
            if isinstance(rollouts, Iterable) and not isinstance(rollouts, str | dict)
            else [rollouts]
        )
        texts = [encode_json("a rollout", rollout_fields(each)) for each in given]
        infos = []
        for body in _batches("rollouts", texts):
            infos += await self._transport.call("POST", f"{self._target}/rollouts", _rollout_infos, body)
        return infos

    async def rollouts(self) -> list[RolloutInfo]:
        """Those that have no result yet, by name."""
        return await self._transport.call("GET", f"{self._target}/rollouts", _rollout_infos)

    def results(self, *, follow: bool = False, timeout: float | None = None) -> Results:
        """All that are not acknowledged, and then each as it finishes.

        It ends when no rollout is left, unless it is to `follow`; or after `timeout` seconds.
        """
        check_seconds("timeout", timeout)
        return Results(self._transport, self._target, follow, timeout)

    async def trajectory(self, rollout: Named) -> Log:
        """Of one that has a result: its model calls, and then the log of each of its sandboxes."""
        name = segment("rollout", _name_of(rollout))
        return await fetch_log(self._transport, f"{self._target}/rollouts/{name}/trajectory")

    async def model_calls(self, rollout: Named) -> list[ModelCall]:
        """Those of its trajectory, in the order of their replies."""
        entries = (await self.trajectory(rollout)).entries
        return [model_call(entry) for entry in entries if entry["operation"] == "model_call"]

    async def acknowledge(self, rollouts: Named | Iterable[Named]) -> None:
        """Removes their results and trajectories. Do it once a checkpoint has what was learnt from them."""
        for body in _batches("names", _names_of(rollouts)):
            await self._transport.send("POST", f"{self._target}/acknowledge", body)

    async def cancel(self, rollouts: Named | Iterable[Named] | None = None) -> list[str]:
        """Ends those, or all, that have not ended, and gives their names. Each gets a "cancelled" result."""
        names = []
        for body in [json_body(b"{}")] if rollouts is None else _batches("names", _names_of(rollouts)):
            names += await self._transport.call(
                "POST", f"{self._target}/cancel", lambda reply: reply["cancelled"], body
            )
        return names


def _rollout_infos(reply: dict[str, Any]) -> list[RolloutInfo]:
    return [record(RolloutInfo, each) for each in reply["rollouts"]]


def _name_of(rollout: Named) -> str:
    if not isinstance(name := getattr(rollout, "name", rollout), str):
        raise invalid_argument(
            f"a rollout is given by its name or its result, not by a {type(rollout).__name__}"
        )
    return name


def _names_of(rollouts: Named | Iterable[Named]) -> list[bytes]:
    given = rollouts if isinstance(rollouts, Iterable) and not isinstance(rollouts, str) else [rollouts]
    return [encode_json("a name", _name_of(each)) for each in given]


def _batches(field: str, texts: list[bytes]) -> Iterator[Body]:
    begin = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if end == len(texts) or end - begin == _MOST_AT_ONCE or size + len(texts[end]) > _BATCH_BYTES:
            yield json_body(b'{"%b":[%b]}' % (field.encode(), b",".join(texts[begin:end])))
            begin, size = end, 0
