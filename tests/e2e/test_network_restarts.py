"""Networks outlive the node, and leave nothing behind."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, agent_pid_of, eventually, fails, sh, within
from world import OTHER, SHARED, Conversation, curl, refusals, tcp


def gateway_links(node):
    """The names of the links in the gateway's own namespace, which only a descriptor leads to."""
    (pid,) = node.gateway_processes()
    held = {
        fd.readlink().name: fd
        for fd in Path(f"/proc/{pid}/fd").iterdir()
        if fd.name.isdigit() and int(fd.name) < 20
    }
    host = Path(f"/proc/{pid}/ns/net").readlink().name
    (own,) = (fd for name, fd in held.items() if name.startswith("net:") and name != host)
    lines = subprocess.check_output(
        ["nsenter", f"--net={own}", "ip", "-o", "link", "show", "type", "veth"], text=True
    )
    return [line.split()[1] for line in lines.splitlines()]


def test_rules_hold_and_traffic_flows_while_the_node_is_down(world_node, ruled, world):
    sandbox = ruled({"a.test": True, SHARED + ":7": True})
    talk = Conversation(sandbox, SHARED)
    sandbox.spawn(f"while :; do curl -s {OTHER} b.test https://a.test --cacert /world.pem; sleep 0.05; done")
    world_node.kill()
    world.forget()
    eventually(lambda: len(world.requests) > 5)
    assert (set(world.requests), set(world.arrivals)) == ({("a.test", "/")}, {(SHARED, 443)})
    world_node.start()
    assert talk.say() == "echo"
    assert refusals(sandbox)[OTHER, 80, "tcp"].count > 4


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_changed_rules_hold_after_a_pause_that_spans_a_restart(world_node, ruled, end):
    sandbox = ruled({OTHER: True})
    sandbox.set_network_rules({"a.test/tcp": True})
    talk = Conversation(sandbox, "a.test")
    sandbox.pause()
    getattr(world_node, end)()
    world_node.start()
    assert (sandbox.info().state, sandbox.info().network_rules) == ("paused", {"a.test/tcp": True})
    assert (talk.say(), tcp(sandbox, "a.test"), tcp(sandbox, OTHER)) == ("echo", "reached", "ECONNREFUSED")
    sandbox.set_network_rules({})
    assert talk.say() == "ConnectionResetError"


def test_a_gateway_that_dies_is_replaced_and_the_platform_takes_the_blame(world_node, ruled, world, threads):
    sandbox = ruled({"a.test": True, SHARED + ":7": True})
    wait = "import socket, sys; socket.create_connection((sys.argv[1], 7)).recv(1)"
    waiting = threads.submit(sandbox.exec, ["python3", "-c", wait, SHARED])
    eventually(lambda: world.arrivals and "01" in sh(sandbox, "cut -c35-36 /proc/net/tcp"))
    os.kill(*world_node.gateway_processes(), signal.SIGKILL)
    with fails("network_unavailable", fault="platform"):
        waiting.result()
    eventually(lambda: sh(sandbox, "curl -s a.test || true") == "this is a.test")
    assert curl(sandbox, OTHER) == 7


def test_with_node_and_gateway_both_dead_nothing_passes_until_the_next_start(world_node, ruled, world):
    sandbox = ruled({"a.test": True})
    sandbox.spawn(f"while :; do curl -s -m1 {OTHER} a.test; sleep 0.05; done")
    eventually(lambda: world.requests)
    world_node.kill()
    os.kill(*world_node.gateway_processes(), signal.SIGKILL)
    eventually(lambda: not world_node.gateway_processes())
    world.forget()
    world_node.start()
    eventually(lambda: len(world.requests) > 2)
    assert set(world.arrivals) == {(SHARED, 80)}


def test_a_sandbox_that_ends_while_the_node_is_down_leaves_no_link(world_node, ruled):
    survivor, doomed = ruled({SHARED: True}), ruled({SHARED: True})
    eventually(lambda: len(gateway_links(world_node)) == 2)
    agent = agent_pid_of(doomed)
    world_node.kill()
    os.kill(agent, signal.SIGKILL)
    world_node.start()
    eventually(lambda: len(gateway_links(world_node)) == 1)
    assert tcp(survivor, SHARED) == "reached"


def test_a_tiny_pool_of_addresses_is_used_again_with_no_stall(new_node, world):
    node = new_node(**world.node_options('network.addresses = "198.19.7.0/30"'))
    node.import_busybox()
    assert node.gateway_processes() == []
    args = DSecContainerRunArgs(BUSYBOX, network_rules={SHARED: True, "a.test": True})
    # From the same port each time, and with a connection left open. A SYN that is sent twice is a stall.
    script = f"""
        (sleep 99 | nc -p 999 {SHARED} 7) >/dev/null 2>&1 &
        echo hi | nc -p 998 {SHARED} 7 && wget -qO- a.test &&
        awk '/^TcpExt/ && !n {{ for (n = 1; $n != "TCPSynRetrans"; ++n); next }}
             /^TcpExt/ {{ print "", $n }}' /proc/net/netstat
    """
    with node.client() as client:
        with (
            client.run_container(args),
            client.run_container(args),
            fails("overloaded", naming="198.19.7.0/30", fault="platform"),
        ):
            client.run_container(args)
        with within(150):
            for _ in range(200):
                with client.run_container(args) as sandbox:
                    assert sh(sandbox, script) == "hi\nthis is a.test 0\n"
    eventually(lambda: gateway_links(node) == [])
