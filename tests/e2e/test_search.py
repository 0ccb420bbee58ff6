"""What the console and `dsec top` ask: the search, changed files, and the share of an image read."""

import json
import signal
from urllib.parse import urlencode

import pytest

from console import on_terminal
from on_demand import DATA, DATA_BYTES, Store, assert_reads
from support import BUSYBOX, MIB, eventually, sh
from tars import directory, member
from tenants import start


def search(node, /, token=None, **query):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return node.request("GET", f"/v1/search?{urlencode(query)}", headers=headers).json()


def ids(found):
    return [each["id"] for each in found["sandboxes"]]


def test_words_states_and_pages(node, client, unique):
    first, second, third = (start(client, job=unique, labels={"Task": f"Ünï-{n}"}) for n in range(3))
    first.stop()
    second.pause()
    assert ids(search(node, job=unique)) == [third.id, second.id]
    assert ids(search(node, text=f"  {unique.upper()}  task=Ünï-0 ", state="all")) == [first.id]
    assert ids(search(node, text=f"{unique} REQUESTED", state="ended")) == [first.id]
    assert ids(search(node, job=unique, state="paused")) == [second.id]
    assert ids(search(node, job=unique, state="all", reason="requested")) == [first.id]
    page = search(node, job=unique, state="all", limit=1, offset=1)
    assert (page["matches"], ids(page)) == (3, [second.id])
    for nothing in (
        {"text": "%"},
        {"text": "' OR 1"},
        {"state": "failed"},
        {"reason": "idle"},
        {"node": "0badc0de"},
    ):
        assert search(node, **{"job": unique, "state": "all"} | nothing)["matches"] == 0
    assert second.info().state == "paused"


def test_the_largest_and_the_busiest_come_first(node, client, unique):
    large, busy, _ = (start(client, job=unique) for _ in range(3))
    sh(large, "dd if=/dev/zero of=/dev/shm/f bs=1M count=30")
    busy.spawn("while :; do :; done")
    assert ids(search(node, job=unique, order="memory"))[0] == large.id

    def busiest():
        first = search(node, job=unique, order="cpu", limit=1)["sandboxes"][0]
        return first["id"] == busy.id and first["cpu_cores"]

    assert 0 < eventually(busiest) < 1.5


def test_a_token_finds_only_what_it_may_read(node, tenants, client):
    owner = tenants.add("team")
    mine, other, ended = start(owner, job="a"), start(owner, job="b"), start(owner, job="b")
    ended.stop()
    roots = start(client, job="a")
    assert ids(search(node, job="a")) == [roots.id]
    for options, expected in [
        ({}, [ended, other, mine]),
        ({"job": "a"}, [mine]),
        ({"sandboxes": [other.id]}, [other]),
    ]:
        found = search(node, owner.projects.create_token(**options).secret, state="all")
        assert (found["matches"], ids(found)) == (len(expected), [each.id for each in expected])


@pytest.mark.parametrize(
    "query", [{"state": "gone"}, {"reason": "why"}, {"order": "size"}, {"limit": "many"}, {"limit": 0}]
)
def test_a_wrong_parameter_is_named(node, query):
    refusal = search(node, **query)
    assert (refusal["code"], next(iter(query)) in refusal["message"]) == ("invalid_argument", True)


def changes(node, sandbox, query=""):
    reply = node.request("GET", f"/v1/sandboxes/{sandbox.id}/changes{query}").json()
    return {each["path"]: each["change"] for each in reply["changes"] if each["path"].startswith("/w")}


def test_changed_files_are_told_from_the_images(node, client, unique):
    names = ["w/same", "w/edited", "w/gone", "w/redone/old", "w/redone/again", "w/tree/f"]
    node.import_members(unique, directory("w"), *(member(name, b"1") for name in names))
    sandbox = start(client, workspace=unique)
    sh(
        sandbox,
        "cd /w; echo 2 >edited; rm -r gone redone tree; mkdir -p redone new; touch redone/again new/f",
    )
    expected = {"/w/edited": "changed", "/w/gone": "deleted", "/w/tree": "deleted", "/w/new": "added"}
    expected |= {"/w/new/f": "added", "/w/redone/old": "deleted", "/w/redone/again": "changed"}
    assert changes(node, sandbox) == expected

    (fork,) = sandbox.fork(1)
    sh(fork, "cd /w; rm -r new edited; touch $(printf '\\377')")
    sh(fork, "touch /w/redone/late")
    expected["/w/redone/late"] = "added"
    del expected["/w/new"], expected["/w/new/f"]
    fork.pause()
    assert changes(node, fork) == expected | {"/w/edited": "deleted", "/w/\ufffd": "added"}
    assert fork.info().state == "paused"

    cut = node.request("GET", f"/v1/sandboxes/{sandbox.id}/changes?limit=2").json()
    assert (len(cut["changes"]), cut["truncated"]) == (2, True)
    sandbox.stop()
    assert node.request("GET", f"/v1/sandboxes/{sandbox.id}/changes").json()["code"] == "sandbox_stopped"


