"""Fixtures. Most tests share one node; `new_node` is for those that kill or configure theirs."""

import itertools
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest

pytest.register_assert_rewrite("nodes", "on_demand", "rolling", "support", "trees", "world")

import conformance  # noqa: E402
import full_vms  # noqa: E402
from building import Builder  # noqa: E402
from clusters import BehindGateway, Cluster  # noqa: E402
from dockers import NO_WAY_OUT, Docker  # noqa: E402
from libdsec import DSecClient, DSecContainerRunArgs, DSecError, DSecFnCallArgs  # noqa: E402
from microvms import QUICK, run_microvm  # noqa: E402
from nodes import Node  # noqa: E402
from registry import Registry  # noqa: E402
from registry_proxy import Proxy  # noqa: E402
from rolling import import_clients  # noqa: E402
from seaweed import WEED, Seaweed  # noqa: E402
from service import ServiceNode  # noqa: E402
from stated_limits.peaks import held_to_cap  # noqa: E402
from stores import DirectoryStore, S3Store  # noqa: E402
from support import BASE_TAR, BUSYBOX, DEBIAN, DSEC, FNCALL_TAR, SLOWDOWN  # noqa: E402
from tars import member  # noqa: E402
from tenants import Tenants  # noqa: E402
from world import ECHO, FORBIDDEN, MODEL, TOOLS, TOOLS_TAR, World  # noqa: E402

AS_SERVICE = os.environ.get("DSEC_TEST_SERVICE") == "1"

_serial = itertools.count()


conformance.swap_backend()
if conformance.CLUSTER_SIZE:
    BehindGateway.siblings = conformance.CLUSTER_SIZE - 1
    Node = BehindGateway


def _lend(node):
    """To one test, which may leave it down or with sandboxes."""
    yield node
    if node.process is None:
        node.start()
    node.stop_sandboxes()


def pytest_collection_modifyitems(items):
    conformance.select(items)
    if AS_SERVICE:
        # The other tests start nodes of their own, or none, so the service is nothing to them.
        items[:] = [item for item in items if "_shared_node" in item.fixturenames]
    for item in items:
        is_long = item.get_closest_marker("long") is not None
        item.add_marker(pytest.mark.timeout((900 if is_long else 180) * SLOWDOWN))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with held_to_cap(f"{item.path.name}::{item.originalname}"):
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def _gateways_token():
    with ExitStack() as stack:
        yield BehindGateway.set_up(stack) if conformance.CLUSTER_SIZE else None


@pytest.fixture(autouse=True)
def _no_outside_node(monkeypatch, tmp_path, _gateways_token):
    """No test may reach a real node through the caller's environment or the default endpoint."""
    monkeypatch.setenv("DSEC_ENDPOINT", f"unix://{tmp_path}/no-node")
    monkeypatch.delenv("DSEC_TOKEN", raising=False)
    monkeypatch.delenv("DSEC_PROJECT", raising=False)
    if _gateways_token:
        monkeypatch.setenv("DSEC_TOKEN", _gateways_token)


@pytest.fixture(scope="session")
def _can_run_nodes():
    if os.geteuid() != 0:
        pytest.skip("a node needs root")
    assert DSEC.exists(), f"{DSEC} is missing: run scripts/test"


@pytest.fixture(scope="session")
def _shared_node(_can_run_nodes):
    assert BASE_TAR.exists(), f"{BASE_TAR} is missing: run scripts/test"
    kind = ServiceNode if AS_SERVICE else Node
    node = kind(tcp=["http", "https"])
    try:
        node.start()
        node.import_busybox()
        with node.client() as client:
            client.images.import_(BASE_TAR, DEBIAN)
        yield node
    finally:
        node.close()


@pytest.fixture(scope="session")
def _shared_ids():
    return []


@pytest.fixture
def node(_shared_node, _shared_ids):
    """The shared node, also on TCP, with DEBIAN and BUSYBOX. What a test leaves running is stopped."""
    yield _shared_node
    if (status := _shared_node.process.poll()) is not None:
        # Only the test that met the crash should fail.
        log = _shared_node.log
        _shared_node.start().stop_sandboxes(keep=_shared_ids)
        pytest.fail(f"the daemon ended with status {status}:\n{log}")
    _shared_node.stop_sandboxes(keep=_shared_ids)


