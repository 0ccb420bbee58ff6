"""Who can't join says why, and the links let no stranger in."""

import base64
import json
import os
import shutil
import subprocess

import pytest

from cluster_parts import Credentials, table
from clusters import Cluster, require_etcd
from support import BUILD, BUSYBOX, DSEC, REPO, SLOWDOWN, cgroups_of, eventually, sh
from tars import busybox_members, tar_of
from tenants import start


@pytest.fixture(scope="module")
def small(_can_run_nodes):
    with Cluster(1, 1) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    return Credentials(tmp_path_factory.mktemp("strangers") / "credentials")


def refusal_of(node):
    node.launch()
    process, node.process = node.process, None
    assert process.wait(30 * SLOWDOWN) == os.EX_CONFIG, node.log
    return node.log


def test_a_node_with_a_wrong_credential_cannot_join_and_says_why(small, strangers):
    theirs = {"certificate": strangers.certificate, "key": strangers.key}
    for_etcd = {f"etcd_{name}": small.settings[name] for name in ("ca_file", "certificate", "key")}
    for settings, words in [
        (theirs, "the certificate must be signed by"),
        ({"key": strangers.key}, "is not the key of"),
        (theirs | {"ca_file": strangers.ca_file}, "etcd's certificate is not trusted"),
        ({f"etcd_{name}": value for name, value in theirs.items()}, "etcd has refused this certificate"),
        (theirs | {"ca_file": strangers.ca_file} | for_etcd, "not of one authority"),
        ({"advertise": "203.0.113.9"}, "not reachable at 203.0.113.9"),
        ({"advertise": small.nodes[0].address}, f"is the address of the node {small.nodes[0].id}"),
        ({"config": table("store", {"url": small.home / "another"})}, "is not the store of the node"),
        ({"tls_groups": "none-such"}, "tls_groups must be"),
    ]:
        log = refusal_of(small.new_node(**settings))
        assert "can't join the cluster" in log
        assert words in log
    assert len(small.admin.cluster.nodes().nodes) == 1


@pytest.mark.parametrize(
    ("format", "words"),
    [
        (
            {"version": 1, "oldest_protocol": 2, "id": "a"},
            "speaks protocol 1, which is too old: the cluster needs 2",
        ),
        ({"version": 2, "oldest_protocol": 1, "id": "a"}, "format 2, and this dsec reads format 1"),
    ],
)
def test_a_node_that_is_too_old_cannot_join_and_says_why(small, unique, format, words):
    pair = {"key": f"/{unique}/format", "value": json.dumps(format)}
    small.etcd.call(
        "/v3/kv/put", {name: base64.b64encode(text.encode()).decode() for name, text in pair.items()}
    )
    assert words in refusal_of(small.new_node(prefix=f"/{unique}"))


def test_a_copy_of_a_nodes_data_directory_cannot_join_beside_it(small):
    sandbox = start(small.admin)
    twin = small.new_node()
    twin.data_dir.mkdir()
    for file in small.nodes[0].data_dir.glob("node.db*"):
        shutil.copy(file, twin.data_dir)
    assert "is a copy of its" in refusal_of(twin)
    assert sh(sandbox, "echo well") == "well\n"


def test_a_link_takes_only_the_clusters_certificates(small, strangers):
    def healthz(*flags, scheme="https"):
        url = f"{scheme}://{small.nodes[0].address}:7071/healthz"
        errand = f"Dsec-Errand: node={small.nodes[0].id}"
        command = [*small.network.hub.enter, "curl", "-sk", "--noproxy", "*", "-H", errand, *flags, url]
        return subprocess.run(command, capture_output=True, text=True).stdout

    assert '"ok"' in healthz("--cert", small.credentials.certificate, "--key", small.credentials.key)
    assert healthz() == ""
    assert healthz("--cert", strangers.certificate, "--key", strangers.key) == ""
    assert "this port speaks TLS" in healthz(scheme="http")


