"""Whose fault it is, where the images, the sandbox and the host could each be the cause."""

import errno
import subprocess

import pytest

from libdsec import DSecContainerRunArgs
from nodes import after_mounting
from support import BUSYBOX, MIB, eventually, fails, sh, within
from tars import member

# Sleeps in the kernel with the lock of its stdout, which the agent reads.
HOLD_PIPE = "python3 -c 'import os, socket; a, b = socket.socketpair(); os.splice(a.fileno(), 1, 1)'"


@pytest.mark.containers_only("such a guest counts as hung")
def test_a_command_that_holds_up_the_agent_is_killed_and_the_sandbox_goes_on(sandbox):
    with within(20):
        result = sandbox.run_shell(f"{HOLD_PIPE} & until grep -q unix_stream /proc/$!/wchan; do :; done")
        assert result.outcome == "exited"
        assert sh(sandbox, "pgrep -c python || true") == "0\n"


def test_a_sandbox_that_holds_up_its_agent_can_be_stopped(sandbox):
    with within(20):
        assert sandbox.run_shell(HOLD_PIPE, timeout=1).exit_code == 137
        sh(sandbox, f"(sleep 0.2; {HOLD_PIPE}) &")
        eventually(lambda: sandbox.run_shell("grep -q unix_stream /proc/*/wchan").exit_code == 0)
        assert sandbox.stop().state == "stopped"


def test_a_loader_cut_short_is_the_sandboxes_fault(sandbox):
    sh(sandbox, ": > /x; chmod +x /x; mv /x $(readlink -f /lib*/ld-linux-*.so.?)")
    with fails("no_shell", fault="sandbox"):
        sandbox.run_shell("true")


def test_a_program_that_never_could_run_is_not_the_sandboxes_fault(create, make_image):
    with open("/bin/ls", "rb") as dynamic:
        no_loader = dynamic.read().replace(b"/ld-linux", b"/ld-never")
    programs = {"no-interpreter": b"#!/bin/never\n", "no-line": b"true\n", "no-loader": no_loader}
    tools = [member(name, data, mode=0o755) for name, data in programs.items()]
    sandbox = create(BUSYBOX, toolkits=[make_image(*tools, member("good", b"#!/bin/sh\n"))])
    sh(sandbox, "/good && rm /bin/sh")
    for name in programs:
        with fails("command_not_executable", fault="request"):
            sandbox.exec([f"/{name}"])
    with fails("command_not_executable", fault="sandbox", naming="interpreter"):
        sandbox.exec(["/good"])


def test_a_workdir_that_creation_made_counts_as_having_been_there(create):
    sandbox = create(BUSYBOX, workdir="/made/work", init_user="7")
    sh(sandbox, "chmod 0 .")
    with fails("file_error", fault="sandbox", errno=errno.EACCES):
        sandbox.write_file("f", "")
    with fails("file_error", fault="request", errno=errno.EACCES):
        sandbox.write_file("/made/f", "")
    sh(sandbox, "rm -r /made", user="root")
    with fails("file_error", fault="sandbox"):
        sandbox.list_dir(".")
    with fails("bad_workdir", fault="sandbox"):
        sandbox.run_shell("true", cwd=".")


def test_what_the_caller_set_up_and_the_sandbox_removed_is_the_sandboxes_fault(sandbox):
    sandbox.write_file("/tests/unit/run.sh", "#!/bin/sh", mode=0o755)
    sh(sandbox, "useradd ann")
    sh(sandbox, "true", user="ann")
    sh(sandbox, "rm -r /tests; userdel ann")
    with fails("bad_workdir", fault="sandbox"):
        sandbox.run_shell("true", cwd="/tests/")
    with fails("command_not_found", fault="sandbox"):
        sandbox.exec(["/tests/unit/run.sh"])
    with fails("file_error", fault="sandbox"):
        sandbox.read_file("/tests/unit/run.sh")
    with fails("unknown_user", fault="sandbox"):
        sandbox.run_shell("true", user="ann")
    with fails("file_error", fault="request"):
        sandbox.read_file("/tests/never")


def test_a_command_can_always_empty_a_full_dev_shm(create):
    sandbox = create(memory_limit_mb=16)
    assert "No space left" in sandbox.run_shell("cat /dev/zero > /dev/shm/x").stderr
    with fails("file_error", fault="sandbox", errno=errno.ENOSPC):
        sandbox.write_file("/dev/shm/y", bytes(MIB))
    sh(sandbox, "rm /dev/shm/x")


@pytest.fixture
def node_on_small_disk(new_node, tmp_path):
    subprocess.run(["mkfs.ext4", "-q", "-m", "0", tmp_path / "disk", "48M"], check=True, capture_output=True)
    node = new_node(start=False)
    node.data_dir.mkdir()
    # One namespace holds the disk across the node's restarts.
    holder = subprocess.Popen(
        [*after_mounting("-o", "loop", tmp_path / "disk", node.data_dir), "sh", "-c", "echo; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    with holder:
        holder.stdout.readline()
        node.wrapper = ["nsenter", "--mount", "--target", str(holder.pid)]
        node.start().import_busybox()
        yield node


@pytest.mark.containers_only("no template fits on that disk")
def test_a_write_that_fills_the_disk_is_the_platforms_fault(node_on_small_disk, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/big").write_bytes(b"x" * 64 * MIB)
    with node_on_small_disk.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))
        sh(sandbox, "true")
        for source in ("tree/big", "tree"):
            with fails("disk_full", fault="platform"):
                sandbox.upload(tmp_path / source, f"/{source}")
        assert sh(sandbox, "ls -A /tree") == ""


@pytest.mark.parametrize("end", ["kill", "terminate"])
@pytest.mark.containers_only("no template fits on that disk")
def test_a_node_restarts_on_a_full_disk_and_stops_what_filled_it(node_on_small_disk, end):
    node = node_on_small_disk
    with node.client() as client:
        filler = client.run_container(DSecContainerRunArgs(BUSYBOX))
        filler.run_shell("cat /dev/zero > /a; sync /a; cat /dev/zero > /b")
    getattr(node, end)()
    with node.start().client() as client:
        assert client.attach(filler.id).stop().state == "stopped"
        assert sh(client.run_container(DSecContainerRunArgs(BUSYBOX)), "echo again") == "again\n"
