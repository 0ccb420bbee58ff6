"""Memory and descriptors of the node's lasting processes, over a stretch in which none restarts."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from support import status_of

MEMORY, DESCRIPTORS = "memory", "descriptors"
FEWEST_SAMPLES = 6


class Trend(NamedTuple):
    """The lowest reading of the middle third, and of the last: it is the floor that a leak raises."""

    earlier: int
    later: int
    allowed: int


def trend_of(quantity, readings):
    """The first third is for pools and caches to fill."""
    third = len(readings) // 3
    earlier, later = min(readings[-2 * third : -third]), min(readings[-third:])
    return Trend(earlier, later, earlier + (max(earlier // 10, 2048) if quantity == MEMORY else 4))


def _start_time(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])


def _kibibytes(pid):
    """Its own: pages of files come and go with the host's page cache."""
    status = status_of(Path(f"/proc/{pid}/status").read_text())
    return sum(int(status[field].split()[0]) for field in ("RssAnon", "RssShmem", "VmSwap"))


class Gauges:
    def __init__(self, node, referee):
        self.node, self.referee = node, referee
        self.pids = {}
        self.readings = defaultdict(list)
        self.trends = {}

    def sample(self):
        # Each earlier daemon's cache process stays for as long as a sandbox of its does.
        pids = {
            "dsec-daemon": self.node.process.pid,
            "dsec-cache": max(self.node.cache_processes(), key=_start_time),
            "dsec-gateway": max(self.node.gateway_processes(), key=_start_time),
        }
        for program, pid in pids.items():
            if self.pids.get(program, pid) != pid:
                self.referee.breach("crash", f"{program} has been replaced")
            self.readings[program, MEMORY].append(_kibibytes(pid))
            self.readings[program, DESCRIPTORS].append(len(os.listdir(f"/proc/{pid}/fd")))
        self.pids = pids

    def judge(self):
        for (program, quantity), readings in self.readings.items():
            trend = self.trends[program, quantity] = trend_of(quantity, readings)
            if trend.later > trend.allowed:
                self.referee.breach(f"growing {quantity}", f"of {program}: {readings}")
