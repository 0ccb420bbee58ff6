"""Containers and execs, through Docker's CLI and docker-py."""

import hashlib
import os
import pty
import socket
import subprocess
import termios
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from docker.errors import APIError, ContainerError, ImageNotFound, NotFound

from dockers import LEAKS_SOCKETS, Docker, host_of
from microvms import needs_x86
from support import BUSYBOX, DEBIAN, MIB, agent_pid_of, eventually, free_port
from tars import member, tar_of
from tenants import Tenants

pytestmark = LEAKS_SOCKETS

SERVER = ["sh", "-c", "mkdir /w; echo served > /w/f; exec httpd -f -p 80 -h /w"]


def fetch(port):
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/f"
        ) as reply,
    ):
        return reply.read()


def is_free(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_run_passes_streams_and_the_exit_code_through(docker):
    data = os.urandom(8 * MIB)
    result = docker.run("run", "--rm", "-i", BUSYBOX, "sh", "-c", "cat; echo err >&2; exit 7", input=data)
    assert (result.returncode, result.stdout == data, result.stderr) == (7, True, b"err\n")
    assert docker("ps", "-aq") == ""
    assert docker("run", "--rm", BUSYBOX, "wc", "-c") == "0"
    assert docker.run("run", "--rm", "-i", BUSYBOX, "sh", "-c", "exit 9", input=data).returncode == 9


def test_a_quick_container_that_removes_itself_loses_no_output(docker):
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda number: docker("run", "--rm", BUSYBOX, "echo", number), range(24)))
    assert outputs == list(map(str, range(24)))


@pytest.mark.parametrize(("program", "code"), [("none", 127), ("/bin", 126)])
def test_a_program_that_cannot_start_has_dockers_exit_code(docker, container, program, code):
    for command in (["run", "--rm", BUSYBOX], ["exec", container.id]):
        result = docker.run(*command, program)
        assert (result.returncode, program in result.stdout + result.stderr) == (code, True)
    assert docker("ps", "-aq", "--no-trunc") == container.id


def test_a_container_goes_through_its_states(docker):
    script = "echo run >> /runs; cat /runs; trap 'exit 3' TERM; while :; do sleep 0.05; done 2>/dev/null"
    id = docker("create", "--name", "a", "--label", "k=v", BUSYBOX, "sh", "-c", script)
    state = lambda: docker("inspect", "-f", "{{.State.Status}} {{.State.ExitCode}}", "a")  # noqa: E731
    assert (state(), docker("ps", "-q"), docker("logs", "a")) == ("created 0", "", "")
    assert "not running" in docker.refusal("exec", "a", "true")
    docker("start", id[:12])
    eventually(lambda: docker("logs", "a") == "run")
    docker("pause", "a")
    assert (docker("logs", "a"), state()) == ("run", "paused 0")
    assert "paused" in docker.refusal("exec", "a", "true")
    docker("unpause", "a")
    assert "stop the container" in docker.refusal("rm", "a")
    docker("stop", "a")
    assert (state(), docker("wait", "a")) == ("exited 3", "3")
    docker("restart", "a")
    eventually(lambda: docker("logs", "a") == "run\nrun\nrun")
    assert docker("logs", "--tail", "1", "a") == "run"
    assert list(docker.py.api.logs("a", stream=True, follow=False)) == [b"run\n"] * 3
    docker("kill", "a")
    assert state() == "exited 137"
    for wanted, count in [
        ("label=k=v", 1),
        ("label=k=w", 0),
        ("name=^/?a$", 1),
        ("name=b", 0),
        ("exited=137", 1),
    ]:
        assert len(docker("ps", "-aq", "--filter", wanted).split()) == count
    docker("rm", "a")
    assert "No such container" in docker.refusal("logs", id)


def test_the_end_of_the_command_ends_all_else(docker, docker_node):
    container = docker.py.containers.run(BUSYBOX, ["sh", "-c", "setsid sleep 991 & sleep 992"], detach=True)
    docker("exec", container.id, "sh", "-c", "setsid sleep 993 >/dev/null 2>&1 &")
    waiting = docker.popen("exec", container.id, "sh", "-c", "echo up; sleep 994")
    assert waiting.stdout.readline() == b"up\n"
    container.stop()
    assert waiting.wait() == 137
    with docker_node.client() as client:
        assert client.attach(container.attrs["Sandbox"]).info().usage.processes == 0


