"""What Helm makes of the chart, with no cluster."""

import re

import pytest

from chart import BURST, CHART, Failed, files_of, helm, render
from support import REPO

tomllib = pytest.importorskip("tomllib")

OWN_ETCD = {"etcd": {"endpoints": ["https://etcd.invalid:2379"]}}


def config_of(objects, component):
    return tomllib.loads(files_of(objects["Secret", f"dsec-{component}"])["dsec.toml"])


def test_it_passes_lint():
    helm("lint", "--strict", CHART, values=[BURST, {"burst": {"autoscaling": {"enabled": False}}}])


def test_it_has_the_programs_version():
    version = re.search(r'^version = "(.*)"', (REPO / "pyproject.toml").read_text(), re.MULTILINE)[1]
    assert f"appVersion: {version}\n" in (CHART / "Chart.yaml").read_text()


def test_values_reach_the_toml_as_they_are():
    awkward = 'a "b" \\ \n[store]\t<&> é 😀 \x01 {{ .Values }}'
    settings = {
        "cache": {"size_mb": 12_345_678},
        "fncall": {"cores": 0.5, "languages": {"c++": {"run": ["a", awkward]}}},
        "vm": {"templates": False, "ahead_mb": 0},
        "images": {"default_registry": "", "mirrors": {"docker.io": ["mirror.invalid"]}},
    }
    labels = {"a.b/c": awkward, awkward: "true"}
    objects = render(BURST, {"main": {"settings": settings, "labels": labels, "sandboxes": 1_000_000}})
    config = config_of(objects, "main")
    assert {table: config[table] for table in settings} == settings
    assert type(config["cache"]["size_mb"]) is type(config["cluster"]["sandboxes"]) is int
    assert config["cluster"]["labels"] == labels
    assert config["burst"] == config_of(objects, "burst")["store"] == {"url": "s3://burst/dsec"}
    assert "cache" not in config_of(objects, "burst")


@pytest.mark.parametrize(
    ("values", "naming"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"main": {"store": {"url": ""}}}, "set main.store.url"),
        ({"main": {"store": {"url": "/srv/store"}}}, "/main/store/url"),
        ({"main": {"store": {"url": "/mnt/nfs/dsec"}}}, "main.volumes needs one called nfs"),
        ({"main": {"settings": {"Cluster": {"pool": "burst"}}}}, "can't have [Cluster]"),
        ({"main": {"settings": {"data_dir": "/x"}}}, "/main/settings/data_dir"),
        ({"burst": {"enabled": True}}, "set burst.store.url"),
        ({"burst": {"autoscaling": {"minMachines": 11}}}, "above maxMachines"),
        ({"gateway": {"replica": 3}}, "'replica' not allowed"),
        ({"node": {"hostPath": "/var"}}, "/node/hostPath"),
        ({"node": {"cgroup": "/a/../b"}}, "/node/cgroup"),
        ({"node": {"cgroup": "/kubepods.slice/dsec"}}, "outside the kubelet's"),
        ({"etcd": {"replicas": 2}}, "/etcd/replicas"),
        ({"etcd": {"endpoints": ["http://etcd.invalid:2379"]}}, "/etcd/endpoints/0"),
        (OWN_ETCD, "won't know a CA"),
    ],
)
def test_a_mistake_is_named(values, naming):
    with pytest.raises(Failed, match=re.escape(naming)):
        render(values)
