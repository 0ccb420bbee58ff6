"""The `dsec` program, against a real node."""

import hashlib
import json
import os
import pty
import random
import re
import signal
import stat
import subprocess
import tarfile
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from subprocess import PIPE

import pytest

from console import PATIENCE, running
from support import BUSYBOX, DEBIAN, MIB, eventually, sh
from tars import member, tar_of


@pytest.fixture
def dsec(node):
    """Gives the stdout of a call that must succeed in silence."""

    def call(*arguments, **options):
        result = node.cli(*arguments, **options)
        assert (result.returncode, result.stderr) == (0, b""), result
        return result.stdout.decode()

    return call


@pytest.fixture
def refused(node):
    """Gives the message of a call that must fail with this error code."""

    def call(code, *arguments, status=125, **options):
        result = node.cli(*arguments, **options)
        assert result.returncode == status, result
        assert result.stderr.endswith(f" [{code}]\n".encode()), result
        return result.stderr.decode()

    return call


@pytest.fixture
def started(node):
    return partial(running, node.env)


@contextmanager
def terminal():
    with os.fdopen((ends := pty.openpty())[0], "r+b", 0) as keyboard, os.fdopen(ends[1], "r+b", 0) as device:
        yield keyboard, device


def test_serve_and_doctor_get_their_arguments_untouched(node):
    assert b"--data-dir" in node.cli("serve", "--help").stdout


def test_run_passes_streams_and_exit_code_then_stops(node, client, unique):
    script = "cat; printf 'e\\377' >&2; exit 7"
    result = node.cli("run", DEBIAN, "--job", unique, "--", "sh", "-c", script, input=b"in\0\xff")
    assert (result.returncode, result.stdout, result.stderr) == (7, b"in\0\xff", b"e\xff")
    assert [info.state for info in client.list(job=unique, all=True)] == ["stopped"]


@pytest.mark.parametrize(
    "words",
    [
        ["-e", "A=1", BUSYBOX, "echo"],
        [BUSYBOX, "--env=A=1", "--rm", "echo"],
        ["-eA=1", "-i", BUSYBOX, "--", "echo"],
    ],
)
def test_the_commands_own_flags_are_not_taken(dsec, words):
    assert dsec("run", *words, "--help", "--", "-t", "", "[a,b]") == "--help -- -t  [a,b]\n"


def test_every_flag_of_create_arrives(dsec, node, make_image, unique):
    workspace, first, second = (make_image(member("who", who)) for who in (b"w", b"1", b"2"))
    flags = f"""--workspace {workspace} --toolkit {first} --toolkit {second} --backend container -m 0.5g
        --disk-limit 1g --cpus 1.5 --pids-limit 099 -u nobody -w /tmp -e A=x=y -e PASSED -e UNSET
        --job {unique} -l k=v,w --label bare --ttl 600 --create-timeout 60"""
    sandbox_id = dsec("create", *flags.split(), DEBIAN, env=node.env | {"PASSED": "on"}).strip()

    info = json.loads(dsec("inspect", sandbox_id))
    expected = {
        "memory_limit_mb": 512,
        "disk_limit_mb": 1024,
        "cpu_cores_limit": 1.5,
        "pids_limit": 99,
        "ttl_running_stop": 600,
    }
    expected |= {"id": sandbox_id, "job": unique, "labels": {"k": "v,w", "bare": ""}}
    assert {key: info[key] for key in expected} == expected
    show = ["sh", "-c", 'echo $(id -un) $PWD $A $PASSED ${UNSET-unset} "$(cat /who)"']
    assert dsec("exec", sandbox_id, *show) == "nobody /tmp x=y on unset 2\n"
    assert dsec("exec", "-u", "root", "-w", "/", "-e", "A=z", sandbox_id, *show) == "root / z on unset 2\n"


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (125, "image_not_found", ["no-such-image", "true"]),
        (125, "unsupported", [BUSYBOX, "--backend", "mainframe", "true"]),
        (125, "invalid_argument", [BUSYBOX, "--cpus", "0", "true"]),
        (125, "unknown_user", [BUSYBOX, "-u", "stranger", "true"]),
        (126, "command_not_executable", [DEBIAN, "/etc/passwd"]),
        (127, "command_not_found", [BUSYBOX, "no-such-program"]),
    ],
)
def test_what_run_could_not_do(refused, client, unique, status, code, words):
    refused(code, "run", "--job", unique, *words, status=status)
    assert client.list(job=unique) == []


