"""Rules on addresses, their changes, and what a rule can open."""

import json

import pytest

from support import BACKEND, SLOWDOWN, eventually, fails, sh, within
from world import (
    CLOSED,
    ECHO,
    MODEL,
    OTHER,
    PRIVATE,
    SHARED,
    TOOLS,
    Conversation,
    curl,
    python,
    refusals,
    tcp,
    udp,
)

SERVE = "python3 -u -m http.server 8000 --directory /etc"


@pytest.mark.parametrize("rules", [None, {}])
def test_without_rules_there_is_no_link(ruled, world, rules):
    sandbox = ruled(rules)
    assert (tcp(sandbox, SHARED), tcp(sandbox, "a.test")) == ("ENETUNREACH", "unknown")
    assert "eth0" not in sh(sandbox, f"cat /proc/net/{'dev' if BACKEND == 'container' else 'route'}")
    assert (world.arrivals, sandbox.network_refusals(), sandbox.info().network_rules) == ([], [], {})


@pytest.mark.short
def test_a_rule_opens_its_addresses_ports_and_protocol_alone(ruled, world):
    sandbox = ruled({"203.0.113.8/29:1-9/tcp": True, f"{PRIVATE}/udp": True})
    assert tcp(sandbox, SHARED) == udp(sandbox, PRIVATE) == "reached"
    world.forget()
    refused = [tcp(sandbox, OTHER), tcp(sandbox, SHARED, 80), udp(sandbox, SHARED), tcp(sandbox, PRIVATE)]
    assert (refused, world.arrivals) == (["ECONNREFUSED"] * 4, [])
    assert list(refusals(sandbox)) == [
        (OTHER, ECHO, "tcp"),
        (SHARED, 80, "tcp"),
        (SHARED, ECHO, "udp"),
        (PRIVATE, ECHO, "tcp"),
    ]


def test_false_wins_however_wide_it_is(ruled):
    sandbox = ruled({SHARED: True, "a.test": True, "203.0.113.0/28": False, OTHER: True})
    assert (tcp(sandbox, SHARED), curl(sandbox, "a.test"), tcp(sandbox, OTHER)) == (
        "ECONNREFUSED",
        7,
        "reached",
    )
    assert all("'203.0.113.0/28' forbids" in each.reason for each in sandbox.network_refusals())


def test_connect_tells_of_a_closed_port(ruled):
    sandbox = ruled({"*": True})
    attempt = "import socket, sys; print(socket.socket().connect_ex((sys.argv[1], int(sys.argv[2]))))"
    assert [python(sandbox, attempt, host, CLOSED) for host in (SHARED, "a.test")] == ["111", "111"]
    assert udp(sandbox, SHARED, CLOSED) == "ECONNREFUSED"
    assert {each.cause for each in sandbox.network_refusals()} == {"unreachable"}


def test_bytes_arrive_whole_both_ways_and_past_a_half_close(ruled):
    script = """
import os, socket, sys, threading
data, size = os.urandom(48 << 20), int(sys.argv[2])
connection = socket.create_connection((sys.argv[1], 7))
threading.Thread(target=lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR))).start()
assert connection.makefile("rb").read() == data
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.sendto(data[:size], (sys.argv[1], 7))
print(datagrams.recvfrom(9000) == (data[:size], (sys.argv[1], 7)))
"""
    assert python(ruled({SHARED: True}), script, SHARED, 1472 if BACKEND == "fullvm" else 8000) == "True"


def test_a_change_cuts_what_it_forbids_and_nothing_else(ruled):
    sandbox = ruled({SHARED: True, OTHER: True, "a.test/tcp": True, "b.test/tcp": True})
    talks = [Conversation(sandbox, host) for host in (SHARED, OTHER, "a.test", "b.test")]
    rules = {OTHER: True, "b.test/tcp": True}
    assert sandbox.set_network_rules(rules).network_rules == sandbox.info().network_rules == rules
    assert [talk.say() for talk in talks] == ["ConnectionResetError", "echo"] * 2
    assert "the rules changed" in refusals(sandbox)["a.test", ECHO, "tcp"].reason


def test_a_running_server_survives_its_sandbox_getting_a_network(ruled):
    sandbox = ruled()
    next(sandbox.spawn(SERVE).stream())
    sandbox.set_network_rules({SHARED: True})
    assert (tcp(sandbox, SHARED), curl(sandbox, "localhost:8000/hostname")) == ("reached", "sandbox\n")


@pytest.mark.short
def test_rules_change_while_a_sandbox_stays_paused(ruled):
    sandbox = ruled()
    sandbox.pause()
    assert sandbox.set_network_rules({SHARED: True}).state == "paused"
    assert tcp(sandbox, SHARED) == "reached"


@pytest.mark.parametrize(
    ("key", "why"),
    [
        ("pipy", "it has apt, company, echo, model, npm, pypi"),
        ("10.0.0.0/33", "no IPv4 address or CIDR"),
        ("https://a.test", "not a URL"),
        ("127.0.0.1:8000", "[network.services]"),
        ("sandbox:nobody", "no live sandbox"),
        ("203.0.113.1-203.0.113.15", "no IPv4 address or CIDR"),
        ("203.0.113.30", "config closes"),
    ],
)
def test_a_bad_rule_is_refused_by_name_and_the_old_ones_stay(ruled, key, why):
    sandbox = ruled({SHARED: True}, job="job")
    for attempt in (sandbox.set_network_rules, lambda rules: ruled(rules, job="job")):
        with fails("invalid_argument", naming=f"the network rule '{key}'") as caught:
            attempt({OTHER: True, key: True})
        assert why in caught.value.message
    assert sandbox.info().network_rules == {SHARED: True}
    assert (tcp(sandbox, SHARED), tcp(sandbox, OTHER)) == ("reached", "ECONNREFUSED")


