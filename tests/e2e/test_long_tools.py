"""What only the long suites run must at least load, since it shares the tests' modules."""

import subprocess
import sys

import pytest

from support import REPO


@pytest.mark.parametrize("tool", ["bench", "tests.fixtures", "tests.soak"])
def test_it_gives_its_help(tool):
    assert b"usage:" in subprocess.check_output([sys.executable, "-m", tool, "--help"], cwd=REPO)
