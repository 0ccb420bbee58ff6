"""Layers, as a command in a sandbox sees them."""

import os
import random
import struct
import tarfile

import pytest

from support import BUSYBOX, MIB, sh
from tars import directory, hardlink, member, symlink, tar_of


def names_below(sandbox, path):
    return sorted(sh(sandbox, "find . -mindepth 1", cwd=path).replace("./", "").split())


def test_higher_layers_win_and_directories_merge(create, make_image, client):
    workspace = make_image(member("d/top", b"workspace"), member("d/w"), member("etc/issue", b"mine"))
    first = make_image(member("d/top", b"first"), member("d/f"))
    second = make_image(member("top", b"second"), member("s"), at="/d")
    sandbox = create(workspace=workspace, toolkits=[first, second])
    assert names_below(sandbox, "/d") == ["f", "s", "top", "w"]
    assert sh(sandbox, "cat /d/top /etc/issue; test -f /etc/passwd") == "secondmine"
    images = (sandbox.info().container_image, workspace, first, second)
    assert sandbox.info().image_digests == [client.images.inspect(name).digest for name in images]


def test_the_most_toolkits_and_a_repeated_one_stack_in_order(create, make_image):
    toolkits = [make_image(member("top", b"%d" % n), member(f"all/{n}")) for n in range(31)]
    sandbox = create(BUSYBOX, toolkits=[*toolkits, toolkits[7]])
    assert sandbox.read_file("/top") == b"7"
    assert len(sandbox.list_dir("/all")) == 31


@pytest.mark.containers_only("it counts the files on the host")
def test_changes_stay_in_their_sandbox_and_creation_copies_nothing(node, create, make_image):
    workspace = make_image(member("repo/a", b"old"), member("repo/b"), member("repo/big", b"x" * 8 * MIB))
    changed = create(BUSYBOX, workspace=workspace)
    sh(changed, "echo new > a; rm b; touch c", cwd="/repo")
    fresh = create(BUSYBOX, workspace=workspace)
    assert sh(fresh, "ls; cat a", cwd="/repo") == "a\nb\nbig\nold"
    own_files = (node.data_dir / "sandboxes" / fresh.id).rglob("*")
    assert sum(path.lstat().st_blocks * 512 for path in own_files) < MIB


def test_a_file_with_200_names_is_one_inode_stored_once(client, create, make_image):
    data = random.Random(4).randbytes(5_000_000)
    image = make_image(member("d/0", data), *(hardlink(f"d/{n}", "d/0") for n in range(1, 200)))
    assert client.images.inspect(image).size_bytes < 6_000_000
    sandbox = create(BUSYBOX, workspace=image)
    inodes = sh(sandbox, "stat -c '%h %i' /d/*").splitlines()
    assert len(inodes) == 200
    assert set(inodes) == {f"200 {inodes[0].split()[1]}"}
    assert sandbox.read_file("/d/199") == data


def test_whiteouts_and_opaque_markers_hide_what_lies_below(create, make_image):
    old = ("deleted/q/old", "opaque/q/old", "replaced/q/old", "gone/q/old", "kept/file", "kept/gone")
    layers = [
        make_image(*(member(f"t/{name}") for name in old)),
        make_image(member("t/.wh.deleted"), member("t/.wh.gone"), member("t/kept/.wh.gone")),
        make_image(
            member("t/opaque/.wh..wh..opq"), member("t/.wh.never-there"), member("t/lone/.wh.nothing")
        ),
        make_image(member("t/replaced/q/new"), member("t/replaced/.wh..wh..opq")),
        make_image(member("t/deleted/q/new"), member("t/opaque/q/new")),
    ]
    sandbox = create(BUSYBOX, toolkits=layers)
    renewed = [f"{top}{rest}" for top in ("deleted", "opaque", "replaced") for rest in ("", "/q", "/q/new")]
    assert names_below(sandbox, "/t") == sorted([*renewed, "kept", "kept/file", "lone"])
    assert sandbox.list_dir("/t/lone") == []
    sh(sandbox, "mkdir /t/gone && rmdir /t/gone /t/lone && rm -r /t")


def test_a_file_and_a_directory_can_replace_each_other(create, make_image):
    lower = make_image(member("t/was-file", b"x"), member("t/was-directory/child"))
    upper = make_image(member("t/was-file/child"), member("t/was-directory", b"x"))
    sandbox = create(BUSYBOX, toolkits=[lower, upper])
    assert names_below(sandbox, "/t") == ["was-directory", "was-file", "was-file/child"]


