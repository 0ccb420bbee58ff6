"""Tests on a host such as users have: Linux 6.1 and systemd, in the guest of scripts/guest.

They need `scripts/setup --guest` and `scripts/package`. Each module boots its guests one at a time.
"""

import os
import platform
import shutil
import subprocess
import sys

import pytest

pytest.register_assert_rewrite("nodes", "support", "machine")

from guest import IMAGE, REPO  # noqa: E402


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(REPO / "tests/guest"):
            item.add_marker(pytest.mark.timeout(6 * 3600 if item.get_closest_marker("long") else 1200))


@pytest.fixture(scope="session")
def deb():
    if platform.machine() != "x86_64":
        pytest.skip("the guest runs the host's programs, and is x86-64")
    assert (IMAGE / "root.stamp").exists(), "the guest is missing: run scripts/setup --guest"
    found = list(REPO.glob("dist/dsec_*.deb"))
    assert len(found) == 1, "the package is missing: run scripts/package"
    return found[0]


@pytest.fixture(scope="session")
def kit(deb, tmp_path_factory):
    """All that a guest gets from the host: the packages, a later version of the .deb, and the demo."""
    kit = tmp_path_factory.mktemp("kit")
    shutil.copy(deb, kit / "dsec.deb")
    _raise_version(deb, tmp_path_factory.mktemp("deb"), kit / "later.deb")

    [wheel] = REPO.glob("dist/*.whl")
    download = ["pip", "download", "--quiet", "--only-binary=:all:", "--dest", kit / "wheels", wheel]
    subprocess.run([sys.executable, "-m", *download], check=True)

    for tree in ("examples", "build/demo"):
        shutil.copytree(REPO / tree, kit / tree)
    if os.environ.get("DSEC_TEST_ALL") == "1":
        (kit / "build/images").mkdir()
        shutil.copy(REPO / "build/images/demo-base.tar", kit / "build/images")
    yield kit
    shutil.rmtree(kit)


def _raise_version(deb, scratch, later):
    root = scratch / "root"
    subprocess.run(["dpkg-deb", "--raw-extract", deb, root], check=True)
    subprocess.run(["sed", "-i", "/^Version:/s/$/+later/", root / "DEBIAN/control"], check=True)
    subprocess.run(["dpkg-deb", "-Znone", "--build", root, later], check=True, stdout=subprocess.DEVNULL)
