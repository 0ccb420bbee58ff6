"""`dsec shell`, `-t`, `-d`, `ps` and `attach`, on real terminals."""

import json
import random
import re
import signal
from subprocess import PIPE

import pytest

from console import PATIENCE, on_terminal, running
from support import BUSYBOX, DEBIAN, MIB, eventually, sleepers

DETACH = "\x10\x11"


def processes(node, sandbox):
    return json.loads(node.cli("ps", "--json", sandbox.id).stdout)


def detached(node, sandbox, *words):
    result = node.cli("exec", "-d", sandbox.id, *words)
    assert result.returncode == 0, result
    return result.stdout.decode().strip()


def test_a_shell_gets_its_context_and_gives_its_exit_code(node, shared_sandbox):
    flags = ["-u", "nobody", "-w", "/tmp", "-e", "A=b"]
    with on_terminal(node.env | {"TERM": "vt220"}, "shell", *flags, shared_sandbox.id) as console:
        console.type("echo $(id -un) $PWD $A $TERM $(stty size) $(tty | cut -c-8)\r")
        console.expect("nobody /tmp b vt220 30 100 /dev/pts\r\n")
        console.type("exit 7\r")
        assert console.wait() == 7


def test_ctrl_c_reaches_the_job_and_ctrl_d_ends_the_shell(node, create):
    with on_terminal(node.env, "shell", create(BUSYBOX).id) as console:
        console.type("sh -c 'echo $((1+1))go; exec sleep 600'\r")
        console.expect("2go")
        console.type("\x03")
        console.expect("#")
        console.type("echo code $?\r")
        console.expect("code 130")
        console.expect("#")
        console.type("\x04")
        assert console.wait() == 0


def test_the_size_follows_the_window(node, shared_sandbox):
    script = 'stty size; until [ "$(stty size)" = "50 132" ]; do sleep 0.05; done'
    with on_terminal(node.env, "exec", "-t", shared_sandbox.id, "sh", "-c", script) as console:
        console.expect("30 100")
        console.resize(50, 132)
        assert console.wait() == 0


def test_a_terminal_of_no_size_gets_the_default(node, shared_sandbox):
    with on_terminal(
        node.env, "exec", "-itu", "root", shared_sandbox.id, "stty", "size", size=(0, 0)
    ) as console:
        console.expect("24 80")
        assert console.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_restores_the_terminal_and_kills_the_shell(node, sandbox, number):
    with on_terminal(node.env, "shell", sandbox.id) as console:
        console.type("sleep 600 & echo $((1+1))go\r")
        console.expect("2go")
        console.process.send_signal(number)
        assert console.wait() == -number
    assert sandbox.run_shell("pgrep -x sleep").exit_code == 1


def test_a_stopped_sandbox_restores_the_terminal(node, sandbox):
    with on_terminal(node.env, "shell", sandbox.id) as console:
        console.type("\r")
        console.expect("#")
        sandbox.stop()
        console.expect("[sandbox_stopped]")
        assert console.wait() == 125


@pytest.mark.parametrize("image", [DEBIAN, BUSYBOX])
def test_a_shell_reads_piped_commands(node, create, image):
    result = node.cli("shell", create(image).id, input=b"cd /dev\npwd\necho e >&2\nexit 3\n")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"/dev\n", b"e\n")


def test_run_with_a_terminal_stops_its_sandbox(node, client, unique):
    with on_terminal(
        node.env, "run", "-it", "--job", unique, BUSYBOX, "sh", "-c", "read a; exit $a"
    ) as console:
        console.type("5\r")
        assert console.wait() == 5
    assert client.list(job=unique) == []


