"""A network of the benchmarks' own, where the kernel holds servers to a rate."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

MEGABYTES_A_SECOND = 125

SERVER_ADDRESS = "203.0.113.2"
SERVER_NAME = "server.test"

_CLONE_NEWNET = 0x40000000
_CLONE_NEWNS = 0x20000


def enter_own_network() -> None:
    """Leaves this thread, and all that it starts, with nothing but a loopback, and a name for one server."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET | _CLONE_NEWNS) != 0:
        sys.exit(f"can't make a network namespace, which needs root: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    with tempfile.NamedTemporaryFile("w", buffering=1) as hosts:
        hosts.write(f"127.0.0.1 localhost\n{SERVER_ADDRESS} {SERVER_NAME}\n")
        os.chmod(hosts.name, 0o644)
        subprocess.run(["mount", "--bind", hosts.name, "/etc/hosts"], check=True)


@contextmanager
def limited(*ports: int) -> Iterator[None]:
    """All that these ports send shares one link. Other traffic passes by it."""
    _tc("qdisc add dev lo root handle 1: htb")
    try:
        rate = f"rate {MEGABYTES_A_SECOND}mbps burst 256k cburst 256k quantum 65536"
        _tc(f"class add dev lo parent 1: classid 1:1 htb {rate}")
        _tc("qdisc add dev lo parent 1:1 handle 2: pfifo")
        for port in ports:
            _tc(f"filter add dev lo parent 1: protocol ip u32 match ip sport {port} 0xffff flowid 1:1")
        yield
    finally:
        _tc("qdisc del dev lo root")


def bytes_sent() -> int:
    """Over the limited link so far, or 0 if there is none."""
    queues = json.loads(_tc("-statistics -json qdisc show dev lo"))
    return sum(queue["bytes"] for queue in queues if queue["handle"] == "2:")


def _tc(command: str) -> bytes:
    return subprocess.check_output(["tc", *command.split()])
