"""Spawned processes: their output, input, terminals and ends."""

import asyncio
import enum
import hashlib
import io
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from support import BUSYBOX, DEBIAN, MIB, SLOWDOWN, eventually, fails, sh, sleepers, within


@pytest.fixture(params=["bash", "dash", "busybox"])
def box(request, create):
    sandbox = create(BUSYBOX if request.param == "busybox" else DEBIAN)
    if request.param == "dash":
        sh(sandbox, "rm /bin/bash")
    return sandbox


def so_far(process, **offsets):
    return b"".join(output.data for output in process.stream(follow=False, **offsets))


def shows(process, text):
    eventually(lambda: text in so_far(process))


def settled_size(process):
    """How much it has written, once that stands still."""

    def stands_still():
        before = process.info().stdout_size
        time.sleep(0.3 * SLOWDOWN)
        return before == process.info().stdout_size and before

    return eventually(stands_still)


def test_a_process_is_described_while_it_runs_and_after(shared_sandbox):
    command = "echo $$ $A $PWD $(id -un); echo err >&2; read line; exit 3"
    process = shared_sandbox.spawn(command, env={"A": "1"}, cwd="/tmp", user="nobody")
    info = process.info()
    assert (info.id, info.kind, info.command, info.tty, info.exit) == (
        process.id,
        "spawned",
        command,
        False,
        None,
    )
    assert abs(info.started_at - time.time()) < 60
    assert process.id in [listed.id for listed in shared_sandbox.processes()]
    process.write("\n")
    result = process.wait()
    assert (result.stdout, result.stderr) == (f"{info.pid} 1 /tmp nobody\n", "err\n")
    assert (result.exit_code, result.outcome, result.truncated) == (3, "exited", False)
    assert process.wait() == result
    info = process.kill()
    assert (info.exit.exit_code, info.stdout_size, info.stderr_size) == (3, len(result.stdout), 4)


def test_a_sequence_needs_no_shell(shared_sandbox):
    assert shared_sandbox.spawn(("printf", "%s|", "$HOME", "a b")).wait().stdout == "$HOME|a b|"


def test_bad_arguments_are_named(shared_sandbox):
    with shared_sandbox.spawn("sleep 999") as process:
        for code, naming, call in [
            ("command_not_found", "never", lambda: shared_sandbox.spawn(["never"])),
            ("bad_workdir", "/never", lambda: shared_sandbox.spawn("true", cwd="/never")),
            ("process_not_found", "never", lambda: shared_sandbox.attach_process("never")),
            ("invalid_argument", "tty", lambda: shared_sandbox.spawn(None)),
            ("invalid_argument", "argv", lambda: shared_sandbox.spawn([])),
            ("invalid_argument", "rows", lambda: shared_sandbox.spawn("true", tty=True, rows=0)),
            ("invalid_argument", "terminal", lambda: process.resize(10, 10)),
            ("invalid_argument", "SIGNEVER", lambda: process.signal("SIGNEVER")),
            ("invalid_argument", "signal", lambda: process.signal(65)),
            ("invalid_argument", "data", lambda: process.write(5)),
            ("invalid_argument", "timeout", lambda: process.wait(timeout=-1)),
            ("invalid_argument", "stdout_offset", lambda: list(process.stream(-1))),
        ]:
            with fails(code, naming=naming):
                call()


def test_a_kill_leaves_nothing_that_it_started(box):
    bystander = box.spawn(["sleep", "880"])
    process = box.spawn("sleep 881 & sleep 882 & setsid sleep 883 & wait")
    eventually(lambda: sleepers(box) == 4)
    assert process.kill().exit.exit_code == 137
    assert sleepers(box) == 1
    with bystander:
        assert bystander.info().exit is None
    assert sleepers(box) == 0


def test_a_kill_reaches_what_an_ended_process_left(sandbox):
    process = sandbox.spawn("sleep 999 &")
    assert process.wait(30 * SLOWDOWN).exit_code == 0
    eventually(lambda: sleepers(sandbox) == 1)
    process.kill()
    assert sleepers(sandbox) == 0


def test_a_timeout_kills_it_with_nobody_watching(sandbox):
    process = sandbox.spawn("echo before; sleep 998 & sleep 999", timeout=0.5 * SLOWDOWN)
    eventually(lambda: process.info().exit)
    result = process.wait()
    assert (result.outcome, result.stdout, sleepers(sandbox)) == ("timed_out", "before\n", 0)


