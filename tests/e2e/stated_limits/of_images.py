"""Layers, archives and pulls."""

import itertools
import lzma
import socket
import struct
import tarfile
import time
import zlib

import pytest

from libdsec import DSecError
from oci_images import ARCHITECTURE, Blob, image_of, index_of, layout, manifest_of
from stated_limits.cases import Holds, Most
from stated_limits.trial import ENDLESS, answer_on, has_answered, names, path_of, repeated
from support import BUSYBOX, MIB, SLOWDOWN
from tars import directory, member, symlink, tar_of

PATH = "A member's path; a name in it; a link's text"
DEPTH = "Names in a path; links on the way"
XATTRS = "An xattr; those of one file"
WINDOW = "A zstd window or an xz dictionary"
DOCUMENTS = "A manifest or an index; a config"
END_MARKER = bytes(1024)


def imported(trial, body):
    return trial.call("POST", f"/v1/images?name={trial.unique()}", body)


def layer(trial, *members):
    imported(trial, tar_of(*members))


def header(name, size=0, kind=tarfile.REGTYPE):
    return member(name, kind=kind, size=size)[0].tobuf(tarfile.GNU_FORMAT)


def of_implied_entries(trial, count):
    """Each member brings the directories above it, which is far quicker than a member for each."""
    whole, rest = divmod(count, 500)
    depths = itertools.chain(itertools.repeat(500, whole), [rest] * bool(rest))
    members = (header(f"{number}" + "/d" * (depth - 1)) for number, depth in enumerate(depths))
    imported(trial, itertools.chain(members, [END_MARKER]))


def of_link_texts(trial, size):
    link = symlink("l", "x" * 4095)[0].tobuf(tarfile.GNU_FORMAT)
    imported(trial, itertools.repeat(link * 256, size // (256 * 4096) + 1))


def of_one_file(trial, size):
    imported(trial, itertools.chain([header("f", size)], repeated(b"x", size)))


def behind_links(trial, count):
    links = [symlink(f"l{number}", f"l{number + 1}") for number in range(count)]
    layer(trial, *links, directory(f"l{count}"), member("l0/f"))


def with_xattrs(trial, *sizes):
    xattrs = {f"SCHILY.xattr.user.{number}": "x" * size for number, size in enumerate(sizes)}
    layer(trial, member("f", pax_headers=xattrs))


def endless_headers_are_refused(trial, most):
    extension = header("x", kind=tarfile.XHDTYPE, size=MIB) + f"{MIB} comment=".ljust(MIB - 1, "x").encode()
    with pytest.raises(DSecError) as caught:
        imported(trial, itertools.repeat(extension + b"\n"))
    assert caught.value.code in ("limit_exceeded", "invalid_archive")


def with_padding(trial, size):
    imported(trial, itertools.chain([header("f")], repeated(b"\0", size)))


def with_zstd_window(trial, size):
    """A frame of one raw block, whose window is the least power of two that holds `size`."""
    tar = header("f") + END_MARKER
    descriptor = bytes([0, ((size - 1).bit_length() - 10) << 3])
    imported(trial, b"\x28\xb5\x2f\xfd" + descriptor + (len(tar) << 3 | 1).to_bytes(3, "little") + tar)


def with_xz_dictionary(trial, size):
    """The block's header is rewritten, since a compressor with such a dictionary takes gigabytes."""
    data = bytearray(lzma.compress(header("f") + END_MARKER, preset=0))
    data[16] = next(code for code in range(40) if (2 | code & 1) << (code // 2 + 11) >= size)
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    imported(trial, bytes(data))


def archived(trial, top):
    layer(trial, *layout((top, {})))


def small_image():
    return image_of(tar_of(member("f")))


def with_metadata(trial, size):
    """One layer is listed 256 times, so the archive is small."""
    links = [symlink(name, "x" * 4000) for name in names(size // 256 // 4000 + 1)]
    one = image_of(tar_of(*links))
    config, only = one.children
    config = config.edited(
        lambda document: document["rootfs"].update(diff_ids=document["rootfs"]["diff_ids"] * 256)
    )
    archived(trial, manifest_of(config, [only] * 256))


def grown(blob, size):
    return Blob(blob.media_type, blob.data.ljust(size), blob.children)


def with_config_of(trial, size):
    config, *layers = small_image().children
    archived(trial, manifest_of(grown(config, size), layers))


def in_indexes(trial, depth):
    top = small_image()
    for _ in range(depth):
        top = index_of({f"linux/{ARCHITECTURE}": top})
    archived(trial, top)


def with_pulls(trial, count):
    silent = trial.leftovers.enter_context(socket.create_server(("127.0.0.1", 0)))
    images = names(count, f"127.0.0.1:{silent.getsockname()[1]}/n{{}}")
    trial.first_refusal([trial.begin("POST", "/v1/pulls", {"image": image}) for image in images])


def further_work_waits(trial, imports, trees, _builds, _exports):
    for most, method, target in [
        (imports, "POST", "/v1/images?name=n"),
        (trees, "PUT", f"{trial.box}/tree?path=t"),
    ]:
        stalled = [trial.begin(method, target, b"x", size=MIB) for _ in range(most)]
        time.sleep(SLOWDOWN)
        further = trial.begin(method, target, tar_of(member("f")))
        time.sleep(SLOWDOWN)
        assert not has_answered(further)
        stalled[0].close()
        answer_on(further)


def named(trial, name):
    trial.call("POST", f"/v1/images/{BUSYBOX}/names?name={name}")


CASES = [
    Most("An image's name; its tag", lambda t, n: named(t, "n" * n)),
    Most("An image's name; its tag", lambda t, n: named(t, "n:" + "t" * n), figure=1),
    Most("Entries of a layer, with implied directories", of_implied_entries, tried=False, long=True),
    Most("Its names, links and xattrs", of_link_texts, tried=False, long=True),
    Most("Its files", of_one_file, tried=False),
    Most(PATH, lambda t, n: layer(t, member(path_of(n)))),
    Most(PATH, lambda t, n: layer(t, member("x" * n)), figure=1),
    Most(PATH, lambda t, n: layer(t, symlink("l", "x" * n)), figure=2),
    Most(DEPTH, lambda t, n: layer(t, member("/".join("d" * n))), far=2000),
    Most(DEPTH, behind_links, figure=1),
    Most("A user's or group's id", lambda t, n: layer(t, member("f", uid=n))),
    Most(XATTRS, with_xattrs),
    Most(XATTRS, lambda t, n: with_xattrs(t, n // 3, n // 3, n // 3), figure=1, tried=False),
    Holds("Headers of one member", endless_headers_are_refused),
    Most("Padding at a tar's end", with_padding, far=ENDLESS),
    Most(WINDOW, with_zstd_window, far=1 << 40),
    Most(WINDOW, with_xz_dictionary, far=3 << 30),
    Most("Layers of an image", lambda t, n: archived(t, image_of(*[tar_of(member("f"))] * n)), tried=False),
    Most("Their metadata together", with_metadata, tried=False),
    Most(DOCUMENTS, lambda t, n: archived(t, grown(small_image(), n))),
    Most(DOCUMENTS, with_config_of, figure=1),
    Most("Indexes within each other", in_indexes),
    Most("Pulls that run or wait", with_pulls, tried=False, long=True),
    Holds(
        "Imports at once; transfers of trees; builds; exports, pushes and checks",
        further_work_waits,
        long=True,
    ),
    Most("Names to locate in one call", lambda t, n: t.post("/v1/locate", images=names(n)), far=200_000),
]
