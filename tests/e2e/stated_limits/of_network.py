"""Network rules and rates. Nothing is sent but within the tests' own namespaces."""

from stated_limits.cases import Holds, Most
from stated_limits.trial import names
from support import sh
from world import ECHO, SHARED

HOST = "A host's name; a label in it; its `*`"

# Each of these tries as fast as it can, and prints how many tries had worked before the first was dropped.
UNANSWERED = """
import socket
link = socket.socket(type=socket.SOCK_DGRAM)
link.settimeout(10)
for number in range(1_000_000):
    link.sendto({datagram}, {address})
    try:
        link.recv(65536)
    except TimeoutError:
        print(number)
        break
"""
SENT_TWICE = f"""
import socket, struct
for number in range(20_000):
    with socket.create_connection(("{SHARED}", {ECHO})) as link:
        info = link.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 104)
    (retransmissions,) = struct.unpack_from("I", info, 100)
    if retransmissions:
        print(number)
        break
"""


def ruled(trial, *keys):
    rules = dict.fromkeys(keys, False)
    trial.call("PUT", f"/v1/sandboxes/{trial.sandbox().id}/network/rules", {"network_rules": rules})


def printed_by(trial, program):
    return int(sh(trial.sandbox(trial.debian, network_rules={SHARED: True}), "python3", stdin=program))


def connections_are_slowed(trial, _rate, burst):
    assert printed_by(trial, SENT_TWICE) >= burst


def queries_are_dropped(trial, _rate, burst, _waiting):
    query = b"id\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1"
    assert printed_by(trial, UNANSWERED.format(datagram=query, address=("198.18.0.1", 53))) >= burst


def datagrams_are_dropped(trial, _rate, burst, unit):
    program = UNANSWERED.format(datagram=f"bytes({15 * unit})", address=(SHARED, ECHO))
    assert printed_by(trial, program) >= burst // 16


def not_every_refusal_is_recorded(trial, _rate, burst):
    sandbox = trial.sandbox(trial.debian, network_rules={"*": False})
    flood = f"import socket\nfor _ in range({10 * burst}): socket.socket().connect_ex(('{SHARED}', {ECHO}))"
    sh(sandbox, "python3", stdin=flood)
    (refusal,) = sandbox.network_refusals()
    assert burst <= refusal.count < 10 * burst


_FLOOD = {"long": True, "in_world": True}

CASES = [
    Most(
        "Rules, with each host of a mirror counted, and a service as two",
        lambda t, n: ruled(t, *names(n, "n{}.test")),
        far=200_000,
    ),
    Most(HOST, lambda t, n: ruled(t, (("x" * 49 + ".") * 5).ljust(n, "x"))),
    Most(HOST, lambda t, n: ruled(t, "x" * n + ".test"), figure=1),
    Most(HOST, lambda t, n: ruled(t, "*x" * n + ".test"), figure=2, naming="four '*'"),
    Holds("New connections", connections_are_slowed, **_FLOOD),
    Holds("DNS queries", queries_are_dropped, **_FLOOD),
    Holds("Other datagrams", datagrams_are_dropped, **_FLOOD),
    Holds("Refusals of addresses that are recorded", not_every_refusal_is_recorded, **_FLOOD),
]
