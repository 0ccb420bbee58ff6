"""The `dsec` program's keys, logs, replays and jobs."""

import json
import re
from contextlib import closing

import pytest

from console import running
from cutting_proxy import CuttingProxy
from support import BUSYBOX, MIB, eventually


def out(node, *arguments, status=0, **options):
    result = node.cli(*arguments, **options)
    assert result.returncode == status, result.stderr
    return result.stdout.decode()


def refusal(node, *arguments, **options):
    result = node.cli(*arguments, **options)
    assert (result.returncode, result.stdout) == (125, b"")
    return result.stderr.decode()


def rollout(name, command="true", **fields):
    sandbox = {"container_image": BUSYBOX, "workdir": "/work"}
    return {"name": name, "sandbox": sandbox, "run": {"command": command}} | fields


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


def as_on_windows(text):
    return b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")


@pytest.fixture
def cutting(node):
    """A proxy that cuts the answers once, after 1 MiB; and the environment that uses it."""
    with closing(CuttingProxy(node.address("http"))) as proxy:
        passed = []

        def allowance(data, upward):
            passed.append(0 if upward else len(data))
            return 0 if sum(passed) > MIB and not proxy.cuts else len(data)

        proxy.allowance = allowance
        yield proxy, node.env | {"DSEC_ENDPOINT": f"http://127.0.0.1:{proxy.port}", "DSEC_TOKEN": node.token}


def test_a_key_runs_once(node, client, unique, cutting):
    id = out(node, "create", BUSYBOX, "--key", unique).strip()
    assert out(node, "create", BUSYBOX, "--key", unique).strip() == id
    script = "echo run >> /count; cat; seq 400000; exit 3"
    expected = "in\n" + "".join(f"{n}\n" for n in range(1, 400001))
    proxy, env = cutting
    assert (
        out(node, "exec", "--key", "k", id, "sh", "-c", script, input=b"in\n", env=env, status=3) == expected
    )
    assert proxy.cuts == 1
    assert client.attach(id).exec(["sh", "-c", script], stdin="in\n", key="k").stdout == expected
    assert out(node, "exec", id, "cat", "/count") == "run\n"
    assert len({out(node, "exec", "-d", "--key", "d", id, "cat") for _ in range(2)}) == 1

    assert "[invalid_argument]" in refusal(node, "exec", "--key", "k", id, "true")
    assert "--tty" in refusal(node, "exec", "--key", "t", "-t", id, "true")
    with open("/dev/zero", "rb") as zeros:
        assert "stdin is larger than 32 MiB" in refusal(node, "exec", "--key", "z", id, "cat", stdin=zeros)


def test_a_log_that_is_cut_off_is_an_error(node, create, cutting):
    sandbox = create(BUSYBOX)
    for _ in range(3):
        sandbox.run_shell("seq 100000")
    assert out(node, "log", sandbox.id) == sandbox.log()
    assert sandbox.log().startswith(out(node, "log", sandbox.id, env=cutting[1], status=125))


def test_a_log_is_replayed(node, unique, tmp_path):
    id = out(node, "create", BUSYBOX, "--job", unique, "-e", "WORD=one").strip()
    # Each awaits the end of its stdin, or the log might lack that.
    out(node, "exec", id, "sh", "-c", r"cat; printf 'same\n\033[2J\302\233%s\n' $WORD")
    out(node, "exec", id, "sh", "-c", "cat; test $WORD = one")
    out(node, "stop", id)
    log = out(node, "log", id)
    assert log.isascii()
    (path := tmp_path / "log").write_bytes(as_on_windows(log.encode()))

    assert out(node, "replay", path, "-e", "WORD=one").startswith("no difference in ")
    shown = out(node, "replay", "-", "-e", "WORD=two", "--all", input=b"\n" + log.encode(), status=1)
    assert shown.splitlines()[:-1] == [
        "line 3, exec: stdout differs at offset 11",
        r'  expected  "\u001b[2J\u009bone\n"',
        r'  actual    "\u001b[2J\u009btwo\n"',
        "line 4, exec: exit_code differs",
        "  expected  0",
        "  actual    1",
    ]
    used = re.search(r"2 differences in (\S+): 2 replayed, 2 passed over", shown)[1]
    assert json.loads(out(node, "inspect", used))["state"] == "stopped"

    kept = json.loads(out(node, "replay", path, "-e", "WORD=two", "--keep", "--json", status=1))
    assert [each["number"] for each in kept["differences"]] == [2]
    assert json.loads(out(node, "inspect", kept["sandbox"]))["job"] is None
    out(node, "replay", path, "--sandbox", kept["sandbox"], status=1)
    assert kept["sandbox"] in out(node, "ls", "-q")

    assert "give -e for 'WORD'" in refusal(node, "replay", path)
    for text, message in [
        (b"", "stdin holds no log"),
        (log.encode("utf-16"), "stdin:1: the line is not UTF-8"),
        (log.partition("\n")[2].encode(), "does not begin with a creation"),
        (lines({"operation": "create", "arguments": {"forked_from": id}}), "is of a fork"),
        (log.encode() + b"{", "line 5 of the log"),
    ]:
        assert message in refusal(node, "replay", "-", "-e", "WORD=one", input=text)


