"""The blocking client: threads, Ctrl-C and forks."""

import inspect
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import libdsec
from libdsec import DSecContainerRunArgs
from support import BUSYBOX, SLOWDOWN, eventually, fails, sh


@pytest.mark.parametrize(
    ("original", "twin"),
    [
        (libdsec.DSecClient, libdsec.DSecSyncClient),
        (libdsec.Sandbox, libdsec.SyncSandbox),
        (libdsec.Images, libdsec.SyncImages),
        (libdsec.Job, libdsec.SyncJob),
        (libdsec.Shell, libdsec.SyncShell),
        (libdsec.Process, libdsec.SyncProcess),
        (libdsec.Forward, libdsec.SyncForward),
        (libdsec.StreamedResponse, libdsec.SyncStreamedResponse),
        (libdsec.WebSocket, libdsec.SyncWebSocket),
    ],
)
def test_every_method_has_a_blocking_twin_with_its_parameters(original, twin):
    def methods(kind):
        members = inspect.getmembers(kind, inspect.isfunction)
        return {name: inspect.signature(method).parameters for name, method in members if name[0] != "_"}

    assert methods(twin) == methods(original)
    assert not any(inspect.iscoroutinefunction(getattr(twin, name)) for name in methods(twin))


def test_threads_share_one_client_and_run_side_by_side(client, create, unique):
    meeting = create(BUSYBOX)

    def rollout(n):
        sh(meeting, f"mkdir -p /here/{n}; until [ $(ls /here | wc -l) = 8 ]; do sleep 0.05; done")
        with client.run_container(DSecContainerRunArgs(BUSYBOX, job=unique)) as sandbox:
            return [sh(sandbox, "cat", stdin=f"{n} {step}") for step in range(10)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(rollout, range(8))) == [[f"{n} {step}" for step in range(10)] for n in range(8)]
    assert client.list(job=unique) == []


async def test_it_works_inside_a_running_event_loop(shared_sandbox):
    assert sh(shared_sandbox, "echo as in a notebook") == "as in a notebook\n"


def test_closing_fails_the_calls_in_progress_and_leaves_no_thread(node, create):
    sandbox = create(BUSYBOX)
    before = set(threading.enumerate())
    with ThreadPoolExecutor(1) as pool:
        with node.client() as other:
            running = pool.submit(other.attach(sandbox.id).run_shell, "exec sleep 999")
            eventually(lambda: sandbox.run_shell("pidof sleep").stdout)
        with fails("invalid_argument", naming="closed"):
            running.result()
    assert set(threading.enumerate()) <= before
    eventually(lambda: not sandbox.run_shell("pidof sleep").stdout)
    with fails("invalid_argument", naming="closed"):
        other.list()
    with other:
        assert other.attach(sandbox.id).info().state == "running"


def test_ctrl_c_kills_the_command_and_then_stops_the_sandbox(node, create):
    program = """
import signal, sys, libdsec
signal.signal(signal.SIGINT, signal.default_int_handler)
with libdsec.DSecSyncClient() as client, client.attach(sys.argv[1]) as sandbox:
    try:
        sandbox.run_shell("exec sleep 901")
    except KeyboardInterrupt:
        sandbox.run_shell("exec sleep 902")
"""
    sandbox = create(BUSYBOX)

    def sleeps():
        return [line.split()[-1] for line in sh(sandbox, "busybox ps").splitlines() if "sleep" in line]

    with subprocess.Popen(
        [sys.executable, "-c", program, sandbox.id], env=node.env, stderr=subprocess.PIPE
    ) as user:
        try:
            for expected in ("901", "902"):
                eventually(lambda: sleeps() == [expected])  # noqa: B023
                user.send_signal(signal.SIGINT)
            assert user.communicate(timeout=30 * SLOWDOWN)[1].endswith(b"KeyboardInterrupt\n")
        finally:
            user.kill()
    assert sandbox.info().state == "stopped"


def test_a_client_survives_a_fork_and_needs_no_close(node, shared_sandbox):
    program = """
import multiprocessing, sys, libdsec
sandbox = libdsec.DSecSyncClient().attach(sys.argv[1])
def echo(n):
    return int(sandbox.run_shell(f"echo {n}").stdout)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(echo, range(4)), echo(4))
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, shared_sandbox.id]
    user = subprocess.run(command, env=node.env, capture_output=True, text=True, timeout=60 * SLOWDOWN)
    assert (user.stdout, user.stderr, user.returncode) == ("[0, 1, 2, 3] 4\n", "", 0)
