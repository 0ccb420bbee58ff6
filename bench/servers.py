"""The servers of the measures of images. All are on loopback."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

from examples.harness.node import PROGRAM, Node, temporary_node
from tests.e2e.registry import Registry
from tests.e2e.seaweed import BUCKET, WEED, Seaweed

from bench import repository
from bench.work import run_program


@dataclass(frozen=True)
class Store:
    port: int
    files: Path
    node_config: str
    pack_bytes: Callable[[], int]  # All that it holds of images.


@contextmanager
def registry() -> Iterator[str]:
    """Serves the images of bench.repository. Gives its host and port."""
    with Registry(auth=None) as server:
        (server.home / "data").symlink_to(repository.STORAGE)
        yield server.host


@contextmanager
def s3(directory: Path) -> Iterator[Store]:
    """An empty one. Nodes that start meanwhile get its key, and no other."""
    if not WEED.exists():
        raise SystemExit("SeaweedFS is missing; `scripts/setup --bench` installs it with micromamba")
    with Seaweed(directory) as server:
        env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
            "AWS_ACCESS_KEY_ID": server.key_id,
            "AWS_SECRET_ACCESS_KEY": server.secret,
            "AWS_CONFIG_FILE": os.devnull,
            "no_proxy": "*",
        }
        with patch.dict(os.environ, env, clear=True):
            config = f'[store]\nurl = "s3://{BUCKET}"\nendpoint = "{server.endpoint}"'
            yield Store(server.port, server.home, config, partial(_pack_bytes, server))


def _pack_bytes(server: Seaweed) -> int:
    _, listing = server.request("GET", "", list_type="2", prefix="packs/")
    return sum(int(size.text or 0) for size in ElementTree.fromstring(listing).findall("{*}Contents/{*}Size"))


@asynccontextmanager
async def node(config: str = "") -> AsyncIterator[Node]:
    with temporary_node(config) as started:
        async with started.client:
            yield started


async def pull(node: Node, *names: str) -> None:
    await run_program("env", f"DSEC_ENDPOINT={node.endpoint}", PROGRAM, "image", "pull", *names)


def port_of(host: str) -> int:
    return int(host.rpartition(":")[2])
