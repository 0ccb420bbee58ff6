"""Servers inside a sandbox, through the SDK: requests, forwarded ports and WebSockets."""

import asyncio
import errno
import hashlib
import http.client
import os
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import aiohttp
import pytest

from cutting_proxy import CuttingProxy, reset
from libdsec import DSecClient, DSecContainerRunArgs, StreamedResponse
from support import (
    BASE_TAR,
    DEBIAN,
    MIB,
    SLOWDOWN,
    eventually,
    fails,
    read_to_end,
    start_inner_server,
    within,
)

WEB, PLAIN, CLOSED = 8000, 8001, 8002


@pytest.fixture
def served(sandbox):
    start_inner_server(sandbox)
    return sandbox


@pytest.fixture(params=["unix", "http", "https"])
def remote(request, node, served):
    """The same sandbox, over each kind of endpoint."""
    with node.client(request.param) as client:
        yield client.attach(served.id)


def connect(forward, first=b""):
    connection = socket.create_connection((forward.host, forward.port), 30 * SLOWDOWN)
    connection.sendall(first)
    return connection


def content(sandbox, path):
    return eventually(lambda: sandbox.run_shell(f"cat {path}").stdout)


def answering(sandbox, raw, **options):
    return sandbox.request(WEB, "POST", "/raw", body=raw, **options)


def test_a_request_arrives_as_it_was_made(remote):
    params = {"q": "a b&c", "n": [1, 2], "none": None}
    response = remote.request(
        WEB, "PUT", "/é x%2F?k=v", headers={"X-One": "1"}, params=params, json={"a": "é"}
    )
    assert (response.status, response.reason) == (200, "OK")
    told = response.json()
    assert (told["method"], told["body"]) == ("PUT", '{"a":"é"}')
    assert told["path"] == "/%C3%A9%20x%2F?k=v&q=a%20b%26c&n=1&n=2"
    headers = dict(told["headers"])
    assert (headers["X-One"], headers["Host"], headers["Content-Type"]) == (
        "1",
        "localhost:8000",
        "application/json",
    )
    assert "Authorization" not in headers


def test_any_status_is_a_response(served):
    head = (
        b"HTTP/1.1 302 Found\r\nLocation: /x\r\nSet-Cookie: a\r\nset-cookie: b\r\nContent-Type: text/plain; "
    )
    response = answering(served, head + b"charset=Latin-1\r\n\r\n\xe9")
    assert (response.status, response.body, response.text) == (302, b"\xe9", "é")
    assert (response.headers["location"], response.headers.getall("SET-COOKIE")) == ("/x", ["a", "b"])
    with fails("bad_response", fault="sandbox", naming="not JSON"):
        response.json()
    assert answering(served, head + b"charset=zlib\r\n\r\n\xc3\xa9\xff").text == "é\ufffd"


def test_large_bodies_pass_up_to_max_size(remote):
    data = random.Random(1).randbytes(20 * MIB)
    assert remote.request(WEB, "POST", "/mirror", body=data, max_size=len(data)).body == data
    with fails("limit_exceeded", fault="sandbox", naming="max_size"):
        remote.request(WEB, "POST", "/mirror", body=data, max_size=MIB)


def test_a_server_that_fails_is_the_sandboxs_fault(served):
    with fails("port_closed", fault="sandbox", naming=str(CLOSED)):
        served.request(CLOSED, "GET", "/")
    with within(10), fails("response_timed_out", fault="sandbox"):
        served.request(WEB, "GET", "/never", timeout=0.2)
    for raw in (b"", b"not HTTP\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"):
        with fails("bad_response", fault="sandbox"):
            answering(served, raw)


