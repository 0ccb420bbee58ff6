"""Clients that are slow, silent, greedy or gone cost the node a bounded amount, while others are served."""

import json
import select
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, MIB, SLOWDOWN, eventually, raw_request, read_to_end, status_of, within


def error_in(reply):
    return json.loads(reply.split(b"\r\n\r\n")[1])


def trickle(connection, beginning):
    """Sends a space ten times a second, until the node answers."""
    connection.sendall(beginning)
    with within(15):
        while not select.select([connection], [], [], 0.1)[0]:
            connection.sendall(b" ")
        return error_in(read_to_end(connection))


def test_a_slow_request_is_cut_off_but_a_known_client_may_idle(new_node):
    seconds = 1.5 * SLOWDOWN
    node = new_node(
        tcp=["http", "https"], config=f"[http]\nheader_timeout = {seconds}\njson_timeout = {seconds}"
    )
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        known = [stack.enter_context(node.connect(over)) for over in ("unix", "https")]
        for connection in known:
            connection.sendall(raw_request("GET", "/healthz", token=node.token))
            assert connection.recv(MIB).startswith(b"HTTP/1.1 200 ")

        silent = [stack.enter_context(node.connect(over)) for over in ("http", "https")]
        for beginning in (b"", b"\x16\x03\x01\x02\x00"):  # No TLS, and a handshake that stops.
            silent.append(stack.enter_context(socket.create_connection(node.address("https"), 15 * SLOWDOWN)))
            silent[-1].sendall(beginning)
        slow = [
            (part, threads.submit(trickle, stack.enter_context(node.connect(over)), beginning))
            for over in ("unix", "http")
            for part, beginning in [
                ("header", b"GET /healthz HTTP/1.1\r\nX: "),
                ("JSON", raw_request("POST", "/v1/sandboxes", size=MIB, token=node.token)),
            ]
        ]
        for part, answer in slow:
            assert answer.result()["code"] == "deadline_exceeded"
            assert f"{part} did not arrive within {seconds:g} seconds" in answer.result()["message"]
        with within(15):
            assert [read_to_end(connection) for connection in silent] == [b""] * 4

        for connection in known:
            connection.sendall(raw_request("GET", "/v1/images", token=node.token))
            assert connection.recv(MIB).startswith(b"HTTP/1.1 200 ")


def test_strangers_cannot_use_up_the_nodes_descriptors(new_node):
    def descriptors():
        return len(list(Path(f"/proc/{node.process.pid}/fd").iterdir()))

    node = new_node(tcp="http", wrapper=["prlimit", "--nofile=512"], config="[http]\nheader_timeout = 3600")
    node.import_busybox()
    before = descriptors()
    with ExitStack() as stack:
        strangers = [stack.enter_context(node.connect("http")) for _ in range(300)]
        with node.client() as client:
            assert client.run_container(DSecContainerRunArgs(BUSYBOX)).run_shell("true").exit_code == 0
        assert descriptors() < before + 128 + 20
        with within(20):
            headers = {"Authorization": f"Bearer {node.token}"}
            assert node.request("GET", "/v1/images", headers=headers, over="http").status == 200
        assert strangers[0].recv(1) == b""
        assert descriptors() < before + 128 + 20


def test_a_burst_of_good_clients_past_the_cap_loses_none(new_node):
    node = new_node(tcp="http", wrapper=["prlimit", "--nofile=512"])
    request = raw_request("GET", "/v1/images", token=node.token)
    with ExitStack() as stack:
        clients = [stack.enter_context(node.connect("http")) for _ in range(300)]
        for connection in clients:
            connection.sendall(request)
        assert all(connection.recv(MIB).startswith(b"HTTP/1.1 200 ") for connection in clients)


@pytest.mark.parametrize("over", ["unix", "http", "https"])
def test_an_oversized_request_is_refused_at_once(node, over):
    with node.connect(over) as connection, within(10):
        connection.sendall(raw_request("POST", "/v1/sandboxes", size=1 << 40, token=node.token))
        assert error_in(connection.recv(MIB))["code"] == "limit_exceeded"
    with node.connect(over) as connection, within(10):
        connection.sendall(b"GET /healthz HTTP/1.1\r\n" + b"X: y\r\n" * 200_000)
        assert error_in(read_to_end(connection))["code"] == "limit_exceeded"


def test_large_json_waits_its_turn_while_small_requests_pass(new_node):
    def memory():
        return (
            int(status_of(Path(f"/proc/{node.process.pid}/status").read_text())["RssAnon"].split()[0]) * 1024
        )

    node = new_node(env={"ASAN_OPTIONS": "quarantine_size_mb=0"})
    before, size = memory(), 2 * MIB
    request = raw_request("POST", "/v1/sandboxes", b" " * size, size=size + 2)
    with ExitStack() as stack, ThreadPoolExecutor(128) as threads:
        clients = [stack.enter_context(node.connect()) for _ in range(128)]
        sending = {threads.submit(connection.sendall, request): connection for connection in clients}
        eventually(lambda: sum(future.done() for future in sending) >= 32)
        assert node.request("POST", "/v1/sandboxes", {}).json()["code"] == "invalid_argument"
        assert sum(future.done() for future in sending) == 32
        assert memory() - before < len(clients) * size * 3 / 4
        while sending:
            future = eventually(lambda: next((future for future in sending if future.done()), None))
            connection = sending.pop(future)
            connection.sendall(b"{}")
            assert "container_image" in error_in(connection.recv(MIB))["message"]


# Sends stdin to a port, and then never reads.
DEAF_CLIENT = """
import socket, sys, time
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
connection.sendall(sys.stdin.buffer.read())
time.sleep(999)
"""


# The client of `yes` has a full window, which the kernel probes ever more rarely.
@pytest.mark.parametrize("awaited", [{"sleep", "watch"}, pytest.param({"yes"}, marks=pytest.mark.long)])
def test_a_vanished_client_is_noticed_and_one_that_only_does_not_read_is_kept(new_node, awaited):
    """The node and its clients have a network of their own, whose loopback then goes down."""
    wrapper = ["unshare", "--net", "sh", "-c", 'busybox ip link set lo up; exec "$@"', "sh"]
    node = new_node(tcp="http", wrapper=wrapper, config="[http]\npeer_timeout = 2")
    node.import_busybox()
    inside = ["nsenter", "--net", "--target", str(node.process.pid)]
    commands = {"sleep": ["sleep", "999"], "yes": ["yes"], "watch": ["watch", "-n", "0.1", "date"]}
    with node.client() as client, ExitStack() as stack:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))

        def running():
            return {name for name in commands if sandbox.run_shell(f"pidof {name}").stdout}

        for argv in commands.values():
            arguments = [*inside, sys.executable, "-c", DEAF_CLIENT, str(node.address("http")[1])]
            process = stack.enter_context(subprocess.Popen(arguments, stdin=subprocess.PIPE))
            stack.callback(process.kill)
            target, body = f"/v1/sandboxes/{sandbox.id}/exec/stream", json.dumps({"argv": argv}).encode()
            process.stdin.write(raw_request("POST", target, body, token=node.token))
            process.stdin.close()
        eventually(lambda: running() == set(commands))
        time.sleep(4)
        assert running() == set(commands)
        subprocess.run([*inside, "busybox", "ip", "link", "set", "lo", "down"], check=True)
        eventually(lambda: not running() & awaited, 90)
        subprocess.run([*inside, "busybox", "ip", "link", "set", "lo", "up"], check=True)
