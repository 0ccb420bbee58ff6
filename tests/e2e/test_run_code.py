"""SandboxFusion's POST /run_code, and tokens in the path."""

import base64
import json

import pytest
import sandbox_fusion
from sandbox_fusion import RunCodeRequest

from libdsec import DSecFnCallArgs
from support import SLOWDOWN, eventually, raw_request, within

# The client uses what Pydantic has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

SPIN = "while :; do :; done"


@pytest.fixture
def endpoint(languages_node, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return f"{languages_node.url}/t/{languages_node.token}"


@pytest.fixture
def run_code(endpoint):
    def run(code, language="python", **fields):
        request = RunCodeRequest(code=code, language=language, **{"compile_timeout": 120} | fields)
        return sandbox_fusion.run_code(request, endpoint, max_attempts=1)

    return run


def test_its_own_client_runs_code_with_files(run_code):
    code = "open('/mnt/b', 'w').write(open('d/a').read() + input()); print('é')"
    reply = run_code(
        code, stdin="!", files={"d/a": base64.b64encode(b"a").decode()}, fetch_files=["/mnt/b", "no"]
    )
    assert (reply.status, reply.message, reply.compile_result) == ("Success", "", None)
    assert reply.files == {"/mnt/b": base64.b64encode(b"a!").decode()}
    run = reply.run_result
    assert (run.status, run.return_code, run.stdout, run.stderr) == ("Finished", 0, "é\n", "")
    assert run.execution_time > 0


async def test_its_async_client_works(endpoint):
    reply = await sandbox_fusion.run_code_async(
        RunCodeRequest(code="console.log(1)", language="nodejs"), endpoint
    )
    assert reply.run_result.stdout == "1\n"


def test_failures_have_its_statuses(run_code):
    def summary(reply):
        steps = (reply.compile_result, reply.run_result)
        return reply.status, *(step and (step.status, step.return_code) for step in steps)

    assert summary(run_code("exit(3)")) == ("Failed", None, ("Finished", 3))
    assert summary(run_code("while 1: 1", run_timeout=0.1)) == ("Failed", None, ("TimeLimitExceeded", None))
    assert summary(run_code("?", "cpp")) == ("Failed", ("Finished", 1), None)
    aborts = "#include <cstdlib>\nint main() { abort(); }"
    assert summary(run_code(aborts, "cpp")) == ("Failed", ("Finished", 0), ("Finished", -6))
    assert summary(run_code(aborts, "cpp", compile_timeout=0.001)) == (
        "Failed",
        ("TimeLimitExceeded", None),
        None,
    )


def post(node, **fields):
    return node.request("POST", "/run_code", {"language": "sh", "code": ""} | fields)


def test_requests_are_read_as_it_reads_them(small_node):
    node = small_node("memory_mb = 200")
    look = "ls; grep -o '[0-9]*' /proc/meminfo | head -1"
    files = {"none": None, "IGNORE_THIS_FILE": "", "wrapped": "YQ\n==\n"}
    for limit, kib in [(-1, 204800), (0, 204800), ("64", 65536)]:
        reply = post(
            node, code=look, stdin=None, files=files, run_timeout="60", memory_limit_MB=limit, other=1
        )
        assert reply.json()["run_result"]["stdout"] == f"main.sh\nwrapped\n{kib}\n"
    for fields, naming in [
        ({"language": "lean"}, "unknown language 'lean'"),
        ({"code": None}, "code"),
        ({"run_timeout": 0}, "run_timeout"),
        ({"files": {"../a": ""}}, "leaves the work directory"),
        ({"files": {"/etc/a": ""}}, "leaves the work directory"),
        ({"fetch_files": ["/a/../b"]}, "leaves the work directory"),
        ({"files": {"a": "*"}}, "base64"),
    ]:
        reply = post(node, **fields)
        assert (reply.status, naming in reply.json()["detail"]) == (422, True), reply
    lacking = post(node, language="python").json()
    assert (lacking["status"], "python3" in lacking["message"]) == ("SandboxError", True)


def test_a_token_in_the_path_opens_any_route_and_is_never_shown(small_node):
    node = small_node(tcp="http")
    assert node.request("GET", f"/t/{node.token}/v1/sandboxes", over="http").json() == {"sandboxes": []}
    for target, status in [
        (f"/t/{node.token}x/v1/ping", 401),
        ("/t//v1/ping", 401),
        ("/v1/ping", 401),
        (f"/t/{node.token}/nothing", 404),
        (f"/t/{node.token}", 404),
        (f"/t/{node.token}/v1/%zz", 400),
    ]:
        reply = node.request("GET", target, over="http")
        assert (reply.status, node.token.encode() in reply.body) == (status, False), target
    assert node.token not in node.log


def test_a_call_that_would_be_late_gets_504_and_one_whose_client_left_is_dropped(small_node, threads):
    node = small_node("cores = 1", tcp="http")
    with node.client() as client:
        threads.submit(client.run_fncall, DSecFnCallArgs(language="sh", code=SPIN, timeout=600))
        eventually(lambda: client.fncall_info().running)
        with node.connect("http") as connection:
            body = json.dumps({"language": "sh", "code": "", "compile_timeout": 600}).encode()
            connection.sendall(raw_request("POST", f"/t/{node.token}/run_code", body))
            eventually(lambda: client.fncall_info().queued)
        eventually(lambda: client.fncall_info().abandoned == 1)
        # verl would hang up after 40.1 s, and the program may take 30 of them.
        with within(10.1 if SLOWDOWN == 1 else 20):
            reply = post(node, compile_timeout=0.1, run_timeout=30)
        info = client.fncall_info()
        assert (reply.status, info.late, info.queued, info.completed) == (504, 1, 0, 0)
