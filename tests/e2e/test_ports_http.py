"""The routes to a sandbox's ports, without the SDK. The tests play the server inside, byte by byte."""

import ctypes
import io
import json
import os
import random
import signal
import socket
import ssl
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPResponse
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from support import (
    BUSYBOX,
    MIB,
    SLOWDOWN,
    agent_pid_of,
    eventually,
    host_pids_of,
    raw_request,
    read_to_end,
    sh,
    within,
)

PORT = 8000
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
TRANSPORTS = ["unix", "http", "https"]


def read_header(connection):
    header = b""
    while not header.endswith(b"\r\n\r\n"):
        byte = connection.recv(1)
        assert byte, header
        header += byte
    return header


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def finish_sending(connection):
    """SSLSocket's own `shutdown` would drop TLS."""
    socket.socket.shutdown(connection, socket.SHUT_WR)


def frames_from(connection):
    """The frames of the node's answer as they come, or its one error as a frame of kind 4."""
    with HTTPResponse(connection) as response:
        response.begin()
        if response.status != 200:
            yield 4, json.load(response)
        while head := response.read(5):
            kind, size = struct.unpack(">BI", head)
            yield kind, response.read(size) if kind == 1 else json.loads(response.read(size))


def outcome_of(connection):
    """The response's head, its body, and the error or {}."""
    *frames, (_, end) = frames_from(connection)
    return frames[0][1] if frames else None, b"".join(data for _, data in frames[1:]), end


