"""A server in front of a registry, which notes what is asked and misbehaves on request."""

import socket
import threading
import time
from contextlib import closing

from registry import Handler, Server

_PASSED_BACK = (
    "Content-Type",
    "Content-Length",
    "Content-Range",
    "Docker-Content-Digest",
    "WWW-Authenticate",
)


class Call(Handler):
    """One request. A test's `misbehave(call)` answers it and returns true, or else it is passed on."""

    def do_GET(self):
        self.server.calls.append(Seen(self))
        if not self.server.misbehave(self):
            self.answer(*self.fetch())

    do_HEAD = do_GET

    def is_for(self, blob):
        """Past the login, so that the registry would now send it."""
        return self.path.endswith(blob.digest) and (
            self.headers["Authorization"] or not self.server.registry.auth
        )

    def fetch(self, *, without=(), **extra):
        """The registry's status, body and headers."""
        headers = {name: value for name, value in self.headers.items() if name not in without} | extra
        with closing(self.server.registry.connect()) as connection:
            connection.request(self.command, self.path, headers=headers)
            with connection.getresponse() as response:
                kept = {name: response.headers[name] for name in _PASSED_BACK if name in response.headers}
                return response.status, response.read(), kept

    def answer(self, status, body=b"", headers=None):
        super().answer(status, body, headers)
        return True

    def cut(self, after, **options):
        """Hangs up after so many bytes of the registry's body."""
        status, body, headers = self.fetch(**options)
        self.answer(status, body[:after], headers)
        return self.hang_up()

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_WR)
        return True

    def await_release(self):
        """Returns false once the test has set `release`, or true if the client has hung up before."""
        self.server.waiting.add(self)
        self.connection.settimeout(0.02)
        try:
            while not self.server.release.is_set():
                try:
                    if not self.connection.recv(1, socket.MSG_PEEK):
                        return True
                except TimeoutError:
                    pass
            return False
        finally:
            self.connection.settimeout(None)
            self.server.waiting.remove(self)


class Seen:
    def __init__(self, call):
        self.method, self.path, self.headers = call.command, call.path, call.headers
        self.at = time.monotonic()


class Proxy(Server):
    def __init__(self, registry, **options):
        self.registry = registry
        self.calls = []
        self.misbehave = lambda call: False
        self.waiting = set()
        self.release = threading.Event()
        super().__init__(Call, **options)

    def push(self, name, top):
        """Returns the name to pull it by, through here."""
        self.registry.push(name, top)
        return f"{self.host}/{name}"

    def gets(self, part):
        """The GETs with a login whose path holds `part`."""
        return [
            call
            for call in self.calls
            if call.method == "GET" and part in call.path and call.headers["Authorization"]
        ]

    def hold(self, blob):
        self.misbehave = lambda call: call.is_for(blob) and call.await_release()

    def close(self):
        self.release.set()
        super().close()
