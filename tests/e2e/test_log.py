"""The command log: what it records, keys, limits and replays."""

import json
import time
from base64 import b64decode

import pytest

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, MIB, eventually, fails, raw_request, sh, start_inner_server
from tenants import start


def operations(sandbox):
    return [entry["operation"] for entry in sandbox.log().entries]


def last(sandbox):
    return sandbox.log().entries[-1]


def count_of(sandbox, path="/tmp/count"):
    return len(sandbox.read_file(path).splitlines())


def is_running(sandbox):
    return any(process.kind == "command" for process in sandbox.processes())


@pytest.mark.short
def test_every_operation_is_recorded_in_order_with_its_result_and_outlives_the_sandbox(create):
    sandbox = create(env={"SECRET": "hunter2"}, labels={"task": "7"})
    sandbox.write_file("/tmp/a", "one\n", mode=0o600)
    sandbox.run_shell("cat - /tmp/a; echo oops >&2; exit 3", stdin="zero\n", cwd="/tmp", timeout=30)
    sandbox.exec(["printf", r"\377\342\200\250\302\233"])
    sandbox.exec(["printf", r"\342\200\250\302\233"])
    sandbox.info(), sandbox.processes()
    with fails("file_error"):
        sandbox.read_file("/tmp/none")
    sandbox.read_file("/tmp/a")
    sandbox.open_shell().run("echo kept")
    sandbox.stop()

    log = sandbox.log()
    made, written, ran, binary, odd, missing, read, shell, kept, stop = log.entries
    assert [entry["number"] for entry in log.entries] == list(range(1, 11))
    assert (made["operation"], made["arguments"]["labels"]) == ("create", {"task": "7"})
    assert made["arguments"]["env"] == {"SECRET": None}
    assert (written["arguments"], written["input"]) == ({"path": "/tmp/a", "mode": "600"}, "one\n")
    assert ran["arguments"].items() >= {"cwd": "/tmp", "timeout": 30}.items()
    assert (ran["input"], ran["stdout"], ran["stderr"]) == ("zero\n", "zero\none\n", "oops\n")
    assert (ran["result"]["exit_code"], ran["error"]) == (3, None)
    assert b64decode(binary["stdout_base64"]) == b"\xff\xe2\x80\xa8\xc2\x9b"
    assert odd["stdout"] == "\u2028\x9b"
    assert log.isascii()
    assert (missing["result"], missing["error"]["code"]) == (None, "file_error")
    assert read["output"] == "one\n"
    assert (kept["arguments"]["shell"], kept["stdout"]) == (shell["result"]["id"], "kept\n")
    assert stop["operation"] == "stop"
    assert made["at"] <= written["at"] <= stop["at"] <= time.time()


@pytest.mark.short
def test_a_key_runs_once_and_its_repeats_wait_for_that_run(sandbox, threads):
    command = "echo x >> /tmp/count; cat; until [ -e /tmp/go ]; do sleep 0.05; done; echo $RANDOM; exit 4"
    calls = [threads.submit(sandbox.run_shell, command, stdin="in ", key="step/1 ü") for _ in range(8)]
    eventually(lambda: is_running(sandbox))
    sandbox.write_file("/tmp/go", "")
    first, *others = [call.result() for call in calls]
    assert (first.exit_code, first.stdout[:3], others) == (4, "in ", [first] * 7)
    assert count_of(sandbox) == 1
    for other in ({"stdin": "out "}, {"stdin": "in ", "cwd": "/tmp"}):
        with fails("invalid_argument", naming="'step/1 ü' was used with other arguments"):
            sandbox.run_shell(command, key="step/1 ü", **other)
    with fails("invalid_argument", naming="other arguments"):
        sandbox.read_file("/tmp/count", key="step/1 ü")
    sandbox.stop()
    assert sandbox.run_shell(command, stdin="in ", key="step/1 ü") == first
    with fails("sandbox_stopped"):
        sandbox.run_shell("true", key="new")
    assert [entry["key"] for entry in sandbox.log().entries if entry["key"]] == ["step/1 ü"]


def test_all_kinds_of_operation_take_a_key(create, tmp_path):
    sandbox = create(workdir="/work")
    start_inner_server(sandbox)
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/f").write_text("tree")

    def episode():
        shell = sandbox.open_shell(key="shell")
        cat = sandbox.spawn("cat >> fed", key="spawn")
        cat.write("once", key="write")
        sandbox.write_file("f", "first", key="put")
        sandbox.upload(tmp_path / "tree", "tree", key="upload")
        sandbox.download("tree/f", tmp_path / "back", key="download")
        return [
            (shell.id, cat.id),
            shell.run("n=$((n + 1)); echo $n", key="kept").stdout,
            sandbox.read_file("f", key="get"),
            sandbox.stat("f", key="stat"),
            sandbox.list_dir("tree", key="list"),
            sandbox.request(8000, "GET", "/", key="request"),
            sandbox.verify("cat f; echo $RANDOM", key="verify"),
            (tmp_path / "back").read_text(),
        ]

    first = episode()
    sh(sandbox, "echo later > f; rm -r tree")
    assert episode() == first
    assert (first[1], first[2]) == ("1\n", b"first")
    assert sh(sandbox, "cat f fed; ls") == "later\noncef\nfed\n"