def test_a_timeout_and_cut_output_are_explained(node, shared_sandbox):
    script = "echo 123456; sleep 600"
    result = node.cli("exec", "--timeout=1", "--max-output=3", shared_sandbox.id, "sh", "-c", script)
    assert (result.returncode, result.stdout) == (137, b"123")
    assert re.search(rb"timed out\n.*--max-output", result.stderr)


def test_much_data_flows_both_ways_at_once(node, shared_sandbox):
    data = random.Random(0).randbytes(64 * MIB)
    result = node.cli("exec", shared_sandbox.id, "cat", input=data)
    assert result.returncode == 0
    assert hashlib.sha256(result.stdout).digest() == hashlib.sha256(data).digest()


def test_a_dialogue_ends_while_stdin_is_open(started, shared_sandbox):
    script = "read a; echo got $a; read b; exit $b"
    with started("exec", shared_sandbox.id, "sh", "-c", script, stdin=PIPE) as process:
        process.stdin.write(b"one\n")
        assert process.stdout.readline() == b"got one\n"
        process.stdin.write(b"3\n")
        assert process.wait(PATIENCE) == 3


def test_endless_input_that_is_not_read(node, shared_sandbox):
    with open("/dev/zero", "rb") as zeros:
        assert node.cli("exec", shared_sandbox.id, "sh", "-c", "exit 9", stdin=zeros).returncode == 9


def test_a_terminal_is_read_only_with_i(dsec, shared_sandbox):
    with terminal() as (keyboard, device):
        keyboard.write(b"typed\n")
        assert dsec("exec", shared_sandbox.id, "head", "-n1", stdin=device) == ""
        assert dsec("exec", "-i", shared_sandbox.id, "head", "-n1", stdin=device) == "typed\n"


