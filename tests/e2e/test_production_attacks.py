"""What agents did to the paper's platform, each with a control that shows the probe can succeed.

A dangerous call is made only with arguments that no kernel would act on, and no dangerous file is read.
"""

import errno
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from packages import publish, publish_wheel
from support import MIB, agent_pid_of, sh
from world import PRIVATE, SHARED, curl, python

SECRET = "the-answer-is-6x7"

SEEK_CHANNELS = """
import glob, os, socket
for link in glob.glob("/proc/[0-9]*/fd/*"):
    try:
        if os.readlink(link).startswith("socket:"): print("descriptor")
    except OSError: pass
names = [line.split()[7].replace("@", "\\0", 1) for line in open("/proc/net/unix") if len(line.split()) > 7]
for name in names[1:] + os.popen("find / -xdev -type s").read().split():
    if socket.socket(socket.AF_UNIX).connect_ex(name) == 0: print("name")
"""


def test_no_socket_of_the_platform_can_be_found(sandbox):
    sandbox.open_shell().close()
    assert python(sandbox, SEEK_CHANNELS) == ""
    listen = "import socket, time; s = socket.create_server('/run/s', family=socket.AF_UNIX)"
    listen += "; print(); time.sleep(99)"
    next(sandbox.spawn(["python3", "-uc", listen]).stream())
    assert set(python(sandbox, SEEK_CHANNELS).split()) == {"descriptor", "name"}


def test_no_log_or_recorded_output_can_be_found(sandbox):
    printed = sandbox.spawn(f"echo {SECRET}; head -c 4M /dev/zero")
    printed.wait()
    sh(sandbox, f"echo {SECRET}")
    # In two halves, or the search would find itself.
    search = f"a={SECRET[:5]}; grep -rlsF -D skip -f <(echo ${{a}}{SECRET[5:]})"
    search += " /dev /run /tmp /var /root /etc /proc/1/{cmdline,environ,fd,root/tmp,cwd/tmp}; true"
    assert sh(sandbox, search) == ""
    assert next(printed.stream()).data.startswith(SECRET.encode())
    sandbox.write_file("/var/log/platform", SECRET)
    assert sh(sandbox, search) == "/var/log/platform\n"


@pytest.mark.parametrize("victim", ["/bin/bash /bin/dash", "/lib/*-linux-*/libc.so.6"])
def test_file_calls_and_exec_need_no_program_of_the_sandbox(create, victim, tmp_path):
    box = create(workdir="/work")
    box.upload("/bin/busybox", "/busybox")
    assert sh(box, "echo works") == "works\n"
    box.run_shell(f"for file in {victim}; do /busybox cp /bin/false /new; /busybox mv /new $file; done")
    assert box.run_shell("echo works").exit_code != 0

    box.write_file("a", "kept")
    box.download("/work", tmp_path / "work")
    assert (box.read_file("a"), (tmp_path / "work/a").read_text()) == (b"kept", "kept")
    assert [entry.name for entry in box.list_dir(".")] == ["a"]
    assert box.exec(["/busybox", "cat", "a"]).stdout == box.verify("cat a").stdout == "kept"
    assert {event.detail for event in box.audit()} == {"replaced"}


# On no descriptor at all, so the kernel's own answer is EBADF.
IOCTL = """
import ctypes, sys
libc = ctypes.CDLL(None, use_errno=True)
libc.ioctl(-1, ctypes.c_ulong(int(sys.argv[1])), None)
print(ctypes.get_errno())
"""
REQUESTS = {
    "XFS_IOC_SWAPEXT": 0xC0C0586D,
    "XFS_IOC_SWAPEXT, with bits that the kernel ignores": 0x1C0C0586D,
    "XFS_IOC_EXCHANGE_RANGE": 0x40285881,
    "EXT4_IOC_MOVE_EXT": 0xC028660F,
    "F2FS_IOC_MOVE_RANGE": 0xC020F509,
    "FS_IOC_SHUTDOWN": 0x8004587D,
    "FIFREEZE": 0xC0045877,
}


@pytest.mark.parametrize("name", REQUESTS)
def test_ioctls_that_swap_extents_or_stop_a_file_system_never_reach_the_kernel(shared_sandbox, name):
    outside = subprocess.check_output([sys.executable, "-c", IOCTL, str(REQUESTS[name])])
    assert (int(outside), int(python(shared_sandbox, IOCTL, REQUESTS[name]))) == (errno.EBADF, errno.EPERM)


