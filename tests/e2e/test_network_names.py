"""Rules on names: the resolver, and the checks of SNI and Host."""

import pytest

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, sh, within
from world import (
    BANNER,
    OTHER,
    PRIVATE,
    PROXY,
    PROXY_PORT,
    SHARED,
    TOOLS,
    TOOLS_TAR,
    curl,
    python,
    refusals,
    tcp,
    udp,
)

SEND = """
import socket, sys, time
connection = socket.create_connection(("a.test", 80))
try:
    for part in sys.argv[1:]:
        connection.sendall(part.encode())
        time.sleep(0.1)
    connection.shutdown(socket.SHUT_WR)
    print(connection.makefile().read())
except OSError:
    print("cut")
"""


def request(host="a.test", line="GET / HTTP/1.1", more=""):
    return f"{line}\r\nHost: {host}\r\n{more}\r\n"


def address_of(sandbox, name):
    return sh(sandbox, f"getent ahostsv4 {name}").split()[0]


def test_a_name_opens_http_and_tls_on_any_port(ruled):
    sandbox = ruled({"A.Test.": True})
    for url in ("a.test", "a.test:8080", "https://a.test"):
        assert curl(sandbox, url) == "this is a.test"
    assert curl(sandbox, "A.TEST.") == "this is A.TEST."
    assert address_of(sandbox, "a.test").startswith("198.18.")
    assert (curl(sandbox, "x.a.test"), curl(sandbox, SHARED)) == (6, 7)


def test_wildcards_ports_and_exceptions(ruled):
    sandbox = ruled({"*.test:443": True, "b.test": False})
    assert curl(sandbox, "https://x.a.test") == "this is x.a.test"
    assert (curl(sandbox, "x.a.test"), curl(sandbox, "https://b.test"), curl(sandbox, "https://no.test")) == (
        7,
        6,
        6,
    )
    assert [each.cause for each in sandbox.network_refusals()] == ["rules", "rules", "unreachable"]


def test_a_redirect_to_a_forbidden_name_fails_at_once_and_names_it(ruled, world):
    sandbox = ruled({"a.test": True})
    with within(20):
        errors = sandbox.run_shell("for n in $(seq 30); do curl -sSL a.test/to-b; done").stderr
    assert errors.count("Could not resolve host: b.test") == 30
    assert refusals(sandbox)["b.test", None, "dns"].count >= 30
    assert set(world.requests) == {("a.test", "/to-b")}
    sandbox.set_network_rules({"a.test": True, "b.test": True})
    assert curl(sandbox, "-L", "a.test/to-b") == "this is b.test"


@pytest.mark.parametrize(("url", "port"), [("http://a.test", 80), ("https://a.test", 443)])
def test_an_allowed_name_is_not_had_at_another_servers_address(ruled, world, url, port):
    sandbox = ruled({"a.test": True})
    ask = ("--resolve", f"a.test:{port}:{OTHER}", url)
    assert (curl(sandbox, *ask), world.arrivals) == (7, [])
    sandbox.set_network_rules({OTHER: True})
    assert (curl(sandbox, *ask), world.arrivals) == ("this is a.test", [(OTHER, port)])


@pytest.mark.parametrize(("url", "port"), [("http://b.test", 80), ("https://b.test", 443)])
def test_a_name_does_not_open_another_at_the_same_address(ruled, world, url, port):
    sandbox = ruled({"a.test": True})
    ask = ("--resolve", f"b.test:{port}:{address_of(sandbox, 'a.test')}", url)
    assert (type(curl(sandbox, *ask)), world.requests) == (int, [])
    assert "at the address of a.test" in refusals(sandbox)["b.test", port, "tcp"].reason
    sandbox.set_network_rules({"a.test/tcp": True})
    assert curl(sandbox, *ask) == "this is b.test"


@pytest.mark.parametrize(
    "parts",
    [
        [request(), request("b.test")],
        [request() + request("b.test")],
        [request(more="Host: b.test\r\n")],
        [request("a.test:80@b.test")],
        [request(line="GET http://b.test/ HTTP/1.1")],
        ["\r\n" + request("b.test")],
        ["GET / HTTP/1.0\r\n\r\n"],
        [request(more="Connection: upgrade\r\nUpgrade: websocket\r\n"), request("b.test")],
        [request(more="Transfer-Encoding: chunked, odd\r\n") + "0\r\n\r\n" + request("b.test")],
    ],
)
def test_every_request_of_a_connection_must_name_the_host(ruled, world, parts):
    sandbox = ruled({"a.test": True})
    assert python(sandbox, SEND, *parts) == "cut"
    assert set(world.requests) <= {("a.test", "/")}
    assert len(sandbox.network_refusals()) == 1


def test_ordinary_http_passes_whole(ruled):
    sandbox = ruled({"a.test": True})
    post = request(line="POST / HTTP/1.1", more="Transfer-Encoding: chunked\r\n")
    answers = python(
        sandbox, SEND, "GE", request()[2:] + post + "3\r\n o", "n\r\n1;x=y\r\ne\r\n0\r\n\r\n", request()
    )
    assert (answers.count("this is a.test"), "this is a.test one" in answers) == (3, True)
    assert python(
        sandbox, SEND, request(line="GET /socket HTTP/1.1", more="Upgrade: websocket\r\n"), "\1raw"
    ).endswith("\1raw")
    sh(sandbox, "head -c 9000000 /dev/urandom > /f")
    for coding in ("", "-H Transfer-Encoding:chunked"):
        sh(
            sandbox,
            f"curl -s {coding} --data-binary @/f a.test | tail -c +15 | cmp - /f",
        )


