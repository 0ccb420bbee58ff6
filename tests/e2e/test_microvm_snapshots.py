"""A microVM's pauses and forks."""

import time

import pytest

from microvms import files_of, needs_x86, own_mib, qemu_of
from support import MIB, eventually, fails, sh

pytestmark = needs_x86

# Each line that it is fed brings its count, and a secret that only its memory has.
KEEP = "secret=$(od -An -tx8 -N8 /dev/urandom); while read -r _; do echo $((++count)) $secret; done"


def ask(process):
    size = process.info().stdout_size
    process.write("\n")
    eventually(lambda: process.info().stdout_size > size)
    count, secret = b"".join(chunk.data for chunk in process.stream(follow=False)).splitlines()[-1].split()
    return int(count), secret


@pytest.mark.parametrize("seconds", [3, pytest.param(30, marks=pytest.mark.long)])
def test_a_pause_ends_qemu_and_survives_a_restart_of_the_node(vm, vm_node, seconds):
    sandbox = vm()
    keeper = sandbox.spawn(KEEP)
    _, secret = ask(keeper)
    paused = sandbox.pause()
    assert (paused.state, qemu_of(sandbox)) == ("paused", None)
    assert paused.usage.reclaimed_bytes > 20 * MIB
    # It holds only what differs from the template.
    assert (files_of(vm_node, sandbox) / "own.state").stat().st_size < 32 * MIB

    vm_node.restart()
    time.sleep(seconds)
    assert (sandbox.info().state, qemu_of(sandbox)) == ("paused", None)
    assert ask(keeper) == (2, secret)
    before = time.time()
    assert before - 1 < float(sh(sandbox, "date +%s.%N")) < time.time() + 1


def test_a_look_at_a_paused_guest_leaves_it_frozen_and_it_goes_back_to_sleep(vm):
    sandbox = vm()
    counter = sandbox.spawn("while :; do echo; sleep 0.05; done")
    sandbox.pause()
    size = counter.info().stdout_size
    assert qemu_of(sandbox)
    eventually(lambda: not qemu_of(sandbox))
    assert (counter.info().stdout_size, sandbox.info().state) == (size, "paused")


def test_a_failed_snapshot_leaves_it_running(vm, vm_node):
    sandbox = vm()
    keeper = sandbox.spawn(KEEP)
    _, secret = ask(keeper)
    obstacle = files_of(vm_node, sandbox) / "unfinished.state"
    obstacle.mkdir()
    for attempt in (sandbox.pause, lambda: sandbox.fork(2)):
        with fails("internal", fault="platform", naming="it runs on"):
            attempt()
        assert sandbox.info().state == "running"
    obstacle.rmdir()
    assert sandbox.pause().state == "paused"
    assert ask(keeper) == (2, secret)


def test_forks_have_the_memory_processes_and_disk_of_their_source_and_then_their_own(vm):
    source = vm()
    keeper = source.spawn(KEEP)
    _, secret = ask(keeper)
    sh(source, "echo unsynced > /f; head -c 100M /dev/urandom > /dev/shm/held")
    digest = sh(source, "md5sum /dev/shm/held")
    family = [source, *source.fork(2)]
    for each in family:
        assert ask(each.attach_process(keeper.id)) == (2, secret)
        assert sh(each, "md5sum /dev/shm/held") == digest
        assert own_mib(each) < 100  # They share what they have only read.
        sh(each, f"echo {each.id} >> /f; sync; echo 3 > /proc/sys/vm/drop_caches")
    source.stop()
    for each in family[1:]:
        each.pause()
        assert sh(each, "cat /f; md5sum /dev/shm/held") == f"unsynced\n{each.id}\n{digest}"
    assert len({sh(each, "od -An -tx8 -N8 /dev/urandom") for each in family[1:]}) == 2


@pytest.mark.parametrize("paused", [True, False])
@pytest.mark.long
def test_a_line_of_forks_adds_only_its_changes_to_the_disk_and_stays_shallow(vm, vm_node, paused):
    sandbox = vm()
    sh(sandbox, "head -c 40M /dev/urandom > /large; sync")
    digest = sh(sandbox, "md5sum /large")
    for step in range(18):
        if paused:
            sandbox.pause()
        (fork,) = sandbox.fork(1)
        sandbox.stop()
        sandbox = fork
        sh(sandbox, f"echo {step} >> /steps; sync")
        layers = sorted(files_of(vm_node, sandbox).glob("first.*"), key=lambda path: int(path.suffix[1:]))
        assert len(layers) <= 16
        assert layers[-1].stat().st_size < 4 * MIB
    sh(sandbox, "echo 3 > /proc/sys/vm/drop_caches")
    assert sh(sandbox, "md5sum /large; cat /steps") == digest + "".join(f"{step}\n" for step in range(18))
