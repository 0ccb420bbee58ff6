"""Creating, finding, idling and stopping."""

import asyncio
import os
import signal
import time
from contextlib import suppress

import pytest

from libdsec import DSecClient, DSecContainerRunArgs, DSecError
from support import (
    BACKEND,
    BUSYBOX,
    SLOWDOWN,
    agent_pid_of,
    cgroups_of,
    eventually,
    fails,
    host_pids_of,
    sh,
    within,
)


def ids(infos):
    return [info.id for info in infos]


def test_info_tells_what_was_asked_for_and_the_defaults(create, unique):
    labels = {"task": 'it\'s "é"; DROP TABLE sandboxes', "empty": ""}
    began = time.time()
    sandbox = create(BUSYBOX, job=unique, labels=labels, cpu_cores_limit=1.5)
    info = sandbox.info()
    assert (info.id, info.state, info.backend) == (sandbox.id, "running", BACKEND)
    assert (info.job, info.labels, info.cpu_cores_limit) == (unique, labels, 1.5)
    memory = 512 if BACKEND == "fullvm" else 4096  # A snapshot's own.
    assert (info.memory_limit_mb, info.pids_limit, info.ttl_running_stop) == (memory, 4096, 86400)
    assert (info.init_user, info.workdir, info.workspace, info.toolkits) == ("root", "/", None, [])
    assert began - 1 < info.created_at < time.time() + 1
    assert (info.ended_at, info.end_reason, info.usage.processes) == (None, None, 0)


def test_stop_leaves_nothing_and_later_calls_say_so(node, client, create, tmp_path):
    sandbox = create(BUSYBOX)
    sh(sandbox, "mkdir -p /a/b; chmod 0 /a/b /a; ln -s / /up; setsid sleep 999 &")
    pids = [agent_pid_of(sandbox), *host_pids_of(sandbox.id)]
    assert sandbox.id in node.sandbox_dirs()

    info = sandbox.stop()
    assert (info.state, info.end_reason, info.usage) == ("stopped", "requested", None)
    assert info.ended_at >= info.created_at
    assert sandbox.stop() == sandbox.info() == client.attach(sandbox.id).info() == info
    eventually(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in pids))
    eventually(lambda: not cgroups_of(sandbox.id) and sandbox.id not in node.sandbox_dirs())
    for call, *arguments in [
        (sandbox.run_shell, "true"),
        (sandbox.exec, ["true"]),
        (sandbox.read_file, "/f"),
        (sandbox.write_file, "/f", "x"),
        (sandbox.upload, tmp_path, "/d"),
        (sandbox.download, "/d", tmp_path),
        (sandbox.list_dir, "/"),
        (sandbox.stat, "/"),
    ]:
        with fails("sandbox_stopped"):
            call(*arguments)


@pytest.mark.parametrize("depth", [3000, pytest.param(25_000, marks=pytest.mark.long)])
def test_a_tree_deeper_than_any_path_is_removed_too(node, sandbox, depth):
    sh(sandbox, "python3", stdin=f"import os\nfor _ in range({depth}): os.mkdir('d'); os.chdir('d')")
    sandbox.stop()
    eventually(lambda: sandbox.id not in node.sandbox_dirs())


@pytest.mark.parametrize("id", ["never-made", "..", "a/b?c", "x" * 1000])
def test_an_unknown_id_is_not_found(client, id):
    with fails("sandbox_not_found"):
        client.attach(id)


async def test_a_stop_fails_the_calls_that_other_clients_wait_on(create, async_client):
    sandbox = create(BUSYBOX)
    other = await async_client.attach(sandbox.id)
    waiting = [asyncio.ensure_future(other.run_shell("echo began; exec sleep 999")) for _ in range(8)]
    await asyncio.to_thread(eventually, lambda: len(sandbox.run_shell("pidof sleep").stdout.split()) == 8)
    with within(10):
        stops = await asyncio.gather(*(other.stop() for _ in range(4)), asyncio.to_thread(sandbox.stop))
        assert {info.state for info in stops} == {"stopped"}
        for call in waiting:
            with fails("sandbox_stopped"):
                await call