def test_stop_kills_what_ignores_it(docker):
    container = docker.py.containers.run(
        BUSYBOX, ["sh", "-c", "trap '' TERM; echo up; sleep 999"], detach=True
    )
    assert next(container.logs(stream=True, follow=True)) == b"up\n"
    container.stop(timeout=1)
    assert container.wait() == {"StatusCode": 137, "Error": None}


def test_exec_takes_its_setting_and_stdin(docker):
    docker("run", "-d", "--name", "a", "-e", "A=1", "-e", "B=1", "-w", "/new", DEBIAN, "sleep", "999")
    assert (
        docker("exec", "-e", "B=2", "-u", "nobody", "a", "sh", "-c", "echo $A$B $PWD $(id -un)")
        == "12 /new nobody"
    )
    data = os.urandom(20 * MIB)
    assert (
        docker("exec", "-i", "a", "sha256sum", input=data).split()[0].decode()
        == hashlib.sha256(data).hexdigest()
    )
    assert len(docker.run("exec", "a", "head", "-c", 40 * MIB, "/dev/zero").stdout) == 40 * MIB
    container = docker.py.containers.get("a")
    assert container.exec_run(["sh", "-c", "echo o; echo e >&2; exit 4"], demux=True) == (4, (b"o\n", b"e\n"))
    assert container.exec_run("cat") == (0, b"")


def test_an_exec_is_killed_from_inside_by_the_pid_that_inspect_gave(docker, container):
    api = docker.py.api
    id = api.exec_create(container.id, ["sh", "-c", "echo up; exec sleep 999"])["Id"]
    assert (api.exec_inspect(id)["Running"], api.exec_inspect(id)["ExitCode"]) == (False, None)
    stream = api.exec_start(id, stream=True)
    assert next(stream) == b"up\n"
    container.exec_run(f"kill -TERM {api.exec_inspect(id)['Pid']}", detach=True)
    assert (list(stream), api.exec_inspect(id)["ExitCode"]) == ([], 143)
    with pytest.raises(APIError, match="409"):
        api.exec_start(id)


@pytest.mark.parametrize("command", [["exec", "-it", "a"], ["run", "--rm", "-it", BUSYBOX]])
def test_terminals_have_their_size_and_input(docker, command):
    docker.py.containers.run(BUSYBOX, ["sleep", "999"], name="a", detach=True)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (33, 111))
    script = 'until [ "$(stty size)" = "33 111" ]; do sleep 0.05; done; echo ready; read x; exit $x'
    process = docker.popen(*command, "sh", "-c", script, stdin=theirs, stdout=theirs)
    with open(ours, "r+b", buffering=0) as terminal, open(theirs):
        assert terminal.readline() == b"ready\r\n"
        terminal.write(b"5\r")
        assert process.wait() == 5


@pytest.mark.parametrize("over", ["unix", "tcp"])
def test_busy_clients_lose_no_first_frame(docker_node, container, over):
    host = docker_node.endpoint if over == "unix" else host_of(docker_node.urls["http"], docker_node.token)
    done = threading.Event()

    def spin():
        while not done.is_set():
            pass

    with Docker(host) as busy, ThreadPoolExecutor(10) as pool:
        target = busy.py.containers.get(container.id)
        for _ in range(2):
            pool.submit(spin)
        try:
            outputs = list(pool.map(lambda number: target.exec_run(f"echo {number}").output, range(24)))
        finally:
            done.set()
    assert outputs == [b"%d\n" % number for number in range(24)]


def test_docker_py_runs_and_raises_its_own_errors(docker):
    containers = docker.py.containers
    assert containers.run(BUSYBOX, "echo hi", remove=True) == b"hi\n"
    with pytest.raises(ContainerError, match="bad"):
        containers.run(BUSYBOX, ["sh", "-c", "echo bad >&2; exit 2"], name="a")
    with pytest.raises(APIError, match=r"409.*already in use"):
        containers.create(BUSYBOX, "true", name="a")
    with pytest.raises(ImageNotFound, match="No such image"):
        containers.create("none", "true")
    with pytest.raises(NotFound):
        containers.get("none")
    containers.get("a").remove()
    assert containers.create(BUSYBOX, "true", name="a") in containers.list(all=True)
    assert (docker.py.ping(), docker.py.info()["Containers"], "dsec" in docker("version")) == (True, 1, True)


