"""What programs are told of a sandbox's size, and the cores that it is pinned to."""

import os

import pytest

from libdsec import DSecContainerRunArgs
from support import BACKEND, BUSYBOX, eventually, host_pids_of, sh

CORES = len(os.sched_getaffinity(0))
LOOP = "while :; do :; done"

several_cores = pytest.mark.skipif(CORES < 2, reason="needs two cores")


def meminfo(sandbox):
    lines = sh(sandbox, "cat /proc/meminfo", user="65534").splitlines()
    return {name.rstrip(":"): int(kibibytes) >> 10 for name, kibibytes, *_ in map(str.split, lines)}


def cores_of(sandbox):
    return {frozenset(os.sched_getaffinity(pid)) for pid in host_pids_of(sandbox.id)}


@pytest.mark.parametrize(("limit", "cores"), [(0.3, 1), (1, 1), (1.5, min(2, CORES)), (None, CORES)])
@pytest.mark.not_full_vms("a snapshot has its own size")
def test_programs_count_the_sandboxes_cores(create, limit, cores):
    if cores == CORES != os.cpu_count():
        pytest.skip("the tests have only some of the host's cores")
    ways = """
        nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo
        python3 -c 'import os; print(os.cpu_count())'
    """
    assert sh(create(cpu_cores_limit=limit), ways, user="nobody").split() == [str(cores)] * 4


@pytest.mark.containers_only("a guest's is its kernel's own")
def test_meminfo_has_the_limit_follows_the_use_and_cannot_be_changed(create):
    sandbox = create(memory_limit_mb=256)
    assert (meminfo(sandbox)["MemTotal"], meminfo(sandbox)["MemAvailable"] > 240) == (256, True)
    assert sh(sandbox, "free -m").splitlines()[1].split()[1] == "256"
    sh(sandbox, "head -c 100M /dev/zero > /dev/shm/f")
    eventually(lambda: 140 < meminfo(sandbox)["MemAvailable"] <= 156)
    for attempt in ("echo > /proc/meminfo", "chmod 666 /proc/meminfo", "ls /dev/meminfo"):
        assert sandbox.run_shell(attempt).exit_code != 0


@pytest.mark.not_full_vms("a snapshot has its own size")
def test_meminfo_promises_no_more_than_the_host_has(create):
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    total = meminfo(create(BUSYBOX, memory_limit_mb=1 << 24))["MemTotal"]
    assert (host if BACKEND == "container" else 0.99 * host) <= total <= host


@several_cores
@pytest.mark.containers_only("QEMU is not pinned")
def test_busy_sandboxes_on_one_core_are_moved_apart_also_by_the_next_node(new_node):
    two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    node = new_node(wrapper=["taskset", "--cpu-list", two])
    node.import_busybox()
    with node.client() as client:
        by_core = {}
        for _ in range(3):
            sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, cpu_cores_limit=0.2))
            sh(sandbox, f"mkfifo /go; (read line < /go; {LOOP}) &")
            by_core.setdefault(cores_of(sandbox).pop(), []).append(sandbox)
        pair = max(by_core.values(), key=len)[:2]
        node.restart()
        for sandbox in pair:  # With no call, so that only their work can show it.
            with open(f"/proc/{host_pids_of(sandbox.id)[0]}/root/go", "w") as go:
                go.write("\n")
        eventually(lambda: cores_of(pair[0]).isdisjoint(cores_of(pair[1])))
        for sandbox in pair:
            online, status = sh(
                sandbox, "cat /sys/devices/system/cpu/online; grep _allowed_list /proc/self/status"
            ).split("\n", 1)
            assert status.split()[1] == online
