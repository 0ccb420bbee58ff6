"""Full VMs with no agent. Most of these run a boot sector, which is up in a moment."""

import asyncio
import string
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import pytest

from full_vms import (
    DESKTOP_DISK,
    boot_sector,
    import_disk,
    needs_desktop,
    picture_of,
    run_fullvm,
    run_tiny,
    typed_on,
)
from libdsec import DSecClient, DSecContainerRunArgs
from microvms import needs_x86, qemu_of
from support import BUSYBOX, MIB, REPO, cgroups_of, eventually, fails

pytestmark = needs_x86

PRINTABLE = string.ascii_letters + string.digits + string.punctuation + " \t"


@pytest.fixture
def client(full_vm_node, tmp_path):
    with full_vm_node.client() as client:
        import_disk(client, tmp_path / "tiny", boot_sector())
        yield client


def lit_pixels(sandbox):
    return sum(count for count, colour in picture_of(sandbox.screenshot()).getcolors() if colour != (0, 0, 0))


def test_every_key_arrives_and_shows(client):
    sandbox = run_tiny(client, disk_bus="sata", network_card="e1000", display="vga")
    before = lit_pixels(sandbox)
    sandbox.type_text("\ufeff" + PRINTABLE + "\r\n\n")
    for chord in ("A", "CTRL+C", ["shift", "2"], "shift++", "Escape", "BackSpace"):
        sandbox.press(chord)
    sandbox.press("x", count=3)
    sandbox.key_down("shift")
    sandbox.type_text("up")
    sandbox.key_up("shift")
    sandbox.type_text("low")
    assert typed_on(sandbox) == PRINTABLE + "\r\rA\x03@+\x1b\x08xxxUPlow"
    assert lit_pixels(sandbox) > before + 1000


async def test_inputs_keep_the_order_of_the_calls_and_keys_have_many_names(client, full_vm_node):
    sandbox = run_tiny(client)
    names = ["NumLock", "KeyB", "Digit1", "KP_2", "num3", "Numpad4", "NumpadAdd", "exclam", "Backquote"]
    async with DSecClient(full_vm_node.endpoint) as other:
        same = await other.attach(sandbox.id)
        await asyncio.gather(*map(same.type_text, string.ascii_letters), *map(same.press, names))
        await same.move_mouse(0.4, 399.4)
    assert typed_on(sandbox) == string.ascii_letters + "b1234+!`"


def test_bad_input_is_refused_before_any_of_it_is_done(client):
    sandbox = run_tiny(client)
    for call, naming in [
        (lambda: sandbox.type_text("café"), "'é'"),
        (lambda: sandbox.press("ctrl+banana"), "banana"),
        (lambda: sandbox.press(""), "no key"),
        (lambda: sandbox.press(5), "keys"),
        (lambda: sandbox.click(720, 0, keys="a"), "720 by 400"),
        (lambda: sandbox.drag(0, 0, 5, 400), "720 by 400"),
        (lambda: sandbox.drag(0, 0, 5, 4000), "(5, 4000) is off"),
        (lambda: sandbox.click(-1, 0), "x must"),
        (lambda: sandbox.click(1), "both x and y"),
        (lambda: sandbox.click(button="fourth"), "button"),
        (lambda: sandbox.scroll(down=1001), "down"),
    ]:
        with fails("invalid_argument", naming=naming):
            call()
    with fails("limit_exceeded", naming="10000"):
        sandbox.type_text("x" * 10_001)
    for call in (
        lambda: sandbox.run_shell("true"),
        lambda: sandbox.read_file("/a"),
        lambda: sandbox.verify("true"),
    ):
        with fails("unsupported", naming="agent"):
            call()
    assert (typed_on(sandbox), sandbox.audit()) == ("", [])


def test_only_a_full_vm_has_a_screen(client, full_vm_node):
    full_vm_node.import_busybox()
    sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))
    for call in (sandbox.screenshot, sandbox.click, lambda: sandbox.pack_diff("never", memory=True)):
        with fails("unsupported", naming="only a full VM"):
            call()


