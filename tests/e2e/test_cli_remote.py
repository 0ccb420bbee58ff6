"""The `dsec` program over TCP and TLS, through restarts and broken connections, and `dsec forward`."""

import hashlib
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from subprocess import PIPE

import pytest

from console import PATIENCE, on_terminal, running
from cutting_proxy import CuttingProxy, reset
from libdsec import DSecContainerRunArgs
from support import BUSYBOX, MIB, eventually, read_to_end, start_inner_server, within

EVERY_WAY = ["unix", "http", "https"]


def env_for(node, over, url=None):
    if over == "unix":
        return node.env
    remote = {"DSEC_ENDPOINT": url or node.urls[over], "DSEC_TOKEN": node.token}
    return node.env | remote | {"DSEC_CA_FILE": str(node.ca_file)}


@pytest.fixture
def own_id(own_node):
    with own_node.client() as client:
        return client.run_container(DSecContainerRunArgs(BUSYBOX)).id


@contextmanager
def bad_network(node, over):
    with closing(CuttingProxy(node.address(over))) as proxy:
        yield proxy, env_for(node, over, f"{over}://127.0.0.1:{proxy.port}")


@pytest.mark.parametrize("over", ["http", "https"])
def test_much_data_flows_both_ways(node, over):
    data = random.Random(0).randbytes(48 * MIB)
    result = node.cli("run", BUSYBOX, "sh", "-c", "cat; exit 3", input=data, env=env_for(node, over))
    assert (result.returncode, result.stderr, result.stdout == data) == (3, b"", True)


@pytest.mark.parametrize("over", ["http", "https"])
def test_an_early_answer_ends_an_endless_upload(node, over):
    with open("/dev/zero", "rb") as zeros:
        result = node.cli("run", BUSYBOX, "sh", "-c", "exit 9", stdin=zeros, env=env_for(node, over))
    assert (result.returncode, result.stderr) == (9, b"")


def test_each_mistake_is_named_at_once(node, own_node, tmp_path):
    (tmp_path / "junk").write_text("junk")
    tls_port, plain_port = node.address("https")[1], node.address("http")[1]
    for change, message in [
        ({"DSEC_TOKEN": "wrong"}, "[unauthenticated]"),
        ({"DSEC_CA_FILE": ""}, "certificate is not trusted (self"),
        ({"DSEC_CA_FILE": str(own_node.ca_file)}, "certificate is not trusted"),
        ({"DSEC_CA_FILE": str(tmp_path / "missing")}, "No such file"),
        ({"DSEC_CA_FILE": str(tmp_path / "junk")}, "no certificate"),
        ({"DSEC_ENDPOINT": f"https://127.1:{tls_port}"}, "mismatch"),
        ({"DSEC_ENDPOINT": f"https://127.0.0.1:{plain_port}"}, "Is it http://?"),
        ({"DSEC_ENDPOINT": f"http://127.0.0.1:{tls_port}"}, "https"),
    ]:
        with within(30):
            result = node.cli("run", BUSYBOX, "true", env=env_for(node, "https") | change)
        assert (result.returncode, message in result.stderr.decode()) == (125, True), result


def test_a_host_name_and_an_untidy_ca_file(node, tmp_path):
    (tmp_path / "ca.pem").write_bytes(b"\xef\xbb\xbf" + node.ca_file.read_bytes().replace(b"\n", b"\r\n"))
    env = env_for(node, "https", f"HTTPS://LocalHost:{node.address('https')[1]}")
    assert node.cli("ls", env=env | {"DSEC_CA_FILE": str(tmp_path / "ca.pem")}).returncode == 0


def test_openssl_is_not_loaded_for_a_unix_socket(node):
    def loads_openssl(over):
        return b"libssl" in node.cli("ls", env=env_for(node, over) | {"LD_DEBUG": "files"}).stderr

    assert [loads_openssl(over) for over in EVERY_WAY] == [False, False, True]


@pytest.mark.parametrize("over", EVERY_WAY)
def test_run_goes_on_through_restarts(own_node, over):
    pieces = [random.Random(n).randbytes(12 * MIB) for n in range(4)]
    script = "echo once >&2; tee /copy; sha256sum </copy >&2; exit 5"
    with (
        ThreadPoolExecutor() as threads,
        running(env_for(own_node, over), "run", BUSYBOX, "sh", "-c", script, stdin=PIPE) as process,
    ):
        assert process.stderr.readline() == b"once\n"
        output = threads.submit(process.stdout.read)
        for piece, end in zip(pieces, [own_node.kill, own_node.terminate] * 2, strict=True):
            process.stdin.write(piece)
            end()
            own_node.start()
        process.stdin.close()
        assert process.wait(PATIENCE) == 5, process.stderr.read()
        digest = hashlib.sha256(b"".join(pieces)).hexdigest()
        assert process.stderr.read().decode() == f"{digest}  -\n"
        assert hashlib.sha256(output.result()).hexdigest() == digest
    assert own_node.cli("ls", "-q").stdout == b""


