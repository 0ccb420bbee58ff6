"""What no rule opens, and floods. The guard on metadata addresses is tested in tests/unit/net alone."""

import socket

import pytest

from libdsec import DSecContainerRunArgs
from support import BASE_TAR, BUSYBOX, DEBIAN, eventually, sh, within
from tenants import start
from world import (
    ECHO,
    FORBIDDEN,
    HOST,
    LINK_LOCAL,
    PRIVATE,
    SHARED,
    Conversation,
    curl,
    python,
    refusals,
    tcp,
    udp,
)

EVERYTHING = {"*": True, "0.0.0.0/0": True, "192.0.2.0/24": True}

FRAMES = """
import socket, struct, sys

# Only a full VM's link has a router with an address of its own.
socket.socket().connect_ex(("198.18.0.1", 53))
routers = [bytes.fromhex(line.split()[3].replace(":", "")) for line in open("/proc/net/arp") if "0x2" in line]

def send(source, kind=0x800, options=b"", fragment=0):
    header = struct.pack("!BBHHHBBH4s4s", 0x45 + len(options) // 4, 0, 30 + len(options), 1, fragment,
                         64, 17, 0, socket.inet_aton(source), socket.inet_aton(sys.argv[1])) + options
    total = sum(struct.unpack(f"!{len(header) // 2}H", header))
    header = header[:10] + struct.pack("!H", 0xFFFF - total % 0xFFFF) + header[12:]
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    link.bind(("eth0", 0))
    datagram = struct.pack("!HHHH", 999, 7, 10, 0) + b"hi"
    card = link.getsockname()[4]
    link.send([*routers, card][0] + card + struct.pack("!H", kind) + header + datagram)
"""

# Never reading the echoes, it stalls more connections than the gateway has pipes.
BULK = """
import contextlib, socket, sys, time
connections = [socket.create_connection((sys.argv[1], 7)) for _ in range(150)]
while True:
    time.sleep(0.01)
    for connection in connections:
        with contextlib.suppress(BlockingIOError):
            connection.send(bytes(1 << 16), socket.MSG_DONTWAIT)
"""


def own_address(sandbox):
    return sh(sandbox, "hostname -I").strip()


@pytest.mark.parametrize(
    ("host", "address", "why"),
    [
        (HOST, HOST, "the host"),
        ("host.test", HOST, "the host"),
        ("loopback.test", "127.0.0.1", "the host"),
        (PRIVATE, PRIVATE, "private"),
        ("private.test", PRIVATE, "private"),
        (LINK_LOCAL, LINK_LOCAL, "link-local"),
        ("local-link.test", LINK_LOCAL, "link-local"),
        (FORBIDDEN, FORBIDDEN, "closed list"),
    ],
)
def test_it_stays_closed_under_the_widest_rules(ruled, world, host, address, why):
    sandbox = ruled(EVERYTHING)
    assert (tcp(sandbox, host), udp(sandbox, host), world.arrivals) == ("ECONNREFUSED", "ECONNREFUSED", [])
    assert why in refusals(sandbox)[host, ECHO, "tcp"].reason
    assert (tcp(sandbox, SHARED), world.host_reaches(address, ECHO)) == ("reached", True)


def test_an_address_that_the_host_gains_is_closed_at_once(ruled, world):
    sandbox = ruled(EVERYTHING)
    assert tcp(sandbox, SHARED) == "reached"
    world.host.run(f"ip address add {SHARED}/32 dev lo")
    try:
        assert (tcp(sandbox, SHARED), world.host_reaches(SHARED, ECHO)) == ("ECONNREFUSED", True)
    finally:
        world.host.run(f"ip address del {SHARED}/32 dev lo")


@pytest.mark.alone_only("it listens on TCP itself")
def test_the_nodes_own_api_is_closed(new_node, world):
    node = new_node(start=False, **world.node_options())
    node.urls["http"] = "http://0.0.0.0:7070"
    node.start().import_busybox()
    world.host.call(socket.create_connection, (HOST, 7070)).close()
    with node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, network_rules=EVERYTHING))
        for host in (HOST, "198.18.0.1", "host.test", "loopback.test"):
            assert "refused" in sandbox.run_shell(f"wget -O- http://{host}:7070/healthz").stderr


def test_another_sandbox_is_closed_until_a_rule_names_it(ruled):
    server, sandbox = ruled(EVERYTHING, job="job"), ruled(EVERYTHING, job="job")
    next(server.spawn("python3 -u -m http.server 8000 --directory /etc").stream())
    address = own_address(server)
    assert curl(server, f"{address}:8000/hostname") == "sandbox\n"
    assert (tcp(sandbox, address, 8000), udp(sandbox, address)) == ("ECONNREFUSED", "ECONNREFUSED")
    sandbox.set_network_rules({f"sandbox:{server.id}": True})
    assert curl(sandbox, f"{server.id}:8000/hostname") == "sandbox\n"


