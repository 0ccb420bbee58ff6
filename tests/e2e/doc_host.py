"""The host on which the manual's examples run: no network but loopback, and its own /run, /var/lib and /mnt.

So an example can use dsec's default paths and any port, and can change no package, setting or service of the
real host's, nor the checkout.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import outside
from support import BUILD, REPO, SLOWDOWN
from world import Namespace

DEFAULT_ENDPOINT = "unix:///run/dsec/dsec.sock"

_CLONE_NEWNS = 0x20000


class Host(ExitStack):
    """`call` runs a function there. The threads and programs that it starts are there too."""

    def __init__(self):
        super().__init__()
        # Short, since it will hold Unix sockets.
        self.home = Path(tempfile.mkdtemp(prefix="dsec-docs-"))
        self.callback(shutil.rmtree, self.home)
        namespace = self.enter_context(closing(Namespace()))
        self.call = namespace.call
        assert self.call(ctypes.CDLL(None).unshare, _CLONE_NEWNS) == 0
        namespace.run(f"""
            mount --make-rprivate /
            cd {self.home}
            mkdir bin mnt run data upper work
            # A node asks systemd for its cgroup.
            if [ -d /run/systemd/system ]; then
                mkdir -p run/systemd/system && touch run/systemd/private
                mount --bind /run/systemd/private run/systemd/private
            fi
            mount -n --rbind run /run
            mount --bind mnt /mnt
            mount -t overlay -o lowerdir=/var/lib,upperdir=upper,workdir=work overlay /var/lib
            mkdir -p /var/lib/dsec && mount --bind data /var/lib/dsec
            for path in /usr /etc {REPO}; do
                mount --rbind $path $path && mount -o remount,bind,ro $path
            done
            ln -s /bin/false bin/systemctl
            # The tests are root already, and the real one would drop their variables.
            printf '#!/bin/sh\\nexec env "$@"\\n' > bin/sudo && chmod +x bin/sudo
            ln -s {BUILD}/dsec bin/dsec
        """)
        self._env = outside.environment(DSEC_BUILD_DIR=BUILD)
        self._env["PATH"] = f"{self.home}/bin:{self._env['PATH']}"
        del self._env["DSEC_ENDPOINT"]

    def forget(self):
        """Empties the default data directory, and /mnt."""
        for directory in ("data", "mnt"):
            for path in (self.home / directory).iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    @contextmanager
    def started(self, script, **variables):
        """Gives bash's process, and a function for its output so far. What it leaves running is killed."""
        with tempfile.NamedTemporaryFile("a+") as output:
            process = self.call(
                subprocess.Popen,
                ["bash", "-e", "-o", "pipefail", "-c", script],
                env=self._env | {name: str(value) for name, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                yield process, Path(output.name).read_text
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def run(self, script, status=0, **variables):
        """Its output. It stops at the first command that fails."""
        with self.started(script, **variables) as (process, output):
            with suppress(subprocess.TimeoutExpired):
                process.wait(150 * SLOWDOWN)
            assert process.returncode == status, f"{script}\n{output()}"
            return output()
