"""What a call is given and gives back, and its limits."""

import asyncio
import hashlib
import platform
import signal

import pytest

from libdsec import DSecFnCallArgs, DSecFnCallCase
from support import BUSYBOX, DEBIAN, MIB, SLOWDOWN, fails, within

COLD = {"env": {"COLD": "1"}}


@pytest.fixture(params=["warm", "cold"])
def either(request, call):
    """`call`, on a fork of a warm Python and on a new one."""

    def run(code, **fields):
        result = call(code, **fields, **({} if request.param == "warm" else COLD))
        assert result.warm == (request.param == "warm")
        return result

    return run


def test_a_call_gives_its_output_exit_and_usage(either):
    code = """
import sys, time
held = bytearray(64 << 20)
held[::4096] = bytes(len(held[::4096]))
while time.process_time() < 0.2: pass
time.sleep(0.2)
sys.stdout.buffer.write(sys.stdin.buffer.read()[::-1])
sys.exit("bad")
"""
    result = either(code, stdin=b"\xff\0a")
    assert (result.exit_code, result.outcome, result.stage, result.compile) == (1, "exited", "run", None)
    assert (result.stdout_bytes, result.stderr, result.truncated) == (b"a\0\xff", "bad\n", False)
    assert 0.19 <= result.cpu_seconds <= result.duration - 0.15
    assert 64 * MIB <= result.peak_memory_bytes < 128 * MIB
    for _ in range(4):  # One of these has the same lane.
        later = either("pass")
        assert later.peak_memory_bytes < 32 * MIB
        assert later.cpu_seconds <= later.duration + 0.05 * SLOWDOWN


def test_files_go_in_and_come_back(either):
    code = """
import helper, os
open("a/b/data", "ab").write(b"!")
open("out", "w").write(helper.TEXT)
os.mkfifo("fifo")
os.symlink("/etc/hostname", "link")
os.symlink("/proc/1/root/etc/hostname", "proc")
open("huge", "w").truncate(1 << 40)
"""
    wanted = ["out", "./a//b/data", "link", "fifo", "a", "proc", "huge", "none"]
    result = either(code, files={"helper.py": "TEXT = 'é'", "a/b/data": b"\xff"}, fetch_files=wanted)
    assert result.files == {"out": "é".encode(), "./a//b/data": b"\xff!", "link": b"sandbox\n"}, result
    assert list(result.unfetched) == ["a", "fifo", "huge", "none", "proc"]
    assert "32 MiB" in result.unfetched["huge"]


def test_a_script_among_the_files_can_be_run(call):
    assert call("./check", language="bash", files={"check": "#!/bin/sh\necho 1"}).stdout == "1\n"


def test_code_can_import_a_file_with_the_name_that_it_would_have_had(call):
    assert call("import main; print(main.X)", files={"main.py": "X = 7"}).stdout == "7\n"


def test_large_input_arrives_whole_and_need_not_be_read(either):
    data = bytes(range(256)) * (40 * MIB // 256)
    digest = "import hashlib; print(hashlib.sha256(open('/dev/stdin', 'rb').read()).hexdigest())"
    assert either(digest, stdin=data).stdout.strip() == hashlib.sha256(data).hexdigest()
    assert either("raise SystemExit(9)", stdin=data).exit_code == 9
    with fails("limit_exceeded", naming="64 MiB"):
        either("", stdin=bytes(50 * MIB))


@pytest.mark.parametrize(
    ("code", "exit_code", "outcome"),
    [
        ("def f(:", 1, "exited"),
        ("a\0b", 1, "exited"),
        ("import os; os.abort()", 128 + signal.SIGABRT, "signaled"),
        ("import os; os.kill(os.getpid(), 9)", 137, "signaled"),
        ("import os; os.killpg(0, 15)", 143, "signaled"),
        ("import ctypes; ctypes.string_at(0)", 139, "signaled"),
        ("x = [b'x' * 1000 + bytes(i % 2) for i in range(10**7)]", 137, "out_of_memory"),
        ("f = open('f', 'wb')\nwhile True: f.write(bytes(1 << 20))", 137, "out_of_memory"),
    ],
)
def test_a_failure_is_a_result(either, code, exit_code, outcome):
    result = either(code, memory_limit_mb=64)
    assert (result.exit_code, result.outcome) == (exit_code, outcome)
    assert either("x = b'x' * (100 << 20)").exit_code == 0


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import time; time.sleep(99)",
        "import os; os.kill(os.getpid(), 19)",
        "import os, time; os.closerange(0, 9); time.sleep(99)",
        "import os\nfor _ in range(4): os.fork()\nwhile True: pass",
    ],
)
def test_a_timeout_ends_a_program_and_keeps_its_output(either, code):
    with within(8):
        result = either(f"print('so far', flush=True)\n{code}", timeout=0.5 * SLOWDOWN)
    assert (result.outcome, result.exit_code, result.stdout) == ("timed_out", 137, "so far\n")
    assert result.duration >= 0.5 * SLOWDOWN


