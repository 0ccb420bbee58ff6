"""Projects and tokens."""

from stated_limits.cases import Most
from stated_limits.trial import names
from support import MIB

PATH = "Names in a project's path; its bytes"


def project(trial, path):
    return trial.post("/v1/projects", path=path)["path"]


def token(trial, **fields):
    trial.post("/v1/projects/-/tokens", **fields)


def with_grants(trial, count):
    path = project(trial, trial.unique())
    trial.client.projects.create_principal(path, "ann")
    for job in names(count):
        trial.client.projects.grant(path, "ann", ["sandbox.read"], job=job)


CASES = [
    Most(PATH, lambda t, n: project(t, "/".join("d" * n)), far=3 * MIB),
    Most(PATH, lambda t, n: project(t, ("p" * 60 + "/").ljust(n, "q")), figure=1),
    Most("The name of a project or a principal", lambda t, n: project(t, "p" * n), naming="up to 62 more"),
    Most("A principal's grants in one project", with_grants),
    Most("A token's sandboxes; its note", lambda t, n: token(t, sandboxes=names(n)), tried=False),
    Most("A token's sandboxes; its note", lambda t, n: token(t, note="n" * n), figure=1),
    Most("A token's life", lambda t, n: token(t, expires_in=n), naming="10 years"),
    Most("A page of the history", lambda t, n: t.call("GET", f"/v1/projects/-/history?limit={n}")),
]
