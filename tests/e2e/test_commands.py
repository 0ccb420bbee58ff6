"""Commands: their input, output, environment and end."""

import asyncio
import errno
import hashlib
import io
import random
import signal
import time

import pytest

from libdsec import DSecContainerRunArgs, DSecError
from support import BUSYBOX, MIB, SLOWDOWN, eventually, fails, sh, sleepers, within
from tars import busybox_program, member


@pytest.mark.short
def test_a_result_tells_what_the_command_did(shared_sandbox):
    result = shared_sandbox.run_shell("echo out; echo err >&2; sleep 0.1; exit 3")
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
    assert (result.exit_code, result.outcome, result.truncated) == (3, "exited", False)
    assert result.duration >= 0.1


@pytest.mark.parametrize(
    ("command", "exit_code", "outcome"),
    [
        ("exit 255", 255, "exited"),
        ("exit 137", 137, "exited"),
        ("no-such-program", 127, "exited"),
        ("if then", 2, "exited"),
        ("", 0, "exited"),
        ("kill -TERM $$", 128 + signal.SIGTERM, "signaled"),
        ("kill -KILL $$", 137, "signaled"),
        ("kill -KILL 0", 137, "signaled"),
    ],
)
def test_exits_and_signals_are_told_apart(shared_sandbox, command, exit_code, outcome):
    result = shared_sandbox.run_shell(command)
    assert (result.exit_code, result.outcome) == (exit_code, outcome)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (r"printf 'a\376\000b'", b"a\xfe\x00b"),
        (r"printf '\n\none\r\n\ntwo'", b"\n\none\r\n\ntwo"),
        (r"printf '\342\202'; sleep 0.1; printf '\254'", "€".encode()),
        (r"printf '\033[31m\004'", b"\x1b[31m\x04"),
    ],
)
@pytest.mark.short
def test_output_arrives_byte_for_byte(shared_sandbox, command, expected):
    result = shared_sandbox.run_shell(f"say() {{ {command}; }}; say; say >&2")
    assert result.stdout_bytes == result.stderr_bytes == expected
    assert result.stdout == result.stderr == expected.decode(errors="replace")


def test_a_flood_is_cut_from_its_start_and_the_exit_code_survives(shared_sandbox):
    result = shared_sandbox.run_shell("seq 5000000; echo last >&2; exit 7", max_output=100_000)
    assert result.stdout == "".join(f"{n}\n" for n in range(1, 30_000))[:100_000]
    assert (result.stderr, result.exit_code, result.truncated) == ("last\n", 7, True)


@pytest.mark.parametrize(("cap", "kept"), [(0, ""), (3, "abc"), (4, "abcd"), (5, "abcd")])
def test_truncated_means_that_bytes_were_lost(shared_sandbox, cap, kept):
    result = shared_sandbox.run_shell("printf abcd >&2", max_output=cap)
    assert (result.stderr, result.truncated) == (kept, kept != "abcd")


def test_output_is_capped_unless_the_caller_wants_it_all(shared_sandbox):
    capped = shared_sandbox.run_shell("head -c 20M /dev/zero")
    whole = shared_sandbox.run_shell("head -c 20M /dev/zero", max_output=None)
    assert (len(capped.stdout_bytes), capped.truncated) == (16 * MIB, True)
    assert (len(whole.stdout_bytes), whole.truncated) == (20 * MIB, False)


@pytest.mark.parametrize("stdin", [None, "", b"", io.BytesIO()], ids=["none", "text", "bytes", "file"])
def test_stdin_is_at_its_end_when_there_is_none(shared_sandbox, stdin):
    assert sh(shared_sandbox, "wc -c", stdin=stdin, timeout=60) == "0\n"


@pytest.mark.parametrize("form", [bytes, bytes.decode, bytearray, memoryview, io.BytesIO])
def test_stdin_takes_text_bytes_and_files(shared_sandbox, form):
    assert sh(shared_sandbox, "cat", stdin=form("\né\0\r\n".encode())) == "\né\0\r\n"


def test_100_mib_of_stdin_arrive_whole(shared_sandbox):
    data = random.Random(1).randbytes(MIB + 1) * 100
    assert sh(shared_sandbox, "md5sum", stdin=data).split()[0] == hashlib.md5(data).hexdigest()


@pytest.mark.short
def test_input_and_output_flow_at_once(shared_sandbox):
    data = random.Random(2).randbytes(12 * MIB)
    result = shared_sandbox.run_shell("tee /dev/stderr", stdin=data)
    assert result.stdout_bytes == result.stderr_bytes == data


def test_a_command_ends_though_its_stdin_never_does(shared_sandbox):
    with open("/dev/zero", "rb") as endless:
        assert sh(shared_sandbox, "head -c 1000000 | wc -c", stdin=endless) == "1000000\n"