def test_typing_goes_on_through_a_pause_and_a_restart_of_the_node_and_is_done_once(
    client, full_vm_node, threads
):
    sandbox = run_tiny(client)
    typing = threads.submit(sandbox.type_text, PRINTABLE * 2)
    eventually(lambda: typed_on(sandbox))
    sandbox.pause()
    assert (qemu_of(sandbox), typing.done()) == (None, False)
    full_vm_node.restart()
    sandbox.resume()
    typing.result()
    assert (typed_on(sandbox), sandbox.info().machine.agent) == (PRINTABLE * 2, False)


def test_forks_and_snapshots_have_the_screen_as_it_was(client):
    source = run_tiny(client)
    blank = lit_pixels(source)
    source.type_text("#" * 20)
    typed = lit_pixels(source)
    source.pause()
    image = source.pack_diff("typed").image
    assert (image.kind, source.info().state) == ("snapshot", "paused")
    copies = [*source.fork(2), run_fullvm(client, "typed"), source]
    assert [each.info().machine.started_by for each in copies] == ["fork", "fork", "snapshot", "boot"]
    cursor = 20
    for number, each in enumerate(copies):
        assert abs(lit_pixels(each) - typed) <= cursor
        each.type_text(str(number))
        assert each.console().endswith(str(number))

    assert source.pack_diff("cold", memory=False).image.kind == "disk"
    for booted in (
        run_fullvm(client, "cold"),
        run_fullvm(client, "typed", cold_boot=True, memory_limit_mb=256),
    ):
        assert abs(lit_pixels(booted) - blank) <= cursor
    for field, value in [("memory_limit_mb", 256), ("firmware", "uefi"), ("display", "vga")]:
        with fails("invalid_argument", naming=f"the snapshot's {field}"):
            run_fullvm(client, "typed", **{field: value})


def test_a_line_of_snapshots_stays_short(client):
    run_tiny(client).pack_diff("line")
    layers = []
    for _ in range(9):
        with run_fullvm(client, "line") as sandbox:
            sandbox.type_text("a")
            layers.append(len(sandbox.pack_diff("line").image.layers))
            assert typed_on(sandbox) == "a"
    assert layers[7] < layers[6]


def spares_of(node):
    return {name for name in node.sandbox_dirs() if name.startswith("spare-")}


def test_a_snapshot_in_demand_is_restored_ahead_within_the_budget(new_node, tmp_path):
    node = new_node(vm="ahead_mb = 100")
    with node.client() as client:
        import_disk(client, tmp_path / "tiny", boot_sector())
        run_tiny(client).pack_diff("ready")
        for _ in range(8):
            run_fullvm(client, "ready").stop()
        eventually(lambda: len(spares_of(node)) > 1)
        time.sleep(3)
        spares = spares_of(node)
        assert len(spares) < 100 / 16

        sandbox = run_fullvm(client, "ready", cpu_cores_limit=0.5, job="j")
        node.restart()
        sandbox.type_text("ahead")
        info = sandbox.info()
        assert (typed_on(sandbox), info.machine.started_by, info.usage.memory_bytes > MIB) == (
            "ahead",
            "ahead",
            True,
        )
        sandbox.stop()
        assert (cgroups_of(*spares), spares_of(node)) == ([], set())

        for _ in range(2):
            run_fullvm(client, "ready").stop()
        eventually(lambda: spares_of(node))
        client.images.remove("ready")
        eventually(lambda: not spares_of(node))


def test_a_render_node_that_does_not_work_gives_2d_unless_3d_is_demanded(new_node, client, tmp_path):
    with fails("missing_feature", naming="no render node", fault="platform"):
        run_tiny(client, display="virtio_3d")
    with new_node(vm='render_node = "/dev/zero"').client() as other:
        import_disk(other, tmp_path / "tiny", boot_sector())
        with fails("missing_feature", naming="render node", fault="platform"):
            run_tiny(other, display="virtio_3d")
        assert run_tiny(other).info().machine.display == "virtio_2d"