def test_a_hello_split_into_records_is_still_read(ruled):
    script = """
import socket, ssl, sys, time
hello = ssl.MemoryBIO()
try:
    ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname=sys.argv[1]).do_handshake()
except ssl.SSLWantReadError:
    whole = hello.read()
connection = socket.create_connection(("a.test", 443))
try:
    for at in range(5, len(whole), 100):
        piece = whole[at : at + 100]
        connection.sendall(whole[:3] + len(piece).to_bytes(2, "big") + piece)
        time.sleep(0.01)
    print(connection.recv(1)[0])
except ConnectionResetError:
    print("cut")
"""
    sandbox = ruled({"a.test": True})
    assert (python(sandbox, script, "a.test"), python(sandbox, script, "b.test")) == ("22", "cut")


def test_other_protocols_need_a_rule_that_says_so_but_for_ssh(ruled):
    sandbox = ruled({"a.test": True})
    greeting = "import socket, sys; print(socket.create_connection(('a.test', sys.argv[1])).recv(3).decode())"
    assert python(sandbox, greeting, 22) == "220"
    assert "ConnectionResetError" in sandbox.exec(["python3", "-c", greeting, str(BANNER)], timeout=20).stderr
    assert (tcp(sandbox, "a.test"), udp(sandbox, "a.test")) == ("ECONNRESET", "ECONNREFUSED")
    assert all("/tcp" in each.reason or "/udp" in each.reason for each in sandbox.network_refusals())
    sandbox.set_network_rules({"a.test/tcp": True, "a.test:7/udp": True})
    assert (python(sandbox, greeting, BANNER), tcp(sandbox, "a.test"), udp(sandbox, "a.test")) == (
        "220",
        "reached",
        "reached",
    )


def test_a_forbidden_name_is_not_had_at_its_real_address(ruled):
    sandbox = ruled({"*": True, "b.test": False})
    for scheme, port in (("http", 80), ("https", 443)):
        answers = [
            curl(sandbox, "--resolve", f"{name}:{port}:{SHARED}", f"{scheme}://{name}")
            for name in ("a.test", "b.test")
        ]
        assert (answers[0], type(answers[1])) == ("this is a.test", int)


def test_dns_is_no_tunnel(ruled, world):
    ask_for_text = r"""
import socket
asker = socket.socket(type=socket.SOCK_DGRAM)
asker.settimeout(20)
for junk in (b"", b"x", bytes(12), b"\xc0" * 999):
    asker.sendto(junk, ("198.18.0.1", 53))
asker.sendto(b"id\1\0\0\1\0\0\0\0\0\0\6secret\1a\4test\0\0\x10\0\1", ("198.18.0.1", 53))
answer = asker.recv(999)
print(answer[3] & 15, answer[7])
"""
    sandbox = ruled({"*.a.test": True})
    assert python(sandbox, ask_for_text) == "0 0"  # No error, and no record.
    assert tcp(sandbox, "secret.b.test") == "unknown"
    assert udp(sandbox, SHARED, 53) == "ECONNREFUSED"
    assert world.queries == []
    assert tcp(sandbox, "allowed.a.test") == "unknown"
    assert any(b"allowed" in query for query in world.queries)


def test_a_private_name_needs_its_range_unless_it_is_a_mirror(ruled):
    sandbox = ruled({"private.test": True, "company": True})
    assert (curl(sandbox, "private.test"), curl(sandbox, "company.test")) == (7, "this is company.test")
    assert (
        f"it is at {PRIVATE}: the address is private" in refusals(sandbox)["private.test", 80, "tcp"].reason
    )
    sandbox.set_network_rules({"private.test": True, "10.9.0.0/16": True})
    assert curl(sandbox, "private.test") == "this is private.test"


@pytest.mark.parametrize("from_config", [True, False])
def test_a_node_goes_through_its_companys_proxy(new_node, world, from_config):
    url = f"http://me:p%40ss@{PROXY}:{PROXY_PORT}"
    config = f'[network]\nproxy = "{url}"\nno_proxy = ["other.test"]'
    node = new_node(
        **world.node_options(config)
        if from_config
        else world.node_options(https_proxy=url, no_proxy="x, .other.test")
    )
    with node.client() as client:
        client.images.import_(TOOLS_TAR, TOOLS)
        rules = dict.fromkeys(
            ["far.test", "far.test:7/tcp", "other.test", "private.test", f"{PRIVATE}:7"], True
        )
        sandbox = client.run_container(DSecContainerRunArgs(TOOLS, network_rules=rules))
        sandbox.upload(world.certificate, "/world.pem")
        assert curl(sandbox, "far.test/page") == "fetched http://far.test/page"
        assert tcp(sandbox, "far.test") == tcp(sandbox, PRIVATE) == "reached"
        assert curl(sandbox, "https://far.test") == "this is far.test"
        assert (curl(sandbox, "other.test"), curl(sandbox, "private.test")) == ("this is other.test", 7)
        sandbox.set_network_rules({"a.test:80/tcp": True})
        for target in (f"@{PRIVATE}/", ".other.test/", "http://b.test/"):
            assert python(sandbox, SEND, request(line=f"GET {target} HTTP/1.1")) == "cut"
    assert world.proxied == ["GET http://far.test/page", "CONNECT far.test:7", "CONNECT far.test:443"]


def test_a_proxy_that_refuses_the_node_is_not_taken_for_the_rules(new_node, world):
    node = new_node(**world.node_options(https_proxy=f"http://me:wrong@{PROXY}:{PROXY_PORT}"))
    node.import_busybox()
    with node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, network_rules={"far.test": True}))
        sh(sandbox, "! wget http://far.test && ! wget https://far.test")
        found = [(each.port, each.cause, each.reason) for each in sandbox.network_refusals()]
    assert found == [(port, "unreachable", "the node's proxy answered 407") for port in (80, 443)]
