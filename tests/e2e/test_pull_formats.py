"""The kinds of image that registries hold."""

import json
import random

import pytest

from oci_images import ARCHITECTURE, OCI_LAYER, OCI_MANIFEST, Blob, digest_of, image_of, index_of, manifest_of
from pulling import new_image, new_layer, read_from, skopeo_copy, start
from support import MIB, fails
from tars import member, tar_of

HOST = f"linux/{ARCHITECTURE}"


def saying(text, **options):
    return image_of(tar_of(member("says", text.encode())), **options)


def serve(proxy, document, media_type=OCI_MANIFEST):
    """A manifest that the real registry would not take."""
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    proxy.misbehave = lambda call: (
        call.path.endswith("/odd") and call.answer(200, body, {"Content-Type": media_type})
    )
    return f"{proxy.host}/some:odd"


@pytest.mark.parametrize("compression", ["gzip", "zstd", ""])
def test_a_pulled_image_has_its_files_and_defaults_under_the_name_as_typed(
    client, registry, unique, compression
):
    data = random.randbytes(MIB)
    settings = {"Env": ["A=é"], "User": "7:8", "WorkingDir": "/w", "Entrypoint": ["e", "-x"], "Cmd": ["c"]}
    name = registry.push(unique, image_of(tar_of(member("data", data)), compression=compression, **settings))
    assert client.images.pull(name).name == f"{name}:latest"
    assert read_from(client, name, "/data") == data
    image = client.images.inspect(name).defaults
    assert (image.env, image.user, image.workdir, image.entrypoint, image.cmd) == (
        ["A=é"],
        "7:8",
        "/w",
        ["e", "-x"],
        ["c"],
    )


def test_dockers_own_manifests_and_lists_give_the_same_image(client, registry, proxy, unique):
    name = registry.push(
        unique, index_of({"linux/s390x": saying("no", architecture="s390x"), HOST: new_image()})
    )
    skopeo_copy(f"docker://{name}", f"docker://{name}:v2", "--all", "--format=v2s2")
    types = set()
    proxy.misbehave = lambda call: types.add(call.fetch()[2]["Content-Type"])
    assert client.images.pull(f"{proxy.host}/{unique}:v2").digest == client.images.pull(name).digest
    assert {
        f"application/vnd.docker.distribution.manifest.{kind}+json" for kind in ("v2", "list.v2")
    } <= types


def test_an_index_gives_the_hosts_platform_or_the_nearest_to_that_asked_for(client, registry, unique):
    platforms = [
        "unknown/unknown",
        f"windows/{ARCHITECTURE}",
        f"{HOST}/v9",
        HOST,
        "linux/arm/v5",
        "linux/arm/v6",
        "linux/arm/v8",
    ]
    index = index_of({platform: saying(platform) for platform in platforms})
    name = registry.push(unique, index)
    for asked, given in [
        (None, HOST),
        ("linux/arm/v7", "linux/arm/v6"),
        ("Linux/ARM/v5", "linux/arm/v5"),
        (None, HOST),
    ]:
        client.images.pull(name, platform=asked)
        assert read_from(client, name, "/says").decode() == given
    with fails("image_not_found", naming="no image for linux/riscv64, only for 'windows/") as caught:
        client.images.pull(name, platform="riscv64")
    assert "'linux/arm/v6'" in caught.value.message
    assert "unknown" not in caught.value.message
    with fails("invalid_argument", naming=f"pull {index.children[5].digest}"):
        client.images.pull(f"{name}@{index.digest}", platform="linux/arm/v6")
    with fails("invalid_argument", naming="a platform is like"):
        client.images.pull(name, platform="linux//")


def test_a_lone_image_is_held_only_to_a_platform_that_was_asked_for(client, registry, unique):
    name = registry.push(unique, new_image(architecture="s390x"))
    with fails("image_not_found", naming="only for 'linux/s390x'"):
        client.images.pull(name, platform=HOST)
    assert client.images.pull(name).digest == client.images.pull(name, platform="linux/s390x").digest


def test_a_digest_pins_what_is_pulled(client, proxy, unique):
    old = index_of({HOST: saying("old")})
    name = proxy.push(unique, old)
    proxy.push(unique, saying("new"))
    pinned = f"{name}@{old.digest}"
    assert client.images.pull(f"{name}:remark@{old.digest}").name == pinned
    proxy.calls.clear()
    assert client.images.pull(pinned).name == pinned
    assert (
        read_from(client, pinned, "/says")
        == read_from(client, f"{name}:remark@{old.digest}", "/says")
        == b"old"
    )
    assert not proxy.calls