async def test_leaving_a_block_stops_its_sandbox_but_closing_a_client_does_not(node, client, unique):
    args = DSecContainerRunArgs(BUSYBOX, job=unique)
    inside = asyncio.Event()

    async def rollout(other):
        async with await other.run_container(args) as sandbox:
            inside.set()
            await sandbox.run_shell("sleep 999")

    async with DSecClient(node.endpoint) as other:
        kept = await other.run_container(args)
        cancelled = asyncio.ensure_future(rollout(other))
        await inside.wait()
        cancelled.cancel()
        await asyncio.wait([cancelled])
    assert [info.state for info in client.list(job=unique, all=True)] == ["running", "stopped"]
    assert sh(client.attach(kept.id), "echo alive") == "alive\n"


def test_jobs_and_labels_select_sandboxes(client, create, unique):
    job = f"{unique}/é %41+&'"
    first = create(BUSYBOX, job=job, labels={unique: "a=b c+d", "role": "actor"})
    second = create(BUSYBOX, job=job, labels={unique: "a=b c+d", "role": "judge"})
    other = create(BUSYBOX, job=unique, labels={unique: "a"})
    assert ids(client.list(job=job)) == ids(client.list(labels={unique: "a=b c+d"})) == [first.id, second.id]
    assert ids(client.list(labels={unique: "a=b c+d", "role": "judge"})) == [second.id]
    assert client.list(job=unique, labels={"role": "actor"}) == client.list(labels={unique: "%"}) == []

    assert [(info.id, info.state) for info in client.job(job).stop()] == [
        (first.id, "stopped"),
        (second.id, "stopped"),
    ]
    assert client.job(job).stop() == client.list(job=job) == []
    assert ids(client.list(job=job, all=True)) == [first.id, second.id]
    assert other.info().state == "running"


async def test_a_batch_starts_at_once_and_each_has_its_own_disk(async_client, unique):
    async def rollout(n):
        async with await async_client.run_container(DSecContainerRunArgs(BUSYBOX, job=unique)) as sandbox:
            await sandbox.write_file(f"/mine/{n}", "")
            return (await sandbox.run_shell("ls /mine")).stdout

    assert await asyncio.gather(*map(rollout, range(24))) == [f"{n}\n" for n in range(24)]
    assert await async_client.list(job=unique) == []


