"""One node leads a job, and its rollouts run on all. See also conformance.py."""

import subprocess
import time
from collections import Counter
from contextlib import ExitStack

from libdsec import DSecError
from rolling import Stuck, in_shell, results_of, shout, small
from support import BUSYBOX, eventually, sh


def lead_of(cluster, job):
    def leads(node):
        with node.client() as direct:
            return job.name in [each.name for each in direct.jobs()]

    (lead,) = filter(leads, cluster.nodes)
    return lead


def node_in(sandbox_id):
    return sandbox_id.split("-")[1]


def test_a_jobs_rollouts_run_on_all_nodes_and_talk_to_one_trainer(cluster, unique):
    job = cluster.admin.job(unique)
    with Stuck() as model, job.attach(model, policy_version="v1"):
        job.submit([in_shell(f"r{index}", f"ask word{index}") for index in range(24)])
        model.await_calls(24)
        assert {each.state for each in job.rollouts()} == {"running"}
        model.go.set()
        results = results_of(job)
    assert {name: result.run.stdout for name, result in results.items()} == {
        f"r{index}": f"WORD{index}" for index in range(24)
    }
    assert {(result.attempts, *result.policy_versions) for result in results.values()} == {(1, "v1")}
    counts = Counter(node_in(result.sandboxes[0]) for result in results.values())
    assert len(counts) == 3
    assert max(counts.values()) <= 12, counts
    assert [each.name for each in cluster.admin.jobs() if each.name == unique] == [unique]


def test_rollouts_wait_for_a_quota_in_one_line(cluster, unique):
    cluster.admin.projects.create(unique, max_sandboxes=4)
    cluster.admin.images.share(BUSYBOX, unique)
    client = cluster.client(token=cluster.admin.projects.create_token(unique).secret)
    job = client.job("run")
    with Stuck() as model, job.attach(model):
        job.submit([in_shell(f"r{index}", "ask a") for index in range(9)])
        model.await_calls(4)
        eventually(lambda: client.projects.usage(unique).used.sandboxes == 4)
        assert len(client.list()) == len(model.requests) == 4
        model.go.set()
        assert {result.status for result in results_of(job).values()} == {"completed"}
    cluster.admin.projects.remove(unique, force=True)


def test_a_rollout_that_no_node_could_hold_fails_with_the_reason(cluster, unique):
    job = cluster.admin.job(unique)
    job.submit([in_shell("b", ":", sandbox=small(node_labels={"zone": "b"}))])
    job.submit([in_shell("c", ":", sandbox=small(node_labels={"zone": "c"}))])
    results = results_of(job)
    assert node_in(results["b"].sandboxes[0]) == cluster.nodes[2].id
    assert (results["c"].error.code, results["c"].error.message) == (
        "unsupported",
        "no node has the labels 'pool=main' 'zone=c'",
    )


def test_a_trainers_going_pauses_its_sandboxes_on_every_node_and_its_successor_shuts_it_out(cluster, unique):
    old, new = cluster.client(), cluster.client()
    sandboxes = [cluster.start_on(node, old, job=unique) for node in cluster.nodes]

    def states():
        return {info.state for info in new.list(job=unique)}

    with old.job(unique).attach():
        pass
    eventually(lambda: states() == {"paused"})
    with old.job(unique).attach():
        eventually(lambda: states() == {"running"})
        with new.job(unique).attach():
            for sandbox in sandboxes:
                eventually(lambda sandbox=sandbox: not is_allowed(sandbox))
                assert sh(new.attach(sandbox.id), "echo mine") == "mine\n"
    new.job(unique).stop()


def is_allowed(sandbox):
    try:
        return sandbox.run_shell(":").exit_code == 0
    except DSecError as error:
        return error.code != "lease_lost"


def end_replaced_attempts(cluster, node):
    """As a reboot would. It is cut off from its lead but not from the store, where it must change nothing."""

    def stored():
        return {path: path.read_bytes() for path in (cluster.store / "results").rglob("*") if path.is_file()}

    before = stored()
    with node.client() as direct:
        for info in direct.list():
            direct.attach(info.id).stop()
    time.sleep(1.5)
    assert stored() == before


SLOW_LOCKS = """
    #include <sys/syscall.h>
    #include <unistd.h>
    int fcntl64(int fd, int command, long argument) {
        if (command == 6) usleep(5000);
        return syscall(SYS_fcntl, fd, command, argument);
    }
"""