class Inside:
    """A listening socket of this process in a sandbox's network, and the ways to it."""

    def __init__(self, node, sandbox):
        self.node, self.sandbox, self.agent = node, sandbox, agent_pid_of(sandbox)
        with ThreadPoolExecutor() as threads:
            self.listener = threads.submit(self._listen).result()
        self.listener.settimeout(30 * SLOWDOWN)

    def _listen(self):
        with open(f"/proc/{host_pids_of(self.sandbox.id)[0]}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
        return socket.create_server(("127.0.0.1", PORT))

    def accept(self):
        connection, _ = self.listener.accept()
        connection.settimeout(30 * SLOWDOWN)
        return connection

    @contextmanager
    def send(self, method, route, body=b"", *, over="unix", port=PORT, **options):
        with self.node.connect(over) as client:
            target = f"/v1/sandboxes/{self.sandbox.id}/ports/{port}/{route}"
            client.sendall(raw_request(method, target, body, token=self.node.token, **options))
            yield client

    def ask(self, body=b"", *, unsent=0, port=PORT, **fields):
        fields = {"method": "GET", "path": "/", "body_size": len(body) + unsent} | fields
        body = json.dumps(fields).encode() + b"\n" + body
        return self.send("POST", "request", body, size=len(body) + unsent, port=port)

    def answer_with(self, response, **fields):
        with self.ask(**fields) as client, self.accept() as server:
            read_header(server)
            with suppress(ConnectionError):
                server.sendall(response)
            server.close()
            return outcome_of(client)

    @contextmanager
    def tunnel(self, over="unix"):
        with self.send("GET", "tunnel", over=over, Upgrade="tcp") as client, self.accept() as server:
            assert read_header(client).startswith(b"HTTP/1.1 101 ")
            yield client, server


@pytest.fixture
def inside(node, create):
    inside = Inside(node, create(BUSYBOX))
    with inside.listener:
        yield inside


def descriptors_of(node, kind):
    links = Path(f"/proc/{node.process.pid}/fd").iterdir()
    return sum(kind in os.path.realpath(link) for link in links)


@pytest.mark.parametrize("over", TRANSPORTS)
@pytest.mark.parametrize("first", ["client", "server"])
def test_each_direction_of_a_tunnel_ends_on_its_own(inside, over, first):
    def send_all(connection):
        connection.sendall(data)
        finish_sending(connection)

    data = random.Random(1).randbytes(20 * MIB)
    with inside.tunnel(over) as ends, ThreadPoolExecutor() as threads:
        one, other = ends if first == "client" else reversed(ends)
        for sender, receiver in [(one, other), (other, one)]:
            sending = threads.submit(send_all, sender)
            assert read_to_end(receiver) == data
            sending.result()


@pytest.mark.parametrize("over", ["unix", "http"])
def test_a_tunnel_carries_both_ways_at_once_and_then_holds_no_pipe(node, inside, over):
    data, pipes = random.Random(2).randbytes(30 * MIB), descriptors_of(node, "pipe:")
    with inside.tunnel(over) as ends, ThreadPoolExecutor() as threads:
        for end in ends:
            threads.submit(end.sendall, data)
        for received in [threads.submit(end.makefile("rb").read, len(data)) for end in ends]:
            assert received.result() == data
        eventually(lambda: descriptors_of(node, "pipe:") <= pipes)


@pytest.mark.parametrize("over", TRANSPORTS)
def test_bytes_and_an_end_right_behind_the_header_are_passed_on(inside, over):
    early = b"GET /healthz HTTP/1.1\r\n\r\n" * 1000
    with inside.send("GET", "tunnel", early, size=0, over=over, Upgrade="tcp") as client:
        finish_sending(client)
        with inside.accept() as server:
            assert read_to_end(server) == early
            server.sendall(b"late")
        assert read_to_end(client).endswith(b"\r\n\r\nlate")


def test_tls_may_end_a_direction_by_close_notify(inside):
    with inside.tunnel("https") as (client, server):
        client.sendall(b"question")
        client.setblocking(False)
        with suppress(ssl.SSLWantReadError):
            client.unwrap()
        assert read_to_end(server) == b"question"
        server.sendall(b"answer")
        client.settimeout(30 * SLOWDOWN)
        assert client.recv(100) == b"answer"


def test_a_reset_is_passed_on_each_way_after_what_came_before_it(inside):
    for order in (list, reversed):
        with inside.tunnel("http") as ends:
            one, other = order(ends)
            one.sendall(b"last words")
            reset(one)
            assert other.recv(100) == b"last words"
            with pytest.raises(ConnectionResetError):
                other.recv(100)


def test_urgent_data_neither_stalls_nor_ends_a_tunnel(inside):
    with inside.tunnel("http") as (client, server), ThreadPoolExecutor() as threads:
        receiving = threads.submit(read_to_end, client)
        server.sendall(bytes(8 * MIB))
        server.sendall(b"!", socket.MSG_OOB)
        server.sendall(bytes(8 * MIB))
        server.close()
        assert receiving.result() == bytes(16 * MIB)


def test_on_a_unix_socket_a_close_that_does_not_wait_is_a_reset(inside):
    with inside.tunnel() as (client, server):
        client.close()
        with pytest.raises(ConnectionResetError):
            server.recv(1)


def test_a_tunnel_ends_when_its_client_leaves_though_the_server_stays(node, inside):
    with inside.tunnel() as (client, server):
        finish_sending(client)
        assert server.recv(1) == b""
        sockets = descriptors_of(node, "socket:")
        client.close()
        eventually(lambda: descriptors_of(node, "socket:") <= sockets - 2)


def test_a_tunnel_is_reset_when_its_sandbox_stops(inside):
    with inside.tunnel("http") as (client, _), within(15):
        inside.sandbox.stop()
        with pytest.raises(ConnectionResetError):
            client.recv(1)


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_tunnel_is_reset_when_the_node_ends(new_node, end):
    node = new_node(tcp="http")
    node.import_busybox()
    with node.client() as client:
        inside = Inside(node, client.run_container(DSecContainerRunArgs(BUSYBOX)))
    with inside.listener, inside.tunnel("http") as ends:
        ends[0].sendall(b"x")
        assert ends[1].recv(1) == b"x"
        getattr(node, end)()
        for each in ends:
            with pytest.raises(ConnectionResetError):
                each.recv(1)


def test_a_tunnel_that_cannot_be_made_is_an_ordinary_error(inside):
    for options, code in [
        ({"port": 9, "Upgrade": "tcp"}, "port_closed"),
        ({"port": 0, "Upgrade": "tcp"}, "invalid_argument"),
        ({"port": 65536, "Upgrade": "tcp"}, "invalid_argument"),
        ({"Upgrade": "websocket"}, "invalid_argument"),
    ]:
        with inside.send("GET", "tunnel", **options) as client:
            assert outcome_of(client)[2]["code"] == code


def test_a_request_arrives_as_it_was_given(inside):
    body, headers = random.Random(3).randbytes(100_000), [["X-A", "é\t1"], ["x-a", ""]]
    with (
        inside.ask(body, method="PUT", path="/a%20b?c=d", headers=headers) as client,
        inside.accept() as server,
    ):
        assert read_header(server).decode().split("\r\n")[:-2] == [
            "PUT /a%20b?c=d HTTP/1.1",
            "X-A: é\t1",
            "x-a: ",
            f"Host: localhost:{PORT}",
            "Connection: close",
            "Content-Length: 100000",
        ]
        assert server.makefile("rb").read(len(body)) == body
        server.sendall(b"HTTP/1.1 418 T\xe9\r\nA: \xff\r\nA: \xc3\xa9\r\nContent-Length: 2\r\n\r\nokextra")
        head = {"status": 418, "reason": "Té", "headers": [["A", "ÿ"], ["A", "é"], ["Content-Length", "2"]]}
        assert outcome_of(client) == (head, b"ok", {})


@pytest.mark.parametrize(
    ("method", "response", "status", "body"),
    [
        ("GET", b"HTTP/1.0 200 OK\r\n\r\nuntil the end", 200, b"until the end"),
        ("GET", CHUNKED + b"1;x=y\r\na\r\n2\r\nbc\r\n0\r\nTrailer: 1\r\n\r\n", 200, b"abc"),
        ("GET", b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hint\r\nA: b\r\n\r\n" + OK + b"\r\nx", 200, b"x"),
        ("GET", b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", 304, b""),
        ("HEAD", OK + b"Content-Length: 9\r\n\r\n", 200, b""),
    ],
    ids=["close-delimited", "chunked", "interim", "304", "HEAD"],
)
def test_every_form_of_response_is_read(inside, method, response, status, body):
    head, *rest = inside.answer_with(response, method=method)
    assert [head["status"], *rest] == [status, body, {}]


def test_a_bad_response_is_the_sandboxs_fault(inside):
    for response in [
        b"",
        b"SSH-2.0-OpenSSH\r\n\r\n",
        OK + b"X: " + b"x" * 70_000 + b"\r\n\r\n",
        OK + b"X: y\r\n" * 20_000 + b"\r\n",
        b"HTTP/1.1 100 Go\r\n\r\n" * 17 + OK + b"\r\n",
        b"HTTP/1.1 101 Other\r\n\r\n",
        OK + b"Content-Length: 9\r\n\r\nshort",
        OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        CHUNKED + b"1\r\na\r\n",
        CHUNKED + b"zz\r\n",
        CHUNKED + b"1;" + b"x" * MIB,
        CHUNKED + b"1\r\na\r\n0\r\nX: " + b"x" * 70_000 + b"\r\n\r\n",
    ]:
        error = inside.answer_with(response)[2]
        assert (error.get("code"), error.get("fault")) == ("bad_response", "sandbox"), (response[:80], error)


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "GET / HTTP/1.1\r\nX:"},
        {"method": ""},
        {"method": "CONNECT"},
        {"path": "/ HTTP/1.1\r\n"},
        {"path": "/é"},
        {"path": "a"},
        {"headers": [["A: b\r\nC", "d"]]},
        {"headers": [["A", "b\nC: d"]]},
        {"headers": [["A", "\0"]]},
        {"headers": [["A"]]},
        {"headers": [["content-length", "1"]]},
        {"headers": [["Transfer-Encoding", "chunked"]]},
        {"headers": [["Upgrade", "websocket"]]},
    ],
    ids=ascii,
)
def test_a_request_that_could_smuggle_another_is_refused(node, shared_sandbox, fields):
    target = f"/v1/sandboxes/{shared_sandbox.id}/ports/{PORT}/request"
    error = node.request("POST", target, {"method": "GET", "path": "/"} | fields).json()
    assert error["code"] == "invalid_argument"
    assert next(iter(fields)) in error["message"]


