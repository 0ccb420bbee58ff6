"""Jobs, rollouts and their model calls."""

import http.client
import time
from contextlib import closing

from libdsec import DSecRolloutArgs, ModelReply
from rolling import Stuck, in_shell, python, result_of, shout, with_python
from stated_limits.cases import Holds, Least, Most
from stated_limits.trial import names
from support import BUSYBOX, MIB

AT_ONCE = "Rollouts or names in one call"
LEASE = "A lease's `seconds`"
REPORT = "A worker's `info`; its error's message"

# `send` gives a connection on which a request has gone out.
AGENT = """
import http.client, json, os, select, socket, sys
def send(body, host="model.dsec.internal", path="/"):
    connection = http.client.HTTPConnection(host)
    connection.request("POST", path, body)
    return connection
"""


def new_job(trial):
    job = trial.client.job(trial.unique())
    trial.leftovers.callback(job.stop)
    return job


def rollout(name, **fields):
    return {"name": name, "sandbox": {"container_image": BUSYBOX}, "run": {"command": "true"}} | fields


def submit(trial, rollouts):
    trial.post(f"/v1/jobs/{new_job(trial).name}/rollouts", rollouts=rollouts)


def full_project(trial):
    """The headers for a project whose quota lets no rollout start."""
    project = trial.client.projects.create(trial.unique(), max_sandboxes=1).path
    trial.leftovers.callback(trial.client.projects.remove, project, force=True)
    trial.client.images.share(BUSYBOX, project)
    headers = {"Dsec-Project": project}
    trial.call("POST", "/v1/sandboxes", {"container_image": BUSYBOX}, **headers)
    return headers


def queued(trial, count, **fields):
    headers = full_project(trial)
    every, step = names(count), 1 if fields else 1000
    for first in range(0, count, step):
        rollouts = [rollout(name, **fields) for name in every[first : first + step]]
        trial.call("POST", "/v1/jobs/queued/rollouts", {"rollouts": rollouts}, **headers)


def with_arguments(trial, size):
    queued(trial, size // (4 * MIB) + 1, run={"command": ": #".ljust(4 * MIB, "x")})


def with_jobs(trial, count):
    """On one connection, since a job that was only asked about is forgotten after a minute."""
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = trial.node.connect()
        for name in names(count - 1):
            connection.request("GET", f"/v1/jobs/{name}")
            connection.getresponse().read()
    trial.call("GET", "/v1/jobs/last")


def leased(trial, seconds):
    trial.call("GET", f"/v1/jobs/{trial.unique()}/trainer?lease=l&seconds={seconds}", Upgrade="tcp")


def versioned(trial, size):
    with new_job(trial).attach(lambda request: ModelReply(b""), policy_version="v" * size):
        pass


def output_of_agent(trial, code, model, **fields):
    job = new_job(trial)
    assert trial.debian
    with job.attach(model):
        result = result_of(job, DSecRolloutArgs("agent", with_python(), python(AGENT + code), **fields))
    return result.run.stdout or result.run.stderr


def a_large_reply_fails(trial, most):
    def model(request):
        return ModelReply(bytes(int(request.body)))

    code = (
        f"for size in ({most}, {most + 1}): r = send(str(size)).getresponse(); print(r.status, len(r.read()))"
    )
    first, second = output_of_agent(trial, code, model).splitlines()
    assert first == f"200 {most}"
    assert int(second.split()[0]) >= 400


def calls_past_the_most_are_refused(trial, most, _bytes):
    # Each is given up, so that the next need not wait for its place.
    code = f"""
for number in range({most} + 9):
    connection = send(str(number))
    if select.select([connection.sock], [], [], 0.1)[0]:
        print(number, connection.getresponse().status)
        break
    connection.close()
"""
    with Stuck() as model:
        number, status = map(int, output_of_agent(trial, code, model).split())
    assert (number >= most, status) == (True, 413)


def calls_past_the_bytes_are_refused(trial, _calls, size):
    each = 30 * MIB
    code = f"print(*(send(os.urandom({each})).getresponse().status for _ in range({size // each + 1})))"
    statuses = output_of_agent(trial, code, lambda request: ModelReply(b""))
    assert statuses.split() == ["200"] * (size // each) + ["413"]


def further_calls_wait(trial, most, size):
    code = f"""
large = [send(bytes({size // 3})) for _ in range(4)]
first = select.select([each.sock for each in large], [], [])[0][0]
print(first.recv(12).decode(), flush=True)
"""
    with Stuck() as model:
        assert output_of_agent(trial, code, model) == "HTTP/1.1 413\n"
    job = new_job(trial)
    with Stuck() as model, job.attach(model):
        job.submit(in_shell("many", f"for n in $(seq {most + 1}); do ask $n & done; wait"))
        model.await_calls(most)
        time.sleep(1)
        assert len(model.requests) == most
        model.go.set()
        model.await_calls(most + 1)


def further_connections_are_closed(trial, most):
    code = f"""
held = []
try:
    while len(held) <= {most}:
        connection = http.client.HTTPConnection("api.dsec.internal")
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        held.append(connection)
except ConnectionError:
    print(len(held))
"""
    assert output_of_agent(trial, code, shout, worker=with_python()) == f"{most}\n"


def a_large_report_is_refused(trial, info, message):
    code = f"""
def report(**fields):
    print(send(json.dumps(fields), "api.dsec.internal", "/v1/report").getresponse().status)
report(info="x" * {info - 1})
report(error=dict(code="internal", message="x" * {message + 1}, fault="request"))
"""
    assert output_of_agent(trial, code, lambda request: ModelReply(b""), worker=with_python()) == "413\n413\n"


CASES = [
    Most(AT_ONCE, lambda t, n: submit(t, [rollout("same")] * n)),
    Most(AT_ONCE, lambda t, n: t.post(f"/v1/jobs/{t.unique()}/cancel", names=names(n)), far=200_000),
    Most("A rollout's name; a policy's version", lambda t, n: submit(t, [rollout("r" * n)])),
    Most("A rollout's name; a policy's version", versioned, figure=1),
    Most("`restarts`", lambda t, n: submit(t, [rollout("r", restarts=n)])),
    Most("A wait for results", lambda t, n: t.call("GET", f"/v1/jobs/{t.unique()}/results?wait={n}")),
    Least(LEASE, leased, tried=False),
    Most(LEASE, leased, figure=1, tried=False),
    Most("A job's rollouts that are not acknowledged", queued, tried=False, long=True),
    Most(
        "Arguments of a node's unfinished rollouts",
        with_arguments,
        naming="unfinished rollouts",
        tried=False,
        long=True,
    ),
    Most("Jobs of a project of the root, with those under it", with_jobs, tried=False, long=True),
    Holds("All its model calls; their bytes", calls_past_the_bytes_are_refused, long=True),
    Holds("A model's reply", a_large_reply_fails, long=True),
    Holds("A rollout's model calls with no reply; their bytes", calls_past_the_most_are_refused, long=True),
    Holds("A sandbox's model calls in flight; their bytes", further_calls_wait, long=True),
    Holds("A worker's connections", further_connections_are_closed, long=True),
    Holds(REPORT, a_large_report_is_refused, long=True),
]
