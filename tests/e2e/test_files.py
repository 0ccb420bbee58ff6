"""File calls: single files, trees, and what they refuse."""

import asyncio
import errno
import filecmp
import io
import os
import random
import stat
import tracemalloc

import pytest

from support import BUSYBOX, MIB, eventually, fails, sh, within
from tars import directory, member, symlink


@pytest.fixture
def box(shared_sandbox):
    return shared_sandbox


@pytest.fixture
def place(box, unique):
    """An empty directory in the sandbox that any user may write to."""
    sh(box, f"mkdir -m 1777 /tmp/{unique}")
    yield f"/tmp/{unique}"
    sh(box, f"rm -rf /tmp/{unique}")


def describe(root):
    """Everything about a local tree that a round trip must keep."""
    facts = {}
    for path in root.rglob("*"):
        status = path.lstat()
        content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        links = None if stat.S_ISDIR(status.st_mode) else status.st_nlink
        facts[path.relative_to(root)] = (oct(status.st_mode), status.st_mtime_ns, links, content)
    return facts


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 3 * MIB + 1])
@pytest.mark.parametrize("form", [bytes, io.BytesIO])
def test_bytes_come_back_as_they_went(box, place, size, form):
    data = random.Random(size).randbytes(size)
    box.write_file(f"{place}/f", form(data))
    assert box.read_file(f"{place}/f") == data
    assert box.stat(f"{place}/f").size == size


@pytest.mark.parametrize("name", ["a b+c", "50%25&x=1?#", "-rf", "é\n\t'\"$(id)", "\udcff\udcfe", "n" * 255])
def test_any_name_works(box, place, name, tmp_path):
    box.write_file(f"{place}/{name}", "text")
    assert box.run_shell("printf %s *", cwd=place).stdout_bytes == os.fsencode(name)
    assert box.read_file(os.fsencode(f"{place}/{name}")) == b"text"
    assert [entry.name for entry in box.list_dir(place)] == [os.fsencode(name).decode(errors="replace")]
    box.download(place, tmp_path)
    assert os.listdir(tmp_path) == [name]
    box.upload(tmp_path, f"{place}/again")
    assert box.read_file(f"{place}/again/{name}") == b"text"


def test_new_parents_belong_to_the_user_and_old_ones_keep_their_modes(box, place):
    box.write_file(f"{place}/m/n/f", "x", user="nobody")
    assert sh(box, "stat -c '%U %G %a' . m m/n m/n/f", cwd=place).splitlines() == [
        "root root 1777",
        "nobody nogroup 755",
        "nobody nogroup 755",
        "nobody nogroup 644",
    ]


def test_writing_again_keeps_the_mode_owner_and_other_names(box, place):
    box.write_file(f"{place}/f", "a long first text", user="nobody", mode=0o750)
    sh(box, "ln f hard; ln -s f soft", cwd=place)
    box.write_file(f"{place}/soft", "short", user="nobody")
    box.write_file(f"{place}/f", "end")
    assert sh(box, "stat -c '%U %a' f; cat hard soft", cwd=place) == "nobody 750\nendend"


def test_relative_paths_and_the_user_come_from_the_sandbox(create, tmp_path):
    sandbox = create(workdir="/work", init_user="daemon")
    sandbox.write_file("a/b", "x")
    sandbox.download("a", tmp_path)
    sandbox.upload(tmp_path, "c")
    assert sh(sandbox, "stat -c %U /work/a/b /work/c/b") == "daemon\ndaemon\n"
    assert [entry.name for entry in sandbox.list_dir(".")] == ["a", "c"]


def test_stat_and_list_dir_describe_without_following(box, place):
    sh(box, "mkdir d; mkfifo p; ln -s nowhere l; printf abc > F; chown 12:34 F; chmod 4750 F", cwd=place)
    sh(box, "touch -d @1700000000.5 F", cwd=place)
    entries = box.list_dir(place)
    assert [(entry.name, entry.type, entry.link_target) for entry in entries] == [
        ("F", "file", None),
        ("d", "directory", None),
        ("l", "symlink", "nowhere"),
        ("p", "fifo", None),
    ]
    assert entries == [box.stat(f"{place}/{entry.name}") for entry in entries]
    file = entries[0]
    assert (file.size, file.mode, file.uid, file.gid, file.mtime) == (3, 0o4750, 12, 34, 1700000000.5)
    assert (box.stat("/").type, box.stat("/dev/null").type) == ("directory", "char_device")


