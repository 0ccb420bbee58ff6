"""E2B's published SDK, changed only by its environment."""

import subprocess

import pytest

import outside
from cluster_parts import table
from clusters import Gateway
from libdsec import DSecContainerRunArgs
from support import BASE_TAR, BUSYBOX, DEBIAN, SLOWDOWN, sh
from tenants import Tenants

DRIVERS = outside.DRIVERS / "e2b"
CLOSED = '[e2b]\nnetwork_rules = { "*" = false }\nmemory_limit_mb = 512\n'


def add_base_template(client):
    client.images.import_(BASE_TAR, DEBIAN)
    sandbox = client.run_container(DSecContainerRunArgs(DEBIAN))
    sh(sandbox, "useradd -m user")
    sandbox.pack_diff("base")
    sandbox.stop()


def pointing_at(url, token, **more):
    return outside.environment(
        E2B_API_URL=url, E2B_SANDBOX_URL=url, E2B_API_KEY=token, E2B_VALIDATE_API_KEY="false", **more
    )


def check_sdk(env, venv="e2b"):
    python = outside.venv(venv) / "bin/python"
    command = [python, "-B", "-m", "pytest", "-q", "--tb=short", "-c", "/dev/null", "-p", "no:cacheprovider"]
    result = subprocess.run([*command, DRIVERS / "sdk_checks.py"], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def across_restart(env, restart):
    command = [outside.venv("e2b") / "bin/python", DRIVERS / "across_restart.py"]
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as client:
        try:
            restart(client.stdout.readline().strip())
            return client.communicate("\n", 120 * SLOWDOWN)[0].splitlines()
        finally:
            client.kill()


@pytest.fixture
def e2b_node(new_node):
    node = new_node(tcp=["https", "http"], config=CLOSED)
    node.import_busybox()
    return node


@pytest.fixture
def gateways(new_cluster):
    """A cluster of two nodes, and the URLs of its two gateways."""
    cluster = new_cluster(2, 1)
    config = table("cluster", cluster.settings) + CLOSED
    for _ in range(2):
        cluster.gateways.append(Gateway(cluster.home, config, cluster.network.hub.enter).start())
        cluster.callback(cluster.gateways[-1].terminate)
    for node in cluster.nodes:
        cluster.await_state(node, "ready")
    return cluster, [gateway.url for gateway in cluster.gateways[1:]]


def test_the_sdk_works_with_a_tenants_token(e2b_node):
    with Tenants(e2b_node, "top") as tenants:
        add_base_template(tenants.admin)
        tenants.admin.images.share("base", "top")
        secret = tenants.admin.projects.create_token("top").secret
        check_sdk(pointing_at(e2b_node.url, secret))
        assert {info.project for info in tenants.admin.list(all=True) if info.container_image == BUSYBOX} == {
            "top"
        }
    stored = [path.read_bytes() for path in e2b_node.data_dir.glob("*.db*")]
    stored += [path.read_bytes() for path in e2b_node.data_dir.glob("logs/*") if path.is_file()]
    assert stored
    assert not any(secret.encode() in each for each in [*stored, e2b_node.log.encode()])


@pytest.mark.long
def test_the_oldest_sdk_works_over_tls(e2b_node):
    with e2b_node.client() as client:
        add_base_template(client)
    env = pointing_at(e2b_node.urls["https"], e2b_node.token, SSL_CERT_FILE=e2b_node.ca_file)
    check_sdk(env, "e2b-oldest")


@pytest.mark.long
def test_the_sdk_works_through_a_gateway(gateways):
    cluster, (url, _) = gateways
    add_base_template(cluster.admin)
    check_sdk(pointing_at(url, cluster.token))


def test_a_restart_of_the_node_cuts_only_connections(e2b_node):
    env = pointing_at(e2b_node.url, e2b_node.token)
    assert across_restart(env, lambda _: e2b_node.restart()) == ["3 'after'", "no exit code"]


@pytest.mark.long
def test_through_gateways_a_command_is_followed_across_a_restart_of_its_node(gateways):
    cluster, (url, other_url) = gateways

    def restart(sandbox_id):
        cluster.node_of(cluster.admin.attach(sandbox_id)).restart()

    lines = across_restart(pointing_at(url, cluster.token, OTHER_URL=other_url), restart)
    assert lines == ["3 'after'", r"3 'before\nafter'"]