def test_a_wait_that_times_out_leaves_it_running(shared_sandbox):
    with shared_sandbox.spawn("cat") as process:
        for timeout in (0, 0.1):
            with fails("wait_timed_out", fault="sandbox", naming=process.id):
                process.wait(timeout)
        process.close_stdin()
        assert process.wait(30 * SLOWDOWN).exit_code == process.wait(0).exit_code == 0


def test_it_outlives_the_program_that_spawned_it(node, box):
    program = """
import os, sys, libdsec
process = libdsec.DSecSyncClient().attach(sys.argv[1]).spawn("echo so far; read line; echo $line")
for output in process.stream():
    print(process.id, flush=True)
    os._exit(0)
"""
    id = subprocess.check_output([sys.executable, "-c", program, box.id], env=node.env, text=True).strip()
    process = box.attach_process(id)
    assert so_far(process) == b"so far\n"
    process.write("more\n")
    assert process.wait().stdout == "so far\nmore\n"


def test_a_long_line_comes_back_once_and_in_order_after_attaching_again(node, box):
    id = box.spawn("cat").id
    line = "x" * 20_000 + "\n"
    with node.client() as other:
        process = other.attach(box.id).attach_process(id)
        process.write(line)
        process.write("end\n")
        process.close_stdin()
        assert process.wait().stdout == line + "end\n"


def test_output_streams_as_it_comes_and_from_any_offset(shared_sandbox):
    process = shared_sandbox.spawn("printf abc; read line; printf ERR >&2; read line; printf def")
    seen = []
    for output in process.stream():
        seen.append((output.stream, output.offset, output.data))
        if len(seen) < 3:
            process.write("\n")
    assert seen == [("stdout", 0, b"abc"), ("stderr", 0, b"ERR"), ("stdout", 3, b"def")]
    assert [(o.offset, o.data) for o in process.stream(4, 3)] == [(4, b"ef")]
    assert [(o.stream, o.offset, o.data) for o in process.stream(999, 1)] == [("stderr", 1, b"RR")]


def test_a_slow_reader_holds_the_process_back_and_loses_nothing(node, sandbox):
    in_transit = (40 if node.role == "node" else 12) * MIB  # A gateway has two more sockets with buffers.
    process = sandbox.spawn("seq 8000000")
    digest, size = hashlib.md5(), 0
    for output in process.stream():
        if not size:
            assert settled_size(process) < in_transit
        assert output.offset == size
        digest.update(output.data)
        size += len(output.data)
    assert digest.hexdigest() == sh(sandbox, "seq 8000000 | md5sum").split()[0]


def test_leaving_the_loop_lets_it_run_and_dropped_output_shows(sandbox):
    process = sandbox.spawn("head -c 60M /dev/zero; echo end; echo err >&2")
    for _ in process.stream():
        settled_size(process)
        break
    eventually(lambda: process.info().exit, 8)
    result = process.wait()
    assert (result.truncated, result.stderr) == (True, "err\n")
    kept = len(result.stdout_bytes)
    assert 16 * MIB <= kept < 17 * MIB
    assert result.stdout_bytes.lstrip(b"\0") == b"end\n"
    assert next(o for o in process.stream() if o.stream == "stdout").offset == 60 * MIB + 4 - kept


def test_waiting_does_not_hold_it_back(sandbox):
    with within(8):
        assert sandbox.spawn("head -c 30M /dev/zero").wait().truncated


async def test_every_reader_gets_everything(sandbox, async_client):
    async def size_read():
        return sum([len(output.data) async for output in process.stream()])

    process = await (await async_client.attach(sandbox.id)).spawn("read line; head -c 40M /dev/zero")
    readers = asyncio.gather(*(size_read() for _ in range(4)))
    await asyncio.sleep(0.5 * SLOWDOWN)
    await process.write("\n")
    assert await readers == [40 * MIB] * 4


async def test_writes_keep_their_order_and_wait_for_room(sandbox, async_client):
    process = await (await async_client.attach(sandbox.id)).spawn(
        "until [ -e /go ]; do sleep 0.05; done; md5sum"
    )
    big = random.Random(1).randbytes(20 * MIB)
    small = [f"{n}\n" for n in range(100)]
    writes = asyncio.gather(process.write(io.BytesIO(big)), *map(process.write, small), process.close_stdin())
    assert not (await asyncio.wait([writes], timeout=0.5))[0]
    sandbox.write_file("/go", "")
    await writes
    assert (await process.wait()).stdout.split()[0] == hashlib.md5(big + "".join(small).encode()).hexdigest()


