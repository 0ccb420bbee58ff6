"""One pull for all who want it: callers, and creations from an unknown base."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from libdsec import DSecContainerRunArgs, RegistryCredentials
from oci_images import digest_of, image_of
from pulling import new_base, new_image, new_layer, start
from registry import PASSWORD, USER
from support import BUSYBOX, eventually, fails, raw_request, sh, within
from tars import busybox_members, tar_of


def ask_for(node, name):
    """A pull whose caller leaves when the socket is closed."""
    connection = node.connect()
    body = json.dumps({"image": name}).encode()
    connection.sendall(raw_request("POST", "/v1/pulls", body, **{"Content-Type": "application/json"}))
    return connection


def creating(client):
    return [info.id for info in client.list() if info.state == "creating"]


def test_a_burst_pulls_its_base_once_and_holds_up_no_other_start(client, proxy, unique):
    image = new_base()
    name = proxy.push(unique, image)
    proxy.hold(image.layers[1])
    with ThreadPoolExecutor(41) as threads:
        starts = [threads.submit(start, client, name + ":latest" * (n % 2)) for n in range(40)]
        pull = threads.submit(client.images.pull, name)
        try:
            eventually(lambda: len(creating(client)) == 40 and proxy.waiting)
            assert sh(start(client, BUSYBOX, timeout=30), "echo warm") == "warm\n"
        finally:
            proxy.release.set()
    assert {tuple(each.result().info().image_digests) for each in starts} == {(pull.result().digest,)}
    assert len(proxy.gets("/manifests/")) == len(proxy.gets(image.layers[1].digest)) == 1
    proxy.calls.clear()
    assert sh(start(client, name), "wc -c < /data") == "100\n"
    assert not proxy.calls


def test_a_creation_that_gives_up_leaves_the_pull_going(client, proxy, unique):
    image = new_base()
    name = proxy.push(unique, image)
    proxy.hold(image.layers[1])
    with fails("deadline_exceeded", fault="platform"):
        start(client, name, timeout=0.2, key=unique)
    eventually(lambda: proxy.waiting and not creating(client))
    with ThreadPoolExecutor() as threads:
        stopped = threads.submit(start, client, name)
        with within(5):
            client.attach(eventually(lambda: creating(client))[0]).stop()
        assert stopped.exception().code == "sandbox_stopped"
    proxy.release.set()
    assert sh(start(client, name, key=unique), "echo on") == "on\n"
    assert len(proxy.gets(image.layers[1].digest)) == 1


def test_a_pull_ends_when_its_last_caller_leaves(node, client, proxy, unique):
    image = new_image()
    name = proxy.push(unique, image)
    proxy.hold(image.layers[0])
    with ask_for(node, name) as second:
        with ask_for(node, name) as first:
            assert first.recv(1)
            assert second.recv(1)
            eventually(lambda: proxy.waiting)
        second.recv(1 << 16)
        assert proxy.waiting
    eventually(lambda: not proxy.waiting)
    assert len(proxy.gets(image.layers[0].digest)) == 1
    proxy.release.set()
    client.images.pull(name)


def test_a_caller_is_not_denied_for_anothers_login(client, proxy, unique):
    name = proxy.push(f"private/{unique}", new_image())
    proxy.misbehave = lambda call: call.await_release()
    with ThreadPoolExecutor() as threads:
        without = threads.submit(client.images.pull, name)
        eventually(lambda: proxy.waiting)
        login = {proxy.host: RegistryCredentials(USER, PASSWORD)}
        with_login = threads.submit(client.images.pull, name, credentials=login)
        start(client, BUSYBOX)  # Time for it to arrive.
        proxy.release.set()
    assert without.exception().code == "registry_denied"
    assert with_login.result().name == f"{name}:latest"


def test_a_long_list_waits_its_turn_and_creations_do_not_wait_behind_it(client, proxy, new_proxy, unique):
    name = proxy.push(unique, new_image())
    base = new_proxy().push(f"{unique}/base", new_image())
    proxy.misbehave = lambda call: call.await_release()
    with ThreadPoolExecutor() as threads:
        pulls = threads.submit(client.images.pull_many, [name, *(f"{name}:{n}" for n in range(19))], jobs=20)
        try:
            eventually(lambda: len(proxy.waiting) == 8)
            start(client, base, timeout=30)
            assert len(proxy.waiting) == 8
        finally:
            proxy.release.set()
    first, *rest = pulls.result().values()
    assert first.name == f"{name}:latest"
    assert [error.code for error in rest] == ["image_not_found"] * 19


def test_a_burst_with_a_slip_in_its_name_asks_the_registry_once_for_a_while(client, proxy, unique):
    name = f"{proxy.host}/{unique}"
    for _ in range(10):
        with fails("image_not_found", naming=unique):
            start(client, name, key=unique)
    assert len(proxy.gets("/manifests/")) <= 2
    assert not creating(client)
    client.images.pull(proxy.push(unique, new_image()))
    start(client, name, key=unique)


@pytest.mark.parametrize("role", ["workspace", "toolkits"])
def test_only_a_base_is_pulled_and_only_if_all_else_is_there(client, proxy, unique, role):
    base, upper = (proxy.push(f"{unique}/{part}", new_image()) for part in ("base", "upper"))
    for image in (BUSYBOX, base):
        with fails("image_not_found", naming=upper):
            client.run_container(
                DSecContainerRunArgs(image, **{role: upper if role == "workspace" else [upper]})
            )
    assert not proxy.calls


def test_short_names_come_from_the_default_registry_and_a_bare_digest_from_nowhere(new_node, proxy, unique):
    image = new_image()
    proxy.push(unique, image)
    with new_node(config=f"images.default_registry = '{proxy.host}'").client() as client:
        with fails("image_not_found"):
            start(client, image.digest)
        assert not proxy.calls
        start(client, f"{unique}@{image.digest}")
        start(client, unique)
        assert [each.name for each in client.images.list()] == [
            f"{unique}:latest",
            f"{unique}@{image.digest}",
        ]
        with fails("image_not_found"):
            start(client, f"{unique}@{digest_of(b'')}")
        with fails("image_not_found", naming="may need `docker login`"):
            start(client, "private/slip")
        with fails("registry_denied"):
            start(client, f"{proxy.host}/private/slip")


def test_a_creations_pull_does_not_replace_what_was_imported_meanwhile(node, client, proxy, unique):
    image = new_image()
    name = proxy.push(unique, image)
    proxy.hold(image.layers[0])
    with ThreadPoolExecutor() as threads:
        started = threads.submit(start, client, name)
        eventually(lambda: proxy.waiting)
        imported = node.import_members(name, *busybox_members())
        proxy.release.set()
    assert started.result().info().image_digests == [imported.digest]


def test_a_node_stops_promptly_whatever_its_pulls_wait_for(new_node, new_proxy, tmp_path, unique):
    stalled, limited, helped = (new_proxy() for _ in range(3))
    image = new_image()
    stalled.hold(image.layers[0])
    limited.misbehave = lambda call: call.answer(429, headers={"Retry-After": 100})
    (tmp_path / "config.json").write_text(json.dumps({"credHelpers": {helped.host: "slow"}}))
    helper = tmp_path / "docker-credential-slow"
    helper.write_text(
        '#!/bin/sh\nPATH=/usr/bin:/bin\ntouch "$0.ran"\nwhile kill -0 $PPID; do sleep 0.1; done'
    )
    helper.chmod(0o755)
    node = new_node(env={"DOCKER_CONFIG": str(tmp_path), "PATH": str(tmp_path)})
    with node.client() as client, fails("deadline_exceeded", fault="platform"):
        start(client, stalled.push(unique, image), timeout=0.1)
    with ask_for(node, f"{limited.host}/some"), ask_for(node, f"{helped.host}/some"):
        eventually(lambda: stalled.waiting and limited.calls and helper.with_suffix(".ran").exists())
        with within(5):
            node.terminate()


def test_nodes_on_one_store_download_a_layer_once(directory_store, proxy, unique):
    base = tar_of(*busybox_members())
    images = [image_of(base, new_layer(size)) for size in (1, 2)]
    names = [proxy.push(f"{unique}:{n}", image) for n, image in enumerate(images)]
    with directory_store.node().client() as one, directory_store.node().client() as other:
        one.images.pull(names[0])
        assert [sh(start(other, name), "wc -c < /data") for name in names] == ["1\n", "2\n"]
    assert len(proxy.gets("/manifests/")) == 2
    assert len(proxy.gets(images[0].layers[0].digest)) == 1
