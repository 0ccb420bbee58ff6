"""Registries, mirrors and networks that misbehave."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from oci_images import image_of
from pulling import new_image, new_layer
from support import SLOWDOWN, eventually, fails, free_port, within


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def test_a_download_goes_on_from_where_it_broke(client, proxy, unique):
    image = new_image(350_000)
    proxy.misbehave = lambda call: call.is_for(image.layers[0]) and call.cut(100_000)
    client.images.pull(proxy.push(unique, image))
    ranges = [call.headers["Range"] for call in proxy.gets(image.layers[0].digest)]
    assert ranges == [None, "bytes=100000-", "bytes=200000-", "bytes=300000-"]


def test_it_does_so_where_the_server_ignores_ranges(client, proxy, unique):
    image = new_image(350_000)
    cuts = iter([100_000, 50_000, 0, 250_000, 400_000])
    proxy.misbehave = lambda call: call.is_for(image.layers[0]) and call.cut(next(cuts), without=["Range"])
    client.images.pull(proxy.push(unique, image))
    assert next(cuts, None) is None


def test_each_kind_of_request_is_tried_again(client, proxy, unique):
    faults = {}

    def fail_twice(call):
        turn = next(faults.setdefault(call.path, itertools.count()))
        return (turn == 0 and call.answer(503)) or (turn == 1 and call.hang_up())

    proxy.misbehave = fail_twice
    client.images.pull(proxy.push(unique, new_image()))
    assert len(faults) == 3


def test_a_silent_connection_is_replaced(new_node, proxy, unique):
    image = new_image()
    turns = itertools.count()
    proxy.misbehave = lambda call: call.is_for(image.layers[0]) and next(turns) == 0 and call.await_release()
    with new_node(config=f"images.patience = {3 * SLOWDOWN}").client() as client:
        client.images.pull(proxy.push(unique, image))
    assert next(turns) > 1


def test_tries_come_to_an_end(new_node, new_proxy):
    faults = {
        "answered 502": lambda call: call.answer(502),
        "redirects more than 10 times": lambda call: call.answer(302, headers={"Location": call.path}),
        "no valid URL": lambda call: call.answer(302, headers={"Location": "file:///etc/passwd"}),
        "a web page": lambda call: call.answer(200, b"<p>Sign in", {"Content-Type": "text/html"}),
    }
    proxies = {naming: new_proxy() for naming in faults}
    for naming, proxy in proxies.items():
        proxy.misbehave = faults[naming]
    with new_node(config=f"images.patience = {2 * SLOWDOWN}").client() as client, within(10):
        errors = client.images.pull_many(f"{proxy.host}/some" for proxy in proxies.values())
    for (naming, proxy), error in zip(proxies.items(), errors.values(), strict=True):
        assert (error.code, error.retryable) == ("registry_unavailable", True)
        assert naming in error.message
        assert len(proxy.calls) < 200


def test_a_registry_that_is_not_there_is_not_waited_for(client):
    host = f"127.0.0.1:{free_port()}"
    with within(15), fails("registry_unavailable", naming=host, fault="platform"):
        client.images.pull(f"{host}/some")


def test_a_rate_limit_holds_back_every_pull_from_that_registry(client, proxy, unique):
    first, second = (proxy.push(f"{unique}/{n}", new_image()) for n in range(2))
    limit = {"Retry-After": 2, "Connection": "close"}

    def limit_once(call):
        if len(proxy.calls) > 1:
            return False
        call.answer(429, headers=limit)
        call.connection.recv(1)  # The node has taken note, or is about to.
        proxy.release.set()
        return True

    proxy.misbehave = limit_once
    with ThreadPoolExecutor() as threads:
        pull = threads.submit(client.images.pull, first)
        eventually(proxy.release.is_set)
        client.images.pull(second)
        pull.result()
    assert proxy.calls[1].at - proxy.calls[0].at >= 2


def test_a_limit_of_hours_is_reported_at_once(client, proxy):
    body = b'{"errors": [{"code": "TOOMANYREQUESTS", "message": "pull limit reached"}]}'
    proxy.misbehave = lambda call: call.answer(429, body, {"Retry-After": 21600})
    with within(10), fails("registry_unavailable", naming="'pull limit reached'", fault="platform") as caught:
        client.images.pull(f"{proxy.host}/one")
    assert "21600 s" in caught.value.message
    with fails("registry_unavailable", naming="rate limit", fault="platform"):
        client.images.pull(f"{proxy.host}/two")
    assert len(proxy.calls) == 1


@pytest.mark.parametrize("part", ["manifest", "pinned manifest", "config", "gzip", "zstd", "plain"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: flipped(data, len(data) // 2), lambda data: data[:-9], lambda data: data + b" "],
    ids=["flipped", "shorter", "longer"],
)
def test_damaged_bytes_never_make_an_image(client, proxy, unique, part, damage):
    image = new_image(300_000, compression=part if part in ("gzip", "zstd") else "")
    name = proxy.push(unique, image) + (f"@{image.digest}" if part == "pinned manifest" else "")
    target = "/manifests/" if "manifest" in part else image.children[part != "config"].digest

    def corrupt(call):
        status, body, headers = call.fetch(without=["Range"])
        if status == 200 and target in call.path:
            body = damage(body)
            if part == "pinned manifest":
                del headers["Docker-Content-Digest"]
        return call.answer(status, body, headers | {"Content-Length": len(body)})

    proxy.misbehave = corrupt
    with fails("digest_mismatch", fault="platform"):
        client.images.pull(name)
    with fails("image_not_found"):
        client.images.inspect(name)


def test_a_pull_that_a_crash_ended_keeps_its_finished_layers(new_node, proxy, unique):
    image = image_of(new_layer(), new_layer())
    name = proxy.push(unique, image)
    proxy.hold(image.layers[1])
    node, reports = new_node(), []
    with node.client(reconnect_timeout=0) as client, ThreadPoolExecutor() as threads:
        pull = threads.submit(client.images.pull, name, on_progress=reports.append)
        eventually(lambda: reports and reports[-1].layers_done == 1 and proxy.waiting)
        node.kill()
        assert pull.exception().code == "unavailable"
    proxy.release.set()
    with node.start().client() as client:
        assert client.images.list() == []
        client.images.pull(name)
    assert [len(proxy.gets(layer.digest)) for layer in image.layers] == [1, 2]


def test_mirrors_are_tried_in_order_and_the_registry_last(new_node, registry, new_proxy, unique):
    lacking, corrupt, good, origin = (new_proxy() for _ in range(4))
    mirrors = [f"127.0.0.1:{free_port()}", f"{lacking.host}/cache", corrupt.host, good.url]
    config = f"[images]\ndefault_registry = '{origin.host}'\nmirrors.'{origin.host}' = {mirrors}"
    image = new_image()
    registry.push(unique, image)
    corrupt.misbehave = lambda call: (
        call.is_for(image.layers[0]) and call.answer(200, flipped(image.layers[0].data, 30))
    )
    with new_node(config=config).client() as client:
        assert client.images.pull(unique).name == f"{unique}:latest"
        assert lacking.gets(f"/v2/cache/{unique}/manifests/latest")
        assert [call.path for call in good.gets("")] == [f"/v2/{unique}/blobs/{image.layers[0].digest}"]
        assert not origin.calls

        corrupt.misbehave = good.misbehave = lambda call: call.answer(503)
        registry.push(f"{unique}:2", new_image())
        client.images.pull(f"{unique}:2")
        with fails("image_not_found", naming=f"mirror: {good.host} answered 503"):
            client.images.pull(f"{unique}:3")


def test_loopback_is_reached_past_the_nodes_http_proxy(new_node, registry, unique):
    with new_node(env={"no_proxy": "", "NO_PROXY": ""}).client() as client:
        assert client.images.pull(registry.push(unique, new_image())).layers
