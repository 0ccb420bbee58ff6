"""Nodes that share a store. The order of a collector's calls is tested in tests/unit/store."""

import hashlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from libdsec import DSecContainerRunArgs, DSecError
from oci_images import image_of
from support import BUSYBOX, MIB, eventually, fails, sh
from tars import busybox_members, member, tar_of


def data_of(seed):
    return random.Random(seed).randbytes(MIB)


def sum_of(seed):
    return hashlib.md5(data_of(seed)).hexdigest()


def publish(node, name, seed):
    return node.import_members(name, member("data", data_of(seed)))


def start(client, workspace):
    return client.run_container(DSecContainerRunArgs(BUSYBOX, workspace=workspace))


def sum_in(sandbox):
    return sh(sandbox, "md5sum /data").split()[0]


def sum_from(node, workspace):
    with node.client() as client, start(client, workspace) as sandbox:
        return sum_in(sandbox)


def names_on(node):
    with node.client() as client:
        return [image.name for image in client.images.list()]


def remove(node, name):
    with node.client() as client:
        client.images.remove(name)


def collect(node, **options):
    with node.client() as client:
        return client.images.gc(**options)


def two_nodes(store):
    nodes = store.node(), store.node()
    nodes[0].import_busybox()
    return nodes


def test_any_node_runs_an_image_and_follows_its_name(store):
    one, other = two_nodes(store)
    first = publish(one, "work", 1)
    assert names_on(other) == ["busybox:latest", "work:latest"]
    assert sum_from(other, "work") == sum_from(other, first.digest) == sum_of(1)

    publish(one, "work", 2)
    eventually(lambda: sum_from(other, "work") == sum_of(2))

    remove(other, "work")
    assert names_on(one) == ["busybox:latest"]
    with fails("image_not_found"):
        sum_from(one, "work")


def test_a_node_takes_its_store_from_a_flag_and_makes_it_at_the_first_import(new_node, directory_store):
    node = new_node(
        wrapper=["sh", "-c", f'cd {directory_store.path.parent} && exec "$@" --store store/', "sh"]
    )
    assert names_on(node) == []
    assert not directory_store.path.exists()
    node.import_busybox()
    assert names_on(directory_store.node()) == ["busybox:latest"]


def test_of_two_publishers_at_once_one_wins_whole(store):
    nodes = store.node(), store.node()
    with ThreadPoolExecutor() as pool:
        # They also make the store at once, and put the same packs.
        list(pool.map(lambda node: node.import_busybox(), nodes))
        for turn in range(2):
            seeds = [2 * turn, 2 * turn + 1]
            list(pool.map(publish, nodes, [f"work:{turn}"] * 2, seeds))
            (seen,) = {sum_from(node, f"work:{turn}") for node in nodes}
            assert seen in map(sum_of, seeds)


def test_a_killed_publisher_leaves_the_old_image_or_the_new(store):
    publisher, other = two_nodes(store)
    rng = random.Random(4)
    for turn in range(1, 6):
        name = f"work:{turn}"
        publish(other, name, 0)
        claims = len(store.sizes("claims"))
        with ThreadPoolExecutor() as pool, publisher.client(reconnect_timeout=0) as client:
            tar = publisher.home / "work.tar"
            tar.write_bytes(tar_of(member("data", data_of(turn)), member("more", rng.randbytes(4 * MIB))))
            publishing = pool.submit(client.images.import_, tar, name)
            while len(store.sizes("claims")) == claims and not publishing.done():
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.002 * 2**turn))
            publisher.kill()
            publisher.start()
            allowed = [turn] if publishing.exception() is None else [0, turn]
        collect(other)
        assert sum_from(other, name) in map(sum_of, allowed)


def test_a_sandbox_keeps_its_layers_from_another_nodes_gc_even_while_its_daemon_is_dead(store):
    collector, runner = two_nodes(store)
    base_packs = store.sizes("packs")
    publish(collector, "work", 1)
    with runner.client() as client:
        sandbox = start(client, "work")
        runner.kill()
        remove(collector, "work")
        assert collect(collector).bytes == 0
        runner.start()
        assert collect(runner).bytes == 0
        assert sum_in(sandbox) == sum_of(1)
        sandbox.stop()

    eventually(lambda: collect(runner, dry_run=True).bytes > MIB)
    assert store.sizes("packs") != base_packs
    assert collect(collector).bytes > MIB
    assert store.sizes("packs") == base_packs


