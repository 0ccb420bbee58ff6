"""The `dsec` program as a user runs it: on a real terminal, or between pipes."""

import os
import pty
import select
import subprocess
import termios
import time
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE

from support import DSEC, SLOWDOWN, eventually

PATIENCE = 60 * SLOWDOWN


@contextmanager
def running(env, *arguments, wrapper=("env", "--default-signal"), **options):
    options = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE} | options
    with subprocess.Popen([*wrapper, DSEC, *arguments], env=env, bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Console:
    def __init__(self, master, device):
        self._master, self._device = master, device
        self._modes = termios.tcgetattr(device)
        self._unread = b""
        self.process = None

    def type(self, keys):
        eventually(lambda: not self.is_restored)
        os.write(self._master, keys.encode())

    def expect(self, text):
        """Reads on to the end of `text`, and gives what came before it."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self._unread:
            assert time.monotonic() < deadline, self._unread
            if select.select([self._master], [], [], 0.1)[0]:
                self._unread += os.read(self._master, 1 << 16)
            else:
                assert self.process.poll() is None or select.select([self._master], [], [], 0.1)[0], (
                    self._unread
                )
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode()

    def resize(self, rows, columns):
        subprocess.run(["stty", "rows", str(rows), "cols", str(columns)], stdin=self._device, check=True)

    @property
    def is_restored(self):
        return termios.tcgetattr(self._device) == self._modes

    def wait(self):
        status = self.process.wait(PATIENCE)
        assert self.is_restored
        return status


@contextmanager
def on_terminal(env, *arguments, size=(30, 100)):
    master, device = pty.openpty()
    try:
        console = Console(master, device)
        console.resize(*size)
        wrapper = ["env", "--default-signal", "setsid", "--ctty"]
        with running(env, *arguments, wrapper=wrapper, stdin=device, stdout=device, stderr=device) as process:
            console.process = process
            yield console
    finally:
        os.close(master)
        os.close(device)
