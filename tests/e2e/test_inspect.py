"""Inspect, as published, with `--sandbox dsec`."""

import json
import os
import signal
import subprocess
import sys

import pytest

import outside
from adapters import run_checks, type_errors
from support import DEBIAN, SLOWDOWN, agent_pid_of, eventually, sleepers


@pytest.fixture
def environment(node):
    return outside.environment(DSEC_ENDPOINT=node.endpoint)


@pytest.fixture
def inspect(environment):
    """Starts the program."""
    program, started = outside.venv("inspect") / "bin/inspect", []

    def start(*arguments):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        directory = outside.DRIVERS / "inspect"
        started.append(
            subprocess.Popen([program, *arguments], env=environment, cwd=directory, text=True, **streams)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def evaluate(inspect, tmp_path):
    options = ["--sandbox=dsec", "--display=plain", "--log-format=json", f"--log-dir={tmp_path}/logs"]
    return lambda task, *more: inspect("eval", f"tasks.py@{task}", *options, *more)


def output_of(process):
    return process.communicate(timeout=170 * SLOWDOWN)[0]


def log_of(process, tmp_path):
    output = output_of(process)
    logs = list(tmp_path.glob("logs/*.json"))
    assert len(logs) == 1, output
    return json.loads(logs[0].read_text())


def scores(log):
    assert log["status"] == "success", log.get("error")
    return [sample["scores"]["includes"]["value"] for sample in log["samples"]]


def await_sleeper(client):
    return eventually(lambda: next((s for s in client.list() if is_asleep(client, s)), None), 120)


def is_asleep(client, info):
    return (
        info.labels.get("harness") == "inspect"
        and info.state == "running"
        and sleepers(client.attach(info.id))
    )


def inspects(client):
    return client.list(labels={"harness": "inspect"})


def test_the_sdk_imports_no_extra():
    code = "import libdsec, sys; print({'yaml', 'dotenv', 'libdsec.compose'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_each_sample_reaches_its_own_second_service(evaluate, client, tmp_path):
    assert scores(log_of(evaluate("two_services"), tmp_path)) == ["C"] * 4
    assert inspects(client) == []


@pytest.mark.long
def test_self_check_passes_whole(environment):
    summary = run_checks("inspect", "provider_checks.py", environment, "-k", "not test_more")
    assert summary.startswith("50 passed")


@pytest.mark.long
def test_the_rest_of_a_providers_contract(environment):
    summary = run_checks("inspect", "provider_checks.py", environment, "-k", "test_more")
    assert summary.startswith("7 passed")


@pytest.mark.long
def test_files_setup_and_the_tools_that_inspect_injects(evaluate, tmp_path):
    assert scores(log_of(evaluate("injected_tools"), tmp_path)) == ["C"]


@pytest.mark.long
def test_a_lost_sandbox_fails_the_sample_unscored(evaluate, client, tmp_path):
    evaluation = evaluate("command", "-T", "text=sleep 999")
    os.kill(agent_pid_of(client.attach(await_sleeper(client).id)), signal.SIGKILL)
    [sample] = log_of(evaluation, tmp_path)["samples"]
    assert "sandbox_lost" in sample["error"]["traceback"]
    assert not sample.get("scores")


@pytest.mark.long
def test_an_interrupt_leaves_nothing(evaluate, client, tmp_path):
    evaluation = evaluate("command", "-T", "text=sleep 999")
    await_sleeper(client)
    evaluation.send_signal(signal.SIGINT)
    assert log_of(evaluation, tmp_path)["status"] == "cancelled"
    assert inspects(client) == []


@pytest.mark.long
def test_cleanup_takes_one_sample_or_all_of_this_users(evaluate, inspect, client, create):
    colleagues = create(DEBIAN, job="theirs", labels={"harness": "inspect", "started_by": "ann@elsewhere"})
    output = output_of(evaluate("two_services", "--no-sandbox-cleanup"))
    job = inspects(client)[-1].job
    assert f"inspect sandbox cleanup dsec {job}" in output
    assert len(inspects(client)) == 9
    output_of(inspect("sandbox", "cleanup", "dsec", job))
    assert len(inspects(client)) == 7
    output_of(inspect("sandbox", "cleanup", "dsec"))
    assert [info.id for info in inspects(client)] == [colleagues.id]


@pytest.mark.long
def test_the_adapter_fits_inspects_types(tmp_path):
    assert type_errors("inspect", "inspect_ai", tmp_path) == ""