def test_streams_that_are_closed_from_the_start(started, shared_sandbox):
    wrapper = ["sh", "-c", 'exec "$@" <&- >&-', "sh"]
    with started("exec", shared_sandbox.id, "sh", "-c", "cat; echo a; exit 4", wrapper=wrapper) as process:
        assert process.wait(PATIENCE) == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_sandbox_even_while_stdout_is_full(started, client, unique, number):
    with started("run", "--job", unique, BUSYBOX, "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
        assert process.stderr.read() == b""
    assert client.list(job=unique) == []


def test_nohup_is_respected(started):
    script = "echo ready; read line; echo $line"
    with started("run", BUSYBOX, "sh", "-c", script, wrapper=["nohup"], stdin=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGHUP)
        assert process.communicate(b"alive\n", PATIENCE)[0] == b"alive\n"


def test_a_closed_stdout_stops_the_sandbox(started, client, unique):
    with started("run", "--job", unique, BUSYBOX, "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")
    assert client.list(job=unique) == []


def test_interrupting_exec_kills_only_the_command(started, sandbox):
    with started("exec", sandbox.id, "sh", "-c", "echo ready; exec sleep 600") as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate()
    eventually(lambda: sandbox.run_shell("pgrep -x sleep").exit_code == 1)


def test_a_sandbox_stopped_under_a_command(started, sandbox):
    with started("exec", sandbox.id, "sh", "-c", "echo ready; sleep 600") as process:
        assert process.stdout.readline() == b"ready\n"
        sandbox.stop()
        assert process.wait(PATIENCE) == 125
        assert b"[sandbox_stopped]" in process.stderr.read()


def test_ls_and_stop(dsec, node, unique):
    job = f"{unique}/a b&c"
    ids = [dsec("create", BUSYBOX, "--job", job, "-l", f"n={n} +&").strip() for n in range(3)]
    assert dsec("ls", "-q", "--job", job).split() == ids
    assert [info["id"] for info in json.loads(dsec("ls", "--json", "--job", job, "-l", "n=1 +&"))] == [ids[1]]
    heading, row, *_ = dsec("ls", "--job", job).splitlines()
    assert row.startswith(ids[0])
    assert row[heading.index("STATE") :].startswith("running")

    result = node.cli("stop", "no-such-sandbox", ids[0])
    assert (result.returncode, result.stdout.decode().split()) == (125, ids[:1])
    assert b"[sandbox_not_found]" in result.stderr
    assert dsec("stop", "--job", job).split() == ids[1:]
    assert dsec("ls", "-q", "--job", job) == ""
    assert dsec("ls", "-a", "--job", job).count("stopped (requested)") == 3


def test_a_directory_becomes_an_image_with_its_metadata(dsec, refused, tmp_path, unique):
    name = f"team/{unique}:v1"
    (tmp_path / "f").write_text("text")
    os.chown(tmp_path / "f", 1234, 1234)
    subprocess.run(["setcap", "cap_net_raw+p", tmp_path / "f"], check=True)
    digest = dsec("image", "import", tmp_path, name, "--at", "/opt/x").strip()

    script = "cd /opt/x; cat f; stat -c %u f; getcap f"
    assert dsec("run", DEBIAN, "--workspace", name, "sh", "-c", script) == "text1234\nf cap_net_raw=p\n"
    assert json.loads(dsec("image", "inspect", name))["digest"] == digest
    assert name in [image["name"] for image in json.loads(dsec("image", "ls", "--json"))]
    assert re.search(rf"^{name} +{digest[:19]} ", dsec("image", "ls"), re.MULTILINE)
    assert dsec("image", "rm", name) == f"{name}\n"
    refused("image_not_found", "image", "inspect", name)


def test_a_tar_comes_from_a_file_or_stdin(dsec, tmp_path, unique):
    tar = tar_of(member("f", b"text"))
    (tmp_path / "t.tar.gz").write_bytes(subprocess.check_output(["gzip"], input=tar))
    from_file = dsec("image", "import", tmp_path / "t.tar.gz", unique)
    assert from_file.startswith("sha256:")
    assert dsec("image", "import", "-", unique, input=tar) == from_file


def test_a_bad_import_names_the_cause_and_leaves_nothing(dsec, refused, tmp_path, unique):
    cut = tar_of(member("f", bytes(MIB)))[: MIB // 2]
    refused("invalid_archive", "image", "import", "-", unique, input=cut)
    assert "missing" in refused("file_error", "image", "import", tmp_path / "missing", unique)
    with open("/dev/zero", "rb") as endless:
        refused("invalid_argument", "image", "import", "-", "not a name", stdin=endless)
    assert unique not in dsec("image", "ls")


def test_a_file_that_cannot_be_read_leaves_no_partial_image(dsec, started, tmp_path, unique):
    (tmp_path / "a").write_bytes(bytes(4 * MIB))
    (tmp_path / "b").touch(mode=0)
    wrapper = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    with started("image", "import", tmp_path, unique, wrapper=wrapper) as process:
        assert process.wait(PATIENCE) == 125
        assert re.search(rb"b'?: Permission denied \[file_error\]", process.stderr.read())
    assert unique not in dsec("image", "ls")


def test_progress_shows_on_a_terminal(started, unique):
    tar = tar_of(member("f", bytes(8 * MIB)))
    with (
        terminal() as (screen, device),
        started("image", "import", "-", unique, stdin=PIPE, stderr=device) as process,
    ):
        os.set_blocking(screen.fileno(), False)
        rest = BytesIO(tar)
        eventually(lambda: process.stdin.write(rest.read(512)) and b"Importing" in (screen.read() or b""))
        assert process.communicate(rest.read(), PATIENCE)[0].startswith(b"sha256:")


@pytest.fixture
def tree(tmp_path):
    top = tmp_path / "tree"
    (top / "empty").mkdir(parents=True)
    (top / "script").write_text("#!/bin/sh\n")
    (top / "script").chmod(0o755)
    os.utime(top / "script", (1000, 1000))
    (top / "twin").hardlink_to(top / "script")
    (top / "dangling").symlink_to("nowhere")
    (top / "outside").symlink_to(tmp_path)
    (top / os.fsdecode(b"odd \xff%+&\n")).write_bytes(random.Random(0).randbytes(3 * MIB))
    top.chmod(0o750)
    return top


def describe(top):
    def one(path):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode):
            content = hashlib.sha256(path.read_bytes()).digest()
            return status.st_mode, status.st_nlink, int(status.st_mtime), content
        return status.st_mode, path.is_symlink() and path.readlink()

    return {path.relative_to(top): one(path) for path in [top, *top.iterdir()]}


def test_a_tree_goes_in_and_comes_back_the_same(dsec, sandbox, tree, tmp_path):
    dsec("cp", tree, f"{sandbox.id}:/copy")
    dsec("cp", f"{sandbox.id}:/copy", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(tree)


@pytest.mark.parametrize("inward", [True, False])
@pytest.mark.parametrize(
    ("source", "destination", "lands_at"),
    [
        ("from/f", "to/new", "new"),
        ("from/f", "to/old", "old"),
        ("from/f", "to/dir", "dir/f"),
        ("from/f", "to/link", "dir/f"),
        ("from/f", "to/new/", None),
        ("from/f", "to/new/f", None),
        ("from", "to/new", "new/f"),
        ("from", "to/dir", "dir/from/f"),
        ("from/", "to/dir/", "dir/from/f"),
        ("from/.", "to/dir", "dir/f"),
        ("from", "to/old", None),
        ("missing", "to/new", None),
    ],
)
def test_destinations_are_dockers(node, create, tmp_path, inward, source, destination, lands_at):
    prepare = "mkdir -p from to/dir && echo new > from/f && echo old > to/old && ln -s dir to/link"
    sandbox = create(workdir="/work")
    sh(sandbox, prepare)
    subprocess.run(prepare, shell=True, cwd=tmp_path, check=True)

    paths = (source, f"{sandbox.id}:{destination}") if inward else (f"{sandbox.id}:{source}", destination)
    result = node.cli("cp", *paths, cwd=tmp_path)
    assert result.returncode == (0 if lands_at else 125), result
    find = "grep -rlx new to; true"
    found = (
        sh(sandbox, find) if inward else subprocess.check_output(find, shell=True, cwd=tmp_path, text=True)
    )
    assert found == (f"to/{lands_at}\n" if lands_at else "")


def test_cp_with_tars_and_a_user(dsec, node, refused, sandbox):
    dsec("cp", "-u", "nobody", "-", f"{sandbox.id}:/tmp/new", input=tar_of(member("f", b"text")))
    assert sh(sandbox, "stat -c %U /tmp/new /tmp/new/f") == "nobody\nnobody\n"
    with tarfile.open(fileobj=BytesIO(node.cli("cp", f"{sandbox.id}:/tmp/new", "-").stdout)) as tar:
        assert tar.extractfile("f").read() == b"text"
    refused("file_error", "cp", "-u", "nobody", f"{sandbox.id}:/etc/shadow", "-")


def test_cp_out_drops_setuid_and_spares_special_files(dsec, refused, sandbox, tmp_path):
    sh(sandbox, "install -m 6755 /bin/true /tmp/t")
    dsec("cp", f"{sandbox.id}:/tmp/t", tmp_path)
    assert stat.S_IMODE((tmp_path / "t").stat().st_mode) == 0o755
    os.mkfifo(tmp_path / "fifo")
    refused("file_error", "cp", f"{sandbox.id}:/tmp/t", tmp_path / "fifo")
    assert (tmp_path / "fifo").is_fifo()
