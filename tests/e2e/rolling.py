"""What the tests of rollouts share."""

import textwrap
import threading

from libdsec import DSecContainerRunArgs, DSecRolloutArgs, ModelReply
from support import BUSYBOX, DEBIAN, REPO, SLOWDOWN, eventually

# A shell function: `ask TEXT` prints the model's reply.
ASK = 'ask() { wget -qO- --post-data "$1" "$DSEC_MODEL_URL/v1/next"; }; '


def import_clients(node):
    with node.client() as client:
        client.images.import_(REPO / "build/model-clients", "model-clients", at="/opt/python")
        client.images.import_(REPO / "python/libdsec", "sdk", at="/opt/python/libdsec")
    return ["model-clients", "sdk"]


def small(**fields):
    return DSecContainerRunArgs(BUSYBOX, **{"workdir": "/work"} | fields)


def with_python(toolkits=(), **fields):
    return DSecContainerRunArgs(
        DEBIAN, toolkits=toolkits, env={"PYTHONPATH": "/opt/python"}, workdir="/work", **fields
    )


def python(code):
    return ["python3", "-c", textwrap.dedent(code)]


def in_shell(name, script, **fields):
    return DSecRolloutArgs(name, fields.pop("sandbox", None) or small(), ASK + script, **fields)


def shout(request):
    return ModelReply(request.body.upper())


def results_of(job):
    """All of them, by name."""
    found = {result.name: result for result in job.results(timeout=120 * SLOWDOWN)}
    assert job.rollouts() == []
    return found


def result_of(job, rollout):
    job.submit(rollout)
    return results_of(job)[rollout.name]


def started(job, name):
    return eventually(
        lambda: next((r for r in job.rollouts() if r.name == name and r.state == "running"), None), 60
    )


class Stuck:
    """A model that has its calls, and answers when it is let."""

    def __init__(self):
        self.requests = []
        self.go = threading.Event()

    def __call__(self, request):
        self.requests.append(request)
        self.go.wait(60 * SLOWDOWN)
        return shout(request)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.go.set()

    def await_calls(self, count=1):
        eventually(lambda: len(self.requests) >= count, 60)
