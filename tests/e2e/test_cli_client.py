"""The `dsec` program where no healthy node is: wrong calls, wrong endpoints, and hostile answers."""

import json
import os
import re
import signal
import socket
import subprocess
import threading

import pytest

from stand_in import SANDBOX, StandIn, answer, frame
from support import DSEC, SLOWDOWN, eventually
from tars import directory, member, symlink, tar_of


def dsec(*arguments, wrapper=(), **options):
    options = {"stdin": subprocess.DEVNULL, "timeout": 60 * SLOWDOWN} | options
    return subprocess.run([*wrapper, DSEC, *arguments], capture_output=True, text=True, **options)


def failure(*arguments, **options):
    result = dsec(*arguments, **options)
    assert (result.returncode, result.stdout) == (125, ""), result
    assert re.fullmatch(r"dsec: [ -~]+ \[\w+\]\n", result.stderr), result
    return result.stderr


@pytest.fixture(params=["unix", "tcp"])
def server(request, monkeypatch):
    server = StandIn(tcp=request.param == "tcp").start()
    monkeypatch.setenv("DSEC_ENDPOINT", server.endpoint)
    yield server
    server.close()


def test_version_and_help():
    assert re.fullmatch(r"dsec \d+\.\d+\.\d+\n", dsec("--version").stdout)
    assert "doctor" in dsec("--help").stdout
    assert "--at" in dsec("image", "import", "--help").stdout
    assert "--toolkit" in dsec("run", "--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "dsec --help"),
        (["frobnicate"], "frobnicate"),
        (["image"], "dsec image --help"),
        (["exec", "id"], "COMMAND is required"),
        (["image", "pull"], "IMAGE or --file"),
        (["image", "pull", "--jobs=0", "a"], "--jobs"),
        (["run", "--", "true"], "IMAGE is required"),
        (["run", "--privileged", "base", "true"], "--privileged"),
        (["run", "-t", "--max-output=1", "base", "sh"], "excludes"),
        (["shell", "--detach-keys", "ctrl-pq", "id"], "ctrl-pq"),
        (["attach", "id", ""], "empty"),
        (["attach", "--tail=-1", "id", "process"], "--tail"),
        *((["forward", "id", ports], "[LOCAL:]PORT") for ports in ("0", "65536", "1:2:3", "http", ":80")),
        (["run", "-m", "512", "base", "true"], "512m"),
        (["run", "--cpus", "nan", "base", "true"], "--cpus"),
        (["run", "--ttl", "", "base", "true"], "--ttl"),
        (["create", "base", "true"], "true"),
        (["image", "import", "--disk", "/", "name"], "a disk is one file"),
        (["stop"], "--job"),
        (["stop", "id", "--job", "job"], "--job"),
        (["stop", ""], "empty"),
        (["stop", "--job", ""], "empty"),
        (["cp", "a", "b"], "ID:PATH"),
        (["cp", "a:/f", "b:/f"], "ID:PATH"),
        (["\x1b[2J"], "\\u001b[2J"),
    ],
)
def test_a_wrong_call_is_refused_before_any_node_is_asked(words, message):
    assert message in failure(*words)


def test_no_node():
    assert "dsec serve" in failure("ls")


def test_no_permission(tmp_path, monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("setpriv needs root")
    monkeypatch.setenv("DSEC_ENDPOINT", f"unix://{tmp_path}/s")
    with socket.create_server(f"{tmp_path}/s", family=socket.AF_UNIX):
        (tmp_path / "s").chmod(0)
        wrapper = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]
        assert "the group 'dsec'" in failure("ls", wrapper=wrapper)


def test_an_endpoint_of_another_kind(monkeypatch):
    monkeypatch.setenv("DSEC_ENDPOINT", "ssh://127.0.0.1:1")
    assert "[unsupported]" in failure("ls")


def test_another_kind_of_server(server):
    server.handle = lambda call: answer(b"<h1>Not Found</h1>", "text/html", 404)
    assert "check DSEC_ENDPOINT" in failure("ls")


def test_the_token_is_passed_on(server, monkeypatch):
    monkeypatch.setenv("DSEC_TOKEN", "secret\r\n")
    server.handle = lambda call: answer({"images": []})
    assert dsec("image", "ls", "--json").stdout == "[]\n"
    assert server.calls[0].headers["Authorization"] == "Bearer secret"


def test_no_text_reaches_the_terminal_as_escapes(server):
    text = "a\x1b]0;title\x07\x9b2J\nb"
    sandbox = SANDBOX | {"container_image": text, "job": text, "labels": {text: text}, "created_at": 1}
    server.handle = lambda call: answer({"sandboxes": [sandbox]})
    assert re.fullmatch(r"([ -~]+\n){2}", dsec("ls").stdout)
    listing = dsec("ls", "--json").stdout
    assert re.fullmatch(r"[ -~\n]+", listing)
    assert json.loads(listing) == [sandbox]

    server.handle = lambda call: answer({"code": "from_a_newer_node", "message": text}, status=400)
    assert "from_a_newer_node: a" in failure("ls")


def test_an_early_answer_is_shown_though_the_upload_broke(server):
    def refuse(call):
        call.connection.sendall(answer({"code": "disk_full", "message": "no room"}, status=507))

    server.handle = refuse
    with open("/dev/zero", "rb") as endless:
        assert "no room [disk_full]" in failure("image", "import", "-", "name", stdin=endless)


def but_for_health(handle):
    return lambda call: answer({"status": "ok"}) if call.target == "/healthz" else handle(call)


def test_a_cut_stream_is_never_the_commands_success(server):
    lost = answer({"code": "output_lost", "message": "a gap"}, status=409)
    server.handle = but_for_health(
        lambda call: call.connection.sendall(lost if "?" in call.target else answer(frame(1, b"out")))
    )
    result = dsec("exec", "s", "true")
    assert (result.returncode, result.stdout) == (125, "out")
    assert any("resume=true&stdout_offset=3&" in call.target for call in server.calls)


def test_a_signal_ends_the_wait_for_a_creation(server):
    hung_up = threading.Event()

    def never_answer(call):
        if call.target == "/v1/images/base":
            return answer({})
        call.reader.read()
        return hung_up.set()

    server.handle = but_for_health(never_answer)
    with subprocess.Popen([DSEC, "run", "base", "true"], stdin=subprocess.DEVNULL) as process:
        eventually(lambda: any(call.method == "POST" for call in server.calls))
        process.terminate()
        assert process.wait(30 * SLOWDOWN) == -signal.SIGTERM
    assert hung_up.wait(30 * SLOWDOWN)


@pytest.mark.parametrize(
    "members",
    [
        [member("neighbour", b"evil")],
        [member("asked", b"ok"), member("neighbour", b"evil")],
        [directory("./"), member("../neighbour", b"evil")],
        [directory("./"), symlink("up", ".."), member("up/neighbour", b"evil")],
        [symlink("asked", "neighbour"), member("asked", b"evil")],
    ],
)
def test_cp_touches_nothing_but_what_was_asked_for(server, tmp_path, members):
    (tmp_path / "neighbour").write_text("mine")
    server.handle = lambda call: answer(frame(1, tar_of(*members)) + frame(3, {}))
    assert dsec("cp", "s:/asked", tmp_path).returncode in (0, 125)
    assert len(server.calls) == 1
    assert (tmp_path / "neighbour").read_text() == "mine"
    assert set(os.listdir(tmp_path)) <= {"neighbour", "asked"}
