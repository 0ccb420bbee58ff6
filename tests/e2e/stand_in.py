"""A scripted server, for what a healthy node never does: cut answers, full backlogs, hostile tars."""

import json
import os
import socket
import struct
import tempfile
import threading
from contextlib import suppress
from dataclasses import fields

from libdsec import SandboxInfo

STREAM = "application/vnd.dsec.stream"
SANDBOX = dict.fromkeys(field.name for field in fields(SandboxInfo)) | {"id": "s", "state": "running"}


def frame(kind, payload):
    if isinstance(payload, dict):
        payload = json.dumps(payload).encode()
    return struct.pack(">BI", kind, len(payload)) + payload


EXIT = frame(3, {"exit_code": 0, "outcome": "exited", "truncated": False, "duration": 0.1})


def head(content_type, length, status=200):
    return f"HTTP/1.1 {status} X\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\r\n".encode()


def answer(body, content_type=STREAM, status=200):
    if isinstance(body, dict):
        body, content_type = json.dumps(body).encode(), "application/json"
    return head(content_type, len(body), status) + body


class Call:
    def __init__(self, connection, reader, line):
        self.connection, self.reader = connection, reader
        self.method, self.target, _ = line.decode().split()
        lines = iter(lambda: reader.readline().decode().strip(), "")
        self.headers = dict(line.split(": ", 1) for line in lines)

    def body(self):
        return self.reader.read(int(self.headers.get("Content-Length", 0)))


class StandIn:
    """Knows one sandbox, "s". `handle(call)` gives the bytes of any other answer, or None to hang up."""

    def __init__(self, *, tcp=False, tls=None, backlog=128):
        self.handle = lambda call: None
        self.calls = []
        self.connections = []
        self._tls = tls
        self._home = tempfile.TemporaryDirectory(prefix="dsec-")
        if tcp:
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.endpoint = f"http{'s' if tls else ''}://127.0.0.1:{self._listener.getsockname()[1]}"
        else:
            path = os.path.join(self._home.name, "sock")
            self._listener = socket.create_server(path, family=socket.AF_UNIX, backlog=backlog)
            self.endpoint = f"unix://{path}"
        self._threads = []

    def start(self):
        self._spawn(self._accept)
        return self

    def close(self):
        for connection in [self._listener, *self.connections]:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._listener.close()
        self._home.cleanup()

    def _spawn(self, target, *arguments):
        thread = threading.Thread(target=target, args=arguments)
        thread.start()
        self._threads.append(thread)

    def _accept(self):
        with suppress(OSError):
            while True:
                self._spawn(self._serve, self._listener.accept()[0])

    def _serve(self, plain):
        with suppress(OSError), plain:
            connection = self._tls.wrap_socket(plain, server_side=True) if self._tls else plain
            self.connections.append(connection)
            with connection, connection.makefile("rb") as reader:
                while line := reader.readline():
                    call = Call(connection, reader, line)
                    if call.method == "GET" and call.target in ("/v1/sandboxes/s", "/healthz"):
                        connection.sendall(answer(SANDBOX))
                        continue
                    self.calls.append(call)
                    if (reply := self.handle(call)) is None:
                        return
                    connection.sendall(reply)
