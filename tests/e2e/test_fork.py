"""fork: new sandboxes from a sandbox's disk."""

import asyncio
import subprocess
import sys

import pytest

from libdsec import DSecContainerRunArgs
from support import BACKEND, BUSYBOX, MIB, REPO, eventually, fails, sh
from trees import change_at_random, tree_of, without_links
from world import curl


def snapshot_bytes(node):
    return sum(file.stat().st_size for file in node.data_view.glob("images/snapshots/*"))


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_pass_down_the_generations_and_into_a_pack(create, sandbox, unique, seed):
    for generation in range(4):
        change_at_random(sandbox, "/t", f"{seed} {generation}", more_names=[".wh.a"])
        expected = tree_of(sandbox, "/t")
        (fork,) = sandbox.fork()
        sandbox.stop()
        sandbox = fork
        assert without_links(tree_of(sandbox, "/t")) == without_links(expected)
        assert generation > 0 or tree_of(sandbox, "/t") == expected
    change_at_random(sandbox, "/t", seed)
    packed = create(sandbox.pack_diff(unique))
    assert without_links(tree_of(packed, "/t")) == without_links(tree_of(sandbox, "/t"))


def test_forks_have_the_settings_and_the_whole_disk_and_then_part_ways(create):
    fields = {
        "env": {"A": "1"},
        "workdir": "/w",
        "memory_limit_mb": 199,
        "job": "j",
        "labels": {"a": "1", "b": "1"},
    }
    source = create(**fields)
    sh(source, "echo t >/tmp/t; echo h >~/.bash_history; echo 10.0.0.1 db >>/etc/hosts; sleep 999 &")
    one, two = source.fork(2, labels={"b": "2"})
    info = one.info()
    assert (info.forked_from, info.memory_limit_mb, info.job) == (
        source.id,
        source.info().memory_limit_mb,
        "j",
    )
    assert (info.labels, info.image_digests) == ({"a": "1", "b": "2"}, source.info().image_digests)
    assert (
        sh(one, "echo $A $PWD; cat /tmp/t ~/.bash_history; tail -1 /etc/hosts") == "1 /w\nt\nh\n10.0.0.1 db\n"
    )
    assert one.run_shell("pidof sleep").exit_code == (1 if BACKEND == "container" else 0)
    sh(one, "echo one >>/tmp/t")
    sh(source, "rm /tmp/t")
    assert (one.read_file("/tmp/t"), two.read_file("/tmp/t")) == (b"t\none\n", b"t\n")


@pytest.mark.containers_only("its forks share a layer")
def test_the_changes_are_stored_once_and_go_with_the_last_fork(own_node):
    with own_node.client() as client:
        source = client.run_container(DSecContainerRunArgs(BUSYBOX))
        sh(source, "head -c 8388608 /dev/urandom >/data")
        forks = source.fork(8)
        sh(forks[0], "echo more >/more")
        forks += forks[0].fork(2)
        assert 8 * MIB < snapshot_bytes(own_node) < 9 * MIB
        for fork in forks:
            fork.stop()
        eventually(lambda: snapshot_bytes(own_node) == 0)


@pytest.mark.containers_only("its forks share layers")
def test_a_long_line_of_forks_keeps_few_files(own_node):
    with own_node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))
        for generation in range(40):
            sh(sandbox, f"echo {generation} | tee -a /log >/{generation}")
            with sandbox:
                (sandbox,) = sandbox.fork()
        assert (
            sh(sandbox, "cat /log")
            == sh(sandbox, "cd /; cat $(seq 0 39)")
            == "".join(f"{n}\n" for n in range(40))
        )
        assert len(list(own_node.data_view.glob("images/snapshots/*"))) <= 17


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_fork_can_be_forked_and_packed_after_a_restart(own_node, end):
    with own_node.client() as client:
        with client.run_container(DSecContainerRunArgs(BUSYBOX)) as source:
            sh(source, "echo 1 >/1")
            (first,) = source.fork()
        getattr(own_node, end)()
        own_node.start()
        sh(first, "echo 2 >/2")
        (second,) = first.fork()
        packed = client.run_container(DSecContainerRunArgs(first.pack_diff("packed")))
        assert sh(second, "cat /1 /2") == sh(packed, "cat /1 /2") == "1\n2\n"
        assert first.info().forked_from == source.id
        own_node.stop_sandboxes()
        eventually(lambda: snapshot_bytes(own_node) == 0)


def test_a_key_gives_the_same_forks_of_the_same_moment(sandbox, threads):
    sh(sandbox, "echo before >/f")
    calls = [threads.submit(sandbox.fork, 3, key="k") for _ in range(4)]
    (ids,) = {tuple(fork.id for fork in call.result()) for call in calls}
    sh(sandbox, "echo after >/f")
    assert sandbox.fork(key="other")[0].read_file("/f") == b"after\n"
    sandbox.stop()
    more = sandbox.fork(4, key="k")
    assert tuple(fork.id for fork in more[:3]) == ids
    assert more[3].read_file("/f") == b"before\n"
    more[0].stop()
    with fails("sandbox_stopped"):
        sandbox.fork(4, key="k")


def test_a_fork_that_fails_leaves_none(client, create, unique):
    source = create(job=unique)
    with fails("deadline_exceeded", fault="platform"):
        source.fork(40, timeout=0.001)
    eventually(lambda: [info.id for info in client.list(job=unique)] == [source.id])


async def test_a_caller_who_leaves_leaves_none(async_client, client, unique):
    source = await async_client.run_container(DSecContainerRunArgs(BUSYBOX, job=unique))
    forking = asyncio.create_task(source.fork(100))
    while len(await async_client.list(job=unique)) == 1:
        pass
    forking.cancel()
    await asyncio.gather(forking, return_exceptions=True)
    await asyncio.to_thread(eventually, lambda: len(client.list(job=unique)) == 1, 60)


def test_what_the_source_wrecked_is_the_forks_fault_too(create):
    source = create(workdir="/w")
    sh(source, "cd /; rmdir /w; rm /bin/bash /bin/sh")
    (fork,) = source.fork()
    with fails("no_shell", fault="sandbox"):
        fork.run_shell("true", cwd="/")
    assert "w" not in [entry.name for entry in fork.list_dir("/")]


def test_a_fork_has_the_rules_that_its_source_has_now(ruled):
    source = ruled({"a.test": True})
    source.set_network_rules({"b.test": True})
    (fork,) = source.fork()
    assert curl(fork, "b.test") == "this is b.test"
    assert fork.run_shell("curl -s a.test").exit_code != 0


def test_bad_requests_are_refused(sandbox):
    for count in (0, -1, 1025, 1.5, "2"):
        with fails("invalid_argument", naming="count"):
            sandbox.fork(count)
    sandbox.stop()
    with fails("sandbox_stopped"):
        sandbox.fork()


@pytest.mark.not_full_vms("it starts containers")
def test_the_example_of_a_tree_search_finds_its_way(node, client):
    command = [sys.executable, "-m", "examples.tree_search", BUSYBOX]
    result = subprocess.run(command, cwd=REPO, env=node.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    with client.run_container(DSecContainerRunArgs(result.stdout.split()[-1])) as best:
        assert sh(best, "cat /state") == "80\n"
    assert client.list(job="tree-search") == []
