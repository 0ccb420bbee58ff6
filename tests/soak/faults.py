"""What is done to the node. Each fault blocks for as long as it lasts."""

import os
import subprocess
import time
from contextlib import contextmanager

from .referee import FULL_DISK, KILL, STORE_AWAY

_BLOCK = 4096


def _fill(file):
    """Takes every free block, by ever smaller pieces."""
    piece = 1 << 30
    while piece >= _BLOCK:
        try:
            os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, piece)
        except OSError:
            piece //= 8


class Faults:
    def __init__(self, rig, referee, random):
        self.rig, self.node, self.referee, self.random = rig, rig.node, referee, random
        self.without_restarts = [self.fill_the_disk, self.take_the_store, self.do_both]
        # A failure is blamed on the disk for a minute, so it is left alone for longer now and then.
        self.lasting = [*self.without_restarts * 2, *[self.take_the_store] * 5]
        self.with_restarts = [self.kill, self.kill_on_a_full_disk, self.kill_without_the_store]

    def kill(self, seconds):
        """Again and again, and now and then while it is still recovering."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._restart(is_cut_short=self.random.random() < 0.3)
            time.sleep(self.random.expovariate(1))

    def fill_the_disk(self, seconds):
        """What the node frees is taken too, but not at once: so some calls get halfway."""
        deadline = time.monotonic() + seconds
        with self._full_disk() as filler:
            while time.monotonic() < deadline:
                time.sleep(self.random.uniform(0, 0.5))
                _fill(filler)

    def take_the_store(self, seconds):
        with self._store_away():
            time.sleep(seconds)

    def do_both(self, seconds):
        with self._store_away():
            self.fill_the_disk(seconds)

    def kill_on_a_full_disk(self, seconds):
        with self._full_disk():
            self._restart_within(seconds)

    def kill_without_the_store(self, seconds):
        with self._store_away():
            self._restart_within(seconds)

    def _restart_within(self, seconds):
        time.sleep(before := self.random.uniform(0, seconds))
        self._restart()
        time.sleep(seconds - before)

    def _restart(self, is_cut_short=False):
        if (status := self.node.process.poll()) is not None:
            self.referee.breach("crash", f"the daemon has ended with the status {status}")
        with self.referee.during(KILL):
            self.node.kill()
            if is_cut_short:
                self.node.launch()
                time.sleep(self.random.uniform(0, 0.1))
                self.node.kill()
            self.node.start()

    @contextmanager
    def _full_disk(self):
        # The file has no name, so its blocks are free again however this process ends.
        with self.referee.during(FULL_DISK):
            with open(os.open(self.node.data_dir, os.O_TMPFILE | os.O_WRONLY), "wb") as filler:
                _fill(filler)
                yield filler
            # ext4 gives freed blocks out only once its journal has them.
            subprocess.run(["sync", "--file-system", self.node.data_dir], check=True, start_new_session=True)

    @contextmanager
    def _store_away(self):
        with self.referee.during(STORE_AWAY), self.rig.store.away():
            yield
