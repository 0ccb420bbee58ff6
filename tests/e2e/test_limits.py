"""Limits on memory, CPU and processes. Every hog here is finite, in case a limit fails."""

import pytest

from libdsec import DSecError
from support import BACKEND, BUSYBOX, MIB, SLOWDOWN, eventually, sh

HOG = "exec python3 -c 'b\"x\" * (400 << 20)'"

FORK_UNTIL_REFUSED = """
import os, time
for made in range(200):
    try:
        if os.fork() == 0:
            os.closerange(0, 3)
            time.sleep(999)
    except BlockingIOError:
        break
print(made)
"""


def ending(result):
    return result.outcome, result.exit_code


@pytest.mark.short
def test_running_out_of_memory_is_named_then_and_only_then(create):
    sandbox = create(memory_limit_mb=128)
    assert ending(sandbox.run_shell(HOG)) == ("out_of_memory", 137)
    assert ending(sandbox.run_shell("kill -9 $$")) == ("signaled", 137)
    assert ending(sandbox.run_shell(f"({HOG}); echo survived")) == ("exited", 0)
    assert ending(sandbox.run_shell("kill -9 $$")) == ("signaled", 137)
    assert ending(sandbox.run_shell("sleep 99", timeout=0.1)) == ("timed_out", 137)
    assert sh(sandbox, "python3 -c 'print(len(b\"x\" * (64 << 20)) >> 20)'") == "64\n"
    most = {"container": 136, "microvm": 300, "fullvm": 750}[
        BACKEND
    ]  # QEMU and its translated code count too.
    assert 100 * MIB < sandbox.info().usage.peak_memory_bytes < most * MIB


def test_page_cache_does_not_run_a_sandbox_out_of_memory(create):
    sandbox = create(BUSYBOX, memory_limit_mb=32)
    sandbox.write_file("/in", bytes(80 * MIB))
    assert sh(sandbox, "cp /in /out && wc -c < /out") == f"{80 * MIB}\n"


def test_fifty_hungry_workers_harm_neither_the_agent_nor_a_neighbour(create):
    sandbox, neighbour = create(memory_limit_mb=128), create(BUSYBOX)
    sh(neighbour, "sleep 999 &")
    worker = "dd if=/dev/zero bs=20M count=1 status=none | sleep 1"
    result = sandbox.run_shell(f"for n in {{1..50}}; do {worker} & done; wait", timeout=60 * SLOWDOWN)
    assert result.outcome in ("exited", "out_of_memory")
    assert sandbox.info().usage.peak_memory_bytes > 100 * MIB
    assert sh(sandbox, "echo fine") == "fine\n"
    sh(neighbour, "pidof sleep")


def test_memory_that_no_kill_frees_is_never_the_platforms_fault(create):
    sandbox = create(memory_limit_mb=32)
    sandbox.run_shell("for n in {1..100}; do head -c 1M /dev/zero > /dev/shm/$n; done", timeout=20 * SLOWDOWN)
    try:
        assert sandbox.run_shell("true").outcome in ("exited", "out_of_memory")
        assert sandbox.read_file("/etc/hostname") == b"sandbox\n"
    except DSecError as error:
        assert error.fault == "sandbox", error  # noqa: PT017
    assert sandbox.stop().state == "stopped"


def test_a_sandbox_at_its_process_limit_still_answers(create):
    sandbox, neighbour = create(pids_limit=20), create(BUSYBOX, pids_limit=20)
    assert sandbox.exec(["python3", "-c", FORK_UNTIL_REFUSED]).stdout == "19\n"
    assert sandbox.exec(["python3", "-c", FORK_UNTIL_REFUSED]).stdout == "0\n"
    assert sandbox.info().usage.processes == 19
    assert sandbox.read_file("/etc/hostname") == b"sandbox\n"
    assert sh(neighbour, "echo a | cat | cat") == "a\n"
    sh(sandbox, "exec pkill -9 python3")
    eventually(lambda: sandbox.info().usage.processes == 0)


def test_a_timeout_ends_a_command_that_keeps_forking(create):
    sandbox = create(BUSYBOX, pids_limit=30)
    storm = "hop() { [ $1 -gt 0 ] && (hop $(($1 - 1)) &); }; for n in 1 2 3 4; do hop 2000; done; sleep 99"
    assert sandbox.run_shell(storm, timeout=0.3).outcome == "timed_out"
    eventually(lambda: sandbox.info().usage.processes == 0, 2)


@pytest.mark.containers_only("a guest counts its waits as CPU time")
def test_cpu_time_is_capped_across_all_processes(create):
    program = """
import os, time
began, child = time.monotonic(), os.fork()
start = time.process_time()
while time.process_time() - start < 0.2:
    pass
if child:
    os.wait()
    print(0.4 / (time.monotonic() - began))
"""
    # A busy host only lowers the share, so this bound needs no slack for it.
    assert float(sh(create(cpu_cores_limit=0.25), "python3 -S", stdin=program)) < 0.375


@pytest.mark.containers_only("emulation needs more than that")
def test_the_smallest_limits_are_enough_for_a_command(create):
    sandbox = create(BUSYBOX, memory_limit_mb=16, pids_limit=1, cpu_cores_limit=0.01)
    assert sh(sandbox, "echo small") == "small\n"