def test_the_program_types_and_takes_screenshots(client, full_vm_node, tmp_path):
    def dsec(*words):
        return full_vm_node.cli(*words, check=True).stdout

    id = (
        dsec("create", "--backend=fullvm", "--no-agent", "-m", "128m", "--display=vga", "tiny")
        .decode()
        .strip()
    )
    dsec("type", id, "a B")
    dsec("press", id, "esc")
    dsec("click", id, "5", "5", "--button=right")
    assert dsec("console", id).endswith(b"login: a B\\u001b\n")
    dsec("screenshot", id, tmp_path / "screen.png")
    assert (
        picture_of((tmp_path / "screen.png").read_bytes()).size
        == picture_of(dsec("screenshot", id, "-")).size
    )


@pytest.mark.long
@needs_desktop
def test_the_example_of_computer_use_earns_its_rewards(client, full_vm_node):
    client.images.import_(DESKTOP_DISK, "desktop", disk=True)
    example = [sys.executable, "-m", "examples.computer_use", "desktop"]
    output = subprocess.check_output(example, cwd=REPO, env=full_vm_node.env, text=True)
    assert [line.split()[1] for line in output.splitlines()] == ["1.0"] * 3


@pytest.mark.long
@needs_desktop
@pytest.mark.parametrize(
    "hardware",
    [
        {"firmware": "uefi", "screen_width": 1920, "screen_height": 1080},
        {
            "disk_bus": "sata",
            "network_card": "e1000",
            "display": "vga",
            "screen_width": 1024,
            "screen_height": 768,
        },
    ],
    ids=["uefi", "plain"],
)
def test_a_desktop_takes_the_mouse_and_serves_a_port(client, hardware):
    client.images.import_(DESKTOP_DISK, "desktop", disk=True)
    booted = run_fullvm(client, "desktop", agent=False, memory_limit_mb=768, cpu_cores_limit=1, **hardware)
    booted.wait_for_port(8000, timeout=300)
    eventually(lambda: picture_of(booted.screenshot()).getpixel((50, 240)) == (0x40, 0xC0, 0x40), 60)
    (sandbox,) = booted.fork()
    size = width, height = hardware["screen_width"], hardware["screen_height"]
    assert picture_of(sandbox.screenshot()).size == size

    def seen_after(action):
        before = len(sandbox.request(8000, "GET", "/").json())
        action()
        time.sleep(1)
        return sandbox.request(8000, "GET", "/").json()[before:]

    corner = [width - 1, height - 1]
    assert seen_after(lambda: sandbox.click(*corner, button="right", keys="ctrl")) == [
        ["press", 3, *corner, 4],
        ["release", 3, *corner, 4],
    ]
    assert seen_after(lambda: sandbox.drag(300, 400, 701, 555)) == [
        ["press", 1, 300, 400, 0],
        ["release", 1, 701, 555, 0],
    ]
    assert [event[0] for event in seen_after(lambda: sandbox.click(333, 444, count=2))][2] == "double"
    scrolled = seen_after(lambda: sandbox.scroll(500, 500, down=-2, right=1))
    assert [(event[1], event[4]) for event in scrolled if event[0] == "press"] == [(4, 0), (4, 0), (5, 1)]

    sandbox.click(100, 160)
    sandbox.type_text("wrong")
    sandbox.pause()
    sandbox.press("ctrl+a")
    sandbox.type_text(PRINTABLE[:-1] * 3)
    assert ["submit", PRINTABLE[:-1] * 3] in seen_after(lambda: sandbox.click(100, 250))
    with sandbox.forward(8000) as forward:
        assert build_opener(ProxyHandler({})).open(forward.url).read().startswith(b"[[")
    with fails("port_closed", fault="sandbox"):
        sandbox.request(8001, "GET", "/")
    assert booted.request(8000, "GET", "/").json() == []
