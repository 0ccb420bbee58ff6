"""The layers of a pulled image, as a command in a sandbox sees them."""

import hashlib
import random
import struct
import subprocess
import tarfile
import zlib
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from oci_images import OCI_LAYER, Blob, image_of, manifest_of
from pulling import start, tool
from support import BASE_TAR, MIB, sh
from tars import busybox_members, directory, hardlink, member, symlink, tar_of

# All but what each sandbox has of its own, which also gives /etc its time. A directory's size and links
# depend on its file system.
DESCRIBE = r"""
    cd /
    each() {
        /usr/bin/find . -mindepth 1 \( -path ./dev -o -path ./proc -o -path ./sys -o -path ./etc/hosts \
            -o -path ./etc/hostname -o -path ./etc/resolv.conf \) -prune -o "$@"
    }
    each -path ./etc -printf '%p %m %U:%G\n' \
        -o -type d -printf '%p directory %m %U:%G %T@\n' -o -printf '%p %y %m %U:%G %T@ %s %n %l\n'
    each -type f -exec /usr/bin/sha256sum {} +
    each -exec /usr/bin/getfattr --no-dereference --dump --match=- --encoding=hex {} + |
        while read -r line; do case $line in '# file'*) file=$line ;; ?*) echo "$file $line" ;; esac; done
"""


@pytest.fixture
def run_image(client, registry, unique):
    """Starts a sandbox from BusyBox with these layers over it, each a list of members."""

    def run(*layers, **fields):
        name = registry.push(unique, image_of(*(tar_of(*layer) for layer in (busybox_members(), *layers))))
        return client.run_container(DSecContainerRunArgs(name, **fields))

    return run


@pytest.mark.parametrize(
    "base", [None, pytest.param(BASE_TAR, marks=pytest.mark.long)], ids=["small", "debian"]
)
def test_the_tree_is_that_of_buildahs_own_mount(client, registry, tmp_path, unique, base):
    tool("buildah", "--version")
    name = f"{registry.host}/{unique}"
    script = Path(__file__).with_name("buildah_image.sh")
    command = ["unshare", "--mount", script, tmp_path, name, DESCRIBE, base or ""]
    theirs = set(subprocess.check_output(command, text=True).splitlines())
    assert len(client.images.pull(name).layers) == 4
    ours = set(sh(start(client, name), DESCRIBE, max_output=64 * MIB).splitlines())
    assert ours == theirs
    for fact in ("security.capability", "user.note", "./t/big f 644 0:0 9811", " 3000000 3 ", "./t/p/q/new"):
        assert any(fact in line for line in ours), fact


def test_a_file_with_200_names_is_one_inode_stored_once(client, run_image):
    data = random.randbytes(5_000_000)
    sandbox = run_image([member("d/0", data), *(hardlink(f"d/{n}", "d/0") for n in range(1, 200))])
    inodes = sh(sandbox, "stat -c '%h %i' /d/*").splitlines()
    assert inodes == [f"200 {inodes[0].split()[1]}"] * 200
    assert sandbox.read_file("/d/199") == data
    assert client.images.inspect(sandbox.info().container_image).layers[1].data_bytes < 5_100_000


@pytest.mark.parametrize("size", [0, 9 * MIB], ids=["merged", "mounts of their own"])
def test_whiteouts_and_opaque_markers_hide_what_lies_below(run_image, size):
    layers = [
        ["t/p/q/old", "t/opaque/q/old", "t/gone", "t/kept"],
        ["t/.wh.p", "t/opaque/.wh..wh..opq"],
        ["t/p/q/new", "t/opaque/q/new"],
    ]
    filled = (
        [member("filler", bytes([n + 1]) * size), *map(member, names)] for n, names in enumerate(layers)
    )
    sandbox = run_image(*filled, [member("t/.wh.gone"), member("t/.wh.never-there")])
    assert sorted(sh(sandbox, "find /t ! -type d").split()) == ["/t/kept", "/t/opaque/q/new", "/t/p/q/new"]