@pytest.fixture
def new_node(_can_run_nodes):
    """Makes a Node with no images, and starts it unless `start=False`."""
    with ExitStack() as nodes:

        def make(*, start=True, **options):
            node = Node(**options)
            nodes.callback(node.close)
            return node.start() if start else node

        yield make


@pytest.fixture
def own_node(new_node):
    """A node with BUSYBOX that may be killed."""
    node = new_node(tcp=["http", "https"])
    node.import_busybox()
    return node


@pytest.fixture(scope="session")
def _shared_cluster(_can_run_nodes):
    with Cluster(0) as cluster:
        for zone in "aab":
            cluster.add_node(labels={"zone": zone}, vm="")
        yield cluster


@pytest.fixture
def cluster(_shared_cluster):
    """Two gateways and three nodes, in the zones a, a and b, with BUSYBOX. Tests share it."""
    yield _shared_cluster
    for node in _shared_cluster.nodes:
        node.stop_sandboxes()


@pytest.fixture
def new_cluster(_can_run_nodes):
    """Makes a Cluster, whose store has BUSYBOX once it has a node."""
    with ExitStack() as clusters:
        yield lambda *counts, **settings: clusters.enter_context(Cluster(*counts, **settings))


@pytest.fixture(scope="session")
def _docker_node(_can_run_nodes):
    node = Node(config=NO_WAY_OUT, tcp="http")
    try:
        node.start().import_busybox()
        with node.client() as client:
            client.images.import_(BASE_TAR, DEBIAN)
        yield node
    finally:
        node.close()


@pytest.fixture
def docker_node(_docker_node):
    """With DEBIAN and BUSYBOX. Its containers reach nothing."""
    yield from _lend(_docker_node)


@pytest.fixture
def docker(docker_node):
    with Docker(docker_node.endpoint) as clients:
        yield clients


@pytest.fixture
def container(docker):
    return docker.py.containers.run(BUSYBOX, "sleep 999", detach=True)


@pytest.fixture(scope="session")
def registry():
    """With token auth. Tests share it, and push under names of their own."""
    with Registry() as registry:
        yield registry


@pytest.fixture
def new_proxy(registry):
    """Makes a Proxy in front of that registry, or of another."""
    with ExitStack() as proxies:
        yield lambda registry=registry, **options: proxies.enter_context(closing(Proxy(registry, **options)))


@pytest.fixture
def proxy(new_proxy):
    return new_proxy()


@pytest.fixture(scope="session")
def seaweed():
    if not WEED.exists():
        pytest.skip("no SeaweedFS: scripts/setup --tests installs it where there is micromamba")
    with Seaweed() as server:
        yield server


@pytest.fixture
def directory_store(tmp_path, new_node):
    return DirectoryStore(new_node, tmp_path / "store")


@pytest.fixture
def s3_store(seaweed, new_node):
    return S3Store(new_node, seaweed)


@pytest.fixture(params=["directory", "s3"])
def store(request):
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture
def client(node):
    with node.client() as client:
        yield client


@pytest.fixture
async def async_client(node):
    async with DSecClient(node.endpoint) as client:
        yield client


@pytest.fixture
def create(client):
    """Starts a sandbox on the shared node, from the fields of DSecContainerRunArgs."""
    return lambda image=DEBIAN, **fields: client.run_container(DSecContainerRunArgs(image, **fields))


@pytest.fixture
def sandbox(create):
    """A new Debian sandbox."""
    return create()


@pytest.fixture
def shared_sandbox(client, create, _shared_ids):
    """A Debian sandbox that lives on between tests, for those that leave it in good order."""
    if not _shared_ids:
        _shared_ids.append(create().id)
    return client.attach(_shared_ids[0])


@pytest.fixture
def call(client):
    """Runs code on the shared node's Debian, with the fields of DSecFnCallArgs."""
    defaults = {"image": DEBIAN, "timeout": 30 * SLOWDOWN}
    return lambda code, **fields: client.run_fncall(DSecFnCallArgs(code=code, **defaults | fields))


@pytest.fixture(scope="session")
def languages_node(_can_run_nodes):
    """A node with the image of FnCall's recipe, also on TCP."""
    assert FNCALL_TAR.exists(), f"{FNCALL_TAR} is missing: run scripts/test"
    node = Node(tcp="http")
    try:
        with node.start().client() as client:
            client.images.import_(FNCALL_TAR, "dsec-fncall")
        yield node
    finally:
        node.close()


