"""What a case is given: a node under a cap on memory, and calls that no client checks beforehand."""

import http.client
import itertools
import json
import resource
import select
import socket
import struct
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from dockers import NO_WAY_OUT
from libdsec import DSecContainerRunArgs, DSecError
from nodes import Node
from stated_limits.memory_cap import MemoryCap
from support import BASE_TAR, BUSYBOX, DEBIAN, MIB, eventually, raw_request

ENDLESS = 1 << 50

_CONFIG = f"""
    {NO_WAY_OUT}
    [fncall.languages.sh]
    image = "{BUSYBOX}"
    file = "main.sh"
    run = ["sh", "{{file}}"]
    [fncall.languages.built]
    image = "{BUSYBOX}"
    file = "main.sh"
    compile = ["sh", "{{file}}"]
    run = ["true"]
"""
_FRAMES, _LAST_FRAME, _ERROR_FRAME = "application/vnd.dsec.stream", 3, 4


def repeated(byte, count):
    """In pieces that are made as they are sent, so `count` may be ENDLESS."""
    whole = byte * MIB
    return (whole[: count - sent] for sent in range(0, count, MIB))


def padded(text, size):
    """JSON of just that size."""
    return itertools.chain([text], repeated(b" ", size - len(text)))


def names(count, form="n{}"):
    return [form.format(number) for number in range(count)]


def path_of(size):
    """Relative, with as few names as can be."""
    return (("x" * 254 + "/") * (size // 255 + 1))[: size - 1] + "x"


def has_answered(connection):
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def answer_on(connection):
    """The JSON of a reply, or of its last frame. A refusal is raised; with no code, its status is that."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        body, content_type = response.read(), response.headers.get_content_type()
    is_refusal = response.status >= 400
    while content_type == _FRAMES:
        kind, size = struct.unpack_from(">BI", body)
        payload, body = body[5 : 5 + size], body[5 + size :]
        if kind in (_LAST_FRAME, _ERROR_FRAME):
            body, content_type, is_refusal = payload, "application/json", kind == _ERROR_FRAME
    answer = json.loads(body) if content_type == "application/json" and body else body
    if not is_refusal:
        return answer
    code = answer["code"] if isinstance(answer.get("code"), str) else str(response.status)
    raise DSecError(code, answer["message"], answer.get("fault", "request"))


class Trial:
    def __init__(self, node, client, cap, world):
        self.node, self.client, self.cap, self.world = node, client, cap, world
        self.leftovers = ExitStack()  # Closed after each case.
        self._serial = itertools.count()

    def unique(self):
        return f"u{next(self._serial)}"

    def _try_to_connect(self):
        with suppress(BlockingIOError):  # A burst has filled the socket's backlog.
            return self.node.connect()

    def begin(self, method, target, body=b"", **headers):
        """Sends a request, and gives its connection. An iterator is sent only until the node answers."""
        connection = self.leftovers.enter_context(eventually(self._try_to_connect))
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
        if isinstance(body, bytes):
            connection.sendall(raw_request(method, target, body, **headers))
            return connection
        head = raw_request(method, target, **headers)
        connection.sendall(head.replace(b"Content-Length: 0", b"Transfer-Encoding: chunked"))
        for piece in itertools.chain(filter(None, body), [b""]):
            if has_answered(connection):
                break
            connection.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))
        return connection

    def call(self, method, target, body=b"", **headers):
        with self.begin(method, target, body, **headers) as connection:
            return answer_on(connection)

    def first_refusal(self, connections):
        """Raises it. The other calls wait, though they may have sent word of that."""

        def is_refused(connection):
            return has_answered(connection) and b'"code"' in connection.recv(4096, socket.MSG_PEEK)

        answer_on(eventually(lambda: next(filter(is_refused, reversed(connections)), None), 60))

    def post(self, target, **fields):
        return self.call("POST", target, fields)

    def create(self, **fields):
        made = self.post("/v1/sandboxes", **{"container_image": BUSYBOX} | fields)
        self.client.attach(made["id"]).stop()

    def sandbox(self, image=BUSYBOX, **fields):
        """One for this case alone."""
        args = DSecContainerRunArgs(image, **{"workdir": "/work"} | fields)
        return self.leftovers.enter_context(self.client.run_container(args))

    @cached_property
    def box(self):
        """The path of a sandbox that cases share, and leave in good order."""
        args = DSecContainerRunArgs(BUSYBOX, workdir="/work")
        return f"/v1/sandboxes/{self.client.run_container(args).id}"

    @cached_property
    def debian(self):
        self.client.images.import_(BASE_TAR, DEBIAN)
        return DEBIAN


@contextmanager
def capped_trial(size, config="", world=None):
    options = world.node_options(config + _CONFIG) if world else {"config": config + _CONFIG}
    options["env"] = options.get("env", {}) | {"ASAN_OPTIONS": "quarantine_size_mb=0"}
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # Each call in progress takes one.
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    node = Node(vm="", **options)
    with ExitStack() as removals, ExitStack() as stack:
        stack.callback(node.close)
        node.start().import_busybox()
        # Only now, or on cgroup v1 the node would make its sandboxes' cgroups under the cap.
        cap = MemoryCap(f"capped-{node.home.name}", size)
        removals.callback(cap.remove)
        cap.add(node.process.pid)
        yield Trial(node, stack.enter_context(node.client(reconnect_timeout=0)), cap, world)
