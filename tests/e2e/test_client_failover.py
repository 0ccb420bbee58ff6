"""The SDK and the CLI with several endpoints: two proxies in front of one node stand for gateways."""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack, closing

import pytest

import libdsec._endpoints
import libdsec._watch
from cutting_proxy import CuttingProxy
from libdsec import DSecClient, DSecSyncClient
from reconnecting import GATE, SMALL, exists, unavailable
from rolling import in_shell, result_of, shout
from support import eventually, within


def url_of(port):
    return f"http://127.0.0.1:{port}"


@pytest.fixture(autouse=True)
def _in_order_and_in_haste(monkeypatch):
    monkeypatch.setattr(libdsec._endpoints.random.SystemRandom, "shuffle", lambda self, items: None)
    monkeypatch.setattr(libdsec._endpoints, "_SHARED_CONNECT_SECONDS", 0.5)
    monkeypatch.setattr(libdsec._watch, "_REST_SECONDS", 0.1)
    monkeypatch.setattr(libdsec._watch, "_TICK_SECONDS", 0.04)


@pytest.fixture
def proxies(node):
    with ExitStack() as stack:
        yield [stack.enter_context(closing(CuttingProxy(node.address("http")))) for _ in range(2)]


@pytest.fixture
def urls(proxies):
    return [url_of(proxy.port) for proxy in proxies]


@pytest.fixture
def dead():
    """Makes an endpoint that "refuses", "drops" SYNs, or takes connections and "hangs"."""
    with ExitStack() as stack:

        def make(manner):
            listener = stack.enter_context(socket.socket())
            listener.bind(("127.0.0.1", 0))
            if manner != "refuses":
                listener.listen(0 if manner == "drops" else 64)
            if manner == "drops":
                stack.enter_context(socket.create_connection(listener.getsockname()))
            return url_of(listener.getsockname()[1])

        yield make


def take_down(proxy):
    proxy.is_down = True
    proxy.cut_all()


@pytest.fixture
def freeze(proxies):
    """Makes a proxy pass nothing on, while its kernel still takes all."""
    thawed = threading.Event()
    yield lambda proxy: setattr(proxy, "allowance", lambda data, upward: thawed.wait() and len(data))
    thawed.set()


def test_clients_start_at_random_and_stay(node, proxies, urls, monkeypatch):
    monkeypatch.undo()
    with DSecSyncClient(" , ".join(urls), token=node.token) as client:
        assert client.endpoint == ",".join(urls)
        for _ in range(5):
            client.whoami()
    assert min(proxy.accepted for proxy in proxies) == 0
    assert len({DSecClient(urls)._transport.endpoints.current.name for _ in range(64)}) == 2


@pytest.mark.parametrize(("manner", "patience"), [("refuses", 0), ("drops", 0), ("hangs", 5)])
def test_a_first_call_passes_a_dead_endpoint(node, urls, dead, manner, patience):
    endpoints = [dead(manner), urls[0]]
    with DSecSyncClient(endpoints, token=node.token, reconnect_timeout=patience) as client, within(3):
        client.whoami()


@pytest.mark.parametrize("manner", ["refuses", "hangs"])
def test_so_does_a_trainer(node, urls, dead, job, manner):
    with DSecSyncClient([dead(manner), urls[0]], token=node.token) as client, within(3):
        client.job(job.name).attach(shout).close()


def test_errors_name_all_endpoints(node, dead):
    urls = [dead("refuses"), dead("refuses")]
    with DSecSyncClient(urls) as client, unavailable(",".join(urls)), within(2):
        client.whoami()
    stderr = node.cli("ls", env=node.env | {"DSEC_ENDPOINT": ",".join(urls)}).stderr.decode()
    assert [url for url in urls if url not in stderr] == []


@pytest.mark.parametrize("hangs", [False, True])
def test_a_command_goes_on_at_the_other(node, proxies, urls, sandbox, threads, freeze, hangs):
    with DSecSyncClient(urls, token=node.token, reconnect_timeout=2) as client:
        handle = client.attach(sandbox.id)
        running = threads.submit(handle.run_shell, f"echo a; echo x >> /runs; {GATE}; cat /runs")
        exists(sandbox, "/runs")
        (freeze if hangs else take_down)(proxies[0])
        sandbox.write_file("/go", "")
        with within(4):
            assert running.result().stdout == "a\nx\n"
    assert proxies[1].accepted


@pytest.mark.parametrize("hangs", [False, True])
def test_a_trainer_and_tunnels_go_on_at_the_other(node, proxies, urls, client, job, freeze, hangs):
    sandbox = client.run_container(SMALL)
    sandbox.run_shell("httpd -p 127.0.0.1:80")
    with DSecSyncClient(urls, token=node.token) as remote, remote.job(job.name).attach(shout):
        handle = remote.attach(sandbox.id)
        (freeze if hangs else take_down)(proxies[0])
        assert result_of(job, in_shell("a", "ask hi")).run.stdout == "HI"
        handle.wait_for_port(80, timeout=5)


async def test_a_blocked_loop_gets_no_gateway_blamed(node, proxies, urls, sandbox):
    async with DSecClient(urls, token=node.token, reconnect_timeout=0) as client:
        running = asyncio.create_task((await client.attach(sandbox.id)).run_shell("sleep 1.2"))
        await asyncio.sleep(0.1)
        time.sleep(1)
        assert (await running).exit_code == 0
    assert proxies[1].accepted == 0


def test_the_cli_passes_dead_endpoints_and_goes_on_at_another(node, proxies, urls, dead, sandbox, threads):
    env = node.env | {"DSEC_ENDPOINT": ",".join([dead("refuses"), *urls]), "DSEC_TOKEN": node.token}
    script = f"echo a; echo x >> /runs; {GATE}; cat /runs"
    running = threads.submit(node.cli, "exec", sandbox.id, "sh", "-c", script, env=env)
    exists(sandbox, "/runs")
    (used,) = (proxy for proxy in proxies if proxy.accepted)
    take_down(used)
    eventually(lambda: all(proxy.accepted for proxy in proxies))
    sandbox.write_file("/go", "")
    assert (running.result().returncode, running.result().stdout) == (0, b"a\nx\n")
    assert sandbox.id.encode() in node.cli("ls", "-q", env=env).stdout
