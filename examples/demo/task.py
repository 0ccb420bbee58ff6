"""Makes the task's four images: a Debian base, cachetools with a planted bug, pytest, and the real tests."""

from dataclasses import replace

from examples.harness.node import BASE_TAR, BUILD, Node
from examples.rollout import Task
from libdsec import DSecContainerRunArgs, Sandbox

SOURCE_FILE = "src/cachetools/__init__.py"

# With the bug, reading a key of an LRU cache no longer counts as using it.
RIGHT_LINE = "if key in self:  # __missing__"
BUGGY_LINE = "if key not in self:  # __missing__"

_TOOLKIT = "/usr/local/lib/python3.11/dist-packages"
_LAYERS = {"cachetools:bug": "/repo", "pytest:8": _TOOLKIT, "cachetools:tests": "/repo/tests"}


async def make_task(node: Node) -> Task:
    """Prepares the project and the toolkit in a sandbox, so that their bytecode suits the base's Python."""
    images = node.client.images
    await images.import_(BASE_TAR, "debian:12")
    args = DSecContainerRunArgs("debian:12", workdir="/repo", env={"PYTHONPATH": "src"}, job="demo")

    async with await node.client.run_container(args) as sandbox:
        await sandbox.upload(BUILD / "demo/toolkit", _TOOLKIT)
        sdist = next((BUILD / "demo/project").glob("*.tar.gz")).read_bytes()
        await _must(sandbox, "tar -xz --strip-components=1 --no-same-owner", stdin=sdist)
        passed = await _must(sandbox, "python3 -m pytest -q -p no:cacheprovider tests")
        print(f"  As released: {passed.decode().splitlines()[-1]}")

        await _plant_bug(sandbox)
        await _must(sandbox, "echo __pycache__ > .gitignore && git init -q && git add -A")
        await _must(sandbox, "git -c user.name=demo -c user.email=demo@localhost commit -qm Start")
        await _must(sandbox, "python3 -m compileall -qf src")

        for name, path in _LAYERS.items():
            tar = node.scratch / "layer.tar"
            tar.write_bytes(await _must(sandbox, f"tar -c -C {path} ."))
            await images.import_(tar, name, at=path)

    args = replace(args, workspace="cachetools:bug", toolkits=["pytest:8"], memory_limit_mb=512)
    return Task(args, tests="cachetools:tests", source="/repo/src")


async def _plant_bug(sandbox: Sandbox) -> None:
    source = (await sandbox.read_file(SOURCE_FILE)).decode()
    before, marker, after = source.partition("class LRUCache(")
    await sandbox.write_file(SOURCE_FILE, before + marker + after.replace(RIGHT_LINE, BUGGY_LINE, 1))


async def _must(sandbox: Sandbox, command: str, stdin: bytes = b"") -> bytes:
    result = await sandbox.run_shell(command, stdin=stdin, timeout=300, max_output=None)
    if result.exit_code != 0:
        raise RuntimeError(f"`{command}` failed:\n{result.stdout[-2000:]}{result.stderr}")
    return result.stdout_bytes
