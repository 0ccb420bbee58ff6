"""Importing what `docker save` writes, and OCI layouts."""

import gzip
import json
import subprocess

import pytest

from oci_images import ARCHITECTURE, blobs_of, image_of, index_of, json_member, layout, tagged
from pulling import new_layer, read_from, skopeo_copy
from support import fails
from tars import member, symlink, tar_of


def saying(text):
    return image_of(tar_of(member("says", text.encode())), compression="", Env=["A=b"])


def docker_25(images):
    """`images` maps tags to images."""
    entries = [
        {
            "Config": blobs_of(image.children[0])[0][0].name,
            "RepoTags": [tag],
            "Layers": [info.name for info, _ in blobs_of(*image.layers)],
        }
        for tag, image in images.items()
    ]
    return [
        *layout(*((image, tagged(tag.split(":")[1])) for tag, image in images.items())),
        json_member("manifest.json", entries),
    ]


@pytest.fixture
def import_(client, tmp_path):
    def import_(members, name, **options):
        (tmp_path / "archive").write_bytes(tar_of(*members))
        return client.images.import_(tmp_path / "archive", name, **options)

    return import_


@pytest.mark.parametrize(
    "form", ["docker-archive", "docker-archive, gzip", "dir", "oci", "oci-archive", "oci-archive, zstd"]
)
def test_what_skopeo_writes_gives_the_image_that_a_pull_gives(client, registry, tmp_path, unique, form):
    transport, _, compressor = form.partition(", ")
    second = tar_of(member(".wh.data"), member("says", unique.encode()))
    name = registry.push(unique, image_of(new_layer(), second, User="7", Cmd=["c"]))
    path = tmp_path / "image"
    skopeo_copy(f"docker://{name}", f"{transport}:{path}" + ("" if transport == "dir" else ":other-name"))
    if compressor:
        path.write_bytes(subprocess.check_output([compressor, "-c", path]))
    imported = client.images.import_(path, unique)
    assert read_from(client, unique, "/says") == unique.encode()
    assert (imported.name, imported.digest) == (f"{unique}:latest", client.images.pull(name).digest)
    assert imported.defaults.cmd == ["c"]


def test_of_all_the_platforms_that_skopeo_copied_the_nodes_is_taken(client, registry, tmp_path, unique):
    images = {"linux/s390x": saying("other"), f"linux/{ARCHITECTURE}": saying("own")}
    skopeo_copy(f"docker://{registry.push(unique, index_of(images))}", f"dir:{tmp_path}/copy", "--all")
    client.images.import_(tmp_path / "copy", unique)
    assert read_from(client, unique, "/says") == b"own"


def test_an_old_archive_links_the_layers_that_come_twice(client, import_, unique):
    first, second = tar_of(member("says", b"first")), tar_of(member("says", b"second"))
    config = image_of(first, second, first).children[0]
    entry = {
        "Config": f"{config.digest[7:]}.json",
        "RepoTags": None,
        "Layers": [f"{name}/layer.tar" for name in "abc"],
    }
    members = [
        symlink("a/layer.tar", "../c/layer.tar"),
        member("b/layer.tar", gzip.compress(second)),
        member("c/layer.tar", first),
        member(entry["Config"], config.data),
        member("manifest.json", b"\xef\xbb\xbf" + json.dumps([entry]).encode() + b"\r\n"),
    ]
    assert import_(members, unique).origin == config.digest
    assert read_from(client, unique, "/says") == b"first"


def test_of_several_saved_images_the_name_picks_one(client, import_, unique):
    members = docker_25({f"{unique}:1": saying("1"), f"docker.io/library/{unique}:2": saying("2")})
    for name in (f"{unique}:1", f"{unique}:2", f"docker.io/library/{unique}:1"):
        import_(members, name)
        assert read_from(client, name, "/says").decode() == name[-1]
    with fails("invalid_argument", naming=f"'{unique}:1', 'docker.io/library/{unique}:2'"):
        import_(members, unique)


def test_of_a_layouts_images_the_tag_and_the_platform_pick_one(client, import_, unique):
    platforms = {"linux/s390x": saying("no"), f"linux/{ARCHITECTURE}": saying("nested")}
    members = layout((saying("lone"), tagged("lone")), (index_of(platforms), tagged("nested")))
    for tag in ("lone", "nested"):
        import_(members, f"{unique}:{tag}")
        assert read_from(client, f"{unique}:{tag}", "/says") == tag.encode()
    with fails("invalid_argument", naming="'lone', 'nested'"):
        import_(members, unique)
    import_(
        layout(
            *(
                (image, {"platform": {"os": "linux", "architecture": name[6:]}})
                for name, image in platforms.items()
            )
        ),
        unique,
    )
    assert read_from(client, unique, "/says") == b"nested"


@pytest.mark.parametrize(
    "contents",
    [b'{"name": "An app", "icons": []}', b"[]", b'[{"Config": 1}]', b"not JSON", b"[" * 100_000],
    ids=["object", "empty", "other list", "text", "deep"],
)
def test_a_project_with_files_of_those_names_is_a_plain_tree(client, import_, unique, contents):
    import_(
        [member(name, contents) for name in ("manifest.json", "index.json", "oci-layout", "repositories")],
        unique,
    )
    assert read_from(client, unique, "/manifest.json") == contents


@pytest.mark.parametrize(
    ("options", "path"), [({"at": "/a"}, "/a/oci-layout"), ({"owner": "0"}, "/oci-layout")]
)
def test_with_a_place_or_an_owner_an_archive_is_a_plain_tree(client, import_, unique, options, path):
    import_(docker_25({"a:b": saying("")}), unique, **options)
    assert b"imageLayoutVersion" in read_from(client, unique, path)


@pytest.mark.parametrize(
    "pack",
    [lambda image: docker_25({"a:b": image}), lambda image: layout((image, {}))],
    ids=["saved", "layout"],
)
@pytest.mark.parametrize("part", [0, 1], ids=["config", "layer"])
def test_a_part_that_is_missing_or_changed_is_the_callers_fault(client, import_, unique, pack, part):
    image = saying(f"text of {unique}")
    members, data = pack(image), image.children[part].data
    with fails("invalid_archive", naming=f"lacks 'blobs/sha256/{image.children[part].digest[7:30]}"):
        import_([each for each in members if each[1] != data], unique)
    changed = data.replace(b"text", b"TEXT").replace(b"A=b", b"A=c")
    with fails("digest_mismatch"):
        import_([(info, changed if own == data else own) for info, own in members], unique)
    with fails("image_not_found"):
        client.images.inspect(unique)


def test_an_archive_with_no_manifest_is_not_taken_for_a_tree(import_, unique):
    with fails("invalid_archive", naming="before Docker 1.10"):
        import_(
            [json_member("repositories", {"a": {"b": "id"}}), member("id/layer.tar", new_layer())], unique
        )
