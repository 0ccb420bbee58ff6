"""Other ways to run one command in a fresh sandbox, on the same files or images as dsec."""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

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


def buildah_pull(home: Path, image: str) -> list[str]:
    """Into the overlay storage that podman has too."""
    return _with_own_mounts(home, f"$buildah pull --quiet --tls-verify=false docker://{image}")


def buildah_run(home: Path, image: str, command: str) -> list[str]:
    """On a writable layer of its own, under bubblewrap, which starts sooner than runc."""
    root = f'"$($buildah mount "$($buildah from --pull-never {image})")"'
    options = "--unshare-all --die-with-parent --clearenv --setenv PATH /usr/bin --proc /proc --dev /dev"
    return _with_own_mounts(
        home, f"root={root} && exec bwrap --bind $root / {options} sh -c {shlex.quote(command)}"
    )


def _with_own_mounts(home: Path, script: str) -> list[str]:
    """So that none is left behind."""
    buildah = f"buildah --root {home}/root --runroot {home}/run --storage-driver overlay"
    return ["unshare", "--mount", "env", f"buildah={buildah}", "sh", "-c", script]
