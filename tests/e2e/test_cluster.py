"""A cluster in good health: a program sees one node, wherever its calls and sandboxes go."""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from libdsec import DSecError, DSecFnCallArgs, DSecFullVMRunArgs
from support import BUSYBOX, MIB, eventually, fails, sh, within
from tars import member
from tenants import import_into, start


def at_once(count, work):
    """What `work(index)` gave or raised."""
    with ThreadPoolExecutor(count) as pool:
        return [
            future.exception() or future.result() for future in [pool.submit(work, i) for i in range(count)]
        ]


def project_client(cluster, path, gateway=None, **quota):
    cluster.admin.projects.create(path, **quota)
    return cluster.client(gateway, token=cluster.admin.projects.create_token(path).secret)


def test_any_gateway_serves_any_call_of_a_sandbox(cluster):
    first, second = (cluster.client(gateway) for gateway in cluster.gateways)
    sandbox = start(first)
    again = second.attach(sandbox.id)
    data = os.urandom(5 * MIB)
    sandbox.write_file("/data", data)
    assert again.read_file("/data") == data
    assert again.run_shell("cat", stdin=data, max_output=8 * MIB).stdout_bytes == data
    server = sandbox.spawn("mkdir /www; echo hello > /www/a; exec httpd -f -p 8000 -h /www")
    eventually(lambda: sandbox.run_shell("wget -qO- localhost:8000/a || wget -qO- 127.0.0.1:8000/a").stdout)
    assert again.request(8000, "GET", "/a").body == b"hello\n"
    assert [process.id for process in again.processes()] == [server.id]
    assert [fork.info().node for fork in again.fork(2)] == [sandbox.info().node] * 2
    again.stop()
    assert sandbox.info().state == "stopped"


def test_no_creation_or_command_writes_to_etcd(cluster, unique):
    before = cluster.etcd.revision()
    for key in (None, f"{unique}-key"):
        with start(cluster.admin, key=key, job=unique) as sandbox:
            assert sh(sandbox, "echo ran", key="command") == "ran\n"
    assert cluster.etcd.revision() == before


def test_a_burst_of_one_image_is_spread_and_listed_whole(cluster, unique):
    clients = [cluster.client(gateway) for gateway in cluster.gateways]
    sandboxes = at_once(60, lambda index: start(clients[index % 2], job=unique))
    infos = cluster.admin.list(job=unique)
    assert sorted(info.id for info in infos) == sorted(sandbox.id for sandbox in sandboxes)
    assert [info.created_at for info in infos] == sorted(info.created_at for info in infos)
    counts = Counter(info.node for info in infos)
    assert len(counts) == 3
    assert max(counts.values()) <= 28, counts
    shown = {node.id: node.jobs for node in cluster.admin.cluster.nodes().nodes}
    assert {id: jobs[0].sandboxes for id, jobs in shown.items() if jobs[0].job == unique} == counts

    job = clients[0].job(unique)
    assert [info.state for info in job.pause()] == ["paused"] * 60
    assert [info.state for info in job.resume()] == ["running"] * 60
    assert [info.state for info in job.stop()] == ["stopped"] * 60
    assert cluster.admin.list(job=unique) == []
    assert len(cluster.admin.list(job=unique, all=True)) == 60
    assert [deed.action for deed in cluster.admin.projects.history("/")[:3]] == [
        "job.stop",
        "job.resume",
        "job.pause",
    ]


def test_an_image_goes_back_to_the_node_that_has_run_it(cluster, unique):
    for number in range(5):
        name = f"{unique}-{number}"
        cluster.nodes[0].import_members(name, member("f"))
        with start(cluster.client(cluster.gateways[0]), name) as first:
            cluster.client(cluster.gateways[1]).cluster.nodes()
            with start(cluster.client(cluster.gateways[1]), name) as second:
                assert second.info().node == first.info().node


def test_labels_choose_the_nodes(cluster):
    in_a = {start(cluster.admin, node_labels={"zone": "a"}).info().node for _ in range(12)}
    assert in_a == {node.id for node in cluster.nodes[:2]}
    assert start(cluster.admin, node_labels={"zone": "b"}).info().node == cluster.nodes[2].id


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"node_labels": {"zone": "c"}}, "no node has the labels 'zone=c'"),
        ({"gpu": "shared"}, "no node has a GPU"),
        ({"node_labels": {"pool": "burst"}}, "no node has the labels 'pool=burst'"),
    ],
)
def test_what_no_node_could_ever_hold_is_refused_at_once(cluster, fields, reason):
    with within(2), fails("unsupported", naming=reason):
        start(cluster.admin, **fields)


def test_a_vm_that_is_larger_than_every_node_is_refused_at_once(cluster):
    with within(2), fails("unsupported", naming="MiB of memory"):
        cluster.admin.run_fullvm(DSecFullVMRunArgs("any", memory_limit_mb=1_000_000))


