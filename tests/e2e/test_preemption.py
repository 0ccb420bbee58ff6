"""Leases, pauses of whole jobs, and rollouts that outlive their trainer and their node."""

import json
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import scripted_trainer
from libdsec import DSecRolloutArgs, ModelReply
from rolling import Stuck, import_clients, in_shell, python, results_of, shout, small, started, with_python
from support import BASE_TAR, BUSYBOX, DEBIAN, SLOWDOWN, eventually, fails, sh


def states(client, job):
    return {info.state for info in client.list(job=job.name)}


@contextmanager
def trainer_process(node, *arguments):
    with subprocess.Popen([sys.executable, *arguments], env=node.env, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def silent_trainer(node, job, lease):
    code = f"""import time, libdsec
client = libdsec.DSecSyncClient()
client.job({job.name!r}).attach(lambda request: print(flush=True) or time.sleep(600), lease={lease})
print(flush=True), time.sleep(600)"""
    return trainer_process(node, "-c", code)


def test_a_lapsed_lease_pauses_the_job_and_its_timeouts_stand_still(node, client, create, job):
    plain = create(BUSYBOX, job=job.name, ttl_running_stop=2)
    with silent_trainer(node, job, lease=1) as trainer:
        trainer.stdout.readline()
        job.submit(in_shell("one", "ask a", timeout=3 * SLOWDOWN, verify="true"))
        trainer.stdout.readline()
        sh(plain, "true")
        trainer.send_signal(signal.SIGSTOP)
        eventually(lambda: job.info().paused and states(client, job) == {"paused"})
        job.submit(in_shell("meanwhile", "ask b"))
        time.sleep(3 * SLOWDOWN)
        assert all(info.usage.reclaimed_bytes is not None for info in client.list(job=job.name))
        info = job.info()
        assert (info.has_trainer, info.queued, info.running, info.model_calls) == (False, 1, 1, 1)
        with job.attach(shout):
            results = results_of(job)
            assert plain.info().state == "running"
    assert (results["one"].run.stdout, results["one"].reward, results["meanwhile"].run.stdout) == (
        "A",
        1,
        "B",
    )
    assert results["one"].held > 3


def test_a_new_trainer_shuts_the_old_one_out_also_after_a_restart(own_node):
    with own_node.client() as old_client, own_node.client("https") as new_client:
        old, new = old_client.job("run"), new_client.job("run")
        first = old.attach(shout)
        sandbox = old_client.run_container(small(job="run"))
        with new.attach(lambda request: ModelReply("new")):
            with fails("lease_lost", naming="another trainer has attached to the job 'run'"):
                first.wait()
            own_node.restart()
            for call in [
                lambda: old.submit(in_shell("late", "true")),
                lambda: list(old.results()),
                lambda: old.acknowledge("any"),
                lambda: sandbox.run_shell("true"),
                lambda: old_client.run_container(small(job="run")),
                *(old.cancel, old.pause, old.stop, sandbox.stop),
            ]:
                with fails("lease_lost"):
                    call()
            old_client.job("other").stop()
            new.submit(in_shell("one", "ask a"))
            assert results_of(new)["one"].run.stdout == "new"


def test_a_pause_on_request_holds_through_a_restart_until_it_is_resumed(own_node):
    with own_node.client() as client, Stuck() as model:
        job = client.job("run")
        with job.attach(model):
            job.submit(in_shell("one", "ask a; ask b"))
            model.await_calls()
            assert [info.state for info in job.pause()] == ["paused"]
            model.go.set()
            own_node.terminate()
            own_node.start()
            eventually(lambda: job.info().has_trainer)
            assert list(job.results(timeout=1)) == []
            assert (job.info().paused, states(client, job)) == (True, {"paused"})
            job.resume()
            assert results_of(job)["one"].run.stdout == "AB"


def test_an_abandoned_job_ends_and_one_that_was_finished_does_not(client, create, job):
    with job.attach(abandon_after=1):
        job.submit(in_shell("one", "sleep 600"))
        plain = create(BUSYBOX, job=job.name)
        started(job, "one")
    assert job.info().abandoned_at < time.time() + 2
    eventually(lambda: client.list(job=job.name) == [])
    result = results_of(job)["one"]
    assert (result.status, result.reward, result.reason) == ("cancelled", None, "its job was abandoned")
    assert plain.info().end_message == "its job was abandoned"

    job.attach(abandon_after=1).close()
    later = create(BUSYBOX, job=job.name)
    eventually(lambda: job.name not in [info.name for info in client.jobs()])
    assert later.info().state == "running"


BLOCKING = """
    import os, urllib.request
    print(urllib.request.urlopen(os.environ["DSEC_MODEL_URL"] + "/x", b"blocking", timeout=2).read().decode())
"""
RETRYING = """
    import asyncio, openai
    client = openai.AsyncOpenAI(timeout=2)
    print(asyncio.run(client.post("/x", cast_to=str, body="retrying")))
"""
GIVING_UP = """
    import os, signal, urllib.request
    ask = lambda text: urllib.request.urlopen(os.environ["DSEC_MODEL_URL"] + "/x", text).read().decode()
    print(ask(b"first"))
    signal.alarm(2)
    print(ask(b"giving up"))
"""


def test_an_agents_own_timeout_does_not_cost_the_rollout(node, client, job, clients):
    def agent(name, code, **fields):
        return DSecRolloutArgs(name, with_python(clients), python(code), verify="true", **fields)

    def first_model(request):
        return ModelReply("sampled once") if request.body == b"first" else stuck(request)

    asked = []
    with Stuck() as stuck, node.client() as other:
        trainer = other.job(job.name).attach(first_model)
        job.submit(agent("retrying", RETRYING))
        stuck.await_calls()
        trainer_holds = client.attach(started(job, "retrying").sandbox).pause()  # The others start meanwhile.
        job.submit(
            [agent("blocking", BLOCKING), agent("giving up", GIVING_UP), agent("once", GIVING_UP, restarts=0)]
        )
        stuck.await_calls(4)
        trainer.close()
        eventually(lambda: states(client, job) == {trainer_holds.state})
    time.sleep(2.5)
    with job.attach(lambda request: asked.append(request.rollout) or shout(request)):
        results = results_of(job)
    once = results.pop("once")
    assert {
        name: (result.run.stdout, result.reward, result.attempts) for name, result in results.items()
    } == {
        "blocking": ("BLOCKING\n", 1, 1),
        "retrying": ('"RETRYING"\n', 1, 1),
        "giving up": ("sampled once\nGIVING UP\n", 1, 2),
    }
    assert once.doubtful_reward == 1
    assert sorted(asked) == ["blocking", "giving up", "once", "retrying"]
    assert (once.status, once.reward, once.error.code, once.error.fault) == (
        "failed",
        None,
        "preempted",
        "platform",
    )


@pytest.mark.one_node_only("it kills the node that the agent runs on")
def test_an_agent_that_gives_up_while_the_node_is_away_runs_again(own_node):
    with own_node.client() as client, Stuck() as model:
        job = client.job("run")
        with job.attach(model):
            job.submit(in_shell("one", "timeout 1 wget -qO- --post-data a $DSEC_MODEL_URL/x"))
            model.await_calls()
            own_node.kill()
            model.go.set()
            time.sleep(1.5)
            own_node.start()
            result = results_of(job)["one"]
    assert (result.run.stdout, result.attempts) == ("A", 2)


def trajectories_in(directory):
    """Without times and ids."""

    def plain(entry):
        result = {
            name: (entry["result"] or {}).get(name)
            for name in ("exit_code", "outcome", "status", "policy_version")
        }
        arguments = {
            name: value for name, value in entry["arguments"].items() if name not in ("job", "env", "sandbox")
        }
        contents = [entry.get(name) for name in ("input", "output", "stdout", "stderr", "error", "dropped")]
        return entry["operation"], arguments, result, contents

    found = {path.name: json.loads(path.read_text()) for path in directory.glob("[!.]*")}
    for each in found.values():
        each["log"] = [plain(json.loads(line)) for line in each["log"].splitlines()]
    return found


@pytest.fixture(scope="module")
def undisturbed():
    return {}


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 8))])
def test_rollouts_survive_kills_of_the_trainer_and_the_node_at_any_moment(
    own_node, tmp_path, undisturbed, seed
):
    with own_node.client() as client:
        client.images.import_(BASE_TAR, DEBIAN)
    import_clients(own_node)

    def train(name):
        (tmp_path / name).mkdir(exist_ok=True)
        return trainer_process(own_node, scripted_trainer.__file__, name, tmp_path / name)

    if not undisturbed:
        with train("calm") as trainer:
            assert trainer.wait(120 * SLOWDOWN) == 0
        undisturbed.update(trajectories_in(tmp_path / "calm"))
    assert len(undisturbed) == 60
    for each in undisturbed.values():
        assert each["ending"] == ["completed", 1, 1, None]
        assert len(set(each["steps"].split())) == len(each["steps"].split()) == scripted_trainer.STEPS

    chance = random.Random(seed)
    kills = {"trainer": 0, "node": 0}
    is_done = False
    while not is_done:
        with train("stormy") as trainer:
            assert trainer.stdout.readline() == b"attached\n"
            for victim in ["node"] * chance.randrange(3) + ["trainer"]:
                try:  # Later and later, so that it ends on a slow machine too.
                    status = trainer.wait(chance.uniform(0, 0.6 + 0.03 * kills["trainer"] ** 1.5) * SLOWDOWN)
                except subprocess.TimeoutExpired:
                    kills[victim] += 1
                    if victim == "node":
                        chance.choice([own_node.kill, own_node.kill, own_node.terminate])()
                        own_node.start()
                else:
                    assert status == 0
                    is_done = True
                    break
        if chance.random() < 0.25:
            time.sleep(1.3)  # The lease lapses.
    assert min(kills.values()) >= 3, kills
    disturbed = trajectories_in(tmp_path / "stormy")
    assert disturbed.keys() == undisturbed.keys()
    logs = "".join(node.log for node in [own_node, *getattr(own_node, "others", [])])
    for name, expected in undisturbed.items():
        assert disturbed[name] == expected, (name, re.findall(".* begins again: .*", logs))