def test_the_first_node_brings_its_projects_and_sandboxes_and_can_run_alone_again(new_cluster):
    cluster = new_cluster(0, 1)
    node = cluster.new_node()
    node.role = "serve"
    with node.start().client() as alone:
        node.import_busybox()
        alone.projects.create("lab")
        alone.images.share(BUSYBOX, "lab")
        secret = alone.projects.create_token("lab").secret
    with node.client(token=secret) as lab:
        sandbox = start(lab, key="old")
    node.terminate()
    node.role = "node"
    cluster.await_state(node.start(), "ready")
    assert sh(start(cluster.client(token=secret), key="old"), "hostname") == sh(
        cluster.admin.attach(sandbox.id), "hostname"
    )
    assert [info.id for info in cluster.admin.list()] == [sandbox.id]
    node.terminate()
    node.settings["prefix"] = "/another"
    cluster.new_node(prefix="/another").start()
    assert "is of another cluster" in refusal_of(node)
    node.role = "serve"
    with node.start().client(token=secret) as lab:
        assert [info.id for info in lab.list()] == [sandbox.id]


@pytest.mark.parametrize(
    ("command", "left_out", "words"),
    [
        (["gateway", "--listen", "http://127.0.0.1:0"], "token_file", "lacks token_file"),
        (["gateway", "--listen", "http://127.0.0.1:0"], "etcd", "lacks etcd"),
        (["gateway"], None, "listens on TCP alone"),
        (["gateway", "--listen", "https://127.0.0.1:0"], None, "needs certificate and key"),
        (["gateway", "--listen-fd", "1"], None, "must name a TCP socket"),
    ],
)
def test_a_gateway_names_what_its_config_lacks(strangers, tmp_path, command, left_out, words):
    settings = strangers.settings() | {"etcd": ["https://127.0.0.1:1"]}
    settings.pop(left_out, None)
    (tmp_path / "config.toml").write_text(table("cluster", settings))
    done = subprocess.run(
        [DSEC, *command, "--config", tmp_path / "config.toml"], capture_output=True, text=True, timeout=30
    )
    assert (done.returncode, words in done.stderr) == (os.EX_CONFIG, True), done.stderr


def test_a_new_node_waits_for_etcd(new_cluster):
    cluster = new_cluster(0, 1)
    cluster.etcd.kill()
    node = cluster.new_node()
    node.launch()
    eventually(lambda: "waiting for it" in node.log)
    cluster.etcd.start()
    eventually(lambda: "it is the node" in node.log)
    cluster.await_state(node, "ready")
    node.terminate()


@pytest.mark.usefixtures("_can_run_nodes")
def test_the_script_starts_a_cluster_and_leaves_nothing(tmp_path):
    require_etcd()
    home = tmp_path.parent / "up"
    env = os.environ | {"DSEC_BUILD_DIR": str(BUILD), "DSEC_CLUSTER_DIR": str(home)}
    (tmp_path / "busybox.tar").write_bytes(tar_of(*busybox_members()))

    def host():
        return subprocess.check_output(
            "ip -o link; ip route; ip netns; ss -Hltn | awk '{print $4}'", shell=True, text=True
        )

    def script(text):
        return subprocess.run(["bash", "-ec", text], cwd=REPO, env=env, capture_output=True, text=True)

    before = set(host().splitlines())
    try:
        done = script(f"""
            eval "$(scripts/cluster up 2)"
            {DSEC} image import {tmp_path}/busybox.tar busybox >/dev/null
            {DSEC} create busybox
            {DSEC} cluster nodes -q
            echo "$DSEC_ENDPOINT"
        """)
        assert done.returncode == 0, done.stderr
        sandbox, *nodes, endpoints = done.stdout.split()
        assert sandbox.split("-")[1] in nodes
        assert len(nodes) == len(endpoints.split(",")) == 2
        assert all("127.0.0.1:" in line for line in set(host().splitlines()) - before)
        assert "is up already" in script("scripts/cluster up 1").stderr
    finally:
        assert script("scripts/cluster down").returncode == 0
    assert not home.exists()
    assert subprocess.run(["pgrep", "-f", str(home)], capture_output=True).stdout == b""
    assert cgroups_of(sandbox) == []