def test_owners_modes_times_capabilities_acls_and_xattrs_are_kept(create, make_image):
    net_raw = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0).decode("utf-8", "surrogateescape")
    with open("/bin/busybox", "rb") as program:
        capable = member("t/cat", program.read(), pax_headers={"SCHILY.xattr.security.capability": net_raw})
    acl = "user::rw-,user:65534:r--,group::---,mask::r--,other::---"
    workspace = make_image(
        directory("t/private", uid=1234, gid=1234, mode=0o700, mtime=1_600_000_000),
        member(
            "t/private/f", uid=100_000, gid=70_000, mode=0o4750, pax_headers={"mtime": "1700000000.123456789"}
        ),
        member("t/noted", pax_headers={"SCHILY.xattr.user.note": "kept"}),
        member("t/shared", b"by acl", mode=0o640, pax_headers={"SCHILY.acl.access": acl}),
        member("t/fifo", kind=tarfile.FIFOTYPE),
        capable,
    )
    sandbox = create(workspace=workspace, workdir="/t")
    assert sh(sandbox, "stat -c '%u:%g %a %.9Y' private private/f").splitlines() == [
        "1234:1234 700 1600000000.000000000",
        "100000:70000 4750 1700000000.123456789",
    ]
    assert sandbox.stat("fifo").type == "fifo"
    assert "CapEff:\t0000000000002000" in sh(sandbox, "./cat /proc/self/status", user="nobody")
    assert sh(sandbox, "cat shared", user="nobody") == "by acl"
    assert sandbox.run_shell("cat shared", user="daemon").exit_code == 1

    # The first change copies a file out of its layer, and that must lose nothing either.
    report = "getcap cat; getfacl -cn shared; getfattr -d noted; stat -c %u:%g private/f"
    before = sh(sandbox, report)
    assert all(fact in before for fact in ("cap_net_raw=ep", "user:65534:r--", 'user.note="kept"'))
    assert sh(sandbox, f"touch cat shared noted private/f; {report}") == before


def test_compiled_python_stays_fresh(client, create, shared_sandbox, tmp_path, unique):
    shared_sandbox.write_file(f"/tmp/{unique}/module.py", "value = 1")
    sh(shared_sandbox, "touch -d 2020-02-02 module.py; python3 -m compileall .", cwd=f"/tmp/{unique}")
    shared_sandbox.download(f"/tmp/{unique}", tmp_path)
    client.images.import_(tmp_path, unique, at="/repo")
    log = create(workspace=unique).run_shell("python3 -v -c 'import module'", cwd="/repo").stderr
    assert "matches /repo/module.py" in log


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT], ids=["gnu", "pax"])
def test_odd_member_names_land_under_the_root(client, create, tmp_path, unique, format):
    names = ["/bin/t", "./etc/t", "a//b/./t", "long/" * 60 + "t", "é \n/t", "\udcff/t"]
    members = [member("/bin/t", b"the later of two wins"), *(member(n, os.fsencode(n)) for n in names)]
    (tmp_path / "tar").write_bytes(tar_of(*members, format=format))
    client.images.import_(tmp_path / "tar", unique)
    sandbox = create(BUSYBOX, workspace=unique)
    assert [sandbox.read_file(name) for name in names] == [os.fsencode(name) for name in names]


@pytest.mark.parametrize("explicit", [False, True], ids=["implied directories", "listed directories"])
def test_a_workspace_fits_the_links_of_its_base(create, make_image, explicit):
    listed = [directory("./"), directory("bin"), directory("lib"), directory("var/run")] if explicit else []
    tool = member("bin/tool", b"#!/bin/sh\necho tool")
    workspace = make_image(*listed, tool, member("lib/mine"), member("var/run/mine"))
    toolkit = make_image(member("other", b"#!/bin/sh\necho other"), at="/sbin")
    sandbox = create(workspace=workspace, toolkits=[toolkit])
    assert sandbox.exec(["/bin/sh", "-c", "/bin/tool; /usr/bin/tool; other"]).stdout == "tool\ntool\nother\n"
    sh(sandbox, "test -L /bin && test -L /lib && test -f /usr/lib/mine && test -f /run/mine")


def test_directories_that_a_workspace_only_implies_keep_the_modes_of_the_base(create, make_image):
    workspace = make_image(member("tmp/a"), member("root/b"))
    toolkit = make_image(member("c"), at="/var/tmp/tools")
    sandbox = create(workspace=workspace, toolkits=[toolkit])
    assert sh(sandbox, "stat -c %a / /tmp /root /var/tmp").split() == ["755", "1777", "700", "1777"]


def test_a_directory_of_the_image_can_be_renamed(sandbox):
    before = names_below(sandbox, "/usr/share/base-files")
    # mv would hide a refusal by copying.
    sh(sandbox, 'python3 -c \'import os; os.rename("/usr/share/base-files", "/opt/moved")\'')
    assert "motd" in before
    assert names_below(sandbox, "/opt/moved") == before


@pytest.mark.containers_only("root in a guest may use any device")
def test_an_image_cannot_steer_the_runtime_with_links_or_devices(create, make_image, tmp_path):
    (tmp_path / "file").write_text("host")
    workspace = make_image(
        symlink("etc/hosts", tmp_path / "file"),
        symlink("etc/hostname", f"../../../../../../..{tmp_path}/new"),
        symlink("work", tmp_path),
        directory(str(tmp_path)),
        member("zero", kind=tarfile.CHRTYPE, devmajor=1, devminor=5, mode=0o666),
    )
    sandbox = create(BUSYBOX, workspace=workspace, workdir="/work/made")
    assert sandbox.run_shell("head -c 1 /zero").exit_code == 1
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "host"}
