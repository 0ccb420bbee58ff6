"""Downloads from a sandbox that has taken over everything between itself and the client."""

import asyncio
import errno
import os
import stat
import tarfile

import pytest

from libdsec import DSecClient, DSecSyncClient
from stand_in import STREAM, StandIn, answer, frame, head
from support import MIB, eventually, fails
from tars import directory, hardlink, member, symlink, tar_of

ROOT = directory("./")


@pytest.fixture
def server():
    server = StandIn().start()
    yield server
    server.close()


@pytest.fixture
def outside(tmp_path):
    """A directory beside the destination, which must be left as it is."""
    path = tmp_path / "outside"
    path.mkdir()
    (path / "secret").write_text("mine")

    def state():
        return [(p, (s := p.stat()).st_mode, s.st_nlink, s.st_ctime_ns) for p in (path, *path.iterdir())]

    before = state()
    yield path
    assert state() == before
    assert (path / "secret").read_text() == "mine"
    assert {p.name for p in tmp_path.iterdir()} <= {"outside", "into"}


@pytest.fixture
def into(tmp_path, outside):
    return tmp_path / "into"


@pytest.fixture
def download(server, into):
    def download(*members, end=None, cut=None, **options):
        tar = tar_of(*members)[:cut]
        frames = b"".join(frame(1, tar[start : start + 777]) for start in range(0, len(tar), 777))
        server.handle = lambda call: answer(frames + (end or frame(3, {})))
        with DSecSyncClient(server.endpoint, reconnect_timeout=0) as client:
            client.attach("s").download("/tree", into, **options)

    return download


def mode_of(path):
    return stat.S_IMODE(path.lstat().st_mode)


@pytest.mark.parametrize(
    "bad",
    [
        member("../outside/secret", b"x"),
        member("a/../../escaped", b"x"),
        directory("../escaped"),
        hardlink("a", "../outside/secret"),
        member("x/" * 3000 + "deep"),
        symlink(".", "../outside"),
    ],
    ids=lambda bad: bad[0].name[:20],
)
def test_a_name_that_leads_out_is_refused(download, bad):
    with fails("invalid_archive", fault="sandbox"):
        download(ROOT, bad)


def test_an_absolute_name_lands_inside(download, into, outside):
    download(ROOT, member(f"{outside}/secret", b"x"))
    assert (into / outside.relative_to("/") / "secret").read_text() == "x"


@pytest.mark.parametrize("target", ["{outside}", "../outside", "hop/../outside", "nowhere", "link"])
def test_nothing_is_written_through_a_link_that_arrived_earlier(download, into, outside, target):
    link = symlink("link", target.format(outside=outside))
    download(ROOT, symlink("hop", "."), link, member("link/secret", b"x"))
    assert not (into / "link").is_symlink()
    assert (into / "link/secret").read_text() == "x"


def test_a_directory_mode_does_not_pass_through_a_link(download, into, outside):
    download(ROOT, symlink("link", outside), directory("link", mode=0o500))
    assert mode_of(into / "link") == 0o500


def test_a_link_that_is_turned_outwards_later_carries_nothing_out(download, into, outside):
    inwards = [directory("real"), symlink("link", "real"), directory("link/secret", mode=0o500)]
    download(ROOT, *inwards, symlink("link", outside))
    assert mode_of(into / "real/secret") == 0o500


def test_a_hardlink_cannot_capture_a_file_outside(download, into, outside):
    download(ROOT, symlink("link", outside / "secret"), hardlink("copy", "link"))
    assert (into / "copy").is_symlink()
    for target in (outside / "secret", "out/secret"):
        with fails("file_error", errno=errno.ENOENT):
            download(ROOT, symlink("out", outside), hardlink("captured", target))


def test_links_already_there_are_replaced_unless_they_lead_to_a_directory_inside(download, into, outside):
    (into / "usr/bin").mkdir(parents=True)
    (into / "bin").symlink_to("usr/bin")
    (into / "sbin").symlink_to(into / "usr/bin")
    (into / "out").symlink_to(outside)
    (into / "file").symlink_to(outside / "secret")
    download(ROOT, directory("bin"), member("bin/a"), member("sbin/b"), member("out/c"), member("file", b"x"))
    assert {path.name for path in into.iterdir() if path.is_symlink()} == {"bin", "sbin"}
    assert sorted(os.listdir(into / "usr/bin")) == ["a", "b"]
    assert os.listdir(into / "out") == ["c"]


