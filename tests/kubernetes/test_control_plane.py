"""The chart on a real API server, controller manager and scheduler. No kubelet runs, and so no pod does."""

import json
import os
import secrets
from contextlib import closing

import pytest

from chart import BURST, CHART, Failed, files_of, helm, run, tool
from machines import Network
from support import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

SERVER = "https://127.0.0.1:6443"
FIXED_BURST = [BURST, {"burst": {"autoscaling": {"enabled": False}, "machines": 3}}]
TAINT = {"key": "dsec/pool", "value": "burst", "effect": "NoSchedule"}
PLACE = {"nodeSelector": {"disk": "fast"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}
VARIANTS = {
    "least": [],
    "autoscaled": [BURST, {"burst": {"move": True, "autoscaling": {"tokenSecret": "scaler"}}}],
    "fixed": FIXED_BURST,
    "plain": [{"gateway": {"tls": {"enabled": False}, "replicas": 1}, "etcd": {"replicas": 1}}],
    "own": [
        {
            "credentials": {"existingSecret": "own"},
            "etcd": {"endpoints": ["https://etcd.invalid:2379"], "existingSecret": "etcd"},
            "gateway": {"tls": {"existingSecret": "public"}},
        }
    ],
    "tuned": [
        {
            "image": {"tag": "1@sha256:" + "0" * 64, "pullSecrets": ["registry"]},
            "etcd": PLACE | {"storageClassName": "fast", "image": "registry.invalid/etcd:3"},
            "gateway": PLACE | {"service": {"type": "LoadBalancer", "port": 443, "annotations": {"a": "1"}}},
            "node": {"filesSecret": "files", "maxUnavailable": 2, "cpu": 2, "priorityClassName": "high"},
            "main": PLACE
            | {
                "store": {"url": "/mnt/store/dsec"},
                "volumes": {"store": {"persistentVolumeClaim": {"claimName": "store"}}},
                "envSecret": "aws",
                "sandboxMemoryMb": 1_500_000,
            },
        }
    ],
}


def keda_definition(kind):
    """It takes any fields. KEDA's own definitions are not in this repository."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.keda.sh"},
        "spec": {
            "group": "keda.sh",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }


class ControlPlane:
    def __init__(self, network, place):
        self._network, self._place, self._config = network, place, place / "kubeconfig"
        token, key = secrets.token_hex(16), place / "accounts.key"
        (place / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        run("openssl", "genrsa", "-out", key)
        cluster = {"server": SERVER, "certificate-authority": f"{place}/apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._config.write_text(json.dumps(config))
        self._config.chmod(0o600)
        self._start("etcd", f"--data-dir={place}/etcd")
        self._start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--allow-privileged",
            "--authorization-mode=RBAC",
            f"--cert-dir={place}",
            f"--token-auth-file={place}/tokens.csv",
            f"--service-account-issuer={SERVER}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        eventually(self._is_ready, 120)
        common = (f"--kubeconfig={self._config}", "--leader-elect=false", "--secure-port=0")
        controllers = "daemonset,deployment,replicaset,statefulset,serviceaccount"
        self._start("kube-controller-manager", *common, f"--controllers={controllers}")
        self._start("kube-scheduler", *common)

    def _start(self, name, *arguments):
        self._network.start(tool(name), *arguments, log=self._place / f"{name}.log")

    def _is_ready(self):
        try:
            return self.kubectl("get", "--raw=/readyz")
        except Failed:
            return False

    def kubectl(self, *arguments, **options):
        own = (f"--kubeconfig={self._config}", f"--cache-dir={self._place}/cache")
        env = {"PATH": os.environ["PATH"]}
        return run(*self._network.enter, tool("kubectl"), *own, *arguments, env=env, **options)

    def get(self, namespace, *what):
        return json.loads(self.kubectl("get", "-n", namespace, *what, "-o", "json"))

    def create(self, item):
        self.kubectl("create", "-f", "-", input=json.dumps(item))

    def helm(self, namespace, *arguments, values=()):
        options = {"values": values, "wrapper": self._network.enter, "kubeconfig": self._config}
        return helm(*arguments, "dsec", CHART, "-n", namespace, **options)

    def install(self, namespace, *values):
        self.helm(namespace, "install", "--create-namespace", values=values)

    def upgrade(self, namespace, *values):
        self.helm(namespace, "upgrade", values=values)

    def uninstall(self, namespace):
        options = {"values": None, "wrapper": self._network.enter, "kubeconfig": self._config}
        helm("uninstall", "dsec", "-n", namespace, **options)

    def add_machine(self, name, pool, taints=()):
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "dsec/pool": pool}
        room = {"cpu": "64", "memory": "256Gi", "pods": "110"}
        node = {
            "metadata": {"name": name, "labels": labels},
            "status": {"capacity": room, "allocatable": room},
        }
        self.create({"apiVersion": "v1", "kind": "Node"} | node)
        # In the place of the one that says that it is not ready.
        self.kubectl("patch", "node", name, "-p", json.dumps({"spec": {"taints": list(taints)}}))


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("a network namespace needs root")
    with closing(Network()) as network:
        plane = ControlPlane(network, tmp_path_factory.mktemp("kubernetes"))
        with pytest.raises(Failed, match="needs KEDA"):
            plane.install("early", BURST)
        for kind in ("ScaledObject", "TriggerAuthentication"):
            plane.create(keda_definition(kind))
        plane.kubectl("wait", "--for=condition=established", "crd", "--all")
        yield plane


def test_each_machine_gets_its_pools_pods_and_an_upgrade_drains_none(kubernetes):
    def pods(component):
        return kubernetes.get("pools", "pods", "-l", f"app.kubernetes.io/component={component}")["items"]

    def machines(component):
        return sorted(pod["spec"].get("nodeName", "none") for pod in pods(component))

    def ending(component):
        return [pod["metadata"] for pod in pods(component) if "deletionTimestamp" in pod["metadata"]]

    for name in ("main-1", "main-2"):
        kubernetes.add_machine(name, "main")
    for name in ("burst-1", "burst-2"):
        kubernetes.add_machine(name, "burst", [TAINT])
    kubernetes.install("pools", *FIXED_BURST)
    eventually(lambda: machines("main") == machines("gateway") == ["main-1", "main-2"], 60)
    eventually(lambda: machines("burst") == ["burst-1", "burst-2"], 60)
    # One that can't be placed is what makes a cluster autoscaler add a machine.
    eventually(lambda: machines("hold") == ["burst-1", "burst-2", "none"], 60)
    kubernetes.add_machine("burst-3", "burst", [TAINT])
    eventually(lambda: machines("hold") == machines("burst") == ["burst-1", "burst-2", "burst-3"], 60)

    kubernetes.upgrade("pools", *FIXED_BURST, {"image": {"tag": "next"}})
    eventually(lambda: ending("main") and ending("burst"), 60)
    assert (len(pods("hold")), ending("hold")) == (3, [])

    kubernetes.kubectl("scale", "-n", "pools", "replicaset/dsec-hold", "--replicas=2")
    (released,) = eventually(lambda: ending("hold"), 60)
    assert released["deletionGracePeriodSeconds"] == 21600


@pytest.mark.parametrize("name", VARIANTS)
def test_it_is_installed_and_upgraded(kubernetes, name):
    kubernetes.install(name, *VARIANTS[name])
    kubernetes.upgrade(name, *VARIANTS[name], {"cluster": {"lostAfter": 45}})
    manifest = kubernetes.helm(name, "template", "--dry-run=server", "--is-upgrade", values=VARIANTS[name])
    strictly = ("--server-side", "--force-conflicts", "--validate=strict", "--warnings-as-errors")
    kubernetes.kubectl("apply", *strictly, "--dry-run=server", "-f", "-", input=manifest)


def test_an_upgrade_keeps_credentials_and_the_autoscalers_count(kubernetes):
    def credentials():
        return files_of(kubernetes.get("kept", "secret", "dsec-credentials"))

    def upgrade(*values):
        """The workloads whose pods it replaces."""
        kinds = "daemonsets,deployments,statefulsets"
        before = [each["spec"]["template"] for each in kubernetes.get("kept", kinds)["items"]]
        kubernetes.upgrade("kept", BURST, *values)
        after = kubernetes.get("kept", kinds)["items"]
        return {each["metadata"]["name"] for each in after if each["spec"]["template"] not in before}

    kubernetes.install("kept", BURST)
    first = credentials()
    kubernetes.kubectl("scale", "-n", "kept", "replicaset/dsec-hold", "--replicas=4")
    assert upgrade() == set()
    cache = {"main": {"settings": {"cache": {"size_mb": 1000}}}}
    assert upgrade(cache) == {"dsec-main"}
    assert credentials() == first
    assert kubernetes.get("kept", "replicaset", "dsec-hold")["spec"]["replicas"] == 4

    assert upgrade(cache, {"gateway": {"tls": {"hosts": ["dsec.invalid", "192.0.2.7"]}}}) == {"dsec-gateway"}
    second = credentials()
    assert {key for key in first if first[key] != second[key]} == {
        "gateway.crt",
        "gateway.key",
        "gateway.hosts",
    }
    names = run("openssl", "x509", "-noout", "-ext", "subjectAltName", input=second["gateway.crt"])
    assert "DNS:dsec.invalid" in names
    assert "IP Address:192.0.2.7" in names

    with pytest.raises(Failed, match="can't change after the install"):
        upgrade({"etcd": {"replicas": 5}})

    kubernetes.uninstall("kept")
    kubernetes.install("kept")
    assert credentials()["token"] == first["token"]
