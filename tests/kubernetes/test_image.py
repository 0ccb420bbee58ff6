"""The image of scripts/container-image, in the chart's own pods, under runc."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest

from chart import files_of, render, run, tool
from machines import CGROUPS, IS_V2, SUBNET, SWITCH, Machine, Network, Pod
from support import MIB, REPO, eventually
from tars import busybox_members, member, tar_of

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

ARCHIVE = REPO / "dist/dsec-image.tar"
VOLUMES = {name: {"hostPath": {"path": f"/shared/{name}"}} for name in ("main", "burst")}
POOL = {
    "volumes": VOLUMES,
    "settings": {"vm": {"accel": "tcg"}, "images": {"default_registry": ""}, "cache": {"size_mb": 256}},
}
VALUES = {
    "main": POOL | {"store": {"url": "/mnt/main"}, "sandboxMemoryMb": 2048},
    "burst": POOL | {"store": {"url": "/mnt/burst"}, "enabled": True},
    "node": {"filesSecret": "files"},
}
STATE = "/var/lib/dsec-node"
COUNT = "n=0; while :; do n=$((n + 1)); echo $n >/count.new; mv /count.new /count; sleep 0.1; done"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """A directory with its `rootfs` and `config.json`. skopeo checks the archive, as for a push."""
    if os.geteuid() != 0:
        pytest.skip("runc needs root")
    if not ARCHIVE.exists():
        pytest.skip("there is no image: run scripts/container-image")
    place = tmp_path_factory.mktemp("image")
    run(tool("skopeo"), "--insecure-policy", "copy", f"oci-archive:{ARCHIVE}", f"dir:{place}/blobs")
    manifest = json.loads((place / "blobs/manifest.json").read_text())
    config, *layers = (
        place / "blobs" / each["digest"][7:] for each in [manifest["config"], *manifest["layers"]]
    )
    config.rename(place / "config.json")
    (place / "rootfs").mkdir()
    for layer in layers:
        run("tar", "--extract", "--numeric-owner", "--file", layer, "--directory", place / "rootfs")
    yield place
    shutil.rmtree(place)


class Cluster:
    """Each pod has a machine to itself, whose network stands in for the pod's if that isn't the host's."""

    def __init__(self, image, directory, stack):
        self.image, self.directory, self.machines, self._stack = image, directory, [], stack
        self.objects = render(VALUES) | {("Secret", "files"): {"data": {"note": "a2VwdA=="}}}
        self.network = stack.enter_context(closing(Network()))
        self.network.add_bridge()
        self.network.hosts["files.test"] = SWITCH

    def machine(self):
        self.machines.append(Machine(self.network, self.directory / f"machine-{len(self.machines)}"))
        return self._stack.enter_context(closing(self.machines[-1]))

    def pod(self, machine, kind, name, ordinal=0):
        return Pod(machine, self.image, self.objects, kind, f"dsec-{name}", ordinal)

    def node(self, machine, pool="main"):
        return self.pod(machine, "DaemonSet", pool).wait_until_ready()

    def upgrade_image(self):
        (self.image / "rootfs" / f"release-{secrets.token_hex(4)}").touch()

    def start(self):
        members = [self.machine() for _ in range(3)]
        for ordinal, machine in enumerate(members):
            self.network.hosts[f"dsec-etcd-{ordinal}.dsec-etcd.default.svc.cluster.local"] = machine.address
        for pod in [self.pod(machine, "StatefulSet", "etcd", n) for n, machine in enumerate(members)]:
            pod.wait_until_ready()
        self.gateway = self.pod(self.machine(), "Deployment", "gateway").wait_until_ready()
        self.token = files_of(self.objects["Secret", "dsec-credentials"])["token"]

    def cli(self, *arguments, **options):
        """As the administrator, through the gateway."""
        client = ["DSEC_ENDPOINT=https://localhost:7070", "DSEC_CA_FILE=/etc/dsec/cluster/ca.crt"]
        return self.gateway.exec(
            "env", *client, f"DSEC_TOKEN={self.token}", "dsec", *arguments, **options
        ).strip()

    def import_busybox(self, name, *more):
        tar = self.directory / "image.tar"
        tar.write_bytes(tar_of(*busybox_members(), *more))
        with tar.open() as source:
            self.cli("image", "import", "-", name, stdin=source)

    def nodes(self):
        return json.loads(self.cli("cluster", "nodes", "--json"))

    def ask_as_keda(self):
        """How many burst machines are wanted, by what the chart tells KEDA."""
        (trigger,) = self.objects["ScaledObject", "dsec-hold"]["spec"]["triggers"]
        (source,) = self.objects["TriggerAuthentication", "dsec-hold"]["spec"]["secretTargetRef"]
        secret = files_of(self.objects["Secret", source["name"]])
        reply = run(
            *(*self.network.enter, "curl", "-fsS", "--noproxy", "*", "--cacert", "/dev/stdin"),
            *("--connect-to", f"::{self.gateway.machine.address}:", "--oauth2-bearer", secret[source["key"]]),
            trigger["metadata"]["url"],
            input=secret["ca.crt"],
        )
        return json.loads(reply)[trigger["metadata"]["valueLocation"]]

    def sh(self, sandbox, command):
        return self.cli("exec", sandbox, "--", "sh", "-c", command)

    def serve_files(self):
        (self.directory / "www").mkdir()
        (self.directory / "www/index.html").write_text("reached")
        server = ["busybox", "httpd", "-f", "-p", f"{SWITCH}:80", "-h", self.directory / "www"]
        self.network.start(*server, log=self.directory / "httpd.log")


