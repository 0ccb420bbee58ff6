"""The SDK's own limits, and the program's."""

import socket
import subprocess
import tempfile
import time
from pathlib import Path

from stated_limits.cases import Holds, Most
from stated_limits.trial import has_answered
from support import DSEC, SLOWDOWN, free_port, start_inner_server


def ignoring(trial, size):
    context = Path(trial.leftovers.enter_context(tempfile.TemporaryDirectory()))
    (context / ".dockerignore").write_text("#" * size)
    trial.client.images.build(context, trial.unique(), dockerfile_text="FROM scratch\nWORKDIR /w")


def line_of(trial, size):
    sandbox = trial.sandbox()
    answer = rf"printf 'HTTP/1.0 200 OK\r\n\r\n'; head -c {size} /dev/zero"
    sandbox.write_file(
        "answer", f"#!/bin/sh\nwhile read -r line && [ ${{#line}} -gt 1 ]; do :; done; {answer}", mode=0o755
    )
    sandbox.spawn("nc -ll -p 8000 -e ./answer")
    sandbox.wait_for_port(8000)
    with sandbox.request_stream(8000, "GET", "/") as response:
        assert [len(line) for line in response.lines()] == [size]


def message_of(trial, size):
    sandbox = trial.sandbox(trial.debian)
    start_inner_server(sandbox)
    with sandbox.websocket(8000, "/ws") as talk:
        talk.receive()
        talk.send(bytes(size))
        assert len(talk.receive()) == size


def greeting(trial, address):
    """A connection on which inner_server.py says "!", and then stays."""
    connection = trial.leftovers.enter_context(socket.create_connection(address, 60 * SLOWDOWN))
    connection.sendall(b"watch\n")
    return connection


def further_connections_wait(trial, most):
    sandbox = trial.sandbox(trial.debian)
    start_inner_server(sandbox)
    address = ("127.0.0.1", free_port())
    command = [DSEC, "forward", sandbox.id, f"{address[1]}:8001"]
    forward = trial.leftovers.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, env=trial.node.env)
    )
    trial.leftovers.callback(forward.kill)
    forward.stdout.readline()
    *served, further = (greeting(trial, address) for _ in range(most + 1))
    assert {connection.recv(1) for connection in served} == {b"!"}
    time.sleep(SLOWDOWN)
    assert not has_answered(further)
    served[0].close()
    assert further.recv(1) == b"!"


CASES = [
    Holds("Connections of `dsec forward`", further_connections_wait, long=True),
    Most("A `.dockerignore`, or a secret's file", ignoring),
    Most("Pulls at once of one list", lambda t, n: t.client.images.pull_many([], jobs=n)),
    Most("A line of it", line_of, far=1 << 50),
    Most("A WebSocket's message", message_of, tried=False, long=True),
]
