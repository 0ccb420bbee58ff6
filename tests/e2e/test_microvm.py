"""What only a microVM has. The conformance suite covers the rest."""

import hashlib
import json
import os
import time
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from microvms import SMALL, files_of, keeper_of, needs_x86, own_mib, qemu_of, run_microvm, status_of_pid
from support import BASE_TAR, BUSYBOX, DEBIAN, REPO, eventually, fails, sh
from tars import busybox_members, tar_of

pytestmark = needs_x86

DOCKER_TAR = REPO / "build/images/docker-base.tar"
CACHED_KIB = "awk '/^(Active|Inactive).file/ { sum += $2 } END { print sum }' /proc/meminfo"


def test_root_has_a_kernel_of_its_own(vm):
    sandbox = vm(BUSYBOX)
    assert sandbox.info().backend == "microvm"
    assert sh(sandbox, "uname -r").startswith("6.12.")
    sh(sandbox, "mkdir /mnt && mount -t tmpfs none /mnt && sysctl -qw vm.swappiness=7 && unshare -Urn true")
    # The kernel loads a module when it needs one, by itself.
    assert "squashfs" in sh(sandbox, "mount -t squashfs /dev/null /mnt 2>/dev/null; cat /proc/modules")
    assert "squashfs.ko" in sh(sandbox, "cat /lib/modules/$(uname -r)/modules.dep")
    sh(sandbox, "echo '<0>from inside' > /dev/kmsg")
    eventually(lambda: "from inside" in sandbox.console())


def test_guests_of_one_template_have_their_own_randomness_identity_and_clock(vm):
    facts = "head -c 16 /dev/urandom | od -An -tx8; cat /proc/sys/kernel/random/boot_id; date +%s.%N"
    seen = []
    for sandbox in (vm(), vm()):
        before = time.time()
        *unique, clock = sh(sandbox, facts).splitlines()
        assert before - 1 < float(clock) < time.time() + 1
        seen += unique
    assert len(set(seen)) == 4


def test_freed_and_cold_memory_returns_to_the_host_and_the_template_stays_as_it_was(vm, vm_node):
    sandbox = vm()
    template = files_of(vm_node, sandbox) / "base.state"
    digest = hashlib.sha1(template.read_bytes()).digest()
    sh(sandbox, "true")
    idle = own_mib(sandbox)
    sh(sandbox, "head -c 150M /dev/zero > /dev/shm/freed; head -c 150M /dev/zero > /cold; sync")
    assert own_mib(sandbox) > idle + 250
    sh(sandbox, "rm /dev/shm/freed")
    eventually(lambda: own_mib(sandbox) < idle + 80, 60)
    assert sandbox.stat("/cold").size == 150 << 20
    assert hashlib.sha1(template.read_bytes()).digest() == digest


def test_images_are_read_in_place_and_cannot_be_written(vm):
    sandbox = vm()
    sh(sandbox, "tar cf - /usr/lib/x86_64-linux-gnu 2>/dev/null | cat > /dev/null")
    assert int(sh(sandbox, CACHED_KIB)) < 20_000
    before = sh(sandbox, "md5sum /usr/bin/git")
    sandbox.run_shell("dd if=/dev/zero of=/dev/pmem0 bs=1M count=400")
    assert sh(vm(), "md5sum /usr/bin/git") == before


@pytest.mark.parametrize("settings", ['layers = "BLK"', "templates = false\nreclaim = false"])
def test_each_mechanism_can_be_turned_off(new_node, settings):
    node = new_node(vm=settings)
    node.import_busybox()
    with node.client() as client:
        sandbox = run_microvm(client, BUSYBOX)
        assert ("pmem0" in sh(sandbox, "ls /dev")) == ("BLK" not in settings)
        assert (files_of(node, sandbox) / "base.state").exists() == ("templates" not in settings)
        sh(sandbox, "echo kept > /dev/shm/f")
        sandbox.pause()
        assert sh(sandbox.fork(1)[0], "cat /dev/shm/f; md5sum < /bin/busybox").split()[:2] == [
            "kept",
            hashlib.md5(Path("/bin/busybox").read_bytes()).hexdigest(),
        ]


