"""The SDK against a server that misbehaves."""

import asyncio
import errno
import io
import os
import pickle
import select
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from libdsec import DSecClient, DSecError, DSecSyncClient
from stand_in import EXIT, SANDBOX, STREAM, StandIn, answer, frame, head
from support import MIB, SLOWDOWN, eventually, fails


@pytest.fixture
def make_server():
    with ExitStack() as servers:

        def make(**options):
            server = StandIn(**options)
            servers.callback(server.close)
            return server

        yield make


@pytest.fixture
def server(make_server):
    return make_server().start()


@pytest.fixture
async def handle(server):
    async with DSecClient(server.endpoint, reconnect_timeout=0.3) as client:
        yield await client.attach("s")


def replying(reply):
    def handle(call):
        call.body()
        return reply

    return handle


def unavailable(**expected):
    return fails("unavailable", fault="platform", **expected)


def hung_up(call):
    poller = select.poll()
    poller.register(call.connection, select.POLLRDHUP)
    return bool(poller.poll(10_000 * SLOWDOWN))


def run_python(code, *arguments, **env):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


async def test_a_node_that_is_not_there_is_named_and_worth_a_retry(tmp_path):
    async with DSecClient(f"unix://{tmp_path}/gone") as client:
        with unavailable(naming=f"{tmp_path}/gone", errno=errno.ENOENT) as caught:
            await client.list()
    assert caught.value.retryable


@pytest.mark.parametrize(
    "endpoint", ["node:80", "/a/socket", "ftp://node", "http://", "unix://", "http://a:b"]
)
def test_an_endpoint_of_no_known_form_is_refused(endpoint):
    with fails("invalid_argument", naming=endpoint):
        DSecClient(endpoint)


def test_the_endpoint_and_token_come_from_the_environment(make_server, monkeypatch):
    server = make_server(tcp=True).start()
    server.handle = replying(answer({"sandboxes": [SANDBOX | {"from_a_newer_node": 1}]}))
    monkeypatch.setenv("DSEC_ENDPOINT", server.endpoint + "/behind/a/proxy/")
    monkeypatch.setenv("DSEC_TOKEN", "secret\n")
    with DSecSyncClient() as client:
        assert [info.id for info in client.list()] == ["s"]
    assert server.calls[0].target == "/behind/a/proxy/v1/sandboxes"
    assert server.calls[0].headers["Authorization"] == "Bearer secret"


