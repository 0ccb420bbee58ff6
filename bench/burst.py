"""The paper's experiment on loading images on demand."""

import asyncio
import statistics
from collections.abc import Callable, Coroutine
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from examples.harness.node import Node

from bench import link, peers, pieces, repository, servers
from bench.cost import Cost, cost_of, forget
from bench.report import Report
from bench.repository import Image
from bench.setting import Setting
from bench.work import all_at_once, project_and_toolkit, run_in_new_sandbox, run_program, tests_command
from libdsec import DSecContainerRunArgs

# As Docker's downloads. The first images' tests then run while later ones come.
_PULLS_AT_ONCE = 3

Step = Callable[[str], Coroutine[Any, Any, None]]  # Given an image's name.


async def images(setting: Setting) -> list[Image]:
    """Three layers each: Debian, filler, and the project with pytest."""
    size = setting.sizes.image_mb
    layers = [[pieces.debian()], pieces.filler(size - 200), list(await project_and_toolkit(setting))]
    return [
        repository.image(
            f"burst-{size}-{number}", [[pieces.mark(number), *layer] for layer in layers if layer]
        )
        for number in range(setting.sizes.images)
    ]


async def burst(setting: Setting) -> Report:
    """Sandboxes of many images at once: loaded on demand, warm, and pulled first."""
    made = await images(setting)
    with servers.registry() as registry:
        arms = _Arms(setting, [f"{registry}/{image.name}" for image in made])
        with servers.s3(setting.scratch) as s3:
            async with servers.node(s3.node_config) as publisher:
                await cost_of("publishing", servers.pull(publisher, *arms.names), setting.scratch)
            with link.limited(servers.port_of(registry), s3.port):
                costs = await arms.on_demand("first node", s3) | await arms.on_demand("second node", s3)
        if setting.with_pulls:
            with link.limited(servers.port_of(registry)):
                costs["pull first, dsec"] = await arms.pulled_by_dsec()
                costs["pull first, buildah"] = await arms.pulled_by_buildah()

    warm = statistics.mean(cost.seconds for name, cost in costs.items() if name.endswith("warm"))
    cold = costs["first node, cold"].seconds
    rows = {
        name: cost.columns()
        | {
            "MB fetched": cost.fetched_mb,
            "time/warm": cost.seconds / warm,
            "time/first cold": cost.seconds / cold,
        }
        for name, cost in costs.items()
    }
    gzipped = sum(path.stat().st_size for path in made[0].layers)
    sizes = f"{made[0].tar_bytes / 1e6:.0f} MB ({gzipped / 1e6:.0f} gzipped)"
    title = f"{setting.sizes.per_image} sandboxes for each of {len(made)} images of {sizes}"
    return Report(f"{title}, at {link.MEGABYTES_A_SECOND} MB/s", rows)


class _Arms:
    def __init__(self, setting: Setting, names: list[str]) -> None:
        self.names = names
        self._scratch = setting.scratch
        self._per_image = setting.sizes.per_image
        self._command = tests_command(setting.sizes.runs)

    async def on_demand(self, title: str, s3: servers.Store) -> dict[str, Cost]:
        """On a new node, which finds the traces of any node before it."""
        forget(s3.files)
        costs = {}
        async with servers.node(s3.node_config) as node:
            for name in (f"{title}, cold", f"{title}, warm"):
                costs[name] = await self._run(name, self._tests_on(node))
                await node.client.job("bench").stop()
        return costs

    async def pulled_by_dsec(self) -> Cost:
        forget(repository.STORAGE)
        async with servers.node() as node:
            return await self._run("dsec's pull", self._tests_on(node), lambda name: servers.pull(node, name))

    async def pulled_by_buildah(self) -> Cost:
        forget(repository.STORAGE)
        with TemporaryDirectory(dir=self._scratch) as homes:
            # Images in one home are unpacked one at a time, which would slow the peer.
            home = {name: Path(homes, str(number)) for number, name in enumerate(self.names)}
            return await self._run(
                "buildah's pull",
                lambda name: run_program(*peers.buildah_run(home[name], name, self._command)),
                lambda name: run_program(*peers.buildah_pull(home[name], name)),
            )

    async def _run(self, title: str, run_tests: Step, pull: Step | None = None) -> Cost:
        turns = asyncio.Semaphore(_PULLS_AT_ONCE)

        async def one_image(name: str) -> None:
            if pull is not None:
                async with turns:
                    await pull(name)
            await all_at_once(run_tests(name) for _ in range(self._per_image))

        return await cost_of(title, all_at_once(map(one_image, self.names)), self._scratch)

    def _tests_on(self, node: Node) -> Step:
        return lambda name: run_in_new_sandbox(
            node.client, DSecContainerRunArgs(name, job="bench"), self._command
        )