@pytest.fixture
def cluster(image, tmp_path):
    with ExitStack() as stack:
        cluster = Cluster(image, tmp_path, stack)
        try:
            cluster.start()
            yield cluster
        finally:
            for pod in (pod for machine in cluster.machines for pod in machine.pods):
                print(f"==> {pod.name}\n{pod.log()[-3000:]}")


def test_sandboxes_outlive_their_nodes_container(cluster):
    machine = cluster.machine()
    node = cluster.node(machine)
    cluster.serve_files()
    unread = os.urandom(8 * MIB).hex().encode()
    cluster.import_busybox("busybox", member("unread", unread + b"\nend"))
    counting = cluster.cli("create", "busybox", "--disk-limit", "64m")
    paused = cluster.cli("create", "busybox")
    ruled = cluster.cli("create", "busybox", "--allow", "files.test", "--allow", f"{SUBNET}.0/24:80")
    for sandbox in (counting, paused):
        cluster.cli("exec", "-d", sandbox, "--", "sh", "-c", COUNT)
        cluster.sh(sandbox, "until test -e /count; do sleep 0.1; done")
    cluster.cli("pause", paused)
    assert cluster.sh(ruled, f"wget -qO- http://{SWITCH}") == "reached"
    roots = machine.host_path(f"{STATE}/roots")

    def count(sandbox):
        return int(cluster.sh(sandbox, "cat /count"))

    for signal, code in (("TERM", 0), ("KILL", 137)):
        before = count(counting)
        node.signal(signal)
        assert node.remove() == code
        cluster.upgrade_image()
        node = cluster.node(machine)
        eventually(lambda: count(counting) > before + 10)  # noqa: B023
        assert json.loads(cluster.cli("inspect", paused))["state"] == "paused"
        assert cluster.sh(ruled, "wget -qO- http://files.test") == "reached"
        assert "refused" in cluster.sh(ruled, f"wget -qO- http://{SWITCH}:81 2>&1 || true")

    # The first node's helpers still run, and so its copy of the image is there. The second's is not.
    assert len(list(roots.iterdir())) == 2
    helper = run(*machine.enter, "pgrep", "--exact", "dsec-gateway").strip()
    assert "ca-certificates.crt" in run(*machine.enter, "ls", f"/proc/{helper}/root/etc/ssl/certs")
    assert cluster.sh(counting, "tail -n1 /unread; md5sum </unread >/dev/null") == "end"
    cluster.cli("resume", paused)
    frozen_at = count(paused)
    eventually(lambda: count(paused) > frozen_at)
    assert cluster.cli("run", "busybox", "--", "echo", "new") == "new"
    assert machine.host_path(f"{STATE}/files/note").read_text() == "kept"
    sandboxes = machine.groups[CGROUPS if IS_V2 else CGROUPS / "memory"] / "dsec/sandboxes"
    assert int((sandboxes / ("memory.max" if IS_V2 else "memory.limit_in_bytes")).read_text()) == 2048 * MIB
    assert list(sandboxes.glob(f"*/{counting}"))