def test_one_of_those_who_race_for_a_name_gets_it(docker):
    def create(_):
        try:
            return docker.py.containers.create(BUSYBOX, "true", name="a").id
        except APIError as error:
            return error.status_code

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(create, range(8)))
    assert sorted(outcomes, key=lambda each: each == 409) == [docker("ps", "-aq", "--no-trunc"), *[409] * 7]


def test_limits_and_labels_reach_the_sandbox(docker, docker_node):
    options = ["-m", "64m", "--cpus", "0.5", "--pids-limit", "50", "--storage-opt", "size=1G"]
    labels = ["-l", "dsec.job=j", "-l", "dsec.allow=a.test, b.test", "-l", "dsec.deny=c.test"]
    docker("create", *options, *labels, BUSYBOX, "true")
    docker("create", "--network", "none", BUSYBOX, "true")
    with docker_node.client() as client:
        limited, plain = client.list()
    assert (limited.memory_limit_mb, limited.cpu_cores_limit, limited.pids_limit) == (64, 0.5, 50)
    assert (limited.disk_limit_mb, limited.job) == (1024, "j")
    assert limited.network_rules == {"a.test": True, "b.test": True, "c.test": False}
    assert (plain.memory_limit_mb, plain.network_rules, plain.ttl_running_stop) == (16384, {}, 365 * 86400)
    assert docker.run("run", "--name", "a", "-m", "32m", BUSYBOX, "tail", "/dev/zero").returncode == 137
    assert docker("inspect", "-f", "{{.State.OOMKilled}}", "a") == "true"


def test_by_default_the_network_is_open(node):
    with Docker(node.endpoint) as docker, node.client() as client:
        id = docker.py.containers.create(BUSYBOX, "true").attrs["Sandbox"]  # It never runs.
        assert client.attach(id).info().network_rules == {"*": True}


def test_sys_admin_becomes_nested_user_namespaces(docker):
    api = docker.py.api
    made = api.create_container(BUSYBOX, "true", host_config=api.create_host_config(cap_add=["SYS_ADMIN"]))
    assert "nested user namespaces" in made["Warnings"][0]
    nested = [BUSYBOX, "unshare", "-Urm", "mount", "-t", "tmpfs", "none", "/bin"]
    docker("run", "--rm", "--cap-add", "SYS_ADMIN", *nested)
    assert "unshare" in docker.refusal("run", "--rm", *nested)


