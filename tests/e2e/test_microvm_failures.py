"""How a microVM can end, and whose fault each end is."""

import os
import signal
import subprocess
import time

import pytest

from libdsec import DSecError
from microvms import QUICK, files_of, keeper_of, needs_x86, qemu_of, run_microvm
from nodes import after_mounting
from on_demand import DATA, Store, assert_reads, flip_a_bit, publish_images
from support import BUSYBOX, eventually, fails, sh, within

pytestmark = needs_x86

PANIC = "echo c > /proc/sysrq-trigger"
STOP_THE_AGENT = "python3 -c 'import ctypes, time; ctypes.CDLL(None).ptrace(16, 1, 0, 0); time.sleep(999)'"


@pytest.fixture
def neighbour(vm):
    """It must not notice."""
    sandbox = vm()
    shell = sandbox.open_shell()
    shell.run("kept=yes")
    yield
    assert shell.run("echo $kept").stdout == "yes\n"


@pytest.mark.usefixtures("neighbour")
@pytest.mark.parametrize(
    ("command", "naming"),
    [
        (PANIC, "Kernel panic - not syncing: sysrq"),
        ("echo b > /proc/sysrq-trigger", "shut down from inside"),
        ("python3 -c 'import ctypes; ctypes.CDLL(None).reboot(0x4321fedc)'", "shut down from inside"),
        ("echo i > /proc/sysrq-trigger", "its agent died"),
        pytest.param(f"sysctl kernel.panic=0; {PANIC}", "it has hung", marks=pytest.mark.long),
    ],
    ids=["panic", "reset", "power off", "kill all", "panic and spin"],
)
def test_wrecking_its_guest_is_the_sandboxs_fault(vm, vm_node, command, naming):
    sandbox = vm()
    with fails("sandbox_crashed", fault="sandbox", naming=naming):
        sandbox.run_shell(command, timeout=300)
    info = eventually(lambda: (info := sandbox.info()).state == "failed" and info)
    assert info.end_reason == "crashed"
    with fails("sandbox_crashed", fault="sandbox", naming=naming):
        sandbox.run_shell("true")


def test_so_is_breaking_what_its_agent_needs(vm):
    sandbox = vm(BUSYBOX)
    sh(sandbox, "umount -l /proc")
    with fails("sandbox_interfered", fault="sandbox", naming="its guest no longer works"):
        sandbox.run_shell("true")


def test_and_keeping_its_changes_from_being_read(vm):
    sandbox = vm(BUSYBOX)
    sh(sandbox, "mkdir /w; echo 20 > /proc/sys/kernel/threads-max")
    for call in (lambda: sandbox.verify("true", keep=["/w"]), lambda: sandbox.pack_diff("never")):
        with fails("sandbox_interfered", fault="sandbox"):
            call()


def test_a_hang_is_found_though_its_trainer_keeps_asking_after_it(vm, threads):
    sandbox = vm()
    waiting = threads.submit(sandbox.run_shell, STOP_THE_AGENT)
    eventually(lambda: sandbox.info().end_reason == "crashed", 60)
    with fails("sandbox_crashed", fault="sandbox", naming="it has hung"):
        waiting.result()


def test_a_panic_while_the_node_is_down_is_still_its_fault(vm, vm_node):
    sandbox = vm()
    sandbox.spawn(f"sleep 1; {PANIC}")
    vm_node.kill()
    eventually(lambda: not qemu_of(sandbox), 30)
    vm_node.start()
    with fails("sandbox_crashed", fault="sandbox", naming="Kernel panic"):
        sandbox.run_shell("true")


@pytest.mark.long
def test_a_quiet_or_starved_guest_has_not_hung(vm):
    sandbox = vm(cpu_cores_limit=0.2)
    assert sh(sandbox, "sleep 9; echo awake") == "awake\n"


@pytest.mark.usefixtures("neighbour")
@pytest.mark.parametrize(
    ("victim", "number", "naming"),
    [
        (qemu_of, signal.SIGKILL, "QEMU was killed by SIGKILL; its console ends with:\n"),
        (qemu_of, signal.SIGTERM, "last words"),
        (keeper_of, signal.SIGKILL, "agent"),
    ],
)
def test_a_kill_from_the_host_is_the_platforms(vm, threads, victim, number, naming):
    sandbox = vm()
    sh(sandbox, "echo '<0>last words' > /dev/kmsg")
    waiting = threads.submit(sandbox.run_shell, "sleep 999")
    eventually(sandbox.processes)
    os.kill(victim(sandbox), number)
    with fails("sandbox_lost", fault="platform", naming=naming):
        waiting.result()


