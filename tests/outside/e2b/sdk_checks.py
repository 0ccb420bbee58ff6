"""E2B's SDK against the server that the environment names. tests/e2e/test_e2b_sdk.py runs this.

The template "base" is Debian with a `user`, and "busybox" has neither that nor bash.
"""

import asyncio
import hashlib
import io
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    CommandExitException,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
    TimeoutException,
)
from e2b.api.metadata import package_version

MIB = 1 << 20
newest_only = pytest.mark.skipif(package_version == "2.45.1", reason="that SDK lacks it")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def ids_of(**query):
    return [info.sandbox_id for info in Sandbox.list(SandboxQuery(**query)).next_items()]


@pytest.fixture
def create():
    made = []

    def make(*template, **options):
        made.append(Sandbox.create(*template, **options))
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.kill()


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(envs={"OF_SANDBOX": "1"}) as sandbox:
        yield sandbox


@pytest.fixture
def place(box):
    """A new directory in the home, by its relative path."""
    name = uuid.uuid4().hex
    assert box.files.make_dir(name)
    return name


def test_a_sandbox_is_described_until_it_is_killed(create):
    sandbox = create(timeout=100, metadata={"a": "b"})
    info = Sandbox.connect(sandbox.sandbox_id, timeout=10).get_info()
    assert (info.template_id, info.metadata, info.state) == ("base", {"a": "b"}, SandboxState.RUNNING)
    assert round((info.end_at - info.started_at).total_seconds(), -1) == 100
    assert sandbox.connect(timeout=1000).get_info().end_at > info.end_at
    assert sandbox.get_metrics()[0].mem_total == info.memory_mb * MIB
    assert sandbox.get_host(80).endswith(".invalid")
    waiting = sandbox.commands.run("sleep 600", background=True)

    assert [sandbox.is_running(), sandbox.kill(), sandbox.kill()] == [True, True, False]
    assert not sandbox.is_running()
    for call in (waiting.wait, lambda: sandbox.commands.run("true"), lambda: sandbox.files.read("f")):
        with pytest.raises(TimeoutException, match="end of life"):
            call()
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause, lambda: sandbox.set_timeout(1)):
        with pytest.raises(SandboxNotFoundException):
            call()


def test_a_listing_is_filtered_and_paged(create):
    metadata = {"odd key&%": f"a=b+c %20 é {uuid.uuid4()}"}
    sandboxes = [create("busybox", metadata=metadata) for _ in range(3)]
    create("busybox")
    newest, middle, oldest = ids = [each.sandbox_id for each in reversed(sandboxes)]
    sandboxes[1].pause()
    assert ids_of(metadata=metadata, state=[SandboxState.PAUSED]) == [middle]
    assert ids_of(metadata=metadata, state=[SandboxState.RUNNING]) == [newest, oldest]
    assert ids_of(metadata=metadata, started_after=sandboxes[1].get_info().started_at) == [newest, middle]
    assert (ids_of(metadata=metadata, template="busybox"), ids_of(metadata=metadata, template="x")) == (
        ids,
        [],
    )

    pages = Sandbox.list(SandboxQuery(metadata=metadata), limit=2)
    assert [info.sandbox_id for info in pages.next_items()] == [newest, middle]
    sandboxes[1].kill()
    assert ([info.sandbox_id for info in pages.next_items()], pages.has_next) == ([oldest], False)


def test_a_pause_keeps_processes_and_lasts_until_a_connect(create):
    sandbox = create("busybox")
    pid = sandbox.commands.run("cat", background=True, stdin=True).pid
    assert [sandbox.pause(), sandbox.pause(), sandbox.is_running()] == [True, False, False]
    with pytest.raises(TimeoutException, match="paused"):
        sandbox.commands.run("true")
    assert sandbox.get_info().state == SandboxState.PAUSED
    handle = Sandbox.connect(sandbox.sandbox_id).commands.connect(pid)
    handle.send_stdin("alive")
    handle.close_stdin()
    assert handle.wait().stdout == "alive"


def test_a_timeout_kills_or_pauses(create):
    mortal = create("busybox")
    sleeper = create("busybox", lifecycle={"on_timeout": "pause", "auto_resume": True})
    for sandbox in (mortal, sleeper):
        sandbox.set_timeout(0)
    eventually(lambda: not mortal.is_running() and sleeper.get_info().state == SandboxState.PAUSED)
    assert sleeper.commands.run("echo woken").stdout == "woken\n"
    assert sleeper.get_info().end_at.timestamp() > time.time() + 200


def test_forks_and_snapshots_have_the_files(create):
    sandbox = create()
    sandbox.files.write("f", "kept")
    (fork,) = sandbox.fork(timeout=50)
    with fork:
        assert (fork.files.read("f"), fork.sandbox_id in ids_of()) == ("kept", True)
        assert fork.get_info().end_at.timestamp() < time.time() + 51
    name = sandbox.create_snapshot().snapshot_id
    assert [each.snapshot_id for each in sandbox.list_snapshots().next_items()] == [name]
    with Sandbox.create(name) as copy:
        assert copy.commands.run("id -un; cat f").stdout == "user\nkept"
    assert [Sandbox.delete_snapshot(name), Sandbox.delete_snapshot(name)] == [True, False]