async def test_a_cancelled_creation_leaves_nothing_or_a_sandbox_of_its_job(node, async_client, unique):
    before = node.sandbox_dirs()
    for delay in (0, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(
                async_client.run_container(DSecContainerRunArgs(BUSYBOX, job=unique)), delay
            )
    assert node.sandbox_dirs() - before <= set(ids(await async_client.list(job=unique, all=True)))
    await async_client.job(unique).stop()
    eventually(lambda: node.sandbox_dirs() <= before)
    assert await async_client.list(job=unique) == []


def test_a_creation_whose_client_hung_up_is_stopped(node, client, unique):
    body = f'{{"container_image": "{BUSYBOX}", "job": "{unique}"}}'
    # Or on a busy host the creation can be over before the hang-up.
    os.kill(node.process.pid, signal.SIGSTOP)
    try:
        with node.connect() as connection:
            connection.sendall(
                f"POST /v1/sandboxes HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
    finally:
        os.kill(node.process.pid, signal.SIGCONT)
    # A later creation that is over shows that the node has come to the first.
    client.run_container(DSecContainerRunArgs(BUSYBOX))
    eventually(lambda: client.list(job=unique) == [])
    assert {info.end_reason for info in client.list(job=unique, all=True)} <= {"cancelled"}


async def test_stopping_a_job_takes_those_being_created(async_client, unique):
    args = DSecContainerRunArgs(BUSYBOX, job=unique)
    creations = asyncio.gather(*(async_client.run_container(args) for _ in range(8)), return_exceptions=True)
    while len(await async_client.list(job=unique)) < 8:
        await asyncio.sleep(0)
    assert len(await async_client.job(unique).stop()) == 8
    assert {outcome.code for outcome in await creations if isinstance(outcome, Exception)} <= {
        "sandbox_stopped"
    }
    assert await async_client.list(job=unique) == []


def test_a_creation_that_takes_too_long_leaves_nothing(node, client, unique):
    with fails("deadline_exceeded", fault="platform"):
        client.run_container(DSecContainerRunArgs(BUSYBOX, job=unique), timeout=1e-6)
    eventually(lambda: client.list(job=unique) == [])


def test_only_commands_and_file_calls_hold_off_the_idle_stop(create):
    idle = 0.7 * SLOWDOWN
    sandbox = create(BUSYBOX, ttl_running_stop=idle)
    sh(sandbox, f"sleep 999 & sleep {1.5 * idle}")
    for _ in range(6):
        time.sleep(idle / 4)
        last_call = time.time()
        sandbox.stat("/")
    eventually(lambda: sandbox.info().state == "stopped")
    assert sandbox.info().end_reason == "idle"
    assert sandbox.info().ended_at >= last_call + idle - 0.01
    with fails("sandbox_stopped", naming="idle"):
        sandbox.run_shell("true")


def test_a_spawned_process_holds_off_the_idle_stop_while_it_works_and_a_stray_loop_does_not(create):
    idle = 1.5 * SLOWDOWN
    working, waiting, stray = (create(BUSYBOX, ttl_running_stop=idle, cpu_cores_limit=0.2) for _ in range(3))
    loop = "while :; do :; done"
    began = time.time()
    working.spawn(loop, timeout=2 * idle)
    waiting.spawn("sleep 999")
    sh(stray, f"{loop} &")
    eventually(lambda: waiting.info().end_reason == stray.info().end_reason == "idle")
    assert eventually(lambda: working.info().ended_at) > began + 2.5 * idle


def test_usage_is_kept_after_the_end_and_through_a_restart(own_node):
    with own_node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))
        sh(sandbox, "dd if=/dev/zero of=/dev/null bs=20M count=20")
        running = sandbox.info()
        final = sandbox.stop().final_usage
        assert running.final_usage is None
        assert final.peak_memory_bytes > 20 << 20
        assert final.cpu_seconds >= running.usage.cpu_seconds > 0
        own_node.restart()
        assert (sandbox.info().usage, sandbox.info().final_usage) == (None, final)


async def test_a_command_that_meets_the_idle_stop_runs_whole_or_not_at_all(async_client, unique):
    async def race(n):
        sandbox = await async_client.run_container(
            DSecContainerRunArgs(BUSYBOX, job=unique, ttl_running_stop=0.5)
        )
        await asyncio.sleep(0.47 + n * 0.004)
        try:
            return (await sandbox.run_shell("echo began; sleep 0.1; echo ended")).stdout
        except DSecError as error:
            return error.code

    assert set(await asyncio.gather(*map(race, range(12)))) <= {"began\nended\n", "sandbox_stopped"}
    while await async_client.list(job=unique):
        await asyncio.sleep(0.05)


async def test_a_sandbox_killed_from_the_host_is_the_platforms_fault(create, async_client):
    sandbox = create(BUSYBOX)
    agent = agent_pid_of(sandbox)
    running = asyncio.ensure_future(
        (await async_client.attach(sandbox.id)).run_shell("exec tail -f /dev/null")
    )
    await asyncio.to_thread(eventually, lambda: sandbox.run_shell("pidof tail").stdout)
    os.kill(agent, signal.SIGKILL)
    with fails("sandbox_lost", fault="platform"):
        await running
    eventually(lambda: sandbox.info().state == "failed")
    assert sandbox.info().end_reason == "lost"
    with fails("sandbox_lost", fault="platform"):
        sandbox.run_shell("true")