def test_forged_frames_get_nowhere(ruled, world):
    neighbour, sandbox = ruled({SHARED: True, PRIVATE: True}), ruled({SHARED: True})
    own, theirs = own_address(sandbox), own_address(neighbour)
    if theirs == own:  # All full VMs have one address. The host maps it to one like this.
        theirs = "198.19.0.2"
    python(sandbox, FRAMES + f"send('{theirs}'); send('{HOST}'); send('{own}')", PRIVATE)
    odd = f"send('{own}', kind=0x86DD); send('{own}', options=bytes([1] * 4)); send('{own}', fragment=0x2000)"
    python(sandbox, FRAMES + f"send('{theirs}'); {odd}; send('{own}')", SHARED)
    # The last frame is the control, and all take the same queue.
    assert eventually(lambda: world.arrivals) == [(SHARED, ECHO)]
    assert neighbour.network_refusals() == []


@pytest.mark.containers_only("root in a guest owns its end of the link")
def test_there_is_no_ipv6_and_the_link_cannot_be_changed(ruled):
    sandbox = ruled(EVERYTHING)
    script = """
import errno, fcntl, socket, struct
print(errno.errorcode[socket.socket(socket.AF_INET6).connect_ex(("2001:db8::1", 7))])
print(errno.errorcode[socket.socket(socket.AF_INET6).connect_ex(("::ffff:10.9.8.7", 7))])
print(socket.socket(socket.AF_INET6).connect_ex(("::ffff:203.0.113.10", 7)))
print({found[0].name for found in socket.getaddrinfo("a.test", 80)})
try:
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"eth0", 0))  # SIOCSIFFLAGS
except PermissionError:
    print("no")
"""
    unreachable, *rest = python(sandbox, script).split()
    assert unreachable in ("ENETUNREACH", "EADDRNOTAVAIL")
    assert rest == ["ECONNREFUSED", "0", "{'AF_INET'}", "no"]


def test_the_host_gets_no_link_route_or_forwarding(ruled, world):
    look = "ip -o link; ip route show table all type unicast; ip rule; cat /proc/sys/net/ipv4/ip_forward"
    before = world.host.run(look)
    assert tcp(ruled(EVERYTHING), SHARED) == "reached"
    assert world.host.run(look) == before


HOARD = """
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
held = []
try:
    while True:
        held.append(socket.create_connection((sys.argv[1], 7)))
except ConnectionRefusedError:
    print(len(held), end="", flush=True)
input()
"""


def test_open_connections_are_bounded_for_each_sandbox(ruled):
    greedy, other = ruled({SHARED: True}), ruled({SHARED: True})
    process = greedy.spawn(["python3", "-c", HOARD, SHARED])
    assert next(process.stream()).data == b"1024"
    assert [each.cause for each in greedy.network_refusals()] == ["limit"]
    assert tcp(other, SHARED) == "reached"
    process.kill()
    eventually(lambda: tcp(greedy, SHARED) == "reached")


def test_a_nodes_last_connections_are_kept_for_sandboxes_that_have_few(new_node, world):
    options = world.node_options()
    node = new_node(**options | {"wrapper": [*options["wrapper"], "prlimit", "--nofile=2048"]})
    with node.client() as client:
        client.images.import_(BASE_TAR, DEBIAN)
        first, second = (start(client, DEBIAN, network_rules={SHARED: True}) for _ in range(2))
        held = [
            int(next(each.spawn(["python3", "-c", HOARD, SHARED]).stream()).data) for each in (first, second)
        ]
        assert held == [(2048 - 768) / 2 * 3 / 4, 16]
        assert [each.cause for each in second.network_refusals()] == ["limit"]


def test_a_flood_is_bounded_and_costs_a_neighbour_nothing(ruled, world):
    flood = r"""
import itertools, socket
asker = socket.socket(type=socket.SOCK_DGRAM)
for number in itertools.count():
    asker.sendto(b"id\1\0\0\1\0\0\0\0\0\0\x08%08d\4test\0\0\1\0\1" % number, ("198.18.0.1", 53))
    for address in ("203.0.113.10", f"10.9.{number % 256}.{number % 251}"):
        with socket.socket() as connection:
            connection.setblocking(False)
            connection.connect_ex((address, 81))
    if number == 20000:
        print(flush=True)
"""
    noisy, quiet = ruled({"*": True}), ruled({"a.test": True, SHARED: True})
    talk = Conversation(quiet, SHARED)
    noisy.spawn(["python3", "-c", BULK, SHARED])
    next(noisy.spawn(["python3", "-c", flood]).stream())
    with within(60):
        assert sh(quiet, "for n in $(seq 40); do curl -sS a.test; done") == "this is a.test" * 40
    assert (talk.say(), quiet.network_refusals()) == ("echo", [])
    assert len(noisy.network_refusals()) == 256
