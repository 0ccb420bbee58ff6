"""Importing, naming and removing images."""

import asyncio
import errno
import gzip
import lzma
import os
import random
import shutil
import stat
import subprocess

import pytest

from support import BUSYBOX, MIB, eventually, fails, sh
from tars import hardlink, member, tar_of

TAR = tar_of(member("a", random.Random(5).randbytes(MIB)), member("b", b"text"))


def zstd(data):
    if not shutil.which("zstd"):
        pytest.skip("needs zstd")
    return subprocess.run(["zstd"], input=data, capture_output=True, check=True).stdout


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def stored_files(node):
    """Without the database and its journal, which come and go."""
    return {p for p in node.data_dir.rglob("*") if p.is_file() and p.parent != node.data_dir}


@pytest.fixture
def import_bytes(client, tmp_path, unique):
    def import_bytes(data, name=unique, **options):
        (tmp_path / "source").write_bytes(data)
        return client.images.import_(tmp_path / "source", name, **options)

    return import_bytes


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstd], ids=["gzip", "xz", "zstd"])
def test_the_digest_depends_on_the_tar_alone(import_bytes, compress):
    plain = import_bytes(TAR, "plain")
    assert import_bytes(compress(TAR)).digest == plain.digest
    assert import_bytes(compress(TAR[:5000]) + compress(TAR[5000:])).digest == plain.digest
    assert import_bytes(TAR, at="/elsewhere").digest != plain.digest


def test_a_directory_keeps_everything_and_matches_the_cli(node, client, create, tmp_path, unique):
    for name in ("b/c", "b.d", "B", "é", "\udcff", "long" * 50):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(os.fsencode(name))
    (tmp_path / "twin").hardlink_to(tmp_path / "b/c")
    (tmp_path / "link").symlink_to("/etc/\udcff")
    os.mkfifo(tmp_path / "fifo")
    os.mknod(tmp_path / "socket", stat.S_IFSOCK)
    os.chown(tmp_path / "B", 3_000_000, 1234)
    os.utime(tmp_path / "B", ns=(0, 1_700_000_000_123_456_789))
    os.utime(tmp_path / "b.d", ns=(0, -1_500_000_000))
    os.setxattr(tmp_path / "B", "user.a=b", b"\0\xff")
    os.setxattr(tmp_path / "b", "user.empty", b"")

    image = client.images.import_(tmp_path, unique, at="/t")
    assert node.cli("image", "import", tmp_path, "by-cli", "--at", "/t").returncode == 0
    assert client.images.inspect("by-cli").digest == image.digest

    sandbox = create(workspace=unique, workdir="/t")
    assert sh(sandbox, "stat -c '%u:%g %.9Y' B; stat -c %h twin") == "3000000:1234 1700000000.123456789\n2\n"
    assert sandbox.stat("b.d").mtime == -1.5
    assert sh(sandbox, 'python3 -c \'import os; print(os.getxattr("B", "user.a=b").hex())\'') == "00ff\n"
    assert sandbox.read_file(b"\xff") == b"\xff"
    assert "socket" not in [entry.name for entry in sandbox.list_dir(".")]


def test_names_tags_and_digests_all_refer_to_an_image(client, import_bytes, unique):
    name = f"team/{unique}"
    latest, tagged = import_bytes(TAR, name), import_bytes(tar_of(member(unique)), f"{name}:v2")
    assert (latest.name, tagged.name) == (f"{name}:latest", f"{name}:v2")
    assert client.images.inspect(name) == latest
    assert client.images.inspect(tagged.digest).layers == tagged.layers
    assert [image for image in client.images.list() if image.name.startswith(name)] == [latest, tagged]
    assert client.images.remove(name) == latest
    for call in (client.images.inspect, client.images.remove):
        with fails("image_not_found", naming=name):
            call(name)
    assert client.images.inspect(f"{name}:v2") == tagged


def test_a_sandbox_keeps_its_image_through_a_new_import_and_a_removal(node, client, create, unique):
    node.import_members(unique, member("f", f"first of {unique}".encode()))
    early = create(BUSYBOX, workspace=unique)
    digest = node.import_members(unique, member("f", f"second of {unique}".encode())).digest
    late = create(BUSYBOX, workspace=digest)
    client.images.remove(unique)
    assert (sh(early, "cat /f"), sh(late, "cat /f")) == (f"first of {unique}", f"second of {unique}")


