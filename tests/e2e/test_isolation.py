"""What root inside a sandbox cannot see or do. Each probe is harmless even if it gets through."""

import errno
import os
import platform
import socket
from pathlib import Path

import pytest

from support import BUSYBOX, agent_pid_of, host_pids_of, sh, status_of

DOCKER_CAPABILITIES = "00000000a80425fb"
NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
CLONE_NEWUSER = 0x10000000

# Numbers on x86-64 and arm64, and arguments for which the kernel would not answer EPERM or ENOSYS.
SYSTEM_CALLS = {
    "keyctl": ((250, 219), "-1"),
    "add_key": ((248, 217), "0, 0, 0, 0, 0"),
    "bpf": ((321, 280), "-1, 0, 0"),
    "io_uring_setup": ((425, 425), "0, 0"),
    "perf_event_open": ((298, 241), "0, 0, 0, 0, -1"),
    "userfaultfd": ((323, 282), "1"),
    "fsopen": ((430, 430), "0, 0"),
    "unshare": ((272, 97), f"{CLONE_NEWUSER}"),
    "clone": ((56, 220), f"{CLONE_NEWUSER | 0x200}, 0, 0, 0, 0"),
}


def errno_of(sandbox, statement):
    """The errno that a Python statement fails with in the sandbox, or 0."""
    program = f"""
import ctypes, os, resource, socket
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *arguments):
    if getattr(libc, name)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)) < 0:
        raise OSError(ctypes.get_errno(), name)
try:
    {statement}
    print(0)
except OSError as error:
    print(error.errno)
"""
    return int(sh(sandbox, "python3 -S", stdin=program))


def test_every_namespace_is_the_sandboxes_own(create):
    sandboxes = [create(BUSYBOX), create(BUSYBOX)]
    # A cgroup namespace may last only as long as its command, and its number can then be used again.
    for name in NAMESPACES:
        seen = {sh(sandbox, f"sleep 999 & readlink /proc/self/ns/{name}").strip() for sandbox in sandboxes}
        assert len(seen | {os.readlink(f"/proc/self/ns/{name}")}) == 3, name


def test_neighbours_share_no_process_file_port_or_ipc(create):
    one, other = create(), create()
    listen = "import os, socket, time; s = socket.create_server(('', 8000)); os.fork() or time.sleep(999)"
    sh(one, "ipcmk -M 4096 && touch /tmp/mine /dev/shm/mine && python3", stdin=listen)
    connect = "socket.create_connection(('127.0.0.1', 8000))"
    assert (errno_of(one, connect), errno_of(other, connect)) == (0, errno.ECONNREFUSED)
    assert sh(other, "find /tmp /dev/shm -name mine; tail -n +2 /proc/sysvipc/shm") == ""
    assert len(other.exec(["ps", "-e", "-o", "pid="]).stdout.split()) == 2


def test_the_network_is_loopback_alone_and_not_the_hosts(shared_sandbox):
    assert sh(shared_sandbox, "ls /sys/class/net | grep -x -e lo -e 'e.*' -e 'v.*'") == "lo\n"
    assert sh(shared_sandbox, "tail -n +2 /proc/net/route") == ""
    abstract = f"\0dsec-test-{os.getpid()}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(abstract, family=socket.AF_UNIX):
        for attempt in (
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
        ):
            assert errno_of(shared_sandbox, attempt) == errno.ECONNREFUSED


def test_root_inside_is_unprivileged_outside(create):
    sandbox = create(BUSYBOX)
    assert sh(sandbox, "id -u") == "0\n"
    pids = [agent_pid_of(sandbox), *host_pids_of(sandbox.id)]
    assert len(pids) >= 2
    for pid in pids:
        status = status_of(Path(f"/proc/{pid}/status").read_text())
        assert min(map(int, f"{status['Uid']} {status['Gid']} {status['Groups']}".split())) > 65535


def test_root_has_dockers_capabilities_and_others_have_none(shared_sandbox):
    root = status_of(sh(shared_sandbox, "cat /proc/self/status"))
    assert root["CapEff"] == root["CapPrm"] == root["CapBnd"] == DOCKER_CAPABILITIES
    assert (root["Seccomp"], int(root["CapInh"], 16), int(root["CapAmb"], 16)) == ("2", 0, 0)
    other = status_of(sh(shared_sandbox, "cat /proc/self/status", user="nobody"))
    assert int(other["CapPrm"], 16) == 0


@pytest.mark.parametrize("name", SYSTEM_CALLS)
def test_dangerous_system_calls_are_refused(shared_sandbox, name):
    numbers, arguments = SYSTEM_CALLS[name]
    number = dict(zip(("x86_64", "aarch64"), numbers, strict=True))[platform.machine()]
    assert errno_of(shared_sandbox, f"call('syscall', {number}, {arguments})") in (errno.EPERM, errno.ENOSYS)


