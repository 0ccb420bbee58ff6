import os

import pytest


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and os.environ.get("DSEC_TEST_ALL") != "1":
        pytest.skip("long: set DSEC_TEST_ALL=1")