def test_a_silent_command_that_ends_while_the_node_is_away(own_node, own_id):
    script = "echo x >> /runs; sleep 1; cat /runs; exit 4"
    with running(own_node.env, "exec", own_id, "sh", "-c", script) as process:
        eventually(lambda: b"/runs" in own_node.cli("ps", own_id).stdout)
        own_node.kill()
        time.sleep(1.5)
        own_node.start()
        assert process.communicate(timeout=PATIENCE) == (b"x\n", b"")
        assert process.returncode == 4


@pytest.mark.parametrize("over", ["unix", "https"])
def test_a_shell_survives_a_restart(own_node, own_id, over):
    with on_terminal(env_for(own_node, over), "shell", own_id) as console:
        console.type("n=$((40+1)); echo a$n\r")
        console.expect("a41")
        own_node.kill()
        console.type("n=$((n+1))\r")
        console.resize(44, 111)
        console.expect("waiting for the node")
        own_node.start()
        console.type('until [ "$(stty size)" = "44 111" ]; do sleep 0.05; done; echo b$n; exit $n\r')
        assert "a41" not in console.expect("b42")
        assert console.wait() == 42


def test_the_detach_keys_work_while_the_node_is_away(own_node, own_id):
    with on_terminal(own_node.env, "shell", own_id) as console:
        console.expect("#")
        own_node.kill()
        console.type("a\x10\x11")
        assert console.wait() == 0


@pytest.mark.parametrize("over", ["http", "https"])
@pytest.mark.parametrize("through", ["exec", "attach"])
def test_streams_are_exact_through_random_cuts(node, sandbox, over, through):
    data, chance = random.Random(0).randbytes(12 * MIB), random.Random(1)
    words = ["exec", sandbox.id, "cat"]
    if through == "attach":
        words = ["attach", "--close-stdin", sandbox.id, node.cli("exec", "-d", *words[1:]).stdout.strip()]
    with bad_network(node, over) as (proxy, env):
        proxy.allowance = lambda piece, upward: (
            len(piece) // 2 if proxy.cuts < 8 and chance.random() < len(piece) / MIB else len(piece)
        )
        result = node.cli(*words, input=data, env=env)
    assert (result.returncode, result.stderr, result.stdout == data) == (0, b"", True)
    assert proxy.cuts >= 4


@pytest.mark.parametrize(
    ("marker", "upward"),
    [(b"201 Created", False), (b"/exec/stream", True), (b"exit_code", False), (b"DELETE", True)],
)
def test_each_step_of_run_is_repeated_safely(node, client, unique, marker, upward):
    with bad_network(node, "http") as (proxy, env):
        proxy.cut_once(marker, upward=upward)
        result = node.cli("run", "--job", unique, BUSYBOX, "sh", "-c", "echo x >> /runs; cat /runs", env=env)
    assert (result.returncode, result.stdout, result.stderr, proxy.cuts) == (0, b"x\n", b"", 1)
    assert [info.state for info in client.list(job=unique, all=True)] == ["stopped"]


@pytest.mark.parametrize("ending", ["signal", "closed stdout"])
def test_a_remote_command_is_killed_with_the_program(node, sandbox, ending):
    with running(env_for(node, "https"), "exec", sandbox.id, "yes") as process:
        assert process.stdout.readline() == b"y\n"
        process.send_signal(signal.SIGINT) if ending == "signal" else process.stdout.close()
        assert process.wait(PATIENCE) == (-signal.SIGINT if ending == "signal" else 141)
        assert process.stderr.read() == b""
    assert sandbox.run_shell("pgrep -x yes").exit_code == 1


@pytest.mark.parametrize("ending", ["signal", "detach keys"])
def test_a_process_does_not_wait_for_a_remote_reader_that_has_left(node, sandbox, ending):
    script = f"echo ready; until [ -e /go ]; do sleep 0.05; done; head -c {6 * MIB} /dev/zero; touch /done"
    name = node.cli("exec", "-dt", sandbox.id, "sh", "-c", script).stdout.strip()
    with on_terminal(env_for(node, "https"), "attach", sandbox.id, name) as console:
        console.expect("ready")
        console.process.terminate() if ending == "signal" else console.type("\x10\x11")
        assert console.wait() == (-signal.SIGTERM if ending == "signal" else 0)
    sandbox.write_file("/go", b"")
    eventually(lambda: sandbox.run_shell("test -e /done").exit_code == 0)


@pytest.mark.parametrize("over", EVERY_WAY)
def test_a_node_that_was_never_reached_is_not_waited_for(own_node, over):
    own_node.kill()
    for words in (["run", BUSYBOX, "true"], ["exec", "id", "true"], ["shell", "id"]):
        with within(30):
            result = own_node.cli(*words, env=env_for(own_node, over))
        assert (result.returncode, result.stderr.count(b"can't reach")) == (125, 1)


