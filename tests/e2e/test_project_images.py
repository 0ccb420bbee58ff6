"""Whose an image is, and that no digest, cache or login leads to another project's."""

import json
import tarfile
import time
from contextlib import ExitStack

import pytest

from libdsec import DSecFnCallArgs, RegistryCredentials
from oci_images import digest_of, image_of
from pulling import new_layer
from registry import PASSWORD, USER
from support import BUSYBOX, fails, raw_request, sh
from tars import member
from tenants import Tenants, import_into, lending, start


@pytest.fixture(params=["on the node", "in a store"])
def lab(request, new_node, directory_store, registry):
    node = (directory_store.node if request.param == "in a store" else new_node)(config=lending(registry))
    node.import_busybox()
    with Tenants(node, "lab") as tenants:
        tenants.builder, tenants.solver = tenants.add("builder"), tenants.add("solver")
        yield tenants


def read(client, image, path="/f"):
    with start(client, workspace=image) as sandbox:
        return sandbox.read_file(path)


def names(client):
    return [image.name for image in client.images.list()]


def test_no_name_or_digest_reaches_another_projects_image(lab, tmp_path):
    builder, solver = lab.builder, lab.solver
    image = import_into(builder, "tests", member("f", b"answer"))
    shared = import_into(builder, "public", member("f", b"question"))
    builder.images.share("public", "lab/solver")
    lab.admin.images.share("*", "lab")
    start(builder, workspace=image.digest)  # So that the node has it at hand.
    sandbox = start(solver, workdir="/w")
    digests = [image.digest, image.layers[0].digest, f"tests@{image.digest}", f"public@{image.digest}"]
    for reference in [
        prefix + each for prefix in ("", "/::", "lab/builder::") for each in ["tests", *digests]
    ]:
        for use in (
            solver.images.inspect,
            lambda name: start(solver, name),
            lambda name: start(solver, toolkits=[name]),
            lambda name: sandbox.verify("true", tests=name),
            lambda name: solver.run_fncall(DSecFnCallArgs(code="", image=name)),
            lambda name: solver.images.check(BUSYBOX, workspace=name),
            lambda name: solver.images.export(name, tmp_path / "out"),
            lambda name: solver.images.build(
                None, "x", dockerfile_text=f"FROM scratch\nCOPY --from={name} f f"
            ),
        ):
            with fails("image_not_found"):
                use(reference)
    with fails("image_not_found"):
        solver.images.remove(image.digest)
    assert names(solver) == ["/::busybox:latest", "lab/builder::public:latest"]
    assert read(solver, f"lab/builder::{shared.digest}") == b"question"

    import_into(solver, "tests", member("f", b"own"))
    assert (read(solver, "tests"), read(builder, "tests")) == (b"own", b"answer")
    assert read(lab.admin, "lab/builder::tests") == b"answer"


def test_a_share_is_read_only_and_can_be_taken_back(lab):
    builder, solver = lab.builder, lab.solver
    import_into(builder, "task:1", member("f", b"one"))
    with fails("image_not_found"):
        builder.images.share("task", "lab/solver")
    assert builder.images.share("task:1", "lab/nobody").to == "lab/nobody"
    builder.images.share("task:1", "lab/solver")
    name = "lab/builder::task:1"
    below = lab.narrowed(solver, path=solver.projects.create("lab/solver/below").path)
    assert read(below, name) == b"one"
    sandbox = start(solver, workspace=name)
    with fails("image_not_found"):
        solver.images.inspect("task:1")
    for write in (
        lambda: solver.images.remove(name),
        lambda: import_into(solver, name, member("f")),
        lambda: sandbox.pack_diff(name),
        lambda: solver.images.share(name, "/"),
    ):
        with fails("permission_denied"):
            write()
    with fails("image_not_found"):
        solver.images.remove(BUSYBOX)

    builder.images.unshare("task:1", "lab/solver")
    with fails("image_not_found"):
        read(solver, name)
    assert sandbox.fork()[0].read_file("/f") == b"one"

    ann = lab.member(builder, "ann", ["image.*"])
    ann.images.share("*", "lab/solver")
    assert read(solver, name) == b"one"
    builder.projects.withdraw("lab/builder", "ann", ["image.share"])
    assert names(solver) == ["/::busybox:latest"]


def test_a_plain_name_is_the_projects_own_or_else_the_nearest_shared_from_above(lab):
    for owner, text in [("/", b"root"), ("lab", b"lab")]:
        image = import_into(lab.admin, f"{owner}::tool", member("f", text))
        lab.admin.images.share(f"{owner}::tool", "lab")
        assert read(lab.solver, "tool") == read(lab.solver, image.digest) == text
    import_into(lab.solver, "tool", member("f", b"own"))
    assert [read(lab.solver, name) for name in ("tool", "/::tool", "LAB::tool")] == [b"own", b"root", b"lab"]


