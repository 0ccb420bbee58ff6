"""What the end-to-end tests share: paths, waiting, expected errors, and looks at the host."""

import os
import random
import socket
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from libdsec import DSecError

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DSEC_BUILD_DIR") or REPO / "build").resolve()
DSEC = BUILD / "dsec"
BASE_TAR = REPO / "build/images/test-base.tar"
FNCALL_TAR = REPO / "build/images/fncall-base.tar"

# See conformance.py.
BACKEND = os.environ.get("DSEC_TEST_BACKEND") or "container"
GUEST_KERNEL = REPO / "build/guest-kernel"

# Multiplies every generous bound, for slow machines such as an emulated guest.
SLOWDOWN = float(os.environ.get("DSEC_TEST_SLOWDOWN") or (1 if BACKEND == "container" else 5))

# The images of the shared node.
DEBIAN = "debian"
BUSYBOX = "busybox"

MIB = 1 << 20


def eventually(condition, seconds=15):
    """Waits until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + seconds * SLOWDOWN
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds * SLOWDOWN:g} seconds"
        time.sleep(0.02)
    return value


@contextmanager
def within(seconds):
    began = time.monotonic()
    yield
    assert time.monotonic() - began < seconds * SLOWDOWN


@contextmanager
def fails(code, *, naming="", fault="request", errno=None):
    """Expects a DSecError, whose message holds `naming`."""
    with pytest.raises(DSecError) as caught:
        yield caught
    error = caught.value
    assert (error.code, error.fault) == (code, fault), error
    assert naming in error.message
    assert errno is None or error.errno == errno, error
    assert fault == "platform" or not error.retryable


def sh(sandbox, command, **options):
    """The stdout of a command that must succeed."""
    result = sandbox.run_shell(command, **options)
    assert (result.outcome, result.exit_code) == ("exited", 0), result
    return result.stdout


def sleepers(sandbox):
    return len(sandbox.run_shell("pidof sleep").stdout.split())


def start_inner_server(sandbox):
    """Returns once inner_server.py listens there."""
    server = sandbox.spawn(["python3", "-c", Path(__file__).with_name("inner_server.py").read_text()])
    assert next(server.stream()).data.startswith(b"ready")


def cgroups_of(*sandbox_ids):
    return [
        Path(parent, name)
        for parent, names, _ in os.walk("/sys/fs/cgroup")
        for name in names
        if any(sandbox_id in name for sandbox_id in sandbox_ids)
    ]


def host_pids_of(sandbox_id):
    """What the sandbox's commands have running, as the host numbers it."""
    files = (procs for cgroup in cgroups_of(sandbox_id) for procs in cgroup.rglob("cgroup.procs"))
    return sorted({int(pid) for procs in files for pid in procs.read_text().split()})


def status_of(text):
    """The fields of a /proc/PID/status."""
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


def agent_pid_of(sandbox):
    """The host's number for the sandbox's PID 1. Leaves a `sleep` running there, which that adopts.

    For a VM it is the keeper, which stands in for that.
    """
    if BACKEND != "container":
        return int(status_of(Path(f"/proc/{host_pids_of(sandbox.id)[0]}/status").read_text())["PPid"])
    inner_pid = sh(sandbox, "sleep 9999 & echo $!").strip()
    statuses = (status_of(Path(f"/proc/{pid}/status").read_text()) for pid in host_pids_of(sandbox.id))
    (agent,) = (int(status["PPid"]) for status in statuses if status["NSpid"].split()[-1] == inner_pid)
    assert status_of(Path(f"/proc/{agent}/status").read_text())["NSpid"].split()[1:][-1] == "1"
    return agent


def free_port():
    """Below the range of outgoing connections, so that none takes it while a node is down.

    For the same reason each of pytest's workers takes its own share of them.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(20000 + worker, 32768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().choice(ports)))
            return probe.getsockname()[1]


def raw_request(method, target, body=b"", *, token=None, size=None, **headers):
    """`size` is the Content-Length, for a body that is not all here."""
    headers["Content-Length"] = len(body) if size is None else size
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))
