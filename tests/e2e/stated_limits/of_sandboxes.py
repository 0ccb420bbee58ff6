"""Making and listing sandboxes."""

from stated_limits.cases import Holds, Least, Most, ranged
from stated_limits.trial import names, path_of
from support import BUSYBOX, MIB, fails, sh
from tars import member

NAME = "The name of a job, user, label, variable or note"
TEXT = "A search's `text`; the words in it"
NOTES = "Notes; their texts together"


def protecting(trial, paths):
    image = trial.node.import_members(trial.unique(), *(member(path) for path in paths)).name
    trial.create(workspace=image, protected_paths=[f"/{path}" for path in paths])


def long_protected_paths_are_refused(trial, most):
    protecting(trial, [f"{name}/{path_of(250)}" for name in names(32)])
    with fails("limit_exceeded", naming="32 KiB"):
        protecting(trial, [f"{name}/{path_of(most // 32)}" for name in names(32)])


def passing_note(trial, size):
    trial.call("PUT", f"{trial.box}/notes/large", {"text": "x" * size, "passing": True})


def oldest_passing_note_goes(trial, most, _bytes):
    notes = f"/v1/sandboxes/{trial.sandbox().id}/notes"
    for name in names(most + 1):
        trial.call("PUT", f"{notes}/{name}", {"text": "x", "passing": True})
    assert trial.call("GET", f"{notes}/n1") == {"text": "x"}
    with fails("not_found"):
        trial.call("GET", f"{notes}/n0")


def only_the_last_ended_are_listed(trial, most):
    for name in names(most + 1):
        trial.create(labels={"name": name})
    assert {info.labels["name"] for info in trial.client.list(all=True)} == set(names(most + 1)[1:])


def further_changes_are_left_out(trial, most):
    sandbox = trial.sandbox()
    sh(sandbox, f"seq {most + 1} | xargs touch")
    listing = trial.call("GET", f"/v1/sandboxes/{sandbox.id}/changes?limit={most}")
    assert (len(listing["changes"]), listing["truncated"]) == (most, True)


def main_that_lives(trial, seconds):
    trial.post(f"/v1/sandboxes/{trial.sandbox().id}/main", argv=["true"], least_life=seconds)


CASES = [
    *ranged("`memory_limit_mb`", lambda t, n: t.create(memory_limit_mb=n)),
    Least(
        "`memory_limit_mb`",
        lambda t, n: t.create(backend="microvm", memory_limit_mb=n),
        figure=2,
        tried=False,
    ),
    *ranged("`cpu_cores_limit`", lambda t, n: t.create(cpu_cores_limit=n)),
    *ranged("`disk_limit_mb`", lambda t, n: t.create(disk_limit_mb=n), tried=False),
    *ranged("`pids_limit`", lambda t, n: t.create(pids_limit=n)),
    Most("`output_grace`, `least_life`", lambda t, n: t.create(output_grace=n)),
    Most("`output_grace`, `least_life`", main_that_lives, tried=False),
    Most("Toolkits", lambda t, n: t.create(toolkits=[BUSYBOX] * n), far=200_000),
    Most(NAME, lambda t, n: t.create(job="j" * n), far=7 * MIB),
    Most(NAME, lambda t, n: t.create(init_user="u" * n), tried=False),
    Most(NAME, lambda t, n: t.create(labels={"l" * n: ""})),
    Most(NAME, lambda t, n: t.create(env={"V" * n: ""})),
    Most(NAME, lambda t, n: t.create(notes={"n" * n: ""})),
    Most("Labels; the value of one", lambda t, n: t.create(labels=dict.fromkeys(names(n), "")), far=200_000),
    Most("Labels; the value of one", lambda t, n: t.create(labels={"l": "v" * n}), figure=1),
    Most("Protected paths", lambda t, n: protecting(t, names(n))),
    Holds("Those and the directories above them", long_protected_paths_are_refused),
    Most(NOTES, lambda t, n: t.create(notes=dict.fromkeys(names(n), ""))),
    Most(NOTES, lambda t, n: t.create(notes={"n": "x" * n}), figure=1),
    Most("Passing notes; their texts together", passing_note, figure=1),
    Holds("Passing notes; their texts together", oldest_passing_note_goes, long=True),
    Most("Forks of one call", lambda t, n: t.post(f"{t.box}/fork", count=n), tried=False, far=1 << 62),
    Most(TEXT, lambda t, n: t.call("GET", f"/v1/search?text={'%20'.join(names(n))}"), figure=1),
    Most(TEXT, lambda t, n: t.call("GET", f"/v1/search?text={'x' * n}")),
    Most("Its `limit`; its `offset`", lambda t, n: t.call("GET", f"/v1/search?limit={n}"), far=1 << 62),
    Most("Its `limit`; its `offset`", lambda t, n: t.call("GET", f"/v1/search?offset={n}"), figure=1),
    Most("Changed files in one listing", lambda t, n: t.call("GET", f"{t.box}/changes?limit={n}")),
    Holds("Changed files in one listing", further_changes_are_left_out),
    Holds("Ended sandboxes in a listing", only_the_last_ended_are_listed, long=True),
]
