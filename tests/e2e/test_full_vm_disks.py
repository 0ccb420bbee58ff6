"""Importing disks, good and bad, and those that don't boot."""

import gzip
import pickle
import random
import struct
import subprocess
from contextlib import suppress

import pytest

from full_vms import boot_sector, import_disk, picture_of, run_fullvm, run_tiny, typed_on
from libdsec import DSecContainerRunArgs, DSecError, DSecFnCallArgs, DSecFullVMRunArgs
from microvms import needs_x86
from support import BUSYBOX, MIB, eventually, fails, sh
from tars import member

pytestmark = needs_x86


@pytest.fixture
def client(full_vm_node):
    with full_vm_node.client() as client:
        yield client


def qemu_img(*words):
    subprocess.run(["qemu-img", *map(str, words)], check=True, capture_output=True)


@pytest.fixture
def qcow2(tmp_path):
    (tmp_path / "raw").write_bytes(boot_sector() + bytes(range(256)) * 4096)
    qemu_img("convert", "-f", "raw", "-O", "qcow2", tmp_path / "raw", tmp_path / "disk.qcow2")
    return tmp_path / "disk.qcow2"


def test_a_disk_is_the_same_image_in_any_form_and_holds_only_its_data(client, full_vm_node, qcow2, tmp_path):
    qemu_img("convert", "-c", "-O", "qcow2", "-o", "compat=0.10", qcow2, tmp_path / "old")
    digests = {
        client.images.import_(tmp_path / name, name, disk=True).digest for name in ("raw", qcow2.name, "old")
    }
    piped = full_vm_node.cli("image", "import", "--disk", "-", "piped", input=qcow2.read_bytes())
    assert digests == {piped.stdout.decode().strip()}

    qemu_img("resize", qcow2, "1T")
    image = client.images.import_(qcow2, "thin", disk=True)
    assert (image.kind, image.size_bytes < 2 * MIB) == ("disk", True)
    assert run_tiny(client, "thin").info().machine.started_by == "boot"


def with_backing_file(path):
    qemu_img("create", "-f", "qcow2", "-u", "-b", path.with_name("raw"), "-F", "raw", path, "1M")


def with_data_file(path):
    qemu_img("create", "-f", "qcow2", "-o", f"data_file={path.with_name('data')}", path, "1M")


