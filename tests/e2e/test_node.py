"""`dsec serve` as an operator meets it: its start, its end, its restarts and its host."""

import json
import os
import signal
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from leftovers import loop_devices_of
from nodes import NodeDidNotStart, after_mounting
from support import BUSYBOX, DSEC, REPO, agent_pid_of, cgroups_of, eventually, fails, sh
from tenants import start

CGROUP_V2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()


def children_of(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for children in lists for pid in children.read_text().split()]


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_sandboxes_outlive_the_node_and_the_next_one_adopts_them(own_node, end):
    with own_node.client() as client:
        kept = start(client, job="j", env={"A": "1"}, workdir="/w", labels={"k": "v"})
        lost, stopped = start(client), start(client)
        sh(kept, "echo before > f; sleep 1000 > /dev/null 2>&1 &")
        lost_agent = agent_pid_of(lost)
        stopped.stop()
        client.images.remove(BUSYBOX)
    getattr(own_node, end)()
    os.kill(lost_agent, signal.SIGKILL)
    eventually(
        lambda: (
            not any(
                procs.read_text() for group in cgroups_of(lost.id) for procs in group.rglob("cgroup.procs")
            )
        )
    )

    with own_node.start().client() as client:
        assert [(info.id, info.labels) for info in client.list(job="j")] == [(kept.id, {"k": "v"})]
        assert sh(client.attach(kept.id), "cat f; echo $A; pidof sleep | wc -w") == "before\n1\n1\n"
        ends = {info.id: (info.state, info.end_reason) for info in client.list(all=True)}
    assert ends[lost.id] == ("failed", "lost")
    assert ends[stopped.id] == ("stopped", "requested")
    assert own_node.sandbox_dirs() == {kept.id}


def test_a_node_that_ends_fails_the_calls_in_progress_as_its_own_fault(own_node):
    with own_node.client(reconnect_timeout=0.2) as client, ThreadPoolExecutor() as threads:
        sandbox = start(client)
        waiting = threads.submit(sandbox.run_shell, "touch /began; sleep 1000")
        eventually(lambda: sandbox.run_shell("ls /began").exit_code == 0)
        own_node.terminate()
        with fails("unavailable", fault="platform"):
            waiting.result()


def test_a_node_with_no_sandbox_leaves_no_cgroup_socket_or_mount(own_node):
    with own_node.client() as client, start(client) as sandbox:
        roots = {group.parent for group in cgroups_of(sandbox.id)}
    own_node.terminate()
    assert roots
    assert not any(root.exists() for root in roots)
    assert not own_node.socket_path.exists()
    assert str(own_node.data_dir) not in Path("/proc/self/mountinfo").read_text()


def test_the_programs_may_lie_on_a_mount_that_only_the_node_sees(new_node, tmp_path):
    node = new_node(start=False, wrapper=after_mounting("--bind", DSEC.resolve().parent, tmp_path))
    node.program = tmp_path / "dsec"
    node.start().import_busybox()
    with node.client() as client:
        assert sh(start(client), "echo found") == "found\n"


def test_a_spawner_that_dies_is_replaced(own_node):
    with own_node.client() as client:
        earlier = start(client)
        [spawner] = children_of(own_node.process)
        os.kill(spawner, signal.SIGKILL)
        eventually(lambda: Path(f"/proc/{spawner}/stat").read_text().split()[2] == "Z")
        assert sh(start(client), "echo new") == "new\n"
        assert sh(earlier, "echo old") == "old\n"


def test_layers_mount_through_loop_devices_which_go_away(new_node):
    node = new_node(config="[container]\nloop_devices = true\n")
    node.import_busybox()
    with node.client() as client, start(client) as sandbox:
        assert sh(sandbox, "echo mounted") == "mounted\n"
        assert loop_devices_of(node)
    node.terminate()
    eventually(lambda: not loop_devices_of(node))


@pytest.fixture
def small_host():
    """A cgroup of 64 MiB to put a node's sandboxes in, as `cgroup_parent` names it."""
    name = f"dsec-test-{os.getpid()}"
    top = Path("/sys/fs/cgroup")
    if CGROUP_V2:
        (top / "cgroup.subtree_control").write_text("+memory +cpu +pids")
        parent, groups, limit = f"/{name}", [top / name], "memory.max"
    else:
        memberships = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        [own] = [path for _, controllers, path in memberships if controllers == "memory"]
        parent, limit = f"{own.rstrip('/')}/{name}", "memory.limit_in_bytes"
        groups = [top / (controller + parent) for controller in ("memory", "cpu", "pids")]
    made = [path for group in groups for path in (group, *group.parents) if not path.exists()]
    for group in groups:
        group.mkdir(parents=True)
    (groups[0] / limit).write_text(str(64 << 20))
    yield parent
    for path in made:
        path.rmdir()


