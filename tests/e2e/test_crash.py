"""`kill -9` of the daemon, at chosen and at random moments, loses nothing and leaks nothing."""

import asyncio
import hashlib
import itertools
import os
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from leftovers import MARK, loop_devices_of, marked_processes
from libdsec import DSecClient, DSecContainerRunArgs, DSecError
from support import BACKEND, BUSYBOX, MIB, SLOWDOWN, eventually, fails, sh

PATIENCE = 60 * SLOWDOWN


@pytest.fixture
def victim(new_node):
    """A node that must leave no process, mount, cgroup, link or loop device behind."""
    links = set(os.listdir("/sys/class/net"))
    node = new_node(wrapper=["prlimit", f"--rttime={MARK}"], config="[container]\nloop_devices = true\n")
    node.import_busybox()
    yield node
    cache = ["dsec-cache"] if node.role == "node" else []  # A cluster's images are in a shared store.
    eventually(lambda: marked_processes() == [*cache, "dsec-daemon", "dsec-spawner"])
    assert node.sandbox_dirs() == set()
    roots = [link.readlink() for link in node.data_view.glob("cgroups/*")]
    assert [group for root in roots for group in root.glob("sb-*")] == []
    node.terminate()
    eventually(lambda: not marked_processes() and not loop_devices_of(node))
    assert str(node.data_dir) not in Path("/proc/self/mountinfo").read_text()
    assert set(os.listdir("/sys/class/net")) <= links


class Killer(threading.Thread):
    """Kills and starts the node `times` times; now and then while it is still recovering."""

    def __init__(self, node, seed, times):
        super().__init__()
        self.node, self.random, self.times = node, random.Random(seed), times
        self.error = None

    def run(self):
        try:
            for _ in range(self.times):
                time.sleep(self.random.expovariate(1 / 0.15) * SLOWDOWN)
                self.node.kill()
                if self.random.random() < 0.3:
                    self.node.launch()
                    time.sleep(self.random.uniform(0, 0.04) * SLOWDOWN)
                    self.node.kill()
                self.node.start()
        except BaseException as error:
            self.error = error


@contextmanager
def killing(node, seed, times):
    killer = Killer(node, seed, times)
    killer.start()
    try:
        yield killer
    finally:
        killer.join()
    assert killer.error is None


async def rollout(client, name):
    """Each step shows if it ran twice, or in part."""
    args = DSecContainerRunArgs(BUSYBOX, workdir="/work", labels={"name": name})
    sandbox = await client.run_container(args)
    data = random.Random(name).randbytes(MIB)
    await sandbox.write_file("data", data)
    result = await sandbox.run_shell(
        "echo run >> steps; sha256sum; sleep 0.02; cat data >&2; exit 7", stdin=data
    )
    assert (result.exit_code, result.stderr_bytes) == (7, data)
    assert result.stdout.split()[0] == hashlib.sha256(data).hexdigest()

    shell = await sandbox.open_shell()
    cat = await sandbox.spawn("echo spawn >> steps; exec cat")
    for step in range(1, 4):
        assert (await shell.run("n=$((n + 1)); echo $n")).stdout == f"{step}\n"
        await cat.write(f"{step}\n")
    await cat.close_stdin()
    assert (await cat.wait()).stdout == "1\n2\n3\n"
    assert await sandbox.read_file("steps") == b"run\nspawn\n"
    assert sorted(process.kind for process in await sandbox.processes() if process.kind != "command") == [
        "shell",
        "spawned",
    ]
    assert (await sandbox.stop()).end_reason == "requested"


SEEDS = [(1, 25), *(pytest.param(seed, 150, marks=pytest.mark.long) for seed in (2, 3, 4))]


