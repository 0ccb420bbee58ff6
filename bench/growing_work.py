"""The kinds of work whose growth is measured. Each prepares a node for a size, and gives what counts."""

import io
import json
import os
import tarfile
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

import aiohttp
from examples.harness.node import Node
from tests.e2e.oci_images import image_of

from bench.race import check
from libdsec import DSecClient, DSecContainerRunArgs, DSecFnCallArgs, DSecFnCallCase, DSecRolloutArgs, Sandbox

Work = Awaitable[object]
Prepare = Callable[[Node, int], Awaitable[Work]]

_BASE = DSecContainerRunArgs("base", workdir="/work")
_REPEATS = 20  # Of a call that alone is too short to measure.


def _tar_of(files: Iterable[tuple[str, bytes]]) -> bytes:
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for name, data in files:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return output.getvalue()


def _small_files(count: int, directory: str = "files") -> list[tuple[str, bytes]]:
    return [(f"{directory}/{number}", os.urandom(100)) for number in range(count)]


def _saved(node: Node, data: bytes) -> Path:
    (node.scratch / "saved").write_bytes(data)
    return node.scratch / "saved"


async def _repeat(call: Callable[[], Work]) -> None:
    for _ in range(_REPEATS):
        await call()


async def _get(node: Node, target: str) -> None:
    """For the routes that the SDK has no method for."""
    connector = aiohttp.UnixConnector(node.endpoint.removeprefix("unix://"))
    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
        await (await session.get(f"http://node{target}")).read()


async def _changed(node: Node, files: int) -> Sandbox:
    sandbox = await node.client.run_container(_BASE)
    check(await sandbox.run_shell(f"head -c {100 * files} /dev/urandom | split -a 6 -b 100"))
    return sandbox


async def _layer(node: Node, files: int) -> Work:
    return node.client.images.import_(_saved(node, _tar_of(_small_files(files))), "layer")


async def _layers(node: Node, count: int) -> Work:
    image = image_of(*(_tar_of(_small_files(100, f"layer-{number}")) for number in range(count)))
    index = json.dumps({"schemaVersion": 2, "manifests": [image.descriptor()]}).encode()
    blobs = [(f"blobs/{blob.digest.replace(':', '/')}", blob.data) for blob in image.walk()]
    archive = _tar_of([("oci-layout", b'{"imageLayoutVersion": "1.0.0"}'), ("index.json", index), *blobs])

    async def work(path: Path) -> None:
        await node.client.images.import_(path, "layers")
        await node.client.run_container(DSecContainerRunArgs("base", workspace="layers"))

    return work(_saved(node, archive))


async def _file(node: Node, megabytes: int) -> Work:
    sandbox = await node.client.run_container(_BASE)

    async def work() -> None:
        await sandbox.write_file("file", b"x" * megabytes * 10**6)
        await sandbox.read_file("file")

    return work()


async def _output(node: Node, megabytes: int) -> Work:
    sandbox = await node.client.run_container(_BASE)
    return sandbox.run_shell(f"head -c {megabytes}MB /dev/zero", max_output=None)


async def _log(node: Node, entries: int) -> Work:
    sandbox = await node.client.run_container(_BASE)

    async def work() -> None:
        for number in range(entries):
            await sandbox.exec(["true"], key=str(number))
        await _get(node, f"/v1/sandboxes/{sandbox.id}/log")

    return work()


async def _upload(node: Node, files: int) -> Work:
    (node.scratch / "files").mkdir()
    for name, data in _small_files(files):
        (node.scratch / name).write_bytes(data)
    return (await node.client.run_container(_BASE)).upload(node.scratch / "files", "/work")


async def _download(node: Node, files: int) -> Work:
    return (await _changed(node, files)).download("/work", node.scratch / "files")


async def _fork(node: Node, files: int) -> Work:
    return (await _changed(node, files)).fork(1)


