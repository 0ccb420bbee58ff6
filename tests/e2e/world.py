"""A small internet in two network namespaces: one for a node's host, and one for all that is outside it.

Neither has a way to any real network. Servers are threads of the test's process, and note who came.
"""

import ctypes
import functools
import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

from support import REPO, SLOWDOWN

TOOLS = "tools"
TOOLS_TAR = REPO / "build/images/network-base.tar"

HOST = "192.0.2.1"
SHARED = "203.0.113.10"  # Of a.test, b.test and the mirrors.
OTHER = "203.0.113.20"
FORBIDDEN = "203.0.113.30"  # By the config of the shared node.
PRIVATE = "10.9.8.7"
LINK_LOCAL = "169.254.77.1"  # No cloud's metadata service is there.
PROXY = "10.9.8.8"

ECHO, BANNER, CLOSED, PROXY_PORT, MODEL = 7, 25, 81, 3128, 8000

NAMES = {
    SHARED: "a.test b.test x.a.test pypi.test files.test npm.test apt.test git.test",
    OTHER: "other.test",
    PRIVATE: "private.test company.test",
    LINK_LOCAL: "local-link.test",
    HOST: "host.test",
    "127.0.0.1": "localhost loopback.test",
}
ONLY_THE_PROXY_KNOWS = {"far.test": SHARED}
PROXY_LOGIN = "Basic bWU6cEBzcw=="  # me:p@ss

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


class Namespace:
    def __init__(self):
        # Only this one thread is in it, with the threads and programs that it starts.
        self._thread = ThreadPoolExecutor(1)
        assert self.call(_libc.unshare, _CLONE_NEWNET) == 0
        self.path = f"/proc/{os.getpid()}/task/{self.call(threading.get_native_id)}/ns/net"
        self.run("ip link set lo up")

    def call(self, function, *arguments, **options):
        return self._thread.submit(function, *arguments, **options).result()

    def run(self, script):
        return self.call(subprocess.check_output, ["sh", "-ec", script], text=True)

    def close(self):
        self._thread.shutdown()


class _Tcp(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 4096

    def verify_request(self, request, _client):
        self.world.arrivals.append(request.getsockname())
        return True

    def handle_error(self, *_):
        """Tests cut connections at every stage."""


class _Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)


class _Banner(_Echo):
    def handle(self):
        self.request.sendall(b"220 hello\r\n")
        super().handle()


class _UdpEcho(socketserver.BaseRequestHandler):
    def handle(self):
        data, own = self.request
        self.server.world.arrivals.append(own.getsockname())
        own.sendto(data, self.client_address)


class _NoSuchName(socketserver.BaseRequestHandler):
    def handle(self):
        query, own = self.request
        self.server.world.queries.append(query)
        own.sendto(query[:2] + b"\x81\x83" + query[4:], self.client_address)


class _Web(BaseHTTPRequestHandler):
    """Serves world.files/HOST/PATH, or else says who was asked, and what came in the body."""

    protocol_version = "HTTP/1.1"
    timeout = 60 * SLOWDOWN

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        whole = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            whole += chunk
        return whole

    def do_GET(self):
        host, path = self.headers["Host"].split(":")[0], urlsplit(self.path).path
        self.server.world.requests.append((host, path))
        file = self.server.world.files / host / os.path.normpath(path).lstrip("/")
        if path == "/to-b":
            self.reply(302, Location="http://b.test/")
        elif path == "/socket":
            self.reply(101, Upgrade="websocket")
            _Echo(self.request, None, None)
        elif (file / "index.json").is_file():
            self.reply(
                200, (file / "index.json").read_bytes(), Content_Type="application/vnd.pypi.simple.v1+json"
            )
        elif file.is_file():
            self.reply(200, file.read_bytes())
        else:
            self.reply(200 if path == "/" else 404, f"this is {host}".encode() + self.body())

    do_POST = do_GET


class _SecureWeb(_Web):
    def setup(self):
        # Python 3.11 leaks the socket that it is asked to wrap after a reset. This raises that first.
        self.request.recv(1, socket.MSG_PEEK)
        self.request = self.server.world.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        with self.request:
            super().finish()


class _Proxy(_Web):
    """As squid is set up by default, it tunnels to no port 80."""

    def admits(self):
        self.server.world.proxied.append(f"{self.command} {self.path}")
        if self.headers["Proxy-Authorization"] != PROXY_LOGIN:
            self.reply(407)
        return self.headers["Proxy-Authorization"] == PROXY_LOGIN

    def do_GET(self):
        if self.admits():
            self.reply(200, f"fetched {self.path}".encode())

    def do_CONNECT(self):
        host, port = self.path.split(":")
        if not self.admits():
            return
        assert port != "80"
        known = {name: address for address, names in NAMES.items() for name in names.split()}
        with socket.create_connection(
            ((known | ONLY_THE_PROXY_KNOWS).get(host, SHARED), int(port))
        ) as server:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {server: self.request, self.request: server}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)
        self.close_connection = True