@pytest.mark.parametrize(("seed", "kills"), SEEDS)
async def test_rollouts_do_not_notice_random_kills(victim, seed, kills):
    names = []

    async def work(client, killer):
        while killer.is_alive():
            names.append(name := f"{seed}-{len(names)}")
            await rollout(client, name)

    async with DSecClient(victim.endpoint, reconnect_timeout=PATIENCE) as client:
        await client.list()
        with killing(victim, seed, kills) as killer:
            await asyncio.gather(*(work(client, killer) for _ in range(6)))
        assert await client.list() == []
        ended = await client.list(all=True)
    assert {info.end_reason for info in ended} == {"requested"}
    assert Counter(info.labels["name"] for info in ended) <= Counter(names)
    assert len(ended) == min(len(names), 1000)


@pytest.mark.parametrize(("seed", "kills"), SEEDS)
async def test_what_was_acknowledged_stands_for_a_client_that_never_retries(victim, seed, kills):
    created, ran, stopping, stopped = set(), set(), set(), set()

    async def work(client, killer):
        for turn in itertools.takewhile(lambda _: killer.is_alive(), itertools.count(1)):
            try:
                sandbox = await client.run_container(DSecContainerRunArgs(BUSYBOX, workdir="/work"))
                created.add(sandbox.id)
                await sandbox.run_shell("echo ran > mark")
                ran.add(sandbox.id)
                if turn % 20 != 0 or len(created - stopping) > 100:
                    stopping.add(sandbox.id)
                    await sandbox.stop()
                    stopped.add(sandbox.id)
            except DSecError as error:
                if error.code != "unavailable":
                    raise
                await asyncio.sleep(0.01)

    async with DSecClient(victim.endpoint, reconnect_timeout=0) as client:
        with killing(victim, seed, kills) as killer:
            await asyncio.gather(*(work(client, killer) for _ in range(1 if kills > 100 else 4)))

    with victim.client() as client:
        live = {info.id for info in client.list()}
        assert created - stopping <= live
        assert stopped
        assert not live & stopped
        assert victim.sandbox_dirs() == live
        assert marked_processes().count("dsec-agent" if BACKEND == "container" else "dsec-vm") == len(live)
        for id in created - live:
            assert client.attach(id).info().end_reason == "requested"
        # Also those whose creation was never acknowledged: none is half made.
        for id in live:
            with client.attach(id) as sandbox:
                assert sh(sandbox, "cat mark" if id in ran else "echo ran") == "ran\n"


def test_twenty_sandboxes_answer_after_a_kill(victim):
    with victim.client() as client:
        sandboxes = [client.run_container(DSecContainerRunArgs(BUSYBOX)) for _ in range(20)]
        for number, sandbox in enumerate(sandboxes):
            sh(sandbox, f"echo {number} > /mine; sleep 999 &")
        victim.restart()
        for number, sandbox in enumerate(sandboxes):
            assert sh(sandbox, "cat /mine; pidof sleep | wc -w") == f"{number}\n1\n"
            sandbox.stop()


async def test_forty_commands_meet_the_idle_stop_and_a_restart(victim):
    idle = 2 * SLOWDOWN

    async def race(client, number):
        sandbox = await client.run_container(DSecContainerRunArgs(BUSYBOX, ttl_running_stop=idle))
        await asyncio.sleep(idle + (number - 20) * 0.002)
        due.set()
        try:
            return (await sandbox.run_shell("echo began; sleep 0.2; echo ended")).stdout
        except DSecError as error:
            return error.code

    due = asyncio.Event()
    async with DSecClient(victim.endpoint, reconnect_timeout=PATIENCE) as client:
        racing = asyncio.gather(*(race(client, number) for number in range(40)))
        await due.wait()
        await asyncio.sleep(0.15)
        await asyncio.to_thread(victim.restart)
        assert set(await racing) <= {"began\nended\n", "sandbox_stopped"}
    with victim.client() as client:
        eventually(lambda: not client.list())
        assert [info.end_reason for info in client.list(all=True)] == ["idle"] * 40


