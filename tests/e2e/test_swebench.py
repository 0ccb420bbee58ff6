"""SWE-bench's evaluation harness, as published, with nothing but DOCKER_HOST changed."""

import json
from functools import partial

import pytest

import outside
from support import SLOWDOWN
from swe_hosts import WAYS, containers, serving
from swe_instance import BUGGY_LINE, IMAGE, RIGHT_LINE, TEST_FILE, Instance, logs_of

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def instance(tmp_path_factory):
    return Instance(tmp_path_factory.mktemp("instance"))


@pytest.fixture(scope="module", params=WAYS)
def env(request, _can_run_nodes, instance):
    with serving(request.param) as env:
        instance.build(env)
        yield env


@pytest.fixture
def grade(instance, env, tmp_path):
    return partial(instance.grade, outside.venv("swebench"), env, tmp_path)


def failed_tests(directory, id):
    status = json.loads((logs_of(directory, id) / "report.json").read_text())[id]["tests_status"]
    return status["FAIL_TO_PASS"]["failure"], status["PASS_TO_PASS"]["failure"]


def test_only_the_right_patch_resolves_an_instance(instance, grade, env, tmp_path):
    right = instance.record["patch"]
    report = grade(
        {
            "right": right,
            "empty": "",
            "wrong": instance.patch(BUGGY_LINE, "if False:  #"),
            "harmful": instance.patch(BUGGY_LINE, f"assert value != 42\n        {RIGHT_LINE}"),
            "malformed": "This is no patch.\n",
        }
    )

    assert report["resolved_ids"] == ["right"]
    assert report["empty_patch_ids"] == ["empty"]
    assert report["unresolved_ids"] == ["harmful", "wrong"]
    assert report["error_ids"] == ["malformed"]
    assert failed_tests(tmp_path, "wrong") == ([f"{TEST_FILE}::LRUCacheTest::test_lru"], [])
    unfixed, broken = failed_tests(tmp_path, "harmful")
    assert unfixed == []
    assert broken != []
    assert "Patch Apply Failed" in (logs_of(tmp_path, "malformed") / "run_instance.log").read_text()
    assert report["unremoved_images"] == [IMAGE]
    assert report["unstopped_containers"] == containers(env) == []


def test_busy_workers_lose_no_result(instance, grade):
    """A verdict counts only between two markers, and those come on the other stream."""
    ids = [f"copy-{number:02}" for number in range(16)]
    report = grade(dict.fromkeys(ids, instance.record["patch"]), "--workers=8")
    assert report["resolved_ids"] == ids


def test_tests_that_hang_are_ended_by_the_timeout(instance, grade, env, tmp_path):
    patch = instance.patch(BUGGY_LINE, f"time.sleep(9999)\n        {RIGHT_LINE}")
    report = grade({"hangs": patch}, f"--timeout={round(10 * SLOWDOWN)}")

    assert report["error_ids"] == ["hangs"]
    output = (logs_of(tmp_path, "hangs") / "test_output.txt").read_text()
    assert "Start Test Output" in output
    assert "Timeout error" in output
    assert "Failed to" not in (logs_of(tmp_path, "hangs") / "run_instance.log").read_text()
    assert containers(env) == []
