"""Rollouts on a node whose disk, store or network fails."""

import json
import os
from contextlib import closing, suppress

from cutting_proxy import CuttingProxy
from libdsec import DSecRolloutArgs
from nodes import after_mounting
from rolling import Stuck, in_shell, results_of, shout, small, started
from support import MIB, eventually, fails, sh
from tenants import start


def test_on_a_full_disk_a_reply_waits_to_be_recorded_and_a_key_does_not_run(new_node):
    node = new_node(start=False)
    for name in ("logs", "model-calls"):
        (node.data_dir / name).mkdir(parents=True)
        node.wrapper += after_mounting("-t", "tmpfs", "-o", "size=1m", "tmpfs", node.data_dir / name)
    node.start().import_busybox()
    fillers = [node.data_view / name / "filler" for name in ("logs", "model-calls")]
    with node.client() as client, Stuck() as model, client.job("run").attach(model):
        job, sandbox = client.job("run"), start(client)
        job.submit(in_shell("one", "ask a"))
        model.await_calls()
        for filler in fillers:
            with suppress(OSError):
                filler.write_bytes(bytes(2 * MIB))
        model.go.set()
        eventually(lambda: "waits to be recorded" in node.log)
        padded = "echo x >> /count #" + "x" * 9000
        with fails("disk_full", fault="platform"):
            sandbox.run_shell(padded, key="k")
        assert sh(sandbox, padded.replace("/count", "/other")) == ""
        for filler in fillers:
            filler.unlink()
        assert sh(sandbox, padded, key="k") + sh(sandbox, "cat /count") == "x\n"
        assert sandbox.log().entries[-1]["dropped"] == {"operations": 1}
        assert (results_of(job)["one"].run.stdout, len(model.requests)) == ("A", 1)


def test_a_result_waits_for_a_store_that_is_away_through_a_restart(directory_store):
    node = directory_store.node(patience=1)
    node.import_busybox()
    with node.client() as client, Stuck() as model, client.job("run").attach(model):
        job = client.job("run")
        job.submit(in_shell("one", "ask a"))
        model.await_calls()
        (directory_store.path / "trajectories").touch()  # So that no directory can be made there.
        model.go.set()
        eventually(lambda: "waits to be stored" in node.log)
        assert (client.list(), list(job.results(timeout=0))) == ([], [])
        node.restart()
        (directory_store.path / "trajectories").unlink()
        result = results_of(job)["one"]
        assert (result.status, result.run.stdout, job.model_calls(result)[0].body) == ("completed", "A", b"A")


def test_a_trainer_whose_connections_are_cut_comes_back_by_itself(node, unique):
    with closing(CuttingProxy(node.address("http"))) as proxy:
        with node.client("http", endpoint=f"http://127.0.0.1:{proxy.port}") as client:
            job = client.job(unique)
            with job.attach(shout):
                proxy.cut_once(b'"state":"queued"', upward=False)
                job.submit(in_shell("one", "until [ -e go ]; do sleep 0.05; done; ask alpha; ask beta"))
                sandbox = client.attach(started(job, "one").sandbox)
                proxy.cut_once(b"ALPHA", upward=True)
                sandbox.write_file("go", "")
                result = results_of(job)["one"]
        assert (proxy.cuts, result.run.stdout, result.model_calls, result.attempts) == (2, "ALPHABETA", 2, 1)


def test_the_gateways_death_is_the_platforms_failure(own_node):
    with own_node.client() as client, Stuck() as model, client.job("run").attach(model):
        job = client.job("run")
        job.submit(in_shell("one", "ask a", verify="false"))
        model.await_calls()
        os.kill(own_node.gateway_processes()[0], 9)
        result = results_of(job)["one"]
    assert (result.status, result.reward, result.error.fault) == ("failed", None, "platform")


def test_a_node_that_stops_during_a_grading_grades_again(own_node):
    with own_node.client() as client:
        job = client.job("run")
        job.submit(in_shell("one", "true", verify="sleep 1"))
        eventually(lambda: client.list(labels={"dsec.verify": started(job, "one").sandbox}))
        own_node.terminate()
        own_node.start()
        assert results_of(job)["one"].reward == 1


def test_a_sandbox_that_outlives_its_node_has_its_creation_logged_once(own_node):
    worker = """
        wget -qO- $DSEC_MODEL_URL/a
        wget -qO- --post-data '{"reward": 1}' $DSEC_ENDPOINT/v1/report
    """
    with own_node.client() as client, Stuck() as model, client.job("run").attach(model):
        job = client.job("run")
        job.submit(DSecRolloutArgs("one", small(), worker, worker=small()))
        model.await_calls()
        sandbox = client.attach(started(job, "one").sandbox)
        (before,) = sandbox.log().entries
        own_node.kill()
        own_node.start()
        model.go.set()
        assert results_of(job)["one"].reward == 1
        creations = [entry for entry in sandbox.log().entries if entry["operation"] == "create"]
    assert creations == [before]


def test_a_worker_whose_agent_did_not_outlast_a_pause_begins_again_also_after_a_restart(own_node):
    agent = "began=$(date +%s); wget -qO- $DSEC_MODEL_URL/a; [ $(date +%s) -lt $((began + 2)) ]"
    worker = """
        post() { wget -qO- --post-data "$2" "$DSEC_ENDPOINT/v1/$1"; }
        if post sandboxes/$DSEC_SANDBOX/exec "$AGENT" | grep '"exit_code":0'; then reward=1; else
            reward=0; post sandboxes/$DSEC_SANDBOX/exec '{"command": "sleep 1", "key": "scoring"}'
        fi
        until post report "{\\"reward\\": $reward, \\"info\\": [1e999]}"; do sleep 0.1; done
    """
    env = {"AGENT": json.dumps({"command": agent})}
    with own_node.client() as client, Stuck() as model, client.job("run").attach(model):
        job = client.job("run")
        job.submit(DSecRolloutArgs("one", small(ttl_running_stop=1), worker, worker=small(), env=env))
        model.await_calls()
        sandbox = client.attach(started(job, "one").sandbox)
        job.pause()
        assert list(job.results(timeout=2)) == []
        model.go.set()
        job.resume()
        eventually(lambda: "scoring" in sandbox.log())
        own_node.restart()
        result = results_of(job)["one"]
    assert (result.reward, result.attempts, len(model.requests)) == (1, 2, 1)
    assert result.info == [None]
