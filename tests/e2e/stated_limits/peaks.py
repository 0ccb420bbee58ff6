"""Holds the tests of elsewhere.py to the cap on memory too, by the peak of each daemon that they use."""

from contextlib import contextmanager, suppress
from pathlib import Path

from stated_limits.elsewhere import TESTS
from support import BUILD, MIB, status_of

CAP = 384 * MIB

_NAMED = {test for tests in TESTS.values() for test in tests}


def _daemons():
    found = []
    for children in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            processes = [Path("/proc", pid) for pid in children.read_text().split()]
            found += [each for each in processes if (each / "comm").read_text() == "dsec-daemon\n"]
    return found


@contextmanager
def held_to_cap(test):
    """A sanitizer's own memory would count, so those builds are left out."""
    if test not in _NAMED or BUILD.name in ("sanitize", "threads"):
        yield
        return
    for daemon in _daemons():
        (daemon / "clear_refs").write_text("5")  # Resets its peak.
    yield
    for daemon in _daemons():
        peak = status_of((daemon / "status").read_text()).get("VmHWM", "0 kB")  # One that has ended has none.
        assert int(peak.split()[0]) * 1024 <= CAP, f"the daemon's memory reached {peak}"
