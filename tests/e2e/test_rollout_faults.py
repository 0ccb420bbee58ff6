"""Rollouts on a node whose disk, store or network fails."""

import os
from contextlib import closing, suppress

from cutting_proxy import CuttingProxy
from libdsec import DSecRolloutArgs
from rolling import ASK, Stuck, in_shell, python, results_of, shout, small, started, with_python
from support import MIB, after_mounting, eventually, fails, sh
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


def test_a_worker_whose_agent_did_not_outlast_a_pause_begins_again(job, clients):
    agent = ASK + "began=$(date +%s); ask a; [ $(date +%s) -lt $((began + 2)) ]"
    code = f"""
        from libdsec import DSecSyncClient
        with DSecSyncClient() as client, client.rollout() as rollout:
            rollout.report(float(rollout.sandbox.run_shell({agent!r}).exit_code == 0))
    """
    with Stuck() as model, job.attach(model):
        job.submit(
            DSecRolloutArgs("one", small(ttl_running_stop=1), python(code), worker=with_python(clients))
        )
        model.await_calls()
        job.pause()
        assert list(job.results(timeout=2)) == []
        model.go.set()
        job.resume()
        result = results_of(job)["one"]
    assert (result.reward, result.attempts, len(model.requests)) == (1, 2, 1)