async def test_commands_that_ignore_their_stdin_keep_their_exit_code(shared_sandbox, async_client):
    sandbox, data = await async_client.attach(shared_sandbox.id), bytes(8 * MIB)
    results = await asyncio.gather(*(sandbox.run_shell("exit 9", stdin=data) for _ in range(50)))
    assert [result.exit_code for result in results] == [9] * 50


@pytest.mark.parametrize("size", [131_000, 131_072, 500_000, 4_000_000])
def test_a_long_command_runs_like_a_short_one(shared_sandbox, size):
    command = f"wc -c <<'END'\n{'x' * size}\nEND\ncat; echo $0 $#; ls /proc/self/fd; exit 5"
    result = shared_sandbox.run_shell(command, stdin="input\n", user="nobody")
    short = sh(shared_sandbox, "echo $0 $#; ls /proc/self/fd; true")
    assert (result.stdout, result.exit_code) == (f"{size + 1}\ninput\n{short}", 5)


def test_a_command_that_starts_with_a_dash_is_no_option_of_the_shell(shared_sandbox):
    assert sh(shared_sandbox, "--version 2>/dev/null; echo ran") == "ran\n"


def test_exec_passes_its_words_untouched(shared_sandbox):
    words = ["a b", "$HOME", "", "*", "'\"\n", "é"]
    assert shared_sandbox.exec(("printf", "%s|", *words)).stdout == "|".join(words) + "|"