def cut_off(victim, sandbox, request):
    """Starts a command without the SDK, and kills the node under it."""

    def call():
        with suppress(OSError):
            victim.request("POST", f"/v1/sandboxes/{sandbox.id}/exec", request)

    caller = threading.Thread(target=call)
    caller.start()
    eventually(lambda: sandbox.processes())
    victim.kill()
    caller.join()


def test_a_command_whose_client_never_comes_back_can_be_found_with_its_output(victim):
    with victim.client() as client, client.run_container(DSecContainerRunArgs(BUSYBOX)) as sandbox:
        cut_off(
            victim,
            sandbox,
            {"command": "echo before; until [ -e /go ]; do sleep 0.02; done; echo after; exit 4"},
        )
        victim.start()
        [info] = sandbox.processes()
        sandbox.write_file("/go", b"")
        result = sandbox.attach_process(info.id).wait()
        assert (result.stdout, result.exit_code) == ("before\nafter\n", 4)


def test_a_command_that_nobody_comes_for_is_killed_but_not_while_the_node_is_away(victim):
    patience = 1.5 * SLOWDOWN
    with victim.client() as client, client.run_container(DSecContainerRunArgs(BUSYBOX)) as sandbox:
        cut_off(victim, sandbox, {"id": "c", "command": "echo kept; sleep 999", "patience": patience})
        time.sleep(1.2 * patience)
        victim.start()
        assert sandbox.processes()[0].exit is None
        eventually(lambda: sandbox.processes()[0].exit)
        assert sandbox.attach_process("c").wait().stdout == "kept\n"


def test_the_time_that_a_command_waits_for_the_node_is_not_charged_to_it(victim):
    timeout = 2 * SLOWDOWN
    command = f"sleep {timeout / 4}; head -c {8 * MIB} /dev/zero"
    request = {"id": "c", "command": command, "timeout": timeout, "patience": PATIENCE}
    with victim.client() as client, client.run_container(DSecContainerRunArgs(BUSYBOX)) as sandbox:
        cut_off(victim, sandbox, request)
        time.sleep(timeout)
        reply = victim.start().request("POST", f"/v1/sandboxes/{sandbox.id}/exec?resume=true", request).json()
        assert (reply["outcome"], len(reply["stdout"]) * 3 // 4 // MIB) == ("exited", 8)


def test_a_sandbox_is_not_idle_while_a_client_may_come_back_to_its_command(victim):
    idle = 0.5 * SLOWDOWN
    with victim.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, ttl_running_stop=idle))
        cut_off(victim, sandbox, {"command": "sleep 999", "patience": 8 * idle})
        victim.start()
        time.sleep(2 * idle)
        assert sandbox.info().state == "running"
        eventually(lambda: not client.list())


def test_a_key_gives_one_sandbox_across_restarts(victim):
    args = DSecContainerRunArgs(BUSYBOX, env={"A": "1"})
    with victim.client() as client:
        first = client.run_container(args, key="once")
        victim.restart()
        assert client.run_container(args, key="once").id == first.id
        with fails("invalid_argument", naming="other arguments"):
            client.run_container(DSecContainerRunArgs(BUSYBOX), key="once")
        first.stop()
        with fails("sandbox_stopped"):
            client.run_container(args, key="once")
        with fails("deadline_exceeded", fault="platform"):
            client.run_container(args, key="cancelled", timeout=1e-6)
        with client.run_container(args, key="cancelled") as second:
            assert sh(second, "echo $A") == "1\n"


def test_deleting_uploaded_tests_is_still_the_sandboxs_fault_after_a_restart(victim):
    with victim.client() as client, client.run_container(DSecContainerRunArgs(BUSYBOX)) as sandbox:
        sandbox.write_file("/tests/run", b"")
        sh(sandbox, "rm -r /tests")
        victim.restart()
        with fails("bad_workdir", fault="sandbox"):
            sandbox.run_shell("true", cwd="/tests")
        with fails("bad_workdir", fault="request"):
            sandbox.run_shell("true", cwd="/never")