def test_a_token_cannot_add_a_header():
    with fails("invalid_argument", naming="token"):
        DSecClient(token="a\r\nX-Other: b")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_checks_the_certificate(make_server, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = make_server(tcp=True, tls=tls).start()

    with DSecSyncClient(server.endpoint) as client, fails("invalid_argument", naming="certificate"):
        client.attach("s")
    code = "import libdsec\nwith libdsec.DSecSyncClient() as client: print(client.attach('s').id)"
    for variable in ("SSL_CERT_FILE", "DSEC_CA_FILE"):
        assert run_python(code, DSEC_ENDPOINT=server.endpoint, **{variable: str(certificate)}).stdout == "s\n"
    certificate.write_bytes(b"\xef\xbb\xbf" + certificate.read_bytes().replace(b"\n", b"\r\n"))
    with DSecSyncClient(server.endpoint, ca_file=certificate) as client:
        assert client.attach("s").id == "s"


@pytest.mark.parametrize(
    ("scheme", "options", "naming"),
    [
        ("https", {"ca_file": "/never"}, "/never"),
        ("https", {"ca_file": __file__}, "no PEM"),
        ("http", {"ca_file": __file__}, "not encrypted"),
        ("http", {"reconnect_timeout": -1}, "reconnect_timeout"),
        ("http", {"reconnect_timeout": None}, "reconnect_timeout"),
    ],
)
def test_a_bad_setting_is_named(scheme, options, naming):
    with fails("invalid_argument", naming=naming):
        DSecClient(f"{scheme}://127.0.0.1:1", **options)


async def test_only_a_request_that_may_have_arrived_is_resumed(make_server):
    first, second = make_server().start(), make_server().start()
    second.handle = replying(answer(EXIT))
    path = first.endpoint.removeprefix("unix://")
    async with DSecClient(first.endpoint) as client:
        handle = await client.attach("s")
        os.unlink(path)
        first.connections[0].shutdown(socket.SHUT_RDWR)
        await asyncio.sleep(0.05)
        asyncio.get_running_loop().call_later(0.05, os.symlink, second.endpoint.removeprefix("unix://"), path)
        await handle.run_shell("true")
    assert [call.target for call in second.calls] == ["/v1/sandboxes/s/exec/stream"]


async def test_a_proxy_whose_node_is_away_is_waited_for(server, handle):
    replies = iter([answer(b"Bad gateway", "text/html", 502), answer(EXIT)])
    server.handle = lambda call: call.body() and next(replies)
    assert (await handle.run_shell("true")).exit_code == 0


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(b"", id="silence"),
        pytest.param(b"SSH-2.0-other\r\n\r\n", id="not HTTP"),
        pytest.param(head(STREAM, 99) + frame(1, b"half"), id="cut body"),
        pytest.param(answer(frame(1, b"half")), id="no last frame"),
        pytest.param(answer(EXIT[:-3]), id="cut last frame"),
        pytest.param(answer(frame(3, b"[")), id="damaged last frame"),
        pytest.param(answer(frame(3, {})), id="last frame with no exit"),
        pytest.param(answer(frame(9, b"?") + EXIT), id="unknown frame"),
        pytest.param(answer(b"<h1>Bad gateway</h1>", "text/html", 502), id="a proxy's error"),
        pytest.param(answer(b"<h1>Welcome</h1>", "text/html"), id="another service"),
        pytest.param(b"HTTP/1.1 307 X\r\nLocation: /again\r\nContent-Length: 0\r\n\r\n", id="redirect"),
    ],
)
async def test_a_broken_answer_is_never_a_result_and_a_repeat_only_resumes(server, handle, reply):
    def reply_and_hang_up(call):
        bodies.add(call.body())
        call.connection.sendall(b"" if "stdout_offset=4" in call.target else reply)

    bodies = set()
    server.handle = reply_and_hang_up
    with unavailable():
        await handle.run_shell("true")
    assert len(bodies) == 1
    assert ["resume=true" in call.target for call in server.calls] == [False] + [True] * (
        len(server.calls) - 1
    )


async def test_frames_may_be_split_anywhere(server, handle):
    def trickle(call):
        call.body()
        for byte in answer(frame(1, b"ab") + frame(2, b"") + frame(2, b"c") + frame(1, b"d") + EXIT):
            call.connection.sendall(bytes([byte]))
            time.sleep(0.0005)
        return b""

    server.handle = trickle
    result = await handle.run_shell("true")
    assert (result.stdout, result.stderr, result.exit_code) == ("abd", "c", 0)


async def test_an_error_after_some_output_is_raised_whole_and_can_be_pickled(server, handle):
    error = {"code": "disk_full", "message": "no room", "fault": "platform", "retryable": True, "errno": 28}
    server.handle = replying(answer(frame(1, b"some") + frame(4, error)))
    with pytest.raises(DSecError, match="no room") as caught:
        await handle.read_file("/f")
    assert vars(pickle.loads(pickle.dumps(caught.value))) == error


async def test_calls_in_turn_share_one_connection(server, handle):
    server.handle = replying(answer(EXIT))
    for _ in range(5):
        await handle.run_shell("true", stdin="text")
    assert len(server.connections) == 1


async def test_the_rest_of_a_broken_upload_is_not_sent_as_a_whole_one(server, handle):
    def cut(call):
        starts.append(call.reader.read(20))

    starts = []
    server.handle = cut
    with unavailable():
        await handle.write_file("/f", io.BytesIO(b"start" + bytes(8 * MIB)))
    assert len(starts) > 1
    assert all(b"start" in start for start in starts)


