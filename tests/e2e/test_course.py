"""A sandbox's main process, deadline and notes."""

import time

import pytest

from support import BUSYBOX, eventually, sh, sleepers


def create(node, client, **fields):
    reply = node.request("POST", "/v1/sandboxes", {"container_image": BUSYBOX} | fields)
    assert reply.status == 201, reply
    return client.attach(reply.json()["id"])


def call(node, sandbox, method, path, body=None):
    reply = node.request(method, f"/v1/sandboxes/{sandbox.id}/{path}", body)
    return reply.json() if reply.body else None


def test_one_main_process_runs_at_a_time_and_takes_the_rest_with_it(node, client):
    sandbox = create(node, client)
    assert call(node, sandbox, "POST", "main", {"argv": ["none"]})["code"] == "command_not_found"
    assert sandbox.info().main["error"]["code"] == "command_not_found"
    sh(sandbox, "setsid sleep 991 >/dev/null 2>&1 &")
    shell = sandbox.open_shell()
    shell.run("sleep 992 &")
    assert call(node, sandbox, "POST", "main", {"command": "read x; exit 3"})["main"]["run"] == 2
    assert call(node, sandbox, "POST", "main", {"command": "true"})["code"] == "process_exists"
    assert call(node, sandbox, "GET", "main?until=ended&run=2&timeout=0.1")["main"]["ended_at"] is None
    call(node, sandbox, "POST", "processes/main-2/stdin", b"\n")
    assert call(node, sandbox, "GET", "main?until=ended&run=2")["main"]["exit"]["exit_code"] == 3
    assert sleepers(sandbox) == 0


def test_a_main_process_that_only_sleeps_leaves_its_sandbox_idle(node, client):
    sandbox = create(node, client, ttl_running_stop=0.5)
    call(node, sandbox, "POST", "main", {"argv": ["sleep", "999"]})
    assert call(node, sandbox, "GET", "main?until=gone")["end_reason"] == "idle"


def test_a_deadline_stops_a_busy_sandbox_or_pauses_it(node, client):
    stopping, pausing, spared = (create(node, client, lifetime=600) for _ in range(3))
    stopping.spawn("while :; do sleep 0.01; done")
    assert call(node, spared, "PUT", "deadline", {})["deadline"] is None
    call(node, stopping, "PUT", "deadline", {"lifetime": 0.2})
    call(node, pausing, "PUT", "deadline", {"lifetime": 0.2, "at_deadline": "pause"})
    eventually(lambda: stopping.info().end_reason == "expired")
    eventually(lambda: (pausing.info().state, pausing.info().deadline) == ("paused", None))
    assert (sh(pausing, "echo on"), spared.info().state) == ("on\n", "running")


def test_a_deadline_stands_still_in_a_pause(node, client):
    sandbox = create(node, client)
    sandbox.pause()
    first = call(node, sandbox, "PUT", "deadline", {"lifetime": 0.5})["deadline"]
    time.sleep(0.7)
    assert sandbox.resume().deadline >= first + 0.69
    eventually(lambda: sandbox.info().end_reason == "expired")


def test_notes_have_bounds(node, client):
    sandbox = create(node, client, notes={"a": "1"})
    assert call(node, sandbox, "PUT", "notes/b", {"text": "x" * (256 << 10)})["code"] == "limit_exceeded"
    for name in "cde":
        call(node, sandbox, "PUT", f"notes/{name}", {"text": name * (2 << 20), "passing": True})
    assert [next(iter(call(node, sandbox, "GET", f"notes/{name}"))) for name in "cde"] == [
        "code",
        "text",
        "text",
    ]
    assert (sandbox.info().notes, sandbox.fork()[0].info().notes) == ({"a": "1"}, {})


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_all_three_outlast_the_daemon(own_node, end):
    with own_node.client() as client:
        sandbox = create(own_node, client, notes={"a": "1"}, lifetime=600)
        sh(sandbox, "sleep 999 >/dev/null 2>&1 &")
        before = call(own_node, sandbox, "POST", "main", {"command": "sleep 0.3; exit 3"})
        getattr(own_node, end)()
        time.sleep(0.3)
        own_node.start()
        after = call(own_node, sandbox, "GET", "main?until=ended")
        assert (after["main"]["exit"]["exit_code"], after["notes"], sleepers(sandbox)) == (3, {"a": "1"}, 0)
        assert after["deadline"] == pytest.approx(before["deadline"], abs=0.01)


def test_with_a_grace_a_command_waits_for_its_pipes(node, client):
    sandbox = create(node, client, output_grace=60)
    result = sandbox.run_shell("(sleep 0.6; echo late) & echo early; exit 3", timeout=0.3)
    assert (result.stdout, result.outcome, result.exit_code) == ("early\nlate\n", "exited", 3)
    process = sandbox.spawn("sleep 999 & echo up")
    assert next(process.stream()).data == b"up\n"
    process.kill()
    assert sleepers(sandbox) == 0
