"""Waiting, pools, and what befalls a call when its client or its node goes."""

import asyncio
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from libdsec import DSecClient, DSecFnCallArgs
from support import BUSYBOX, SLOWDOWN, eventually, fails, status_of, within
from tars import busybox_members, member

SPIN = "while :; do :; done"


def script(code, **fields):
    return DSecFnCallArgs(language="sh", code=code, **{"timeout": 60 * SLOWDOWN} | fields)


def lane_groups(node):
    return [group for link in node.data_view.glob("cgroups/*") for group in link.readlink().glob("fncall-*")]


def lane_keepers(node):
    (root,) = (link for link in node.data_view.glob("cgroups/*") if link.name in ("pids", "unified"))
    keepers = []
    for pid in (root / "agents/cgroup.procs").read_text().split():
        try:
            status = status_of(Path(f"/proc/{pid}/status").read_text())
        except OSError:
            continue
        if status["Name"] == "dsec-lane" and len(status["NSpid"].split()) == 2:
            keepers.append(int(pid))
    return keepers


def test_time_in_the_queue_is_not_charged(small_node, threads):
    with small_node("cores = 1").client() as client:
        hog = threads.submit(client.run_fncall, script(SPIN, timeout=2 * SLOWDOWN))
        eventually(lambda: client.fncall_info().running)
        waiter = threads.submit(client.run_fncall, script("echo ran", timeout=0.5 * SLOWDOWN))
        eventually(lambda: client.fncall_info().queued)
        with fails("overloaded", naming="queue_timeout", fault="platform"):
            client.run_fncall(script("", queue_timeout=0.1))
        assert (waiter.result().stdout, hog.result().outcome) == ("ran\n", "timed_out")
        info = client.fncall_info()
        assert (info.completed, info.late, info.in_progress) == (2, 1, 0)


def test_time_without_a_core_is_not_charged(call, create):
    core = min(os.sched_getaffinity(0))
    for _ in range(4):
        create(BUSYBOX).spawn(["taskset", "-c", str(core), "sh", "-c", SPIN])
    pin = f"import os, time; os.sched_setaffinity(0, [{core}])"
    result = call(f"{pin}\nwhile time.process_time() < {0.5 * SLOWDOWN}: pass", timeout=SLOWDOWN)
    assert (result.outcome, result.exit_code) == ("exited", 0)
    assert result.duration > SLOWDOWN
    assert call("while True: pass", timeout=0.3).outcome == "timed_out"


def test_a_sleeper_gives_its_core_up(small_node, threads):
    with small_node("cores = 1").client() as client:
        sleepers = [threads.submit(client.run_fncall, script(f"sleep {3 * SLOWDOWN}")) for _ in range(8)]
        eventually(lambda: client.fncall_info().running == 8)
        assert [each.result().exit_code for each in sleepers] == [0] * 8


def test_a_sleeper_that_wakes_has_its_core_again(small_node, threads):
    with small_node("cores = 1").client() as client:
        threads.submit(client.run_fncall, script(f"sleep 0.3; {SPIN}"))
        time.sleep(1.5 * SLOWDOWN)
        with fails("overloaded", fault="platform"):
            client.run_fncall(script("", queue_timeout=0.5))


async def test_jobs_take_turns_and_a_call_whose_client_leaves_is_dropped(small_node):
    node = small_node("cores = 1")
    async with DSecClient(node.endpoint) as client:
        many = [asyncio.create_task(client.run_fncall(script(SPIN, timeout=0.4, job="a"))) for _ in range(50)]
        while (await client.fncall_info()).queued < 40:
            await asyncio.sleep(0.01)
        await client.run_fncall(script("", job="b"))
        assert sum(task.done() for task in many) < 15
        many.append(asyncio.create_task(client.run_fncall_batch(script(SPIN, job="c"), [""] * 9)))
        while (await client.fncall_info()).in_progress != sum(not task.done() for task in many):
            await asyncio.sleep(0.01)
        await asyncio.sleep(1)
        for task in many:
            task.cancel()
    with node.client() as client:
        eventually(lambda: client.fncall_info().in_progress == 0)
        info = client.fncall_info()
        assert (info.abandoned + info.completed, info.running, info.queued, info.failed) == (52, 0, 0, 0)
        assert info.abandoned > 30
        assert client.run_fncall(script("echo 1")).stdout == "1\n"


def test_pools_follow_demand(small_node, threads):
    node = small_node("idle_timeout = 1")
    with node.client() as client:

        def lanes():
            return [pool.ready for pool in client.fncall_info().pools]

        assert lanes() == []
        list(threads.map(client.run_fncall, [script(f"sleep {SLOWDOWN}")] * 6))
        eventually(lambda: lanes()[0] >= 6)
        eventually(lambda: lanes() == [1])
        eventually(lambda: lanes() == [], 30)
    assert lane_groups(node) + lane_keepers(node) == []


def test_a_name_that_moves_is_followed_and_a_removed_image_is_let_go(small_node):
    node = small_node()
    with node.client() as client:
        for text in (b"old", b"new"):
            node.import_members("moving", *busybox_members(), member("text", text))
            assert client.run_fncall(script("cat /text", image="moving")).stdout_bytes == text
        client.images.remove("moving")
        client.images.gc()
        assert client.fncall_info().pools == []


def test_calls_are_run_again_when_their_lanes_are_killed(small_node, threads):
    node = small_node()
    with node.client() as client:
        list(threads.map(client.run_fncall, [script("sleep 0.5")] * 6))
        running = threads.submit(client.run_fncall, script("sleep 1; echo done"))
        eventually(lambda: client.fncall_info().running)
        for pid in lane_keepers(node):
            os.kill(pid, signal.SIGKILL)
        assert running.result().stdout == "done\n"
        assert [client.run_fncall(script("echo 1")).stdout for _ in range(8)] == ["1\n"] * 8


def test_a_warm_program_is_not_blamed_for_a_kill_of_its_container(node, call, threads):
    def find_program():
        members = (pid for group in lane_groups(node) for pid in (group / "cgroup.procs").read_text().split())
        return next((pid for pid in members if Path(f"/proc/{pid}/cwd/started").exists()), None)

    running = threads.submit(call, f"import time; open('started', 'w'); time.sleep({SLOWDOWN})")
    namespace = os.readlink(f"/proc/{eventually(find_program)}/ns/pid")
    inits = subprocess.check_output(["pgrep", "dsec-lane"], text=True).split()
    (init,) = (pid for pid in inits if os.path.realpath(f"/proc/{pid}/ns/pid").endswith(namespace))
    os.kill(int(init), signal.SIGKILL)
    assert running.result().exit_code == 0


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_calls_outlast_a_restart_of_the_node_and_leave_nothing(small_node, threads, end):
    node = small_node()
    with node.client() as client:
        client.run_fncall(script(""))
        one = threads.submit(client.run_fncall, script("sleep 1; echo one"))
        batch = threads.submit(client.run_fncall_batch, script("sleep 0.4; cat"), list(map(str, range(20))))
        eventually(lambda: client.fncall_info().in_progress == 2 and client.fncall_info().running > 3)
        groups, keepers = lane_groups(node), lane_keepers(node)
        with within(10):
            getattr(node, end)()
        eventually(lambda: not any(Path(f"/proc/{pid}/ns/mnt").exists() for pid in keepers))
        node.start()
        assert not any(group.exists() for group in groups)
        assert one.result().stdout == "one\n"
        assert [each.stdout for each in batch.result()] == list(map(str, range(20)))