def test_no_call_takes_the_place_of_anothers_entry(node, sandbox):
    for command, query in [
        ("echo 1", ""),
        ("echo 2", "?resume=true"),
        ("echo 1", ""),
        ("echo 1", "?resume=true"),
    ]:
        node.request("POST", f"/v1/sandboxes/{sandbox.id}/exec{query}", {"command": command, "id": "same"})
    for path in ("/tmp/a", "/tmp/b", "/tmp/b"):
        node.request("PUT", f"/v1/sandboxes/{sandbox.id}/file?path={path}", b"", {"Dsec-Call": "same"})
    assert operations(sandbox) == ["create", "exec", "exec", "exec", "write_file", "write_file"]


def test_a_refused_request_leaves_its_key_free_and_a_failure_does_not(sandbox):
    with fails("invalid_argument", naming="timeout"):
        sandbox.run_shell("echo hi", timeout=-1, key="k")
    assert sh(sandbox, "echo hi", key="k") == "hi\n"
    with fails("file_error"):
        sandbox.read_file("/tmp/late", key="r")
    sandbox.write_file("/tmp/late", "")
    with fails("file_error"):
        sandbox.read_file("/tmp/late", key="r")
    for key, code in (("", "invalid_argument"), ("k" * 257, "limit_exceeded")):
        with fails(code, naming="key"):
            sandbox.run_shell("true", key=key)
    with fails("limit_exceeded", naming="32 MiB"):
        sandbox.write_file("/tmp/large", bytes(33 * MIB), key="large")


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_keyed_command_outlives_its_client_and_the_node(own_node, how):
    command = "echo x >> /count; echo before; until [ -e /go ]; do sleep 0.05; done; echo after"
    with own_node.client() as client:
        sandbox = start(client)
        infinite = b'{"command": "true", "timeout": 1e999}'
        assert own_node.request("POST", f"/v1/sandboxes/{sandbox.id}/exec", infinite).status == 400
        early = sandbox.run_shell("echo $RANDOM", key="early")
        body = json.dumps({"command": command, "key": "slow", "env": {}}).encode()
        with own_node.connect() as connection:
            connection.sendall(
                raw_request("POST", f"/v1/sandboxes/{sandbox.id}/exec", body, token=own_node.token)
            )
            eventually(lambda: is_running(sandbox))
        getattr(own_node, how)()
        own_node.start()
        assert last(sandbox).items() >= {"key": "slow", "duration": None, "result": None}.items()
        sandbox.write_file("/go", "")
        assert eventually(lambda: sandbox.log().entries[3].get("stdout")) == "before\nafter\n"  # Unasked.
        own_node.restart()
        assert sandbox.run_shell(command, key="slow").stdout == "before\nafter\n"
        assert sandbox.run_shell("echo $RANDOM", key="early") == early
        assert count_of(sandbox, "/count") == 1


def test_a_command_that_the_sdk_resumes_is_one_entry_with_all_its_output(own_node, threads):
    with own_node.client() as client:
        sandbox = start(client)
        command = "echo before; sleep 0.3; touch /said; until [ -e /go ]; do sleep 0.05; done; echo after"
        call = threads.submit(sandbox.run_shell, command)
        eventually(lambda: [process for process in sandbox.processes() if process.stdout_size])
        time.sleep(0.2)
        own_node.restart()
        sandbox.write_file("/go", "")
        assert call.result().stdout == "before\nafter\n"
        assert operations(sandbox) == ["create", "exec", "write_file"]
        assert sandbox.log().entries[1]["stdout"] == "before\nafter\n"


def test_a_keyed_request_that_a_crash_cut_off_is_not_sent_again(own_node, threads):
    with own_node.client() as client:
        sandbox = start(client)
        server = sandbox.spawn("while true; do sleep 600 | nc -l -p 8000; done")
        eventually(lambda: ":1F40" in sh(sandbox, "cat /proc/net/tcp /proc/net/tcp6 || true"))
        call = threads.submit(sandbox.request, 8000, "POST", "/pay", key="pay")
        eventually(lambda: server.info().stdout_size)
        own_node.restart()
        with fails("outcome_unknown", naming="may have taken effect", fault="platform"):
            call.result()