def test_only_what_is_new_is_downloaded(client, proxy, unique):
    shared = new_layer(MIB)
    name = proxy.push(unique, image_of(shared, new_layer()))
    first = client.images.pull(name)
    proxy.calls.clear()
    assert client.images.pull(name) == first
    assert {call.method for call in proxy.calls} == {"HEAD"}

    # A layer is known by its tar, however that is compressed.
    moved = image_of(shared, new_layer(), compression="zstd")
    proxy.push(unique, moved)
    reports = []
    assert client.images.pull(name, on_progress=reports.append).digest != first.digest
    assert [len(proxy.gets(layer.digest)) for layer in moved.layers] == [0, 1]
    last = reports[-1]
    assert last.bytes_done == last.bytes_total == sum(len(layer.data) for layer in moved.layers)
    assert last.layers_done == last.layers_total == 2


def test_layers_with_no_end_marker_or_no_bytes_and_images_with_none(client, registry, unique):
    unended = tar_of(member("says", b"cut"))[: 512 + 3]
    name = registry.push(unique, image_of(unended, b"", bytes(1024), bytes(1024)))
    client.images.pull(name)
    assert read_from(client, name, "/says") == b"cut"
    client.images.pull(registry.push(unique, image_of()))
    with start(client, name) as sandbox, fails("file_error"):
        sandbox.read_file("/says")


def with_layer_type(media_type):
    return lambda document: document["layers"][0].update(mediaType=media_type)


@pytest.mark.parametrize(
    ("edit", "code", "naming"),
    [
        (lambda document: document.update(schemaVersion=1), "invalid_image", "schema 1"),
        (
            with_layer_type("application/vnd.docker.image.rootfs.foreign.diff.tar.gzip"),
            "invalid_image",
            "foreign layer",
        ),
        (with_layer_type(f"{OCI_LAYER}+gzip+encrypted"), "invalid_image", "encrypted"),
        (with_layer_type("application/vnd.in-toto+json"), "invalid_image", "no container image"),
        (
            lambda document: document["config"].update(mediaType="application/vnd.cncf.helm.config.v1+json"),
            "invalid_image",
            "helm",
        ),
        (
            lambda document: document["config"].update(digest="sha256:../../x"),
            "invalid_image",
            "64 hex digits",
        ),
        (lambda document: document["config"].update(size=-1), "invalid_image", "config, size must be"),
        (lambda document: document["config"].update(size=1 << 40), "limit_exceeded", "16 MiB"),
        (lambda document: document.update(layers="none"), "invalid_image", "layers must be a list"),
        (lambda document: document.update(padding=" " * 4 * MIB), "limit_exceeded", "4 MiB"),
    ],
)
def test_a_manifest_of_no_usable_image_is_refused_for_its_reason(client, proxy, edit, code, naming):
    with fails(code, naming=naming):
        client.images.pull(serve(proxy, saying("").edited(edit).data))


def with_config(edit):
    config, *layers = new_image().children
    return manifest_of(config.edited(edit), layers)


@pytest.mark.parametrize(
    ("image", "code", "naming"),
    [
        (
            with_config(lambda config: config.update(os="windows")),
            "invalid_image",
            "'windows', not for Linux",
        ),
        (
            with_config(lambda config: config.pop("rootfs")),
            "invalid_image",
            "lists 1 layers, and its config 0",
        ),
        (new_image(Env={"A": "b"}), "invalid_image", "Env must be a list"),
        (image_of(b"no tar" * 200), "invalid_image", "layer 1"),
        (image_of(new_layer(), tar_of(member("../t"))), "invalid_image", "'../t'"),
        (new_image(diff_ids=[digest_of(b"another")]), "digest_mismatch", "the image's config says"),
        (manifest_of(Blob("application/octet-stream", b"{"), []), "invalid_image", "config is no JSON"),
    ],
)
def test_a_broken_image_is_refused_and_gets_no_name(client, registry, unique, image, code, naming):
    name = registry.push(unique, image)
    with fails(code, naming=naming):
        client.images.pull(name)
    with fails("image_not_found"):
        client.images.inspect(name)


def test_what_the_registry_lacks_or_no_registry_is_named_for(client, registry):
    with fails("image_not_found", naming="manifest unknown"):
        client.images.pull(f"{registry.host}/absent")
    with fails("invalid_argument", naming="default_registry"):
        client.images.pull("short")
    with fails("invalid_argument", naming="NAME@DIGEST"):
        client.images.pull(digest_of(b""))
