"""Harbor, as published, with dsec as its environment. The node is in a closed world."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import outside
from adapters import run_checks, type_errors
from support import SLOWDOWN
from tars import member

pytestmark = pytest.mark.long


@pytest.fixture
def environment(world_node):
    downloads = ("ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    switches = {f"LITELLM_LOCAL_{name}": True for name in downloads}
    yield outside.environment(DSEC_ENDPOINT=world_node.endpoint, **switches)
    with world_node.client() as client:
        assert client.list() == []


@pytest.fixture
def run(environment, tmp_path):
    """Gives the directory of each trial."""

    def run(task, *more, agent="oracle"):
        command = [outside.venv("harbor") / "bin/harbor", "run", "--env", "libdsec.harbor:DSecEnvironment"]
        command += [
            "--path",
            outside.DRIVERS / "harbor" / task,
            "--agent",
            agent,
            "--jobs-dir",
            tmp_path,
            *more,
        ]
        options = {
            "stdin": subprocess.DEVNULL,
            "capture_output": True,
            "text": True,
            "timeout": 600 * SLOWDOWN,
        }
        result = subprocess.run(command, env=environment, cwd=tmp_path, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return [path.parent for path in tmp_path.glob("*/*/result.json")]

    return run


@pytest.fixture
def _tmux(world_node):
    """An image with the host's tmux, and its libraries and loader apart from the base's."""
    program = shutil.which("tmux")
    libraries = [
        Path(path) for path in re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
    ]
    loader = next(path.name for path in libraries if path.name.startswith("ld-"))
    script = f'#!/bin/sh\nexec /opt/tmux/{loader} --library-path /opt/tmux /opt/tmux/tmux "$@"\n'
    files = (member(f"opt/tmux/{path.name}", path.read_bytes()) for path in [Path(program), *libraries])
    world_node.import_members("tmux", member("usr/local/bin/tmux", script.encode()), *files)


def reward(trial):
    result = json.loads((trial / "result.json").read_text())
    assert result["exception_info"] is None, result["exception_info"]["exception_traceback"]
    return result["verifier_result"]["rewards"]["reward"]


def test_the_oracle_solves_a_task_in_several_trials_at_once(run):
    trials = run("hello", "--n-attempts", "4", "--n-concurrent", "4")
    assert [reward(trial) for trial in trials] == [1] * 4
    assert (trials[0] / "artifacts/logs/artifacts/greeting").read_text() == "hello agent 1\n"


def test_an_agent_that_does_nothing_gets_nothing(run):
    assert [reward(trial) for trial in run("hello", agent="nop")] == [0]


@pytest.mark.usefixtures("_tmux")
def test_a_server_in_tmux_and_a_second_service_last_until_the_tests(run):
    [trial] = run("terminal")
    assert reward(trial) == 1
    assert "GET /word" in (trial / "artifacts/srv/requests").read_text()


def test_each_phase_has_its_own_network_policy(run):
    [trial] = run("phases")
    assert reward(trial) == 1
    reached = (trial / "verifier/test-stdout.txt").read_text()
    assert reached == "start: a.test b.test | agent: a.test | verifier: \n"


@pytest.mark.usefixtures("_tmux")
def test_the_rest_of_an_environments_contract(environment):
    assert run_checks("harbor", "environment_checks.py", environment).startswith("7 passed")


def test_the_adapter_fits_harbors_types(tmp_path):
    assert type_errors("harbor", "harbor", tmp_path) == ""
