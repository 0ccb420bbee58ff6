"""What the tests of reconnecting share."""

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, eventually, fails

SMALL = DSecContainerRunArgs(BUSYBOX)
GATE = "until [ -e /go ]; do sleep 0.02; done"


def unavailable(naming=""):
    return fails("unavailable", fault="platform", naming=naming)


def exists(sandbox, path):
    eventually(lambda: sandbox.run_shell(f"test -e {path}").exit_code == 0)


def numbers(count):
    return "".join(f"{n}\n" for n in range(1, count + 1))