class World(ExitStack):
    def __init__(self, home):
        super().__init__()
        self.home, self.files = Path(home), Path(home) / "files"
        self.arrivals = []  # The address and port of each server that a connection or a datagram came to.
        self.requests = []
        self.queries = []  # That the host's name server got.
        self.proxied = []
        self.host, self.outside = Namespace(), Namespace()
        self.callback(self.host.close)
        self.callback(self.outside.close)
        self._wire()
        self._make_certificate()
        for port, kind in {ECHO: _Echo, BANNER: _Banner, 22: _Banner, 80: _Web, 8080: _Web}.items():
            self._serve(self.outside, _Tcp, ("", port), kind)
        self._serve(self.outside, _Tcp, ("", 443), _SecureWeb)
        self._serve(self.outside, _Tcp, (PROXY, PROXY_PORT), _Proxy)
        for address in (SHARED, PRIVATE):
            self._serve(self.outside, socketserver.UDPServer, (address, ECHO), _UdpEcho)
        self._serve(self.host, _Tcp, ("", ECHO), _Echo)
        self._serve(self.host, _Tcp, ("127.0.0.1", MODEL), _Web)
        self._serve(self.host, socketserver.UDPServer, ("127.0.0.1", 53), _NoSuchName)

    def _wire(self):
        self.host.run(f"""
            ip link add up0 type veth peer name down0 netns {self.outside.path}
            ip address add {HOST}/24 dev up0
            ip link set up0 up
            ip route add default via 192.0.2.2
        """)
        self.outside.run(f"""
            ip address add 192.0.2.2/24 dev down0
            for address in {SHARED} {OTHER} {FORBIDDEN} {PRIVATE} {LINK_LOCAL} {PROXY}; do
                ip address add $address/32 dev down0
            done
            ip link set down0 up
        """)

    def _make_certificate(self):
        self.certificate, key = self.home / "certificate.pem", self.home / "key.pem"
        names = ",".join(f"DNS:{name}" for name in [*" ".join(NAMES.values()).split(), *ONLY_THE_PROXY_KNOWS])
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=world -addext"
        )
        arguments = [f"subjectAltName={names}", "-keyout", key, "-out", self.certificate]
        subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, key)

    def _serve(self, namespace, kind, address, handler):
        server = self.enter_context(namespace.call(kind, address, handler))
        server.world = self
        namespace.call(
            threading.Thread(target=functools.partial(server.serve_forever, 0.05), daemon=True).start
        )
        self.callback(server.shutdown)

    def forget(self):
        for notes in (self.arrivals, self.requests, self.queries, self.proxied):
            notes.clear()

    def host_reaches(self, address, port):
        """The control for a closed path: something does answer there."""
        with suppress(OSError), self.host.call(socket.create_connection, (address, port), 5) as connection:
            connection.sendall(b"hi")
            return connection.recv(2) == b"hi"
        return False

    def node_options(self, config="", **env):
        """For a Node on the host, which knows NAMES, and has no proxy unless `env` gives one."""
        files = {
            "hosts": "".join(f"{address} {names}\n" for address, names in NAMES.items()),
            "resolv.conf": "nameserver 127.0.0.1\nsearch .\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        }
        for name, text in files.items():
            (self.home / name).write_text(text)
        script = "".join(f"mount --bind {self.home}/{name} /etc/{name} && " for name in files) + 'exec "$@"'
        wrapper = ["nsenter", f"--net={self.host.path}", "unshare", "--mount", "sh", "-c", script, "sh"]
        proxies = ("http_proxy", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY")
        return {"config": config, "wrapper": wrapper, "env": dict.fromkeys(proxies, "") | env}


def python(sandbox, code, *arguments):
    """The stdout of a script that must succeed."""
    result = sandbox.exec(["python3", "-c", code, *map(str, arguments)], timeout=90 * SLOWDOWN)
    assert result.exit_code == 0, result
    return result.stdout.strip()


_TRY = """
import errno, socket, sys
kind, host, port = sys.argv[1:]
try:
    with socket.socket(type=getattr(socket, kind)) as connection:
        connection.settimeout(20)
        connection.connect((host, int(port)))
        connection.send(b"hi")
        print("reached" if connection.recv(99) else "ended")
except socket.gaierror:
    print("unknown")
except OSError as error:
    print(errno.errorcode.get(error.errno, "timeout"))
"""


def tcp(sandbox, host, port=ECHO):
    """What came of it: "reached", "unknown" for a name, or the name of an errno."""
    return python(sandbox, _TRY, "SOCK_STREAM", host, port)


def udp(sandbox, host, port=ECHO):
    return python(sandbox, _TRY, "SOCK_DGRAM", host, port)


def curl(sandbox, *arguments):
    """The body, or else curl's exit code."""
    result = sandbox.exec(["curl", "-sS", "--cacert", "/world.pem", "-m", "30", *arguments])
    return result.exit_code or result.stdout


def refusals(sandbox):
    return {(each.host, each.port, each.protocol): each for each in sandbox.network_refusals()}


_TALK = """
import socket, sys
connection = socket.create_connection((sys.argv[1], int(sys.argv[2])))
try:
    for line in sys.stdin:
        connection.sendall(line.encode())
        print(connection.recv(99).decode() or "ended", end="", flush=True)
except OSError as error:
    print(type(error).__name__, end="", flush=True)
"""


class Conversation:
    """A connection to an echo server, which stays open between calls."""

    def __init__(self, sandbox, host, port=ECHO):
        self._process = sandbox.spawn(["python3", "-c", _TALK, host, str(port)])
        self._read = 0
        assert self.say() == "echo"

    def say(self):
        """Gives "echo", or what went wrong."""
        self._process.write("echo\n")
        answer = next(self._process.stream(stdout_offset=self._read)).data
        self._read += len(answer)
        return answer.decode().strip()
