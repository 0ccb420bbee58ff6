"""What holds for any call."""

import itertools
import time
from functools import partial

from stated_limits.cases import Holds, Most
from stated_limits.trial import ENDLESS, answer_on, has_answered, padded, repeated
from support import MIB, SLOWDOWN, fails, raw_request


def header_of(trial, size):
    start, end = b"GET /healthz HTTP/1.1\r\nX: ", b"\r\n\r\n"
    with trial.node.connect() as connection:
        for piece in itertools.chain([start], repeated(b"x", size - len(start + end)), [end]):
            if has_answered(connection):
                break
            connection.sendall(piece)
        answer_on(connection)


def nested(trial, depth):
    trial.call("POST", "/v1/locate", b'{"images":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}")


def with_values(trial, count, target="/v1/sandboxes"):
    trial.call("POST", target, b"[" + b"0," * (count - 2) + b"0]")


def a_long_id_is_replaced(trial, most):
    def is_echoed(request_id):
        head = trial.begin("GET", "/healthz", **{"X-Request-Id": request_id}).recv(MIB).decode()
        return f"X-Request-Id: {request_id}\r\n" in head

    assert (is_echoed("i" * most), is_echoed("i" * (most + 1))) == (True, False)


def stall_ends(trial, seconds):
    with trial.node.connect() as connection:
        connection.settimeout(seconds + 60 * SLOWDOWN)
        connection.sendall(raw_request("PUT", f"{trial.box}/file?path=stalled", b"x", size=MIB))
        with fails("deadline_exceeded", fault="platform"):
            answer_on(connection)


def discarding_ends(trial, seconds):
    with trial.node.connect() as connection:
        connection.sendall(raw_request("GET", "/healthz", size=ENDLESS))
        answer_on(connection)
        for _ in range(int(10 * (seconds + 60 * SLOWDOWN))):
            try:
                connection.sendall(b"x")
            except ConnectionError:
                return
            time.sleep(0.1)
    raise AssertionError("the node still reads")


CASES = [
    Most("A header", header_of, far=ENDLESS),
    Most("A JSON body", lambda t, n: t.call("POST", "/v1/locate", padded(b"{}", n)), far=ENDLESS),
    Most("Values in it", with_values, tried=False, far=4_000_000),
    Most("Values in it", partial(with_values, target="/v1/fncall"), tried=False, far=30_000_000),
    Holds("A client's `X-Request-Id`", a_long_id_is_replaced),
    Most("Nesting of JSON", nested, tried=False, far=400_000),
    Most("Any time but a token's life", lambda t, n: t.post(f"{t.box}/exec", argv=["true"], timeout=n)),
    Most("Any time but a token's life", lambda t, n: t.create(ttl_running_stop=n)),
    Most("Any time but a token's life", lambda t, n: t.create(lifetime=n)),
    Most("A key", lambda t, n: t.create(key="k" * n)),
    Holds("A stalled transfer, but for a process's streams and tunnels", stall_ends, long=True),
    Holds("A body that goes on after its answer", discarding_ends, long=True),
]
