"""Other ways to run one command in a fresh sandbox, on the same files as dsec."""

import json
import os
import subprocess
from collections.abc import Sequence

from bench.race import Contender, program
from bench.setting import Setting


def bubblewrap(setting: Setting, argv: Sequence[str]) -> Contender:
    """Namespaces and a read-only root. It has no cgroup, seccomp filter or writable layer."""
    mounts = ["--ro-bind", str(setting.rootfs), "/", "--proc", "/proc", "--dev", "/dev"]
    return program(["bwrap", "--unshare-all", "--die-with-parent", *mounts, *argv])


def runc(setting: Setting, argv: Sequence[str]) -> Contender:
    """What `runc spec` writes: namespaces, cgroups and a read-only root, with no seccomp filter."""
    bundle = setting.scratch / "runc-bundle"
    bundle.mkdir()
    subprocess.run(["runc", "spec", "--bundle", bundle], check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["path"] = str(setting.rootfs)
    config["process"] |= {"args": list(argv), "terminal": False}
    (bundle / "config.json").write_text(json.dumps(config))
    state = setting.scratch / "runc-state"
    return program(
        ["runc", "--root", str(state), "run", "--bundle", str(bundle), f"dsec-bench-{os.getpid()}"]
    )