def test_errors_carry_the_errno_and_the_path(create, make_image, tmp_path):
    files = [symlink("loop", "loop"), directory("private", mode=0o700), member("file")]
    box = create(workspace=make_image(*files, at="/place"))
    for number, call, name, arguments in [
        (errno.ENOENT, box.read_file, "missing", []),
        (errno.ENOENT, box.stat, "missing", []),
        (errno.ENOENT, box.list_dir, "missing", []),
        (errno.ENOENT, box.download, "missing", [tmp_path / "into"]),
        (errno.EISDIR, box.read_file, "", []),
        (errno.EISDIR, box.write_file, "private", [bytes(8 * MIB)]),
        (errno.ENOTDIR, box.list_dir, "file", []),
        (errno.ENOTDIR, box.write_file, "file/below", ["x"]),
        (errno.ELOOP, box.read_file, "loop", []),
        (errno.ENAMETOOLONG, box.write_file, "n" * 256, ["x"]),
        (errno.EACCES, box.write_file, "file", ["x"]),
        (errno.EACCES, box.write_file, "new", ["x"]),
        (errno.EACCES, box.list_dir, "private", []),
        (errno.EACCES, box.download, "private", [tmp_path / "other"]),
    ]:
        with fails("file_error", errno=number, naming="/place"):
            call(f"/place/{name}", *arguments, user="nobody")
    assert not (tmp_path / "into").exists()
    with fails("unknown_user", naming="never"):
        box.read_file("/etc/passwd", user="never")


@pytest.mark.parametrize(
    ("sabotage", "path"),
    [
        ("rm old; mkfifo old", "old"),
        ("rm old; mkdir old", "old"),
        ("rm old; ln -s old old", "old"),
        ("ln -sf /proc/self/mem old", "old"),
        ("chmod 0 old", "old"),
        ("chmod 0 sub", "sub/new"),
        ("rmdir sub; touch sub", "sub/new"),
        ("mkdir new", "new"),
        ("ln -s /sys/none new", "new"),
    ],
)
def test_a_call_that_the_sandbox_made_fail_is_its_fault(create, make_image, tmp_path, sabotage, path):
    files = [directory("w", uid=7), member("w/old", uid=7), directory("w/sub", uid=7)]
    sandbox = create(BUSYBOX, workspace=make_image(*files), workdir="/w", init_user="7:7")
    sh(sandbox, sabotage)
    with fails("file_error", fault="sandbox"):
        sandbox.write_file(path, "the tests that decide the reward")
    if path == "old":
        with fails("file_error", fault="sandbox"):
            sandbox.read_file(path)
    if "mkfifo" in sabotage:
        with fails("file_error", fault="sandbox"):
            sandbox.download(path, tmp_path / "into")


def test_only_regular_files_are_read_and_written(box, place, tmp_path):
    sh(box, "mkfifo fifo; ln -s /dev/zero zero", cwd=place)
    for path in (f"{place}/fifo", f"{place}/zero"):
        with within(5):
            with fails("file_error"):
                box.read_file(path)
            with fails("file_error", fault="sandbox"):
                box.write_file(path, "x")
            with fails("file_error"):
                box.download(path, tmp_path / "into")


@pytest.mark.parametrize("path", ["/proc/1/environ", "/proc/self/exe", "/proc/self/fd/0", "/proc/self/mem"])
def test_file_calls_do_not_reach_procfs(box, place, path, tmp_path):
    sh(box, f"ln -s {path} link", cwd=place)
    for way, fault_of_a_write in [(path, "request"), (f"{place}/link", "sandbox")]:
        with fails("file_error"):
            box.read_file(way)
        with fails("file_error", fault=fault_of_a_write):
            box.write_file(way, "")
        with fails("file_error"):
            box.download(way, tmp_path / "into")


def test_links_and_dots_stay_inside_the_sandbox(box, place, tmp_path):
    (tmp_path / "host").write_text("host")
    sh(box, f"mkdir -p {tmp_path}; ln -s {tmp_path}/host link", cwd=place)
    box.write_file(f"{place}/link", "sandbox")
    assert box.read_file(f"/../../..{tmp_path}/host") == b"sandbox"
    assert (tmp_path / "host").read_text() == "host"


def test_a_huge_sparse_file_cannot_fill_the_client(box, place, tmp_path):
    sh(box, "truncate -s 8G huge; printf abc > small", cwd=place)
    with fails("limit_exceeded", naming="huge", fault="sandbox"):
        box.read_file(f"{place}/huge", max_size=MIB)
    with fails("limit_exceeded", fault="sandbox"):
        box.download(place, tmp_path, max_size=MIB)
    with fails("limit_exceeded", fault="request"):
        box.read_file("/bin/bash", max_size=1000)
    with fails("limit_exceeded", fault="request"):
        box.download("/usr/bin", tmp_path, max_size=MIB)
    assert box.read_file(f"{place}/small", max_size=3) == b"abc"