async def test_a_write_after_a_cancelled_one_arrives_whole(sandbox, async_client):
    process = await (await async_client.attach(sandbox.id)).spawn(
        "until [ -e /go ]; do sleep 0.05; done; tr -d x"
    )
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(process.write(b"x" * 20 * MIB), 0.3)
    sandbox.write_file("/go", "")
    await process.write("after")
    await process.close_stdin()
    assert (await process.wait()).stdout == "after"


def test_a_handle_still_writes_after_a_hundred_others(shared_sandbox):
    process = shared_sandbox.spawn("cat")
    process.write("a")
    for _ in range(100):
        shared_sandbox.attach_process(process.id).write("b")
    process.write("c")
    process.close_stdin()
    assert process.wait().stdout == "a" + "b" * 100 + "c"


def test_a_forked_child_writes_through_the_same_handle(node, shared_sandbox):
    program = """
import os, sys, libdsec
sandbox = libdsec.DSecSyncClient().attach(sys.argv[1])
process = sandbox.spawn("head -n 3")
process.write("first\\n")
if not os.fork():
    process.write(sandbox.run_shell("echo child").stdout)
    os._exit(0)
os.wait()
process.write(sandbox.run_shell("echo again").stdout)
print(process.wait(60).stdout, end="")
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, shared_sandbox.id]
    assert subprocess.check_output(command, env=node.env, text=True) == "first\nchild\nagain\n"


def test_writing_to_a_closed_stdin_says_who_closed_it(shared_sandbox):
    with shared_sandbox.spawn("exec <&-; echo closed; sleep 999") as process:
        shows(process, b"closed")
        with fails("stdin_closed", fault="sandbox"):
            process.write("x")
    with shared_sandbox.spawn("sleep 999") as process:
        process.close_stdin()
        process.close_stdin()
        with fails("stdin_closed"):
            process.write("x")
    ended = shared_sandbox.spawn("true")
    ended.wait()
    with fails("stdin_closed", fault="sandbox"):
        ended.write("x")
    ended.close_stdin()


@pytest.mark.parametrize("which", [signal.SIGUSR1, "USR1", "sigusr1", 10])
def test_a_signal_reaches_the_whole_group(sandbox, which):
    process = sandbox.spawn("sleep 999 | sleep 998; true")
    eventually(lambda: sleepers(sandbox) == 2)
    process.signal(which)
    result = process.wait()
    assert (result.outcome, result.exit_code) == ("signaled", 138)
    eventually(lambda: sleepers(sandbox) == 0)
    process.signal(which)


def test_an_interrupt_reaches_a_terminals_foreground_job(sandbox):
    process = sandbox.spawn(None, tty=True)
    process.write("sleep 999\n")
    eventually(lambda: sleepers(sandbox) == 1)
    process.signal("INT")
    eventually(lambda: sleepers(sandbox) == 0)
    assert process.info().exit is None


def test_another_systems_signal_goes_by_its_name(shared_sandbox, monkeypatch):
    macos = enum.IntEnum("Signals", {"SIGUSR1": 30})
    monkeypatch.setattr(signal, "Signals", macos)
    process = shared_sandbox.spawn(["sleep", "999"])
    process.signal(macos.SIGUSR1)
    assert process.wait().exit_code == 128 + 10


@pytest.mark.short
def test_a_terminal_has_a_size_that_can_change(box):
    command = (
        "trap 'stty size; exit' WINCH; echo $TERM >&2; stty size </dev/tty; while :; do sleep 0.05; done"
    )
    process = box.spawn(command, tty=True, rows=30, columns=100)
    shows(process, b"30 100")
    process.resize(50, 132)
    result = process.wait(30 * SLOWDOWN)
    assert (result.stdout, result.stderr) == ("xterm-256color\r\n30 100\r\n50 132\r\n", "")
    process.resize(1, 1)


def test_an_interactive_shell_has_job_control(box):
    process = box.spawn(None, tty=True)
    process.write("stty size; sleep 999\n")
    eventually(lambda: sleepers(box) == 1)
    process.write("\x03")
    eventually(lambda: sleepers(box) == 0)
    process.write("echo code $?; exit 7\n")
    result = process.wait(30 * SLOWDOWN)
    assert result.exit_code == 7
    assert "24 80" in result.stdout
    assert "code 130" in result.stdout


def test_a_terminal_is_its_users_and_ends_input_with_its_character(shared_sandbox):
    process = shared_sandbox.spawn("stat -c %U $(tty); wc -l", tty=True, user="nobody")
    shows(process, b"nobody")
    process.write("é\nb\n")
    process.close_stdin()
    assert process.wait(30 * SLOWDOWN).stdout == "nobody\r\né\r\nb\r\n2\r\n"


def test_a_terminal_loses_nothing_in_either_direction(shared_sandbox):
    for _ in range(20):
        result = shared_sandbox.spawn(["seq", "3000"], tty=True).wait()
        assert result.stdout == "".join(f"{n}\r\n" for n in range(1, 3001))
    data = random.Random(2).randbytes(MIB)
    process = shared_sandbox.spawn(f"stty raw -echo; echo ready; head -c {MIB}", tty=True)
    shows(process, b"ready")
    process.write(data)
    assert process.wait(60 * SLOWDOWN).stdout_bytes == b"ready\n" + data


def test_a_pager_can_be_driven(shared_sandbox):
    process = shared_sandbox.spawn("seq 500 | less", tty=True)
    shows(process, b"23\r\n")
    assert b"500" not in so_far(process)
    process.write("G")
    shows(process, b"500")
    process.write("q")
    assert process.wait(30 * SLOWDOWN).exit_code == 0


async def test_a_cancelled_spawn_leaves_no_process(sandbox, async_client):
    handle = await async_client.attach(sandbox.id)
    for n in range(12):
        spawning = asyncio.ensure_future(handle.spawn(["sleep", "999"]))
        await asyncio.sleep(n / 4000)
        spawning.cancel()
        await asyncio.wait([spawning])
        if not spawning.cancelled():
            await spawning.result().kill()
    assert await asyncio.to_thread(eventually, lambda: sleepers(sandbox) == 0)


async def test_a_stream_goes_on_after_a_cancelled_read(sandbox, async_client):
    process = await (await async_client.attach(sandbox.id)).spawn("cat")
    outputs = process.stream()
    for word in (b"one", b"two"):
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(outputs), 0.1)
        await process.write(word)
        assert (await anext(outputs)).data == word
    await process.close_stdin()
    assert [output async for output in outputs] == []
    assert outputs.ended


async def test_a_cancelled_loop_lets_go_of_the_process(sandbox, async_client):
    process = await (await async_client.attach(sandbox.id)).spawn("echo; read; head -c 60M /dev/zero")
    has_read = asyncio.Event()

    async def watch():
        async for _ in process.stream():
            has_read.set()

    watching = asyncio.create_task(watch())
    await has_read.wait()
    watching.cancel()
    await asyncio.wait([watching])
    await process.write("\n")
    assert (await process.wait(30 * SLOWDOWN)).exit_code == 0


def test_a_stream_pauses_when_it_is_idle(sandbox):
    process = sandbox.spawn("cat")
    outputs = process.stream(idle_timeout=0.1)
    for word in (b"one", b"two"):
        assert (list(outputs), outputs.ended) == ([], False)
        process.write(word)
        assert eventually(lambda: b"".join(output.data for output in outputs)) == word
    process.close_stdin()
    eventually(lambda: not list(outputs) and outputs.ended)


@pytest.mark.parametrize("reason", ["requested", "idle"])
def test_what_went_with_a_stopped_sandbox_can_still_be_ended(create, reason):
    sandbox = create(BUSYBOX, ttl_running_stop=2 * SLOWDOWN if reason == "idle" else None)
    with suppress(KeyError), sandbox.open_shell() as shell, sandbox.spawn("true") as process:
        if reason == "requested":
            sandbox.stop()
        assert eventually(lambda: sandbox.info().end_reason) == reason
        raise KeyError
    shell.close()
    assert process.kill() is None
    outputs = process.stream()
    for _ in range(2):
        with fails("sandbox_stopped"):
            next(outputs)


def test_a_closed_client_does_not_mask_a_block_s_error(node, sandbox):
    with node.client() as client, pytest.raises(KeyError), client.attach(sandbox.id).spawn("cat"):
        raise KeyError(client.close())


async def test_a_stop_ends_every_call_on_a_process(sandbox, async_client):
    process = await (await async_client.attach(sandbox.id)).spawn("sleep 999")
    calls = [process.wait(), anext(process.stream()), process.write(bytes(20 * MIB))]
    outcomes = asyncio.gather(*calls, return_exceptions=True)
    await asyncio.sleep(0.3 * SLOWDOWN)
    with within(10):
        await asyncio.to_thread(sandbox.stop)
        assert [error.code for error in await outcomes] == ["sandbox_stopped"] * 3
