"""Who gets a busy core. These compare shares of CPU time, which don't depend on the machine's speed."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BACKEND, BUSYBOX, eventually, host_pids_of, sh


def spin_on_one_core(sandbox):
    if BACKEND != "container":
        sandbox.spawn("while :; do :; done")
        for thread in os.listdir(f"/proc/{host_pids_of(sandbox.id)[0]}/task"):
            os.sched_setaffinity(int(thread), {min(os.sched_getaffinity(0))})
        return
    mask = 1 << min(os.sched_getaffinity(0))
    sandbox.spawn(["taskset", f"{mask:x}", "sh", "-c", "while :; do :; done"])


def cpu_seconds(sandbox):
    return sandbox.info().usage.cpu_seconds


@pytest.mark.parametrize(("lower", "higher"), [("best_effort", None), (None, "latency_sensitive")])
def test_a_class_yields_to_the_next_and_still_stops(create, lower, higher):
    low, high = create(BUSYBOX, qos=lower), create(BUSYBOX, qos=higher)
    assert (low.info().qos, high.info().qos) == (lower, higher)
    spin_on_one_core(low)
    spin_on_one_core(high)
    eventually(lambda: cpu_seconds(high) > 0.1)
    low_before, high_before = cpu_seconds(low), cpu_seconds(high)
    eventually(lambda: cpu_seconds(high) > high_before + 0.5)
    assert cpu_seconds(low) - low_before < (cpu_seconds(high) - high_before) / 3
    assert low.stop().state == "stopped"


@pytest.mark.long
@pytest.mark.containers_only("it pins processes inside")
def test_a_shell_that_is_starved_past_its_timeout_lives_on(create):
    core = f"{1 << min(os.sched_getaffinity(0)):x}"
    shells = [create(BUSYBOX, qos="best_effort").open_shell() for _ in range(4)]
    for shell in shells:
        shell.run(f"taskset -p {core} $$")
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(shell.run, "while :; do :; done", timeout=2) for shell in shells]
        time.sleep(1)
        with create(BUSYBOX, qos="latency_sensitive") as one, create(BUSYBOX, qos="latency_sensitive") as two:
            spin_on_one_core(one)
            spin_on_one_core(two)
            time.sleep(9)
        assert {run.result().outcome for run in runs} == {"timed_out"}
    assert {shell.run("(exit 11)").exit_code for shell in shells} == {11}


@pytest.mark.containers_only("QEMU's own counts too")
def test_cpu_time_counts_commands_that_have_ended_and_no_waiting(create):
    sandbox = create(BUSYBOX)
    assert cpu_seconds(sandbox) == 0
    sandbox.run_shell("ulimit -t 1; while :; do :; done")
    spent = cpu_seconds(sandbox)
    assert 0.7 < spent < 2  # The limit counts whole ticks, of which a busy host gives it only parts.
    sh(sandbox, "sleep 0.5")
    assert cpu_seconds(sandbox) - spent < 0.4
