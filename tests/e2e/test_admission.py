"""When new sandboxes wait, and in what order they go on. Reclaim needs swap, so tests/guest has that."""

import asyncio
import time

import pytest

from libdsec import DSecClient, DSecError
from support import SLOWDOWN, eventually, fails, sh
from tenants import is_refused, start

FILL = "dd if=/dev/zero of=/dev/shm/f bs=1M count=62"


def node_with(new_node, setting):
    node = new_node(config=f"[capacity]\n{setting}")
    node.import_busybox()
    return node


def test_it_goes_by_use_and_not_by_limits_and_a_refusal_says_why(new_node):
    node = node_with(new_node, "memory_mb = 64")
    with node.client() as client:
        sandboxes = [start(client, memory_limit_mb=1 << 20) for _ in range(12)]
        sh(sandboxes[0], "dd if=/dev/zero of=/cached bs=1M count=70")
        assert not is_refused(client)
        sh(sandboxes[0], FILL)
        eventually(lambda: is_refused(client))
        with fails("overloaded", fault="platform", naming="allowance has no memory") as caught:
            start(client, timeout=0.1)
        assert caught.value.retryable
        assert "short of memory" in node.log
        assert sh(sandboxes[1], "echo answers") == "answers\n"
        sh(sandboxes[0], "rm /dev/shm/f")
        assert start(client).info().state == "running"


def test_rollouts_can_be_graded_while_they_hold_all_the_memory(new_node, threads):
    node = node_with(new_node, "memory_mb = 64")
    with node.client() as client:
        sandboxes = [start(client, workdir="/work") for _ in range(4)]
        sh(sandboxes[0], FILL)
        eventually(lambda: is_refused(client))
        assert [each.exit_code for each in threads.map(lambda box: box.verify("exit 3"), sandboxes)] == [
            3
        ] * 4


async def test_a_waiting_burst_is_let_in_by_turns_and_those_that_leave_it_never_start(new_node):
    node = node_with(new_node, "memory_mb = 64")
    with node.client() as watcher:
        hog = start(watcher)
        sh(hog, FILL)
        eventually(lambda: is_refused(watcher))
        started = []

        async def create(job):
            await start(client, job=job, memory_limit_mb=16)
            started.append(job)

        async def queue(job, count):
            tasks = [asyncio.ensure_future(create(job)) for _ in range(count)]
            await asyncio.to_thread(eventually, lambda: len(watcher.list(job=job)) == count)
            assert {info.state for info in watcher.list(job=job)} == {"creating"}
            return tasks

        async with DSecClient(node.endpoint) as client:
            waiting = await queue("large", 40) + await queue("small", 3)
            (hung_up,), (stopped,) = await queue("hung up", 1), await queue("stopped", 1)
            hung_up.cancel()
            await client.job("stopped").stop()
            with fails("sandbox_stopped"):
                await stopped
            await asyncio.to_thread(eventually, lambda: not watcher.list(job="hung up"))
            assert started == []
            hog.stop()
            await asyncio.gather(*waiting)
        assert "small" not in started[-3:]
        assert len(node.sandbox_dirs()) == len(started) == 43


async def test_a_jobs_first_burst_does_not_outrun_the_measurements(new_node):
    node = node_with(new_node, "memory_mb = 128")

    async def rollout(client):
        sandbox = await start(client, timeout=5, job="new")
        await sandbox.run_shell(FILL)

    async with DSecClient(node.endpoint) as client:
        outcomes = await asyncio.gather(*(rollout(client) for _ in range(12)), return_exceptions=True)
    assert 2 <= outcomes.count(None) <= 4
    assert {error.code for error in outcomes if error} == {"overloaded"}


@pytest.mark.parametrize(("qos", "is_slowed"), [(None, True), ("best_effort", False)])
def test_a_crowded_cpu_slows_new_sandboxes_to_a_trickle_unless_the_crowd_yields(new_node, qos, is_slowed):
    node = node_with(new_node, "busy_sandboxes = 2")
    with node.client() as client:
        for _ in range(2):
            start(client, qos=qos, cpu_cores_limit=0.1).spawn("while :; do :; done")

        def meets_the_trickle():
            deadline = time.monotonic() + 1.5 * SLOWDOWN
            while time.monotonic() < deadline:
                try:
                    start(client, timeout=0.001)
                except DSecError as error:
                    if "2 sandboxes are competing" in error.message:
                        return True
                time.sleep(0.05)
            return False

        assert eventually(meets_the_trickle) if is_slowed else not meets_the_trickle()
        assert sh(start(client), "echo late") == "late\n"
