"""Kept shells, in bash, in dash and in BusyBox."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BUSYBOX, DEBIAN, MIB, SLOWDOWN, eventually, fails, sh, within

SHORT = 0.4 * SLOWDOWN


@pytest.fixture(params=["bash", "dash", "busybox"])
def kind(request):
    return request.param


@pytest.fixture
def box(create, kind):
    sandbox = create(BUSYBOX if kind == "busybox" else DEBIAN)
    sh(sandbox, "mkdir -p /work /tmp" + ("; rm -f /bin/bash" if kind != "bash" else ""))
    if kind == "busybox":
        sh(sandbox, "ln -sf busybox /bin/sh")  # A full VM's is dash.
    return sandbox


@pytest.fixture
def shell(box):
    with box.open_shell(cwd="/work") as shell:
        yield shell


@pytest.fixture
def bash(sandbox):
    with sandbox.open_shell(cwd="/tmp") as shell:
        yield shell


def sleepers(sandbox):
    """Without the dead, which BusyBox reaps only when it next waits."""
    return len(sandbox.run_shell("grep -ls '(sleep) [^Z]' /proc/[0-9]*/stat").stdout.split())


def out(shell, command):
    """The stdout of a command that must succeed, with nothing on stderr."""
    result = shell.run(command, timeout=30 * SLOWDOWN)
    assert (result.outcome, result.exit_code, result.stderr) == ("exited", 0, ""), (command, result)
    return result.stdout


def test_a_shell_keeps_its_state(shell, kind):
    assert out(shell, "echo ${BASH_VERSION:+bash}") == ("bash\n" if kind == "bash" else "\n")
    out(shell, "mkdir 'a b'; cd 'a b'; plain=1; export shared=2; umask 027; set -- x 'y z'")
    out(shell, "greet() { echo hello $1; }; alias hi='greet you'; exec 3>/tmp/log")
    assert out(shell, "pwd; echo $plain; sh -c 'echo $plain$shared'; umask") == "/work/a b\n1\n2\n0027\n"
    assert out(shell, "hi; echo $# $2; echo kept >&3; cat /tmp/log") == "hello you\n2 y z\nkept\n"
    assert shell.run("(exit 42)").exit_code == 42
    assert out(shell, "echo $?") == "42\n"
    assert out(shell, "echo $?; cd - >/dev/null; pwd") == "0\n/work\n"


def test_a_shell_starts_with_its_settings_and_shares_nothing(sandbox):
    with sandbox.open_shell(env={"A": "é 1"}, cwd="/tmp", user="nobody") as one, sandbox.open_shell() as two:
        assert out(one, 'B=2; echo "$A"; pwd; id -un') == "é 1\n/tmp\nnobody\n"
        assert out(two, 'echo "$A$B"; pwd; id -un') == "\n/\nroot\n"
    with fails("bad_workdir", naming="/never"):
        sandbox.open_shell(cwd="/never")
    with fails("unknown_user", naming="never"):
        sandbox.open_shell(user="never")
    sh(sandbox, "rm /bin/bash /bin/sh")
    with fails("no_shell", fault="sandbox"):
        sandbox.open_shell()


def test_output_is_exact_and_its_streams_are_apart(shell):
    result = shell.run(r"printf 'a\376\000\r\n\nb'; printf err >&2; sleep 0.1; (exit 5)")
    assert (result.stdout_bytes, result.stderr_bytes) == (b"a\xfe\0\r\n\nb", b"err")
    assert (result.exit_code, result.outcome, result.truncated) == (5, "exited", False)
    assert result.duration >= 0.1
    result = shell.run("echo 1 >/dev/stdout; echo 2 >/dev/stderr; test -t 0 || test -t 1 || test -t 2")
    assert (result.stdout, result.stderr, result.exit_code) == ("1\n", "2\n", 1)
    for n in range(100):
        result = shell.run(f"printf {n}; printf {n} >&2")
        assert result.stdout == result.stderr == str(n)


def test_commands_are_taken_as_they_are(shell):
    for command, expected in [
        ("wc -l", "0\n"),
        ("cat; read line || echo nothing", "nothing\n"),
        ("cat <<'END'\n$a 'b' \"c\" \\\n\nEND", "$a 'b' \"c\" \\\n\n"),
        ("", ""),
        ("# a comment", ""),
        ("echo a # b", "a\n"),
        ("echo a\\\nb\n\n", "ab\n"),
        ("echo \"wow!x\" '!!' é€", "wow!x !! é€\n"),
        ("printf %s '\t\x01\x03\x04\x7f\r'", "\t\x01\x03\x04\x7f\r"),
        ("--version 2>/dev/null; echo ran", "ran\n"),
        ("for n in 1 2\ndo echo $n\ndone", "1\n2\n"),
    ]:
        assert out(shell, command) == expected


def test_a_command_that_is_cut_short_is_an_error_and_the_next_one_works(shell):
    out(shell, "cd /tmp; kept=1")
    for command in [
        "echo 'open",
        'echo "open',
        "echo $(open",
        "echo `open",
        "if true; then",
        "f() {",
        "a |",
        ")",
    ]:
        result = shell.run(command, timeout=30 * SLOWDOWN)
        assert (result.outcome, result.exit_code != 0, result.stderr != "") == ("exited", True, True), command
        for _ in range(3):
            assert out(shell, 'pwd; echo "$(echo $kept)"') == "/tmp\n1\n", command


def test_an_unclosed_heredoc_is_an_error_and_the_next_command_works(shell):
    result = shell.run("cat <<END\ntext", timeout=30 * SLOWDOWN)
    assert (result.outcome, result.exit_code != 0, result.stderr != "") == ("exited", True, True), result
    assert out(shell, "pwd") == "/work\n"


@pytest.mark.parametrize(
    "command",
    [
        "sleep 999",
        "while :; do :; done",
        "while :; do sleep 999; done",
        "for n in 1 2 3; do sleep 999; done",
        "f() { while :; do sleep 999; done; }; g() { f; f; }; g",
        "sleep 999 | sleep 998 | while read line; do :; done",
        "x=$(sleep 999)",
        "(trap '' INT TERM HUP; sleep 999)",
        "setsid sleep 999 & sleep 998 & wait",
        "mkfifo pipe; read line <>pipe",
        "mkfifo pipe; echo >pipe",
        "echo 'sleep 999; touch /after' >script; . ./script",
        "trap '' INT TERM; while :; do sleep 0.01; done",
        "while :; do echo flood; done",
    ],
)
def test_a_timeout_ends_the_command_and_spares_the_shell(box, shell, command):
    out(shell, "kept=1")
    with within(10):
        result = shell.run(f"echo before; {command}\ntouch /after", timeout=SHORT, max_output=7)
    assert (result.outcome, result.exit_code, result.stdout) == ("timed_out", 137, "before\n")
    assert out(shell, "pwd; echo $kept; test ! -e /after") == "/work\n1\n"
    assert sleepers(box) == 0
    assert shell.run("sleep 999", timeout=SHORT).outcome == "timed_out"
    assert out(shell, "echo $kept") == "1\n"


def test_a_timeout_that_races_the_end_never_hits_the_next_command(shell):
    for n in range(60):
        assert shell.run("sleep 0.005", timeout=0.001 + n / 5000).outcome in ("exited", "timed_out")
        assert out(shell, f"sleep 0.002; echo {n}") == f"{n}\n"


def test_background_jobs_outlive_their_command_and_a_later_timeout(box, shell):
    with within(10):
        pid = shell.run("sleep 881 & echo $!").stdout.strip()
    assert shell.run("sleep 882 & sleep 883", timeout=SHORT).outcome == "timed_out"
    assert sleepers(box) == 1
    assert shell.run(f"kill {pid}; wait {pid}").exit_code == 143
    shell.run("sleep 884 & setsid sleep 885 &")
    eventually(lambda: sleepers(box) == 2)
    shell.close()
    assert sleepers(box) == 0


def test_a_background_job_that_writes_between_commands_neither_blocks_nor_piles_up(box, shell):
    shell.run("(until [ -e go ]; do sleep 0.01; done; seq 300000; seq 300000 >&2; touch done) &")
    sh(box, "cd /work; touch go; until [ -e done ]; do sleep 0.01; done", timeout=30 * SLOWDOWN)
    assert out(shell, "echo mine") == "mine\n"


@pytest.mark.parametrize(
    ("command", "exit_code"),
    [("exit 3", 3), ("set -eu; false", 1), ("exec sh -c 'exit 4'", 4), ("kill -9 $$", 137)],
)
def test_a_command_that_ends_the_shell_gets_its_exit_code(box, shell, command, exit_code):
    result = shell.run(f"echo last; {command}")
    assert (result.stdout, result.exit_code) == ("last\n", exit_code)
    with fails("shell_ended", fault="sandbox"):
        shell.run("true")
    assert out(box.open_shell(), "echo new") == "new\n"


def test_set_e_lasts_one_command(shell):
    out(shell, "set -e; true")
    assert out(shell, "false; echo went on") == "went on\n"
    assert shell.run("false").exit_code == 1
    assert out(shell, "set -e; echo $?") == "0\n"
    out(shell, "set -eu; command set -o pipefail 2>&1 || :")
    assert out(shell, 'echo "$never_set"; false | true') == "\n"


def test_set_x_shows_only_the_callers_commands(shell):
    shell.run("set -x")
    result = shell.run("echo traced")
    assert (result.stdout, result.stderr.lstrip("+")) == ("traced\n", " echo traced\n")
    assert shell.run("cat <<END\nEND").stderr.lstrip("+") == " cat\n"
    shell.run("set +x")
    assert out(shell, "echo quiet") == "quiet\n"


def test_traps_are_kept(box, shell):
    out(shell, "trap 'echo caught' USR1; trap 'echo bye >/work/left' EXIT")
    assert out(shell, "kill -USR1 $$; echo after") == "caught\nafter\n"
    assert shell.run("exit 2").exit_code == 2
    assert box.read_file("/work/left") == b"bye\n"


@pytest.mark.parametrize(
    "command",
    [
        "PATH=/nowhere",
        "IFS=1e",
        "set -u; set -C; set -f; set -a",
        "PS1='$(echo noise)'; PS2=noise; PROMPT_COMMAND='echo noise'",
        "printf() { :; }; read() { :; }; cat() { :; }",
        "alias printf=false read=false eval=false command=false",
        "exec </dev/zero",
        "exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-",
        "exec 3</dev/null 4<&3 5<&3 6<&3 7<&3 8<&3 9<&3",
        "rm -rf /tmp /work",
        "break; continue",
        "return 3",
        "no-such-program",
    ],
)
def test_ordinary_changes_do_not_derail_it(shell, command):
    assert shell.run(command, timeout=30 * SLOWDOWN).outcome == "exited"
    assert out(shell, "echo fine") == "fine\n"
    assert shell.run("while :; do :; done", timeout=SHORT).outcome == "timed_out"
    assert shell.run("(exit 11)", timeout=30 * SLOWDOWN).exit_code == 11


@pytest.mark.long
@pytest.mark.parametrize("command", ["while :; do :; done", "read line <>/pipe"])
def test_a_shell_outlives_thousands_of_timeouts(box, command):
    sh(box, "mkfifo /pipe")

    def time_out_often(_):
        with box.open_shell() as shell:
            for _ in range(int(500 / SLOWDOWN)):
                assert shell.run(command, timeout=0.01).outcome == "timed_out"
            return shell.run("(exit 11)").exit_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(time_out_often, range(8))) == {11}


def test_commands_inherit_no_descriptor_or_ignored_signal(box, shell):
    command = "ls /proc/self/fd; grep -E 'SigIgn|SigBlk' /proc/self/status; true"
    assert out(shell, command) == sh(box, command)


def test_big_commands_and_big_output(shell):
    for size in (70_000, 500_000, 4_000_000):
        assert out(shell, f"wc -c <<'END'\n{'x' * size}\nEND") == f"{size + 1}\n"
    with fails("limit_exceeded"):
        shell.run("#" * (4 * MIB + 1))
    capped = shell.run("head -c 30000000 /dev/zero; echo last >&2; (exit 7)", max_output=10)
    assert (capped.stdout_bytes, capped.stderr, capped.exit_code) == (bytes(10), "last\n", 7)
    assert capped.truncated
    assert shell.run("head -c 30000000 /dev/zero", max_output=None).stdout_bytes == bytes(30_000_000)


def test_git_show_comes_whole_and_plain_though_a_pager_is_installed(bash):
    out(bash, "command -v less; git init -q -b main repo; cd repo; seq 500 >file; git add file")
    out(bash, "git -c user.name=A -c user.email=a@example.com commit -qm numbers")
    shown = out(bash, "git show")
    assert shown.endswith("".join(f"+{n}\n" for n in range(1, 501)))
    assert "\x1b" not in shown


def test_a_virtual_environment_stays_active(bash):
    out(bash, "python3 -m venv --without-pip env; source env/bin/activate")
    assert out(bash, "python -c 'import sys; print(sys.prefix)'") == "/tmp/env\n"
    out(bash, "deactivate")
    assert out(bash, "command -v python3") == "/usr/bin/python3\n"


def test_bash_keeps_what_only_it_has(bash):
    out(bash, "declare -A map=([a]=1); declare -i n=2; list=(x y); shopt -s extglob; set -o pipefail")
    assert out(bash, "echo ${map[a]} $n ${list[1]}; case ab in +(a|b)) echo glob;; esac") == "1 2 y\nglob\n"
    assert bash.run("false | true").exit_code == 1
    out(bash, "trap 'echo failed' ERR")
    assert bash.run("false; true").stdout == "failed\n"
    assert out(bash, "true") == ""


def test_running_out_of_memory_spares_the_shell(create):
    with create(memory_limit_mb=64).open_shell() as shell:
        assert shell.run("kept=1; tail /dev/zero").outcome == "out_of_memory"
        assert out(shell, "echo $kept") == "1\n"


async def test_concurrent_commands_go_in_order_and_wait_at_no_cost(box, async_client):
    async with await (await async_client.attach(box.id)).open_shell() as shell:
        slow = shell.run(f"n=0; sleep {3 * SHORT}")
        results = await asyncio.gather(
            slow, *(shell.run("echo $((n += 1))", timeout=2 * SHORT) for _ in range(30))
        )
    assert [result.stdout for result in results[1:]] == [f"{n}\n" for n in range(1, 31)]


async def test_two_handles_take_turns_and_a_cancelled_command_is_killed(box, async_client):
    sandbox = await async_client.attach(box.id)
    one = await sandbox.open_shell()
    two, three = await sandbox.attach_shell(one.id), await sandbox.attach_shell(one.id)
    running = asyncio.ensure_future(one.run("kept=1; sleep 999; kept=2"))
    await asyncio.to_thread(eventually, lambda: sleepers(box))
    dropped, queued = asyncio.ensure_future(two.run("kept=3")), asyncio.ensure_future(three.run("echo $kept"))
    await asyncio.sleep(SHORT)
    dropped.cancel()
    await asyncio.sleep(SHORT)
    assert not queued.done()
    running.cancel()
    assert (await queued).stdout == "1\n"
    assert sleepers(box) == 0


async def test_closing_ends_the_command_in_progress(sandbox, async_client):
    shell = await (await async_client.attach(sandbox.id)).open_shell()
    running = asyncio.ensure_future(shell.run("sleep 999"))
    await asyncio.to_thread(eventually, lambda: sleepers(sandbox))
    await shell.close()
    assert (await running).exit_code == 137
    await shell.close()
    with fails("shell_ended"):
        await shell.run("true")


def test_another_client_attaches_after_a_silence(node, sandbox, bash):
    out(bash, "kept=1")
    time.sleep(1.5)
    with node.client() as other:
        assert out(other.attach(sandbox.id).attach_shell(bash.id), "echo $kept") == "1\n"
    assert [(info.id, info.kind) for info in sandbox.processes()] == [(bash.id, "shell")]
    with fails("process_not_found", naming="never"):
        sandbox.attach_shell("never")
    with fails("invalid_argument", naming="not a kept shell"):
        sandbox.attach_shell(sandbox.spawn("true").id)


def test_a_shell_of_a_stopped_sandbox_says_so(sandbox, bash):
    sandbox.stop()
    with fails("sandbox_stopped"):
        bash.run("true")