def edited(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def cut_raw(_):
    entry = struct.pack("<B3xB3xII", 0x80, 0x83, 2048, 100_000)
    return (bytes(446) + entry.ljust(64, b"\0") + b"\x55\xaa").ljust(MIB, b"\0")


@pytest.mark.parametrize(
    ("spoil", "naming"),
    [
        (with_backing_file, "names the backing file"),
        (with_data_file, "names an external data file"),
        (edited(lambda disk: disk[: len(disk) // 2]), "damaged"),
        (edited(lambda disk: disk[:40] + b"\x7f" * 8 + disk[48:]), "damaged"),
        (edited(lambda disk: disk[:7] + b"\x09" + disk[8:]), "damaged"),
        (edited(lambda disk: disk[:35] + b"\x02" + disk[36:]), "encrypted"),
        (edited(cut_raw), "damaged: it is cut short"),
        (edited(gzip.compress), "gzip file"),
        (edited(lambda _: b'# Disk DescriptorFile\nRW 8 FLAT "/etc/hostname" 0\n'), "VMDK file"),
        (edited(lambda _: b"<h1>Not Found</h1>"), "no disk"),
        (edited(lambda _: b""), "empty"),
    ],
)
def test_a_bad_disk_is_named_as_such_and_leaves_nothing(client, full_vm_node, qcow2, spoil, naming):
    spoil(qcow2)
    with fails("invalid_image", naming=naming):
        client.images.import_(qcow2, "bad", disk=True)
    assert ("bad:latest" in [image.name for image in client.images.list()], full_vm_node.sandbox_dirs()) == (
        False,
        set(),
    )


def test_a_disk_past_the_limit_is_refused(client, qcow2):
    qemu_img("resize", qcow2, "3T")
    with fails("limit_exceeded", naming="2048 GiB"):
        client.images.import_(qcow2, "huge", disk=True)


def test_an_image_that_was_put_together_by_hand_gets_no_file_of_the_host(client, qcow2, tmp_path):
    client.images.import_(qcow2, "honest", disk=True)
    client.images.export("honest", tmp_path / "honest.tar")
    assert client.images.import_(tmp_path / "honest.tar", "copy").kind == "disk"
    assert run_tiny(client, "copy").info().state == "running"

    with_data_file(qcow2)
    manifest = (
        b'{"version": 1, "bytes": 1048576, "disks": 1, "states": 0, "has_outline": false, "hardware": null}'
    )
    (tmp_path / "manifest.json").write_bytes(manifest)
    recipe = f"""FROM scratch
        COPY {qcow2.name} /.dsec-vm/disk-0
        COPY manifest.json /.dsec-vm/
        LABEL dsec.disk=disk"""
    client.images.build(tmp_path, "forged", dockerfile_text=recipe)
    with fails("invalid_image", naming="external data file"):
        run_tiny(client, "forged")


def test_disks_and_other_images_are_not_taken_for_each_other(client, full_vm_node, tmp_path):
    import_disk(client, tmp_path / "tiny", boot_sector())
    full_vm_node.import_members("files", member("a"))
    for call in (
        lambda: client.run_container(DSecContainerRunArgs("tiny")),
        lambda: client.run_fncall(DSecFnCallArgs(image="tiny", code="")),
        lambda: client.run_fullvm(DSecFullVMRunArgs("tiny", workspace="tiny")),
        lambda: client.images.check("tiny"),
        lambda: client.images.export("tiny", tmp_path / "never.tar", workspace="files"),
    ):
        with fails("invalid_image", naming="is a VM's disk"):
            call()
    with pytest.raises(DSecError, match="is a VM's disk"):
        client.images.build(tmp_path, "never", dockerfile_text="FROM tiny\nRUN true")
    with fails("invalid_archive", naming="--disk"):
        client.images.import_(tmp_path / "tiny", "never")
    assert b"--backend fullvm" in full_vm_node.cli("create", "--no-agent", "tiny").stderr
    with fails("invalid_image", naming="--disk"):
        run_tiny(client, "files")
    with fails("invalid_argument", naming="agent"):
        run_tiny(client, workspace="files")


@pytest.mark.parametrize(
    ("disk", "fields", "naming", "shown"),
    [
        (bytes(MIB), {}, "the BIOS finds nothing", "No bootable device"),
        (boot_sector("Loading..."), {"boot_timeout": 2}, "no system has come up", "Loading..."),
        (boot_sector(), {"boot_timeout": 2, "agent": True}, "no agent has started", "login:"),
        # It writes to ACPI's register for switching off.
        (boot_sector("Bye", bytes.fromhex("ba0406 b80020 ef ebfe")), {}, "shut down", "Bye"),
        pytest.param(boot_sector(), {"firmware": "uefi"}, "UEFI finds no", "BdsDxe", marks=pytest.mark.long),
    ],
    ids=["blank", "stuck", "no agent", "switched off", "uefi"],
)
def test_a_disk_that_does_not_boot_shows_its_console_and_screen(
    client, tmp_path, disk, fields, naming, shown
):
    import_disk(client, tmp_path / "dud", disk)
    with fails("boot_failed", naming=naming) as caught:
        run_tiny(client, "dud", **fields)
    error = pickle.loads(pickle.dumps(caught.value))
    assert shown in error.message
    assert len(picture_of(error.screenshot).getcolors()) > 1
    assert client.list() == []


def test_the_program_says_where_the_screen_of_a_failed_boot_is(client, full_vm_node, tmp_path):
    import_disk(client, tmp_path / "dud", bytes(MIB))
    env = full_vm_node.env | {"TMPDIR": str(tmp_path)}
    result = full_vm_node.cli("create", "--backend", "fullvm", "-m", "128m", "dud", env=env, text=True)
    assert (result.returncode, "[boot_failed]\ndsec:   " in result.stderr) == (125, True)
    (screen,) = tmp_path.glob("*.png")
    assert (str(screen) in result.stderr, picture_of(screen.read_bytes()).size) == (True, (720, 400))


def test_a_boot_can_be_watched_and_given_up(client, tmp_path):
    import_disk(client, tmp_path / "slow", boot_sector("Loading..."))
    sandbox = run_tiny(client, "slow", wait_for_boot=False, agent=True, boot_timeout=1)
    eventually(lambda: "Loading..." in sandbox.console())
    with fails("boot_failed", naming="Loading...", fault="request"):
        sandbox.run_shell("true")
    sandbox.stop()
    with fails("deadline_exceeded", fault="platform"):
        client.run_fullvm(DSecFullVMRunArgs("slow", memory_limit_mb=128), timeout=1)
    eventually(lambda: client.list() == [])


def test_a_disk_and_its_snapshot_load_on_demand_on_another_node(directory_store, tmp_path):
    with directory_store.node(vm="").client() as client:
        import_disk(client, tmp_path / "tiny", boot_sector() + bytes(range(256)) * (128 << 10))
        with run_tiny(client) as sandbox:
            sandbox.type_text("here")
            sandbox.pack_diff("typed")
    with directory_store.node(vm="").client() as client, run_fullvm(client, "typed") as sandbox:
        sandbox.type_text("there")
        assert typed_on(sandbox) == "there"
        assert 0 < client.images.cache().stored_bytes < 20 * MIB


def test_a_guest_that_waits_for_the_store_says_so_and_goes_on(directory_store, tmp_path):
    # At a key, the BIOS reads a sector 16 MiB in. The address packet lies after the code.
    code = bytes.fromhex("b400 cd16 be407c b442 b280 cd13 baf803 b021 ee ebfe")
    disk = bytearray(boot_sector(then=code) + random.Random(0).randbytes(20 * MIB))
    disk[0x40:0x50] = struct.pack("<BBHHHQ", 16, 0, 1, 0x8000, 0, 32768)
    with directory_store.node(vm="").client() as client:
        import_disk(client, tmp_path / "tiny", disk)
    with directory_store.node(vm="", patience=1).client() as client:
        sandbox = run_tiny(client)
        packs = directory_store.path / "packs"
        packs.rename(tmp_path / "away")

        def look():
            with suppress(DSecError):
                return not sandbox.screenshot()
            return True

        with suppress(DSecError):
            sandbox.press("a")
        eventually(look)
        with pytest.raises(DSecError) as caught:
            sandbox.screenshot()
        assert caught.value.fault == "platform"
        (tmp_path / "away").rename(packs)
        eventually(lambda: typed_on(sandbox) == "!")


def test_a_sandbox_cannot_have_its_holes_stored_as_a_disks_are(client, full_vm_node):
    full_vm_node.import_busybox()
    sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))
    sh(sandbox, "mkdir /.dsec-vm; truncate -s 64M /.dsec-vm/disk-0")
    assert sandbox.pack_diff("holes").image.layers[-1].data_bytes == 0
