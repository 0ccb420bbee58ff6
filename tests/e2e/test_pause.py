"""Pausing and resuming. Swap is for the guest of tests/guest, since it is the whole host's."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from support import (
    BACKEND,
    BUSYBOX,
    MIB,
    SLOWDOWN,
    cgroups_of,
    eventually,
    fails,
    host_pids_of,
    sh,
    start_inner_server,
)

COUNTER = "n=0; while :; do n=$((n + 1)); echo $n >> /counted; usleep 10000; done"


def start_counter(node, sandbox):
    """Gives a function that reads how far it has come, and doesn't end a pause."""
    if BACKEND != "container":
        counter = sandbox.spawn("while :; do echo; usleep 10000; done")
        return lambda: counter.info().stdout_size
    sh(sandbox, f"touch /counted; ({COUNTER}) > /dev/null 2>&1 &")
    file = node.data_dir / "sandboxes" / sandbox.id / "upper/counted"
    return lambda: file.stat().st_size


def stands_still(progress):
    time.sleep(0.05 * SLOWDOWN)  # A write may have been under way.
    before = progress()
    time.sleep(0.2)
    return progress() == before


def goes_on(progress):
    before = progress()
    eventually(lambda: progress() > before)
    return True


def test_a_pause_freezes_one_sandbox_until_it_is_resumed(node, client, create):
    sandbox, neighbour = create(BUSYBOX), create(BUSYBOX)
    progress, neighbours = start_counter(node, sandbox), start_counter(node, neighbour)
    assert sandbox.resume().state == "running"
    assert sandbox.pause().state == sandbox.pause().state == sandbox.info().state == "paused"
    assert {info.id: info.state for info in client.list()}[sandbox.id] == "paused"
    assert stands_still(progress)
    assert goes_on(neighbours)
    resumed = sandbox.resume()
    assert (resumed.state, resumed.usage.reclaimed_bytes) == ("running", None)
    assert goes_on(progress)


@pytest.mark.short
def test_commands_and_file_calls_resume_first_and_nothing_unsynced_is_lost(create):
    sandbox = create(BUSYBOX)
    shell = sandbox.open_shell()
    calls = [sandbox.run_shell, shell.run, lambda command: sandbox.spawn(command).wait()]
    for line in range(10):
        calls[line % 3](f"echo {line} >> /lines")
        sandbox.pause()
    assert sandbox.read_file("/lines").split() == [b"%d" % line for line in range(10)]
    assert sandbox.info().state == "running"


def test_a_process_is_attached_to_and_fed_after_a_pause(client, create):
    sandbox = create(BUSYBOX)
    cat = sandbox.spawn("cat")
    sandbox.pause()
    again = client.attach(sandbox.id).attach_process(cat.id)
    again.write("x" * 20_000 + "\n")
    sandbox.pause()
    again.write("end\n")
    again.close_stdin()
    assert again.wait().stdout == "x" * 20_000 + "\nend\n"


def test_what_was_reclaimed_is_told(create):
    sandbox = create(BUSYBOX)
    sh(sandbox, "dd if=/dev/urandom of=/cached bs=1M count=32 && cat /cached > /dev/null")
    digest, before = sh(sandbox, "md5sum /cached"), sandbox.info().usage
    after = sandbox.pause().usage
    assert (before.reclaimed_bytes, before.memory_bytes > 32 * MIB) == (None, True)
    assert after.reclaimed_bytes > 28 * MIB > 8 * MIB > after.memory_bytes
    assert sh(sandbox, "md5sum /cached") == digest


def test_a_pause_is_no_part_of_a_commands_time(create):
    sandbox = create(BUSYBOX)
    sh(sandbox, "mkfifo /began /end")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(sandbox.run_shell, ": > /began; cat /end", timeout=2 * SLOWDOWN)
        endless = sandbox.spawn("sleep 999", timeout=2 * SLOWDOWN)
        sh(sandbox, "cat /began")
        sandbox.pause()
        time.sleep(2.2 * SLOWDOWN)
        assert not running.done()
        sh(sandbox, "echo in time > /end")
        result = running.result()
    assert (result.outcome, result.stdout, result.duration < 2 * SLOWDOWN) == ("exited", "in time\n", True)
    assert endless.wait().outcome == "timed_out"


def test_a_server_that_is_paused_is_not_blamed_for_its_silence(create):
    sandbox = create(BUSYBOX)
    sandbox.spawn(["nc", "-ll", "-p", "80", "-e", "sh", "-c", "touch /asked; sleep 999"])
    eventually(lambda: ":80 " in sh(sandbox, "busybox netstat -ltn"))
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(sandbox.request, 80, "GET", "/", timeout=2 * SLOWDOWN)
        sh(sandbox, "until test -e /asked; do sleep 0.01; done")
        sandbox.pause()
        with fails("response_timed_out", naming="paused"):
            asking.result()


def test_leaving_a_stream_over_tcp_leaves_it_paused(node, sandbox):
    with node.client("http") as client:
        process = client.attach(sandbox.id).spawn(
            "echo first; until [ -e /go ]; do sleep 0.05; done; seq 4000000"
        )
        for _ in process.stream():
            sandbox.pause()
            break
        time.sleep(0.3)
        assert sandbox.info().state == "paused"
        sandbox.write_file("/go", "")
        eventually(lambda: process.info().exit)  # No reader holds it back.


