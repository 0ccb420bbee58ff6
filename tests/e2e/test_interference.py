"""Code that works against its agent must not hang a call, harm a neighbour or pass for the platform."""

import asyncio
import shlex

import pytest

from libdsec import DSecContainerRunArgs, DSecError
from support import BASE_TAR, BUSYBOX, DEBIAN, SLOWDOWN, fails, sh, start_inner_server, within


def keep_running(sandbox, program):
    """Returns when the program has printed something."""
    process = sandbox.spawn(["python3", "-uc", f"import os, socket, time\n{program}\ntime.sleep(9999)"])
    assert next(process.stream()).stream == "stdout"


def codes_of(call, times):
    codes = set()
    for _ in range(times):
        try:
            call().kill()
        except DSecError as error:
            codes.add((error.code, error.fault))
    return codes


def test_descriptors_in_flight_do_not_close_a_neighbours_ports(new_node):
    node = new_node(wrapper=["prlimit", "--nofile=400"])
    with node.client() as client:
        client.images.import_(BASE_TAR, DEBIAN)
        hoarder, neighbour = (client.run_container(DSecContainerRunArgs(DEBIAN)) for _ in range(2))
        start_inner_server(neighbour)
        keep_running(
            hoarder,
            "a, b = socket.socketpair()\nfor _ in 'ab': socket.send_fds(a, [b'x'], [0] * 250)\nprint()",
        )
        assert neighbour.request(8000, "POST", "/mirror", body="sent").text == "sent"


def test_terminals_that_are_used_up_without_a_name(sandbox):
    keep_running(sandbox, "for _ in range(256): os.close(os.openpty()[0])\nprint()")
    with fails("sandbox_interfered", fault="sandbox", naming="terminals"):
        sandbox.spawn("true", tty=True)


def test_a_terminal_that_is_taken_first(sandbox):
    program = """
print()
while True:
    try: os.close(os.open("/dev/pts/0", os.O_RDWR))
    except OSError: pass
"""
    keep_running(sandbox, "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)" + program)
    assert codes_of(lambda: sandbox.spawn("true", tty=True), 20) <= {("sandbox_interfered", "sandbox")}


def test_a_process_that_is_stopped_before_it_starts(create):
    sandbox = create(BUSYBOX)
    sandbox.spawn("while :; do kill -STOP -1; done")
    with within(60):
        assert codes_of(lambda: sandbox.spawn("true"), 10) <= {("sandbox_interfered", "sandbox")}


def test_a_deep_background_job_does_not_slow_a_timeout(create):
    sandbox = create(BUSYBOX)
    shell = sandbox.open_shell()
    chain = """grow() { if [ $1 = 0 ]; then touch /grown; exec sleep 999; fi; grow $(($1 - 1)) & wait; }
        read _ < /go; grow 400"""
    sh(sandbox, "mkfifo /go")
    shell.run(f"sh -c {shlex.quote(chain)} &")
    with within(15):
        assert shell.run("echo > /go; sleep 999", timeout=3 * SLOWDOWN).outcome == "timed_out"
    assert shell.run("pidof sleep | wc -w; ls /grown").stdout == "1\n/grown\n"


@pytest.mark.long
async def test_waiting_calls_do_not_lock_out_a_kill(create, async_client):
    sandbox = await async_client.attach(create(BUSYBOX).id)
    process = await sandbox.spawn("sleep 999")
    waits = asyncio.gather(*(process.wait() for _ in range(1100)))
    await asyncio.sleep(3 * SLOWDOWN)
    await asyncio.wait_for(process.kill(), 30 * SLOWDOWN)
    assert {result.exit_code for result in await waits} == {137}