def test_removing_an_image_frees_its_files(node, client, unique):
    before = stored_files(node)
    node.import_members(unique, member("f", unique.encode()))
    assert stored_files(node) - before
    client.images.remove(unique)
    eventually(lambda: stored_files(node) <= before)


async def test_the_same_tar_can_be_imported_many_times_at_once(async_client, tmp_path, unique):
    (tmp_path / "tar").write_bytes(tar_of(member(unique, bytes(MIB))))
    imports = (async_client.images.import_(tmp_path / "tar", f"{unique}:{n % 3}") for n in range(12))
    assert len({image.digest for image in await asyncio.gather(*imports)}) == 1


@pytest.mark.parametrize(
    ("data", "naming"),
    [
        pytest.param(b"", "", id="empty"),
        pytest.param(b"<html>not found</html>" * 400_000, "", id="no tar"),
        pytest.param(TAR[:300], "", id="cut in a header"),
        pytest.param(TAR[: MIB // 2], "", id="cut in a file"),
        pytest.param(TAR[: 512 + MIB], "", id="cut between members"),
        pytest.param(flipped(TAR, 512 + MIB), "", id="damaged header"),
        pytest.param(gzip.compress(TAR)[: MIB // 2], "", id="cut gzip"),
        pytest.param(gzip.compress(TAR)[:-4], "", id="gzip without its trailer"),
        pytest.param(flipped(gzip.compress(TAR), MIB // 2), "", id="damaged gzip"),
        pytest.param(lzma.compress(TAR, preset=0)[:-20], "", id="cut xz"),
        pytest.param(tar_of(member("ok"), member("../t")), "../t", id="member above the root"),
        pytest.param(tar_of(member("a/../../t")), "a/../../t", id="member that climbs"),
        pytest.param(tar_of(hardlink("a", "../t")), "../t", id="hardlink above the root"),
        pytest.param(tar_of(hardlink("a", "missing")), "missing", id="hardlink to nothing"),
        pytest.param(tar_of(member("n" * 256)), "nnn", id="name too long"),
    ],
)
def test_a_bad_tar_is_refused_and_leaves_nothing(node, client, import_bytes, unique, data, naming):
    good = import_bytes(tar_of(member("good")))
    before = stored_files(node)
    with fails("invalid_archive", naming=naming):
        import_bytes(data)
    assert client.images.inspect(unique) == good
    assert stored_files(node) <= before


def test_an_import_whose_client_hangs_up_leaves_nothing(node, client, unique):
    before = stored_files(node)
    tar = tar_of(member(unique, b"x" * 8 * MIB))
    with node.connect() as connection:
        head = (
            f"POST /v1/images?name={unique} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(tar) + 512}\r\n\r\n"
        )
        connection.sendall(head.encode() + tar)
    eventually(lambda: stored_files(node) <= before)
    with fails("image_not_found"):
        client.images.inspect(unique)


@pytest.mark.parametrize("name", ["", "../up", "/root", "a b", "a:b:c", "a\n", "n" * 1000])
def test_a_bad_name_is_refused(import_bytes, name):
    with fails("invalid_argument"):
        import_bytes(TAR, name)


@pytest.mark.parametrize("at", ["relative", "/a/../..", "/nul\0"])
def test_a_bad_place_is_refused(import_bytes, at):
    with fails("invalid_argument"):
        import_bytes(TAR, at=at)


def test_a_missing_source_is_named(client, tmp_path):
    with fails("file_error", errno=errno.ENOENT, naming="missing.tar"):
        client.images.import_(tmp_path / "missing.tar", "never")


def test_an_owner_replaces_that_of_every_file(node, client, create, tmp_path, unique):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/f").touch()
    os.chown(tmp_path / "d/f", 1000, 1000)
    image = client.images.import_(tmp_path, unique, at="/repo", owner="7:8")
    assert sh(create(workspace=unique), "stat -c %u:%g /repo /repo/d/f") == "7:8\n7:8\n"
    by_cli = node.cli("image", "import", tmp_path, unique, "--at", "/repo", "--owner", "7:8")
    assert by_cli.stdout.decode().strip() == image.digest
    for owner in ("root", "1:2:3", "1073741824", ""):
        with fails("invalid_argument", naming="owner"):
            client.images.import_(tmp_path, unique, owner=owner)
    with fails("invalid_argument", naming="hide"):
        client.images.import_(tmp_path, unique, at="/dev/shm/a")