def test_bad_arguments_are_named(shared_sandbox):
    for naming, arguments in [
        ("port", {"port": "80/../x"}),
        ("port", {"port": 65536}),
        ("method", {"method": "GET / HTTP/1.1\r\n"}),
        ("path", {"path": "index.html"}),
        ("header", {"headers": {"A": "b\r\nC: d"}}),
        ("headers", {"headers": "A: b"}),
        ("params", {"params": 5}),
        ("body", {"body": {"a": 1}}),
        ("not both", {"body": "", "json": {}}),
        ("json", {"json": {1, 2}}),
        ("max_size", {"max_size": -1}),
    ]:
        with fails("invalid_argument", naming=naming):
            shared_sandbox.request(**{"port": CLOSED, "method": "GET", "path": "/"} | arguments)
    with fails("invalid_argument", naming="local_port"):
        shared_sandbox.forward(WEB, -1)
    with shared_sandbox.forward(WEB) as taken, fails("invalid_argument", errno=errno.EADDRINUSE):
        shared_sandbox.forward(WEB, taken.port)


def test_events_come_as_they_happen_and_leaving_hangs_up(remote):
    with remote.request_stream(WEB, "GET", "/events") as response:
        assert (response.status, response.headers["content-type"]) == (200, "text/event-stream")
        lines = response.lines()
        assert [next(lines) for _ in range(6)] == ["data: é0", "", "data: é1", "", "data: é2", ""]
    eventually(lambda: remote.run_shell("test -e /tmp/hung-up").exit_code == 0)


def test_a_streamed_body_gives_what_came_before_its_error(served):
    raw = b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n\xef\xbb\xbfa\rb\n\nc"
    seen = []
    with (
        served.request_stream(WEB, "POST", "/raw", body=raw) as response,
        fails("bad_response", fault="sandbox"),
    ):
        seen.extend(response.lines())
    assert seen == ["a", "b", ""]
    with served.request_stream(WEB, "POST", "/mirror", body=bytes(3 * MIB)) as response:
        assert b"".join(response) == bytes(3 * MIB)


