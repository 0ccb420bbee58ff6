"""The real gateway: its rate and balance with simulated nodes, and its delay with a real one."""

import asyncio
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from examples.harness.node import BASE_TAR, PROGRAM
from scripts.lib.cluster_parts import Command, Credentials, etcd_command, start, start_gateway, table

from bench.race import Contender, check, race
from bench.report import Report
from bench.setting import Setting
from libdsec import DSecClient, Sandbox

SIMULATION = PROGRAM.with_name("dsec-simulation")
ETCD_URL = "https://127.0.0.1:2379"  # The benchmarks have a network of their own.
FILLING_CONNECTIONS = 512
# A call in progress takes two of the gateway's descriptors.
BURST_CONNECTIONS = 4000


@dataclass(frozen=True)
class Front:
    home: Path
    credentials: Credentials
    settings: dict[str, object]
    port: int
    gateway_pid: int
    stack: ExitStack

    def run(self, command: Command) -> None:
        process = start(command, self.home / "log")
        self.stack.callback(process.wait)
        self.stack.callback(process.terminate)

    def client(self) -> DSecClient:
        return DSecClient(f"http://127.0.0.1:{self.port}", token=self.credentials.token)

    def gateway_seconds(self) -> float:
        fields = Path(f"/proc/{self.gateway_pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def on_cores(cores: list[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


@contextmanager
def front(setting: Setting, cores: list[int], groups: str = "X25519") -> Iterator[Front]:
    """etcd, and a gateway on those cores. Hosts differ in their key exchange, so it is named."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=setting.scratch)))
        credentials = Credentials(home / "credentials")
        settings = credentials.settings() | {"etcd": [ETCD_URL], "tls_groups": groups}
        (home / "gateway.toml").write_text(table("cluster", settings))
        etcd = start(etcd_command(home / "etcd", credentials, ETCD_URL, 2380), home / "log")
        gateway, port = start_gateway([*on_cores(cores), PROGRAM], home / "gateway.toml", home / "log")
        for process in (etcd, gateway):
            stack.callback(process.wait)
            stack.callback(process.terminate)
        yield Front(home, credentials, settings, port, gateway.pid, stack)


async def await_nodes(client: DSecClient, count: int) -> None:
    for _ in range(600):
        if [node.state for node in (await client.cluster.nodes()).nodes] == ["ready"] * count:
            return
        await asyncio.sleep(0.1)
    raise SystemExit("the cluster's nodes did not come up")


async def placement(setting: Setting, groups: str = "X25519") -> Report:
    """One gateway core fills SIMULATED nodes, and then takes a burst."""
    sizes, (own, *others) = setting.sizes, sorted(os.sched_getaffinity(0))
    simulation: list[str | Path] = [*on_cores(others or [own]), SIMULATION]
    rows: dict[str, dict[str, float]] = {}
    with front(setting, [own], groups) as cluster:
        files = cluster.credentials

        async def measure(name: str, count: int, connections: int, *flags: str) -> None:
            load = f"--port {cluster.port} --token {files.token} --job job{len(rows)} --creations {count}"
            before = cluster.gateway_seconds()
            command = [*simulation, "load", *load.split(), "--connections", str(connections), *flags]
            outcome = json.loads(subprocess.check_output(command))
            used = max(cluster.gateway_seconds() - before, 0.01)
            rows[name] = {"a second": count / outcome["seconds"], "a gateway CPU second": count / used}
            if flags:
                return
            counts = [node.sandboxes for node in (await client.cluster.nodes()).nodes]
            rows[name] |= {
                "median, ms": 1000 * outcome["median"],
                "p99, ms": 1000 * outcome["p99"],
                "rare images warm, %": 100 * outcome["warm"] / outcome["rare"],
                "live": sum(counts),
                "fullest over mean": max(counts) / statistics.mean(counts),
            }

        async with cluster.client() as client:
            await await_nodes(client, 0)
            where = [
                "--etcd",
                ETCD_URL,
                "--ca-file",
                str(files.ca_file),
                "--certificate",
                str(files.certificate),
            ]
            cluster.run([*simulation, "nodes", "--count", str(sizes.nodes), *where, "--key", files.key])
            await await_nodes(client, sizes.nodes)
            await measure("a burst into empty nodes", sizes.cluster_burst, BURST_CONNECTIONS)
            await measure(
                "filling", max(sizes.cluster_live - 2 * sizes.cluster_burst, 1), FILLING_CONNECTIONS
            )
            await measure("the last burst", sizes.cluster_burst, BURST_CONNECTIONS)
            await measure(
                "/healthz, which goes to no node", sizes.cluster_burst, FILLING_CONNECTIONS, "--health"
            )
    by_chance = Counter(random.choices(range(sizes.nodes), k=sizes.cluster_burst))
    rows["a burst, placed by chance"] = {
        "fullest over mean": max(by_chance.values()) * sizes.nodes / sizes.cluster_burst
    }
    return Report(
        f"Keyed creations on {sizes.nodes} SIMULATED nodes, through a gateway on one core, with {groups}",
        rows,
    )


async def placement_with_p384(setting: Setting) -> Report:
    return await placement(setting, "P-384")


async def command(setting: Setting) -> Report:
    """run_shell("true") through a gateway, beside the same straight to its real node."""
    with front(setting, sorted(os.sched_getaffinity(0))) as cluster:
        home = cluster.home
        (home / "node.toml").write_text(
            'data_dir = "data"\nlisten = "http://127.0.0.1:7070"\n[store]\nurl = "store"\n'
            + table("vm", {"accel": "tcg"})
            + table("cluster", cluster.settings | {"link": "https://127.0.0.1:7071"})
        )
        cluster.run([PROGRAM, "node", "--config", home / "node.toml"])
        async with cluster.client() as client:
            await await_nodes(client, 1)
            await client.images.import_(BASE_TAR, "base")
            token = (home / "data/admin.token").read_text().strip()
            async with (
                await client.run_container(setting.sandbox) as sandbox,
                DSecClient("http://127.0.0.1:7070", token=token) as direct,
            ):

                def timed(handle: Sandbox) -> Contender:
                    async def contender() -> float:
                        began = time.perf_counter()
                        check(await handle.run_shell("true"))
                        return time.perf_counter() - began

                    return contender

                contenders = {
                    "straight to the node": timed(await direct.attach(sandbox.id)),
                    "through a gateway": timed(sandbox),
                }
                return await race('run_shell("true") in a cluster', contenders, 5 * setting.rounds)