@pytest.mark.parametrize("size", [0, 2, 4])
def test_a_body_of_another_size_never_makes_a_whole_request(inside, size):
    with inside.ask(b"abc", body_size=size) as client, inside.accept() as server:
        assert "than body_size" in outcome_of(client)[2]["message"]
        received = io.BytesIO()
        with pytest.raises(ConnectionResetError):  # noqa: PT012
            while piece := server.recv(MIB):
                received.write(piece)
        _, blank_line, body = received.getvalue().partition(b"\r\n\r\n")
        assert not blank_line or len(body) < size


def test_a_server_may_answer_before_it_has_the_body(inside):
    with inside.ask(bytes(MIB), unsent=1 << 30) as client:
        with inside.accept() as server:
            read_header(server)
            server.sendall(b"HTTP/1.1 413 Large\r\nContent-Length: 2\r\n\r\nno")
        head, *rest = outcome_of(client)
    assert [head["status"], *rest] == [413, b"no", {}]


def test_a_response_flows_as_it_comes_until_the_client_leaves(inside):
    with inside.ask() as client, inside.accept() as server:
        read_header(server)
        frames = frames_from(client)
        server.sendall(CHUNKED)
        assert next(frames)[1]["status"] == 200
        server.sendall(b"5\r\nevent")
        assert next(frames) == (1, b"event")
        frames.close()
        client.close()
        with pytest.raises(ConnectionResetError):
            server.recv(1)