def test_a_key_makes_one_sandbox_whichever_gateways_see_it(cluster, unique):
    clients = [cluster.client(gateway) for gateway in cluster.gateways]
    made = at_once(80, lambda index: start(clients[index % 2], job=unique, key=f"{unique}-{index // 8}").id)
    assert [len(set(made[at : at + 8])) for at in range(0, 80, 8)] == [1] * 10
    assert len(cluster.admin.list(job=unique)) == 10
    with fails("invalid_argument", naming="with other arguments"):
        start(clients[0], key=f"{unique}-0", node_labels={"zone": "nowhere"})
    clients[0].attach(made[0]).stop()
    with fails("sandbox_stopped"):
        start(clients[1], job=unique, key=f"{unique}-0")


def test_a_creation_with_no_key_is_placed_too(cluster):
    reply = cluster.gateways[0].request("POST", "/v1/sandboxes", cluster.token, {"container_image": BUSYBOX})
    assert reply.status == 201
    assert sh(cluster.admin.attach(reply.json()["id"]), "echo here") == "here\n"


def test_a_quota_holds_across_gateways_within_its_stated_bound(cluster, unique):
    cluster.admin.projects.create(unique, max_sandboxes=30)
    cluster.admin.images.share(BUSYBOX, unique)
    token = cluster.admin.projects.create_token(unique).secret
    clients = [cluster.client(gateway, token=token) for gateway in cluster.gateways]
    first = start(clients[0], key="first")
    outcomes = at_once(100, lambda index: start(clients[index % 2]))
    made = [first, *(each for each in outcomes if not isinstance(each, DSecError))]
    assert 30 <= len(made) <= 33
    assert {each.code for each in outcomes if isinstance(each, DSecError)} == {"quota_exceeded"}
    assert clients[1].projects.usage(unique).used.sandboxes == len(made)
    assert start(clients[1], key="first").id == first.id
    with fails("quota_exceeded", naming="max_sandboxes is 30"):
        first.fork(1)

    for sandbox in made[29:]:
        sandbox.stop()
    start(clients[1])
    with fails("quota_exceeded"):
        start(clients[0])
    with fails("project_not_empty", naming="30 sandboxes"):
        cluster.admin.projects.remove(unique)
    cluster.admin.projects.remove(unique, force=True)
    assert cluster.admin.list() == []


def test_a_token_works_at_once_everywhere_and_its_end_cuts_its_calls(cluster, unique, threads):
    maker = cluster.client(cluster.gateways[0])
    maker.projects.create(unique)
    maker.images.share(BUSYBOX, unique)
    token = maker.projects.create_token(unique)
    user = cluster.client(cluster.gateways[1], token=token.secret)
    sandboxes = [cluster.start_on(node, user) for node in cluster.nodes]
    narrow = user.projects.create_token(
        sandboxes=[each.id for each in sandboxes[:2]], rights=["sandbox.read"]
    )
    assert len(cluster.client(token=narrow.secret).list()) == 2
    waiting = [threads.submit(sandbox.run_shell, "touch /began; sleep 600") for sandbox in sandboxes]
    eventually(lambda: all(sandbox.run_shell("test -e /began").exit_code == 0 for sandbox in sandboxes))
    maker.projects.revoke_token(token.id)
    assert [future.exception(15).code for future in waiting] == ["unauthenticated"] * 3
    maker.projects.remove(unique, force=True)


def test_changes_that_race_through_different_nodes_all_hold(cluster, unique):
    clients = [cluster.client(gateway) for gateway in cluster.gateways]
    outcomes = at_once(24, lambda index: clients[index % 2].projects.create(f"{unique}/team{index // 2}"))
    assert Counter(getattr(each, "code", "made") for each in outcomes) == {"made": 12, "already_exists": 12}
    assert len(cluster.admin.projects.list(unique)) == 13
    cluster.admin.projects.remove(unique, force=True)


def test_a_name_that_was_just_moved_means_the_new_image_on_every_node(cluster, unique):
    client = cluster.client(cluster.gateways[0])
    for text in (b"old", b"new"):
        import_into(client, unique, member("version", text))
        assert {cluster.start_on(node, client, unique).read_file("/version") for node in cluster.nodes} == {
            text
        }


def test_sandboxes_that_name_each_other_share_a_node(cluster, unique):
    for node in cluster.nodes:
        server = cluster.start_on(node, job=unique, labels={"name": f"db-{node.id}"})
        for name in (server.id, f"db-{node.id}"):
            assert (
                start(cluster.admin, job=unique, network_rules={f"sandbox:{name}": True}).info().node
                == node.id
            )
    with fails("invalid_argument", naming="only within one"):
        cluster.start_on(cluster.nodes[0], job=unique).set_network_rules({f"sandbox:{server.id}": True})
    named = [start(cluster.admin, job=f"{unique}-small", labels={"name": f"n{index}"}) for index in range(8)]
    named[0].set_network_rules({f"sandbox:n{index}": True for index in range(1, 8)})


