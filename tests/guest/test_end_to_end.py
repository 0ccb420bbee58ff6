"""The tests of tests/e2e, run inside the guest."""

import subprocess

import pytest

from guest import REPO, Guest

# Under emulation, it takes minutes to get to the first of them.
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def guest(deb):
    with Guest(REPO) as guest:
        yield guest


def pytest_passes(guest, script):
    return subprocess.run(guest.ssh(f"cd '{REPO}' && {script}"), stdin=subprocess.DEVNULL).returncode == 0


def test_with_nodes_started_from_a_login_shell(guest):
    assert "/session-" in guest.run("cat /proc/self/cgroup")
    assert pytest_passes(guest, ".venv/bin/pytest -q tests/e2e")


def test_with_the_packaged_service(guest, deb):
    guest.run(f"dpkg --install '{deb}'")
    assert pytest_passes(guest, "DSEC_BUILD_DIR=/usr/bin DSEC_TEST_SERVICE=1 .venv/bin/pytest -q tests/e2e")