def test_a_forward_carries_bulk_both_ways_at_once(remote):
    data = random.Random(2).randbytes(40 * MIB)
    with (
        remote.forward(PLAIN) as forward,
        connect(forward, b"echo\n") as connection,
        ThreadPoolExecutor() as pool,
    ):
        echoed = pool.submit(read_to_end, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert echoed.result() == data


@pytest.mark.short
def test_each_direction_ends_on_its_own(remote):
    with remote.forward(PLAIN) as forward:
        with connect(forward, b"digest\n" + bytes(MIB)) as connection:
            connection.shutdown(socket.SHUT_WR)
            assert read_to_end(connection).decode() == hashlib.md5(bytes(MIB)).hexdigest()
        with connect(forward, b"listen\n") as connection:
            assert read_to_end(connection) == b"no more"
            connection.sendall(bytes(8 * MIB))
        assert content(remote, "/tmp/heard") == str(8 * MIB)


@pytest.mark.short
def test_a_reset_is_passed_on(remote):
    with remote.forward(PLAIN) as forward:
        with connect(forward, b"reset\n") as connection, pytest.raises(ConnectionResetError):
            connection.recv(1)
        with connect(forward, b"watch\n") as connection:
            assert connection.recv(1) == b"!"
            reset(connection)
        assert content(remote, "/tmp/end") == "reset"


def test_urgent_data_does_not_end_a_stream(served):
    with served.forward(PLAIN) as forward, connect(forward, b"digest\n" + bytes(8 * MIB)) as connection:
        connection.send(b"!", socket.MSG_OOB)
        connection.sendall(bytes(MIB))
        connection.shutdown(socket.SHUT_WR)
        assert read_to_end(connection).decode() == hashlib.md5(bytes(9 * MIB)).hexdigest()


def test_many_connections_are_served_beside_a_stalled_one_and_leave_nothing(remote):
    def descriptors():
        return len(os.listdir("/proc/self/fd"))

    before = descriptors(), set(threading.enumerate())
    with remote.forward(PLAIN) as forward, connect(forward, b"echo\n") as stalled:
        stalled.settimeout(0.5)
        with pytest.raises(TimeoutError):
            stalled.sendall(bytes(200 * MIB))
        connections = [connect(forward, b"echo\n%d" % n) for n in range(150)]
        for n, connection in reversed(list(enumerate(connections))):
            with connection:
                connection.shutdown(socket.SHUT_WR)
                assert read_to_end(connection) == b"%d" % n
    eventually(lambda: descriptors() <= before[0])
    assert not [thread for thread in set(threading.enumerate()) - before[1] if thread.name.startswith("dsec")]


async def test_a_forward_serves_a_caller_that_blocks_its_loop(served, async_client):
    async with await (await async_client.attach(served.id)).forward(WEB) as forward:
        assert forward.url == f"http://127.0.0.1:{forward.port}"
        with closing(http.client.HTTPConnection(forward.host, forward.port, timeout=30 * SLOWDOWN)) as web:
            for body in (b"one", b"two"):
                web.request("POST", "/mirror", body)
                assert web.getresponse().read() == body


def test_a_connection_that_cannot_be_served_is_reset_and_the_reason_kept(remote):
    with remote.forward(CLOSED) as forward:
        assert forward.last_error is None
        for code in ("port_closed", "sandbox_stopped"):
            with pytest.raises(ConnectionError), connect(forward) as connection:
                connection.recv(1)
            assert forward.last_error.code == code
            remote.stop()
    with fails("sandbox_stopped"):
        remote.forward(WEB)


@pytest.mark.parametrize("closed", ["forward", "client"])
def test_closing_resets_the_connections_and_frees_the_port(node, served, closed):
    with node.client() as client:
        forward = client.attach(served.id).forward(PLAIN)
        with connect(forward, b"watch\n") as connection:
            assert connection.recv(1) == b"!"
            (forward if closed == "forward" else client).close()
            with pytest.raises(ConnectionResetError):
                connection.recv(1)
    with served.forward(PLAIN, forward.port) as again, connect(again, b"watch\n") as connection:
        assert connection.recv(1) == b"!"


async def test_any_websocket_client_works_through_a_forward(node, served):
    async with DSecClient(**node.client_options("https")) as client, aiohttp.ClientSession() as session:
        forward = await (await client.attach(served.id)).forward(WEB)
        async with session.ws_connect(f"{forward.url}/ws") as websocket:
            await websocket.receive()
            await websocket.send_str("hello")
            assert await websocket.receive_str() == "hello"


def test_a_websocket_carries_text_and_bytes_and_answers_pings_unasked(remote):
    big = random.Random(3).randbytes(5 * MIB)
    with remote.websocket(
        WEB, "/ws", params={"a": 1}, headers={"X-Name": "n"}, protocols=["p", "q"]
    ) as websocket:
        eventually(lambda: remote.run_shell("test -e /tmp/pong").exit_code == 0)
        assert (websocket.receive(), websocket.protocol) == ("/ws?a=1 localhost:8000 n", "q")
        for message in ("é", b"", big, "bye"):
            websocket.send(message)
        assert list(websocket) == ["é", b"", big]
        assert (websocket.receive(), websocket.close_code) == (None, 4000)
    with fails("invalid_argument", naming="closed"):
        websocket.send("more")


def test_a_websocket_that_fails_says_whose_fault_that_is(remote):
    with fails("port_closed", fault="sandbox"):
        remote.websocket(CLOSED)
    with fails("bad_response", fault="sandbox", naming="HTTP 200"):
        remote.websocket(WEB, "/other")
    with fails("invalid_argument", naming="header"):
        remote.websocket(WEB, "/ws", headers={"A": "b\r\nC: d"})
    with remote.websocket(WEB, "/ws") as crashing, remote.websocket(WEB, "/ws") as other:
        eventually(lambda: remote.run_shell("test -e /tmp/pong").exit_code == 0)
        crashing.send("crash")
        with fails("bad_response", fault="sandbox"):
            list(crashing)
        remote.stop()
        with fails("sandbox_stopped"):
            list(other)


def test_a_websocket_that_the_server_resets_or_garbles_is_the_sandbox_s_fault(remote):
    with remote.websocket(WEB, "/ws") as websocket:
        websocket.receive()
        websocket.send("reset")
        assert websocket.receive() == "last words"
        with fails("bad_response", fault="sandbox"):
            for _ in range(100):
                websocket.send(bytes(MIB))
        with fails("bad_response", fault="sandbox"):
            websocket.receive()
    for deed in ("reset", "garbage"):
        with remote.websocket(WEB, "/ws") as websocket, fails("bad_response", fault="sandbox"):
            websocket.send(deed)
            list(websocket)


def test_a_websocket_that_the_network_resets_is_the_platform_s_fault(node, served):
    proxy = CuttingProxy(node.address("http"))
    with closing(proxy), node.client("http", endpoint=f"http://127.0.0.1:{proxy.port}") as client:
        websocket = client.attach(served.id).websocket(WEB, "/ws")
        websocket.receive()
        proxy.cut_once(b"echoed", upward=False)
        websocket.send("echoed")
        with fails("unavailable", fault="platform", naming="reset"):
            websocket.receive()


@pytest.mark.alone_only("it uses the node's socket")
async def test_a_websocket_is_relayed_through_a_unix_proxy_and_a_restart_is_not_the_sandbox_s_fault(new_node):
    node = new_node()
    with node.client() as local:
        local.images.import_(BASE_TAR, DEBIAN)
        start_inner_server(served := local.run_container(DSecContainerRunArgs(DEBIAN)))

    async def carry(reader, writer):
        """Passes no descriptor, and makes every end an orderly one."""
        with suppress(OSError):
            while data := await reader.read(MIB):
                writer.write(data)
        with suppress(OSError):
            writer.write_eof()

    async def serve(reader, writer):
        with closing(writer):
            answers, upward = await asyncio.open_unix_connection(node.endpoint.removeprefix("unix://"))
            with closing(upward):
                await asyncio.gather(carry(reader, upward), carry(answers, writer))

    path = node.data_dir.parent / "proxy"
    async with await asyncio.start_unix_server(serve, path), DSecClient(f"unix://{path}") as client:
        box = await client.attach(served.id)
        crashing, other = await box.websocket(WEB, "/ws"), await box.websocket(WEB, "/ws")
        await other.receive()
        await other.send("hello")
        assert await other.receive() == "hello"
        await crashing.send("reset")
        with fails("bad_response", fault="sandbox"):
            [message async for message in crashing]
        node.restart()  # This blocks the loop, so the client sees the end only when the node is back.
        with fails("unavailable", fault="platform", naming="restarted"):
            await other.receive()


def test_a_websocket_s_waits_have_timeouts(remote):
    with fails("response_timed_out", fault="sandbox", naming="accept"):
        remote.websocket(WEB, "/never", timeout=0.2)
    with remote.websocket(WEB, "/ws", timeout=30 * SLOWDOWN) as websocket:
        websocket.receive()
        with fails("response_timed_out", fault="sandbox", naming="0.1 seconds"):
            websocket.receive(timeout=0.1)
        websocket.send("later")
        assert websocket.receive(timeout=30 * SLOWDOWN) == "later"


def test_waiting_for_a_port(remote):
    with fails("port_closed", fault="sandbox", naming="0.2 seconds"):
        remote.wait_for_port(CLOSED, timeout=0.2)
    with fails("invalid_argument", naming="timeout"):
        remote.wait_for_port(CLOSED, timeout=-1)
    remote.spawn(f"sleep 0.5; python3 -m http.server --bind 127.0.0.1 {CLOSED}")
    remote.wait_for_port(CLOSED, timeout=60 * SLOWDOWN)
    assert remote.request(CLOSED, "GET", "/").status == 200


@pytest.mark.parametrize("view", [aiter, StreamedResponse.lines])
async def test_a_response_whose_read_was_cancelled_does_not_seem_to_end(served, async_client, view):
    box = await async_client.attach(served.id)
    async with await box.request_stream(WEB, "GET", "/events") as response:
        items = view(response)
        with suppress(asyncio.TimeoutError):
            while True:
                await asyncio.wait_for(anext(items), 0.002)
        for again in (items, aiter(response), response.lines()):
            with fails("invalid_argument", naming="cancelled"):
                await anext(again)


async def test_closing_a_client_ends_a_wait_for_a_message(node, served):
    async with DSecClient(node.endpoint) as client:
        websocket = await (await client.attach(served.id)).websocket(WEB, "/ws")
        await websocket.receive()
        waiting = asyncio.ensure_future(websocket.receive())
    assert await waiting is None
    assert websocket.close_code == 1000
