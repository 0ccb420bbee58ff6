"""A second pool, with a store of its own, takes what the main one has no room for."""

import os
from dataclasses import asdict

import pytest

from clusters import Cluster
from support import fails, sh
from tars import member
from tenants import import_into, start


@pytest.fixture(scope="module")
def _pools(_can_run_nodes):
    with Cluster(0, 1) as cluster:
        cluster.add_node(sandboxes=10)
        cluster.add_node(sandboxes=4, pool="burst", labels={"kind": "cloud"})
        yield cluster


@pytest.fixture
def pools(_pools):
    """The main node is full with 10 sandboxes, and the burst pool's with 4. Its store is empty."""
    _pools.admin.cluster.fill(0)
    yield _pools
    for node in _pools.nodes:
        node.stop_sandboxes()


def pool_of(cluster, sandbox):
    return "burst" if cluster.node_of(sandbox) is cluster.nodes[1] else "main"


def use_of(cluster):
    return cluster.gateways[0].request("GET", "/v1/use", cluster.token).json()


def test_above_four_fifths_work_goes_there_if_all_its_images_are_there(pools, unique):
    admin = pools.admin
    start(admin).stop()
    assert [image.name for image in admin.cluster.fill(100).images] == ["busybox:latest"]
    assert use_of(pools)["burst_nodes_wanted"] == 0
    import_into(admin, unique, member("file"))
    assert [pool_of(pools, start(admin)) for _ in range(8)] == ["main"] * 8
    assert pool_of(pools, start(admin, workspace=unique)) == "main"
    spilled = [start(admin) for _ in range(5)]
    assert [pool_of(pools, sandbox) for sandbox in spilled] == ["burst"] * 4 + ["main"]
    assert sh(spilled[0], "echo from afar") == "from afar\n"
    assert use_of(pools) == {"main": 1, "burst": 1, "burst_nodes": 1, "burst_nodes_wanted": 3}


def test_a_copy_that_is_out_of_date_is_not_used(pools, unique):
    admin = pools.admin
    import_into(admin, unique, member("version", b"old"))
    start(admin, workspace=unique).stop()
    admin.cluster.fill(100)
    in_cloud = {"workspace": unique, "node_labels": {"kind": "cloud"}}
    assert start(admin, **in_cloud).read_file("/version") == b"old"
    import_into(admin, unique, member("version", b"new"))
    with fails("unsupported", naming="its store lacks the images"):
        start(admin, **in_cloud)


def test_a_fill_takes_the_most_used_images_that_fit(pools, unique):
    admin = pools.admin
    for name, uses in {"often": 30, "seldom": 2, "never": 0}.items():
        import_into(admin, f"{unique}-{name}", member("noise", os.urandom(3 << 20)))
        for _ in range(uses):
            start(admin, f"{unique}-{name}").stop()
    assert f"{unique}-often" in pools.cli("cluster", "fill", "--size", "4m").stdout
    filled = asdict(admin.cluster.fill(4))
    assert (filled["images"][0]["name"], filled["images"][0]["uses"]) == (f"{unique}-often:latest", 30)
    assert filled["size_bytes"] <= 4 << 20
    with pools.nodes[1].client() as cloud:
        assert {image.name for image in cloud.images.list()} == {image["name"] for image in filled["images"]}
    assert f"{unique}-seldom:latest" not in str(filled)
    wider = admin.cluster.fill(100)
    assert {f"{unique}-seldom:latest", f"{unique}-never:latest"} & {image.name for image in wider.images} == {
        f"{unique}-seldom:latest"
    }
    assert admin.cluster.fill(100).copied_bytes == 0
    assert f"{unique}-often:latest" in admin.cluster.fill(0).removed


def test_a_sandbox_there_is_graded_and_packed_as_anywhere(pools, unique):
    admin = pools.admin
    start(admin).stop()
    admin.cluster.fill(100)
    sandbox = start(admin, workdir="/work", node_labels={"pool": "burst"})
    sh(sandbox, "echo 42 > answer")
    import_into(admin, f"{unique}-tests", member("tests/expected", b"42\n"))
    assert sandbox.verify("cmp answer /tests/expected", tests=f"{unique}-tests").exit_code == 0
    with fails("image_not_found"):
        sandbox.verify("true", tests="nothing")
    packed = sandbox.pack_diff(unique)
    assert sh(pools.start_on(pools.nodes[0], image=packed), "cat /work/answer") == "42\n"
