"""A Docker daemon of the benchmarks' own: a private socket and network, and no firewall rule."""

import asyncio
import json
import os
import subprocess
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
from examples.harness.node import BASE_TAR, BUILD

_PROGRAMS = BUILD / "tools/docker"
_START_SECONDS = 60

# It writes to these places whatever its settings say, and would change the host's kernel options.
# Those under net are its own namespace's.
_CONFINE = """
    for place in /run /opt; do mount -t tmpfs none $place; done
    mount -t overlay -o lowerdir=/etc,upperdir="$0/etc",workdir="$0/work" none /etc
    mount --bind /proc/sys/net /proc/sys/net
    mount --rbind -o ro /proc/sys /proc/sys
    ip link set lo up
    exec dockerd --config-file "$0/daemon.json"
"""


class Docker:
    """Called over its API, which spares it the start of its client."""

    def __init__(self, session: aiohttp.ClientSession, host: str) -> None:
        self.host = host  # For DOCKER_HOST.
        self._session = session

    async def call(self, method: str, path: str, **body: Any) -> Any:
        async with self._session.request(method, f"http://docker{path}", **body) as response:
            text = await response.text()
            if response.status >= 400:
                raise RuntimeError(f"Docker refused {method} {path}: {text}")
            return json.loads(text.splitlines()[-1]) if text.strip() else None

    async def run_and_keep(self, argv: Sequence[str], image: str = "base") -> str:
        """The container's id, once the command has ended."""
        request = {"Image": image, "Cmd": list(argv), "HostConfig": {"NetworkMode": "none"}}
        id = str((await self.call("POST", "/containers/create", json=request))["Id"])
        await self.call("POST", f"/containers/{id}/start")
        if (ending := await self.call("POST", f"/containers/{id}/wait"))["StatusCode"] != 0:
            raise RuntimeError(f"a command failed in Docker: {ending}")
        return id

    async def remove(self, id: str) -> None:
        await self.call("DELETE", f"/containers/{id}?force=true")

    async def run(self, argv: Sequence[str]) -> float:
        """The seconds until the command has ended. The container's removal is not among them."""
        began = time.perf_counter()
        id = await self.run_and_keep(argv)
        seconds = time.perf_counter() - began
        await self.remove(id)
        return seconds


@asynccontextmanager
async def daemon(scratch: Path, bridge: bool = False) -> AsyncIterator[tuple[str, Docker]]:
    """Gives its name with its version. It has the demo's base as the image "base".

    With `bridge` it has the default network, which leads nowhere.
    """
    if not (_PROGRAMS / "dockerd").exists():
        raise SystemExit("dockerd is missing; `scripts/setup --bench` unpacks it")
    home = scratch / f"docker-{os.urandom(2).hex()}"
    for name in ("etc", "work"):
        (home / name).mkdir(parents=True)
    cgroup = f"dsec-bench-{os.getpid()}"
    host = f"unix://{home}/socket"
    settings = {
        "hosts": [host],
        "data-root": f"{home}/data",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "cgroup-parent": f"/{cgroup}",
        "bridge": "" if bridge else "none",
    } | dict.fromkeys(("iptables", "ip6tables", "ip-forward", "ip-masq"), False)
    (home / "daemon.json").write_text(json.dumps(settings))
    with (home / "log").open("wb") as log:
        process = subprocess.Popen(
            ["unshare", "--mount", "--net", "sh", "-ec", _CONFINE, home],
            env={"PATH": f"{_PROGRAMS}:/usr/sbin:/usr/bin"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(home / "socket"))) as session:
            docker = Docker(session, host)
            version = await _wait_until_serving(docker, process, home / "log")
            with BASE_TAR.open("rb") as tar:
                await docker.call("POST", "/images/create?fromSrc=-&repo=base", data=tar)
            os.sync()
            yield f"Docker {version.partition('+')[0]}", docker
    finally:
        process.terminate()
        process.wait()
        for pattern in (cgroup, f"*/{cgroup}"):
            for path in Path("/sys/fs/cgroup").glob(pattern):
                with suppress(OSError):
                    path.rmdir()


async def _wait_until_serving(docker: Docker, process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(aiohttp.ClientError):
            return str((await docker.call("GET", "/version"))["Version"])
        await asyncio.sleep(0.1)
    raise SystemExit(f"Docker didn't start:\n{log.read_text()[-3000:]}")
