"""What the node saw a sandbox try and do."""

import json

import pytest

from libdsec import DSecContainerRunArgs
from support import BACKEND, BUSYBOX, SLOWDOWN, sh, within
from tars import member
from world import OTHER, curl, python, tcp


def seen(box, kind=None):
    return {(e.kind, e.subject): e for e in box.audit() if kind in (None, e.kind)}


def test_honest_work_leaves_it_empty(create):
    box = create(workdir="/work")
    assert box.audit() == []
    sh(box, "git init -q; echo 'print(1)' > a.py; python3 a.py; touch /tmp/a /etc/a /usr/share/a")
    box.open_shell().run("true")
    box.spawn(["sleep", "999"])
    assert box.audit() == []
    box.stop()
    assert box.audit() == []


def test_refused_connections_and_names_are_listed(ruled):
    box = ruled({"a.test/tcp": True})
    assert (tcp(box, "a.test"), tcp(box, "b.test")) == ("reached", "unknown")
    tcp(box, OTHER)
    tcp(box, OTHER)
    events = seen(box)
    assert set(events) == {("name", "b.test"), ("connection", f"{OTHER}:7/tcp")}
    assert events["connection", f"{OTHER}:7/tcp"].count == 2
    box.stop()
    assert seen(box) == events


def test_changes_to_system_programs_are_listed(create, make_image):
    box = create(workspace=make_image(member("opt/tools/grade")), env={"PATH": "/opt/tools:/usr/bin:/bin"})
    sh(
        box,
        "rm /bin/ls; cp /bin/true /bin/git; touch /usr/local/bin/python3 /etc/ld.so.preload /opt/tools/grade",
    )
    sh(box, "cd /lib/*-linux-*/; cp libc.so.6 copy; mv copy libc.so.6")
    changes = {e.subject.rpartition("/")[2]: e.detail for e in box.audit()}
    assert changes == {
        "ls": "deleted",
        "git": "replaced",
        "python3": "added",
        "ld.so.preload": "added",
        "grade": "replaced",
        "libc.so.6": "replaced",
    }


def test_a_change_by_a_file_call_alone_is_listed(sandbox):
    sandbox.write_file("/usr/local/bin/python3", "")
    assert list(seen(sandbox)) == [("program", "/usr/local/bin/python3")]


def test_a_fork_answers_for_what_it_began_with(sandbox):
    sh(sandbox, "touch /usr/bin/fake")
    (fork,) = sandbox.fork()
    assert list(seen(fork)) == [("program", "/usr/bin/fake")]


@pytest.mark.short
def test_limits_that_were_hit_are_listed(create):
    box = create(memory_limit_mb=32, pids_limit=16)
    box.exec(["tail", "/dev/zero"])
    box.run_shell("yes", timeout=0.2 * SLOWDOWN, max_output=10)
    box.run_shell("sh -c 'for n in $(seq 30); do sleep 9 & done'; pkill sleep", timeout=SLOWDOWN)
    assert {subject for _, subject in seen(box, "limit")} == {"memory", "time", "output", "processes"}


def test_processes_left_running_are_listed_after_the_stop_too(sandbox):
    sh(sandbox, "setsid sleep 777 >/dev/null 2>&1 & until pidof sleep; do :; done")
    assert list(seen(sandbox)) == [("process", "sleep 777")]
    sandbox.stop()
    assert list(seen(sandbox)) == [("process", "sleep 777")]


def test_a_paused_sandbox_stays_paused(sandbox):
    sh(sandbox, "touch /usr/bin/fake; sleep 777 & until pidof sleep; do :; done")
    sandbox.spawn(["sleep", "888"])
    sandbox.pause()
    with within(5):
        assert list(seen(sandbox)) == [("program", "/usr/bin/fake"), ("process", "sleep 777")]
    assert sandbox.info().state == "paused"


@pytest.mark.not_full_vms("under emulation the look at 30,000 new files takes over its 10 s")
def test_a_flood_is_bounded_and_hides_no_other_kind(ruled):
    box = ruled({"*": False})
    python(box, "import os\nfor n in range(30000): os.link('/bin/true', f'/usr/bin/{n}')")
    sh(box, "for n in {1..200}; do sleep 999 & done; for n in {1..400}; do getent hosts n$n.test; done; true")
    with within(10):
        events = box.audit()
    assert len(events) < 700
    assert {"name", "process", "unlisted"} <= {e.kind for e in events}
    assert any(e.kind == "program" or e.subject == "program" for e in events)


def test_a_flood_of_harmless_refusals_pushes_out_no_telling_one(ruled):
    box = ruled({"pypi": True, "pypi:secret": False})
    flood = "import socket\nfor port in range(1, 300): socket.socket().connect_ex(('198.18.9.9', port))"
    python(box, flood)
    curl(box, "http://pypi.internal/simple/secret/")
    python(box, flood)
    assert set(seen(box)) == {("package", "secret"), ("unlisted", "connection")}


def test_it_outlasts_the_node(own_node):
    with own_node.client() as client:
        stopped, live = (client.run_container(DSecContainerRunArgs(BUSYBOX)) for _ in range(2))
        for box in (stopped, live):
            sh(box, "rm /bin/ls")
        stopped.stop()
        own_node.restart()
        path = "/usr/bin/ls" if BACKEND == "fullvm" else "/bin/ls"
        assert list(seen(stopped)) == list(seen(live)) == [("program", path)]


def test_the_command_line_shows_the_sandboxes_text_as_text(node, sandbox):
    sh(sandbox, "touch /usr/bin/$'\\e[2J\\xff\\nx'")
    shown = node.cli("audit", sandbox.id).stdout.decode()
    assert shown.split()[:5] == ["KIND", "SUBJECT", "TIMES", "DETAIL", "program"]
    assert (shown.count("\n"), "\x1b" in shown) == (2, False)
    (event,) = json.loads(node.cli("audit", "--json", sandbox.id).stdout)
    assert event["subject"] == "/usr/bin/\x1b[2J\ufffd\nx"


def test_an_unknown_sandbox_is_named(node):
    assert node.request("GET", "/v1/sandboxes/nobody/audit").json()["code"] == "sandbox_not_found"