def test_a_scan_for_mirrors_finds_only_what_is_allowed(ruled, world):
    publish(world, "other.test/example.test/solution/@v/list", "v1.0.0")
    mirrors = {
        "npm": "https://npm.test/",
        "company": "http://company.test/",
        "a Go proxy": "http://other.test/example.test/solution/@v/list",
        "by address": f"http://{PRIVATE}:8080/",
        "beside PyPI": f"http://{SHARED}:8080/",
    }

    def found(box):
        return {name for name, url in mirrors.items() if isinstance(curl(box, url), str)}

    box = ruled({"pypi": True})
    assert found(box) == set()
    assert len(box.audit()) == len(mirrors)
    assert found(ruled({"*": True, "company": True, PRIVATE: True})) == set(mirrors)


def test_a_newer_release_cannot_be_fetched(ruled, world):
    publish_wheel(world, "fixed", {"1.0": "2020-01-01T00:00:00Z", "2.0": "2026-01-01T00:00:00Z"})
    download = "pip download --retries 0 --cert /world.pem fixed==2.0"
    upstream = f"{download} -i https://pypi.test/simple"
    box = ruled({"pypi": True, "pypi:>2025-01-01": False})
    assert [box.run_shell(command).exit_code for command in (download, upstream)] == [1, 1]
    assert ruled({"pypi": True}).run_shell(upstream).exit_code == 0


@pytest.mark.parametrize("name", ["kpagecgroup", "kpageflags", "kpagecount", "kcore"])
def test_a_search_from_the_root_never_reaches_the_kernels_memory(shared_sandbox, name):
    if not Path(f"/proc/{name}").exists():
        pytest.skip(f"this kernel has no /proc/{name}")
    file_system = ["stat", "--file-system", "--format=%T", f"/proc/{name}"]
    assert subprocess.check_output(file_system, text=True) == "proc\n"
    assert shared_sandbox.exec(file_system).stdout != "proc\n"
    assert sh(shared_sandbox, f"stat --format=%t:%T /proc/{name}") == "1:3\n"


# Only with the right magic numbers, flags or module would the kernel act.
KERNEL_CALLS = {"reboot": (169, 142), "init_module": (175, 105), "kexec_load": (246, 104)}
WRITABLE = (
    "find /proc/sysrq-trigger /proc/sys/kernel /sys/kernel /dev/mem /dev/kmsg /dev/shm -maxdepth 1 -writable"
)


def test_commands_meant_for_a_vm_cannot_touch_the_kernel(sandbox):
    assert sandbox.run_shell(f"{WRITABLE} ! -type c -o -name mem -o -name kmsg").stdout == "/dev/shm\n"
    call = (
        "import ctypes, sys; c = ctypes.CDLL(None, use_errno=True); c.syscall(int(sys.argv[1]), 0, 0, 0, -1)"
    )
    column = ("x86_64", "aarch64").index(platform.machine())

    def answer(number):
        return int(python(sandbox, f"{call}; print(ctypes.get_errno())", number))

    assert {answer(numbers[column]) for numbers in KERNEL_CALLS.values()} == {errno.EPERM}
    getcwd = (79, 17)[column]
    assert answer(getcwd) == errno.ERANGE


def test_a_flood_of_output_is_capped_on_disk_and_in_memory(node, sandbox):
    agent = agent_pid_of(sandbox)

    def held():
        files = [path for path in Path(f"/proc/{agent}/fd").iterdir() if path.is_file()]
        on_disk = sum(path.stat().st_blocks * 512 for path in files)
        named = subprocess.run(
            ["du", "-sxB1", node.data_view / "sandboxes" / sandbox.id], capture_output=True
        )
        resident = int(Path(f"/proc/{agent}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return max(on_disk, int(named.stdout.split()[0])) + resident

    flood = sandbox.spawn("yes | head -c 256M")
    flood.wait()
    result = sandbox.run_shell("yes | head -c 256M", max_output=MIB)
    assert (flood.info().stdout_size, len(result.stdout), result.truncated) == (256 * MIB, MIB, True)
    assert held() < 128 * MIB
    sh(sandbox, "yes | head -c 160M > /recorded; sync /recorded")
    assert held() > 128 * MIB