@pytest.fixture(scope="session")
def _vm_node(_can_run_nodes):
    node = Node(vm=QUICK)
    try:
        with node.start().client() as client:
            client.images.import_(BASE_TAR, DEBIAN)
        node.import_busybox()
        yield node
    finally:
        node.close()


@pytest.fixture
def vm_node(_vm_node):
    """A node for microVMs, with DEBIAN and BUSYBOX. Tests share it, and may restart it."""
    yield from _lend(_vm_node)


@pytest.fixture
def vm(vm_node):
    """Starts a microVM there, from the fields of DSecMicroVMRunArgs."""
    with vm_node.client() as client:
        yield partial(run_microvm, client)


@pytest.fixture(scope="session")
def _full_vm_node(_can_run_nodes):
    node = full_vms.with_disks(Node(vm=QUICK))
    try:
        yield node.start()
    finally:
        node.close()


@pytest.fixture
def full_vm_node(_full_vm_node):
    """A node with the disk SERVER and its snapshot BOOTED. Tests share it, and may restart it."""
    yield from _lend(_full_vm_node)


@pytest.fixture
def full_vm(full_vm_node):
    """Starts a full VM there, from the fields of DSecFullVMRunArgs."""
    with full_vm_node.client() as client:
        yield partial(full_vms.run_fullvm, client)


@pytest.fixture
def small_node(new_node):
    """Makes a node whose calls run on BUSYBOX, in the language "sh", with more of a [fncall] table."""

    def make(config="", **options):
        language = "[fncall.languages.sh]\nfile = 'main.sh'\nrun = ['sh', '{file}']"
        node = new_node(config=f"[fncall]\nimage = 'busybox'\n{config}\n{language}", **options)
        node.import_busybox()
        return node

    return make


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(16)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def unique():
    """A name that no other test uses, for a job, an image or a directory."""
    return f"test-{next(_serial)}"


@pytest.fixture
def tenants(node, unique):
    """Projects on the shared node."""
    with Tenants(node, unique) as tenants:
        yield tenants


@pytest.fixture
def job(node, client, unique):
    """A job on the shared node."""
    yield client.job(unique)
    with node.client() as other:
        other.job(unique).stop()


@pytest.fixture(scope="session")
def clients(_shared_node):
    """The toolkits, on the shared node, that have the SDK and the clients of OpenAI and Anthropic."""
    return import_clients(_shared_node)


@pytest.fixture
def make_image(node):
    """Makes an image on the shared node from tar members, and gives its name."""

    def make(*members, at=None):
        return node.import_members(f"layer-{next(_serial)}", *members, at=at).name

    return make


@pytest.fixture(scope="session")
def _world(_can_run_nodes, tmp_path_factory):
    # Its servers hold a sandbox's 1,024 connections, which are all the files that a login shell may open.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with World(tmp_path_factory.mktemp("world")) as world:
        yield world


@pytest.fixture
def world(_world):
    _world.forget()
    return _world


@pytest.fixture(scope="session")
def _world_node(_world):
    config = f"""
        [network]
        closed = "{FORBIDDEN}/32"
        pypi_index = "https://pypi.test/simple"
        pypi_ca_file = "{_world.certificate}"
        [network.mirrors]
        pypi = ["https://pypi.test/simple", "files.test"]
        npm = ["npm.test"]
        apt = ["apt.test"]
        company = ["company.test"]
        [network.services]
        model = "127.0.0.1:{MODEL}"
        echo = "localhost:{ECHO}"
    """
    node = Node(**_world.node_options(config))
    try:
        with node.start().client() as client:
            client.images.import_(TOOLS_TAR, TOOLS)
        node.import_members("certificate", member("world.pem", _world.certificate.read_bytes()))
        yield node
    finally:
        node.close()


@pytest.fixture
def world_node(_world_node, world):
    """A node on the host of `world`, with TOOLS. Tests share it, and may restart it."""
    yield from _lend(_world_node)


@pytest.fixture
def ruled(world_node):
    """Starts a sandbox there, with these network rules."""
    with world_node.client() as client:
        yield lambda rules=None, **fields: client.run_container(
            DSecContainerRunArgs(TOOLS, toolkits=["certificate"], network_rules=rules, **fields)
        )


@pytest.fixture
def build(client, tmp_path, unique):
    """A Builder on the shared node, with nothing cached."""
    client.images.gc()
    yield Builder(client, tmp_path / "context", unique)
    with suppress(DSecError):
        client.images.remove(unique)
