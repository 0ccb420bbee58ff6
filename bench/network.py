"""What network rules cost."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from examples.harness.memory import settled_memory_use

from bench import stream_peer
from bench.link import SERVER_ADDRESS, SERVER_NAME
from bench.race import Contender, check, race, take_turns
from bench.report import Report
from bench.setting import Setting
from bench.throughput import TRANSFER_BYTES
from bench.work import all_at_once

_RULES = {"pypi": True, "npm": False, "203.0.113.0/24:443/tcp": True}


async def create(setting: Setting) -> Report:
    """Create plus first command with network rules, beside the same with none."""

    def contender(rules: dict[str, bool]) -> Contender:
        async def run() -> float:
            began = time.perf_counter()
            async with await setting.client.run_container(
                replace(setting.sandbox, network_rules=rules)
            ) as sandbox:
                check(await sandbox.exec(["/bin/true"]))
                return time.perf_counter() - began

        return run

    contenders = {"with rules": contender(_RULES), "with no network": contender({})}
    return await race("Create plus first command, with network rules", contenders, setting.rounds, rest=0.03)


async def memory(setting: Setting) -> Report:
    """The host's memory for each idle sandbox that has network rules."""
    args = replace(setting.sandbox, network_rules=_RULES)

    async def start() -> None:
        check(await (await setting.client.run_container(args)).exec(["/bin/true"]))

    await start()  # The gateway is paid for once.
    before = await settled_memory_use()
    await all_at_once(start() for _ in range(setting.sandboxes))
    each = (await settled_memory_use()).per_item_since(before, setting.sandboxes).total / 1024
    return Report(f"Idle with network rules ({setting.sandboxes} sandboxes)", {"dsec": {"KiB each": each}})


@contextmanager
def _server_behind_veth() -> Iterator[int]:
    """Gives its port."""
    argv = ["unshare", "--net", sys.executable, stream_peer.__file__, "serve", "0.0.0.0"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            port = int(server.stdout.readline())
            script = f"""
                ip link add near type veth peer name far netns {server.pid}
                ip address add 203.0.113.1/24 dev near
                ip link set near up
                nsenter -t {server.pid} -n ip address add {SERVER_ADDRESS}/24 dev far
                nsenter -t {server.pid} -n ip link set far up
            """
            subprocess.run(["sh", "-ec", script], check=True)
            yield port
        finally:
            subprocess.run(["ip", "link", "delete", "near"], check=False)
            server.kill()


async def rates(setting: Setting) -> Report:
    """One TCP stream each way under a CIDR rule and under a name, beside the same on a bare veth."""
    rules = {"203.0.113.0/24": True, SERVER_NAME: True}
    sandbox = await setting.client.run_container(replace(setting.sandbox, network_rules=rules))
    await sandbox.upload(stream_peer.__file__, "/stream_peer.py")

    def contender(route: str, direction: str, port: int) -> Contender:
        arguments = [
            direction,
            str(port),
            str(TRANSFER_BYTES),
            SERVER_NAME if route == "name" else SERVER_ADDRESS,
        ]

        async def run() -> float:
            if route == "veth":
                argv = [sys.executable, stream_peer.__file__, *arguments]
                return float(await asyncio.to_thread(lambda: subprocess.check_output(argv)))
            result = await sandbox.exec(["python3", "/stream_peer.py", *arguments])
            check(result)
            return float(result.stdout)

        return run

    rounds = max(setting.rounds // 20, 2)
    with _server_behind_veth() as port:
        contenders = {
            f"{route} {direction}": contender(route, direction, port)
            for route in ("veth", "CIDR", "name")
            for direction in ("down", "up")
        }
        samples = await take_turns("Data under network rules", contenders, rounds, warm_up=1)
    rate = {
        name: TRANSFER_BYTES / (1 << 20) / statistics.median(seconds) for name, seconds in samples.items()
    }
    rows = {
        name: {"MiB/s": rate[name], "over a bare veth": rate[name] / rate[f"veth {name.split()[1]}"]}
        for name in rate
    }
    return Report(
        f"Data under network rules (medians of {rounds} transfers of {TRANSFER_BYTES >> 20} MiB)", rows
    )