@pytest.mark.long
def test_and_so_are_a_vms_while_it_is_paused(vm_node, vm):
    sandbox = vm()
    sh(sandbox, "touch /written")
    assert changes(vm_node, sandbox) == {"/written": "added"}
    sandbox.pause()
    assert changes(vm_node, sandbox) == {"/written": "added"}
    assert sandbox.info().state == "paused"


def test_the_share_of_an_image_that_was_read(tmp_path, new_node):
    node = Store(new_node, tmp_path / "store").node_with_images()

    def cached():
        ((layer,),) = (
            each["layers"] for each in node.request("GET", f"/v1/images/{DATA}/cache").json()["nodes"]
        )
        assert layer["data_bytes"] == DATA_BYTES
        return layer["cached_bytes"]

    assert cached() == 0
    with node.client() as client:
        assert_reads(start(client, workspace=DATA), "/f3", "/f9")
    assert 2 * MIB <= eventually(lambda: cached() >= 2 * MIB and cached()) <= 6 * MIB


def test_top_prints_one_view_without_a_terminal(node, client, unique):
    sandbox = start(client, job=f"{unique}\u202e")
    start(client)
    text = node.cli("top", "--search", unique, "--interval", "0.5").stdout.decode()
    assert all(words in text for words in ("Starts", "STARTING", "Live sandboxes: 1\n", sandbox.id))
    assert "\u202e" not in text
    view = json.loads(node.cli("top", "--json", "--sort", "Memory", "--interval", "0.5").stdout)
    assert view["status"]["nodes"][0]["figures"]["sandboxes"]["running"] == view["live"]["matches"]
    assert b"from 0.5 to 30" in node.cli("top", "--interval", "0").stderr


def test_top_shows_a_token_its_own_half(node, tenants):
    owner = tenants.add("team")
    sandbox = start(owner)
    watcher = tenants.admin.projects.create_token("/", rights=["node.read"])
    for token, is_tenant in ((owner.projects.create_token(), True), (watcher, False)):
        result = node.cli("top", "--interval", "0.5", env=node.env | {"DSEC_TOKEN": token.secret})
        assert (sandbox.id.encode() in result.stdout, b"NODE" in result.stdout) == (is_tenant, not is_tenant)
    tenants.admin.projects.revoke_token(watcher.id)


def test_top_on_a_terminal_outlasts_a_restart_and_restores_it(own_node):
    with own_node.client() as client, on_terminal(own_node.env, "top", "--interval", "0.5") as console:
        console.expect("Live sandboxes: 0")
        console.expect(start(client).id)
        console.type("m")
        console.expect("by memory")
        own_node.kill()
        console.expect("Out of date")
        own_node.start()
        console.expect(start(client).id)
        console.type("q")
        console.expect("\x1b[?1049l")
        assert console.wait() == 0
    with on_terminal(own_node.env, "top") as console:
        console.expect("Live sandboxes")
        console.process.send_signal(signal.SIGTERM)
        assert console.wait() == -signal.SIGTERM


def test_a_gateway_merges_its_nodes_and_names_the_silent(new_cluster):
    cluster = new_cluster(nodes=2, gateways=1)

    def ask(target):
        return cluster.gateways[0].request("GET", target, cluster.token).json()

    with cluster.client() as client:
        made = [cluster.start_on(cluster.nodes[index % 2], client).id for index in range(4)]
        page = ask("/v1/search?limit=2&offset=1")
        assert (page["matches"], ids(page), page["unanswered_nodes"]) == (4, [made[2], made[1]], 0)
        assert ids(ask(f"/v1/search?node={cluster.nodes[0].id}")) == [made[2], made[0]]
        assert len(ask(f"/v1/images/{BUSYBOX}/cache")["nodes"]) == 2
        assert [each["figures"]["starts"] for each in ask("/v1/status")["nodes"]] == [2, 2]
        silent = cluster.nodes[1].id
        cluster.nodes[1].kill()
        assert [each["id"] for each in ask("/v1/status")["nodes"] if each["figures"] is None] == [silent]
        page = ask("/v1/search")
        assert (ids(page), page["unanswered_nodes"]) == ([made[2], made[0]], 1)
        cluster.nodes[1].start()
