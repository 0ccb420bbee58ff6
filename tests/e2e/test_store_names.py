"""A node's own images beside the store's, and what its names and holds do in bad times."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from libdsec import DSecContainerRunArgs
from oci_images import image_of
from on_demand import flip_a_bit
from support import BUSYBOX, MIB, SLOWDOWN, eventually, fails, sh, within
from tars import busybox_members, member, tar_of

DATA = member("data", random.Random(0).randbytes(MIB))


def joined(store, node, **options):
    """The node, restarted with the store."""
    node.terminate()
    node.config = store.node(start=False, **options).config
    return node.start()


def run(node, command, image=BUSYBOX, **fields):
    with node.client() as client, client.run_container(DSecContainerRunArgs(image, **fields)) as sandbox:
        return sh(sandbox, command)


def test_older_images_stay_the_nodes_own_until_the_store_has_their_name(directory_store, own_node):
    own_node.import_members("work", member("who", b"local"))
    node, other = joined(directory_store, own_node), directory_store.node()
    assert run(node, "cat /who", workspace="work") == "local"
    with fails("image_not_found"):
        run(other, "true")

    other.import_members("work", member("who", b"shared"))
    time.sleep(1)
    assert run(node, "cat /who", workspace="work") == "shared"
    with node.client() as client:
        places = {image.name: image.shared for image in client.images.list()}
        assert places == {"busybox:latest": False, "work:latest": True}
        client.images.remove("work")
        assert [image.name for image in client.images.list()] == ["busybox:latest"]


def test_pulling_again_shares_an_older_image_and_replaces_a_lost_pack(
    directory_store, new_node, registry, unique
):
    name = registry.push(unique, image_of(tar_of(*busybox_members(), DATA)))
    node = new_node()
    run(node, "true", name)
    with joined(directory_store, node).client() as client:
        client.images.pull(name)
        packs = directory_store.sizes("packs")
        (directory_store.path / max(packs, key=packs.get)).unlink()
        client.images.pull(name)
    assert directory_store.sizes("packs") == packs
    assert run(directory_store.node(), "wc -c < /data", name) == f"{MIB}\n"


def test_a_forced_pull_repairs_a_damaged_pack(directory_store, registry, unique):
    name = registry.push(unique, image_of(tar_of(*busybox_members(), DATA)))
    node = directory_store.node()
    with node.client() as client:
        client.images.pull(name)
        packs = directory_store.sizes("packs")
        flip_a_bit(directory_store.path / max(packs, key=packs.get), max(packs.values()) - MIB // 2)
        with fails("unreadable_data", fault="platform", naming="--force"):
            run(node, "wc -c < /data", name)
        client.images.pull(name, force=True)
    assert run(node, "cat /data | wc -c", name) == f"{MIB}\n"


def test_a_node_with_no_store_refuses_a_forced_pull(client, registry, unique):
    with fails("invalid_argument", naming="dsec image gc"):
        client.images.pull(registry.push(unique, image_of(tar_of(DATA))), force=True)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_registrys_digest_finds_what_was_pulled_by_tag(directory_store, new_node, proxy, unique, is_shared):
    image = image_of(tar_of(*busybox_members()))
    name = proxy.push(unique, image)
    pinned = f"{name}@{image.digest}"
    node = directory_store.node() if is_shared else new_node()
    with node.client() as client:
        client.images.pull(name)
        client.images.gc()
        proxy.calls.clear()
        assert run(node, "echo found", pinned) == "found\n"
        assert not proxy.calls
        with fails("image_not_found"):
            client.images.inspect(f"other@{image.digest}")

        # A pull by digest gives it a name that outlasts the tag.
        assert node.cli("image", "pull", "--missing", pinned).returncode == 0
        assert client.images.remove(pinned).name == pinned
        with fails("image_not_found"):
            client.images.remove(pinned)
        assert client.images.remove(name).name == f"{name}:latest"
        client.images.gc()
    assert not directory_store.sizes("digests")


def test_an_adopted_sandbox_keeps_its_hold_though_its_stack_is_gone(directory_store, own_node):
    node = joined(directory_store, own_node)
    node.import_members("work", DATA)
    with node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, workspace="work"))
        client.images.remove(BUSYBOX)
        client.images.remove("work")
        node.restart()
        collected = client.images.gc()
        assert collected.bytes < MIB < collected.spared_bytes
        assert collected.holders == [sandbox.id.split("-")[1]]
        assert f"Held by node {collected.holders[0]}" in node.cli("image", "gc").stdout.decode()
        assert sandbox.read_file("/data") == DATA[1]


def test_held_images_start_without_the_store_past_a_queue_of_others(directory_store):
    node = directory_store.node(patience=60)
    node.import_busybox()
    run(node, "true")
    away = directory_store.path.rename(directory_store.path.with_name("away"))
    time.sleep(1)
    with node.client() as client:

        def ask_for(number):
            with fails("deadline_exceeded", fault="platform"):
                client.run_container(DSecContainerRunArgs(f"cold-{number}"), timeout=0.2)

        with ThreadPoolExecutor(40) as pool:
            list(pool.map(ask_for, range(40)))
    with within(20):
        assert run(node, "echo held") == "held\n"
        node.restart()
        assert run(node, "echo still") == "still\n"
    away.rename(directory_store.path)


@pytest.mark.long
def test_a_node_stops_while_calls_wait_for_the_store(directory_store):
    node = directory_store.node(patience=3600 / SLOWDOWN)
    node.import_busybox()
    away = directory_store.path.rename(directory_store.path.with_name("away"))
    with node.client() as client, fails("deadline_exceeded", fault="platform"):
        client.run_container(DSecContainerRunArgs(BUSYBOX), timeout=0.2)
    node.terminate()
    assert "unfinished" in node.log
    away.rename(directory_store.path)


def test_a_node_that_stops_holds_only_what_its_sandboxes_use(directory_store):
    collector, node = directory_store.node(), directory_store.node()
    collector.import_busybox()
    collector.import_members("work", DATA)
    run(node, "true", workspace="work")
    with node.client() as client:
        client.run_container(DSecContainerRunArgs(BUSYBOX))
    node.terminate()
    assert len(directory_store.sizes("holds")) == 1
    assert f"in the store {directory_store.path}" in node.log
    with collector.client() as client:
        client.images.remove("work")
        assert client.images.gc().bytes > MIB


@pytest.mark.parametrize(
    ("store", "naming"), [("s3:/bucket/x", b"s3://BUCKET"), ("data/", b"data directory")]
)
def test_a_slip_in_the_stores_place_is_refused(node, tmp_path, store, naming):
    result = node.cli(
        "serve", "--data-dir=data", f"--listen=unix://{tmp_path}/s", "--store", store, cwd=tmp_path
    )
    assert (result.returncode, naming in result.stderr, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("config", "naming"),
    [('[store]\nendpoint = "http://127.0.0.1:1"', b"no url"), ('[images]\nca_file = "absent"', b"ca_file")],
)
def test_settings_that_cannot_work_are_refused(node, tmp_path, config, naming):
    (tmp_path / "c").write_text(config)
    result = node.cli("serve", "--config=c", "--data-dir=data", f"--listen=unix://{tmp_path}/s", cwd=tmp_path)
    assert (result.returncode, naming in result.stderr) == (os.EX_CONFIG, True)


def test_a_node_warns_at_its_start_of_a_store_that_it_cannot_read(directory_store):
    node = directory_store.node(patience=1)
    node.import_busybox()
    directory_store.path.rename(directory_store.path.with_name("away"))
    node.restart()
    eventually(lambda: "warning the store" in node.log)


def test_doctor_reads_the_store(node, tmp_path):
    (tmp_path / "file").touch()
    result = node.cli("doctor", "--json", "--data-dir", tmp_path / "data", "--store", tmp_path / "file")
    [finding] = (check for check in json.loads(result.stdout) if check["name"] == "store")
    assert (result.returncode, finding["ok"]) == (1, False)