def test_a_file_is_replaced_and_its_other_names_keep_their_bytes(download, into):
    download(ROOT, member("a", b"old"), hardlink("b", "a"))
    assert (into / "a").samefile(into / "b")
    download(ROOT, member("a", b"new"))
    assert ((into / "a").read_text(), (into / "b").read_text()) == ("new", "old")


def test_setuid_bits_owners_and_special_files_are_dropped(download, into):
    download(
        ROOT,
        directory("dir", mode=0o3775),
        member("program", b"x", mode=0o6755, uid=1234),
        member("fifo", kind=tarfile.FIFOTYPE),
        hardlink("fifo2", "fifo"),
        member("null", kind=tarfile.CHRTYPE, devmajor=1, devminor=3),
    )
    assert {path.name: mode_of(path) for path in into.iterdir()} == {"dir": 0o1775, "program": 0o755}
    assert (into / "program").stat().st_uid == os.geteuid()


def test_only_new_directories_get_modes_and_times(download, into):
    (into / "old").mkdir(parents=True)
    into.chmod(0o750)
    (into / "old").chmod(0o710)
    new = directory("new", mode=0o555, pax_headers={"mtime": "1700000000.000000123"})
    download(directory("./", mode=0o777), directory("old", mode=0o777), new, member("new/f", mtime=10**30))
    assert [mode_of(into / name) for name in ("", "old", "new")] == [0o750, 0o710, 0o555]
    assert (into / "new").stat().st_mtime_ns == 1700000000_000000123


def test_members_may_come_in_any_order_and_at_any_depth(download, into):
    deep = "d/" * 500
    names = [f"{deep}a", "b/c", f"{deep}e/f", "g", "b/h/i", f"{deep}j"]
    download(ROOT, *(member(name, name.encode()) for name in names), hardlink("b/k", names[0]))
    assert [(into / name).read_text() for name in [*names, "b/k"]] == [*names, names[0]]


def test_one_file_goes_to_the_destination_whatever_it_calls_itself(download, into, outside):
    into.symlink_to(outside / "secret")
    download(member("../outside/secret", b"x", mode=0o4700), member("second", b"y"))
    assert (into.read_text(), mode_of(into)) == ("x", 0o700)


@pytest.mark.parametrize(("make", "number"), [(os.mkdir, errno.EISDIR), (os.mkfifo, errno.EEXIST)])
def test_one_file_takes_the_place_of_no_directory_or_special_file(download, into, make, number):
    make(into)
    with fails("file_error", naming=str(into), errno=number):
        download(member("f", b"x"))


def test_a_download_that_fails_leaves_no_half_file(download, into):
    error = {"code": "sandbox_stopped", "message": "stopped", "fault": "request", "retryable": False}
    big = member("f", bytes(MIB))
    with fails("sandbox_stopped"):
        download(big, cut=5000, end=frame(4, error))
    with fails("invalid_archive", fault="sandbox"):
        download(big, cut=5000)
    assert not into.exists()
    into.write_text("earlier")
    with fails("sandbox_stopped"):
        download(big, cut=5000, end=frame(4, error))
    assert into.read_text() == "earlier"
    into.unlink()
    with fails("unavailable", fault="platform"):
        download(ROOT, member("whole", b"x"), big, cut=5000, end=b"\x01")
    assert os.listdir(into) == ["whole"]


def test_a_huge_header_is_refused(download):
    with fails("invalid_archive", fault="sandbox", naming="header"):
        download(ROOT, member("f", pax_headers={"comment": "x" * 2 * MIB}))


async def test_cancelling_a_stalled_download_ends_it(server, into):
    def stall(call):
        call.connection.sendall(head(STREAM, MIB) + frame(1, tar_of(member("f", bytes(MIB)))[:5000]))
        call.reader.read()

    server.handle = stall
    async with DSecClient(server.endpoint) as client:
        running = asyncio.ensure_future((await client.attach("s")).download("/f", into))
        await asyncio.to_thread(eventually, lambda: list(into.parent.glob(".dsec-*")))
        running.cancel()
        await asyncio.wait([running])
    assert running.cancelled()
    assert not list(into.parent.glob(".dsec-*"))
    assert not into.exists()