def test_the_last_of_the_most_rules_holds(ruled):
    rules = {f"192.0.2.{number}": True for number in range(255)} | {SHARED: True}
    sandbox = ruled(rules)
    assert (tcp(sandbox, SHARED), tcp(sandbox, OTHER)) == ("reached", "ECONNREFUSED")
    with fails("limit_exceeded", naming="256 rules"):
        sandbox.set_network_rules(rules | {OTHER: True})


def test_a_service_is_reached_by_its_name_and_by_dockers(ruled):
    sandbox = ruled({"model": True})
    for host in ("model.internal", "host.docker.internal"):
        assert curl(sandbox, f"{host}:{MODEL}") == f"this is {host}"
        assert tcp(sandbox, host, ECHO) == "ECONNREFUSED"
    assert tcp(sandbox, "echo.internal") == "unknown"
    sandbox.set_network_rules({"echo": True})
    assert tcp(sandbox, "host.docker.internal") == tcp(sandbox, "echo.internal") == "reached"
    sandbox.set_network_rules({"*": True})
    assert tcp(sandbox, "host.docker.internal") == tcp(sandbox, "model.internal", MODEL) == "unknown"


def test_a_connection_out_takes_no_port_inside(ruled):
    script = """
import socket
outward = socket.create_connection(("model.internal", 8000))
socket.socket().bind(("", 8000))
print("bound")
"""
    assert python(ruled({"model": True}), script) == "bound"


@pytest.mark.short
def test_a_rule_names_a_sandbox_of_the_same_job(ruled):
    server = ruled(job="mine", labels={"name": "db"})
    stranger = ruled(job="theirs", labels={"name": "other"})
    next(server.spawn(SERVE).stream())
    sandbox = ruled({"sandbox:db:8000": True}, job="mine", labels={"name": "app"})
    assert curl(sandbox, "db:8000/hostname") == "sandbox\n"
    assert tcp(sandbox, "db", 8001) == "ECONNREFUSED"
    assert (tcp(server, "app", 8000), tcp(server, SHARED)) == ("unknown", "ECONNREFUSED")
    for name in ("other", stranger.id):
        with fails("invalid_argument", naming="no live sandbox of the job 'mine'"):
            sandbox.set_network_rules({f"sandbox:{name}": True})

    sandbox.set_network_rules({f"sandbox:{server.id}": True})
    answer = "from socket import *; s = socket(type=2); s.bind(('', 9)); print(); s.sendto(*s.recvfrom(9))"
    next(server.spawn(["python3", "-uc", answer]).stream())
    assert udp(sandbox, server.id, 9) == "reached"
    server.stop()
    assert tcp(sandbox, server.id, 8000) == "ECONNREFUSED"
    assert "has ended" in refusals(sandbox)[server.id, 8000, "tcp"].reason


def test_false_wins_by_either_name_of_a_sandbox_and_its_end_blocks_no_change(ruled):
    server = ruled(job="job", labels={"name": "Db"})
    next(server.spawn(SERVE).stream())
    sandbox = ruled({"sandbox:DB": True, "*": True}, job="job")
    assert curl(sandbox, "db:8000/hostname") == "sandbox\n"
    sandbox.set_network_rules({"sandbox:db": True, f"sandbox:{server.id}:8000": False, "*": True})
    assert curl(sandbox, "db:8000/hostname") == 7
    server.stop()
    sandbox.set_network_rules({"sandbox:db": True})
    assert tcp(sandbox, SHARED) == "ECONNREFUSED"


def test_a_named_sandbox_lives_and_resumes_with_the_one_that_names_it(ruled):
    server = ruled(job="job", labels={"name": "db"}, ttl_running_stop=2 * SLOWDOWN)
    sandbox = ruled({"sandbox:db": True}, job="job")
    sh(sandbox, f"sleep {3 * SLOWDOWN}")
    next(server.spawn(SERVE).stream())
    server.pause()
    sandbox.pause()
    assert curl(sandbox, "db:8000/hostname") == "sandbox\n"
    eventually(lambda: server.info().end_reason == "idle")


def test_refusals_are_counted_and_outlast_the_sandbox(ruled):
    sandbox = ruled({"pypi": True})
    with within(20):
        sh(sandbox, f"for n in 1 2 3; do ! curl -s {SHARED} || exit 1; done; ! ping -c1 -W30 {SHARED}")
    before = sandbox.network_refusals()
    assert [(each.host, each.port, each.protocol, each.cause, each.count) for each in before] == [
        (SHARED, 80, "tcp", "rules", 3),
        (SHARED, None, "other", "rules", 1),
    ]
    sandbox.stop()
    assert sandbox.network_refusals() == before
    with fails("sandbox_stopped"):
        sandbox.set_network_rules({})


def test_the_program_sets_rules_and_lists_refusals(world_node):
    def dsec(*words):
        return world_node.cli(*words, text=True).stdout

    assert dsec("run", "--allow", "a.test", TOOLS, "curl", "-s", "a.test") == "this is a.test"
    id = dsec("create", TOOLS).strip()
    assert dsec("network", "set", id, "--allow", "*.test", "--deny", "b.test") == id + "\n"
    assert dsec("exec", id, "curl", "-s", "b.test", "a.test") == "this is a.test"
    assert "the rule 'b.test' forbids it" in dsec("network", "refusals", id)
    assert dsec("network", "refusals", "-q", id) == "b.test\n"
    dsec("network", "set", id)
    assert json.loads(dsec("inspect", id))["network_rules"] == {}