def test_a_call_ends_with_its_process_and_takes_the_rest_along(either):
    with within(8):
        result = either(
            "import subprocess; subprocess.Popen('setsid sleep 99 &', shell=True).wait(); print(1)"
        )
    assert (result.exit_code, result.stdout) == (0, "1\n")


def test_a_program_may_give_its_parent_more_children(either):
    clone = {"x86_64": 56, "aarch64": 220}[platform.machine()]
    with within(8):
        result = either(f"import ctypes; ctypes.CDLL(None).syscall({clone}, 0x8011, 0, 0, 0, 0); exit(3)")
    assert result.exit_code == 3


def test_a_program_that_has_the_warm_python_trace_it_just_hangs(call):
    code = "import ctypes, os; ctypes.CDLL(None).ptrace(0, 0, 0, 0); os.kill(os.getpid(), 28)"
    with within(8):
        assert call(code, timeout=0.5 * SLOWDOWN).outcome == "timed_out"


def test_stdin_can_be_mapped_and_not_changed(either):
    result = either(
        "import mmap, os; print(mmap.mmap(0, 0, access=mmap.ACCESS_READ)[:]); os.write(0, b'x')", stdin="in"
    )
    assert (result.stdout, "PermissionError" in result.stderr) == ("b'in'\n", True)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_flood_of_output_is_ended(either, stream):
    result = either(f"import sys\nwhile True: sys.{stream}.write('y' * 9999)")
    assert (result.outcome, result.truncated, len(getattr(result, stream))) == ("signaled", True, 16 * MIB)


def test_max_output_only_cuts(either):
    result = either("print('y' * 999999)", max_output=3)
    assert (result.exit_code, result.stdout, result.truncated) == (0, "yyy", True)


def test_forks_without_end_are_a_failed_result(call):
    forever = "import os\nwhile True:\n  try: os.fork()\n  except OSError: pass"
    assert call(forever, timeout=1, pids_limit=64).outcome == "timed_out"
    assert call("f() { f | f; }; f", language="bash", timeout=1, pids_limit=64).exit_code != 0
    assert "BlockingIOError" in call("import os; os.fork()", pids_limit=1).stderr
    assert call("import os; os.fork()").exit_code == 0


def test_the_limits_on_cpu_and_disk_hold(either):
    slow = either("while True: pass", cpu_cores_limit=0.2, timeout=1.5)
    assert slow.outcome == "timed_out"
    assert slow.cpu_seconds < 0.2 * slow.duration + 0.1
    write = "open('/tmp/f', 'wb').write(bytes(20 << 20))"
    assert "No space left" in either(write, disk_limit_mb=16).stderr
    assert either(write, disk_limit_mb=21, files={"given": bytes(8 * MIB)}).exit_code == 0


def test_a_program_knows_its_memory_and_has_a_deep_stack(either):
    code = (
        "import resource; print(open('/proc/meminfo').readline().split()[1], resource.getrlimit(3)[0] >> 20)"
    )
    assert either(code, memory_limit_mb=100).stdout.split() == ["102400", "256"]


def test_the_images_user_and_variables_hold(client, either, unique):
    dockerfile = f"FROM {DEBIAN}\nRUN useradd -m -u 1234 -G audio judge\nUSER judge\nENV A=1 PYTHONPATH=/opt"
    client.images.build(None, unique, dockerfile_text=dockerfile)
    code = """
import os, sys
open("mine", "w"), open("given", "a"), open("/dev/stdout", "w")
print(os.getuid(), 29 in os.getgroups(), *map(os.environ.get, ["HOME", "A", "PYTHONPATH"]), sys.path[1])
print({line.split()[1] for line in open("/proc/self/status") if line[:3] == "Cap" and line[3] != "B"})
"""
    result = either(code, image=unique, files={"given": ""})
    assert result.stdout == "1234 True /home/judge 1 /opt /opt\n{'0000000000000000'}\n", result
    client.images.remove(unique)


def test_a_batch_gives_each_case_its_own_result_limits_and_disk(client):
    code = "import os; assert not os.path.exists('f'); open('f', 'w').write('x'); exec(input())"
    cases = [
        "print(1)",
        b"raise SystemExit(2)",
        DSecFnCallCase("while True: pass", timeout=0.3),
        DSecFnCallCase("b'x' * (99 << 20)", memory_limit_mb=32),
        DSecFnCallCase(),
        *(f"print('{number}' * 300000)" for number in range(40)),
    ]
    args = DSecFnCallArgs(image=DEBIAN, code=code, stdin="print('usual')", fetch_files=["f"], timeout=60)
    results = client.run_fncall_batch(args, cases)
    assert [(each.exit_code, each.outcome, each.stdout) for each in results[:5]] == [
        (0, "exited", "1\n"),
        (2, "exited", ""),
        (137, "timed_out", ""),
        (137, "out_of_memory", ""),
        (0, "exited", "usual\n"),
    ]
    assert [each.stdout for each in results[5:]] == [f"{number}" * 300000 + "\n" for number in range(40)]
    assert results[-1].files == {"f": b"x"}
    assert client.run_fncall_batch(args, []) == []


