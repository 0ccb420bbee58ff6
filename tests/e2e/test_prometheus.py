"""deploy/monitoring, in a real Prometheus that scrapes a cluster."""

import json
import os
import re
import signal
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import pytest
import yaml

from support import REPO, agent_pid_of, eventually, fails, free_port, sh
from tenants import start

PROMETHEUS = REPO / "build/tools/prometheus"
SHIPPED = REPO / "deploy/monitoring"
DASHBOARD = json.loads((SHIPPED / "grafana-dashboard.json").read_text())


@contextmanager
def scraping(home, url, token):
    """With the shipped config, but for the address and the pace. Gives a function that calls its API."""
    if not PROMETHEUS.exists():
        pytest.skip("run scripts/setup --tests for Prometheus")
    text = (SHIPPED / "prometheus.yml").read_text().replace("https", "http").replace("15s", "500ms")
    text = text.replace("/etc/prometheus", str(home))
    config = yaml.safe_load(text.replace("dsec.example.org:8443", url.removeprefix("http://")))
    config["scrape_configs"][0]["http_sd_configs"][0]["refresh_interval"] = "1s"
    (home / "prometheus.yml").write_text(yaml.safe_dump(config))
    (home / "alerts.yml").write_text((SHIPPED / "alerts.yml").read_text())
    (home / "dsec.token").write_text(token + "\n")
    address = f"127.0.0.1:{free_port()}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(what, **query):
        with suppress(OSError), opener.open(f"http://{address}/api/v1/{what}?{urlencode(query)}") as reply:
            return json.load(reply)["data"]
        return {}

    flags = [f"--config.file={home}/prometheus.yml", f"--storage.tsdb.path={home}/data", "--log.level=warn"]
    with subprocess.Popen([PROMETHEUS, *flags, f"--web.listen-address={address}"], env={}) as server:
        try:
            yield ask
        finally:
            server.kill()


def test_every_panel_has_data_and_a_loss_raises_its_alert(new_cluster, tmp_path):
    cluster = new_cluster(nodes=2, gateways=1)
    with cluster.client() as client:
        token = client.projects.create_token("/", rights=["node.read"]).secret
        with scraping(tmp_path, cluster.gateways[0].url, token) as ask:

            def values(expression):
                expression = expression.replace("$node", ".+").replace("$__rate_interval", "1m")
                return [float(each["value"][1]) for each in ask("query", query=expression).get("result", [])]

            eventually(lambda: values("sum(up)") == [3], 30)
            sandboxes = [start(client, job='a "job" \\') for _ in range(3)]
            sh(sandboxes[0], "true")
            with fails("unknown_user"):
                start(client, init_user="nobody-at-all")
            os.kill(agent_pid_of(sandboxes[2]), signal.SIGKILL)
            eventually(lambda: values('sum(dsec_job_sandboxes{dsec_job=~"a .job. ."})') == [2])
            eventually(lambda: values("sum(dsec_starts_total)") == [3])
            for panel in DASHBOARD["panels"]:
                for target in panel.get("targets", ()):
                    eventually(lambda target=target: values(target["expr"]))
            (alert,) = eventually(lambda: ask("alerts")["alerts"])
            assert alert["labels"]["alertname"] == "DsecLostSandboxes"
            assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
            named = set(re.findall(r"\bdsec_\w+", (SHIPPED / "alerts.yml").read_text()))
            assert named <= set(ask("label/__name__/values"))


def test_the_manual_names_every_metric(directory_store):
    node = directory_store.node()
    node.import_busybox()
    with node.client() as client:
        start(client)
        with fails("unknown_user"):
            start(client, init_user="nobody-at-all")
    served = set(re.findall(r"^# TYPE (dsec_\w+)", node.request("GET", "/metrics").body.decode(), re.M))
    documented = set(re.findall(r"`(dsec_(?!gateway|job`)\w+)`", (REPO / "docs/monitoring.md").read_text()))
    assert served == documented


def test_a_node_on_its_own_is_its_one_target(node):
    (group,) = node.request("GET", "/metrics/targets", headers={"Host": "dsec.test:8443"}).json()
    assert group["targets"] == ["dsec.test:8443"]
    assert node.request("GET", f"/metrics?node={group['labels']['__param_node']}").status == 200
    assert node.request("GET", "/metrics?node=0badc0de").json()["code"] == "not_found"
    assert node.request("GET", "/metrics", over="http").status == 401
