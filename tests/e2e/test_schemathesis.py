"""Schemathesis makes requests, right and wrong, from docs/openapi.yaml."""

import json
import os
import subprocess
from contextlib import closing

import pytest

import outside
from nodes import after_mounting
from support import REPO, SLOWDOWN
from world import Namespace

pytestmark = pytest.mark.long

SEED = os.environ.get("DSEC_TEST_SEED") or "1"
CHECKS = (
    "not_the_platforms_fault",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)
CONFIG = """
    [images]
    patience = 1
    [fncall]
    image = "busybox"
    languages.sh = { file = "main.sh", run = ["sh", "{file}"] }
"""
# After a 101 the connection is no longer HTTP, and the tool would send its next request there.
UPGRADES = ("attachTrainer", "lendFile", "tunnel")
# They need a cluster, a VM, a registry or a rollout's worker.
NEVER_SUCCEED = {
    *("drainNode", "fillBurstStore", "forgetNode", "getUse", "listNodes", "moveSandbox", "undrainNode"),
    *("giveInput", "readConsole", "takeScreenshot", "pullImage", "pushImage", "report"),
}


@pytest.fixture
def loopback():
    """Generated requests name hosts. In this namespace none can be reached."""
    with closing(Namespace()) as namespace:
        yield namespace


def test_generated_requests_get_documented_answers(loopback, new_node, tmp_path):
    tool = outside.venv("schemathesis") / "bin/schemathesis"
    enter = ["nsenter", f"--net={loopback.path}"]
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    wrapper = enter + after_mounting("--bind", tmp_path / "nsswitch.conf", "/etc/nsswitch.conf")
    node = new_node(config=CONFIG, vm="", wrapper=wrapper, tcp="http")
    node.import_busybox()

    command = [*enter, tool, "run", REPO / "docs/openapi.yaml", f"--url={node.url}", f"--seed={SEED}"]
    command += [f"--checks={','.join(CHECKS)}", "--phases=coverage,fuzzing", "--max-examples=30"]
    command += [f"--request-timeout={30 * SLOWDOWN}", "--generation-with-security-parameters=false"]
    command += ["--suppress-health-check=all", "--warnings=off", "--no-shrink", "--no-color"]
    command += [f"--exclude-operation-id={name}" for name in UPGRADES]
    environment = outside.environment(
        SCHEMATHESIS_HOOKS=outside.DRIVERS / "generated_requests.py", NODE_URL=node.url, NODE_TOKEN=node.token
    )
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert node.process.poll() is None, node.log
    assert run.returncode == 0, run.stdout + run.stderr

    # Or the run would prove only that the node can say "not found".
    statuses = json.loads((tmp_path / "statuses.json").read_text())
    assert {name for name, counts in statuses.items() if min(map(int, counts)) >= 400} <= NEVER_SUCCEED
