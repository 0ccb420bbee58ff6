"""What a node tells of starts, ends and calls: in a sandbox's info, and in its log."""

import json
import os
import re
import select
import signal
import subprocess

import pytest

from on_demand import DATA, Store
from support import BUSYBOX, DSEC, agent_pid_of, eventually, fails, raw_request, sh
from tenants import start

JSON_LOG = "[logging]\nformat = 'JSON'\nlevel = 'debug'\n"


def events(log, name, **fields):
    lines = [json.loads(line) for line in log[: log.rfind("\n")].splitlines()]
    return [line for line in lines if line.get("event") == name and fields.items() <= line.items()]


def event(node, name, **fields):
    (found,) = eventually(lambda: events(node.log, name, **fields))
    return found


def ask_with_id(node, request_id, method, target, body=None):
    return node.request(method, target, body, {"X-Request-Id": request_id})


@pytest.fixture
def logging_node(new_node):
    node = new_node(config=JSON_LOG + "[capacity]\nmemory_mb = 64", tcp="http")
    node.import_busybox()
    return node


def test_one_id_leads_from_a_request_to_its_start_and_its_end(logging_node):
    node, job = logging_node, 'a "job"\u2028\x9b'
    request = {"container_image": BUSYBOX, "job": job, "env": {"KEY": "hidden-value"}}
    made = ask_with_id(node, "step-7", "POST", "/v1/sandboxes", request).json()
    timing = made["start"]
    assert list(timing["stages"]) == ["checks", "queue", "isolation", "record"]
    assert timing["seconds"] == pytest.approx(sum(timing["stages"].values()))
    assert (timing["request_id"], timing["stage"], timing["hindrance"]) == ("step-7", None, None)
    started = event(node, "sandbox.started", sandbox=made["id"], request_id="step-7", job=job)
    assert started["stages"] == pytest.approx(timing["stages"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", started["time"])
    assert event(node, "request.answered", request_id="step-7")["route"] == "POST /v1/sandboxes"

    node.request(
        "POST", f"/t/{node.token}/v1/sandboxes/{made['id']}/exec", {"command": "echo hidden-command"}
    )
    node.request("DELETE", f"/v1/tokens/{node.token}")
    ask_with_id(node, "step-8", "DELETE", f"/v1/sandboxes/{made['id']}")
    ended = event(node, "sandbox.ended", sandbox=made["id"], reason="requested")
    assert ended["message"] == "a client asked for it: admin, in request step-8"
    assert not re.search(f"hidden|{node.token}|\u2028|\x9b", node.log)
    with node.restart().client() as client:
        assert client.attach(made["id"]).info().start.stages == pytest.approx(timing["stages"])


def test_a_start_that_waits_says_for_what(logging_node, threads):
    with logging_node.client() as client:
        hog = start(client)
        sh(hog, "dd if=/dev/zero of=/dev/shm/f bs=1M count=62")
        # An idle node doesn't measure, and the kernel's count at its last look may have been 2 s old.
        eventually(lambda: sh(hog, "true") == "" and "short of memory" in logging_node.log)
        with fails("overloaded", fault="platform") as caught:
            start(client, timeout=1)
        failed = event(logging_node, "sandbox.start_failed", request_id=caught.value.request_id)
        assert failed["stage"] == max(failed["stages"], key=failed["stages"].get) == "queue"
        assert failed["code"] == "overloaded"
        assert event(logging_node, "sandbox.ended", sandbox=failed["sandbox"])["reason"] == "cancelled"
        given_up = client.attach(failed["sandbox"])
        assert eventually(lambda: given_up.info().ended_at and given_up.info().start).stage == "queue"
        assert event(logging_node, "request.failed", request_id=caught.value.request_id)["level"] == "warning"

        waiting = threads.submit(start, client)
        (queued,) = eventually(lambda: [each for each in client.list() if each.start.stage == "queue"])
        assert "no memory to spare" in queued.start.hindrance
        figures = logging_node.request("GET", "/v1/status").json()["nodes"][0]["figures"]
        assert (figures["queued"], figures["hindrance"]) == (1, queued.start.hindrance)
        assert (figures["starts"], figures["failed_starts"], figures["ends"]["cancelled"]) == (1, 1, 1)
        hog.stop()
        assert waiting.result().info().start.hindrance == queued.start.hindrance


def test_every_kind_of_end_is_logged_once(logging_node):
    node = logging_node
    with node.client() as client:
        idle, lost, unseen = start(client, ttl_running_stop=0.1), start(client), start(client)
        os.kill(agent_pid_of(lost), signal.SIGKILL)
        assert event(node, "sandbox.ended", sandbox=idle.id)["reason"] == "idle"
        assert event(node, "sandbox.ended", sandbox=lost.id, level="warning")["message"] == "its agent died"
        of_job = start(client, job="j")
        ask_with_id(node, "step-9", "POST", "/v1/jobs/j/stop")
        message = event(node, "sandbox.ended", sandbox=of_job.id)["message"]
        assert message == "a client stopped its job: admin, in request step-9"
        agent = os.pidfd_open(agent_pid_of(unseen))
        node.kill()
        signal.pidfd_send_signal(agent, signal.SIGKILL)
        select.select([agent], [], [])
        os.close(agent)
        node.start()
        assert "while the node was down" in event(node, "sandbox.ended", sandbox=unseen.id)["message"]


def test_other_stages_are_named_when_they_are_passed(tmp_path, new_node):
    store = Store(new_node, tmp_path / "store")
    store.node_with_images()
    with store.node().client() as client:
        sandbox = start(client, workspace=DATA, network_rules={"a.test": True}, workdir="/new")
        stages = ["checks", "images", "queue", "isolation", "network", "boot", "record"]
        assert list(sandbox.info().start.stages) == stages
        (fork,) = sandbox.fork(1)
        assert "images" in fork.info().start.stages
        assert fork.info().start.request_id not in (None, sandbox.info().start.request_id)


@pytest.mark.parametrize("given", ["", "two words", "x" * 65, 'a"b'])
def test_an_id_that_is_not_plain_is_replaced(node, given):
    with node.connect() as connection:
        connection.sendall(f"GET /nowhere HTTP/1.1\r\nX-Request-Id: {given}\r\n\r\n".encode())
        assert re.search(rb"\r\nX-Request-Id: [0-9a-f]{16}\r\n", connection.recv(4096))


def test_as_text_an_event_is_one_line_of_pairs(node, client):
    sandbox = start(client, job="two words")
    sandbox.stop()
    eventually(
        lambda: f' info sandbox.ended sandbox={sandbox.id} project=/ job="two words" reason=' in node.log
    )
    assert re.search(rf"sandbox\.started sandbox={sandbox.id} .* stages\.isolation=\d", node.log)
    assert "request.answered" not in node.log


def test_a_log_that_nobody_reads_holds_no_call_up(new_node, tmp_path):
    os.mkfifo(pipe := tmp_path / "log")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    node = new_node(config=JSON_LOG, wrapper=["sh", "-c", f'exec "$@" 2>{pipe}', "sh"])
    try:
        with node.connect() as connection, connection.makefile("rb") as replies:
            for _ in range(50):
                connection.sendall(raw_request("GET", "/v1/whoami") * 100)
                for _ in range(100):
                    next(line for line in replies if line.startswith(b"{"))
        assert re.search(
            rb"^dsec_dropped_log_lines_total\S+ [1-9]", node.request("GET", "/metrics").body, re.M
        )
        node.import_busybox()
        with node.client() as client:
            lost = start(client)
            os.kill(agent_pid_of(lost), signal.SIGKILL)
            eventually(lambda: lost.info().state == "failed")
        node.terminate()
        assert b'"level":"warning","event":"sandbox.ended"' in os.read(reader, 1 << 20)
        node.wrapper = []
    finally:
        os.close(reader)


def test_a_wrong_format_is_refused_with_the_right_ones(tmp_path):
    result = subprocess.run(
        [DSEC, "serve", "--data-dir", tmp_path, "--log-format", "xml"], capture_output=True
    )
    assert result.returncode != 0
    assert b"text,json" in result.stderr


def test_a_gateway_passes_the_id_on(cluster):
    (gateway, *_) = cluster.gateways
    headers = {"X-Request-Id": "through-a-gateway"}
    made = gateway.request(
        "POST", "/v1/sandboxes", cluster.token, {"container_image": BUSYBOX}, headers
    ).json()
    assert made["start"]["request_id"] == "through-a-gateway"
    with cluster.client() as client:
        with fails("file_error") as caught:
            client.attach(made["id"]).read_file("/missing")
        assert re.fullmatch("[0-9a-f]{16}", caught.value.request_id)