@pytest.mark.short
def test_a_tree_goes_in_and_out_as_it_is(box, place, tmp_path):
    tree = tmp_path / "tree"
    (tree / "empty").mkdir(parents=True, mode=0o750)
    (tree / ("long-" * 40) / "é").mkdir(parents=True)
    (tree / "script").write_text("#!/bin/sh\necho ran")
    (tree / "script").chmod(0o755)
    (tree / "twin").hardlink_to(tree / "script")
    (tree / "sealed").mkdir()
    (tree / "sealed/big").write_bytes(random.Random(3).randbytes(2 * MIB + 7))
    (tree / "sealed").chmod(0o555)
    (tree / "dangling").symlink_to("nowhere")
    (tree / "out").symlink_to("/etc")
    (tree / "up").symlink_to("../..")

    box.upload(tree, f"{place}/new/name", user="nobody")
    assert sh(box, "./script; readlink out; ls empty", cwd=f"{place}/new/name") == "ran\n/etc\n"
    assert sh(box, "find new ! -user nobody", cwd=place) == ""
    box.download(f"{place}/new/name", tmp_path / "new/copy")
    assert describe(tmp_path / "new/copy") == describe(tree)


def test_one_file_goes_to_exactly_the_second_path(box, place, tmp_path):
    (tmp_path / "script").write_text("text")
    (tmp_path / "script").chmod(0o750)
    (tmp_path / "link").symlink_to("script")
    box.upload(tmp_path / "link", f"{place}/new/renamed")
    box.download(f"{place}/new/renamed", tmp_path / "new/copy")
    assert (tmp_path / "new/copy").read_text() == "text"
    assert (tmp_path / "new/copy").stat().st_mode == stat.S_IFREG | 0o750
    with fails("file_error", errno=errno.EISDIR):
        box.upload(tmp_path / "script", "/etc")


def test_an_upload_merges_and_follows_no_link_out_of_its_tree(box, place, tmp_path):
    sh(box, "mkdir -p outside into/real; chmod 710 into into/real; echo old > outside/file", cwd=place)
    sh(box, "ln -s real in; ln -s ../outside out; ln -s ../outside/file file", cwd=f"{place}/into")
    for name in ("in/a", "out/b", "real/c", "file"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("new")
    box.upload(tmp_path, f"{place}/into")
    assert sh(box, "cat outside/*; find into -type l; ls into/real", cwd=place) == "old\ninto/in\na\nc\n"
    assert sh(box, "stat -c %a into into/real", cwd=place) == "710\n710\n"


def test_a_download_drops_what_could_harm_the_client(box, place, tmp_path):
    sh(box, "cp /bin/true program; chmod 6755 program; mkfifo fifo", cwd=place)
    sh(box, "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"socket\")'", cwd=place)
    box.download(place, tmp_path)
    assert {path.name: path.stat().st_mode for path in tmp_path.iterdir()} == {
        "program": stat.S_IFREG | 0o755
    }


def test_a_bad_local_path_is_named_and_nothing_is_sent(box, place, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for name, number in [("missing", errno.ENOENT), ("fifo", errno.EINVAL)]:
        with fails("file_error", errno=number, naming=str(tmp_path / name)):
            box.upload(tmp_path / name, f"{place}/f")
    assert box.list_dir(place) == []


@pytest.mark.parametrize("size", [64 * MIB, pytest.param(5 << 30, marks=pytest.mark.long)])
def test_a_big_file_is_never_held_in_memory(box, place, tmp_path, size):
    with open(tmp_path / "big", "wb") as file:
        file.seek(size)
        file.write(b"end")
    tracemalloc.start()
    try:
        box.upload(tmp_path / "big", f"{place}/big")
        box.download(f"{place}/big", tmp_path / "copy")
        assert tracemalloc.get_traced_memory()[1] < 32 * MIB
    finally:
        tracemalloc.stop()
    assert filecmp.cmp(tmp_path / "big", tmp_path / "copy", shallow=False)


async def test_many_transfers_at_once_do_not_mix(box, place, async_client, tmp_path):
    sandbox = await async_client.attach(box.id)

    async def round_trip(n):
        data = random.Random(n).randbytes(300_000)
        await sandbox.write_file(f"{place}/a/b/{n}", data)
        await sandbox.download(f"{place}/a/b/{n}", tmp_path / f"c/{n}")
        return await sandbox.read_file(f"{place}/a/b/{n}") == (tmp_path / f"c/{n}").read_bytes() == data

    assert await asyncio.gather(*map(round_trip, range(64))) == [True] * 64


async def test_a_stop_during_a_download_is_an_error_and_not_a_short_file(sandbox, async_client, tmp_path):
    sh(sandbox, "truncate -s 4G /huge")
    handle = await async_client.attach(sandbox.id)
    running = asyncio.ensure_future(handle.download("/huge", tmp_path / "copy"))
    await asyncio.to_thread(eventually, lambda: os.listdir(tmp_path))
    await handle.stop()
    with fails("sandbox_stopped"):
        await running
    assert os.listdir(tmp_path) == []


@pytest.mark.long
def test_a_directory_too_big_to_list_is_refused(box, place):
    sh(box, "seq 100000 | xargs touch", cwd=place)
    assert len(box.list_dir(place)) == 100_000
    box.write_file(f"{place}/one-more", "")
    with fails("limit_exceeded", fault="sandbox"):
        box.list_dir(place)