def test_a_jobs_sandbox_may_have_rules_that_hide_packages(cluster, unique):
    rules = {"pypi": True, "pypi:requests": False, "pypi:>2024-03-01": False}
    assert start(cluster.admin, job=unique, network_rules=rules).info().network_rules == rules


def test_a_project_has_nodes_of_its_own_and_shares_the_others_when_those_are_full(new_cluster):
    cluster = new_cluster(1, 1)
    own = cluster.add_node(projects=["Lab"], sandboxes=4)
    lab = project_client(cluster, "lab/team")
    cluster.admin.images.share(BUSYBOX, "lab")
    assert {start(cluster.admin).info().node for _ in range(6)} == {cluster.nodes[0].id}
    assert [start(lab).info().node for _ in range(6)] == [own.id] * 4 + [cluster.nodes[0].id] * 2
    with fails("unsupported", naming="no node that is open to the project '/' has the labels"):
        cluster.start_on(own)


def test_a_node_that_refuses_is_passed_over_and_when_all_are_full_one_takes_it(new_cluster):
    cluster = new_cluster(0, 1)
    starved = cluster.add_node(config="[capacity]\nmemory_mb = 16", sandboxes=1000)
    small = cluster.add_node(sandboxes=3)
    with starved.client() as direct:
        sh(start(direct), "head -c 40000000 /dev/zero > /dev/shm/hog; sleep 1")
    assert [start(cluster.admin).info().node for _ in range(3)] == [small.id] * 3
    with starved.client() as direct:
        direct.attach(direct.list()[0].id).stop()
    assert sh(start(cluster.admin, node_labels={"node": small.id}), "echo over") == "over\n"


def test_calls_run_on_the_nodes(new_cluster):
    cluster = new_cluster(0, 1)
    language = "[fncall]\nimage = 'busybox'\n[fncall.languages.sh]\nfile = 'main.sh'\nrun = ['sh', '{file}']"
    for _ in range(2):
        cluster.add_node(config=language)
    results = at_once(
        40, lambda index: cluster.admin.run_fncall(DSecFnCallArgs(language="sh", code=f"echo {index}"))
    )
    assert [result.stdout for result in results] == [f"{index}\n" for index in range(40)]
    for node in cluster.nodes:
        reply = cluster.gateways[0].request(
            "GET", "/v1/fncall", cluster.token, headers={"Dsec-Node": node.id}
        )
        assert reply.json()["pools"], reply


def test_a_client_can_neither_reach_the_links_calls_nor_forge_an_errand(cluster, unique):
    gateway = cluster.gateways[0]
    cluster.admin.projects.create(unique, max_sandboxes=0)
    cluster.admin.images.share(BUSYBOX, unique)
    secret = cluster.admin.projects.create_token(unique).secret
    for token in (secret, cluster.token):
        assert (
            gateway.request("POST", "/link/forget", token, {"projects": [unique]}).json()["code"]
            == "route_not_found"
        )
    forged = {"Dsec-Errand": f"node={cluster.nodes[0].id} ticket=1 gateway=x part=1"}
    reply = gateway.request("POST", "/v1/sandboxes", secret, {"container_image": BUSYBOX}, forged)
    assert reply.json()["code"] == "quota_exceeded"
    cluster.admin.projects.remove(unique)


@pytest.mark.parametrize("infix", ["/t/", "/t/x", "/.", "/", "/%74/"])
def test_a_path_means_the_same_to_a_gateway_and_a_node(cluster, unique, infix):
    cluster.admin.projects.create(unique)
    secret = cluster.admin.projects.create_token(unique).secret
    reply = cluster.gateways[0].request("GET", f"/t/{secret}{infix}/v1/projects", secret)
    assert reply.json()["code"] == "route_not_found"
    assert cluster.gateways[0].request("HEAD", "/v1/projects", secret).status < 500
    cluster.admin.projects.remove(unique, force=True)


def test_the_cli_shows_the_nodes_and_runs_a_command(cluster):
    assert cluster.cli("run", BUSYBOX, "--", "echo", "hello").stdout == "hello\n"
    nodes = json.loads(cluster.cli("cluster", "nodes", "--json").stdout)
    assert sorted((node["id"], node["state"], node["labels"]["zone"]) for node in nodes) == sorted(
        (node.id, "ready", zone) for node, zone in zip(cluster.nodes, "aab", strict=True)
    )
    assert cluster.admin.cluster.nodes().gateways == 2


def test_a_node_on_its_own_says_that_these_are_for_a_cluster(client):
    with fails("unsupported", naming="dsec serve"):
        client.cluster.nodes()