def test_each_command_starts_afresh(shared_sandbox):
    sh(shared_sandbox, "cd /tmp; export LEFT=1; umask 077")
    assert sh(shared_sandbox, 'echo "$PWD,$LEFT,$(umask),${BASH_VERSION:+bash}"') == "/,,0022,bash\n"
    assert shared_sandbox.exec(["ls", "/proc/self/fd"]).stdout.split() == ["0", "1", "2", "3"]
    signals = shared_sandbox.exec(["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]).stdout
    assert signals.split()[1::2] == ["0" * 16] * 2


def test_a_command_beats_the_sandbox_which_beats_the_defaults(create):
    tricky = "a b\n'c\"$d=`e`\\"
    sandbox = create(init_user="nobody", workdir="/new/home", env={"Q": tricky, "WHO": "sandbox"})
    report = 'echo "$(id -un) $(id -gn) $PWD $HOME $WHO"'
    assert sh(sandbox, "touch mine; mkdir sub; printenv Q") == tricky + "\n"
    assert sh(sandbox, report) == "nobody nogroup /new/home /nonexistent sandbox\n"
    assert (
        sh(sandbox, report, user="root", cwd="sub", env={"WHO": "it"}) == "root root /new/home/sub /root it\n"
    )
    assert sh(sandbox, report, user="1:users", cwd="/", env={"HOME": "/h"}) == "daemon users / /h sandbox\n"
    assert sh(sandbox, "id -u; id -g", user="4321:8765") == "4321\n8765\n"

    sandbox.write_file("sub/tool", "#!/bin/sh\necho found", mode=0o755)
    assert sandbox.exec(["tool"], env={"PATH": "/none:/new/home/sub"}).stdout == "found\n"
    assert sandbox.exec(["sub/tool"]).stdout == "found\n"


def test_a_background_child_neither_holds_the_call_nor_dies_with_it(sandbox):
    with within(5):
        sh(sandbox, "while :; do head -c 100K /dev/zero; echo >> /tmp/beats; sleep 0.02; done &")
    eventually(lambda: int(sh(sandbox, "cat /tmp/beats | wc -l")) > 10)


@pytest.mark.short
def test_a_timeout_ends_all_that_the_command_started_and_nothing_else(sandbox):
    sh(sandbox, "tail -f /dev/null &")
    escapees = "setsid sleep 901 & (nohup sleep 902 &>/dev/null &); trap '' TERM"
    command = f"{escapees}; until [ $(pgrep -c -x sleep) = 2 ]; do :; done; echo early; sleep 903 | cat"
    with within(8):
        result = sandbox.run_shell(command, timeout=1 * SLOWDOWN)
    assert (result.outcome, result.exit_code, result.stdout) == ("timed_out", 137, "early\n")
    assert sleepers(sandbox) == 0
    assert sh(sandbox, "pgrep -c -x tail") == "1\n"


@pytest.mark.parametrize("command", ["kill -STOP $$", "exec <&- >&- 2>&-; sleep 99", "yes", "sleep 99"])
def test_a_timeout_holds_whatever_the_command_does(shared_sandbox, command):
    with within(8):
        result = shared_sandbox.run_shell(command, timeout=0.2, stdin=bytes(8 * MIB), max_output=10)
    assert result.outcome == "timed_out"


@pytest.mark.parametrize("stdin", [None, bytes(32 * MIB)], ids=["no stdin", "unread stdin"])
@pytest.mark.short
async def test_cancelling_a_call_kills_its_command(sandbox, async_client, stdin):
    handle = await async_client.attach(sandbox.id)
    running = asyncio.ensure_future(handle.run_shell("setsid sleep 901 & sleep 902", stdin=stdin))
    await asyncio.to_thread(eventually, lambda: sleepers(sandbox) == 2)
    running.cancel()
    await asyncio.to_thread(eventually, lambda: sleepers(sandbox) == 0)


def test_orphans_are_reaped(shared_sandbox):
    sh(shared_sandbox, "for n in {1..200}; do (true &); done")
    eventually(lambda: "Z" not in sh(shared_sandbox, "ps -e -o stat="))


async def test_500_commands_at_once_each_run_once(async_client):
    async with await async_client.run_container(DSecContainerRunArgs(BUSYBOX)) as sandbox:
        results = await asyncio.gather(*(sandbox.run_shell(f"echo {n} | tee -a /ran") for n in range(500)))
        assert [result.stdout for result in results] == [f"{n}\n" for n in range(500)]
        assert sorted(map(int, (await sandbox.read_file("/ran")).split())) == list(range(500))


@pytest.mark.long
def test_commands_run_once_after_and_through_a_long_silence(sandbox):
    sh(sandbox, "echo first >> /ran")
    time.sleep(70)
    # Longer than the five minutes that aiohttp allows by default.
    assert sh(sandbox, "echo second >> /ran; sleep 305; cat /ran") == "first\nsecond\n"


@pytest.mark.short
def test_what_the_sandbox_destroyed_is_its_own_fault(create, make_image):
    sandbox = create(workspace=make_image(member("repo/file")))
    sh(sandbox, "rm -r /repo /usr/bin/git /etc/debian_version; userdel games")
    with fails("bad_workdir", fault="sandbox", naming="/repo"):
        sandbox.run_shell("true", cwd="/repo")
    with fails("command_not_found", fault="sandbox", naming="git"):
        sandbox.exec(["git"])
    with fails("unknown_user", fault="sandbox", naming="games"):
        sandbox.run_shell("true", user="games")
    with fails("file_error", fault="sandbox", errno=errno.ENOENT):
        sandbox.read_file("/etc/debian_version")
    sh(sandbox, "chmod a-x /usr/bin/id")
    with fails("command_not_executable", fault="sandbox", naming="id"):
        sandbox.exec(["id"])

    sh(sandbox, "rm /bin/bash")
    assert sh(sandbox, "echo ${BASH_VERSION:-plain sh}") == "plain sh\n"
    sh(sandbox, "rm /bin/sh")
    with fails("no_shell", fault="sandbox"):
        sandbox.run_shell("true")
    sandbox.write_file("/tmp/still", "works")
    assert sandbox.read_file("/tmp/still") == b"works"
    assert sandbox.stop().state == "stopped"


@pytest.mark.parametrize(
    "wreck",
    [
        "echo junk > /tmp/junk; chmod +x /tmp/junk; cp --remove-destination /tmp/junk /bin/bash; rm /bin/sh",
        "chmod a-x /bin/bash /bin/dash",
        "rm /usr/lib/*/ld-linux*",
        "rm -rf /work",
        "rm -rf /work; touch /work",
    ],
)
def test_no_way_of_wrecking_a_sandbox_is_blamed_on_others(create, wreck):
    sandbox = create(workdir="/work")
    sandbox.run_shell(wreck)
    with pytest.raises(DSecError) as caught:
        sandbox.run_shell("true")
    assert caught.value.fault == "sandbox", caught.value


def test_what_the_image_never_had_is_the_fault_of_the_request(shared_sandbox):
    with fails("bad_workdir", naming="/never"):
        shared_sandbox.run_shell("true", cwd="/never")
    with fails("command_not_found", naming="never"):
        shared_sandbox.exec(["never"])
    with fails("command_not_executable", naming="/etc/passwd"):
        shared_sandbox.exec(["/etc/passwd"])
    for user in ("never", "root:never"):
        with fails("unknown_user", naming="never"):
            shared_sandbox.run_shell("true", user=user)


def test_busybox_alone_is_enough(create):
    sandbox = create(BUSYBOX)
    assert sh(sandbox, "id -u; cat", stdin="input") == "0\ninput"
    assert sh(sandbox, f"wc -c <<'END'\n{'x' * 500_000}\nEND") == "500001\n"


@pytest.mark.short
@pytest.mark.not_full_vms("it needs a base of its own")
def test_an_image_with_no_shell_serves_exec_and_file_calls(create, make_image):
    sandbox = create(make_image(busybox_program("cat")))
    sandbox.write_file("/a/b", "text")
    assert sandbox.exec(["/cat", "/a/b"]).stdout == "text"
    assert [entry.name for entry in sandbox.list_dir("/a")] == ["b"]
    with fails("no_shell"):
        sandbox.run_shell("true")