def test_rollouts_from_submission_to_acknowledgement(node, job):
    given = lines(
        rollout("good", verify={"command": "true"}),
        rollout("bad", verify={"command": "false"}),
        rollout("broken\x1b", sandbox={"container_image": BUSYBOX, "init_user": "nobody-has-this-name"}),
        rollout("[good,bad]", "sleep 600"),
    )
    with running(node.env, "job", "results", job.name, "--follow", "--json") as follower:
        assert out(node, "job", "submit", job.name, "-", input=as_on_windows(given)).count("queued") == 4
        names = {json.loads(follower.stdout.readline())["name"] for _ in range(3)}
    assert names == {"good", "bad", "broken\x1b"}
    eventually(lambda: out(node, "job", "rollouts", job.name, "-q") == "[good,bad]\n")
    assert job.name in out(node, "job", "ls", "-q").split()
    assert json.loads(out(node, "job", "inspect", job.name))["results"] == 3
    assert len(json.loads(out(node, "job", "results", job.name, "--json"))) == 3

    assert "or give --all" in refusal(node, "job", "cancel", job.name)
    assert out(node, "job", "cancel", job.name, "[good,bad]") == "[good,bad]\n"
    table = out(node, "job", "results", job.name, "--wait").splitlines()
    assert {tuple(row.split()[:3]) for row in table[1:]} == {
        ("good", "completed", "1"),
        ("bad", "completed", "0"),
        (r"broken\u001b", "failed", "-"),
        ("[good,bad]", "cancelled", "-"),
    }
    assert out(node, "job", "trajectory", job.name, "good") == job.trajectory("good")
    out(node, "job", "ack", job.name, "[good,bad]", "broken\x1b", "good")
    assert out(node, "job", "results", job.name, "-q") == "bad\n"
    assert "[not_found]" in refusal(node, "job", "trajectory", job.name, "good")


def test_submissions_go_in_batches_and_errors_name_the_line(node, job):
    def refused(text):
        return refusal(node, "job", "submit", job.name, "-", input=text)

    first = lines(rollout("first"))
    assert "stdin holds no rollouts" in refused(b"\n")
    assert "stdin:3: each line must be one JSON object" in refused(first + b"\n{")
    assert "stdin:2: a rollout needs a name" in refused(first + b"{}")
    assert "stdin:2: the rollout 'x': unknown field" in refused(first + lines(rollout("x", colour=1)))
    assert "stdin:1: the line is larger than 8 MiB" in refused(lines(rollout("x", "x" * 8 * MIB)))
    assert job.rollouts() == []

    # One name is one rollout however often it is given, which keeps this quick.
    waiting = rollout("waiting", "sleep 600")
    message = refused(lines(*[waiting] * 1024, rollout("x", colour=1)))
    assert "the 1024 rollouts before line 1025 are submitted" in message
    assert "stdin:1025: " in message
    padded = lines(waiting).replace(b"{", b"{" + b" " * 3 * MIB, 1)
    assert out(node, "job", "submit", job.name, "-", "-q", input=padded * 3) == "waiting\n" * 3

    for change, is_paused in [("pause", True), ("resume", False)]:
        out(node, "job", change, job.name)
        assert job.info().paused == is_paused
    assert out(node, "job", "cancel", job.name, "--all") == "waiting\n"
    out(node, "job", "stop", job.name)