@newest_only
def test_a_key_makes_one_sandbox_of_the_size_asked_for(create):
    options = {"idempotency_key": uuid.uuid4().hex, "cpu_count": 1, "memory_mb": 200}
    one, other = (create("busybox", **options).get_info() for _ in range(2))
    assert (one.sandbox_id, one.cpu_count, one.memory_mb) == (other.sandbox_id, 1, 200)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"template": "no-such-image"}, "404.*does not exist.*no-such-image"),
        ({"timeout": -1}, "timeout"),
        ({"volume_mounts": {"/v": "volume"}}, "volumeMounts"),
        ({"network": {"allow_public_traffic": True}}, "allowPublicTraffic"),
        ({"network": {"allow_out": ["192.0.2.1"], "deny_out": ["192.0.2.0/24"]}}, "allowOut with denyOut"),
        ({"lifecycle": {"on_timeout": {"action": "pause", "keep_memory": False}}}, "autoPauseMemory"),
    ],
)
def test_a_creation_is_refused_by_name(options, named):
    with pytest.raises(SandboxException, match=named):
        Sandbox.create(**options)


def test_a_wrong_key_is_an_authentication_error():
    with pytest.raises(AuthenticationException, match="E2B_API_KEY"):
        Sandbox.create(api_key="e2b_" + "0" * 40)


def test_a_command_has_its_user_directory_and_variables(box, place):
    script = "echo $(id -un) $USER $PWD $OF_SANDBOX $OWN $E2B_SANDBOX_ID"
    assert box.commands.run(script).stdout == f"user user /home/user 1 {box.sandbox_id}\n"
    assert box.commands.run(script, user="root", envs={"OWN": "2"}).stdout.startswith("root root /root 1 2 ")
    assert box.commands.run("pwd", cwd=place).stdout == f"/home/user/{place}\n"
    assert box.commands.run("pwd", user="nobody").stdout == "/\n"  # Its home is not there.
    box.commands.run("useradd -m agent", user="root")
    assert box.files.write("f", "", user="agent").path == "/home/agent/f"
    assert box.files.get_info("/home/agent/f").owner == "agent"
    for options, named in [({"user": "nemo"}, "nemo"), ({"cwd": "/nowhere"}, "/nowhere")]:
        with pytest.raises(InvalidArgumentException, match=named):
            box.commands.run("true", **options)


def test_an_image_needs_neither_a_user_nor_bash(create):
    sandbox = create("busybox")
    assert sandbox.commands.run("id -u").stdout == "0\n"
    assert sandbox.commands.run(f"cat {sandbox.files.write('d/f', 'x').path}").stdout == "x"
    sandbox.files.remove("/bin/sh")
    with pytest.raises(InvalidArgumentException):
        sandbox.commands.run("true")


@pytest.mark.parametrize(
    ("script", "code", "error"), [("exit 9", 9, "exit status 9"), ("kill $$", -1, "signal")]
)
def test_a_failure_has_its_code_and_both_streams(box, script, code, error):
    with pytest.raises(CommandExitException) as failure:
        box.commands.run(f"echo out; echo err >&2; {script}")
    assert (failure.value.exit_code, failure.value.stdout, failure.value.stderr) == (code, "out\n", "err\n")
    assert failure.value.error.startswith(error)


def test_long_commands_input_and_output_arrive_whole(box):
    assert box.commands.run(f"x={'a' * 500_000}; echo ${{#x}} $(wc -c)").stdout == "500000 0\n"
    assert len(box.commands.run(f"yes | head -c {20 * MIB}").stdout) == 20 * MIB
    data = os.urandom(4 * MIB)
    handle = box.commands.run("sha256sum", background=True, stdin=True)
    handle.send_stdin(data)
    handle.close_stdin()
    assert handle.wait().stdout.split()[0] == hashlib.sha256(data).hexdigest()


@newest_only
def test_input_can_be_streamed(box):
    handle = box.commands.run("cat", background=True, stdin=True)
    box.commands.stream_input(handle.pid, map(str, range(20)))
    handle.close_stdin()
    assert handle.wait().stdout == "".join(map(str, range(20)))
    with pytest.raises(NotFoundException):
        box.commands.stream_input(handle.pid, ["late"])


def test_commands_at_once_each_run_once(box):
    with ThreadPoolExecutor(16) as pool:
        outputs = list(pool.map(lambda number: box.commands.run(f"echo {number}").stdout, range(48)))
    assert outputs == [f"{number}\n" for number in range(48)]


