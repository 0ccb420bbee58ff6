"""Rollouts: the ready-made worker and a user's own, their isolation, and results."""

import os

from libdsec import DSecMicroVMRunArgs, DSecRolloutArgs, DSecVerifyArgs
from microvms import SMALL, needs_x86
from rolling import ASK, Stuck, in_shell, python, result_of, results_of, shout, small, started, with_python
from support import BUSYBOX, agent_pid_of, eventually, fails
from tars import member


def by_worker(name, clients, code, **fields):
    prelude = "from libdsec import *\nclient = DSecSyncClient()\n"
    command = python(code)
    command[-1] = prelude + command[-1]
    return DSecRolloutArgs(name, small(), command, worker=with_python(clients), **fields)


def test_the_ready_made_worker_runs_verifies_and_reports(client, job, make_image):
    tests = make_image(member("tests/check", b"#!/bin/sh\ngrep -x RIGHT answer\n"))
    verify = DSecVerifyArgs("/tests/check", tests=tests)
    graded = DSecVerifyArgs("echo ' 0.25' > /score", reward_file="/score")
    infos = job.submit(
        [
            in_shell(
                "right", 'ask "$(cat)" > answer; echo said', stdin="right", verify=verify, labels={"g": "1"}
            ),
            in_shell("wrong", "ask wrong > answer; echo sorry >&2; exit 2", verify=verify),
            in_shell("late", "ask right > answer; sleep 600", verify=verify, timeout=3),
            in_shell("partial", "true", verify=graded),
            in_shell("no score", "true", verify=DSecVerifyArgs("true", reward_file="/score")),
            in_shell("ungraded", "echo 42"),
        ]
    )
    assert [info.state for info in infos] == ["queued"] * 6
    with job.attach(shout, policy_version=7):
        results = results_of(job)
    rewards = {name: result.reward for name, result in results.items()}
    assert rewards == {"right": 1, "wrong": 0, "late": 1, "partial": 0.25, "no score": 0, "ungraded": None}
    assert {(result.status, result.error) for result in results.values()} == {("completed", None)}
    assert results["no score"].reason == "the tests left no '/score'"
    right = results["right"]
    assert (right.run.stdout, right.verdict.stdout, right.labels) == ("said\n", "RIGHT\n", {"g": "1"})
    assert (right.model_calls, right.policy_versions, right.attempts) == (1, ["7"], 1)
    assert (results["wrong"].run.stderr, results["late"].run.outcome) == ("sorry\n", "timed_out")
    entries = job.trajectory(right).entries
    assert [entry["operation"] for entry in entries] == ["model_call", "create", "exec", "verify"]
    assert entries[2]["sandbox"] == right.sandboxes[0]
    assert client.list(job=job.name) == []


def test_submitting_twice_makes_one_and_a_result_stays_until_it_is_acknowledged(job):
    rollout = in_shell("one", "echo $RANDOM$RANDOM", labels={"a": "1", "b": "2"})
    job.submit([rollout, rollout])
    job.submit(in_shell("one", "echo $RANDOM$RANDOM", labels={"b": "2", "a": "1"}))
    (first,) = results_of(job).values()
    assert [info.state for info in job.submit(rollout)] == ["finished"]
    assert list(job.results()) == [first]
    with fails("invalid_argument", naming="'one' has been submitted with other arguments"):
        job.submit([in_shell("two", "true"), in_shell("one", "true")])
    job.acknowledge(first)
    job.acknowledge(["one"])
    assert [info.state for info in job.submit(rollout)] == ["acknowledged"]
    assert (list(job.results()), job.info().results) == ([], 0)
    with fails("not_found", naming="acknowledgement"):
        job.trajectory("one")


def test_a_bad_rollout_is_refused_at_once_or_fails_as_the_callers_fault(job):
    for rollout, naming in [
        (in_shell("", "true"), "name is empty"),
        (in_shell("a", "true", timeout=-1), "the rollout 'a': timeout"),
        (in_shell("a", "true", sandbox=small(memory_limit_mb=1)), "memory_limit_mb"),
        (in_shell("a", "true", sandbox=small(job="other")), "the job that it is submitted to"),
        (in_shell("a", "true", sandbox=small(network_rules={"nonsense": True})), "'nonsense'"),
        (in_shell("a", "true", verify=DSecVerifyArgs("true", keep=["relative"])), "keep"),
        (in_shell("a", "true", verify="true", worker=small()), "calls verify itself"),
        (DSecRolloutArgs("a", BUSYBOX, "true"), "sandbox must be a DSecContainerRunArgs"),
    ]:
        with fails("invalid_argument", naming=naming):
            job.submit(rollout)
    job.submit(
        [
            DSecRolloutArgs("program", small(), ["none"]),
            DSecRolloutArgs("text", small(), "none", verify="false"),
            in_shell("image", "true", sandbox=small(workspace="none")),
        ]
    )
    found = {name: (r.status, r.reward, r.error.code, r.error.fault) for name, r in results_of(job).items()}
    assert found == {
        "program": ("failed", None, "command_not_found", "request"),
        "text": ("failed", None, "command_not_found", "request"),
        "image": ("failed", None, "image_not_found", "request"),
    }


