"""A read that the store can't serve is the platform's fault, for exactly what ran on that layer just then."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from libdsec import DSecContainerRunArgs, DSecFnCallArgs
from nodes import after_mounting
from on_demand import (
    DATA,
    FILES,
    Store,
    assert_reads,
    counters,
    either_mount,
    either_mount_in_the_long_run,
    flip_a_bit,
    start,
)
from support import BUSYBOX, MIB, eventually, fails, sh, within
from tars import busybox_members, busybox_program, member

store_is_away = partial(fails, "store_unavailable", fault="platform")
data_is_damaged = partial(fails, "unreadable_data", fault="platform", naming="damaged")
sandbox_is_lost = partial(fails, "sandbox_lost", fault="platform", naming="served its image")


@pytest.fixture
def store(tmp_path, new_node):
    return Store(new_node, tmp_path / "store")


def is_waiting(sandbox):
    """Whether a `cat` there waits for a read."""
    return " D " in sandbox.run_shell("cat /proc/$(pidof cat)/stat").stdout


@either_mount_in_the_long_run
def test_the_store_goes_away_and_comes_back(store, loop_devices):
    node = store.node_with_images(patience=1, loop_devices=loop_devices)
    with node.client() as client:
        sandbox = start(client)
        assert_reads(sandbox, "/f0")
        with store.away():
            with within(20), store_is_away() as caught:
                sandbox.run_shell("cat /f8 > /copy; true")
            assert caught.value.retryable
            assert sh(sandbox, "wc -c < /copy") == "0\n"
            with within(10):
                node.restart()
            assert_reads(sandbox, "/f0")
        assert_reads(sandbox, "/f8")
        assert_reads(start(client), "/f16")


@either_mount
def test_a_damaged_chunk_fails_what_runs_on_its_layer_and_nothing_else(store, loop_devices):
    node = store.node_with_images(loop_devices=loop_devices)
    flip_a_bit(store.data_pack, 12 * MIB + 5)
    with node.client() as client:
        sandbox, neighbour, stranger = start(client), start(client), start(client, None)
        shell = sandbox.open_shell()
        earlier = sandbox.spawn("echo earlier")
        eventually(lambda: earlier.info().exit)
        bystander, elsewhere = neighbour.spawn("cat"), stranger.spawn("cat")
        assert_reads(sandbox, "/f10", "/f11")  # Its read-ahead meets the damage.

        with data_is_damaged():
            sandbox.run_shell("cat /f12 > /dev/null; true")
        with data_is_damaged():
            shell.run("cat /f12")
        with data_is_damaged():
            sandbox.read_file("/f12")
        with data_is_damaged():
            sandbox.spawn("cat /f12").wait()

        node.restart()
        for process in (bystander, elsewhere):
            process.close_stdin()
        with data_is_damaged():
            bystander.wait()
        assert elsewhere.wait().exit_code == 0
        assert earlier.wait().stdout == "earlier\n"
        assert shell.run("echo later").stdout == "later\n"
        with fails("file_error"):
            sandbox.read_file("/missing")
        assert_reads(sandbox, "/f13")

        flip_a_bit(store.data_pack, 12 * MIB + 5)
        assert_reads(sandbox, "/f12")
    assert counters(node)["failures"] >= 4


def test_errors_that_a_failed_read_has_caused_are_not_the_sandboxs_or_the_requests(store):
    node = store.node()
    node.import_busybox()
    programs = set((store.path / "packs").iterdir())
    tools = [busybox_program("bin/bash"), member("etc/passwd", b"ann:x:7:7::/:\n"), member("f", FILES["/f0"])]
    node.import_members("tools", *tools)
    with node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, workspace="tools"))
        for pack in set((store.path / "packs").iterdir()) - programs:
            pack.unlink()
        is_missing = partial(fails, "unreadable_data", fault="platform", naming="missing from the store")
        with is_missing():
            sandbox.run_shell("true")
        with is_missing():
            sandbox.open_shell().run("true")
        with is_missing():
            sandbox.exec(["/bin/true"], user="ann")
        with is_missing():
            sandbox.request(80, "GET", "/")
        with is_missing():
            client.run_container(DSecContainerRunArgs(BUSYBOX, workspace="tools", init_user="ann"))


def test_a_shell_or_server_that_died_of_a_read_is_the_platforms_fault(store):
    node = store.node_with_images()
    flip_a_bit(store.data_pack, 12 * MIB + 5)
    with node.client() as client:
        sandbox, idle = start(client), client.run_container(DSecContainerRunArgs(BUSYBOX, workspace=DATA))
        shell = sandbox.open_shell()
        with data_is_damaged():
            shell.run("cat /f12 || exit")
        with data_is_damaged():
            shell.run("true")
        with data_is_damaged():
            sandbox.request(80, "GET", "/")
        sh(idle, "true")
        with fails("port_closed", fault="sandbox"):
            idle.request(80, "GET", "/")


def test_a_websocket_that_breaks_after_a_failed_read_is_the_platforms_fault(store):
    node = store.node_with_images()
    flip_a_bit(store.data_pack, 12 * MIB + 5)
    with node.client() as client:
        sandbox = start(client)
        sandbox.spawn(["nc", "-ll", "-p", "80", "-e", "sh", "-c", "cat /f12 > /dev/null"])
        eventually(lambda: ":80 " in sh(sandbox, "netstat -ltn"))
        with data_is_damaged():
            sandbox.websocket(80, "/")


@either_mount_in_the_long_run
def test_a_wait_for_the_store_is_no_timeout_of_the_commands_and_holds_up_no_stop(store, loop_devices):
    node = store.node_with_images(patience=120, loop_devices=loop_devices)
    with node.client() as client, ThreadPoolExecutor() as threads:
        sandbox, stopped, patient = start(client), start(client), start(client)
        stranger = start(client, None)
        with store.away():
            with within(4), store_is_away(naming="waiting for the store"):
                sandbox.run_shell("cat /f4", timeout=1)
            assert stranger.run_shell("sleep 9", timeout=0.2).outcome == "timed_out"

            stopped.spawn("cat /f8")
            eventually(lambda: is_waiting(stopped))
            reading = threads.submit(assert_reads, patient, "/f8")
            with within(4):
                stopped.stop()
        reading.result()
    assert counters(node)["failures"] == 0


@either_mount
def test_a_cache_process_that_dies_loses_its_sandboxes_and_is_replaced(store, loop_devices):
    node = store.node_with_images(patience=120, loop_devices=loop_devices)
    with node.client() as client, ThreadPoolExecutor() as threads:
        busy, idle, adopted = start(client), start(client), start(client)
        with store.away():
            reading = threads.submit(busy.run_shell, "cat /f4; true")
            eventually(lambda: is_waiting(busy))
            os.kill(*node.cache_processes(), signal.SIGKILL)
            with sandbox_is_lost():
                reading.result()
        with sandbox_is_lost():
            idle.run_shell("true")
        assert_reads(start(client), "/f4")
        node.restart()
        with sandbox_is_lost():
            adopted.read_file("/f4")


def test_a_host_without_fuse_is_told_so(store):
    node = store.node(wrapper=after_mounting("-o", "bind,nodev", "/dev/null", "/dev/fuse"))
    node.import_busybox()
    with node.client() as client, fails("missing_feature", fault="platform", naming="/dev/fuse"):
        start(client, None)


def test_a_call_that_cant_read_its_image_is_no_wrong_answer(store):
    node = store.node(patience=1)
    files = (member(name, data) for name, data in FILES.items())
    node.import_members(
        "dsec-fncall", *busybox_members(), member("bin/bash", b'#!/bin/sh\nexec sh "$@"'), *files
    )
    with node.client() as client:

        def count(name):
            return client.run_fncall(DSecFnCallArgs(language="bash", code=f"cat {name} | wc -c")).stdout

        assert count("/f0") == f"{MIB}\n"
        with store.away():
            with store_is_away():
                count("/f12")
            assert node.request("POST", "/run_code", {"language": "bash", "code": "cat /f20"}).status == 504
        assert count("/f12") == f"{MIB}\n"
        for pid in node.cache_processes():
            os.kill(pid, signal.SIGKILL)
        assert count("/f16") == f"{MIB}\n"


def test_a_hold_that_could_not_be_released_goes_with_the_next_gc(new_node, tmp_path):
    store = Store(new_node, tmp_path / "store")
    node = store.node(patience=1)
    node.import_busybox()
    with node.client() as client:
        client.run_container(DSecContainerRunArgs(BUSYBOX)).stop()
        assert store.sizes("holds")
        with store.away(), fails("store_unavailable", fault="platform"):
            client.images.gc()
        client.images.gc()
    assert not store.sizes("holds")
