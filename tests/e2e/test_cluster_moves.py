"""Leaving a node: draining it, and moving sandboxes to others."""

import json
import random
import time

import pytest

import full_vms
from libdsec import DSecError
from microvms import run_microvm
from support import BUSYBOX, eventually, fails, sh
from tars import member
from tenants import start


def parcels_in(cluster):
    return [path for path in (cluster.store / "moves").rglob("*") if path.is_file()]


def holders_of(cluster, sandbox):
    return [node for node in cluster.nodes if sandbox.id in node.sandbox_dirs()]


def test_a_container_keeps_its_id_disk_log_and_keys(cluster, unique):
    cluster.nodes[0].import_members(unique, member("repo/old", b"old"))
    arguments = {"workspace": unique, "movable": True, "env": {"SECRET": "hush"}, "key": unique}
    sandbox = start(cluster.admin, **arguments)
    sh(sandbox, "echo new > /repo/new; rm /repo/old; echo x > /bin/planted")
    once = "echo run >> /repo/runs; cat /proc/sys/kernel/random/uuid"
    first, birth = sh(sandbox, once, key="once"), cluster.node_of(sandbox)
    for node in [*(each for each in cluster.nodes if each is not birth), birth]:
        entries = sandbox.log().entries
        info = cluster.admin.cluster.move(sandbox.id, node.id)
        assert (info.id, info.node, info.state) == (sandbox.id, node.id, "running")
        assert holders_of(cluster, sandbox) == [node]
        assert sandbox.log().entries[: len(entries)] == entries
        for gateway in cluster.gateways:
            again = start(cluster.client(gateway), **arguments)
            assert (again.id, sh(again, once, key="once")) == (sandbox.id, first)
        assert sh(sandbox, "echo $SECRET; ls /repo; cat /repo/runs").split() == ["hush", "new", "runs", "run"]
        assert [info.id for info in cluster.admin.list()] == [sandbox.id]
    assert sandbox.verify("test -f /repo/new && ! test -e /repo/old", keep=["/repo"]).exit_code == 0
    assert "planted" in str(sandbox.audit())
    assert parcels_in(cluster) == []


def test_a_moved_containers_shell_is_lost_by_the_platforms_fault(cluster):
    sandbox = start(cluster.admin, movable=True)
    with sandbox.open_shell() as shell:
        cluster.admin.cluster.move(sandbox.id)
        with fails("process_not_found", fault="platform", naming="moves to another node"):
            shell.run("true")
        shell.close()


def there_and_back(cluster, sandbox):
    sandbox.spawn("i=0; while :; do i=$((i+1)); echo $i >> /count; sleep 0.2; done")
    state = "cat /proc/sys/kernel/random/boot_id /dev/shm/memory /disk"
    first = sh(sandbox, f"echo a > /dev/shm/memory; echo b > /disk; {state}")
    birth = cluster.node_of(sandbox)
    sandbox.pause()
    assert cluster.admin.cluster.move(sandbox.id).state == "paused"
    assert cluster.node_of(sandbox) is not birth
    assert sh(sandbox, state) == first
    assert cluster.admin.cluster.move(sandbox.id, birth.id).state == "running"
    assert sh(sandbox, state) == first
    count = len(sh(sandbox, "cat /count").split())
    numbers = eventually(lambda: len(found := sh(sandbox, "cat /count").split()) > count and found)
    assert numbers == [str(index + 1) for index in range(len(numbers))]


def test_a_microvm_keeps_its_memory_too(cluster):
    there_and_back(cluster, run_microvm(cluster.admin, BUSYBOX))


@pytest.mark.long
def test_a_full_vm_keeps_its_memory_too(cluster):
    cluster.admin.images.import_(full_vms.SERVER_DISK, "server", disk=True)
    there_and_back(cluster, full_vms.run_fullvm(cluster.admin, "server", **full_vms.SMALL))


