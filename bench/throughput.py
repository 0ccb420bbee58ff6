"""How fast bytes move."""

import asyncio
import statistics
import subprocess
import sys
from contextlib import aclosing

from bench import stream_peer
from bench.race import Contender, take_turns
from bench.report import Report
from bench.setting import Setting

TRANSFER_BYTES = 512 << 20


def _transfer(direction: str, port: int) -> Contender:
    async def run() -> float:
        argv = [sys.executable, stream_peer.__file__, direction, str(port), str(TRANSFER_BYTES)]
        return float(await asyncio.to_thread(lambda: subprocess.check_output(argv)))

    return run


async def forward(setting: Setting) -> Report:
    """One TCP stream through a forwarded port, each way, beside the same programs on loopback."""
    sandbox = await setting.client.run_container(setting.sandbox)
    await sandbox.upload(stream_peer.__file__, "/stream_peer.py")
    server = await sandbox.spawn(["python3", "/stream_peer.py", "serve"])
    async with aclosing(server.stream()) as outputs:
        inner_port = int((await anext(outputs)).data)

    rounds = max(setting.rounds // 20, 2)
    with subprocess.Popen([sys.executable, stream_peer.__file__, "serve"], stdout=subprocess.PIPE) as local:
        try:
            assert local.stdout is not None
            local_port = int(local.stdout.readline())
            async with await sandbox.forward(inner_port) as forwarded:
                ports = {"dsec": forwarded.port, "loopback": local_port}
                contenders = {
                    f"{name} {direction}": _transfer(direction, port)
                    for name, port in ports.items()
                    for direction in ("up", "down")
                }
                samples = await take_turns("A forwarded port", contenders, rounds, warm_up=1)
        finally:
            local.kill()

    rates = {
        name: TRANSFER_BYTES / (1 << 20) / statistics.median(seconds) for name, seconds in samples.items()
    }
    rows = {
        label: {
            "dsec MiB/s": rates[f"dsec {direction}"],
            "loopback MiB/s": rates[f"loopback {direction}"],
            "dsec/loopback": rates[f"dsec {direction}"] / rates[f"loopback {direction}"],
        }
        for label, direction in (("into the sandbox", "up"), ("out of it", "down"))
    }
    return Report(f"A forwarded port (medians of {rounds} transfers of {TRANSFER_BYTES >> 20} MiB)", rows)
