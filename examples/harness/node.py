"""A node of one's own, with its own socket and data directory, which leaves nothing behind."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from libdsec import DSecClient, DSecError, DSecSyncClient

from .interruption import Interruption

BUILD = Path(__file__).resolve().parents[2] / "build"
PROGRAM = Path(os.environ.get("DSEC_BUILD_DIR", BUILD)).resolve() / "dsec"
BASE_TAR = BUILD / "images/demo-base.tar"

_PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Node:
    client: DSecClient
    scratch: Path  # An empty directory, removed with the node.
    endpoint: str
    pid: int


def run_on_temporary_node(main: Callable[[Node], Awaitable[int]]) -> NoReturn:
    """Exits with the code that `main` returns. A signal cancels `main`, but never the clean-up."""
    if os.geteuid() != 0:
        sys.exit("a node needs root: run this with sudo")
    interruption = Interruption()

    async def until_signal(node: Node) -> int | None:
        async with node.client:
            code = await interruption.run(main(node))
            return interruption.exit_code if code is None else code

    with temporary_node() as node:
        code = asyncio.run(until_signal(node))
    sys.exit(code)


@contextmanager
def temporary_node(config: str = "") -> Iterator[Node]:
    # Not /tmp, which may be memory.
    directory = Path(tempfile.mkdtemp(prefix="dsec-", dir="/var/tmp"))
    endpoint = f"unix://{directory}/dsec.sock"
    log = directory / "node.log"
    (directory / "scratch").mkdir()
    (directory / "dsec.toml").write_text(f'[images]\ndefault_registry = ""\n[network]\nproxy = ""\n{config}')
    serve = [str(PROGRAM), "serve", f"--config={directory}/dsec.toml", f"--data-dir={directory}/data"]
    with log.open("wb") as output:
        # In a session of its own, so that Ctrl-C doesn't take it away before its sandboxes are stopped.
        daemon = subprocess.Popen(
            [*serve, f"--listen={endpoint}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    for name in ("DSEC_TOKEN", "DSEC_PROJECT"):
        os.environ.pop(name, None)  # It is for some other node.
    try:
        # Nothing restarts this node, so it is not worth waiting for.
        with DSecSyncClient(endpoint, reconnect_timeout=0) as client:
            _wait_until_serving(client, daemon, log)
            try:
                async_client = DSecClient(endpoint, reconnect_timeout=0)
                yield Node(async_client, directory / "scratch", endpoint, daemon.pid)
            finally:
                _stop_sandboxes(client, daemon, log)
    finally:
        daemon.terminate()
        try:
            daemon.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()
        shutil.rmtree(directory)


def _wait_until_serving(client: DSecSyncClient, daemon: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while daemon.poll() is None and time.monotonic() < deadline:
        try:
            client.list()
            return
        except DSecError:
            time.sleep(0.02)
    sys.exit(f"The node didn't start. `{PROGRAM} doctor` may say why. Its log:\n{log.read_text()}")


def _stop_sandboxes(client: DSecSyncClient, daemon: subprocess.Popen[bytes], log: Path) -> None:
    """They would outlive the daemon."""
    if daemon.poll() is None:
        _stop_all(client)
        return
    print(f"The node died. The end of its log:\n{log.read_text()[-4000:]}", file=sys.stderr)
    # A new daemon takes the sandboxes over, and so can stop them.
    with log.open("wb") as output, subprocess.Popen(daemon.args, stdout=output, stderr=output) as heir:
        try:
            _wait_until_serving(client, heir, log)
            _stop_all(client)
        finally:
            heir.terminate()


def _stop_all(client: DSecSyncClient) -> None:
    for job in {sandbox.job for sandbox in client.list() if sandbox.job}:
        client.job(job).stop()
    for sandbox in client.list():
        client.attach(sandbox.id).stop()