def test_the_platforms_failure_is_no_reward_of_zero_and_a_wrecked_sandbox_is(client, job):
    job.submit(
        [
            in_shell("lost", "sleep 600", verify="false"),
            in_shell("wreck", "head -c 9999 /dev/zero > f", verify=DSecVerifyArgs("true", max_size=10)),
        ]
    )
    os.kill(agent_pid_of(client.attach(started(job, "lost").sandbox)), 9)
    results = results_of(job)
    lost, wreck = results["lost"], results["wreck"]
    assert (lost.status, lost.reward, lost.error.code, lost.error.fault) == (
        "failed",
        None,
        "sandbox_lost",
        "platform",
    )
    assert (wreck.status, wreck.reward, wreck.error.fault) == ("completed", 0, "sandbox")


def test_stragglers_are_cancelled_or_carried_into_the_next_step(client, job):
    with Stuck() as model, job.attach(model, policy_version=1) as trainer:
        job.submit(
            [in_shell("quick", "true"), in_shell("carried", "ask a; ask b"), in_shell("slow", "sleep 600")]
        )
        job.submit(in_shell("grading", "true", verify="sleep 600"))
        assert next(job.results()).name == "quick"
        job.acknowledge("quick")
        assert list(job.results(timeout=0.2)) == []
        with fails("invalid_argument", naming="has no result yet"):
            job.acknowledge("slow")
        model.await_calls()
        eventually(lambda: client.list(job=job.name, labels={"dsec.verify": started(job, "grading").sandbox}))
        assert job.cancel(["slow", "grading", "quick"]) == ["grading", "slow"]
        trainer.release(policy_version=2)
        model.go.set()
        results = results_of(job)
    assert (results["carried"].run.stdout, results["carried"].policy_versions) == ("AB", ["1", "2"])
    assert {(results[name].status, results[name].reward) for name in ("slow", "grading")} == {
        ("cancelled", None)
    }

    job.submit(in_shell("stopped", "sleep 600"))
    started(job, "stopped")
    assert len(job.stop()) == 1
    assert results_of(job)["stopped"].reason == "a client stopped its job"


def test_a_worker_of_ones_own_runs_the_agent_and_reports(job, clients):
    code = """
        import os, urllib.request
        with client.rollout() as rollout:
            step = urllib.request.urlopen(os.environ["DSEC_MODEL_URL"] + "/plan", b"plan").read().decode()
            rollout.sandbox.run_shell(f"echo {step} > f; wget -qO- --post-data inner $DSEC_MODEL_URL/x >> f")
            (fork,) = rollout.sandbox.fork()
            extra = client.run_container(DSecContainerRunArgs("busybox"), key="same")
            verdict = fork.verify("cat f")
            rollout.report(0.5, info={"name": rollout.name, "f": verdict.stdout, "seen": len(client.list())})
    """
    wreck = """
        with client.rollout() as rollout:
            rollout.sandbox.run_shell("rm /bin/sh")
            rollout.sandbox.run_shell("true")
    """
    with job.attach(shout):
        job.submit([by_worker(name, clients, code) for name in "ab"])
        job.submit(
            [by_worker("crash", clients, "print('so far'); 1 / 0"), by_worker("wreck", clients, wreck)]
        )
        results = results_of(job)
    for name in "ab":
        result = results[name]
        assert (result.status, result.reward) == ("completed", 0.5), result.run.stderr
        assert result.info == {"name": name, "f": "PLAN\nINNER", "seen": 3}
        assert [call.caller for call in job.model_calls(name)] == ["worker", "sandbox"]
    assert len({*results["a"].sandboxes, *results["b"].sandboxes}) == 6
    crash, wreck = results["crash"], results["wreck"]
    assert (crash.status, crash.reward, crash.error.code) == ("failed", None, "worker_failed")
    assert (crash.run.stdout, crash.run.stderr.splitlines()[-1]) == (
        "so far\n",
        "ZeroDivisionError: division by zero",
    )
    assert (wreck.status, wreck.reward, wreck.error.code) == ("completed", 0, "no_shell")