def test_a_command_outlives_its_client_until_a_kill_or_its_timeout(box):
    def sleepers():
        return box.commands.run("grep -al '^sleep.88' /proc/*/cmdline | wc -l").stdout.strip()

    script = "sleep 881 & sleep 882 & wait"
    handle = box.commands.run(script, background=True, timeout=0, envs={"SECRET": "s"})
    handle.disconnect()
    eventually(lambda: sleepers() == "2")
    (listed,) = box.commands.list()
    assert (listed.pid, listed.cmd, listed.args[-1], listed.envs) == (handle.pid, "/bin/bash", script, {})
    with pytest.raises(TimeoutException):
        box.commands.connect(handle.pid, timeout=0.3).wait()
    assert [box.commands.kill(handle.pid), box.commands.kill(handle.pid), sleepers()] == [True, False, "0"]
    with pytest.raises(NotFoundException):
        box.commands.connect(handle.pid)
    with pytest.raises(TimeoutException):
        box.commands.run(script, timeout=0.5)
    eventually(lambda: sleepers() == "0" and box.commands.list() == [])


def test_a_terminal_has_its_size(box):
    terminal, output = box.pty.create(PtySize(rows=24, cols=80)), []
    box.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    assert terminal.wait(on_pty=output.append).exit_code == 0
    assert b"30 100" in b"".join(output)


@pytest.mark.parametrize(
    "options", [{}, {"use_octet_stream": False}, {"use_octet_stream": True}, {"gzip": True}]
)
def test_a_file_is_written_in_each_way(box, place, options):
    path = f"{place}/new/a; b\\c é"
    for data in (b"", b"\r\n--\r\n\r\n-", os.urandom(MIB) + bytes(17 * MIB)):
        for source in (data, io.BytesIO(data)):
            assert box.files.write(path, source, **options).path == f"/home/user/{path}"
            assert box.files.read(path, format="bytes") == data
    assert b"".join(box.files.read(path, format="stream", gzip=True)) == data


def test_files_are_listed_moved_and_removed(box, place):
    names = ["a/1", "a/b/2", "c;\\d"]
    box.files.write_files([{"path": f"{place}/{name}", "data": name} for name in names])
    box.commands.run("ln -s a link; ln -s none dangling", cwd=place)
    top = f"/home/user/{place}/"
    listed = {entry.path.removeprefix(top): entry for entry in box.files.list(place, depth=2)}
    assert list(listed) == ["a", "a/1", "a/b", "c;\\d", "dangling", "link"]
    file = listed["a/1"]
    assert (file.type, file.size, file.permissions, file.owner) == (FileType.FILE, 3, "-rw-r--r--", "user")
    assert listed["link"].symlink_target == top + "a"
    assert "/proc" in [entry.path for entry in box.files.list("/", depth=2)]

    assert not box.files.make_dir(f"~/{place}/a")
    assert not box.files.exists(f"{place}/a/1/below")
    box.files.remove(f"{place}/link")
    assert box.files.rename(f"{place}/a", f"{place}/new/a").path == top + "new/a"
    assert box.files.read(f"{place}/new/a/b/2") == "a/b/2"
    for _ in range(2):
        box.files.remove(place)
    for call in (
        box.files.read,
        box.files.list,
        box.files.watch_dir,
        lambda path: box.files.rename(path, "x"),
    ):
        with pytest.raises(FileNotFoundException):
            call(place)


def test_a_file_call_has_roots_rights_unless_it_names_a_user(box, place):
    box.files.write(f"/opt/{place}/f", "x")
    assert [box.files.get_info(path).owner for path in (f"/opt/{place}", f"/opt/{place}/f")] == ["user"] * 2
    box.commands.run("ln -s /etc/shadow trap", cwd=place)
    with pytest.raises(SandboxException, match="Permission denied"):
        box.files.read(f"{place}/trap", user="user")
    with pytest.raises(SandboxException, match="Permission denied"):
        box.files.write(f"{place}/trap", "x" * MIB, user="user")
    with pytest.raises(InvalidArgumentException, match="metadata"):
        box.files.write("f", "x", metadata={"a": "b"})


def test_a_watcher_tells_each_event_once(box, place):
    watcher = box.files.watch_dir(place, recursive=True, include_entry=True)
    box.files.make_dir(f"{place}/d")
    assert [(event.name, event.entry.type) for event in watcher.get_new_events()] == [("d", FileType.DIR)]
    box.commands.run("echo > d/f; chmod +x d/f; mv d/f g; rm g", cwd=place)
    events = [f"{event.type.value} {event.name}" for event in watcher.get_new_events()]
    assert events == ["create d/f", "write d/f", "chmod d/f", "rename d/f", "create g", "remove g"]
    assert watcher.get_new_events() == []
    watcher.stop()


def test_the_async_client_streams_output_and_events(box, place):
    async def use():
        sandbox = await AsyncSandbox.connect(box.sandbox_id)
        events, output = asyncio.Queue(), []
        for _ in range(3):
            watcher = await sandbox.files.watch_dir(place, events.put_nowait)
            await sandbox.commands.run("mktemp -d -p .", cwd=place, on_stdout=output.append)
            event = await asyncio.wait_for(events.get(), 60)
            await watcher.stop()
            assert output.pop() == f"./{event.name}\n"

    asyncio.run(use())
