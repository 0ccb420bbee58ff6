"""Brief soaks. See docs/soak.md."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import REPO, eventually

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("_can_run_nodes")]

SOAK = [sys.executable, "-m", "tests.soak", "--seed=1"]


def soak(*arguments):
    return subprocess.run([*SOAK, *arguments], cwd=REPO, capture_output=True, text=True, check=False)


def test_two_minutes_of_faults_bring_no_breach():
    run = soak("--minutes=2")
    assert run.returncode == 0, run.stdout + run.stderr
    for proof_of_faults in ("kill", "disk_full", "store_unavailable"):
        assert re.search(rf"\b{proof_of_faults} \d", run.stdout), run.stdout


def test_each_check_reports_the_harm_that_is_done_for_it():
    run = soak("--minutes=0.5", "--sabotage")
    Path(re.search(r"log is kept in (\S+)", run.stderr)[1]).unlink()
    leaks = ["sandbox", "files", "objects", "cgroups", "loop devices", "mounts", "processes", "links"]
    kinds = {"lost", "wrong result", "wrong error", "growing memory", "growing descriptors"}
    kinds |= {f"leaked {name}" for name in leaks}
    assert (run.returncode, set(re.findall(r"^BREACH, (.+?) \(", run.stderr, re.MULTILINE))) == (1, kinds)


def test_ctrl_c_leaves_nothing():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*SOAK, "--minutes=1"], cwd=REPO, **pipes) as process:
        try:
            mounts = Path(f"/proc/{process.pid}/mountinfo")
            data_dir = Path(eventually(lambda: re.search(r" (\S+/dsec-\w+/data) ", mounts.read_text()))[1])
            view = Path(f"/proc/{process.pid}/root{data_dir}")
            eventually(lambda: len(list(view.glob("sandboxes/*"))) > 10, 60)
            cgroups = [link.readlink() for link in view.glob("cgroups/*")]
        finally:
            process.send_signal(signal.SIGINT)
        output = process.stdout.read()
    assert (process.returncode, "BREACH" in output) == (130, False), output
    assert [path for path in [data_dir.parent, *cgroups] if path.exists()] == []