async def test_hundreds_of_calls_at_once_each_get_their_own_answer(async_client):
    calls = (DSecFnCallArgs(image=DEBIAN, code=f"print({n} + int(input()))", stdin="1") for n in range(200))
    results = await asyncio.gather(*map(async_client.run_fncall, calls))
    assert [int(each.stdout) for each in results] == list(range(1, 201))


@pytest.mark.parametrize(
    "path", ["../x", "/etc/passwd", "a/../../x", "", ".", "a/", "a\0", "x" * 256, "a/" * 64 + "b"]
)
def test_a_path_must_name_a_file_in_the_work_directory(call, path):
    with fails("invalid_argument", naming="in files"):
        call("", files={path: ""})
    with fails("invalid_argument", naming="in fetch_files"):
        call("", fetch_files=[path])


@pytest.mark.parametrize(
    ("fields", "code", "naming"),
    [
        ({"language": "cobol"}, "invalid_argument", "'cobol'; this node has bash, c, cpp"),
        ({"gpu": "shared"}, "unsupported", "no GPU"),
        ({"image": "none"}, "image_not_found", "none"),
        ({"image": None}, "image_not_found", "deploy/fncall"),
        ({"image": BUSYBOX}, "command_not_found", "python3"),
        ({"language": "cpp"}, "command_not_found", "g++"),
        ({"files": {"a": "", "a/b": ""}}, "invalid_argument", "as a file and as a directory"),
        ({"files": {"a": "", "./a": ""}}, "invalid_argument", "twice"),
        ({"files": {"a": 1}}, "invalid_argument", "files['a']"),
        ({"files": dict.fromkeys(map(str, range(5001)), "")}, "limit_exceeded", "5000"),
        ({"env": {"A": "x" * 40000}}, "limit_exceeded", "env"),
        ({"stdin": 1}, "invalid_argument", "stdin"),
    ],
)
def test_a_bad_call_is_refused(call, fields, code, naming):
    with fails(code, naming=naming):
        call("", **fields)


def test_a_bad_batch_is_refused(client):
    args = DSecFnCallArgs(image=DEBIAN, code="")
    with fails("invalid_argument", naming="cases[1]: timeout"):
        client.run_fncall_batch(args, ["", DSecFnCallCase(timeout=-1)])
    with fails("limit_exceeded", naming="10000"):
        client.run_fncall_batch(args, [""] * 10001)
    with fails("invalid_argument", naming="cases"):
        client.run_fncall_batch(args, "abc")


def test_a_language_of_the_config_compiles_once_for_a_batch(small_node):
    config = """
        [fncall.languages.Two-Steps]
        file = "source"
        compile = "sh {file}"
        run = ["./built", "{memory_mb}"]
        env = { A = "1", B = "1" }
    """
    build = """
        mkdir d; head -c 8 /dev/urandom | md5sum > d/stamp; ln -s d link; ln d/stamp hard
        mkfifo fifo; touch /outside; echo said
        printf '#!/bin/sh\\ncat link/stamp hard; ls /outside; echo $1 $A $B' > built; chmod +x built
    """
    with small_node(config).client() as client:

        def batch(code):
            args = DSecFnCallArgs(language="two-steps", code=code, env={"B": "2"}, fetch_files=["source"])
            return client.run_fncall_batch(args, ["", DSecFnCallCase(memory_limit_mb=77)])

        first, second = batch(build)
        assert first.stdout.replace("1024 1 2", "77 1 2") == second.stdout
        assert len(second.stdout.splitlines()) == 3, second
        assert (first.stage, first.compile.stage, first.compile.stdout) == ("run", "compile", "said\n")
        for failed in batch("echo no >&2; exit 4"):
            assert (failed.stage, failed.exit_code, failed.stderr, failed.compile) == (
                "compile",
                4,
                "no\n",
                None,
            )
            assert list(failed.files) == ["source"]
        assert [(each.stage, each.exit_code) for each in batch("")] == [("run", 127)] * 2
        for code in ("truncate -s 1G big", "cd /; rm -r /fncall; ln -s /bin /fncall"):
            assert [(each.stage, each.exit_code) for each in batch(code)] == [("compile", 1)] * 2
