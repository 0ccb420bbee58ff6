"""The SDK, installed as its users do. It needs `scripts/package`.

DSEC_TEST_PYTHONS names other interpreters to try, with spaces between them.
"""

import os
import shutil
import subprocess
import sys

import pytest

from nodes import Node
from support import BUSYBOX, REPO

PYTHONS = [sys.executable, *os.environ.get("DSEC_TEST_PYTHONS", "").split()]

PROGRAM = f"""
import importlib.resources, sys, libdsec
assert libdsec.__file__.startswith(sys.prefix)
assert importlib.resources.files("libdsec").joinpath("py.typed").is_file()
with libdsec.DSecSyncClient() as client:
    with client.run_container(libdsec.DSecContainerRunArgs({BUSYBOX!r})) as sandbox:
        print(sandbox.run_shell("echo $((6 * 7))").stdout, end="")
"""


@pytest.fixture(scope="module")
def node():
    if os.geteuid() != 0:
        pytest.skip("a node needs root")
    node = Node()
    try:
        node.start().import_busybox()
        yield node
    finally:
        node.close()


def wheel(_scratch):
    [file] = REPO.glob("dist/*.whl")
    assert file.name.endswith("-py3-none-any.whl")
    return file


def git_url(scratch):
    """A repository of the files as they are now, since the checkout may have changes, or no history."""
    repository = scratch / "repository"
    git = ["git", f"--git-dir={repository}", f"--work-tree={REPO}", "-c", "user.name=-", "-c", "user.email=-"]
    subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
    subprocess.run([*git, "add", "--all"], check=True, cwd=REPO)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--message=All"], check=True, cwd=REPO)
    return f"git+file://{repository}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_sdk_installs_with_no_compiler_and_runs_a_command(node, tmp_path, source, python):
    subprocess.run([python, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv/bin"
    (programs / "git").symlink_to(shutil.which("git"))
    bare = {"PATH": str(programs), "CC": "false"}
    options = {"cwd": tmp_path, "env": node.env | bare, "text": True}

    # Not in the node's environment, which has no way to a package index.
    install = [programs / "pip", "install", "--quiet", source(tmp_path)]
    subprocess.run(install, check=True, cwd=tmp_path, env=os.environ | bare)
    assert subprocess.check_output([programs / "python", "-W", "error", "-c", PROGRAM], **options) == "42\n"