def test_qemu_is_confined(vm):
    sandbox = vm()
    qemu, keeper = qemu_of(sandbox), keeper_of(sandbox)
    status = status_of_pid(qemu)
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert int(status["Seccomp_filters"]) > int(status_of_pid(keeper)["Seccomp_filters"]) > 0
    assert len({"0", status["Uid"].split()[0], status_of_pid(keeper)["Uid"].split()[0]}) == 3
    for kind in ("ipc", "mnt", "net", "pid", "user", "uts"):
        assert os.readlink(f"/proc/{qemu}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    assert sorted(os.listdir(f"/proc/{qemu}/root")) == ["dev", "lib", "lib64", "proc", "usr"]
    assert "kvm" not in os.listdir(f"/proc/{qemu}/root/dev")
    assert all(os.statvfs(f"/proc/{qemu}/root/{name}").f_flag & os.ST_RDONLY for name in (".", "usr"))


def test_protected_paths_cost_root_its_hold_on_the_kernel(vm):
    sandbox = vm(BUSYBOX, protected_paths=["/bin/busybox"])
    for attempt in (
        "rm /bin/busybox",
        "umount /bin/busybox",
        "unshare -Urm umount /bin/busybox",
        "mknod /dev/disk b 254 0 && head -c 1 /dev/disk",
        "mknod /dev/shm/disk b 254 0 && head -c 1 /dev/shm/disk",
        "mknod /disk b 254 0 && head -c 1 /disk",
        "echo /evil > /proc/sys/kernel/modprobe",
        "echo /evil > /sys/kernel/uevent_helper",
        "cat /proc/1/mem",
    ):
        assert sandbox.run_shell(attempt).exit_code != 0, attempt
    assert sh(sandbox, "echo c > /proc/sysrq-trigger; echo alive") == "alive\n"


def test_what_a_microvm_cannot_have_is_refused(vm, vm_node):
    with fails("invalid_argument", naming="memory_limit_mb must be from 128"):
        vm(memory_limit_mb=64)
    with fails("unsupported", naming="gpu"):
        vm(gpu="shared")
    with vm_node.client() as client:
        with fails("invalid_argument", naming="DSecMicroVMRunArgs"):
            client.run_microvm(DSecContainerRunArgs(DEBIAN))
        with fails("unsupported", naming="console"):
            client.run_container(DSecContainerRunArgs(DEBIAN)).console()


@pytest.mark.parametrize(
    ("qemu", "naming"),
    [
        ("/usr/bin/absent", "qemu-system-x86"),
        ("/usr/bin/true", "7.2 or later"),
        (BASE_TAR, "nothing of the host but /usr"),
    ],
)
def test_a_host_without_qemu_says_so(new_node, qemu, naming):
    node = new_node(vm=f'qemu = "{qemu}"')
    node.import_busybox()
    with node.client() as client, fails("missing_feature", fault="platform", naming=naming):
        run_microvm(client, BUSYBOX)


def test_the_command_line_and_the_doctor(vm_node):
    size = ["--memory", f"{SMALL['memory_limit_mb']}m", "--cpus", "1"]
    ran = vm_node.cli(
        "run", "--backend", "microvm", *size, DEBIAN, "--", "sh", "-c", "cat; exit 3", input=b"in"
    )
    assert (ran.returncode, ran.stdout) == (3, b"in"), ran.stderr
    doctor = vm_node.cli(
        "doctor", "--json", "--config", vm_node.home / "config.toml", "--data-dir", vm_node.home / "d"
    )
    (finding,) = (each for each in json.loads(doctor.stdout) if each["name"] == "microVMs")
    assert finding["detail"].startswith("Linux 6.12")
    assert "emulated" in finding["detail"]


def start_docker(sandbox):
    """As the manual does."""
    daemon = sandbox.spawn("rm -rf /run/docker*; exec dockerd")
    ready = sandbox.run_shell("until docker info; do sleep 1; done", timeout=120)
    assert ready.exit_code == 0, b"".join(chunk.data for chunk in daemon.stream(follow=False))


@pytest.mark.long
def test_docker_runs_a_container_inside(vm, vm_node):
    with vm_node.client() as client:
        client.images.import_(DOCKER_TAR, "docker")
    sandbox = vm("docker", memory_limit_mb=1024, cpu_cores_limit=2)
    start_docker(sandbox)
    assert sh(sandbox, "docker info --format '{{.Driver}} {{.CgroupVersion}}'") == "overlay2 2\n"
    sh(sandbox, "docker import - busybox", stdin=tar_of(*busybox_members()))
    assert (
        sh(sandbox, "docker run --rm --memory 64m busybox cat /sys/fs/cgroup/memory.max") == f"{64 << 20}\n"
    )

    serve = "echo served > /index.html; httpd -f -p 80 -h /"
    sh(sandbox, f"docker run -d -p 8080:80 busybox sh -c '{serve}'")
    sandbox.wait_for_port(8080)
    sandbox.pause()
    for each in (sandbox, *sandbox.fork(1)):
        assert each.request(8080, "GET", "/").body == b"served\n"
    # Docker's data is on a disk of its own, and no part of the sandbox's changes.
    assert sh(sandbox, "stat -fc %T /var/lib/docker") == "ext2/ext3\n"
    packed = vm(sandbox.pack_diff("after-docker"), memory_limit_mb=1024, cpu_cores_limit=2)
    assert sh(packed, "ls /var/lib/docker") == ""
    start_docker(packed)


def test_the_host_holds_it_to_its_cpu_limit_and_it_knows_its_size(vm):
    sandbox = vm(cpu_cores_limit=0.5)
    assert 480 <= int(sh(sandbox, "awk '/MemTotal/ { print $2 }' /proc/meminfo")) >> 10 <= 512
    began, spent = time.monotonic(), sandbox.info().usage.cpu_seconds
    assert sandbox.run_shell("nproc; while :; do :; done", timeout=3).stdout == "1\n"
    assert (sandbox.info().usage.cpu_seconds - spent) / (time.monotonic() - began) < 0.6


@pytest.mark.long
def test_holes_are_not_sent_over_the_line(vm):
    sandbox = vm(BUSYBOX)
    sh(sandbox, "mkdir /w; echo first > /w/f; truncate -s 1G /w/f; echo last >> /w/f; truncate -s 2G /w/f")
    spent = sandbox.info().usage.cpu_seconds
    look = f"head -c 6 /w/f; dd if=/w/f bs=1 skip={1 << 30} count=5 status=none; stat -c %s /w/f"
    assert sandbox.verify(look, keep=["/w"]).stdout == f"first\nlast\n{2 << 30}\n"
    assert sandbox.info().usage.cpu_seconds - spent < 20  # As zeros they would take minutes.
