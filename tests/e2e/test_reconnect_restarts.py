"""Calls ride out a node that is killed, and nothing happens twice."""

import asyncio
import gc
import hashlib
import io
import os
import random
import select
import socket
import time

import pytest

from libdsec import DSecClient, DSecContainerRunArgs
from reconnecting import GATE, SMALL, exists, numbers, unavailable
from support import (
    BASE_TAR,
    DEBIAN,
    MIB,
    SLOWDOWN,
    eventually,
    fails,
    read_to_end,
    sh,
    sleepers,
    start_inner_server,
    within,
)
from tars import member, tar_of


@pytest.fixture(params=["unix", "https"])
def over(request):
    return request.param


@pytest.fixture
def box(own_node, over):
    """A sandbox on a node that may be killed."""
    with own_node.client(over) as client:
        yield client.run_container(SMALL)


def test_commands_of_every_kind_go_on_across_a_restart(own_node, box, threads):
    shell, process = box.open_shell(), box.spawn(f"echo a; {GATE}; echo b; exit 3")
    script = f"echo run >>/runs; echo a; echo A >&2; {GATE}; echo b; echo B >&2; cat; kept=1; (exit 3)"
    calls = [
        threads.submit(box.run_shell, script),
        threads.submit(box.exec, ["sh", "-c", script], stdin=io.BytesIO()),
        threads.submit(shell.run, script),
    ]
    waiting = threads.submit(process.wait)
    streaming = threads.submit(lambda: b"".join(output.data for output in process.stream()))
    eventually(lambda: box.run_shell("cat /runs").stdout == "run\n" * 3)
    own_node.restart()
    own_node.terminate()
    own_node.start()
    box.write_file("/go", "")
    for result in (call.result() for call in calls):
        assert (result.stdout, result.stderr, result.exit_code) == ("a\nb\n", "A\nB\n", 3)
    assert waiting.result().stdout_bytes == streaming.result() == b"a\nb\n"
    assert shell.run("echo $kept; cat /runs").stdout == "1\n" + "run\n" * 3


def test_what_ends_while_the_node_is_away_keeps_its_result(own_node, box, threads):
    ending = threads.submit(box.run_shell, f"touch /a; sleep {SLOWDOWN}; seq 9000; exit 4", max_output=100)
    timing_out = threads.submit(box.run_shell, "touch /b; echo so far; sleep 999", timeout=SLOWDOWN)
    exists(box, "/a -a -e /b")
    own_node.kill()
    time.sleep(1.5 * SLOWDOWN)
    own_node.start()
    result = ending.result()
    assert (result.stdout, result.truncated, result.exit_code) == (numbers(9000)[:100], True, 4)
    assert (timing_out.result().outcome, timing_out.result().stdout) == ("timed_out", "so far\n")


def test_floods_in_and_out_lose_nothing_to_repeated_kills(own_node, box, threads):
    data = random.Random(1).randbytes(MIB + 1) * 24
    slow_copy = "for n in $(seq 25); do dd bs=1M count=1 iflag=fullblock 2>/dev/null; sleep 0.1; done"
    process = box.spawn(slow_copy)
    command = threads.submit(box.run_shell, slow_copy, stdin=data, max_output=None)
    streamed = threads.submit(lambda: b"".join(output.data for output in process.stream()))
    fed = threads.submit(
        lambda: (process.write(data[:MIB]), process.write(data[MIB:]), process.close_stdin())
    )
    for _ in range(5):
        time.sleep(0.4)
        own_node.restart()
    fed.result()
    digests = {
        hashlib.md5(copy).hexdigest() for copy in (data, command.result().stdout_bytes, streamed.result())
    }
    assert len(digests) == 1


def test_calls_made_while_the_node_is_away_wait_for_it(own_node, over, box, threads, tmp_path):
    read_end, write_end = os.pipe()
    os.write(write_end, b"once")
    os.close(write_end)
    (tmp_path / "image.tar").write_bytes(tar_of(member("f")))
    with own_node.client(over) as client, open(read_end, "rb") as pipe:
        client.list()
        own_node.kill()
        calls = [
            threads.submit(lambda: sh(box, "cat", stdin=pipe)),
            threads.submit(lambda: box.open_shell().run("echo shell").stdout),
            threads.submit(lambda: box.stat("/etc").type),
            threads.submit(lambda: client.run_container(SMALL).stop().state),
            threads.submit(lambda: client.images.import_(tmp_path / "image.tar", "new").name),
        ]
        time.sleep(0.3)
        own_node.start()
        assert [call.result() for call in calls] == ["once", "shell\n", "directory", "stopped", "new:latest"]


