"""Large files on a Unix socket, which the node lends to the client in place of streaming them."""

import asyncio
import errno
import os
import random
import socket

import pytest

from libdsec import _loan
from support import BUSYBOX, MIB, fails, raw_request, read_to_end, sh

CONTENT = random.Random(0).randbytes(MIB + 1) * 17


@pytest.fixture
def large(tmp_path):
    (tmp_path / "large").write_bytes(CONTENT)
    (tmp_path / "large").chmod(0o750)
    return tmp_path / "large"


@pytest.fixture
def steps(monkeypatch):
    """Functions to call before each step of a copy, and then the sizes of the steps."""
    before, sizes, sendfile = [], [], os.sendfile

    def spy(*arguments):
        if before:
            before.pop(0)()
        sizes.append(sendfile(*arguments))
        return sizes[-1]

    monkeypatch.setattr(_loan.os, "sendfile", spy)
    return before, sizes


@pytest.mark.parametrize("limit", [None, 64])
def test_a_large_file_goes_both_ways_with_its_owner_mode_and_time(create, large, tmp_path, steps, limit):
    sandbox = create(disk_limit_mb=limit)
    sandbox.upload(large, "/tmp/new/f", user="nobody")
    assert sh(sandbox, "stat -c '%U %a' /tmp/new /tmp/new/f") == "nobody 755\nnobody 750\n"
    sh(sandbox, "touch -d @1000 /tmp/new/f; ln -s /tmp/new/f /link")
    sandbox.download("/link", tmp_path / "back")
    status = (tmp_path / "back").stat()
    assert ((tmp_path / "back").read_bytes() == CONTENT, status.st_mode & 0o7777, status.st_mtime) == (
        True,
        0o750,
        1000,
    )
    assert sum(steps[1]) == 2 * len(CONTENT)


def test_rights_and_limits_are_those_of_a_stream_and_dev_shm_is_not_lent(create, large, tmp_path, steps):
    sandbox = create()
    with fails("file_error", errno=errno.EACCES):
        sandbox.upload(large, "/f", user="nobody")
    sandbox.upload(large, "/dev/shm/f")
    sandbox.download("/dev/shm/f", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == CONTENT
    sh(sandbox, "cp /dev/shm/f /f")
    with fails("limit_exceeded", fault="sandbox"):
        sandbox.download("/f", tmp_path / "cut", max_size=10 * MIB)
    assert steps[1] == []


def test_a_copy_that_fails_is_streamed_instead(create, large, tmp_path, steps):
    def fail():
        raise OSError(errno.EIO, "for the test")

    sandbox = create(BUSYBOX)
    steps[0].extend([lambda: None, fail] * 2)
    sandbox.upload(large, "/f")
    sandbox.download("/f", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == CONTENT
    assert sorted(path.name for path in tmp_path.iterdir()) == ["back", "large"]


def test_an_upload_to_a_sandbox_that_stops_meanwhile_fails(node, create, large, steps):
    sandbox = create(BUSYBOX)
    steps[0].append(lambda: node.request("DELETE", f"/v1/sandboxes/{sandbox.id}"))
    with fails("sandbox_stopped"):
        sandbox.upload(large, "/f")


async def test_a_cancelled_upload_leaves_no_new_file(create, async_client, large, steps):
    sandbox = await async_client.attach(create(BUSYBOX).id)
    upload = asyncio.ensure_future(sandbox.upload(large, "/f"))
    loop = asyncio.get_running_loop()

    async def cancel():
        upload.cancel()
        await asyncio.sleep(0.05)

    steps[0].append(lambda: asyncio.run_coroutine_threadsafe(cancel(), loop).result())
    with pytest.raises(asyncio.CancelledError):
        await upload
    with fails("file_error", errno=errno.ENOENT):
        await sandbox.stat("/f")


def test_a_file_lent_for_reading_cannot_be_written_and_none_is_lent_over_tcp(node, create):
    target = f"/v1/sandboxes/{create(BUSYBOX).id}/loan?path=/etc/hostname"
    with node.connect() as connection:
        connection.sendall(raw_request("GET", target, Upgrade="tcp"))
        while not (files := socket.recv_fds(connection, 4096, 1)[1]):
            pass
        with open(files[0], "rb") as file:
            assert file.read() == b"sandbox\n"
            with pytest.raises(OSError, match="Bad file descriptor"):
                os.write(file.fileno(), b"x")
        connection.sendall(b"y")
        assert read_to_end(connection) == b"y"
    headers = {"Upgrade": "tcp", "Authorization": f"Bearer {node.token}"}
    assert node.request("GET", target, headers=headers, over="http").json()["code"] == "invalid_argument"
