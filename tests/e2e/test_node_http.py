"""The node's HTTP as clients other than ours speak it, and file calls that the sandbox fights."""

import json

import pytest

from support import BUSYBOX, MIB, eventually, sh


def exchange(node, request):
    """All that the node says before it hangs up."""
    with node.connect() as connection:
        connection.sendall(request)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


@pytest.mark.parametrize(
    ("request_bytes", "status", "code"),
    [
        (b"nonsense\r\n\r\n", 400, "invalid_argument"),
        (b"GET /v1/images HTTP/1.0\r\n\r\n", 400, "unsupported"),
        (b"GET /%zz HTTP/1.1\r\n\r\n", 400, "invalid_argument"),
        (b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 65536, 413, "limit_exceeded"),
        (b"POST /v1/sandboxes HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400, "invalid_argument"),
    ],
    ids=["nonsense", "HTTP/1.0", "bad URL", "long header", "bad chunk"],
)
def test_bad_http_gets_a_typed_error_and_a_closed_connection(node, request_bytes, status, code):
    header, body = exchange(node, request_bytes).split(b"\r\n\r\n", 1)
    assert header.startswith(b"HTTP/1.1 %d " % status)
    assert json.loads(body)["code"] == code


def test_pipelined_requests_are_answered_in_order_past_an_unread_body(node):
    replies = exchange(
        node,
        b"POST /nowhere HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello"
        b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n",
    )
    assert replies.index(b"route_not_found") < replies.index(b'"status":"ok"')


def test_a_client_that_waits_for_leave_to_send_gets_it_or_the_refusal(node, create):
    header = "PUT /v1/sandboxes/{}/file?path=/f HTTP/1.1\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
    assert exchange(node, header.format("none").encode()).startswith(b"HTTP/1.1 404 ")
    sandbox = create(BUSYBOX)
    with node.connect() as connection:
        connection.sendall(header.format(sandbox.id).encode())
        assert connection.recv(1000) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"ok")
        assert connection.recv(1000).startswith(b"HTTP/1.1 204 ")
    assert sandbox.read_file("/f") == b"ok"


def begin_write(connection, sandbox):
    header = f"PUT /v1/sandboxes/{sandbox.id}/file?path=/f HTTP/1.1\r\nContent-Length: 2\r\n\r\n"
    connection.sendall(header.encode() + b"x")
    eventually(lambda: sandbox.run_shell("test -s /f").exit_code == 0)


def test_a_new_file_whose_upload_was_cut_off_is_removed(node, create):
    sandbox = create(BUSYBOX)
    with node.connect() as connection:
        begin_write(connection, sandbox)
    eventually(lambda: sandbox.run_shell("test -e /f").exit_code == 1)


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_sandbox_that_attacks_a_file_call_is_blamed_for_it(node, create, signal):
    sandbox = create(BUSYBOX)
    with node.connect() as connection:
        begin_write(connection, sandbox)
        sh(sandbox, f"kill -{signal} -1")
        error = json.loads(connection.recv(1000).split(b"\r\n\r\n")[1])
    assert (error["code"], error["fault"]) == ("sandbox_interfered", "sandbox")


def test_a_sandbox_can_neither_limit_nor_starve_a_file_call(node, create):
    sandbox = create()
    with node.connect() as connection:
        begin_write(connection, sandbox)
        worker = sh(sandbox, "pgrep -n dsec-agent").strip()
        assert worker != "1"
        for attack in ("prlimit --as=0 --pid", "chrt --idle --pid 0", "renice 19", "taskset --pid 1"):
            assert "not permitted" in sandbox.run_shell(f"{attack} {worker}").stderr, attack


def test_a_client_that_reads_nothing_holds_up_only_its_own_command(node, create):
    sandbox = create(BUSYBOX)
    body = b'{"command": "yes"}'
    header = f"POST /v1/sandboxes/{sandbox.id}/exec/stream HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
    with node.connect() as connection:
        connection.sendall(header.encode() + body)
        eventually(lambda: sandbox.run_shell("pidof yes").stdout)
        assert len(sh(sandbox, f"head -c {MIB} /dev/zero")) == MIB
        assert int(sh(sandbox, "awk '/wchar/ { print $2 }' /proc/$(pidof yes)/io")) < 8 * MIB
    eventually(lambda: not sandbox.run_shell("pidof yes").stdout)