def test_a_server_that_trickles_runs_out_of_time(inside):
    with inside.ask(timeout=0.5) as client, inside.accept() as server, within(15):
        with suppress(ConnectionError):
            server.sendall(OK + b"\r\n")
            for _ in range(300):
                server.sendall(b"x")
                time.sleep(0.1)
        error = outcome_of(client)[2]
    assert (error["code"], error["fault"]) == ("response_timed_out", "sandbox")


def test_waiting_for_the_client_is_not_the_servers_time(inside):
    def serve():
        with inside.accept() as server:
            read_header(server)
            assert server.recv(1) == b"x"
            server.sendall(OK + b"\r\n" + bytes(20 * MIB))

    with inside.ask(unsent=1, timeout=SLOWDOWN) as client, ThreadPoolExecutor() as threads:
        serving = threads.submit(serve)
        time.sleep(1.2 * SLOWDOWN)
        client.sendall(b"x")
        time.sleep(1.2 * SLOWDOWN)
        assert outcome_of(client)[1:] == (bytes(20 * MIB), {})
        serving.result()


@pytest.mark.parametrize(
    "answer", ["", r"HTTP/1.0 200 OK\r\n\r\npart"], ids=["before the head", "in the body"]
)
@pytest.mark.parametrize("code", ["sandbox_stopped", "sandbox_lost"])
def test_the_end_of_a_sandbox_is_not_taken_for_its_servers_doing(inside, code, answer):
    script = f'#!/bin/sh\nhead -n 1 >/dev/null; printf "{answer}"; touch /asked; sleep 999'
    inside.sandbox.write_file("/serve", script)
    sh(inside.sandbox, "chmod +x /serve; nc -l -p 81 -e /serve >/dev/null 2>&1 &")
    eventually(lambda: ":81 " in sh(inside.sandbox, "netstat -ltn"))
    with inside.ask(port=81) as client:
        eventually(lambda: inside.sandbox.run_shell("test -e /asked").exit_code == 0)
        if code == "sandbox_stopped":
            inside.sandbox.stop()
        else:
            os.kill(inside.agent, signal.SIGKILL)
        assert outcome_of(client)[2]["code"] == code