def test_a_worker_has_only_its_own_sandboxes_and_the_agent_cannot_reach_it(
    node, client, create, job, clients
):
    job.submit(in_shell("neighbour", "sleep 600"))
    neighbour, plain = started(job, "neighbour").sandbox, create(BUSYBOX, job=job.name).id
    code = f"""
        import socket
        def refusal(call):
            try:
                call()
            except DSecError as error:
                return error.code
        with client.rollout() as rollout:
            own, job = rollout.sandbox, client.job(rollout.job)
            rule = lambda id: lambda: own.set_network_rules({{"sandbox:" + id: True}})
            refusals = [refusal(call) for call in (
                lambda: client.attach({neighbour!r}),
                lambda: client.attach({plain!r}),
                lambda: client.run_container(DSecContainerRunArgs("busybox", job="other")),
                job.stop, job.rollouts, job.attach, lambda: list(job.results()),
                lambda: client.projects.create("mine"),
                lambda: client.projects.create_token(),
                lambda: client.images.remove("busybox"),
                rule({neighbour!r}),
                rule({plain!r}),
                rule("boss"),
            )]
            own.set_network_rules({{"*": False}})
            tries = "wget -qO- http://api.dsec.internal/v1/sandboxes; env | grep -c -e DSEC_ENDPOINT -e TOKEN"
            tries += '; wget -qO- --post-data "{{\\\\"reward\\\\":9}}" $DSEC_MODEL_URL/v1/report'
            inside = own.run_shell(tries)
            rollout.report(1, info=[refusals, inside.stdout, inside.stderr])
    """
    rollout = by_worker("prying", clients, code)
    rollout.worker.labels = {"name": "boss"}
    with job.attach(shout):
        job.submit(rollout)
        result = next(job.results())
    assert result.reward == 1, result.run.stderr
    refusals, stdout, stderr = result.info
    assert refusals == ["sandbox_not_found"] * 2 + ["permission_denied"] * 8 + ["invalid_argument"] * 3
    assert stdout == '0\n{"REWARD":9}'
    assert "bad address 'api.dsec.internal'" in stderr
    assert node.request("POST", "/v1/report", {"reward": 1}).json()["code"] == "permission_denied"


def test_rollouts_wait_for_room_in_a_quota_and_go_with_their_project(tenants):
    manager = tenants.add("lab", max_sandboxes=3)
    job = manager.job("run")
    report = "wget -qO- --post-data '{\"reward\": 2}' $DSEC_ENDPOINT/v1/report"
    job.submit([DSecRolloutArgs(f"r{n}", small(), report, worker=small()) for n in range(6)])
    assert [result.reward for result in results_of(job).values()] == [2] * 6
    assert tenants.admin.job("run").info().results == 0

    limited = tenants.narrowed(
        manager, rights=["job.control", "sandbox.create", "sandbox.exec", "image.read"]
    )
    with fails("permission_denied", naming="sandbox.verify"):
        limited.job("run").submit(in_shell("graded", "true", verify="true"))
    with fails("project_not_empty", naming="6 rollouts or results"):
        tenants.admin.projects.remove(tenants.path("lab"))
    job.submit([in_shell(f"slow{n}", "sleep 600") for n in range(5)])
    eventually(lambda: (job.info().running, job.info().queued) == (3, 2))
    tenants.admin.projects.remove(tenants.path("lab"), force=True)
    again = tenants.add("lab")
    assert (again.jobs(), list(again.job("run").results())) == ([], [])
    assert result_of(again.job("run"), in_shell("r0", "echo anew")).run.stdout == "anew\n"


def test_results_outlive_their_node_in_the_shared_store(store):
    first, second = store.node(), store.node()
    first.import_busybox()
    rollout = in_shell("one", "ask hello > f", verify="grep HELLO f")
    with first.client() as client, client.job("run").attach(shout):
        result = result_of(client.job("run"), rollout)
    first.kill()
    with second.client() as client:
        client.images.gc()
        job = client.job("run")
        assert [info.state for info in job.submit(rollout)] == ["finished"]
        assert list(job.results()) == [result]
        assert (result.reward, job.model_calls(result)[0].body) == (1, b"HELLO")
        job.acknowledge(result)
    with first.start().client() as client:
        assert list(client.job("run").results()) == []


@needs_x86
def test_a_rollout_in_a_microvm_goes_on_after_a_pause(vm_node, unique):
    with vm_node.client() as client, Stuck() as model:
        job = client.job(unique)
        with job.attach(model):
            job.submit(DSecRolloutArgs("vm", DSecMicroVMRunArgs(BUSYBOX, **SMALL), ASK + "ask one; ask two"))
            model.await_calls()
            assert [info.state for info in job.pause()] == ["paused"]
        with job.attach(shout):
            result = results_of(job)["vm"]
    assert (result.run.stdout, result.attempts) == ("ONETWO", 1)
