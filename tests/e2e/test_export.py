"""Images on their way out: archives, layouts and pushes, judged by other tools."""

import json
import shutil
import subprocess

import pytest

from libdsec import DSecContainerRunArgs, RegistryCredentials
from pulling import skopeo_copy, tool
from registry import PASSWORD, USER, Registry
from support import BUSYBOX, DEBIAN, fails, sh
from tars import member
from trees import change_at_random, tree_of


@pytest.fixture
def built(build, create):
    """An image with a config, deletions, a replaced directory and a hard link."""
    build("""
        RUN mkdir -p /t/replaced /t/kept; touch /t/replaced/old /t/gone; head -c 9000000 /dev/urandom >/t/big
        RUN cd /t && rm -r replaced gone && mkdir replaced && echo new >replaced/new && ln replaced/new same
        ENV GREETING=hello
        LABEL made=here
        WORKDIR /t
        USER 12:34
        CMD echo $GREETING $(id -u) $(find . | sort) $(stat -c %h same)
    """)
    return build.name


SHOWN = "hello 12 . ./big ./kept ./replaced ./replaced/new ./same 2\n"


def test_an_archive_runs_under_runc(client, built, tmp_path):
    if not shutil.which("runc") or not shutil.which("buildah"):
        pytest.skip("runc or buildah is missing: run scripts/setup --tests")
    client.images.export(built, tmp_path / "image.tar")
    config = json.loads(tool("skopeo", "inspect", "--config", f"oci-archive:{tmp_path}/image.tar"))["config"]
    assert (config["User"], config["Labels"]) == ("12:34", {"made": "here"})
    script = """
        b() { buildah --root "$PWD/root" --runroot "$PWD/run" --storage-driver overlay "$@"; }
        ln -s "$(b mount "$(b from --quiet oci-archive:image.tar)")" link
        mkdir rootfs; mount --bind link/ rootfs
        runc --root "$PWD/state" run --no-new-keyring "dsec-test-$$"
    """
    subprocess.run(["runc", "spec"], cwd=tmp_path, check=True)
    spec = json.loads((tmp_path / "config.json").read_text())
    spec["root"]["readonly"] = False
    spec["process"] |= {"terminal": False, "user": {"uid": 12, "gid": 34}, "cwd": config["WorkingDir"]}
    spec["process"] |= {"args": config["Cmd"], "env": config["Env"]}
    (tmp_path / "config.json").write_text(json.dumps(spec))
    result = subprocess.run(
        ["unshare", "--mount", "bash", "-ec", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.stdout, result.returncode) == (SHOWN, 0), result.stderr


@pytest.fixture(scope="module")
def changed(_shared_node):
    """Random changes to Debian, in two packs."""
    with _shared_node.client() as client:
        name = DEBIAN
        for generation in range(2):
            with client.run_container(DSecContainerRunArgs(name)) as sandbox:
                change_at_random(sandbox, "/t", f"layout {generation}")
                name = sandbox.pack_diff(f"changed:{generation}", env={"A": "1"})
        return name


def test_a_whole_image_comes_back_as_the_same_tree(client, create, changed, tmp_path, unique):
    client.images.export(changed, tmp_path / "image.tar")
    assert client.images.import_(tmp_path / "image.tar", unique).defaults == changed.image.defaults
    tops = ("/t", "/etc", "/var", "/usr/bin")
    assert tree_of(create(unique), *tops) == tree_of(create(changed), *tops)


@pytest.mark.parametrize("way", ["stdout", "layout", "registry", "as docker save"])
def test_it_comes_back_by_every_way(node, client, create, changed, registry, tmp_path, unique, way):
    place, back = tmp_path / "image", unique
    export = ["image", "export", BUSYBOX, "--workspace", changed]
    if way == "registry":
        back = f"{registry.host}/{unique}:v1"
        digest = node.cli(*export, f"docker://{back}", text=True).stdout.strip()
        assert client.images.pull(back).origin == digest
    elif way == "stdout":
        place.write_bytes(node.cli(*export, "-").stdout)
    else:
        assert node.cli(*export, f"oci:{place}" if way == "layout" else place).returncode == 0
    if way == "as docker save":
        skopeo_copy(f"docker-archive:{place}", f"oci:{(place := tmp_path / 'copied')}:x")
    if way != "registry":
        client.images.import_(place, back)
    assert tree_of(create(workspace=back), "/t") == tree_of(create(changed), "/t")


def test_a_stack_leaves_as_one_image(node, client, make_image, tmp_path, unique):
    stack = [
        "--workspace",
        make_image(member("w", b"w"), at="/repo"),
        "--toolkit",
        make_image(member("t", b"t")),
    ]
    assert (
        node.cli("image", "export", BUSYBOX, *stack, "-t", "team/all:v2", f"oci:{tmp_path}/").returncode == 0
    )
    assert json.loads(tool("skopeo", "inspect", f"oci:{tmp_path}:v2"))["Os"] == "linux"
    client.images.import_(tmp_path, unique)
    assert node.cli("run", unique, "cat", "/repo/w", "/t").stdout == b"wt"


@pytest.mark.parametrize("auth", ["token", "basic"])
def test_a_push_takes_a_login_and_sends_no_blob_twice(node, client, built, auth):
    with Registry(auth) as registry:
        name = f"{registry.host}/private/built"
        with fails("registry_denied", naming="push"):
            client.images.push(built, name)
        login = {registry.host: RegistryCredentials(USER, PASSWORD)}
        digest = client.images.push(built, name, credentials=login)
        uploads = registry.home.rglob("_layers/sha256/*/link")
        times = {link: link.stat().st_mtime_ns for link in uploads}
        assert client.images.push(built, f"{name}:again", credentials=login) == digest
        assert times == {link: link.stat().st_mtime_ns for link in times} != {}
        pulled = client.images.pull(f"{name}:again", credentials=login)
    assert pulled.config == {"Labels": {"made": "here"}}
    assert node.cli("run", pulled.name, text=True).stdout == SHOWN


def test_an_image_of_the_store_is_read_from_there(store, tmp_path):
    store.node().import_busybox()
    with store.node().client() as client:
        client.images.export(BUSYBOX, tmp_path / "image.tar")
        client.images.import_(tmp_path / "image.tar", "back")
        assert sh(client.run_container(DSecContainerRunArgs("back")), "echo ran") == "ran\n"
        assert client.images.check(BUSYBOX).passed


def test_a_failure_leaves_what_was_there(node, client, create, tmp_path, unique):
    sandbox = create(BUSYBOX)
    sandbox.write_file("/.wh.odd", "")
    name, file = sandbox.pack_diff(unique), tmp_path / "out"
    file.write_text("before")
    with fails("invalid_image", naming="/.wh.odd"):
        client.images.export(name, file)
    with fails("file_error", naming="missing"):
        client.images.export(BUSYBOX, tmp_path / "missing/out")
    with fails("invalid_argument", naming="REGISTRY/NAME"):
        client.images.push(BUSYBOX, "short:name")
    for image, destination in [
        (name, file),
        (name, f"oci:{tmp_path}/new"),
        (BUSYBOX, f"oci:{tmp_path}"),
        (BUSYBOX, tmp_path),
        (BUSYBOX, tmp_path / "a.tar.gz"),
        (BUSYBOX, f"oci:{tmp_path}/new:tag"),
    ]:
        assert node.cli("image", "export", image, destination).returncode == 125
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "before")
