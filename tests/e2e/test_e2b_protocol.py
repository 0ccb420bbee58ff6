"""E2B's API without its SDK: who gets in, what a sandbox is made of, and bad input."""

import base64
import gzip
import json
import os
import signal
import struct

import pytest

from nodes import Node
from support import BUSYBOX, MIB, agent_pid_of, eventually, raw_request
from tenants import Tenants

CONFIG = """
    [e2b]
    network_rules = { "*" = false, "a.test" = true }
    memory_limit_mb = 100
    image_key = "swe/image"
"""
JSON, STREAM, BYTES = "application/json", "application/connect+json", "application/octet-stream"


def envelope(message, flags=0):
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def messages_in(body):
    messages = []
    while body:
        end = 5 + struct.unpack(">I", body[1:5])[0]
        messages.append(json.loads(body[5:end]))
        body = body[end:]
    return messages


def script(text, **more):
    return {"process": {"cmd": "/bin/sh", "args": ["-c", text]}} | more


class Caller:
    def __init__(self, node, token, sandbox=None):
        self.node, self.token, self.sandbox = node, token, sandbox

    def api(self, method, target, body=None):
        return self.node.request(method, target, body, {"X-API-Key": self.token}, over="http")

    def create(self, **fields):
        reply = self.api("POST", "/v2/sandboxes", {"templateID": BUSYBOX} | fields)
        assert reply.status == 201, reply
        return Caller(self.node, reply.json()["envdAccessToken"], reply.json()["sandboxID"])

    def envd(self, method, target, body=None, content_type=JSON, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {
            "X-Access-Token": self.token,
            "E2b-Sandbox-Id": self.sandbox,
            "Content-Type": content_type,
        }
        return self.node.request(method, target, body, headers, over="http")

    def stream(self, method, message, **headers):
        body = message if isinstance(message, bytes) else envelope(message)
        reply = self.envd("POST", method, body, STREAM, **headers)
        assert (reply.status, reply.content_type) == (200, STREAM)
        return messages_in(reply.body)

    def start(self, message, **headers):
        return self.stream("/process.Process/Start", message, **headers)


@pytest.fixture(scope="module")
def admin(_can_run_nodes):
    node = Node(tcp="http", config=CONFIG)
    try:
        node.start().import_busybox()
        yield Caller(node, node.token)
    finally:
        node.close()


@pytest.fixture(scope="module")
def box(admin):
    return admin.create()


@pytest.fixture
def native(admin):
    with admin.node.client() as client:
        yield client


@pytest.mark.parametrize("token", ["", "dsec_0"])
def test_a_stranger_gets_nothing(box, token):
    stranger = Caller(box.node, token, box.sandbox)
    root = "Basic " + base64.b64encode(b"root:").decode()
    replies = [
        stranger.api("POST", "/sandboxes", {"templateID": BUSYBOX}),
        stranger.api("GET", "/v2/sandboxes"),
        stranger.api("DELETE", f"/sandboxes/{box.sandbox}"),
        stranger.api("GET", "/volumes"),
        stranger.api("GET", "/health"),
        stranger.envd("GET", "/health"),
        stranger.envd("GET", "/files?path=/bin/sh"),
        stranger.envd("POST", "/filesystem.Filesystem/Stat", {"path": "/"}, Authorization=root),
        stranger.envd("POST", "/process.Process/Other", {}),
    ]
    assert [reply.status for reply in replies] == [401] * len(replies)
    assert [message["error"]["code"] for message in stranger.start(script("true"))] == ["unauthenticated"]


def test_a_tenant_has_its_own_sandboxes_rights_and_quota(box, unique):
    with Tenants(box.node, unique) as tenants:
        manager = tenants.add("a", max_sandboxes=1)
        tenant = Caller(box.node, manager.projects.create_token().secret, box.sandbox)
        assert tenant.api("GET", f"/sandboxes/{box.sandbox}").status == 404
        assert tenant.envd("GET", "/files?path=/bin/sh").status == 502
        own = tenant.create()
        assert [each["sandboxID"] for each in tenant.api("GET", "/v2/sandboxes").json()] == [own.sandbox]
        assert tenant.api("POST", "/sandboxes", {"templateID": BUSYBOX}).status == 429

        token = manager.projects.create_token(rights=["sandbox.read", "sandbox.exec"])
        runner = Caller(box.node, token.secret, own.sandbox)
        assert runner.start(script("true"))[-2]["event"]["end"]["exitCode"] == 0
        assert runner.envd("GET", "/files?path=/bin/sh").status == 403
        manager.projects.revoke_token(token.id)
        assert runner.envd("GET", "/health").status == 401


def test_metadata_names_the_image_as_slime_has_it(admin, native):
    sandbox = admin.create(templateID="base", metadata={"swe/image": BUSYBOX, "swe/size": "md"})
    info = native.attach(sandbox.sandbox).info()
    assert (info.container_image, info.memory_limit_mb, info.labels["swe/size"]) == (BUSYBOX, 100, "md")


@pytest.mark.parametrize(
    ("fields", "rules"),
    [
        ({}, {"*": False, "a.test": True}),
        ({"allow_internet_access": False}, {}),
        ({"network": {"denyOut": ["192.0.2.1"]}}, {"*": False, "a.test": True, "192.0.2.1": False}),
        ({"network": {"denyOut": ["0.0.0.0/0"], "allowOut": ["b.test"]}}, {"*": False, "b.test": True}),
        ({"network": {"allowOut": ["0.0.0.0/0"]}}, {"*": False, "a.test": True}),
    ],
)
def test_network_options_become_rules_under_the_configs_denials(admin, native, fields, rules):
    sandbox = native.attach(admin.create(**fields).sandbox)
    assert sandbox.info().network_rules == rules
    assert admin.api("PUT", f"/sandboxes/{sandbox.id}/network", {"denyOut": ["0.0.0.0/0"]}).status == 204
    assert sandbox.info().network_rules == {}
    sandbox.stop()


@pytest.mark.parametrize(
    ("method", "target", "body", "status", "named"),
    [
        ("POST", "/sandboxes", b"{", 400, "JSON"),
        ("POST", "/sandboxes", {}, 400, "templateID"),
        ("POST", "/sandboxes", {"templateID": BUSYBOX, "novel": 1}, 400, "novel"),
        ("POST", "/sandboxes", {"templateID": BUSYBOX, "timeout": "1"}, 400, "timeout"),
        ("POST", "/sandboxes", {"templateID": BUSYBOX, "envVars": {"A": ["secret"]}}, 400, "envVars"),
        (
            "POST",
            "/sandboxes",
            {"templateID": BUSYBOX, "network": {"egressProxy": {"a": 1}}},
            400,
            "egressProxy",
        ),
        pytest.param("POST", "/sandboxes", bytes(17 * MIB), 400, "16 MiB", id="too large"),
        ("POST", "/sandboxes/ID/pause", {"memory": False}, 400, "memory=false"),
        ("POST", "/sandboxes/ID/fork", {"count": 0}, 400, "count"),
        ("GET", "/sandboxes/%00%2F..", None, 404, "does not exist"),
        ("GET", "/v2/sandboxes?limit=101", None, 400, "limit"),
        ("GET", "/v2/sandboxes?state=gone", None, 400, "state"),
        ("GET", "/v2/sandboxes?startedAfter=2026-01-01T00:00:00", None, 400, "startedAfter"),
        ("GET", "/v2/sandboxes?nextToken=x", None, 400, "nextToken"),
        ("GET", "/v2/sandboxes?metadata=%25zz", None, 400, "metadata"),
        ("GET", "/v2/sandboxes?novel=1", None, 400, "novel"),
        ("POST", "/v3/templates", {}, 501, "POST /v3/templates"),
        ("GET", "/files?path=/f&signature=v1_0", None, 400, "signed URLs"),
        ("GET", "/files?path=/f", None, 400, "E2b-Sandbox-Id"),
    ],
)
def test_bad_requests_are_refused_by_name(box, method, target, body, status, named):
    reply = box.api(method, target.replace("ID", box.sandbox), body)
    assert (reply.status, reply.json()["code"]) == (status, status)
    assert named in reply.json()["message"]
    assert "secret" not in reply.json()["message"]


@pytest.mark.parametrize(
    ("message", "headers", "named"),
    [
        (b"", {}, "no message"),
        (b"\0\0\0", {}, "ends within"),
        (envelope({})[:-1], {}, "ends within"),
        (b"\0\xff\xff\xff\xff", {}, "16 MiB"),
        (envelope({}, flags=1), {}, "compressed"),
        (envelope(b"[]"), {}, "JSON object"),
        ({"process": {"cmd": "/none"}}, {}, "/none"),
        (script("true", novel=1), {}, "novel"),
        (script("true", pty={"size": {"rows": 70000, "cols": 1}}), {}, "rows"),
        (script("true"), {"Connect_Timeout_Ms": "-1"}, "Connect-Timeout-Ms"),
        (script("true"), {"Authorization": "Basic !"}, "Authorization"),
        (script("true"), {"E2b_Sandbox_Port": "80"}, "E2b-Sandbox-Port"),
    ],
)
def test_a_bad_start_is_an_error_and_no_exit_code(box, message, headers, named):
    (last,) = box.start(message, **headers)
    assert last["error"]["code"] == "invalid_argument"
    assert named in last["error"]["message"]


@pytest.mark.parametrize(
    ("body", "content_type", "coding", "named"),
    [
        (gzip.compress(bytes(MIB))[:-1], BYTES, "gzip", "cut short"),
        (b"this is not gzip", BYTES, "gzip", "not valid gzip"),
        (b"x", BYTES, "br", "br"),
        (b"x", "text/plain", "", "text/plain"),
        (b"x", "multipart/form-data", "", "boundary"),
        (
            b'--b\r\nContent-Disposition: a; name="file"\r\n\r\n' + bytes(99),
            "multipart/form-data; boundary=b",
            "",
            "ends",
        ),
    ],
    ids=range(6),
)
def test_a_bad_upload_leaves_no_file(box, body, content_type, coding, named):
    reply = box.envd("POST", "/files?path=/bad", body, content_type, Content_Encoding=coding)
    assert (reply.status, named in reply.json()["message"]) == (400, True), reply
    eventually(lambda: box.envd("GET", "/files?path=/bad").status == 404)


def test_gzip_may_have_several_members(box):
    body = gzip.compress(bytes(3 * MIB)) + gzip.compress(b"") + gzip.compress(b"end")
    assert box.envd("POST", "/files?path=/f", body, BYTES, Content_Encoding="gzip").status == 200
    assert box.envd("GET", "/files?path=/f").body == bytes(3 * MIB) + b"end"


def test_a_quiet_command_has_pings_and_can_be_signalled_by_its_tag(box, threads):
    running = threads.submit(
        box.start, script("sleep 1.5; touch /late; sleep 600", tag="t"), Keepalive_Ping_Interval=1
    )
    eventually(lambda: box.envd("GET", "/files?path=/late").status == 200)
    message = {"process": {"tag": "t"}, "signal": "SIGNAL_SIGTERM"}
    assert box.envd("POST", "/process.Process/SendSignal", message).status == 200
    start, *pings, end, last = running.result()
    assert (list(start["event"]), pings[0], last) == (["start"], {"event": {"keepalive": {}}}, {})
    assert end["event"]["end"]["status"] == "signal: terminated"


def test_a_streamed_watch_ends_with_its_time_or_its_client(box):
    method = "/filesystem.Filesystem/WatchDir"
    start, last = box.stream(method, {"path": "/bin"}, Connect_Timeout_Ms=100)
    assert (start, last["error"]["code"]) == ({"start": {}}, "deadline_exceeded")
    headers = {"E2b-Sandbox-Id": box.sandbox, "Content-Type": STREAM}
    for _ in range(70):  # More than a sandbox may have.
        with box.node.connect() as connection:
            connection.sendall(raw_request("POST", method, envelope({"path": "/bin"}), **headers))
            assert b'{"start":{}}' in connection.recv(4096)


def test_a_log_of_commands_and_files_can_be_replayed(admin, native, tmp_path):
    sandbox = admin.create()
    sandbox.start(script("sleep 0.2; echo x > /made"))
    assert (
        sandbox.envd("POST", "/filesystem.Filesystem/Move", {"source": "/made", "destination": "/d/f"}).status
        == 200
    )
    assert sandbox.envd("GET", "/files?path=/d/f").body == b"x\n"
    (tmp_path / "log").write_text(native.attach(sandbox.sandbox).log())
    result = admin.node.cli("replay", tmp_path / "log")
    assert result.returncode == 0, result


def test_a_platforms_fault_is_neither_an_exit_code_nor_a_timeout(admin, native, threads):
    sandbox = admin.create()
    running = threads.submit(sandbox.start, script("touch /began; sleep 600"))
    eventually(lambda: sandbox.envd("GET", "/files?path=/began").status == 200)
    os.kill(agent_pid_of(native.attach(sandbox.sandbox)), signal.SIGKILL)
    for messages in (running.result(), sandbox.start(script("true"))):
        assert not any("end" in message.get("event", {}) for message in messages)
        assert messages[-1]["error"]["code"] == "internal"
        assert messages[-1]["error"]["message"].startswith("dsec failed (sandbox_lost)")
    assert sandbox.api("DELETE", f"/sandboxes/{sandbox.sandbox}").status == 404