def test_owners_modes_times_capabilities_acls_and_xattrs_are_kept(create, client, registry, unique):
    net_raw = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0).decode("utf-8", "surrogateescape")
    lower = tar_of(
        directory("t/private", uid=1234, gid=1234, mode=0o700, mtime=1_600_000_000),
        member("t/capable", pax_headers={"SCHILY.xattr.security.capability": net_raw}),
        member("t/noted", pax_headers={"SCHILY.xattr.user.note": "kept", "mtime": "1700000000.123456789"}),
        member(
            "t/shared",
            pax_headers={"SCHILY.acl.access": "user::rw-,user:65534:r--,group::---,mask::r--,other::---"},
        ),
    )
    name = registry.push(unique, image_of(lower, tar_of(member("t/other"))))
    client.images.pull(name)
    report = "stat -c '%u:%g %a %.9Y' private noted; getcap capable; getfacl -cn shared; getfattr -d noted"
    facts = sh(create(workspace=name), report, cwd="/t")
    for fact in (
        "1234:1234 700 1600000000.0",
        "1700000000.123456789",
        "cap_net_raw=ep",
        "user:65534:r--",
        'user.note="kept"',
    ):
        assert fact in facts


def test_odd_names_land_under_the_root_and_a_workspace_fits_the_images_links(run_image, make_image):
    links = [symlink("sbin", "usr/sbin"), symlink("usr/sbin/sh", "/bin/busybox")]
    workspace = make_image(member("sbin/tool", b"#!/sbin/sh\necho tool"))
    sandbox = run_image(links, [member("/bin/t", b"a"), member("./etc/t", b"b")], workspace=workspace)
    assert sh(sandbox, "cat /bin/t /etc/t; /sbin/tool; test -L /sbin") == "abtool\n"


@pytest.fixture(scope="module")
def deep_image(registry):
    layers = (
        tar_of(member("top", b"%d" % n), member(f"all/{n}", b"%d" % n), member(f"all/.wh.{n - 100}"))
        for n in range(126)
    )
    return registry.push("deep", image_of(tar_of(*busybox_members()), *layers))


@pytest.mark.parametrize("loop_devices", ["false", "true"])
def test_an_image_of_127_layers_mounts(new_node, deep_image, loop_devices):
    with new_node(config=f"container.loop_devices = {loop_devices}").client() as client:
        sandbox = start(client, deep_image)
        assert len(client.images.inspect(deep_image).layers) == 127
        assert sandbox.read_file("/top") == b"125"
        assert set(sh(sandbox, "grep . *", cwd="/all").split()) == {f"{n}:{n}" for n in range(26, 126)}


@pytest.mark.long
def test_a_layer_past_4_gib_keeps_every_checksum(new_node, registry, unique):
    gzip, whole, compressed, sums = zlib.compressobj(1, wbits=31), hashlib.sha256(), [], ""
    block = random.randbytes(4099)

    def add(data):
        whole.update(data)
        compressed.append(gzip.compress(data))

    for n in range(66):
        info, data = member(f"d/{n:02}", (b"%d" % n + block) * 16384)
        sums += f"{hashlib.sha256(data).hexdigest()}  /d/{n:02}\n"
        add(info.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE))
    add(bytes(1024))
    small = image_of(tar_of(*busybox_members()))
    config = small.children[0].edited(
        lambda config: config["rootfs"]["diff_ids"].append(f"sha256:{whole.hexdigest()}")
    )
    large = Blob(f"{OCI_LAYER}+gzip", b"".join(compressed) + gzip.flush())
    name = registry.push(unique, manifest_of(config, [*small.layers, large]))
    with new_node().client() as client:
        assert client.images.pull(name).size_bytes > 4 << 30
        assert sh(start(client, name), "sha256sum /d/*", timeout=800) == sums
