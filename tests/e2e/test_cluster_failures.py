"""Gateways, nodes and etcd die, and networks part, while commands run."""

import itertools
import shutil
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

from libdsec import DSecError, DSecSyncClient
from support import BUSYBOX, SLOWDOWN, eventually, fails, sh, within
from tenants import start

LOST_AFTER = 3


class Worker(threading.Thread):
    """Appends numbers to a file, a command for each, until it is stopped or fails."""

    def __init__(self, sandbox):
        super().__init__(daemon=True)
        self.sandbox, self.node = sandbox, sandbox.info().node
        self.done, self.error, self.is_stopped = 0, None, False

    def run(self):
        try:
            for number in itertools.count():
                assert sh(self.sandbox, f"echo {number} >> /log; sleep 0.02; tail -n1 /log") == f"{number}\n"
                self.done += 1
                if self.is_stopped:
                    break
        except (DSecError, AssertionError) as error:
            self.error = error

    def check(self):
        assert self.error is None
        assert sh(self.sandbox, "cat /log").split() == [str(number) for number in range(self.done)]


@contextmanager
def load(cluster, each=3):
    """On every node, and through every gateway. Those that are left in the list must have lost nothing."""
    workers = [
        Worker(cluster.start_on(node, cluster.client(), labels={"load": "yes"}))
        for node in cluster.nodes
        for _ in range(each)
    ]
    everyone = list(workers)
    for worker in workers:
        worker.start()
    try:
        await_progress(workers)
        yield workers
        await_progress(workers)
    finally:
        for worker in everyone:
            worker.is_stopped = True
        for worker in everyone:
            worker.join(90 * SLOWDOWN)
    for worker in workers:
        worker.check()


def await_progress(workers):
    marks = [worker.done + 3 for worker in workers]
    eventually(lambda: all(w.error or w.done >= mark for w, mark in zip(workers, marks, strict=True)), 60)
    assert [worker.error for worker in workers if worker.error] == []


def test_gateways_die_in_turn_and_are_all_rebuilt_from_nothing(new_cluster, threads):
    cluster = new_cluster(2)
    cluster.admin.projects.create("lab", max_sandboxes=2)
    cluster.admin.images.share(BUSYBOX, "lab")
    lab = cluster.client(token=cluster.admin.projects.create_token("lab").secret)
    keyed = [start(lab, key=key).id for key in "ab"]
    with load(cluster) as workers:
        creating = [
            threads.submit(lambda: [start(cluster.admin, job="new").id for _ in range(15)]) for _ in range(4)
        ]
        for gateway in cluster.gateways * 2:
            gateway.kill()
            await_progress(workers)
            gateway.start()
        made = [id for future in creating for id in future.result()]
        for gateway in cluster.gateways:
            gateway.kill()
        time.sleep(0.5)
        for gateway in cluster.gateways:
            gateway.start()
        await_progress(workers)
        cluster.gateways[0].terminate()
    assert sorted(info.id for info in cluster.admin.list(job="new")) == sorted(made)
    assert [start(lab, key=key).id for key in "ab"] == keyed
    with fails("quota_exceeded"):
        start(lab)


def test_a_node_that_restarts_loses_nothing(new_cluster):
    cluster = new_cluster(2)
    keyed = [start(cluster.admin, key=f"key-{index}").id for index in range(12)]
    with load(cluster) as workers:
        for node, end in zip(cluster.nodes, ("kill", "terminate"), strict=True):
            getattr(node, end)()
            with within(10):  # A new key whose home is away is drawn again.
                assert node.id not in {start(cluster.admin).info().node for _ in range(6)}
            node.start()
            await_progress(workers)
    assert [start(cluster.admin, key=f"key-{index}").id for index in range(12)] == keyed


def test_calls_for_any_node_pass_over_one_that_has_just_died(new_cluster):
    cluster = new_cluster(2, gateways=1)
    (gateway,) = cluster.gateways
    cluster.nodes[1].kill()
    assert {gateway.request("GET", "/v1/images", cluster.token).status for _ in range(20)} == {200}


def test_a_full_gateway_closes_new_connections_and_keeps_its_nodes(new_cluster):
    cluster = new_cluster(1, gateways=1)
    small = cluster.add_gateway(wrapper=["prlimit", "--nofile=160:160"])
    sandbox = start(cluster.client(small))
    with ExitStack() as stack:
        refused = 0
        for _ in range(200):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", small.port, timeout=30)))
            try:
                connection.request("GET", "/v1/nodes", headers={"Authorization": f"Bearer {cluster.token}"})
                connection.getresponse().read()
            except ConnectionError:
                refused += 1
        assert 140 <= refused < 200
        assert sh(sandbox, "echo here") == "here\n"
        with DSecSyncClient([small.url, cluster.gateways[0].url], token=cluster.token) as client:
            assert len(client.list()) == 1
    assert "refusing connections: 60 is the most" in small.log


def test_a_dead_nodes_sandboxes_fail_as_lost_and_the_others_go_on(new_cluster):
    cluster = new_cluster(3, lost_after=LOST_AFTER)
    dead = cluster.nodes[0]
    keyed = {f"key-{index}": start(cluster.admin, key=f"key-{index}").info() for index in range(24)}
    with load(cluster) as workers:
        doomed = [worker for worker in workers if worker.node == dead.id]
        workers[:] = [worker for worker in workers if worker not in doomed]
        dead.kill()
        eventually(lambda: all(worker.error for worker in doomed), 30)
        for worker in doomed:
            error = worker.error
            assert (error.code, error.fault, error.retryable) == ("sandbox_lost", "platform", True)
            assert dead.id in error.message
    cluster.await_state(dead, "lost")
    assert dead.id not in {info.node for info in cluster.admin.list()}
    for key, info in keyed.items():  # Whether or not it was their home.
        if info.node != dead.id:
            assert start(cluster.admin, key=key).id == info.id
    with fails("invalid_argument", naming="is not lost"):
        cluster.admin.cluster.forget(cluster.nodes[1].id)
    cluster.admin.cluster.forget(dead.id)
    eventually(lambda: len(cluster.admin.cluster.nodes().nodes) == 2)