def test_the_kernels_crypto_sockets_are_refused(shared_sandbox):
    for family in (socket.AF_ALG, socket.AF_ALG | 1 << 32):
        number = {"x86_64": 41, "aarch64": 198}[platform.machine()]
        statement = f"call('syscall', {number}, {family}, socket.SOCK_SEQPACKET, 0)"
        assert errno_of(shared_sandbox, statement) in (errno.EPERM, errno.EAFNOSUPPORT)


@pytest.mark.parametrize(
    "command",
    [
        "unshare --user true",
        "unshare --mount true",
        "unshare --net true",
        "mknod /tmp/device c 1 3 && echo > /tmp/device",
    ],
)
def test_root_cannot_make_namespaces_or_devices(shared_sandbox, command):
    assert shared_sandbox.run_shell(command).exit_code not in (0, 127)


def test_clone3_is_no_way_to_a_user_namespace(shared_sandbox):
    # A filter cannot read its flags, so the refusal may be that of a limit of zero.
    statement = f"call('syscall', 435, (ctypes.c_uint64 * 8)({CLONE_NEWUSER}), 64)"
    assert errno_of(shared_sandbox, statement) in (errno.EPERM, errno.ENOSYS, errno.ENOSPC)


@pytest.mark.parametrize(
    "statement",
    [
        pytest.param("call('mount', b'none', b'/mnt', b'tmpfs', 0, None)", id="mount"),
        pytest.param("call('mount', None, b'/sys', None, 0x1020, None)", id="remount"),
        pytest.param("call('umount2', b'/proc/sys', 2)", id="unmount"),
        pytest.param("socket.sethostname('other')", id="host name"),
    ],
)
def test_root_cannot_change_mounts_or_the_host_name(shared_sandbox, statement):
    assert errno_of(shared_sandbox, statement) == errno.EPERM


def test_the_kernels_settings_are_read_only(shared_sandbox):
    for path in ("/sys", "/proc/sys"):
        assert errno_of(shared_sandbox, f"assert os.statvfs({path!r}).f_flag & os.ST_RDONLY") == 0
    assert sh(shared_sandbox, "find /proc/sys /proc/sysrq-trigger /sys/fs -type f -writable; true") == ""


def test_what_proc_and_sys_tell_of_the_host_is_masked(shared_sandbox):
    files = "kcore kpagecgroup kpagecount kpageflags keys timer_list sched_debug"
    script = f"for f in {files}; do head -c 8 /proc/$f; done; ls -A /sys/firmware; ls -A /proc/acpi"
    assert shared_sandbox.run_shell(script).stdout_bytes == b""
    assert sh(shared_sandbox, "find /dev -type b -o -name mem -o -name kmsg") == ""


def test_nothing_of_the_node_shows_inside(node, shared_sandbox):
    assert node.endpoint not in sh(shared_sandbox, "env")
    assert {line.rpartition(":")[2] for line in sh(shared_sandbox, "cat /proc/self/cgroup").split()} == {"/"}
    assert sh(shared_sandbox, f"ls -d {node.home} /run/dsec; find / -xdev -type s") == ""


def test_a_sandboxes_mounts_stay_out_of_the_nodes_table(node, create):
    def mounts():
        return Path(f"/proc/{node.process.pid}/mountinfo").read_text()

    create(BUSYBOX)
    before = len(mounts().splitlines())
    sandbox = create(BUSYBOX)
    assert sandbox.id not in mounts()
    assert len(mounts().splitlines()) <= before


def test_the_agent_survives_every_signal(sandbox):
    sandbox.run_shell("for signal in {1..64}; do kill -$signal 1; done")
    sandbox.run_shell("kill -STOP -1; kill -KILL -1")
    assert sh(sandbox, "echo $PPID") == "1\n"


@pytest.mark.parametrize(
    "statement",
    [
        pytest.param("call('ptrace', 0x4206, 1, 0, 0)", id="trace"),
        "resource.prlimit(1, resource.RLIMIT_CORE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, 1, 1)",
        "os.sched_setaffinity(1, os.sched_getaffinity(0))",
        "open('/proc/1/mem', 'rb')",
        "open('/proc/1/environ', 'rb')",
        "open('/proc/1/exe', 'rb')",
        "open('/proc/1/oom_score_adj', 'wb')",
        "os.readlink('/proc/1/fd/3')",
        "os.listdir('/proc/1/root')",
    ],
)
def test_the_agent_is_out_of_reach(shared_sandbox, statement):
    assert errno_of(shared_sandbox, statement) in (errno.EPERM, errno.EACCES, errno.EROFS)