def test_nor_is_a_process_or_a_websocket(sandbox):
    start_inner_server(sandbox)
    process = sandbox.spawn("sleep 999")
    with ThreadPoolExecutor() as threads, sandbox.websocket(8000, "/ws") as websocket:
        websocket.receive()  # Its greeting.
        waiting = threads.submit(process.wait, 1.5 * SLOWDOWN)
        while not waiting.done():  # The wait resumes it, if that comes second.
            sandbox.pause()
            time.sleep(0.05)
        with fails("wait_timed_out", naming="paused"):
            waiting.result()
        websocket.send("held")
        with fails("response_timed_out", naming="paused"):
            websocket.receive(timeout=0.1)
        assert (process.info().exit, sandbox.processes() != [], sandbox.info().state) == (
            None,
            True,
            "paused",
        )
        sandbox.resume()
        assert websocket.receive() == "held"
    with fails("wait_timed_out", fault="sandbox"):
        process.wait(0.1)


@pytest.mark.containers_only("a guest wakes to take the rest of the request")
def test_a_long_command_that_a_pause_overtakes_does_not_run_meanwhile(create):
    sandbox = create(BUSYBOX)
    with ThreadPoolExecutor() as threads:
        for delay in range(8):
            running = threads.submit(sandbox.run_shell, "while :; do :; done #" + "x" * MIB, timeout=0.1)
            time.sleep(delay / 1000)
            sandbox.pause()
            time.sleep(0.02)
            before = sandbox.info()
            time.sleep(0.1)
            after = sandbox.info()
            sandbox.resume()
            assert after.state == "running" or after.usage.cpu_seconds - before.usage.cpu_seconds < 0.03
            assert running.result().outcome == "timed_out"


def test_the_idle_time_stands_still(create):
    sandbox = create(BUSYBOX, ttl_running_stop=2 * SLOWDOWN)
    sandbox.pause()
    time.sleep(2.2 * SLOWDOWN)
    assert sandbox.info().state == "paused"
    sandbox.resume()
    eventually(lambda: sandbox.info().end_reason == "idle")


def test_a_paused_sandbox_stops_and_leaves_nothing(node, create):
    sandbox = create(BUSYBOX)
    start_counter(node, sandbox)
    sandbox.pause()
    pids = host_pids_of(sandbox.id)
    assert sandbox.stop().state == "stopped"
    eventually(lambda: not cgroups_of(sandbox.id) and not any(Path(f"/proc/{pid}").exists() for pid in pids))
    for call in (sandbox.pause, sandbox.resume):
        with fails("sandbox_stopped"):
            call()


def test_a_job_is_paused_and_resumed_as_a_whole(node, client, create, unique):
    members, other = [create(BUSYBOX, job=unique) for _ in range(5)], create(BUSYBOX)
    progress = start_counter(node, members[-1])
    paused = client.job(unique).pause()
    assert [(info.id, info.state) for info in paused] == [(member.id, "paused") for member in members]
    assert (other.info().state, stands_still(progress)) == ("running", True)
    assert {info.state for info in client.job(unique).resume()} == {"running"}
    assert goes_on(progress)
    assert client.job(f"{unique}-none").pause() == []


def test_the_program_pauses_by_id_or_job(node, create, unique):
    sandbox = create(BUSYBOX, job=unique)
    result = node.cli("pause", "sb-absent", sandbox.id)
    assert (result.returncode, result.stdout.decode()) == (125, f"{sandbox.id}\n")
    assert b" paused " in node.cli("ls", "--job", unique).stdout
    assert node.cli("resume", "--job", unique).stdout.decode() == f"{sandbox.id}\n"
    assert sandbox.info().state == "running"


def test_a_pause_outlasts_the_node(own_node):
    with own_node.client() as client:
        sandbox, stopped = (client.run_container(DSecContainerRunArgs(BUSYBOX, job="j")) for _ in range(2))
        progress = start_counter(own_node, sandbox)
        start_counter(own_node, stopped)
        process = sandbox.spawn("cat", timeout=2 * SLOWDOWN)
        client.job("j").pause()
        own_node.kill()
        time.sleep(2 * SLOWDOWN)
        own_node.start()
        assert (sandbox.info().state, stands_still(progress)) == ("paused", True)
        assert stopped.stop().state == "stopped"
        process.close_stdin()
        assert process.wait().outcome == "exited"
        assert goes_on(progress)


def test_a_caller_who_comes_back_to_its_command_leaves_the_pause_alone(own_node):
    with own_node.client() as client, ThreadPoolExecutor() as threads:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))
        sh(sandbox, "mkfifo /began /end")
        running = threads.submit(sh, sandbox, ": > /began; cat /end")
        sh(sandbox, "cat /began")
        sandbox.pause()
        own_node.restart()
        time.sleep(1.5)
        try:
            assert sandbox.info().state == "paused"
        finally:
            sh(sandbox, "echo over > /end")
        assert running.result() == "over\n"


@pytest.mark.parametrize("rounds", [15, pytest.param(500, marks=pytest.mark.long)])
def test_pauses_race_commands_and_the_stop(create, rounds):
    sandbox = create(BUSYBOX)

    def pause_until_stopped():
        with fails("sandbox_stopped"):
            while True:
                sandbox.pause()
                sandbox.resume()
                time.sleep(0 if BACKEND == "container" else 0.5)  # A guest needs time to get going.

    with ThreadPoolExecutor() as threads:
        pausers = [threads.submit(pause_until_stopped) for _ in range(2)]
        try:
            for _ in range(rounds):
                sh(sandbox, "seq 3 | while read -r n; do echo $n | cat >> /lines; done")
            assert sh(sandbox, "wc -l < /lines") == f"{3 * rounds}\n"
        finally:
            sandbox.stop()
        for pauser in pausers:
            pauser.result()