@pytest.mark.parametrize(
    ("option", "naming"),
    [
        ("--volume=/a:/b", "HostConfig.Binds"),
        ("--tmpfs=/tmp", "HostConfig.Tmpfs"),
        ("--log-opt=max-size=1m", "HostConfig.LogConfig.Config"),
        ("--privileged", "HostConfig.Privileged"),
        ("--network=host", "HostConfig.NetworkMode"),
        ("--cap-add=NET_ADMIN", "NET_ADMIN"),
        ("--cap-drop=ALL", "HostConfig.CapDrop"),
        ("--restart=always", "HostConfig.RestartPolicy"),
        ("--read-only", "HostConfig.ReadonlyRootfs"),
        ("--hostname=h", "Hostname"),
        ("--platform=linux/s390x", "s390x"),
        ("--publish=2000:53/udp", "53/udp"),
        ("--publish=80:80", "below 1024"),
        ("--publish=192.0.2.1:2000:80", "192.0.2.1"),
        ("--name=a b", "a b"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(docker, option, naming):
    assert naming in docker.refusal("create", option, BUSYBOX, "true")
    assert docker.py.containers.list(all=True) == []


@pytest.mark.parametrize(
    "body", [b"[1]", b"{", b'{"Image": 1}', b'{"Image": "busybox", "Cmd": [1]}', b" " * 3 * MIB], ids=len
)
def test_a_bad_body_gets_dockers_form_of_error(docker_node, body):
    reply = docker_node.request("POST", "/v1.44/containers/create", body)
    assert (reply.status, list(reply.json())) == (400, ["message"])


def test_published_ports_last_as_long_as_the_run(docker):
    port = free_port()
    docker("run", "-d", "--name", "a", "-p", f"{port}:80", "-p", "80", BUSYBOX, *SERVER)
    ports = [int(line.rpartition(":")[2]) for line in docker("port", "a", "80").splitlines()]
    assert (len(ports), port in ports) == (2, True)
    for each in ports:
        assert eventually(lambda: fetch(each)) == b"served\n"  # noqa: B023
    assert "already allocated" in docker.refusal("run", "--rm", "-p", f"{port}:80", BUSYBOX, "true")
    docker("stop", "a")
    assert all(map(is_free, ports))
    docker("run", "-d", "--rm", "-p", f"{port}:80", BUSYBOX, "true")
    eventually(lambda: is_free(port) and len(docker("ps", "-aq").split()) == 1)


def test_containers_and_their_ports_outlive_the_daemon(own_node):
    port = free_port()
    with Docker(own_node.endpoint) as docker, own_node.client() as client:
        run = ["run", "-d", "--network=none", "--name"]
        docker(*run, "server", "-p", f"{port}:80", BUSYBOX, *SERVER)
        docker(
            *run, "brief", BUSYBOX, "sh", "-c", "echo before; until [ -e /go ]; do sleep 0.05; done; exit 6"
        )
        own_node.restart()
        assert eventually(lambda: fetch(port)) == b"served\n"
        docker("exec", "-d", "brief", "touch", "/go")
        assert (docker("wait", "brief"), docker("logs", "brief"), len(client.list())) == ("6", "before", 2)


def test_a_lost_container_is_no_failure_of_its_command(own_node):
    with Docker(own_node.endpoint) as docker:
        container = docker.py.containers.run(BUSYBOX, "sleep 999", network_mode="none", detach=True)
        running = docker.popen("exec", container.id, "sh", "-c", "echo up; sleep 999")
        assert running.stdout.readline() == b"up\n"
        with own_node.client() as client:
            os.kill(agent_pid_of(client.attach(container.attrs["Sandbox"])), 9)
        assert (running.wait() != 0, b"dsec failed (sandbox_lost)" in running.stderr.read()) == (True, True)
        for call in (container.wait, lambda: container.exec_run("true")):
            with pytest.raises(APIError, match=r"50\d.*dsec failed"):
                call()
        container.remove()


def test_tenants_see_only_their_own_and_strangers_nothing(docker_node, docker, container, unique):
    url = docker_node.urls["http"]
    with Tenants(docker_node, unique) as tenants:
        tenants.add("a", max_sandboxes=1, max_memory_mb=5000)
        with Docker(host_of(url, tenants.admin.projects.create_token(tenants.path("a")).secret)) as tenant:
            assert "No such container" in tenant.refusal("exec", container.id, "true")
            own = tenant("run", "-d", "--name", container.name, BUSYBOX, "sleep", "999")
            assert (tenant("ps", "-q", "--no-trunc"), docker("ps", "-q", "--no-trunc")) == (own, container.id)
            assert "max_sandboxes" in tenant.refusal("run", BUSYBOX, "true")
    for path in ("/_ping", "/v1.44/version", "/t/wrong/v1.44/containers/json"):
        assert docker_node.request("GET", path, over="http").status == 401


def test_a_stream_needs_no_upgrade(docker_node, docker, container):
    id = docker.py.api.exec_create(container.id, "echo hi")["Id"]
    assert docker_node.request("POST", f"/exec/{id}/start", {}).body == b"\1\0\0\0\0\0\0\3hi\n"


def test_any_gateway_serves_any_step(cluster, tmp_path):
    first, second = (
        cluster.enter_context(Docker(host_of(each.url, cluster.token))) for each in cluster.gateways
    )
    (tmp_path / "Dockerfile").write_text(f"FROM {BUSYBOX}\nRUN echo built > /built\n")
    first("build", "--network=none", "-t", "through-gateway", tmp_path)
    ids = [
        first("run", "-d", "--network=none", "--name", f"n{n}", "through-gateway", "sleep", "999")
        for n in range(4)
    ]
    assert second("ps", "-q", "--no-trunc").split() == ids[::-1]
    assert "already in use" in second.refusal("create", "--network=none", "--name", "n0", BUSYBOX, "true")
    assert second.py.api.exec_start(first.py.api.exec_create("n1", "cat /built")) == b"built\n"
    second("cp", tmp_path / "Dockerfile", "n2:/copy")
    assert first("exec", "-i", "n2", "cat", "/copy", "-", input="more").endswith("/built\nmore")
    assert second.run("run", "--rm", "--network=none", BUSYBOX, "sh", "-c", "exit 5").returncode == 5
    first("commit", "n2", "through-gateway:2")
    assert second("run", "--rm", "--network=none", "through-gateway:2", "ls", "/copy") == "/copy"
    port = free_port()
    first("run", "-d", "--network=none", "-p", f"{port}:80", BUSYBOX, *SERVER)
    wget = [*cluster.network.hub.enter, "busybox", "wget", "-Y", "off", "-qO-", f"http://127.0.0.1:{port}/f"]
    eventually(lambda: subprocess.run(wget, capture_output=True).stdout == b"served\n")


def test_through_a_gateway_an_exec_outlasts_its_nodes_restart(cluster):
    with Docker(host_of(cluster.gateways[0].url, cluster.token)) as docker:
        container = docker.py.containers.run(BUSYBOX, "sleep 999", network_mode="none", detach=True)
        running = docker.popen(
            "exec",
            container.id,
            "sh",
            "-c",
            "echo up; until [ -e /go ]; do sleep 0.05; done; echo down; exit 4",
        )
        assert running.stdout.readline() == b"up\n"
        sandbox = cluster.admin.attach(container.attrs["Sandbox"])
        node = cluster.node_of(sandbox).restart()
        cluster.await_state(node, "ready")
        sandbox.write_file("/go", b"")
        assert (running.stdout.read(), running.wait()) == (b"down\n", 4)


@pytest.mark.parametrize("inspects", [False, True])
def test_docker_py_is_told_once_of_a_failure_in_a_stream(docker, docker_node, container, inspects):
    api = docker.py.api
    id = api.exec_create(container.id, ["sh", "-c", "echo up; until [ -e /go ]; do sleep 0.05; done; exit 1"])
    stream = api.exec_start(id, stream=True)
    assert next(stream) == b"up\n"
    (gateway,) = docker_node.gateway_processes()
    os.kill(gateway, 9)
    eventually(lambda: docker_node.gateway_processes() not in ([], [gateway]))
    container.put_archive("/", tar_of(member("go")))
    assert b"dsec failed" in b"".join(stream)
    with pytest.raises(APIError, match="network_unavailable"):
        api.exec_inspect(id) if inspects else container.exec_run("true")
    assert container.exec_run("true").exit_code == 0


def test_both_clients_come_in_by_tls(node, tmp_path, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # They would take the place of ca.pem.
        monkeypatch.delenv(name, raising=False)
    for name, source in [("ca", "certificate"), ("cert", "certificate"), ("key", "key")]:
        (tmp_path / f"{name}.pem").symlink_to(node.ca_file.with_stem(source))
    host = host_of(node.urls["https"], node.token)
    with Docker(host, DOCKER_TLS_VERIFY=1, DOCKER_CERT_PATH=tmp_path) as docker:
        id = docker("run", "-d", "--network=none", BUSYBOX, "sleep", "999")
        assert docker("exec", "-i", id, "cat", input="in") == "in"
        assert docker.py.containers.get(id).exec_run("echo out") == (0, b"out\n")


def test_the_config_sets_the_defaults(new_node):
    node = new_node(config='[docker]\nnetwork_rules = {}\nidle_stop = 1\npublish_address = "none"')
    node.import_busybox()
    with Docker(node.endpoint) as docker:
        assert "publish_address" in docker.refusal("create", "-p", "80", BUSYBOX, "true")
        id = docker("run", "-d", BUSYBOX, "sleep", "999")
        assert docker("wait", id) == "137"
        with pytest.raises(NotFound, match="idle"):
            docker.py.api.exec_create(id, "true")


@pytest.mark.long
@needs_x86
def test_a_microvm_is_a_runtime(vm_node):
    with Docker(vm_node.endpoint) as docker:
        run = ["run", "--network=none", "--runtime=microvm", "-m", "256m", "--privileged"]
        id = docker(*run, "-d", DEBIAN, "sleep", "999")
        assert docker("exec", id, "uname", "-r") != os.uname().release
        docker("stop", id)
        assert docker.run(*run, "--rm", DEBIAN, "sh", "-c", "exit 4").returncode == 4


def test_output_through_a_child_is_whole_and_a_daemon_holds_nothing_up_for_long(docker):
    container = docker.py.containers.run(DEBIAN, "sleep 999", detach=True)
    script = "exec > >(sleep 0.2; tee /log) 2>&1; seq 9999; exit 3"
    code, output = container.exec_run(["bash", "-c", script])
    assert (code, output.split()[-1]) == (3, b"9999")
    assert container.exec_run(["sh", "-c", "sleep 999 & echo hi"]) == (0, b"hi\n")


def test_what_a_client_sent_before_it_left_arrives_with_its_end(docker, container):
    api = docker.py.api
    id = api.exec_create(container.id, ["sh", "-c", "sleep 0.3; wc -c > /count"], stdin=True)
    connection = api.exec_start(id, socket=True)
    connection._sock.sendall(bytes(150_000))
    connection._sock.shutdown(socket.SHUT_RDWR)
    eventually(lambda: api.exec_inspect(id)["ExitCode"] == 0)
    assert container.exec_run("cat /count").output == b"150000\n"

    client = docker.popen("run", "-i", "--name", "a", BUSYBOX, "sh", "-c", "echo up; cat; exit 4")
    assert client.stdout.readline() == b"up\n"
    client.kill()
    assert docker("wait", "a") == "4"


@pytest.mark.parametrize("command", ["tail -f /dev/null", "sh -c 'sleep 999'"])
def test_a_keep_alive_outlives_a_clean_up_inside(docker, command):
    container = docker.py.containers.run(BUSYBOX, command, detach=True)
    for clean_up in ("killall tail sleep", "kill -9 -1"):
        container.exec_run(["sh", "-c", clean_up])
        assert container.exec_run("echo alive") == (0, b"alive\n")
    container.stop()
    assert container.wait()["StatusCode"] == 143


def test_docker_py_gets_the_output_of_one_that_removes_itself(docker):
    assert docker.py.containers.run(BUSYBOX, "echo hi", auto_remove=True) == b"hi\n"
    eventually(lambda: docker.py.containers.list(all=True, ignore_removed=True) == [])


def test_a_volume_is_a_directory(docker):
    assert docker("run", "--rm", "-v", "/a/b", "-v", "/bin", BUSYBOX, "ls", "/a") == "b"


@pytest.mark.parametrize("end", ["kill", "terminate"])
@pytest.mark.parametrize("over", ["unix", "http"])
def test_a_restart_never_passes_for_the_end_of_a_stream(own_node, over, end):
    with Docker(
        own_node.endpoint if over == "unix" else host_of(own_node.urls[over], own_node.token)
    ) as docker:
        api = docker.py.api
        id = docker.py.containers.run(BUSYBOX, "sleep 999", network_mode="none", detach=True).id
        stream = api.exec_start(
            api.exec_create(id, ["sh", "-c", "echo up; sleep 999"], stdin=True), stream=True
        )
        assert next(stream) == b"up\n"
        getattr(own_node, end)()
        own_node.start()
        assert list(stream) == []
        with pytest.raises(APIError, match="restarted"):
            api.exec_create(id, "true")
        assert docker.py.containers.get(id).exec_run("true").exit_code == 0


def test_nor_does_the_end_of_another_gateway(cluster):
    doomed, other = cluster.gateways
    with (
        Docker(host_of(doomed.url, cluster.token)) as first,
        Docker(host_of(other.url, cluster.token)) as second,
    ):
        container = second.py.containers.run(BUSYBOX, "sleep 999", network_mode="none", detach=True)
        script = ["sh", "-c", "echo up; sleep 999"]
        stream = first.py.api.exec_start(first.py.api.exec_create(container.id, script), stream=True)
        cli = first.popen("exec", container.id, *script)
        assert next(stream) == cli.stdout.readline() == b"up\n"
        assert container.exec_run("true").exit_code == 0
        doomed.terminate()
        try:
            assert (cli.wait() != 0, b"reset" in cli.stderr.read()) == (True, True)
            eventually(lambda: cluster.admin.list()[0].calls == 0)
            with pytest.raises(APIError, match="stopped"):
                container.exec_run("true")
        finally:
            doomed.start()
            for node in cluster.nodes:
                cluster.await_state(node, "ready")
