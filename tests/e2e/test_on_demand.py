"""Images in a shared store are fetched as they are read, into a cache with a limit."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from libdsec import DSecContainerRunArgs
from nodes import after_mounting
from on_demand import (
    DATA_BYTES,
    FILES,
    Store,
    assert_reads,
    counters,
    disk_usage,
    either_mount,
    either_mount_in_the_long_run,
    fetched,
    flip_a_bit,
    publish_images,
    start,
)
from support import BASE_TAR, DEBIAN, MIB, eventually, sh
from tars import member

CHUNK = MIB // 8
BASE_BYTES = Path("/bin/busybox").stat().st_size + 4096


@pytest.fixture
def store(tmp_path, new_node):
    return Store(new_node, tmp_path / "store")


def cached(node, pack):
    return node.data_view / "cache/v1" / pack.name


def test_python_and_git_run_from_under_a_fifth_of_debian(store):
    with store.node().client() as client:
        [layer] = client.images.import_(BASE_TAR, DEBIAN).layers
    work = """
        cd /tmp && git init -q && git config user.name a && git config user.email a@example.com &&
        python3 -c 'import json, subprocess, unittest; json.dump([1], open("f", "w"))' &&
        git add f && git commit -qm first && git show HEAD:f
    """
    for loop_devices in (False, True):
        shutil.rmtree(store.path / "traces", ignore_errors=True)
        node = store.node(loop_devices=loop_devices)
        with node.client() as client:
            assert sh(client.run_container(DSecContainerRunArgs(DEBIAN)), work) == "[1]"
        assert 0 < counters(node)["stored_bytes"] < disk_usage(node.data_dir) < layer.data_bytes / 5


@either_mount_in_the_long_run
def test_many_sandboxes_fetch_each_chunk_once_and_in_large_reads(store, loop_devices):
    node = store.node_with_images(loop_devices=loop_devices)
    with node.client() as client, ThreadPoolExecutor(8) as threads:
        sandboxes = list(threads.map(lambda _: start(client), range(8)))
        before, base = counters(node), fetched(node)
        assert base <= BASE_BYTES
        list(threads.map(lambda sandbox: assert_reads(sandbox, *FILES), sandboxes))
    assert fetched(node) - base == DATA_BYTES
    assert counters(node)["read_ahead_bytes"] > DATA_BYTES / 2
    assert counters(node)["fetches"] - before["fetches"] < 64


def test_chunks_and_traces_travel_through_s3(s3_store):
    with publish_images(s3_store.node()).client() as client:
        assert_reads(start(client), "/f1", "/f23")
    eventually(lambda: len(s3_store.sizes("traces")) == 2)
    second = s3_store.node()
    with second.client() as client:
        client.run_container(DSecContainerRunArgs("busybox", workspace="data"))
    eventually(lambda: counters(second)["prefetched_bytes"] > 2 * MIB)


def test_a_scattered_read_fetches_little(store):
    node = store.node_with_images()
    with node.client() as client:
        sandbox = start(client)
        before = fetched(node)
        sh(sandbox, "head -c 1 /f3 /f9 /f17 > /dev/null")
    assert fetched(node) - before == 3 * CHUNK


def test_a_chunks_neighbours_come_with_it_and_are_stored_only_when_read(store):
    node = store.node_with_images()
    with node.client() as client:
        sandbox = start(client)
        sh(sandbox, "head -c 1 /f3 | dd")
        before = counters(node)
        with store.away():
            read = sandbox.run_shell("dd if=/f3 bs=4096 skip=160 count=1").stdout_bytes
    assert read == FILES["/f3"][5 * CHUNK :][:4096]
    assert counters(node)["stored_bytes"] - before["stored_bytes"] == CHUNK


@either_mount
def test_sandboxes_read_on_through_restarts_and_old_processes_end_with_them(store, loop_devices):
    node = store.node_with_images(loop_devices=loop_devices)
    with node.client() as client:
        first = start(client)
        assert_reads(first, "/f0")
        [oldest] = node.cache_processes()
        assert int(Path(f"/proc/{oldest}/oom_score_adj").read_text()) <= 0
        node.restart()
        second = start(client)
        node.terminate()
        node.start()
        assert len(node.cache_processes()) == 3
        assert_reads(first, "/f8")
        assert_reads(second, "/f16")

        first.stop()
        eventually(lambda: oldest not in node.cache_processes())
        assert_reads(second, "/f20")
        second.stop()
        eventually(lambda: len(node.cache_processes()) == 1)


def test_the_cache_survives_a_restart_and_its_damage_is_mended(store):
    node = store.node_with_images()
    with node.client() as client:
        with start(client) as sandbox:
            assert_reads(sandbox, "/f22", "/f23")
        before = fetched(node)
        flip_a_bit(cached(node, store.data_pack), 23 * MIB + 5)
        node.restart()
        with start(client) as sandbox:
            assert_reads(sandbox, "/f22", "/f23")
        assert (fetched(node) - before, counters(node)["damaged_chunks"] > 0) == (CHUNK, True)

        # Its table, and then all of it under a running sandbox.
        flip_a_bit(cached(node, store.data_pack), DATA_BYTES + 5)
        node.restart()
        with start(client) as sandbox:
            assert_reads(sandbox, "/f22", "/f23")
            shutil.rmtree(node.data_dir / "cache")
            assert_reads(sandbox, "/f5")
            assert cached(node, store.data_pack).exists()


def test_a_pack_that_is_wholly_here_needs_no_cache_process_until_it_is_changed(store):
    node = store.node_with_images()
    with node.client() as client:
        with start(client) as sandbox:
            assert_reads(sandbox, *FILES)
        files = list((node.data_dir / "cache/v1").iterdir())
        eventually(lambda: all(file.stat().st_mtime == 0 for file in files))
        node.restart()
        with start(client) as sandbox:
            eventually(lambda: len(node.cache_processes()) == 1)
            os.kill(*node.cache_processes(), 9)
            assert_reads(sandbox, *FILES)

        flip_a_bit(cached(node, store.data_pack), 7 * MIB)
        node.restart()
        with start(client) as sandbox:
            assert_reads(sandbox, "/f7")


@either_mount_in_the_long_run
def test_a_working_set_past_the_limit_is_read_within_it(store, loop_devices):
    node = store.node_with_images(size_mb=4, loop_devices=loop_devices)
    with node.client() as client, ThreadPoolExecutor() as threads:
        readers = [threads.submit(assert_reads, start(client), *order) for order in (FILES, reversed(FILES))]
        while not all(reader.done() for reader in readers):
            assert counters(node)["stored_bytes"] <= counters(node)["limit_bytes"] == 3.5 * MIB
        for reader in readers:
            reader.result()
    assert disk_usage(node.data_dir / "cache") < 4 * MIB
    assert counters(node)["evicted_bytes"] > DATA_BYTES / 2


def test_the_pack_that_was_used_longest_ago_goes_first(store):
    node = store.node(size_mb=16)
    node.import_busybox()
    packs = {}
    for index, name in enumerate("abc"):
        before = set((store.path / "packs").iterdir())
        node.import_members(name, member("f", b"".join(list(FILES.values())[5 * index :][:5])))
        packs[name] = max(
            set((store.path / "packs").iterdir()) - before, key=lambda pack: pack.stat().st_size
        )
    with node.client() as client:
        for name in "abac":
            sh(start(client, name), "cat /f > /dev/null")
    assert {name for name, pack in packs.items() if cached(node, pack).exists()} == {"a", "c"}


def test_a_full_cache_disk_only_stops_the_caching(store):
    store.node_with_images()
    node = store.node(start=False)
    (node.data_dir / "cache").mkdir(parents=True)
    node.wrapper = after_mounting("-t", "tmpfs", "-o", "size=1000k", "none", node.data_dir / "cache")
    with node.start().client() as client:
        assert_reads(start(client), *FILES)
    assert counters(node)["unstored_bytes"] >= DATA_BYTES
    assert counters(node)["failures"] == 0


def test_a_second_node_prefetches_exactly_what_the_first_read(store):
    first = store.node_with_images()
    work = "head -c 1 /f17 /f3 /f9 > /dev/null"
    with first.client() as client:
        sh(start(client), work)
    eventually(lambda: store.traced_chunks() == [[17 * 8, 3 * 8, 9 * 8]])
    eventually(lambda: len(list((store.path / "traces").iterdir())) == 2)

    second = store.node()
    with second.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs("busybox", workspace="data"))
        eventually(lambda: counters(second)["prefetched_bytes"] == fetched(first))
        with store.away():
            sh(sandbox, work)
    assert fetched(second) == fetched(first)


def test_a_scan_of_the_whole_disk_is_not_repeated_by_other_nodes(store):
    with store.node_with_images().client() as client:
        assert_reads(start(client), *FILES)
    eventually(lambda: [len(chunks) for chunks in store.traced_chunks()] == [DATA_BYTES * 3 // 4 // CHUNK])
    second = store.node()
    with second.client() as client:
        sh(start(client), "head -c 1 /f20 > /dev/null")
    eventually(lambda: len(store.traced_chunks()) == 2)
    eventually(lambda: counters(second)["prefetched_bytes"] >= 4 * MIB)
    assert fetched(second) <= BASE_BYTES + 4 * MIB + CHUNK

    third = store.node()
    with third.client() as client:
        start(client)
        file = cached(third, store.data_pack)
        eventually(lambda: file.exists() and file.stat().st_blocks * 512 > CHUNK)
        assert file.stat().st_blocks * 512 < 2 * CHUNK


@pytest.mark.parametrize(
    "text", ["dsec trace 2\nx whole 1\n", "dsec trace 1\nx whole 99999 -1 y\n", "\0" * 9]
)
def test_a_trace_that_makes_no_sense_is_ignored(store, text):
    node = store.node_with_images()
    (store.path / "traces").mkdir()
    (store.path / "traces" / store.data_pack.name).write_text(text)
    with node.client() as client:
        assert_reads(start(client), "/f23")
    assert counters(node)["prefetched_bytes"] == 0


def test_a_node_with_no_store_has_no_cache(node):
    assert node.cache_processes() == []
    assert list(node.data_dir.glob("cache*")) == []