def test_a_full_log_says_what_it_dropped_and_remembers_its_keys(new_node):
    node = new_node(config="[log]\nsize_mb = 3")
    node.import_busybox()
    with node.client() as client:
        sandbox = start(client)
        sh(sandbox, f"yes é | head -c {2 * MIB}")
        entry = last(sandbox)
        assert len(entry["stdout"].encode()) + entry["dropped"]["stdout"] == 2 * MIB
        assert MIB - 4 <= len(entry["stdout"].encode()) <= MIB

        large = f"echo x >> /count; yes | head -c {2 * MIB}"
        assert len(sh(sandbox, large, key="large")) == 2 * MIB
        assert last(sandbox)["dropped"] == {"stdout": 2 * MIB}
        for size in (MIB, 400_000, *[20_000] * 12):
            sandbox.write_file("/f", bytes(size))
        for _ in range(1200):
            sandbox.stat("/")
        assert last(sandbox)["operation"] == "dropped"
        sh(sandbox, "echo x >> /count; echo small", key="small")
        dropped = last(sandbox)["dropped"]["operations"]
        assert len(operations(sandbox)) - 1 + dropped == 1218
        assert (node.data_dir / "logs" / sandbox.id).stat().st_size < 3 * MIB + 2000

        node.restart()
        assert last(sandbox)["dropped"] == {"operations": dropped}
        with fails("result_dropped", naming="'large' has run", fault="platform"):
            sandbox.run_shell(large, key="large")
        assert sh(sandbox, "echo x >> /count; echo small", key="small") == "small\n"
        assert count_of(sandbox, "/count") == 2


def test_a_log_goes_after_its_time_and_a_live_ones_stays(new_node):
    node = new_node(config="[log]\nkeep = 1")
    node.import_busybox()
    with node.client() as client:
        live, before, after = start(client), start(client), start(client)
        before.stop()
        node.restart()
        after.stop()
        eventually(lambda: [path.name for path in (node.data_dir / "logs").iterdir()] == [live.id])
        with fails("not_found", naming="has no log"):
            after.log()
        assert operations(live) == ["create"]


def test_a_record_that_a_crash_of_the_host_cut_short_costs_only_itself(own_node):
    with own_node.client() as client:
        sandbox = start(client)
        sh(sandbox, "echo one")
        sh(sandbox, "echo two")
        own_node.kill()
        path = own_node.data_dir / "logs" / sandbox.id
        path.write_bytes(path.read_bytes()[:-2])
        own_node.start()
        sh(sandbox, "echo three")
        assert [entry.get("stdout") for entry in sandbox.log().entries] == [None, "one\n", None, "three\n"]


def test_a_replay_shows_where_results_first_differ(client, create, tmp_path):
    sandbox = create(BUSYBOX, env={"NAME": "ann"}, workdir="/work")
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/f").write_bytes(b"\xff")
    sandbox.upload(tmp_path / "tree", "tree")
    shell = sandbox.open_shell()
    shell.run("cd tree; n=7")
    shell.run("echo $n; od -b f", key="k")
    cat = sandbox.spawn("cat > fed")
    cat.write("fed")
    cat.close_stdin()
    cat.wait()
    sandbox.list_dir(".")
    with fails("file_error"):
        sandbox.stat("none")
    sandbox.run_shell("cat - fed; echo hello $NAME", stdin="x")
    sandbox.run_shell("[ $NAME = ann ]")
    sandbox.stop()
    log = sandbox.log()

    same = client.replay(log, env={"NAME": "ann"})
    assert (same.first_difference, same.replayed) == (None, len(log.entries) - 2)
    crlf = "\ufeff" + log.replace("\n", "\r\n")
    (first,) = client.replay(crlf, env={"NAME": "bob"}).differences
    assert (first.number, first.field, first.offset) == (len(log.entries) - 2, "stdout", 10)
    assert (first.expected, first.actual) == ("xfedhello ann\n", "xfedhello bob\n")
    other = create(BUSYBOX, env={"NAME": "bob"}, workdir="/work")
    assert [each.field for each in other.replay(log.entries, all=True).differences] == ["stdout", "exit_code"]
    assert other.read_file("fed") == b"fed"

    with fails("invalid_argument", naming="give env= for NAME"):
        client.replay(log)
    with fails("invalid_argument", naming="line 2 of the log"):
        other.replay(log.splitlines()[0] + "\n[1]")
    gap = {"operation": "write_file", "arguments": {"path": "f"}, "dropped": {"input": 5}}
    assert other.replay([gap]).first_difference.field == "dropped"


@pytest.mark.containers_only("the projects' image is BusyBox")
def test_a_replay_has_only_its_callers_rights(tenants):
    manager = tenants.add("lab")
    sandbox = manager.run_container(DSecContainerRunArgs(BUSYBOX))
    narrow = tenants.narrowed(manager, sandboxes=[sandbox.id]).attach(sandbox.id)
    opening = {"operation": "set_network_rules", "arguments": {"network_rules": {"*": True}}, "duration": 0}
    with fails("permission_denied", naming="sandbox.network"):
        narrow.replay([opening])
    assert sandbox.info().network_rules == {}