def test_a_drain_stops_placement_moves_what_may_go_and_says_why_the_rest_stays(new_cluster, threads):
    cluster = new_cluster(1)
    (old,) = cluster.nodes
    movable = [start(cluster.admin, movable=True) for _ in range(6)]
    for index, sandbox in enumerate(movable):
        sh(sandbox, f"echo {index} > /index")
    movable[0].pause()
    fixed, busy = start(cluster.admin), start(cluster.admin, movable=True)
    waiting = threads.submit(sh, busy, "touch /began; until [ -e /end ]; do sleep 0.1; done; echo done")
    eventually(lambda: busy.run_shell("test -e /began").exit_code == 0)
    new = cluster.add_node()

    assert cluster.admin.cluster.drain(old.id).moved == []
    cluster.await_state(old, "draining")
    assert {start(cluster.client(gateway)).info().node for gateway in cluster.gateways * 4} == {new.id}
    report = json.loads(old.cli("cluster", "drain", "-", "--move", "--json").stdout)
    assert sorted((each["sandbox"], each["node"]) for each in report["moved"]) == sorted(
        (s.id, new.id) for s in movable
    )
    reasons = {each["sandbox"]: each["reason"] for each in report["stayed"]}
    assert reasons.keys() == {fixed.id, busy.id}
    assert "movable" in reasons[fixed.id]
    assert "in progress" in reasons[busy.id]
    assert [sandbox.info().state for sandbox in movable] == ["paused"] + ["running"] * 5
    sh(busy, "touch /end")
    assert waiting.result() == "done\n"

    old.restart()
    cluster.await_state(old, "draining")
    cluster.admin.cluster.undrain(old.id)
    cluster.await_state(old, "ready")
    fixed.stop()
    assert [each.sandbox for each in cluster.admin.cluster.drain(old.id, move=True).moved] == [busy.id]
    old.terminate()
    eventually(lambda: [node.id for node in cluster.admin.cluster.nodes().nodes] == [new.id])
    assert [sh(sandbox, "cat /index") for sandbox in movable] == [f"{index}\n" for index in range(6)]


def test_a_move_that_cannot_be_leaves_the_sandbox_running(cluster, unique):
    pinned = cluster.start_on(cluster.nodes[0], movable=True)
    with fails("unsupported", naming="node_labels"):
        cluster.admin.cluster.move(pinned.id)
    with fails("not_found", naming="no node"):
        cluster.admin.cluster.move(pinned.id, "nowhere")
    cluster.nodes[0].import_members(unique, member("file"))
    orphan = start(cluster.admin, workspace=unique, movable=True)
    cluster.admin.images.remove(unique)
    with fails("image_not_found"):
        cluster.admin.cluster.move(orphan.id)
    assert [sandbox.info().state for sandbox in (pinned, orphan)] == ["running"] * 2
    assert parcels_in(cluster) == []


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))])
def test_one_copy_is_left_whoever_dies_during_a_move(new_cluster, threads, seed):
    cluster, chance = new_cluster(2, 1), random.Random(seed)
    sandbox, mover = start(cluster.admin, movable=True), cluster.client(reconnect_timeout=0)
    sh(sandbox, "head -c 3000000 /dev/urandom > /ballast")
    began = time.monotonic()
    mover.cluster.move(sandbox.id)
    usual = time.monotonic() - began
    for number in range(9):
        moving = threads.submit(mover.cluster.move, sandbox.id)
        time.sleep(chance.uniform(0, usual))
        victim = [*cluster.nodes, cluster.etcd][number % 3]
        victim.kill()
        victim.start()
        assert isinstance(moving.exception(), DSecError | None)
        sh(sandbox, f"echo {number} >> /log")
        eventually(lambda: len(holders_of(cluster, sandbox)) == 1, 30)
        for node in cluster.nodes:
            cluster.await_state(node, "ready")
    assert sh(sandbox, "cat /log").split() == [str(number) for number in range(9)]