async def test_stdin_that_cannot_be_read_fails_the_call_even_after_output_began(server, handle):
    answering = threading.Event()

    class Failing(io.RawIOBase):
        def read(self, size):
            answering.wait()
            time.sleep(0.1)
            raise OSError(errno.EIO, "Input/output error")

    def begin_to_answer(call):
        call.connection.sendall(head(STREAM, 99) + frame(1, b"some"))
        answering.set()
        call.reader.read()

    server.handle = begin_to_answer
    with fails("file_error", errno=errno.EIO):
        await handle.run_shell("cat", stdin=Failing())


@pytest.mark.parametrize("answered", [False, True])
@pytest.mark.parametrize("ending", ["cancel", "close"])
async def test_ending_a_call_hangs_up_though_stdin_is_unsent(server, answered, ending):
    saw_hang_up = []

    def ignore_stdin(call):
        if answered:
            call.connection.sendall(head(STREAM, 99) + frame(1, b"some"))
        saw_hang_up.append(hung_up(call))

    server.handle = ignore_stdin
    async with DSecClient(server.endpoint) as client:
        handle = await client.attach("s")
        running = asyncio.ensure_future(handle.run_shell("sleep 99", stdin=bytes(8 * MIB)))
        await asyncio.to_thread(eventually, lambda: server.calls)
        await asyncio.sleep(0.05)
        if ending == "cancel":
            running.cancel()
            await asyncio.wait([running])
        else:
            await client.close()
            with fails("invalid_argument", naming="closed"):
                await running
        assert await asyncio.to_thread(eventually, lambda: saw_hang_up) == [True]


async def test_a_burst_waits_for_room_in_the_backlog_and_has_no_cap(make_server):
    server = make_server(backlog=1)
    all_arrived = threading.Barrier(150, timeout=30 * SLOWDOWN)

    def answer_together(call):
        all_arrived.wait()
        return answer({"sandboxes": []})

    server.handle = answer_together
    async with DSecClient(server.endpoint) as client:
        calls = asyncio.gather(*(client.list() for _ in range(150)))
        await asyncio.sleep(0.1)
        server.start()
        assert await calls == [[]] * 150


def test_running_out_of_descriptors_is_named(server):
    code = """
import asyncio, resource, libdsec
async def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
    async with libdsec.DSecClient() as client:
        outcomes = await asyncio.gather(*(client.attach("s") for _ in range(60)), return_exceptions=True)
    print(outcomes[0].id, outcomes[-1].errno, outcomes[-1])
asyncio.run(main())
"""
    output = run_python(code, DSEC_ENDPOINT=server.endpoint).stdout
    assert output.startswith(f"s {errno.EMFILE} ")
    assert "ulimit -n" in output


async def test_a_block_is_stopped_even_if_cancelled_while_it_stops(server, handle):
    def answer_the_second_stop(call):
        if len(server.calls) == 1:
            hung_up(call)
            return None
        time.sleep(0.1)
        stopped.set()
        return answer(SANDBOX)

    async def rollout():
        async with handle:
            pass

    stopped = threading.Event()
    server.handle = answer_the_second_stop
    running = asyncio.ensure_future(rollout())
    await asyncio.to_thread(eventually, lambda: server.calls)
    while running.cancel():
        await asyncio.sleep(0.01)
    assert running.cancelled()
    assert stopped.is_set()


async def test_a_failed_stop_does_not_hide_the_error_of_the_block(handle):
    with pytest.raises(ZeroDivisionError):
        async with handle:
            raise ZeroDivisionError
    with unavailable():
        async with handle:
            pass


async def test_a_closed_client_refuses_calls_until_it_is_opened(server):
    client = DSecClient(server.endpoint)
    handle = await client.attach("s")
    await client.close()
    with fails("invalid_argument", naming="closed"):
        await handle.info()
    async with client:
        assert (await handle.info()).id == "s"