@pytest.mark.long
def test_a_shell_survives_connections_that_fall_silent(node, sandbox):
    with bad_network(node, "https") as (proxy, env), on_terminal(env, "shell", sandbox.id) as console:
        console.type("n=$((40+1)); echo a$n\r")
        console.expect("a41")
        # The proxy would send again what was not yet acknowledged, and so not be silent.
        console.expect("# ")
        time.sleep(0.5)
        proxy.fall_silent()
        console.type("echo b$((n+=1)); exit $n\r")
        console.expect("b42")
        assert console.wait() == 42


@pytest.mark.long
def test_the_wait_for_a_node_is_bounded(own_node):
    with running(own_node.env, "run", BUSYBOX, "sh", "-c", "echo ready; sleep 600") as process:
        assert process.stdout.readline() == b"ready\n"
        own_node.kill()
        assert process.wait(PATIENCE + 40) == 125
        assert b"gave up after 60 seconds" in process.stderr.read()


@contextmanager
def forwarding(env, sandbox_id, ports="0:7000"):
    with running(env, "forward", sandbox_id, ports) as process:
        host, port = process.stdout.readline().decode().split(":")
        assert host == "127.0.0.1"
        yield process, (host, int(port))


def serve_inside(node, sandbox_id, program):
    node.cli("exec", "-d", sandbox_id, "nc", "-ll", "-p", "7000", "-e", program, check=True)
    eventually(lambda: b":7000" in node.cli("exec", sandbox_id, "netstat", "-ltn").stdout)


def ask(address, data):
    with socket.create_connection(address, PATIENCE) as connection, ThreadPoolExecutor() as threads:
        answer = threads.submit(read_to_end, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return answer.result()


@pytest.mark.parametrize("over", EVERY_WAY)
@pytest.mark.parametrize("program", ["cat", "sha256sum"])
def test_forward_passes_bytes_and_each_directions_end(node, create, over, program):
    sandbox = create(BUSYBOX)
    serve_inside(node, sandbox.id, program)
    pieces = [random.Random(n).randbytes(4 * MIB) for n in range(3)]
    expected = (
        pieces if program == "cat" else [f"{hashlib.sha256(p).hexdigest()}  -\n".encode() for p in pieces]
    )
    with forwarding(env_for(node, over), sandbox.id) as (_, address), ThreadPoolExecutor() as threads:
        assert list(threads.map(lambda piece: ask(address, piece), pieces)) == expected


def test_forward_outlasts_a_closed_port_and_a_restart_but_not_its_sandbox(own_node, own_id):
    with forwarding(own_node.env, own_id) as (process, address):
        with pytest.raises(ConnectionResetError), socket.create_connection(address, PATIENCE) as connection:
            connection.recv(1)
        assert process.stderr.readline().endswith(b"[port_closed]\n")
        serve_inside(own_node, own_id, "cat")
        own_node.restart()
        assert ask(address, b"again") == b"again"

        taken = own_node.cli("forward", own_id, f"{address[1]}:7000")
        assert (taken.returncode, b"in use" in taken.stderr) == (125, True)
        own_node.cli("stop", own_id, check=True)
        socket.create_connection(address).close()
        assert process.wait(PATIENCE) == 125
    assert own_node.cli("forward", own_id, "0:7000").stderr.endswith(b"[sandbox_stopped]\n")


@pytest.mark.parametrize("over", EVERY_WAY)
def test_forward_passes_a_reset_each_way(node, sandbox, over):
    start_inner_server(sandbox)
    with forwarding(env_for(node, over), sandbox.id, "0:8001") as (_, address):
        with socket.create_connection(address, PATIENCE) as connection:
            connection.sendall(b"reset\n")
            with pytest.raises(ConnectionResetError):
                connection.recv(1)
        with socket.create_connection(address, PATIENCE) as connection:
            connection.sendall(b"watch\n")
            assert connection.recv(1) == b"!"
            reset(connection)
        eventually(lambda: sandbox.run_shell("cat /tmp/end").stdout)
        assert sandbox.read_file("/tmp/end") == b"reset"

        # An orderly end is none, and leaves the other direction open.
        with socket.create_connection(address, PATIENCE) as connection:
            connection.sendall(b"listen\n")
            assert read_to_end(connection) == b"no more"
            connection.sendall(bytes(4 * MIB))
        eventually(lambda: sandbox.run_shell("cat /tmp/heard").stdout)
        assert int(sandbox.read_file("/tmp/heard")) == 4 * MIB


@pytest.mark.parametrize("over", EVERY_WAY)
@pytest.mark.parametrize("victim", ["node", "forward"])
def test_forward_resets_what_a_death_cuts_short(own_node, own_id, over, victim):
    serve_inside(own_node, own_id, "cat")
    with (
        forwarding(env_for(own_node, over), own_id) as (process, address),
        socket.create_connection(address, PATIENCE) as connection,
    ):
        connection.sendall(b"half")
        assert connection.recv(4) == b"half"
        (own_node if victim == "node" else process).kill()
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
