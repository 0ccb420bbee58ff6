"""`client.images`: pulling, and collecting garbage."""

import asyncio
import threading
from contextlib import closing

import pytest

from cutting_proxy import CuttingProxy
from libdsec import Collected, DSecSyncClient, ImageDefaults, PullProgress, RegistryCredentials
from oci_images import image_of
from pulling import new_image, new_layer, start
from registry import IDENTITY_TOKEN, PASSWORD, USER
from stand_in import SANDBOX, StandIn, answer
from support import BUSYBOX, eventually, fails, within


def test_a_pull_tells_its_progress_and_gives_the_image(client, registry, unique):
    name = registry.push(f"{unique}:v1", top := new_image(Cmd=["a"]))
    told = []
    image = client.images.pull(name, on_progress=told.append)
    assert (image.name, image.origin, image.defaults.cmd) == (name, top.digest, ["a"])
    size = len(top.layers[0].data)
    assert told[-1] == PullProgress(name, size, size, 1, 1)
    assert client.images.pull(name) == client.images.inspect(name) == image


@pytest.mark.parametrize(
    "login",
    [RegistryCredentials(USER, PASSWORD), RegistryCredentials(identity_token=IDENTITY_TOKEN)],
    ids=["password", "token"],
)
def test_credentials_go_to_their_own_registry(client, registry, unique, login):
    name = registry.push(f"private/{unique}", top := new_image())
    with fails("registry_denied"):
        client.images.pull(name, credentials={"127.0.0.1:1": login})
    assert client.images.pull(name, credentials={registry.host: login}).origin == top.digest
    assert (login.password or login.identity_token) not in repr(login)


async def test_each_of_many_gets_its_image_or_its_error(async_client, registry, unique):
    names = [registry.push(f"{unique}:{n}", new_image()) for n in range(5)]
    absent = f"{registry.host}/{unique}:absent"
    outcomes = await async_client.images.pull_many(iter(["Bad", *names, absent, names[0]]), jobs=3)
    assert list(outcomes) == ["Bad", *names, absent]
    assert [outcomes[name].name for name in names] == names
    assert (outcomes["Bad"].code, outcomes[absent].code) == ("invalid_argument", "image_not_found")


def test_what_a_callback_raises_ends_the_call(client, registry, unique):
    def fail(_):
        raise ConnectionResetError("mine")

    names = [registry.push(f"{unique}:{n}", new_image()) for n in range(3)]
    with pytest.raises(ConnectionResetError, match="mine"):
        client.images.pull(names[0], on_progress=fail)
    with fails("invalid_argument", naming="callback"):
        client.images.pull_many(names[1:], on_progress=lambda _: client.list())


def test_wrong_arguments_are_named_without_their_secrets(client):
    name = "127.0.0.1:1/a"
    for naming, call in [
        ("names", lambda: client.images.pull_many(name)),
        ("jobs", lambda: client.images.pull_many([name], jobs=0)),
        ("image", lambda: client.images.pull(None)),
        ("on_progress", lambda: client.images.pull(name, on_progress=asyncio.sleep)),
        ("credentials", lambda: client.images.pull(name, credentials=("ann", "hunter2"))),
        (
            "credentials",
            lambda: client.images.pull(name, credentials={"h": RegistryCredentials("a", ["hunter2"])}),
        ),
        ("credentials", lambda: client.images.pull(name, credentials={"a:hunter2@h": RegistryCredentials()})),
    ]:
        with fails("invalid_argument", naming=naming) as refusal:
            call()
        assert "hunter2" not in refusal.value.message


def test_a_pull_rides_out_a_restart_and_many_wait_only_once(new_node, proxy, unique, threads):
    node, name = new_node(), proxy.push(unique, top := new_image())
    proxy.hold(top.layers[0])
    with node.client() as client, node.client(reconnect_timeout=1) as impatient:
        pulling = threads.submit(client.images.pull, name)
        eventually(lambda: proxy.waiting)
        impatient.list()
        node.kill()
        with within(10):
            outcomes = impatient.images.pull_many(f"{name}:{n}" for n in range(200))
        assert [error.code for error in outcomes.values()] == ["unavailable"] * 200
        node.start()
        proxy.release.set()
        assert pulling.result().origin == top.digest


def test_gc_takes_what_an_abandoned_pull_left(own_node, proxy, unique):
    def give_up(progress):
        if progress.layers_done:
            raise TimeoutError

    name = proxy.push(unique, top := image_of(new_layer(50_000), new_layer()))
    proxy.hold(top.layers[1])
    with own_node.client() as client:
        assert client.images.gc() == Collected(0, 0)
        with pytest.raises(TimeoutError):
            client.images.pull(name, on_progress=give_up)
        eventually(lambda: client.images.gc(dry_run=True).bytes >= 50_000)
        assert client.images.gc(dry_run=True) == client.images.gc()
        assert client.images.gc() == Collected(0, 0)
        assert client.images.cache().stored_bytes == 0


def test_calls_that_wait_for_the_store_hold_up_no_sandbox(s3_store, threads):
    with closing(CuttingProxy(("127.0.0.1", s3_store.server.port))) as proxy:
        node = s3_store.node(settings={"endpoint": f"http://127.0.0.1:{proxy.port}"})
        node.import_busybox()
        with node.client() as client:
            box, is_back = start(client, BUSYBOX), threading.Event()
            proxy.allowance = lambda data, _: len(data) * is_back.wait()
            try:
                calls = [threads.submit(client.images.inspect, f"absent-{n}") for n in range(5)]
                calls += [threads.submit(client.images.remove, f"absent-{n}") for n in range(9)]
                calls += [threads.submit(client.images.list), threads.submit(client.images.gc)]
                eventually(lambda: proxy.accepted >= 8)
                assert [info.id for info in client.list()] == [box.id]
                assert box.stop().state == "stopped"
                assert not any(call.done() for call in calls)
            finally:
                is_back.set()
            assert [call.exception().code for call in calls[:-2]] == ["image_not_found"] * 14
            assert [call.exception() for call in calls[-2:]] == [None, None]


def test_an_older_node_lacks_the_new_fields():
    layer = {"digest": "d", "metadata_bytes": 1, "data_bytes": 2, "inodes": 3}
    image = {"name": "n", "digest": "d", "created_at": 1, "size_bytes": 3, "layers": [layer]}
    sandbox = {key: value for key, value in SANDBOX.items() if key not in ("entrypoint", "cmd")}
    with closing(StandIn().start()) as server, DSecSyncClient(server.endpoint) as client:
        server.handle = lambda call: answer({"images": [image], "sandboxes": [sandbox]})
        (found,), (info,) = client.images.list(), client.list()
    assert (found.defaults, found.origin, found.layers[0].source, info.cmd) == (
        ImageDefaults(),
        None,
        None,
        [],
    )