def test_a_call_gives_up_in_time_and_names_its_process(own_node, over, threads):
    with own_node.client(over, reconnect_timeout=1) as client:
        box = client.run_container(SMALL)
        running = threads.submit(box.run_shell, f"touch /began; {GATE}; echo done")
        exists(box, "/began")
        (id,) = (info.id for info in box.processes())
        began = time.monotonic()
        own_node.kill()
        with within(4), unavailable(f"process {id}"):
            running.result()
        assert time.monotonic() - began >= 1
        own_node.start()
        box.write_file("/go", "")
        assert box.attach_process(id).wait().stdout == "done\n"


def test_the_time_to_give_up_starts_anew_with_each_outage(own_node, threads):
    with own_node.client(reconnect_timeout=5 * SLOWDOWN) as client:
        box = client.run_container(SMALL)
        silent = threads.submit(box.run_shell, f"touch /began; {GATE}")
        exists(box, "/began")
        for _ in range(3):
            own_node.kill()
            time.sleep(1.8 * SLOWDOWN)
            own_node.start()
            time.sleep(2.2)
        box.write_file("/go", "")
        assert silent.result().exit_code == 0


# The refused connection may still await the node's end of TLS when its client's loop closes.
@pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")
@pytest.mark.alone_only("a gateway answers for a node that is away")
def test_some_failures_are_not_worth_waiting_for(own_node):
    def list_with(over, **options):
        with own_node.client(over, **options) as client:
            client.list()

    with within(10):
        with fails("invalid_argument", naming="DSEC_CA_FILE"):
            list_with("https", ca_file=None)
        with fails("unauthenticated", naming="admin.token") as refusal:
            list_with("https", token="wrong")
        assert refusal.value.message.count("DSEC_TOKEN") == 1
        with unavailable():
            list_with("https", endpoint=own_node.urls["http"].replace("http", "https"))
        with own_node.client(reconnect_timeout=0) as impatient:
            impatient.list()
            own_node.kill()
            with unavailable():
                impatient.list()
        for over in ("unix", "http", "https"):
            with unavailable():
                list_with(over)
    del refusal
    gc.collect()


@pytest.mark.alone_only("it removes the node's credentials")
def test_a_node_that_comes_back_as_another_is_not_waited_for(own_node):
    with own_node.client("http") as plain, own_node.client("https") as secure:
        assert plain.list() == secure.list() == []
        own_node.kill()
        for path in (own_node.data_dir / "admin.token", *own_node.ca_file.parent.iterdir()):
            path.unlink()
        own_node.start()
        with within(10), fails("unauthenticated"):
            plain.list()
        with within(10), fails("invalid_argument", naming="certificate"):
            secure.list()


async def test_a_command_cancelled_while_the_node_is_away_is_killed_on_its_return(own_node, over, box):
    async with DSecClient(**own_node.client_options(over)) as client:
        running = asyncio.ensure_future((await client.attach(box.id)).run_shell("sleep 999"))
        await asyncio.to_thread(eventually, lambda: sleepers(box))
        own_node.kill()
        await asyncio.sleep(0.1)
        running.cancel()
        await asyncio.wait([running])
        own_node.start()
        assert await asyncio.to_thread(eventually, lambda: sleepers(box) == 0)


async def test_closing_the_client_ends_the_wait_for_its_node(own_node):
    async with DSecClient(own_node.endpoint) as client:
        box = await client.run_container(SMALL)
        own_node.kill()
        waiting = asyncio.ensure_future(box.run_shell("true"))
        await asyncio.sleep(0.2)
    with within(5), fails("invalid_argument", naming="closed"):
        await waiting


async def test_ports_go_on_across_a_restart(own_node, over):
    with own_node.client() as local:
        local.images.import_(BASE_TAR, DEBIAN)
        start_inner_server(served := local.run_container(DSecContainerRunArgs(DEBIAN)))
    async with DSecClient(**own_node.client_options(over)) as client:
        box = await client.attach(served.id)
        forward, websocket = await box.forward(8001), await box.websocket(8000, "/ws")
        await websocket.receive()
        with socket.create_connection((forward.host, forward.port), 30 * SLOWDOWN) as old:
            old.sendall(b"watch\n")
            assert old.recv(1) == b"!"
            own_node.kill()
            if over == "unix" and own_node.role != "node":
                await websocket.send("still here")
                assert await websocket.receive() == "still here"
                assert not select.select([old], [], [], 0.1)[0]
            else:
                with pytest.raises(ConnectionResetError):
                    old.recv(1)
                with unavailable():
                    await websocket.receive()
        with socket.create_connection((forward.host, forward.port), 30 * SLOWDOWN) as new:
            new.sendall(b"echo\nwaited")
            new.shutdown(socket.SHUT_WR)
            own_node.start()
            assert read_to_end(new) == b"waited"
        await box.info()
        own_node.restart()  # While this loop is blocked, so it has yet to see that its connections closed.
        assert (await box.request(8000, "POST", "/mirror", body="sent")).text == "sent"
