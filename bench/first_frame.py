"""docker-py drops the output that it reads together with a stream's head, and more often the busier it is."""

import asyncio
import json
import subprocess

from examples.harness.node import BASE_TAR
from tests.e2e import outside
from tests.e2e.nodes import Node

from bench.report import Report
from bench.setting import Setting

_SPINNERS = (0, 4)
# dsec takes no care for a client that calls itself Docker's CLI.
_USER_AGENTS = {"unguarded": "Docker-Client", "guarded": "docker-sdk-python"}


def _try(host: str, user_agent: str, buffer: int, spinners: int, execs: int) -> dict[str, float]:
    driver = [outside.venv("docker") / "bin/python", outside.DRIVERS / "busy_docker_client.py"]
    command = [*driver, host, user_agent, str(buffer), str(spinners), str(execs)]
    return dict(json.loads(subprocess.check_output(command, env=outside.environment())))


def _measure(execs: int) -> dict[str, dict[str, float]]:
    node = Node(tcp="http")
    rows: dict[str, dict[str, float]] = {}
    try:
        with node.start().client() as client:
            client.images.import_(BASE_TAR, "base")
        tcp = f"tcp{node.url.removeprefix('http')}/t/{node.token}"
        # Python 3.14 has the larger buffer.
        ways = {"Unix socket": (node.endpoint, 8192), "TCP": (tcp, 8192), "TCP, 128 KiB": (tcp, 131072)}
        for transport, (host, buffer) in ways.items():
            for spinners in _SPINNERS:
                row = rows[f"{transport}, {spinners} busy threads"] = {}
                for care, user_agent in _USER_AGENTS.items():
                    result = _try(host, user_agent, buffer, spinners, execs)
                    row |= {f"{care} {name}": figure for name, figure in result.items()}
    finally:
        node.close()
    return rows


async def first_frame(setting: Setting) -> Report:
    """Outputs that a busy docker-py loses, with dsec's care for that and without."""
    rows = await asyncio.to_thread(_measure, setting.rounds)
    return Report(f"Of {setting.rounds} execs by docker-py: outputs lost, and the median time", rows)
