"""Holds the node to docs/limits.md, under a cap on its memory."""

import re

import pytest

from stated_limits import (
    elsewhere,
    of_builds,
    of_clients,
    of_commands,
    of_fncall,
    of_images,
    of_network,
    of_other_apis,
    of_projects,
    of_requests,
    of_rollouts,
    of_sandboxes,
    of_vms,
)
from stated_limits.page import ROWS
from stated_limits.peaks import CAP
from stated_limits.trial import capped_trial
from support import MIB, REPO

AREAS = (of_requests, of_sandboxes, of_commands, of_images, of_builds, of_network, of_fncall, of_rollouts)
AREAS += (of_projects, of_vms, of_other_apis, of_clients)
CASES = [case for area in AREAS for case in area.CASES]

# A long case fills what a node may hold, such as 2 GiB of calls.
LONG_CAP = 4096 * MIB


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: re.sub(r"\W+", "_", case.row).strip("_"))


def run_under_cap(case, trial):
    kills = trial.cap.kills
    try:
        with trial.leftovers:
            case.run(trial)
        assert trial.cap.holds(trial.node.process.pid)
        trial.call("GET", "/healthz")
    finally:
        if trial.cap.kills > kills:
            trial.cap.add(trial.node.restart().process.pid)  # So that only this case fails.
            pytest.fail("the node passed its cap on memory, and was killed")


@pytest.fixture(scope="module")
def trial(_can_run_nodes):
    with capped_trial(CAP) as trial:
        yield trial


def test_the_cap_kills_what_passes_it(trial):
    assert trial.cap.exit_code_of_hog(CAP + MIB) == -9
    assert trial.cap.kills == 1
    assert trial.cap.holds(trial.node.process.pid)


@each([case for case in CASES if not case.long])
def test_a_limit_holds(trial, case):
    run_under_cap(case, trial)


@pytest.mark.long
@pytest.mark.usefixtures("_can_run_nodes")
@each([case for case in CASES if case.long])
def test_a_costly_limit_holds(request, case):
    world = request.getfixturevalue("world") if case.in_world else None
    with capped_trial(LONG_CAP, case.config, world) as trial:
        run_under_cap(case, trial)


def test_each_row_has_a_test_or_says_that_it_has_none():
    tested = {case.row for case in CASES} | set(elsewhere.TESTS)
    assert tested == {name for name, row in ROWS.items() if not row.is_marked_untested}


def test_the_tests_that_are_named_exist():
    for test in (test for tests in elsewhere.TESTS.values() for test in tests):
        file, name = test.split("::")
        folder, form = (
            ("e2e", rf"def {name}\(") if file.endswith(".py") else ("unit", rf"TEST\w*\(\w+, {name}\)")
        )
        assert re.search(form, (REPO / "tests" / folder / file).read_text()), test