@pytest.mark.parametrize(
    ("damage", "naming"),
    [
        (lambda files: flip_a_bit(files / "own.state", 100_000), "its memory fails its checksum"),
        (
            lambda files: flip_a_bit(files / "own.state", (files / "own.state").stat().st_size - 99),
            "its devices fail",
        ),
        (lambda files: flip_a_bit(files / "own.state", 8), "from a newer dsec"),
        (lambda files: os.truncate(files / "own.state", 5000), "wrong size"),
        (lambda files: (files / "own.state").unlink(), "it is gone"),
        (lambda files: os.truncate(files / "first.2", 70_000), "a file of its disk is cut short"),
    ],
    ids=["memory", "devices", "version", "cut", "gone", "disk"],
)
def test_a_damaged_snapshot_is_named(vm, vm_node, damage, naming):
    sandbox = vm()
    sh(sandbox, "echo '<0>last words' > /dev/kmsg")
    sandbox.pause()
    damage(files_of(vm_node, sandbox))
    with fails("sandbox_lost", fault="platform", naming=naming) as caught:
        sandbox.run_shell("true")
    assert "last words" in caught.value.message


@pytest.mark.parametrize(
    ("limit", "code", "fault"),
    [
        (None, "sandbox_crashed", "sandbox"),
        pytest.param(1024, "sandbox_lost", "platform", marks=pytest.mark.long),
    ],
)
def test_a_full_disk_of_the_nodes_ends_whoever_writes_and_no_pause(new_node, tmp_path, limit, code, fault):
    subprocess.run(["mke2fs", "-qt", "ext4", "-m", "0", tmp_path / "disk", "320M"], check=True)
    node = new_node(start=False, vm="")
    node.data_dir.mkdir()
    node.wrapper = after_mounting("-o", "loop", tmp_path / "disk", node.data_dir)
    node.start().import_busybox()
    with node.client() as client:
        writer, large = (run_microvm(client, BUSYBOX, disk_limit_mb=limit) for _ in range(2))
        sh(
            large,
            "cd /dev/shm; head -c 1048576 /dev/urandom > f; for n in $(seq 200); do cp f $n; done",
        )
        with fails("disk_full", fault="platform", naming="it runs on"):
            large.pause()
        # ext4 gives the failed snapshot's blocks out again only after its next commit.
        subprocess.run(["sync", "--file-system", node.data_view], check=True)
        with fails(code, fault=fault, naming="the node's disk"):
            writer.run_shell("dd if=/dev/zero of=/f bs=1M count=400; sync")
        sh(large, "cmp /dev/shm/f /dev/shm/200")


def test_a_damaged_template_is_made_again(vm, vm_node):
    first = vm()
    template = files_of(vm_node, first) / "base.state"
    first.pause()
    flip_a_bit(template, 5000)
    assert sh(vm(), "echo fine") == "fine\n"
    with fails("sandbox_lost", fault="platform", naming="its template has changed"):
        first.resume()


@pytest.mark.parametrize("layers", ["pmem", pytest.param("blk", marks=pytest.mark.long)])
def test_layers_load_on_demand_and_a_guest_outlasts_the_stores_absence(new_node, tmp_path, threads, layers):
    store = Store(new_node, tmp_path / "store")
    node = publish_images(store.node(patience=1, vm=f'{QUICK}\nlayers = "{layers}"'))
    with node.client() as client:
        sandbox = run_microvm(client, BUSYBOX, workspace=DATA)
        sh(sandbox, "cat /bin/busybox > /dev/null")
        assert_reads(sandbox, "/f0")
        with store.away(), within(30), fails("store_unavailable", fault="platform"):
            sandbox.run_shell("cat /f9")
        eventually(lambda: reads(sandbox, "/f9"), 60)

        # A pause waits for it too, and its silence is no hang.
        with store.away():
            sandbox.spawn("sleep 1; cat /f14 > /dev/null")
            time.sleep(2)
            pausing = threads.submit(sandbox.pause)
            time.sleep(10)
        assert pausing.result().state == "paused"

        doomed = run_microvm(client, BUSYBOX, workspace=DATA)
        with store.away(), within(30):
            with fails("store_unavailable", fault="platform"):
                doomed.run_shell("cat /f20")
            doomed.stop()


def reads(sandbox, name):
    """A call that began while the store was away may still be told so."""
    try:
        assert_reads(sandbox, name)
    except DSecError as error:
        if error.code != "store_unavailable":
            raise
        return False
    return True