def test_a_kill_for_the_hosts_lack_of_memory_is_not_the_commands_result(small_host, new_node):
    node = new_node(config=f"cgroup_parent = {json.dumps(small_host)}")
    node.import_busybox()
    with node.client() as client:
        sandbox = start(client, memory_limit_mb=1024)
        assert all(
            small_host in str(group) or group.parts[4] == "cpuacct" for group in cgroups_of(sandbox.id)
        )
        with fails("host_out_of_memory", fault="platform"):
            sandbox.run_shell("exec tail /dev/zero")
        with fails("host_out_of_memory", fault="platform"):
            sandbox.run_shell("tail /dev/zero || exit 2")
        assert sh(sandbox, "echo fine") == "fine\n"


def test_only_root_and_the_dsec_group_may_open_the_socket_and_the_data(node):
    assert node.socket_path.stat().st_mode & stat.S_IRWXO == 0
    assert node.data_dir.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) == 0


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [
        (["--data-dir", "{data}", "--listen", "unix://{new}/s"], "another node is using"),
        (["--data-dir", "{new}/d", "--listen", "{endpoint}"], "another server is listening"),
        (["--data-dir", "{new}/d", "--listen", "unix://{data}/node.db"], "is no socket"),
        (["--data-dir", "{new}/d", "--listen", "unix://{new}/" + "s" * 108], "at most 107 bytes"),
        (["--data-dir", "{data}", "--listen", "{endpoint}", "--listen", "{url}"], "another node is using"),
        (["--data-dir", "{new}/d", "--listen", "{url}"], "another server is listening"),
        (["--data-dir", "{new}/d", "--listen", "http://127.0.0.1"], "needs a port"),
        (["--data-dir", "{new}/d", "--listen", "unix://{new}/s", "--store", "nfs://h/d"], "s3://BUCKET"),
        (["--data-dir", "{data}/node.db", "--listen", "unix://{new}/s"], "Not a directory"),
        (["--data-dir", "{new}/d", "--listen", "unix://{new}/s", "--config", "{new}/none"], "none"),
    ],
)
def test_a_node_that_cannot_start_says_why_and_harms_no_other(node, tmp_path_factory, arguments, naming):
    places = {"data": node.data_dir, "endpoint": node.endpoint, "url": node.url}
    places["new"] = tmp_path_factory.mktemp("n")
    result = node.cli("serve", *(argument.format(**places) for argument in arguments))
    assert result.returncode != 0
    assert naming in result.stderr.decode()
    assert list(places["new"].iterdir()) == []
    assert node.request("GET", "/healthz").status == 200


def test_a_data_directory_of_a_newer_format_is_refused_untouched(own_node):
    def set_format(version):
        with closing(sqlite3.connect(own_node.data_dir / "node.db")) as database:
            database.execute(f"PRAGMA user_version = {version}")

    own_node.terminate()
    set_format(10)
    with pytest.raises(NodeDidNotStart, match=r"format 10.*unreadable_data"):
        own_node.start()
    set_format(9)
    with own_node.start().client() as client:
        assert sh(start(client), "echo whole") == "whole\n"


@pytest.mark.parametrize(
    ("text", "naming"),
    [(None, "No such file"), ("data_dir = '~/d'", "~"), ("tls = {certificate = 'c', key = 'k'}", "PEM key")],
)
def test_a_mistake_in_the_settings_has_an_exit_code_that_stops_restarts(node, tmp_path, text, naming):
    if text:
        (tmp_path / "toml").write_text(text)
    flags = ["--config", tmp_path / "toml", "--data-dir", tmp_path / "d", "--listen", "https://127.0.0.1:0"]
    result = node.cli("serve", *flags)
    assert (result.returncode, naming in result.stderr.decode()) == (78, True)
    assert "\nRestartPreventExitStatus=78\n" in (REPO / "deploy/dsec.service").read_text()
