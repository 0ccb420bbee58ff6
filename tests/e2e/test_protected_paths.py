"""Paths that root inside can't change. Each attempt is first shown to work where they are not protected."""

import errno
import json
import re

import pytest

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, DEBIAN, fails, sh
from tars import member, symlink

PROTECTED = ["/task/tests", "/task/config/answer", "/shortcut/key"]
STATE = "set /task/tests/* /task/config/answer /shortcut/key; cat $@; stat -c '%n %a %U %Y' $@"


@pytest.fixture
def task(make_image):
    return make_image(
        member("task/tests/check", b"check\n"),
        member("task/config/answer", b"42\n"),
        member("task/config/free"),
        member("vault/key", b"key\n"),
        symlink("shortcut", "vault"),
    )


@pytest.mark.parametrize(
    "attempt",
    [
        "echo fake > /task/tests/check",
        "touch /task/tests/conftest.py",
        "rm /task/config/answer",
        "chmod 0 /task/config/answer",
        "echo fake > /new; mv /new /task/config/answer",
        "ln /task/config/answer /other && echo fake > /other",
        "mv /task/tests /task/away",
        "mv /task/config /task/away",
        "mv /task /away",
        "mkdir /fake; echo fake > /fake/key; ln -sfn fake /shortcut",
        "echo fake > /vault/key",
        "echo fake > /proc/self/root/task/config/answer",
    ],
)
def test_root_cannot_change_or_move_them(create, task, attempt):
    for paths in ([], PROTECTED):
        box = create(workspace=task, protected_paths=paths)
        before = sh(box, STATE)
        box.run_shell(attempt)
        assert (box.run_shell(STATE).stdout == before) == bool(paths)


@pytest.mark.parametrize(
    "attempt",
    [
        "mount -t tmpfs none /task/tests",
        "umount /task/tests",
        "mount -o remount,rw /task/tests",
        "unshare -Urm true",
    ],
)
def test_root_cannot_mount_over_them(create, task, attempt):
    box = create(BUSYBOX, workspace=task, protected_paths=PROTECTED)
    # A guest has no seccomp filter, and allows no user namespace.
    assert re.search("permi|unshare.*no space", box.run_shell(attempt).stderr.lower())
    assert sh(box, "cat /task/tests/check") == "check\n"


def test_file_calls_are_refused_too(create, task):
    box = create(workspace=task, protected_paths=PROTECTED)
    with fails("file_error", errno=errno.EROFS):
        box.write_file("/task/tests/check", "fake")
    sh(box, "ln -s /task/tests/check /trap")
    with fails("file_error", naming="protected_paths", fault="sandbox"):
        box.write_file("/trap", "fake")
    assert box.read_file("/task/tests/check") == b"check\n"


def test_what_lies_beside_them_is_as_free_as_ever(create, task):
    box = create(workspace=task, protected_paths=PROTECTED)
    rename = 'python3 -c \'import os; os.rename("/tmp/a", "/task/config/free")\''
    assert sh(box, f"echo a > /tmp/a; {rename}; ln /task/config/free /tmp/b; cat /tmp/b") == "a\n"


def test_hidden_paths_have_no_name_inside(create, task):
    search = "find /task /vault -type f | sort; cat /shortcut/key; true"
    assert "key" in sh(create(workspace=task, protected_paths=PROTECTED), search)
    box = create(workspace=task, protected_paths=PROTECTED, hide_protected_paths=True)
    assert sh(box, search) == "/task/config/free\n"
    assert sh(box, "ls /task; grep -c task /proc/self/mountinfo; true") == "config\n0\n"


def test_the_grader_has_the_real_ones_whatever_was_put_in_their_place(create, task):
    box = create(workspace=task, workdir="/task", protected_paths=PROTECTED, hide_protected_paths=True)
    sh(box, "rm -r config; mkdir tests config; echo fake | tee tests/check tests/more config/answer")
    verdict = box.verify("cat tests/* config/answer; touch tests/new")
    assert (verdict.stdout, verdict.exit_code) == ("check\n42\n", 1)


@pytest.mark.parametrize("hidden", [False, True])
def test_forks_are_protected_too(create, task, hidden):
    (fork,) = create(workspace=task, protected_paths=PROTECTED, hide_protected_paths=hidden).fork()
    assert (fork.info().protected_paths, fork.info().hide_protected_paths) == (PROTECTED, hidden)
    assert fork.run_shell("echo fake > /task/tests/check").exit_code == 1
    assert fork.run_shell("cat /task/tests/check").stdout == ("" if hidden else "check\n")


def test_they_hold_through_a_restart_of_the_node(own_node):
    own_node.import_members("task", member("task/a", b"a"), member("task/b"))
    args = DSecContainerRunArgs(
        BUSYBOX, workspace="task", protected_paths=["/task/a"], hide_protected_paths=True
    )
    with own_node.client() as client:
        box = client.run_container(args)
        sh(box, "touch /task/c")
        own_node.restart()
        assert sh(box.fork()[0], "ls /task") == "b\nc\n"
        assert box.verify("cat /task/*", keep=["/task"]).stdout == "a"


def test_the_command_line_protects_and_hides(node, client, task):
    flags = [DEBIAN, "--workspace", task, "--protect", "/vault"]
    assert b"Read-only" in node.cli("run", *flags, "touch", "/vault/key").stderr
    id = node.cli("create", *flags, "--hide-protected").stdout.strip()
    assert json.loads(node.cli("inspect", id).stdout)["hide_protected_paths"]