def test_a_node_that_is_cut_off_and_healed_loses_nothing_and_runs_nothing_twice(new_cluster):
    cluster = new_cluster(2, lost_after=20)
    cut = cluster.nodes[0]
    with load(cluster) as workers:
        cluster.network.cut(cut.address)
        cluster.await_state(cut, "unreachable")
        await_progress([worker for worker in workers if worker.node != cut.id])
        assert {start(cluster.admin).info().node for _ in range(4)} == {cluster.nodes[1].id}
        eventually(lambda: all("cutting the calls" in gateway.log for gateway in cluster.gateways), 30)
        with within(3), fails("unavailable", fault="platform", naming=cut.id):
            cluster.client(reconnect_timeout=0).list()
        cluster.network.heal(cut.address)
    cluster.await_state(cut, "ready")


def test_a_node_that_was_given_up_for_lost_comes_back_with_its_sandboxes_and_keys(new_cluster):
    cluster = new_cluster(2, 1, lost_after=LOST_AFTER)
    cut = cluster.nodes[0]
    sandbox = cluster.start_on(cut)
    sh(sandbox, "echo kept > /file")
    cluster.network.cut(cut.address)
    with fails("sandbox_lost", fault="platform"):
        sandbox.run_shell("echo never >> /file")
    meanwhile = [start(cluster.admin, key=f"key-{index}").id for index in range(12)]
    cluster.network.heal(cut.address)
    cluster.await_state(cut, "ready")
    assert sh(sandbox, "cat /file") == "kept\n"
    assert [start(cluster.admin, key=f"key-{index}").id for index in range(12)] == meanwhile


def test_a_new_project_gets_nothing_that_a_lost_node_had_of_a_former_one(new_cluster):
    cluster = new_cluster(2, 1, lost_after=LOST_AFTER)
    projects, dead = cluster.admin.projects, cluster.nodes[0]

    def new_project():
        projects.create("lab")
        cluster.admin.images.share(BUSYBOX, "lab")
        return cluster.client(token=projects.create_token("lab").secret)

    old = cluster.start_on(dead, new_project())
    dead.kill()
    cluster.await_state(dead, "lost")
    projects.remove("lab")
    lab = new_project()
    dead.start()
    cluster.await_state(dead, "ready")
    eventually(lambda: lab.list(all=True) == [] and not dead.sandbox_dirs())
    with fails("sandbox_not_found"):
        lab.attach(old.id)
    assert sh(cluster.start_on(dead, lab), "echo new") == "new\n"


def test_keys_keep_their_sandboxes_as_nodes_join(new_cluster):
    cluster = new_cluster(1)
    keyed = [start(cluster.admin, key=f"key-{index}").id for index in range(20)]
    cluster.admin.attach(keyed[0]).stop()
    for _ in range(2):
        cluster.add_node()
        assert [start(cluster.admin, key=f"key-{index}").id for index in range(1, 20)] == keyed[1:]
        with fails("sandbox_stopped"):
            start(cluster.admin, key="key-0")


def test_work_goes_on_without_etcd(new_cluster):
    cluster = new_cluster(2, lost_after=LOST_AFTER)
    cluster.admin.projects.create("lab", max_sandboxes=3)
    cluster.admin.images.share(BUSYBOX, "lab")
    lab = cluster.client(token=cluster.admin.projects.create_token("lab").secret)
    old = cluster.start_on(cluster.nodes[0], lab)
    with load(cluster) as workers:
        cluster.etcd.kill()
        eventually(lambda: not cluster.admin.cluster.nodes().etcd)
        time.sleep(LOST_AFTER + 1)
        await_progress(workers)
        assert [sh(start(lab, key=key), "echo new") for key in "ab"] == ["new\n"] * 2
        with fails("quota_exceeded"):
            start(lab)
        with within(8), fails("unavailable", fault="platform", naming="etcd"):
            cluster.client(reconnect_timeout=0).projects.create("other")
        cluster.nodes[0].restart()
        assert sh(old, "echo still") == "still\n"
        await_progress(workers)
        cluster.etcd.start()
        eventually(
            lambda: all(
                node.log.rfind("etcd is back") > node.log.rfind("out of reach") for node in cluster.nodes
            )
        )
        cluster.admin.projects.create("other")
    for node in cluster.nodes:
        cluster.await_state(node, "ready")


def test_an_etcd_that_has_lost_its_data_is_restored_by_a_nodes_restart(new_cluster):
    cluster = new_cluster(2, 1, lost_after=LOST_AFTER)
    cluster.admin.projects.create("lab")
    cluster.admin.images.share(BUSYBOX, "lab")
    lab = cluster.client(token=cluster.admin.projects.create_token("lab").secret)
    sandbox = start(lab, movable=True)
    cluster.admin.cluster.move(sandbox.id)
    cluster.etcd.kill()
    shutil.rmtree(cluster.etcd.data_dir)
    cluster.etcd.start()
    eventually(lambda: "has lost this cluster" in cluster.gateways[0].log)
    assert sh(sandbox, "echo here") == "here\n"
    cluster.nodes[0].restart()
    eventually(lambda: cluster.admin.cluster.nodes().etcd)
    for node in cluster.nodes:
        cluster.await_state(node, "ready")
    assert sh(sandbox, "echo here") == "here\n"
    assert sh(start(lab), "echo new") == "new\n"
