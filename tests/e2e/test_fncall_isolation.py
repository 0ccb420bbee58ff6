"""A call is as isolated as a container, and sees nothing of another."""

import pytest

from support import eventually, sh

pytestmark = pytest.mark.parametrize("env", [{}, {"COLD": "1"}], ids=["warm", "cold"])

SURVEY = """
import ctypes, os, resource, socket
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print([status[name] for name in "Uid Gid Groups CapInh CapPrm CapEff CapBnd CapAmb Seccomp".split()])
print(open("/proc/self/uid_map").read(), open("/proc/self/oom_score_adj").read(), resource.getrlimit(4))
print({line.rsplit(":")[-1] for line in open("/proc/self/cgroup")})
print(socket.gethostname(), socket.if_nameindex())
print(sorted((words[4], words[5][:2]) for words in map(str.split, open("/proc/self/mountinfo"))))
print(sorted(os.listdir("/dev")), open("/proc/sys/net/ipv4/ping_group_range").read())
libc = ctypes.CDLL(None)
print(libc.unshare(0x10000000), libc.unshare(0x20000), libc.mount(b"a", b"/tmp", b"tmpfs", 0, None))
print(libc.ptrace(16, 1, 0, 0), libc.syscall(425, 1, 0), libc.setpriority(0, 1, 5), libc.sethostname(b"a", 1))
for attempt in (
    lambda: os.listdir("/proc/1/root"),
    lambda: open("/proc/1/mem"),
    lambda: os.readlink("/proc/1/fd/0"),
    lambda: resource.prlimit(1, resource.RLIMIT_CPU, (0, 0)),
    lambda: os.mknod("/tmp/disk", 0o60600, os.makedev(7, 0)),
    lambda: socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET),
):
    try: print(attempt())
    except OSError: print("refused")
"""


def test_a_call_has_the_rights_and_the_view_of_a_containers_command(call, sandbox, env):
    result = call(SURVEY, env=env)
    assert result.stdout == sh(sandbox, "python3 -", stdin=SURVEY), result.stderr
    assert result.stdout.count("refused") == 6


def test_a_call_sees_only_its_own_processes_and_cant_end_its_container(call, env):
    code = """
import os
print([name for name in os.listdir("/proc") if name.isdigit()], open("/proc/1/cmdline").read().strip("\\0"))
for number in range(1, 65): os.kill(1, number)
try: os.kill(-1, 9)
except ProcessLookupError: print("alone")
"""
    result = call(code, env=env)
    assert (result.exit_code, result.stdout) == (0, "['1', '2'] dsec-lane\nalone\n")


LEAVE = """
import builtins, ctypes, json, os, socket, subprocess, sys
secret = input()
for path in "/tmp/left", "/etc/left", "/dev/left", "/dev/shm/left", "/dev/mqueue/left", "left":
    open(path, "w")
os.remove("/usr/bin/env")
json.dumps = builtins.left = secret
ctypes.CDLL(None).shmget(7, 4096, 0o1666)
subprocess.Popen(["setsid", "sleep", "99"])
try: os.chmod("/proc/self/exe", 0o700)
except OSError: pass
"""

LOOK = """
import builtins, glob, json, os, re
print(glob.glob("/*/left") + glob.glob("/dev/*/left"), os.listdir(), os.path.exists("/usr/bin/env"))
print(callable(json.dumps), hasattr(builtins, "left"), len(open("/proc/sysvipc/shm").readlines()))
print(glob.glob("/proc/[0-9]*"), oct(os.stat("/proc/self/exe").st_mode))
with open("/proc/self/mem", "rb", 0) as memory:
    for begin, end in re.findall(r"^(\\w+)-(\\w+) rw", open("/proc/self/maps").read(), re.M):
        memory.seek(int(begin, 16))
        assert not re.search(rb"hunter[2]", memory.read(int(end, 16) - int(begin, 16)))
"""


def test_a_call_sees_nothing_of_an_earlier_one(call, env):
    clean = call(LOOK, env=env)
    assert clean.exit_code == 0, clean
    for _ in range(6):
        left = call(LEAVE + "# hunter2", stdin="hunter2", files={"f": "hunter2"}, env=env)
        assert left.exit_code == 0, left
    assert {(each.stdout, each.stderr) for each in (call(LOOK, env=env) for _ in range(6))} == {
        (clean.stdout, "")
    }


@pytest.mark.parametrize(
    "trace",
    [
        "s = create_server(('', 8000)); c = create_connection(('localhost', 8000)); s.accept()[0].close()",
        "socket(type=SOCK_DGRAM).connect_ex(('10.255.0.1', 1))",
        "s = socket(AF_UNIX); s.bind('\\0left'); a, b = socketpair(); "
        "send_fds(a, [b'x'], [s.fileno(), b.fileno()])",
    ],
    ids=["a closing connection", "a counter", "a socket in flight"],
)
def test_a_call_sees_nothing_of_an_earlier_ones_network(call, env, trace):
    look = "print([open('/proc/net/' + name).read() for name in 'tcp unix dev snmp'.split()])"
    clean = call(look, env=env).stdout
    for _ in range(4):
        assert call(f"from socket import *; {trace}", env=env).exit_code == 0
    assert {call(look, env=env).stdout for _ in range(4)} == {clean}


def test_calls_at_once_share_no_port_and_no_allowance_of_the_kernel(client, call, threads, env):
    take = """
import ctypes, socket, sys, time
server, taken = socket.create_server(("", 8000)), 0
while taken < 9000 and ctypes.CDLL(None).inotify_init() >= 0: taken += 1
print(taken)
time.sleep(float(input()))
"""
    holder = threads.submit(call, take, stdin="2", env=env)
    eventually(lambda: client.fncall_info().running)
    others = [call(take, stdin="0.3", env=env).stdout for _ in range(3)]
    assert set(others) == {holder.result().stdout}
    assert int(others[0]) > 0