def test_the_programs_take_the_settings_for_ones_own_etcd_and_credentials(cluster):
    endpoints = [f"https://{name}:2379" for name in cluster.network.hosts if "etcd" in name]
    own = {
        "credentials": {"existingSecret": "dsec-credentials"},
        "etcd": {"endpoints": endpoints, "existingSecret": "dsec-credentials"},
        "gateway": {"tls": {"enabled": False}, "settings": {"http": {"peer_timeout": 120}}},
        "main": {"labels": {"rack": 'a"7'}, "projects": ["team"], "sandboxes": 77},
        "burst": {"store": {"url": "s3://burst", "endpoint": "http://127.0.0.1:1", "region": "here"}},
    }
    cluster.objects |= render(VALUES, own)
    cluster.pod(cluster.machine(), "Deployment", "gateway").wait_until_ready()
    machine = cluster.machine()
    cluster.node(machine)
    (node,) = eventually(cluster.nodes)
    assert (node["labels"]["rack"], node["capacity"]) == ('a"7', 77)
    assert machine.address in node["address"]


def test_a_node_that_cannot_work_says_why(cluster):
    cluster.objects |= render(VALUES, {"main": {"settings": {"cache": {"size": 1}}}})
    pod = cluster.pod(cluster.machine(), "DaemonSet", "main")
    assert pod.remove() == 78
    assert "unknown key" in pod.log()

    cluster.objects["DaemonSet", "dsec-main"]["spec"]["template"]["spec"]["hostPID"] = False
    pod = cluster.pod(cluster.machine(), "DaemonSet", "main")
    assert pod.remove() == 78
    assert "hostPID" in pod.log()


def test_a_paused_microvm_resumes_once_its_qemus_image_is_gone(cluster):
    if not (cluster.image / "rootfs/usr/bin/qemu-system-x86_64").exists():
        pytest.skip("the image has no QEMU: run scripts/container-image --vm")
    machine = cluster.machine()
    node = cluster.node(machine)
    cluster.import_busybox("busybox")
    sandbox = cluster.cli("create", "busybox", "--backend", "microvm", "-m", "256m")
    cluster.cli("exec", "-d", sandbox, "--", "sleep", "9999")
    cluster.cli("pause", sandbox)
    node.signal("KILL")
    node.remove()
    cluster.upgrade_image()
    cluster.node(machine)
    cluster.cli("resume", sandbox)
    assert cluster.sh(sandbox, "pidof sleep")


def test_a_burst_node_works_while_its_machine_is_held_and_is_let_go_when_empty(cluster):
    def state():
        return "".join(each["state"] for each in cluster.nodes() if each["pool"] == "burst")

    cluster.objects["Secret", "dsec-main"] = render(VALUES, {"main": {"sandboxes": 1}})["Secret", "dsec-main"]
    cluster.node(cluster.machine())
    cluster.import_busybox("busybox")
    assert cluster.ask_as_keda() == 0
    cluster.cli("create", "busybox")
    eventually(lambda: cluster.ask_as_keda() > 0)
    cluster.cli("cluster", "fill", "--size", "1g")

    machine = cluster.machine()
    node = cluster.node(machine, "burst")
    eventually(lambda: state() == "draining")
    hold = cluster.pod(machine, "ReplicaSet", "hold")
    eventually(lambda: state() == "ready")
    sandbox = cluster.cli("create", "busybox")
    assert node.exec("dsec", "ls", "-q").split() == [sandbox]

    # An upgrade waits for nothing, and drains nothing.
    node.signal("TERM")
    assert node.remove() == 0
    node = cluster.node(machine, "burst")
    eventually(lambda: "undrained" in node.log() and state() == "ready")

    hold.signal("TERM")
    eventually(lambda: state() == "draining")
    with pytest.raises(subprocess.TimeoutExpired):
        hold.process.wait(10)
    assert cluster.sh(sandbox, "echo alive") == "alive"
    cluster.cli("stop", sandbox)
    assert hold.remove() == 0
    assert state() == "draining"