def test_a_layers_digest_alone_gives_no_layer(lab, registry, unique):
    secret = new_layer()
    pulled = lab.builder.images.pull(registry.push(unique, image_of(secret)))
    assert (pulled.project, pulled.layers[0].source) == ("lab/builder", digest_of(secret))
    forged = image_of(new_layer(), diff_ids=[digest_of(secret)])
    with fails("digest_mismatch"):
        lab.solver.images.pull(registry.push(f"{unique}-forged", forged))
    archive = [
        member("manifest.json", json.dumps([{"Config": "config.json", "Layers": ["layer.tar"]}]).encode()),
        member("config.json", forged.children[0].data),
        member("layer.tar", new_layer()),
    ]
    with fails("digest_mismatch"):
        import_into(lab.solver, "forged", *archive)
    with fails("image_not_found"):
        lab.solver.images.inspect(pulled.origin)
    assert lab.solver.images.pull(pulled.name).digest == pulled.digest


def test_builds_share_no_cache_between_projects(tenants, tmp_path):
    builder, solver = tenants.add("builder"), tenants.add("solver")
    recipe = """FROM busybox
        RUN --mount=type=secret,id=key --mount=type=cache,target=/c \\
            ls /c > /seen; cp /run/secrets/key /c; cp /c/key /"""

    def build(client, key):
        client.images.build(None, "built", dockerfile_text=recipe, secrets={"key": key})
        with start(client, "built") as sandbox:
            return sh(sandbox, "cat /seen /key")

    assert [build(builder, "one"), build(solver, "two"), build(builder, "three")] == ["one", "two", "one"]
    builder.images.export("built", tmp_path / "out")
    with tarfile.open(tmp_path / "out") as archive:
        assert b"::" not in archive.extractfile("index.json").read()


@pytest.mark.parametrize("setting", ["lent_registries", "default_registry", None])
def test_a_project_has_the_nodes_reach_and_logins_only_if_they_are_lent(new_node, registry, unique, setting):
    node = new_node(config=setting and f"[images]\n{setting} = '{registry.host}'")
    (node.home / "docker").mkdir()
    logins = {"auths": {registry.host: {"username": USER, "password": PASSWORD}}}
    (node.home / "docker/config.json").write_text(json.dumps(logins))
    name = registry.push(f"private/{unique}", image_of(new_layer()))
    login = {registry.host: RegistryCredentials(USER, PASSWORD)}
    with Tenants(node, "lab") as tenants:
        tenants.admin.images.pull(name)
        client = tenants.add("a")
        with fails("image_not_found"):
            start(tenants.narrowed(client, rights=["sandbox.*", "image.read"]), name)
        with fails("registry_denied" if setting else "permission_denied"):
            client.images.push(import_into(client, "x", member("f")).name, f"{name}:pushed")
        if setting == "lent_registries":
            assert start(client, name).stat("/data").size == 100
        elif setting:
            with fails("registry_denied", naming="not lent"):
                start(client, name)
            assert client.images.pull(name, credentials=login).name in names(client)
        else:
            with fails("permission_denied", naming="lent_registries"):
                client.images.pull(name, credentials=login)


def test_without_the_right_to_write_a_pull_replaces_and_hides_nothing(lab, registry, unique):
    own, shared = (registry.push(f"{unique}-{kind}", image_of(new_layer())) for kind in ("own", "shared"))
    before = import_into(lab.solver, own, member("f"))
    lab.admin.images.share(import_into(lab.admin, shared, member("f")).name, "lab")
    trainer = lab.narrowed(lab.solver, job="j")
    assert trainer.images.pull(own) == before
    with fails("permission_denied", naming="image.write"):
        trainer.images.pull(shared)
    assert lab.solver.images.pull(own) != before


def test_images_that_the_node_has_start_while_the_store_is_away(directory_store):
    node = directory_store.node(patience=1)
    node.import_busybox()
    with Tenants(node, "lab") as tenants:
        client = tenants.add("a")
        import_into(client, "own", member("f", b"own"))
        tenants.admin.images.share("lab::*", "lab")
        tenants.admin.images.share("*", "lab")
        assert read(client, "own") == b"own"
        away = directory_store.path.rename(directory_store.path.with_name("away"))
        time.sleep(1.1)  # An answer of the store serves for a second.
        assert read(client, "own") == b"own"
        with fails("store_unavailable", fault="platform"):
            read(client, "unknown")
        away.rename(directory_store.path)


def test_a_removal_spares_the_images_of_projects_that_only_other_nodes_have(directory_store):
    with directory_store.node().client() as one, directory_store.node().client() as other:
        one.projects.create("lab/sub")
        for path in ("lab", "lab/sub"):
            import_into(one, f"{path}::image", member("f"))
        other.projects.create("lab")
        assert other.images.inspect("lab/sub::image").project == "lab/sub"
        with fails("project_not_empty", naming="for every node"):
            other.projects.remove("lab")
        other.projects.remove("lab", force=True)
        assert names(one) == ["lab/sub::image:latest"]


def test_one_projects_slow_uploads_leave_room_for_others(tenants):
    token = tenants.admin.projects.create_token(tenants.top)
    with ExitStack() as uploads:
        for _ in range(10):
            upload = uploads.enter_context(tenants.node.connect())
            upload.sendall(raw_request("POST", "/v1/images?name=slow", b"x", size=9999, token=token.secret))
        assert start(tenants.client(token), workdir="/w").verify("true").exit_code == 0
        tenants.admin.images.remove(import_into(tenants.admin, "quick", member("f")).name)