async def _verify(node: Node, files: int) -> Work:
    return (await _changed(node, files)).verify("true")


async def _changes(node: Node, files: int) -> Work:
    return _get(node, f"/v1/sandboxes/{(await _changed(node, files)).id}/changes?limit={files}")


async def _listing(node: Node, sandboxes: int) -> Work:
    for _ in range(sandboxes):
        await node.client.run_container(_BASE)
    return _repeat(node.client.list)


async def _search(node: Node, ended: int) -> Work:
    for _ in range(ended):
        await (await node.client.run_container(_BASE)).stop()
    return _repeat(lambda: _get(node, "/v1/search?state=ended&text=absent"))


async def _images(node: Node, count: int) -> Work:
    async def work() -> None:
        for number in range(count):
            await node.client.images.import_(_saved(node, _tar_of(_small_files(1))), f"image-{number}")
        await node.client.images.list()

    return work()


async def _projects(node: Node, count: int) -> Work:
    projects = node.client.projects

    async def work() -> None:
        for number in range(count):
            await projects.create_token((await projects.create(f"lab/team-{number}")).path)
        await projects.list()
        await projects.tokens()

    return work()


async def _see_through(client: DSecClient, count: int, *, cancels: bool) -> None:
    job = client.job("growth")
    await job.submit([DSecRolloutArgs(str(number), _BASE, "true") for number in range(count)])
    if cancels:
        await job.rollouts()
        await job.cancel()
    await job.acknowledge([result async for result in job.results()])


async def _rollouts(node: Node, count: int) -> Work:
    return _see_through(node.client, count, cancels=False)


async def _queued_rollouts(node: Node, count: int) -> Work:
    await node.client.projects.create("full", max_sandboxes=1)
    await node.client.images.share("base", "full")

    async def work() -> None:
        async with DSecClient(node.endpoint, project="full") as client, await client.run_container(_BASE):
            await _see_through(client, count, cancels=True)

    return work()


async def _batch(node: Node, cases: int) -> Work:
    args = DSecFnCallArgs(image="base", code="print(input())")
    check(await node.client.run_fncall(DSecFnCallArgs(image="base", code="")))
    return node.client.run_fncall_batch(args, [DSecFnCallCase(str(number)) for number in range(cases)])


async def _rules(node: Node, count: int) -> Work:
    sandbox = await node.client.run_container(_BASE)
    await sandbox.set_network_rules({"*": False})
    rules = {f"203.0.113.{n}" if n % 2 else f"*.host-{n}.test": n % 3 == 0 for n in range(count)}
    return _repeat(lambda: sandbox.set_network_rules(rules))


def _build(step: str) -> Prepare:
    async def prepare(node: Node, steps: int) -> Work:
        text = "\n".join(["FROM base", *(step.format(number) for number in range(steps))])
        return node.client.images.build(None, "built", dockerfile_text=text)

    return prepare


# With the usual size of each.
KINDS: dict[str, tuple[int, Prepare]] = {
    "files in a layer": (20_000, _layer),
    "layers, imported and started": (20, _layers),
    "MB of a file, written and read": (20, _file),
    "MB of output": (20, _output),
    "commands with keys, and their log": (200, _log),
    "files uploaded": (2000, _upload),
    "files downloaded": (2000, _download),
    "changed files in a fork": (2000, _fork),
    "changed files in a grading": (2000, _verify),
    "changed files listed": (1000, _changes),
    "sandboxes listed": (20, _listing),
    "ended sandboxes searched": (200, _search),
    "images, imported and listed": (100, _images),
    "projects with tokens, made and listed": (500, _projects),
    "rollouts run": (20, _rollouts),
    "rollouts queued and cancelled": (500, _queued_rollouts),
    "cases in a batch": (100, _batch),
    "network rules": (25, _rules),
    "RUN steps": (20, _build("RUN touch /{}")),
    "ENV steps": (40, _build("ENV V{}=value")),
}
