"""Forks and builds, beside Docker's."""

import asyncio
import io
import random
import statistics
import tarfile
import time
from collections.abc import Awaitable
from dataclasses import replace
from pathlib import Path

from examples.harness.figures import show_progress
from examples.harness.node import BASE_TAR

from bench import docker, pieces
from bench.report import Report
from bench.setting import Setting

_FORKS = 16
_CHANGE = "mkdir /work && head -c 10M /dev/urandom | split -b 100K - /work/"

_DOCKERFILE = """FROM base
ARG VERSION=1
ENV MODE=test
WORKDIR /repo
COPY requirements.txt .
RUN cp requirements.txt /etc/requirements.txt
RUN useradd --create-home agent
COPY . .
RUN python3 -m compileall -q .
RUN git init -q && git add . && echo $VERSION >/etc/version
USER agent
CMD ["python3"]
"""


async def _seconds(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def _report(title: str, times: dict[str, list[float]]) -> Report:
    first = statistics.median(next(iter(times.values())))
    rows = {
        name: {
            "median ms": 1000 * statistics.median(each),
            "slowest ms": 1000 * max(each),
            "over the first": statistics.median(each) / first,
        }
        for name, each in times.items()
    }
    return Report(title, rows)


async def import_large(setting: Setting) -> None:
    large = setting.scratch / "large.tar"
    with large.open("wb") as tar:
        tar.writelines(pieces.members_of(BASE_TAR))
        for copy in range(setting.sizes.layer_mb * 10**6 // BASE_TAR.stat().st_size):
            tar.writelines(pieces.members_of(BASE_TAR, f"filler/{copy}"))
        tar.write(bytes(1024))
    await setting.client.images.import_(large, "large")
    large.unlink()


async def _fork(setting: Setting, image: str) -> float:
    async with await setting.client.run_container(replace(setting.sandbox, container_image=image)) as source:
        await source.run_shell(_CHANGE)

        async def fork_and_run() -> None:
            results = await asyncio.gather(
                *(fork.exec(["ls", "/work"]) for fork in await source.fork(_FORKS))
            )
            if any(result.exit_code for result in results):
                raise RuntimeError("a fork lacks the changes")

        seconds = await _seconds(fork_and_run())
    await setting.client.job("bench").stop()
    return seconds


async def _commit(peer: docker.Docker) -> float:
    source = await peer.run_and_keep(["sh", "-c", _CHANGE])
    containers = []

    async def commit_and_run() -> None:
        image = (await peer.call("POST", f"/commit?container={source}&repo=committed", json={}))["Id"]
        containers.extend(
            await asyncio.gather(*(peer.run_and_keep(["ls", "/work"], image) for _ in range(_FORKS)))
        )

    seconds = await _seconds(commit_and_run())
    await asyncio.gather(*map(peer.remove, [source, *containers]))
    await peer.call("DELETE", "/images/committed")
    return seconds


async def fork(setting: Setting) -> Report:
    """16 forks after writing 10 MB, on a small and a large image, beside `docker commit` and 16 runs."""
    await import_large(setting)
    rounds = max(2, setting.rounds // 30)
    async with docker.daemon(setting.scratch) as (name, peer):
        arms = {
            "dsec": lambda: _fork(setting, "base"),
            f"dsec, on {setting.sizes.layer_mb} MB": lambda: _fork(setting, "large"),
            name: lambda: _commit(peer),
        }
        times: dict[str, list[float]] = {arm: [] for arm in arms}
        for done in range(rounds):
            for arm in random.sample(list(arms), len(arms)):
                times[arm].append(await arms[arm]())
            show_progress("fork", done + 1, rounds)
    await setting.client.images.remove("large")
    return _report(f"{_FORKS} sandboxes from a changed disk, and a command in each", times)


def _make_context(context: Path) -> bytes:
    context.mkdir()
    (context / "Dockerfile").write_text(_DOCKERFILE)
    (context / "requirements.txt").write_text("pytest\n")
    for number in range(500):
        (context / f"module{number}.py").write_text(f"VALUE = {random.randbytes(5000).hex()!r}\n")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.add(context, ".")
    return packed.getvalue()


async def build(setting: Setting) -> Report:
    """A Dockerfile of 12 lines over 500 files, cached and not, beside Docker's builder."""
    context = setting.scratch / "context.tar"
    context.write_bytes(tar := _make_context(setting.scratch / "context"))
    rounds = max(2, setting.rounds // 30)
    async with docker.daemon(setting.scratch) as (name, peer):

        async def ours(cache: bool) -> None:
            await setting.client.images.build(context, "built", dockerfile_text=_DOCKERFILE, cache=cache)

        async def theirs(cache: bool) -> None:
            last = await peer.call(
                "POST",
                f"/build?t=built&networkmode=none&nocache={int(not cache)}",
                data=io.BytesIO(tar),
                headers={"Content-Type": "application/x-tar"},
            )
            if "error" in last:
                raise RuntimeError(f"Docker's build failed: {last}")

        times: dict[str, list[float]] = {}
        for done in range(rounds):
            for who, builder in (("dsec", ours), (name, theirs)):
                cold = await _seconds(builder(False))
                times.setdefault(f"{who}, cached", []).append(await _seconds(builder(True)))
                times.setdefault(f"{who}, not cached", []).append(cold)
            show_progress("build", done + 1, rounds)
    return _report("A build, with its context sent as a tar", times)
