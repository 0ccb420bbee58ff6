"""What the SDK and the CLI say to a cluster's gateway, and make of its answers. A script stands for it."""

import json
import subprocess
import time
from contextlib import closing

import pytest

from libdsec import DSecContainerRunArgs, DSecSyncClient, NodeJob, Stayed
from reconnecting import SMALL, unavailable
from stand_in import SANDBOX, StandIn, answer
from support import DSEC, within

UNAVAILABLE = {"code": "unavailable", "message": "its node is away", "fault": "platform", "retryable": True}
AWAY = answer(UNAVAILABLE, status=503).replace(b"\r\n", b"\r\nRetry-After: 1\r\n", 1)
UNBEGUN = AWAY.replace(b"\r\n", b"\r\nDsec-Unbegun: 1\r\n", 1)
MADE = answer(SANDBOX | {"node": "n2"})
CUT = None


class Gateway(StandIn):
    def answers(self, *replies, delay=0):
        """The last one stays. Gives a list of the requests' bodies to come."""
        bodies = []

        def handle(call):
            if call.target.startswith("/v1/images/"):
                return answer({"name": "busybox"})
            bodies.append(call.body())
            time.sleep(delay)
            return replies[min(len(bodies), len(replies)) - 1]

        self.handle = handle
        return bodies

    def cli(self, *arguments, code=0):
        env = {"DSEC_ENDPOINT": self.endpoint}
        result = subprocess.run([DSEC, *arguments], env=env, capture_output=True, text=True, timeout=30)
        assert (result.returncode, result.stderr) == (code, "")
        return result.stdout


@pytest.fixture
def gateway():
    with closing(Gateway(tcp=True).start()) as gateway:
        yield gateway


@pytest.fixture
def client(gateway):
    with DSecSyncClient(gateway.endpoint, reconnect_timeout=0.5) as client:
        yield client


def test_a_first_call_waits_for_the_node_at_the_same_gateway(gateway):
    with closing(Gateway(tcp=True).start()) as other:
        for each in (gateway, other):
            each.answers(AWAY, AWAY, answer({"sandboxes": []}))
        with DSecSyncClient([gateway.endpoint, other.endpoint]) as client:
            assert client.list() == []
        assert {len(gateway.calls), len(other.calls)} == {0, 3}


@pytest.mark.parametrize(
    ("call", "delay"),
    [
        (lambda client: client.attach("s").wait_for_port(80), 0),
        (lambda client: client.job("j").attach(), 0),
        (lambda client: client.attach("s").run_shell("true"), 1.05),  # As long as a connection that held.
    ],
    ids=["tunnel", "trainer", "slow answers"],
)
def test_the_wait_neither_spins_nor_lasts(gateway, client, call, delay):
    bodies = gateway.answers(AWAY, delay=delay)
    with unavailable("gave up after 0.5 seconds"), within(4):
        call(client)
    assert 2 <= len(bodies) <= 8


@pytest.mark.parametrize("by", ["sdk", "cli"])
@pytest.mark.parametrize(
    ("replies", "key", "expected"),
    [
        ((UNBEGUN, UNBEGUN), None, "abc"),
        ((UNBEGUN, AWAY, UNBEGUN), None, "abbb"),
        ((CUT, UNBEGUN), None, "aaa"),
        ((UNBEGUN,), "mine", "aa"),
    ],
    ids=["unbegun", "perhaps begun", "cut", "given"],
)
def test_a_key_is_exchanged_only_if_it_made_nothing(gateway, client, by, replies, key, expected):
    bodies = gateway.answers(*replies, MADE)
    if by == "sdk":
        client.run_container(SMALL, key=key)
    else:
        gateway.cli("create", "busybox", *(["--key", key] if key else []))
    keys = [json.loads(body)["key"] for body in bodies]
    assert [keys.index(key) for key in keys] == [expected.index(letter) for letter in expected]


def test_placement_is_sent_only_if_set(gateway, client):
    bodies = gateway.answers(MADE)
    client.run_container(SMALL)
    gateway.cli("create", "busybox")
    client.run_container(DSecContainerRunArgs("busybox", movable=True, node_labels={"a": "b"}))
    gateway.cli("create", "busybox", "--movable", "--node-label", "a=b")
    sent = [{k: v for k, v in json.loads(body).items() if k in ("movable", "node_labels")} for body in bodies]
    assert sent == [{}, {}] + [{"movable": True, "node_labels": {"a": "b"}}] * 2


def test_a_move_is_repeated_only_to_a_named_node(gateway, client):
    gateway.answers(CUT, MADE)
    with unavailable("cannot safely be repeated"):
        client.cluster.move("s")
    gateway.answers(CUT, MADE)
    assert client.cluster.move("s", "n2").node == "n2"
    bodies = gateway.answers(AWAY, MADE)
    assert gateway.cli("cluster", "move", "s", "n2") == "n2\n"
    assert json.loads(bodies[1]) == {"node": "n2"}


def test_answers_about_the_cluster_are_read(gateway, client):
    node = dict.fromkeys(("gpus", "cores", "memory_mb", "capacity", "sandboxes", "use", "start_seconds"), 1)
    node |= {"id": "n1", "address": "h:1", "pool": "main", "state": "ready", "version": "1", "labels": {}}
    node |= {"projects": [], "backends": [], "jobs": [{"project": "/", "job": None, "sandboxes": 1}]}
    gateway.answers(answer({"gateways": 1, "etcd": True, "nodes": [node]}))
    assert client.cluster.nodes().nodes[0].jobs == [NodeJob("/", None, 1)]
    assert gateway.cli("cluster", "nodes").splitlines()[1].split()[:2] == ["n1", "ready"]

    bodies = gateway.answers(
        answer({"node": "n1", "moved": [], "stayed": [{"sandbox": "s", "reason": "r"}], "rollouts": 2})
    )
    assert client.cluster.drain("n1").stayed == [Stayed("s", "r")]
    assert "stayed: r" in gateway.cli("cluster", "drain", "-", "--move", code=1)
    assert [json.loads(body)["move"] for body in bodies] == [False, True]
    assert gateway.calls[-1].target == "/v1/nodes/-/drain"

    image = {"name": "a:1", "digest": "d", "uses": 2, "size_bytes": 3}
    bodies = gateway.answers(answer({"images": [image], "removed": [], "copied_bytes": 3, "size_bytes": 3}))
    assert client.cluster.fill(2048).images[0].uses == 2
    assert "a:1" in gateway.cli("cluster", "fill", "--size", "2g")
    assert [json.loads(body) for body in bodies] == [{"size_mb": 2048}] * 2