def with_slow_databases(node, directory):
    """From its next start. The command is F_SETLK, which SQLite gives for each transaction."""
    library = directory / f"{node.home.name}.so"
    subprocess.run(["gcc", "-shared", "-xc", "-o", library, "-"], input=SLOW_LOCKS, text=True, check=True)
    node.env |= {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    return node


def test_a_lead_that_restarts_slowly_keeps_its_jobs_and_all_their_rollouts(new_cluster, tmp_path):
    """Several jobs, since each time of a lead's beginning is rounded in its own way."""
    cluster = new_cluster(2, 1)
    jobs = [cluster.admin.job(f"run{index}") for index in range(8)]
    with ExitStack() as stack:
        model = stack.enter_context(Stuck())
        for job in jobs:
            stack.enter_context(job.attach(model))
            job.submit([in_shell(f"r{index}", f"ask word{index}") for index in range(6)])
        model.await_calls(48)
        for node in cluster.nodes:
            with_slow_databases(node, tmp_path).restart()
            time.sleep(1)
        model.go.set()
        endings = Counter((each.status, each.attempts) for job in jobs for each in results_of(job).values())
    assert endings == {("completed", 1): 48}


def test_the_rollouts_of_a_lost_node_run_again_elsewhere(new_cluster):
    cluster = new_cluster(3, 1, lost_after=3)
    job = cluster.admin.job("run")
    with Stuck() as model, job.attach(model):
        job.submit([in_shell(f"r{index}", f"ask word{index}") for index in range(9)])
        model.await_calls(9)
        doomed = next(node for node in cluster.nodes if node is not lead_of(cluster, job))
        there = {each.name for each in job.rollouts() if node_in(each.sandbox) == doomed.id}
        assert there
        cluster.network.cut(doomed.address)
        model.await_calls(9 + len(there))
        model.go.set()
        results = results_of(job)
        assert {name: (result.run.stdout, result.attempts) for name, result in results.items()} == {
            f"r{index}": (f"WORD{index}", 2 if f"r{index}" in there else 1) for index in range(9)
        }
        end_replaced_attempts(cluster, doomed)
        cluster.network.heal(doomed.address)
        eventually(lambda: not doomed.sandbox_dirs(), 30)
        assert results_of(job) == results


def test_a_job_goes_on_under_a_new_lead_when_its_own_is_lost(new_cluster):
    cluster = new_cluster(3, 1, lost_after=3)
    job = cluster.admin.job("run")
    secretive = small(env={"KEY": "hush-hush"})
    with Stuck() as model, job.attach(model):
        job.submit(
            [
                in_shell("early", "echo done"),
                *(in_shell(f"r{index}", "ask $KEY", sandbox=secretive) for index in range(6)),
            ]
        )
        model.await_calls(6)
        early = next(iter(job.results()))
        copies = [path.read_bytes() for path in (cluster.store / "backlog").rglob("*") if path.is_file()]
        assert len(copies) == 6
        assert not any(b"hush" in copy for copy in copies)
        lead = lead_of(cluster, job)
        cluster.network.cut(lead.address)
        model.await_calls(12)
        model.go.set()
        results = results_of(job)
        assert results.pop("early") == early
        assert [(result.run.stdout, result.attempts) for result in results.values()] == [("HUSH-HUSH", 2)] * 6
        eventually(lambda: not any(node.sandbox_dirs() for node in cluster.nodes if node is not lead))
        cluster.network.heal(lead.address)
        cluster.await_state(lead, "ready")
        eventually(lambda: job.info() and not lead.sandbox_dirs(), 30)
        assert results_of(job) == results | {"early": early}
    assert not [path for path in (cluster.store / "backlog").rglob("*") if path.is_file()]


def test_a_lead_that_was_replaced_publishes_nothing(new_cluster):
    cluster = new_cluster(2, 1, lost_after=3)
    job = cluster.admin.job("run")
    with Stuck() as model, job.attach(model):
        job.submit([in_shell(f"r{index}", "ask a") for index in range(6)])
        model.await_calls(6)
        lead = lead_of(cluster, job)
        cluster.network.cut(lead.address)
        model.await_calls(12)
        end_replaced_attempts(cluster, lead)
        eventually(lambda: "giving up the job" in lead.log)
        model.go.set()
        assert [result.run.stdout for result in results_of(job).values()] == ["A"] * 6
        cluster.network.heal(lead.address)


def test_a_drained_node_gets_no_more_of_a_jobs_rollouts(cluster, unique):
    job = cluster.admin.job(unique)
    with job.attach(shout):
        lead = lead_of(cluster, job)
        cluster.admin.cluster.drain(lead.id)
        try:
            job.submit([in_shell(f"r{index}", "ask a") for index in range(8)])
            assert lead.id not in {node_in(result.sandboxes[0]) for result in results_of(job).values()}
        finally:
            cluster.admin.cluster.undrain(lead.id)
    cluster.await_state(lead, "ready")
