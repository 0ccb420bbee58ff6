"""A sandbox's writable disk: its limit, its usage, and whose fault it is when it is full."""

import errno
import subprocess

import pytest

from libdsec import DSecContainerRunArgs, DSecError
from nodes import after_mounting
from support import BUSYBOX, MIB, eventually, fails, sh

FILL = "dd if=/dev/zero of=/full bs=64k count=4000"


def loop_devices_of(sandbox):
    devices = subprocess.check_output(["losetup", "--list", "--output=BACK-FILE"], text=True)
    return [line for line in devices.splitlines() if sandbox.id in line]


@pytest.mark.parametrize("limit", [16, 130])
def test_a_full_disk_stops_at_its_limit_still_answers_and_leaves_its_neighbours_alone(create, limit):
    sandbox, neighbour = create(disk_limit_mb=limit, memory_limit_mb=32), create(BUSYBOX, disk_limit_mb=limit)
    result = sandbox.run_shell(FILL)
    assert (result.outcome, result.exit_code, "No space left" in result.stderr) == ("exited", 1, True)
    assert sandbox.stat("/full").size == pytest.approx(limit * MIB, rel=0.02)
    assert sandbox.info().usage.disk_bytes == pytest.approx(limit * MIB, rel=0.02)
    assert sandbox.info().disk_limit_mb == limit
    assert len(sh(sandbox, "head -c 5M /dev/zero")) == 5 * MIB
    with fails("file_error", fault="sandbox", errno=errno.ENOSPC):
        sandbox.write_file("/more", bytes(MIB))
    sh(neighbour, "dd if=/dev/zero of=/f bs=1M count=15")
    sh(sandbox, "rm /full")
    sandbox.write_file("/more", bytes(MIB))


def test_small_files_can_use_the_whole_limit(create):
    sandbox = create(BUSYBOX, disk_limit_mb=16)
    sh(sandbox, "mkdir /d && cd /d && for n in $(seq 3900); do echo > $n || exit; done")


@pytest.mark.short
def test_an_upload_that_could_never_fit_is_the_requests_fault(create, tmp_path):
    sandbox = create(BUSYBOX, disk_limit_mb=16)
    sh(sandbox, "true")
    (tmp_path / "large").write_bytes(b"x" * 20 * MIB)
    for source in (tmp_path / "large", tmp_path):
        with fails("file_error", naming="disk_limit_mb", errno=errno.ENOSPC):
            sandbox.upload(source, "/new")
        assert "new" not in [entry.name for entry in sandbox.list_dir("/") if entry.type == "file"]


@pytest.mark.containers_only("its /dev/shm is larger")
def test_so_is_a_tree_of_too_many_files_or_one_too_large_for_dev_shm(create, tmp_path):
    sandbox = create(BUSYBOX, disk_limit_mb=16, memory_limit_mb=16)
    sh(sandbox, "true")
    for number in range(5000):
        (tmp_path / str(number)).touch()
    with fails("file_error", naming="disk_limit_mb", errno=errno.ENOSPC):
        sandbox.upload(tmp_path, "/new")
    with fails("file_error", naming="memory_limit_mb", errno=errno.ENOSPC):
        sandbox.write_file("/dev/shm/f", bytes(10 * MIB))


def test_a_limited_disk_behaves_like_any_other(create):
    sandbox = create(disk_limit_mb=64)
    script = """
        set -e; useradd u; cp /bin/true /t; chown u /t; chmod 4711 /t; ln /t /l; rm /etc/debian_version
        python3 -c 'import os; os.rename("/usr/share/doc", "/d"); os.setxattr("/t", "user.a", b"b")'
        su u -c /l; test -d /d/bash; test ! -e /etc/debian_version; stat -c '%U %a %h' /l
    """
    assert sh(sandbox, script) == "u 4711 2\n"


@pytest.mark.containers_only("it looks at loop devices")
def test_it_takes_only_what_is_written_survives_a_restart_and_leaves_nothing(own_node):
    with own_node.client() as client:
        older = client.run_container(DSecContainerRunArgs(BUSYBOX, disk_limit_mb=16))
        sh(older, "echo kept > /f")
        own_node.restart()
        huge = client.run_container(DSecContainerRunArgs(BUSYBOX, disk_limit_mb=100_000))
        assert (own_node.data_view / "sandboxes" / huge.id / "disk.ext4").stat().st_blocks * 512 < 2 * MIB
        assert "No space left" in older.run_shell(FILL).stderr
        assert (older.read_file("/f"), older.info().usage.disk_bytes > 15 * MIB) == (b"kept\n", True)
        for sandbox in (older, huge):
            assert len(loop_devices_of(sandbox)) == 1
            sandbox.stop()
            eventually(lambda: not loop_devices_of(sandbox))  # noqa: B023


@pytest.mark.containers_only("no template fits on that disk")
def test_writes_that_the_nodes_full_disk_loses_are_the_platforms_fault(new_node, tmp_path):
    subprocess.run(["mke2fs", "-qt", "ext4", tmp_path / "small", "48M"], check=True)
    node = new_node(start=False)
    node.data_dir.mkdir()
    node.wrapper = after_mounting("-o", "loop", tmp_path / "small", node.data_dir)
    node.start().import_busybox()
    with node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, disk_limit_mb=512, memory_limit_mb=16))
        with fails("sandbox_lost", fault="platform", naming="the node's disk"):
            sandbox.run_shell("dd if=/dev/zero of=/f bs=1M count=100")
        eventually(lambda: sandbox.info().state == "failed")
        assert sh(client.run_container(DSecContainerRunArgs(BUSYBOX)), "echo room > /f; cat /f") == "room\n"


@pytest.mark.containers_only("every guest needs that")
def test_without_mke2fs_a_limit_is_refused_and_nothing_else(new_node):
    node = new_node(wrapper=after_mounting("-t", "tmpfs", "none", "/usr/sbin"))
    node.import_busybox()
    with node.client() as client:
        with pytest.raises(DSecError, match="e2fsprogs") as caught:
            client.run_container(DSecContainerRunArgs(BUSYBOX, disk_limit_mb=16))
        assert caught.value.code == "missing_feature"
        sh(client.run_container(DSecContainerRunArgs(BUSYBOX)), "true")


@pytest.mark.containers_only("a guest's disk is counted by its file system")
def test_usage_without_a_limit_counts_blocks_once_and_follows_no_link(client, create, unique):
    sandbox = create(BUSYBOX, job=unique)
    sh(
        sandbox,
        "mkdir -p /a/b; head -c 3145728 /dev/zero > /a/b/f; ln /a/b/f /g; truncate -s 1G /s; ln -s /usr /u",
    )
    used = sandbox.info().usage.disk_bytes
    assert 3 * MIB <= used < 3.1 * MIB
    assert client.list(job=unique)[0].usage.disk_bytes == used
    sh(sandbox, "for n in $(seq 200); do mkdir d; cd d; done")
    assert sandbox.info().usage.disk_bytes is None
