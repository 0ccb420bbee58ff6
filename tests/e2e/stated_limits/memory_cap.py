"""A cgroup that kills a process at so much memory."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from support import MIB, eventually

_TOP = Path("/sys/fs/cgroup")

# Joins the cgroup as the first to be killed, and takes one mebibyte after another.
_HOG = """
import os, sys
with open("/proc/self/oom_score_adj", "w") as score:
    score.write("1000")
with open(sys.argv[1], "w") as members:
    members.write(str(os.getpid()))
held = [b"x" * (1 << 20) for _ in range(int(sys.argv[2]))]
"""


class MemoryCap:
    """Swap is no way round it. What a member starts is under it too, but for sandboxes, which move out."""

    def __init__(self, name, size):
        self.size = size
        self._is_v2 = (_TOP / "cgroup.controllers").exists()
        if self._is_v2:
            self._path = _TOP / name
            settings = {"memory.max": size, "memory.swap.max": 0}
        else:
            own = re.search(r"\bmemory[^:]*:/(.*)", Path("/proc/self/cgroup").read_text())[1]
            parent = _TOP / "memory" / own
            self._path = (parent if parent.exists() else _TOP / "memory") / name
            settings = {"memory.limit_in_bytes": size, "memory.memsw.limit_in_bytes": size}
        self._path.mkdir()
        for file, value in settings.items():
            if (self._path / file).exists():
                (self._path / file).write_text(str(value))

    def add(self, pid):
        (self._path / "cgroup.procs").write_text(str(pid))

    def holds(self, pid):
        return str(pid) in (self._path / "cgroup.procs").read_text().split()

    @property
    def kills(self):
        events = self._path / ("memory.events" if self._is_v2 else "memory.oom_control")
        return int(re.search(r"^oom_kill (\d+)", events.read_text(), re.M)[1])

    def exit_code_of_hog(self, size):
        command = [sys.executable, "-S", "-c", _HOG, self._path / "cgroup.procs", str(size // MIB)]
        return subprocess.run(command).returncode

    def remove(self):
        def is_gone():
            with suppress(OSError):  # A helper of the node may still be ending.
                os.rmdir(self._path)
            return not self._path.exists()

        eventually(is_gone)