@pytest.mark.parametrize("turns", [4, pytest.param(100, marks=pytest.mark.long)])
def test_gc_races_publishes_and_sandboxes_on_another_node(store, turns):
    worker, collector = two_nodes(store)

    def work():
        for turn in range(turns):
            # Its packs may be the very ones that are being collected.
            publish(worker, "work", turn % 2)
            with worker.client() as client, start(client, "work") as sandbox:
                client.images.remove("work")
                assert sum_in(sandbox) == sum_of(turn % 2)
            collect(worker, dry_run=True)  # Lets go of its hold.

    freed = 0
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while not working.done():
            freed += collect(collector).bytes
        working.result()
    assert freed + collect(collector).bytes > MIB


def test_a_killed_collector_holds_up_only_what_it_condemned_and_not_for_ever(directory_store):
    store = directory_store
    collector, other = two_nodes(store)
    publish(other, "work", 1)
    remove(other, "work")
    for index in range(2000):
        store.write(f"packs/{index:064x}", b"garbage")
    with ThreadPoolExecutor() as pool:
        with collector.client(reconnect_timeout=0) as client:
            collecting = pool.submit(client.images.gc)
            eventually(lambda: store.sizes("notices"))
            collector.kill()
            with suppress(DSecError):
                collecting.result()
        (notice,) = store.sizes("notices")

        publish(other, "unrelated", 2)
        publishing = pool.submit(publish, other, "work", 1)
        eventually(lambda: store.sizes("claims"))
        time.sleep(0.2)
        assert not publishing.done()
        os.utime(store.path / notice, (1, 1))
        publishing.result()

    collect(other)
    assert (store.sizes("notices"), len(store.sizes("packs"))) == ({}, 6)
    assert sum_from(other, "work") == sum_of(1)


def test_a_layer_that_images_share_is_stored_once(store, registry, unique):
    shared = tar_of(*busybox_members(), member("data", data_of(1)))
    nodes = store.node(), store.node()
    names, totals = [], []
    for index, node in enumerate(nodes):
        names.append(
            registry.push(f"{unique}-{index}", image_of(shared, tar_of(member("own", b"%d" % index))))
        )
        with node.client() as client:
            client.images.pull(names[-1])
        totals.append(sum(store.sizes("packs").values()))
    assert totals[0] > MIB > 10 * (totals[1] - totals[0])

    remove(nodes[0], names[0])
    assert 0 < collect(nodes[0]).bytes < MIB / 10
    with nodes[0].client() as client, client.run_container(DSecContainerRunArgs(names[1])) as sandbox:
        assert (sum_in(sandbox), sh(sandbox, "cat /own")) == (sum_of(1), "1")


def test_a_store_of_a_newer_format_is_refused_untouched(store):
    store.write("dsec-store", b"2\n")
    store.write(f"packs/{0:064x}", b"of a newer dsec")
    node = store.node()
    for call in (names_on, collect, lambda node: node.import_busybox(), lambda node: sum_from(node, "work")):
        with fails("unreadable_data", naming="newer format 2", fault="platform"):
            call(node)
    assert (store.read("dsec-store"), len(store.sizes("packs")), store.sizes("claims")) == (b"2\n", 1, {})


def test_a_restarted_node_takes_no_empty_mount_point_for_a_new_store(directory_store):
    store = directory_store
    store.node().import_busybox()
    node = store.node(patience=1)
    assert names_on(node) == ["busybox:latest"]
    elsewhere = store.path.rename(store.path.with_name("elsewhere"))
    store.path.mkdir()
    node.restart()
    with (
        node.client(reconnect_timeout=0) as client,
        fails("store_unavailable", naming="not mounted", fault="platform"),
    ):
        client.images.import_(elsewhere / "names", "work")
    assert list(store.path.iterdir()) == []
    elsewhere.rename(store.path)
    assert names_on(node) == ["busybox:latest"]
