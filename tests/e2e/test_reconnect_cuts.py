"""Calls ride out a network that cuts them off, and nothing happens twice."""

import asyncio
import hashlib
import io
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import libdsec._endpoint
from cutting_proxy import CuttingProxy
from libdsec import DSecClient, DSecContainerRunArgs, DSecSyncClient
from reconnecting import GATE, SMALL, exists, numbers, unavailable
from support import BUSYBOX, MIB, SLOWDOWN, eventually, fails, sh, sleepers, start_inner_server, within
from tars import member, tar_of

# Real-time signals queue up, so each one that was sent is counted.
COUNT_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
print(flush=True)
print(sys.stdin.read())
while signal.sigtimedwait([signal.SIGRTMIN], 0):
    print("!")
"""


@pytest.fixture
def proxy(node):
    with closing(CuttingProxy(node.address("http"))) as proxy:
        yield proxy


@pytest.fixture
def through_proxy(node, proxy):
    return {"endpoint": f"http://127.0.0.1:{proxy.port}", "token": node.token}


@pytest.fixture
def far_client(through_proxy):
    with DSecSyncClient(**through_proxy) as client:
        yield client


@pytest.fixture
def far(far_client, sandbox):
    """`sandbox`, behind the proxy."""
    return far_client.attach(sandbox.id)


def cut_after(proxy, *sizes, upward):
    """Cuts each time that the next of these numbers of bytes has passed one way."""
    left = list(sizes)

    def allowance(data, is_upward):
        if is_upward != upward or not left:
            return len(data)
        left[0] -= len(data)
        return len(data) + left.pop(0) if left[0] < 0 else len(data)

    proxy.allowance = allowance


@pytest.mark.parametrize(
    ("marker", "upward"), [(b"/runs", True), (b"HTTP/1.1 2", False), (b"exit_code", False)]
)
def test_a_command_runs_once_wherever_it_is_cut(proxy, far, marker, upward):
    shell = far.open_shell()
    for n, run in enumerate((far.run_shell, shell.run), 1):
        proxy.cut_once(marker, upward=upward)
        assert run("echo run >>/runs; cat /runs; sleep 0.05").stdout == "run\n" * n
        assert proxy.cuts == n


def test_each_other_call_acts_once_when_its_answer_is_lost(proxy, far_client, far, sandbox, unique):
    def losing_the_answer(call, *arguments, **options):
        cuts = proxy.cuts
        proxy.cut_once(b"HTTP/1.1 2", upward=False)
        outcome = call(*arguments, **options)
        assert proxy.cuts == cuts + 1
        return outcome

    made = losing_the_answer(far_client.run_container, DSecContainerRunArgs(BUSYBOX, job=unique))
    assert [info.id for info in far_client.list(job=unique, all=True)] == [made.id]
    assert losing_the_answer(made.stop).state == "stopped"

    shell = losing_the_answer(far.open_shell)
    process = losing_the_answer(far.spawn, ["python3", "-c", COUNT_SIGNALS])
    assert [info.id for info in sandbox.processes()] == [shell.id, process.id]
    next(sandbox.attach_process(process.id).stream())
    for text in ("a", "b"):
        losing_the_answer(process.write, text)
    losing_the_answer(process.signal, "RTMIN")
    losing_the_answer(process.close_stdin)
    assert losing_the_answer(process.wait).stdout == "\nab\n!\n"

    terminal = far.spawn("cat; echo first; cat; echo second", tty=True)
    losing_the_answer(terminal.close_stdin)
    with fails("wait_timed_out", fault="sandbox"):
        terminal.wait(0.5)
    assert losing_the_answer(terminal.kill).stdout_size == len("first\r\n")


def test_a_creation_that_is_cut_off_midway_gives_one_sandbox(proxy, far_client, unique):
    def cut_soon(data, upward):
        if upward and b"container_image" in data and pauses:
            threads.submit(lambda pause: (time.sleep(pause), proxy.cut_all()), pauses.pop())
        return len(data)

    proxy.allowance = cut_soon
    made = []
    with ThreadPoolExecutor(1) as threads:
        for n in range(12):
            pauses = [n / 1500]
            made.append(far_client.run_container(DSecContainerRunArgs(BUSYBOX, job=unique)))
    assert [sh(sandbox, "echo up") for sandbox in made] == ["up\n"] * 12
    assert [info.id for info in far_client.list(job=unique)] == [sandbox.id for sandbox in made]


def test_a_key_gives_the_same_sandbox_to_any_client(client, far_client, unique):
    made = client.run_container(SMALL, key=unique)
    assert far_client.run_container(SMALL, key=unique).id == made.id != client.run_container(SMALL).id


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_output_is_whole_however_often_it_is_cut(node, sandbox, scheme):
    chance = random.Random(2)
    with closing(CuttingProxy(node.address(scheme))) as proxy:
        with node.client(scheme, endpoint=f"{scheme}://127.0.0.1:{proxy.port}") as client:
            far = client.attach(sandbox.id)
            cut_after(proxy, *(chance.randrange(3 * MIB) for _ in range(200)), upward=False)
            command = "seq 4000000; seq 100000 >&2"
            results = [run(command, max_output=None) for run in (far.run_shell, far.open_shell().run)]
            streamed = b"".join(o.data for o in far.spawn(command).stream() if o.stream == "stdout")
        assert proxy.cuts > 30
    assert len({numbers(4_000_000).encode(), streamed, *(result.stdout_bytes for result in results)}) == 1
    assert [result.stderr == numbers(100_000) for result in results] == [True, True]


def test_input_and_files_start_again_from_where_their_source_stood(proxy, far, tmp_path):
    data = random.Random(3).randbytes(12 * MIB)
    digest = hashlib.md5(data).hexdigest()
    (tmp_path / "file").write_bytes(b"skipped" + data)
    with open(tmp_path / "file", "rb") as file:
        for send in (lambda: sh(far, "cat >/f", stdin=file), lambda: far.write_file("/f", file)):
            file.seek(len("skipped"))
            cut_after(proxy, 5 * MIB, 100, 9 * MIB, upward=True)
            send()
            assert sh(far, "md5sum /f").split()[0] == digest
    cut_after(proxy, 5 * MIB, 9 * MIB, upward=False)
    assert hashlib.md5(far.read_file("/f")).hexdigest() == digest
    assert proxy.cuts == 8


def test_a_tree_that_is_cut_off_arrives_with_its_modes(proxy, far_client, far, tmp_path, unique):
    def describe(root):
        return [
            (p.relative_to(root), (s := p.stat()).st_mode, s.st_mtime_ns)
            for p in (root, *sorted(root.rglob("*")))
        ]

    (tmp_path / "tree/a").mkdir(parents=True)
    (tmp_path / "tree/a/big").write_bytes(bytes(30 * MIB))
    (tmp_path / "tree/a").chmod(0o751)
    cut_after(proxy, 20 * MIB, upward=True)
    far.upload(tmp_path / "tree", "/tree")
    assert sh(far, "stat -c %a /tree/a; chmod 555 /tree/a") == "751\n"
    far.download("/tree", tmp_path / "whole")
    cut_after(proxy, 20 * MIB, upward=False)
    far.download("/tree", tmp_path / "cut")
    assert describe(tmp_path / "cut") == describe(tmp_path / "whole")
    assert (tmp_path / "cut/a/big").stat().st_size == 30 * MIB
    cut_after(proxy, MIB, upward=True)
    assert far_client.images.import_(tmp_path / "tree", unique).name == f"{unique}:latest"
    assert proxy.cuts == 3


@pytest.mark.parametrize("source", ["tree", "tree/file"])
def test_an_upload_is_not_undone_when_the_node_hears_of_the_cut_late(proxy, far, tmp_path, source):
    data = random.Random(4).randbytes(30 * MIB)
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_bytes(data)
    proxy.stranded = []
    cut_after(proxy, 20 * MIB, upward=True)
    far.upload(tmp_path / source, f"/{source}")
    proxy.stranded.pop().close()
    time.sleep(0.5 * SLOWDOWN)
    assert sh(far, "cd /tree; md5sum $(ls -A)") == f"{hashlib.md5(data).hexdigest()}  file\n"


def test_a_command_goes_on_when_the_node_hears_of_the_cut_late(proxy, far, threads):
    data = random.Random(5).randbytes(30 * MIB)
    proxy.stranded = []
    cut_after(proxy, 10 * MIB, upward=True)
    running = threads.submit(far.run_shell, f"cat; touch /fed; {GATE}", stdin=data, max_output=None)
    exists(far, "/fed")
    proxy.stranded.pop().close()
    time.sleep(0.5 * SLOWDOWN)
    far.write_file("/go", "")
    assert hashlib.md5(running.result().stdout_bytes).digest() == hashlib.md5(data).digest()


def test_what_cannot_be_repeated_fails_and_is_not(proxy, far_client, far, sandbox, tmp_path, unique):
    class OneShot(io.BytesIO):
        def seekable(self):
            return False

    start_inner_server(sandbox)
    (tmp_path / "image.tar").write_bytes(tar_of(member("f")))
    for call in (
        lambda: far.request(8000, "GET", "/once"),
        lambda: far.run_shell("cat >>/tmp/requests", stdin=OneShot(b"stdin\n")),
        lambda: far.write_file("/f", OneShot(b"data")),
        lambda: far_client.images.import_(tmp_path / "image.tar", unique),
        lambda: far_client.images.remove(unique),
    ):
        proxy.cut_once(b"HTTP/1.1 2", upward=False)
        with unavailable("cannot safely be repeated"):
            call()
    assert sh(far, "cat /tmp/requests /f") == "/once\nstdin\ndata"


@pytest.mark.parametrize("ending", ["cancel", "close", "bad stdin"])
async def test_over_tcp_an_abandoned_command_is_killed(node, sandbox, ending):
    class Failing(io.RawIOBase):
        def read(self, size):
            eventually(lambda: sleepers(sandbox))
            raise OSError(5, "Input/output error")

    async with DSecClient(**node.client_options("https")) as client:
        stdin = Failing() if ending == "bad stdin" else None
        running = asyncio.ensure_future((await client.attach(sandbox.id)).run_shell("sleep 999", stdin=stdin))
        if stdin is None:
            await asyncio.to_thread(eventually, lambda: sleepers(sandbox))
        if ending == "cancel":
            running.cancel()
        elif ending == "close":
            await client.close()
        await asyncio.gather(running, return_exceptions=True)
        assert await asyncio.to_thread(eventually, lambda: sleepers(sandbox) == 0)


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("size", [0, MIB, 50 * MIB])
async def test_without_reconnecting_a_hang_up_kills_though_stdin_is_unread(node, sandbox, scheme, size):
    async with DSecClient(**node.client_options(scheme), reconnect_timeout=0) as client:
        far = await client.attach(sandbox.id)
        running = asyncio.ensure_future(far.run_shell("sleep 999", stdin=bytes(size)))
        await asyncio.to_thread(eventually, lambda: sleepers(sandbox))
        running.cancel()
        assert await asyncio.to_thread(eventually, lambda: sleepers(sandbox) == 0, 5)


def test_over_tcp_a_blocking_client_lets_go_of_what_it_abandons(node, sandbox, threads):
    with node.client("http") as client:
        far = client.attach(sandbox.id)
        process = far.spawn("head -c 60M /dev/zero")
        for _ in process.stream():
            break
        eventually(lambda: process.info().exit, 8)
        running = threads.submit(far.run_shell, "sleep 999")
        eventually(lambda: sleepers(sandbox))
    with fails("invalid_argument", naming="closed"):
        running.result()
    assert sleepers(sandbox) == 0


async def test_many_waiting_calls_send_one_to_ask(proxy, through_proxy, sandbox):
    async with DSecClient(**through_proxy) as client:
        far = await client.attach(sandbox.id)
        proxy.is_down = True
        proxy.cut_all()
        calls = asyncio.gather(*(far.run_shell(f"echo {n}") for n in range(200)))
        await asyncio.to_thread(eventually, lambda: proxy.accepted >= 200)
        await asyncio.sleep(0.5)
        before = proxy.accepted
        await asyncio.sleep(2)
        assert 0 < proxy.accepted - before < 20
        proxy.is_down = False
        assert [int(result.stdout) for result in await calls] == list(range(200))


def test_a_call_that_is_cut_every_time_gives_up(proxy, through_proxy, sandbox):
    proxy.allowance = lambda data, upward: 0 if b"/exec/" in data else len(data)
    with DSecSyncClient(**through_proxy, reconnect_timeout=1) as client, within(5), unavailable("gave up"):
        client.attach(sandbox.id).run_shell("true")
    assert 3 < proxy.cuts < 15


def test_a_peer_that_falls_silent_is_noticed(proxy, through_proxy, sandbox, threads, monkeypatch):
    monkeypatch.setattr(libdsec._endpoint, "SILENCE_SECONDS", 2)
    monkeypatch.setattr(libdsec._endpoint, "_KEEPALIVE", {"TCP_KEEPIDLE": 1, "TCP_KEEPINTVL": 1})
    with DSecSyncClient(**through_proxy) as client, within(20):
        far = client.attach(sandbox.id)
        waiting = threads.submit(far.run_shell, f"touch /began; {GATE}; echo done")
        exists(sandbox, "/began")
        far.info()
        proxy.fall_silent()
        accepted = proxy.accepted
        assert sh(far, "echo sent into the void") == "sent into the void\n"
        eventually(
            lambda: [p for p in sandbox.processes() if "began" in p.command] and proxy.accepted > accepted
        )
        time.sleep(3)
        sandbox.write_file("/go", "")
        assert waiting.result().stdout == "done\n"


def test_a_peer_that_only_reads_nothing_is_not_taken_for_dead(node, sandbox, monkeypatch):
    monkeypatch.setattr(libdsec._endpoint, "SILENCE_SECONDS", 1)
    with node.client("http", reconnect_timeout=0) as client:
        assert sh(client.attach(sandbox.id), "sleep 3; wc -c", stdin=bytes(50 * MIB)) == f"{50 * MIB}\n"
