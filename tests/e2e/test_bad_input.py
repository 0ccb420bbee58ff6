"""Bad arguments and bad hosts: each gets a typed error that names the cause, and leaves nothing."""

import errno
import random
import shutil
import subprocess
import sys

import pytest

from libdsec import DSecContainerRunArgs, DSecError, DSecSyncClient
from nodes import NodeDidNotStart, after_mounting
from support import BUSYBOX, MIB, eventually, fails, sh
from tars import member

# Runs its arguments with one system call missing, as on an older kernel.
WITHOUT_SYSTEM_CALL = """
import ctypes, errno, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
assert seccomp.seccomp_attr_set(rules, 3, 0) == 0
number = seccomp.seccomp_syscall_resolve_name(sys.argv[1].encode())
assert seccomp.seccomp_rule_add(rules, 0x50000 | errno.ENOSYS, number, 0) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.mark.parametrize(
    ("fields", "code", "naming"),
    [
        ({"container_image": "never:v1"}, "image_not_found", "never:v1"),
        ({"container_image": "sha256:" + "0" * 64}, "image_not_found", "sha256:000"),
        ({"workspace": "never"}, "image_not_found", "never"),
        ({"toolkits": [BUSYBOX, "never"]}, "image_not_found", "never"),
        ({"init_user": "never"}, "unknown_user", "never"),
        ({"init_user": "0:never"}, "unknown_user", "never"),
        ({"workdir": "/bin/busybox"}, "bad_workdir", "/bin/busybox"),
        ({"workdir": "relative"}, "invalid_argument", "workdir"),
        ({"memory_limit_mb": 0}, "invalid_argument", "memory_limit_mb"),
        ({"memory_limit_mb": 2**64}, "invalid_argument", "memory_limit_mb"),
        ({"memory_limit_mb": "512m"}, "invalid_argument", "memory_limit_mb"),
        ({"memory_limit_mb": 100.5}, "invalid_argument", "memory_limit_mb"),
        ({"pids_limit": True}, "invalid_argument", "pids_limit"),
        ({"cpu_cores_limit": -1}, "invalid_argument", "cpu_cores_limit"),
        ({"cpu_cores_limit": float("nan")}, "invalid_argument", "cpu_cores_limit"),
        ({"container_image": None}, "invalid_argument", "container_image"),
        ({"toolkits": BUSYBOX}, "invalid_argument", "toolkits"),
        ({"toolkits": {BUSYBOX}}, "invalid_argument", "toolkits"),
        ({"env": {"N": 1}}, "invalid_argument", "env"),
        ({"env": {"A=B": "c"}}, "invalid_argument", "env"),
        ({"env": {"A": "nul\0"}}, "invalid_argument", "env"),
        ({"labels": ["a=b"]}, "invalid_argument", "labels"),
        ({"labels": {"a": "\ud800"}}, "invalid_argument", "labels"),
        ({"disk_limit_mb": 1}, "invalid_argument", "disk_limit_mb"),
        ({"qos": "urgent"}, "invalid_argument", "qos"),
        ({"network_rules": {"*": 1}}, "invalid_argument", "network_rules['*']"),
        ({"protected_paths": ["/tests"]}, "invalid_argument", "'/tests' is in none"),
        ({"protected_paths": ["etc"]}, "invalid_argument", "protected_paths"),
        ({"protected_paths": "/etc"}, "invalid_argument", "protected_paths"),
        ({"protected_paths": ["/"]}, "invalid_argument", "is the root"),
        ({"protected_paths": ["/proc/1"]}, "invalid_argument", "/proc"),
    ],
    ids=ascii,
)
def test_a_bad_sandbox_is_refused_and_leaves_nothing(node, client, unique, fields, code, naming):
    before = node.sandbox_dirs()
    with fails(code, naming=naming):
        client.run_container(DSecContainerRunArgs(**{"container_image": BUSYBOX, "job": unique} | fields))
    assert client.list(job=unique) == []
    eventually(lambda: node.sandbox_dirs() <= before)


@pytest.mark.parametrize(
    ("arguments", "code", "naming"),
    [
        ({"command": ["ls"]}, "invalid_argument", "command"),
        ({"command": b"ls"}, "invalid_argument", "command"),
        ({"command": "true\0; false"}, "invalid_argument", "command"),
        ({"timeout": 0}, "invalid_argument", "timeout"),
        ({"timeout": "1"}, "invalid_argument", "timeout"),
        ({"timeout": float("inf")}, "invalid_argument", "timeout"),
        ({"max_output": -1}, "invalid_argument", "max_output"),
        ({"stdin": 5}, "invalid_argument", "stdin"),
        ({"env": {"": "x"}}, "invalid_argument", "env"),
        ({"cwd": "/\0"}, "invalid_argument", "cwd"),
        ({"user": 0}, "invalid_argument", "user"),
        ({"key": ""}, "invalid_argument", "key"),
    ],
    ids=ascii,
)
def test_a_bad_command_is_refused_and_does_not_run(shared_sandbox, unique, arguments, code, naming):
    with fails(code, naming=naming):
        shared_sandbox.run_shell(**{"command": f"touch /tmp/{unique}"} | arguments)
    sh(shared_sandbox, f"test ! -e /tmp/{unique}")


def test_other_wrong_values_are_named(client, shared_sandbox, tmp_path):
    for naming, call in [
        ("argv", lambda: shared_sandbox.exec("ls -l")),
        ("argv", lambda: shared_sandbox.exec([])),
        ("argv", lambda: shared_sandbox.exec(["sleep", 1])),
        ("path", lambda: shared_sandbox.read_file(3)),
        ("path", lambda: shared_sandbox.read_file("")),
        ("path", lambda: shared_sandbox.read_file("/etc/passwd\0.txt")),
        ("data", lambda: shared_sandbox.write_file("/tmp/f", None)),
        ("mode", lambda: shared_sandbox.write_file("/tmp/f", "", mode="755")),
        ("mode", lambda: shared_sandbox.write_file("/tmp/f", "", mode=0o100644)),
        ("local", lambda: shared_sandbox.upload(None, "/tmp/f")),
        ("labels", lambda: client.list(labels={"n": 1})),
        ("job", lambda: client.job("").stop()),
        ("DSecContainerRunArgs", lambda: client.run_container({"container_image": BUSYBOX})),
    ]:
        with fails("invalid_argument", naming=naming):
            call()
    (tmp_path / "text").write_text("x")
    with open(tmp_path / "text") as text, fails("invalid_argument", naming="binary"):
        shared_sandbox.run_shell("cat", stdin=text)
    with fails("limit_exceeded"):
        shared_sandbox.exec(["echo", "x" * MIB])


def test_an_unknown_field_is_named(node):
    with pytest.raises(TypeError, match="memory_mb"):
        DSecContainerRunArgs(BUSYBOX, memory_mb=1)
    with pytest.raises(AttributeError, match="memory_mb"):
        DSecContainerRunArgs(BUSYBOX).memory_mb = 1
    error = node.request("POST", "/v1/sandboxes", {"container_image": BUSYBOX, "memory_mb": 1}).json()
    assert error["code"] == "invalid_argument"
    assert "memory_mb" in error["message"]


def test_bad_keys_and_tokens_are_refused_and_not_ignored(node, client):
    with fails("invalid_argument", naming="key"):
        client.run_container(DSecContainerRunArgs(BUSYBOX), key="")
    with DSecSyncClient(node.endpoint, token="secret") as other, fails("unauthenticated", naming="token"):
        other.list()


@pytest.mark.skipif(not shutil.which("mkfs.ext4"), reason="needs mkfs.ext4")
def test_a_full_disk_is_named_and_passes(new_node, tmp_path):
    subprocess.run(["mkfs.ext4", "-q", "-m", "0", tmp_path / "disk", "48M"], check=True, capture_output=True)
    node = new_node(start=False)
    node.data_dir.mkdir()
    node.wrapper = after_mounting("-o", "loop", tmp_path / "disk", node.data_dir)
    node.start().import_busybox()
    args = DSecContainerRunArgs(BUSYBOX)
    with node.client() as client:
        free = shutil.disk_usage(node.data_view).free
        with fails("disk_full", fault="platform"):
            node.import_members("big", member("f", random.Random(6).randbytes(64 * MIB)))
        assert [image.name for image in client.images.list()] == [f"{BUSYBOX}:latest"]
        assert shutil.disk_usage(node.data_view).free > free - MIB

        filler, neighbour = client.run_container(args), client.run_container(args)
        neighbour.write_file("/kept", "kept")
        fill = "cat /dev/zero > /file; sync /file; while mkdir /$((n += 1)); do :; done"
        assert "No space left" in filler.run_shell(fill).stderr
        with fails("disk_full", fault="platform", errno=errno.ENOSPC):
            neighbour.write_file("/more", bytes(8 * MIB))
        with fails("disk_full", fault="platform", naming="code 1"):
            neighbour.run_shell("head -c 8388608 /dev/zero > /more")
        with fails("disk_full", fault="platform"):
            neighbour.spawn("exit 1").wait()
        assert filler.run_shell("exit 3").exit_code == 3
        with fails("disk_full", fault="platform"):
            client.run_container(args)
        assert sh(filler, "echo answers") == "answers\n"
        assert sh(neighbour, "cat /kept") == "kept"
        assert node.sandbox_dirs() == {info.id for info in client.list()} == {filler.id, neighbour.id}

        assert filler.stop().state == "stopped"
        eventually(lambda: shutil.disk_usage(node.data_view).free > free // 2)
        hider = client.run_container(args)
        hide = "exec 3> /f; rm /f; sleep 999 & cat /dev/zero >&3; sync /proc/self/fd/3; cat /dev/zero >&3"
        assert "No space left" in hider.run_shell(hide).stderr
        hider.stop()
        eventually(lambda: shutil.disk_usage(node.data_view).free > free // 2)
        assert sh(client.run_container(args), "echo again") == "again\n"


@pytest.mark.parametrize(
    ("wrapper", "naming"),
    [
        pytest.param(after_mounting("-t", "tmpfs", "none", "/sys/fs/cgroup"), "cgroup", id="cgroups"),
        pytest.param([sys.executable, "-c", WITHOUT_SYSTEM_CALL, "mount_setattr"], "idmap", id="idmaps"),
        pytest.param([sys.executable, "-c", WITHOUT_SYSTEM_CALL, "fsopen"], "mount", id="mount API"),
    ],
)
def test_a_missing_kernel_feature_is_named_at_the_start_or_at_creation(new_node, wrapper, naming):
    node = new_node(start=False, wrapper=wrapper)
    with pytest.raises((NodeDidNotStart, DSecError), match=naming) as caught:  # noqa: PT012
        node.start().import_busybox()
        with node.client() as client:
            client.run_container(DSecContainerRunArgs(BUSYBOX))
    assert "missing_feature" in str(caught.value)
    assert list(node.data_dir.glob("sandboxes/*")) == []
