"""scripts/cluster: a cluster on this machine, which runs until it is taken down."""

import argparse
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from scripts.lib.cluster_parts import (
    HUB,
    MOST_HOSTS,
    Credentials,
    Network,
    etcd_command,
    start,
    start_gateway,
    table,
)

BUILD = Path(os.environ.get("DSEC_BUILD_DIR") or "build").resolve()
HOME = Path(os.environ.get("DSEC_CLUSTER_DIR") or "build/cluster").resolve()
PROCESSES = HOME / "processes.json"
ETCD_URL = f"https://{HUB}:2379"
GATEWAYS = 2
PATIENCE = 120


def birth_of(pid: int) -> str | None:
    """Tells a process from a later one of its number."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields[19]


def note(name: str, pid: int) -> None:
    with PROCESSES.open("a") as file:
        print(json.dumps([name, pid, birth_of(pid)]), file=file)


def noted() -> list[tuple[str, int]]:
    """Those that still run, the latest first."""
    rows = [json.loads(line) for line in PROCESSES.read_text().splitlines()]
    return [(name, pid) for name, pid, birth in reversed(rows) if birth and birth_of(pid) == birth]


def end(pid: int) -> None:
    handle = os.pidfd_open(pid)
    for number in (signal.SIGTERM, signal.SIGKILL):
        signal.pidfd_send_signal(handle, number)
        if select.select([handle], [], [], 30)[0]:
            break
    os.close(handle)


def ask(endpoint: str, *arguments: str, token: str = "") -> "subprocess.CompletedProcess[str]":
    env = {"DSEC_ENDPOINT": endpoint, "DSEC_TOKEN": token}
    return subprocess.run(
        [BUILD / "dsec", *arguments], env=env, capture_output=True, text=True, timeout=PATIENCE
    )


def await_nodes(endpoint: str, token: str, count: int, started: int) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and len(noted()) == started:
        listing = ask(endpoint, "cluster", "nodes", "--json", token=token)
        if (
            listing.returncode == 0
            and [node["state"] for node in json.loads(listing.stdout)] == ["ready"] * count
        ):
            return
        time.sleep(0.1)
    logs = [
        f"{path}:\n{path.read_text()[-1000:]}" for path in sorted(HOME.rglob("*.log")) if path.stat().st_size
    ]
    raise RuntimeError("\n".join([*logs, "the cluster did not come up; the logs above say why"]))


def start_all(count: int) -> dict[str, str]:
    credentials = Credentials(HOME / "credentials")
    common = credentials.settings() | {"etcd": [ETCD_URL]}
    network = Network(HOME / "network.log")
    note("namespace", network.hub.holder.pid)
    etcd = etcd_command(HOME / "etcd", credentials, ETCD_URL, 2380)
    note("etcd", start([*network.hub.enter, *etcd], HOME / "etcd.log").pid)

    vm = {"accel": "tcg"} | ({"kernel": BUILD / "guest-kernel"} if (BUILD / "guest-kernel").exists() else {})
    for number in range(1, count + 1):
        address, home = network.add_host(), HOME / f"node{number}"
        note("namespace", network.hosts[address].holder.pid)
        home.mkdir()
        (home / "config.toml").write_text(
            f'data_dir = "data"\nlisten = {json.dumps(f"unix://{home}/sock")}\n'
            + table("store", {"url": HOME / "store"})
            + table("images", {"default_registry": ""})
            + table("vm", vm)
            + table("cluster", common | {"advertise": address})
        )
        node: list[str | Path] = [*network.hosts[address].enter, BUILD / "dsec", "node"]
        note(home.name, start([*node, "--config", home / "config.toml"], home / "node.log").pid)

    (HOME / "gateway.toml").write_text(table("cluster", common))
    urls = []
    for number in range(1, GATEWAYS + 1):
        program: list[str | Path] = [*network.hub.enter, BUILD / "dsec"]
        gateway, port = start_gateway(program, HOME / "gateway.toml", HOME / f"gateway{number}.log")
        note("gateway", gateway.pid)
        urls.append(f"http://127.0.0.1:{port}")
    for url in urls:
        await_nodes(url, credentials.token, count, len(PROCESSES.read_text().splitlines()))
    return {"DSEC_ENDPOINT": ",".join(urls), "DSEC_TOKEN": credentials.token}


def up(count: int) -> None:
    if PROCESSES.exists():
        sys.exit(f"cluster: one is up already, in {HOME}; run scripts/cluster down")
    if HOME.exists() and any(HOME.iterdir()):
        sys.exit(
            f"cluster: {HOME} is not empty, and `down` would remove it; name another in DSEC_CLUSTER_DIR"
        )
    HOME.mkdir(0o700, parents=True, exist_ok=True)
    PROCESSES.touch()
    try:
        variables = start_all(count)
    except BaseException:
        down()
        raise
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")


def stop_sandboxes_of(home: Path) -> None:
    """They outlive their node, so one that has died is started once more, on its own."""
    if not any((home / "data/sandboxes").glob("*")):
        return
    endpoint = f"unix://{home}/sock"
    node = start([BUILD / "dsec", "serve", "--config", home / "config.toml"], home / "node.log")
    try:
        while any((home / "data/sandboxes").glob("sb-*")) and node.poll() is None:
            listing = ask(endpoint, "ls", "--json")
            infos = json.loads(listing.stdout) if listing.returncode == 0 else []
            if infos:
                ask(endpoint, "stop", *(info["id"] for info in infos))
            time.sleep(0.05)
    finally:
        node.terminate()
        node.wait()


def down() -> None:
    if not PROCESSES.exists():
        return
    for _, pid in noted():
        end(pid)
    for home in HOME.glob("node*"):
        # Or the node would begin its rollouts again.
        for file in (home / "data").glob("rollouts.db*"):
            file.unlink()
        stop_sandboxes_of(home)
    shutil.rmtree(HOME)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/cluster", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("up", help="start etcd, two gateways and N nodes").add_argument("N", type=int)
    commands.add_parser("down", help="stop it all, and remove its sandboxes and images")
    arguments = parser.parse_args()
    if arguments.command == "down":
        return down()
    if not 1 <= arguments.N <= MOST_HOSTS:
        parser.error(f"N must be from 1 to {MOST_HOSTS}")
    try:
        return up(arguments.N)
    except (RuntimeError, subprocess.TimeoutExpired) as error:
        sys.exit(f"cluster: {error}")


if __name__ == "__main__":
    main()
