"""What each release stored, started or was used for goes on working with today's node."""

import os
import subprocess
import sys

import pytest

from support import BUSYBOX, MIB, REPO, fails, sh
from tars import busybox_members, tar_of

pytestmark = pytest.mark.long

RELEASES = ["adcd26c", "389f6fc", "d474f31", "02d1206", "76ef691", "d0370f9", "e75c902", "a958195", "6c27574"]
RELEASES += ["5396842"]


@pytest.fixture(params=RELEASES)
def release(request):
    """That commit's files, built."""
    commit = request.param
    tree = REPO / "build/released" / commit
    if not (tree / "built").exists():
        archive = subprocess.run(["git", "-C", REPO, "archive", commit], capture_output=True, check=False)
        if archive.returncode != 0:
            pytest.skip(f"this checkout's history lacks {commit}")
        tree.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-xC", tree], input=archive.stdout, check=True)
        subprocess.run(["cmake", "--preset", "release"], cwd=tree, check=True)
        subprocess.run(["cmake", "--build", "build", "--parallel", "2"], cwd=tree, check=True)
        (tree / "built").touch()
    return tree


def with_its_sdk(release, node, program):
    header = "from libdsec import *\nclient = DSecSyncClient()\n"
    env = node.env | {"PYTHONPATH": os.fspath(release / "python")}
    return subprocess.check_output([sys.executable, "-c", header + program], env=env, text=True)


def assert_lacks_level_1(node, old):
    for newer_call in (old.open_shell, old.processes, lambda: old.request(80, "GET", "/")):
        with fails("unsupported", naming="older dsec"):
            newer_call()
    # Its agent can't tell a repeat from a new command.
    repeat = node.request("POST", f"/v1/sandboxes/{old.id}/exec?resume=true", {"id": "c", "command": "rm f"})
    assert (repeat.json()["code"], old.stat("f").size) == ("output_lost", 4)


def test_a_released_nodes_sandboxes_and_images_are_taken_over(release, new_node, tmp_path):
    node = new_node(start=False)
    today, node.program = node.program, release / "build/dsec"
    node.start()
    (tmp_path / "image.tar").write_bytes(tar_of(*busybox_members()))
    start = f"""
client.images.import_({str(tmp_path / "image.tar")!r}, {BUSYBOX!r})
sandbox = client.run_container(DSecContainerRunArgs({BUSYBOX!r}, env={{"A": "1"}}, workdir="/w"))
sandbox.write_file("f", "kept")
print(sandbox.id, sandbox.run_shell("sleep 999 & cat f", stdin="").stdout)
"""
    old_id, text = with_its_sdk(release, node, start).split()
    assert text == "kept"
    node.kill()
    node.program = today

    with node.start().client() as client:
        old = client.attach(old_id)
        assert sh(old, "cat f -; echo $A; pidof sleep | wc -w", stdin=" ") == "kept 1\n1\n"
        assert old.read_file("f") == b"kept"
        assert [entry["operation"] for entry in old.log().entries][-2:] == ["exec", "read_file"]
        used = client.projects.usage().used
        assert (old.info().project, used.sandboxes, used.stored_bytes > 0) == ("/", 1, True)
        if release.name in RELEASES[:2]:
            with fails("unsupported", naming="older dsec"):
                old.pause()
        else:
            assert old.pause().state == "paused"
            assert old.fork()[0].read_file("f") == b"kept"
        if release.name in RELEASES[:3]:
            with fails("unsupported", naming="older dsec"):
                old.set_network_rules({"pypi": True})
        assert (old.set_network_rules({}).network_rules, old.network_refusals()) == ({}, [])
        (tmp_path / "large").write_bytes(bytes(9 * MIB))  # Its agent can't lend a file.
        old.upload(tmp_path / "large", "large")
        assert old.info().usage.disk_bytes > old.stat("large").size == 9 * MIB
        if release.name == RELEASES[0]:
            assert_lacks_level_1(node, old)
        else:
            assert old.open_shell().run("cat f").stdout == "kept"

        new_id, text = with_its_sdk(release, node, start).split()
        assert text == client.attach(new_id).open_shell().run("cat f").stdout == "kept"