def test_a_terminal_between_pipes(node, shared_sandbox):
    result = node.cli("exec", "-t", shared_sandbox.id, "sh", "-c", "test -t 0 && wc -l >&2", input=b"a\nb\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"a\r\nb\r\n2\r\n", b"")


@pytest.mark.parametrize("flag", ["-t", "-d"])
def test_a_program_that_is_missing(node, shared_sandbox, flag):
    result = node.cli("exec", flag, shared_sandbox.id, "no-such-program")
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (127, b"", 1)


def test_detaching_and_coming_back(node, sandbox):
    with on_terminal(node.env, "shell", sandbox.id) as console:
        console.type("kept=$((6*7)); echo early$kept\r")
        console.expect("early42")
        console.type(DETACH)
        console.expect("come back with `dsec ")
        words = console.expect("`").split()
        assert console.wait() == 0

    with on_terminal(node.env, *words, "--detach-keys", "ctrl-],q", size=(40, 90)) as console:
        console.expect("early42")
        console.type('until [ "$(stty size)" = "40 90" ]; do sleep 0.05; done; echo late$kept\r')
        console.expect("late42")
        console.type("\x1dq")
        assert console.wait() == 0

    with on_terminal(node.env, *words, "--tail", "0") as console:
        console.type("echo last$kept; exit 4\r")
        assert "early" not in console.expect("last42")
        assert console.wait() == 4


def test_what_is_typed_just_before_detaching_arrives(node, sandbox):
    with on_terminal(node.env, "shell", sandbox.id) as console:
        console.type("touch /typed\r" + DETACH)
        assert console.wait() == 0
    eventually(lambda: sandbox.run_shell("test -e /typed").exit_code == 0)


def test_ps_shows_commands_as_text(node, sandbox):
    ended = detached(node, sandbox, "sh", "-c", "exit 3")
    live = detached(node, sandbox, "-t", "sh", "-c", "sleep 600 # \x1b]0;x\x07\nb")
    eventually(lambda: processes(node, sandbox)[0]["exit"])
    assert node.cli("ps", "-q", sandbox.id).stdout.decode().split() == [ended, live]
    table = node.cli("ps", sandbox.id).stdout.decode()
    assert re.fullmatch(
        rf"PROCESS .*\n{ended} +spawned +exited \(3\) .*\n{live} .* running .* yes [ -~]*\n", table
    )
    assert "\x1b]0;x" in processes(node, sandbox)[1]["command"]


def test_attach_feeds_a_process_and_leaves_it_running(node, sandbox):
    process = detached(node, sandbox, "sh", "-c", "echo e >&2; cat; exit 6")
    with running(node.env, "attach", sandbox.id, process, stdin=PIPE) as first:
        first.stdin.write(b"one\n")
        first.stdin.close()
        assert first.stdout.readline() == b"one\n"
        first.send_signal(signal.SIGINT)
        assert first.wait(PATIENCE) == -signal.SIGINT

    data = random.Random(0).randbytes(10 * MIB)
    result = node.cli("attach", "--close-stdin", sandbox.id, process, input=data)
    assert (result.returncode, result.stderr) == (6, b"e\n")
    assert result.stdout == b"one\n" + data
    assert node.cli("attach", "--tail", "5", sandbox.id, process).stdout == data[-5:]


def test_attach_tells_of_dropped_output(node, sandbox):
    process = detached(node, sandbox, "sh", "-c", f"read go; head -c {20 * MIB} /dev/zero")
    assert len(node.cli("attach", sandbox.id, process, input=b"\n").stdout) == 20 * MIB
    result = node.cli("attach", sandbox.id, process)
    assert (result.returncode, len(result.stdout)) == (0, 16 * MIB)
    assert b"4.0 MiB of output were dropped" in result.stderr


def test_attach_to_nothing(node, sandbox):
    assert node.cli("attach", sandbox.id, "nothing").stderr.endswith(b"[process_not_found]\n")


def test_ps_names_a_shell(node, sandbox):
    with sandbox.open_shell(), on_terminal(node.env, "shell", sandbox.id):
        eventually(lambda: len(processes(node, sandbox)) == 2)
        assert node.cli("ps", sandbox.id).stdout.count(b" (shell)\n") == 2


def test_kill_ends_a_process_and_all_that_it_started(node, sandbox):
    process = detached(node, sandbox, "sh", "-c", "trap '' TERM; setsid sleep 600 & sleep 600")
    eventually(lambda: sleepers(sandbox) == 2)
    for _ in range(2):
        node.cli("kill", sandbox.id, process, check=True)
        assert sleepers(sandbox) == 0
    assert node.cli("kill", sandbox.id, "none").stderr.endswith(b"[process_not_found]\n")


def test_kill_sends_a_signal_by_name_or_number(node, sandbox):
    for word, number in (("TERM", 15), ("sigusr1", 10), ("34", 34)):
        process = detached(node, sandbox, "sleep", "600")
        node.cli("kill", sandbox.id, process, "-s", word, check=True)
        assert node.cli("attach", sandbox.id, process).returncode == 128 + number
    for word in ("", "0", "65", "TREM"):
        result = node.cli("kill", "-s", word, sandbox.id, process)
        assert (result.returncode, b"is no signal" in result.stderr) == (125, True)
