"""The package's removal scripts, with their paths moved to a directory and stand-ins for systemd."""

import fcntl
import os
import re
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "deploy/debian"
STAND_INS = """
start_stop_daemon() { :; }
deb_systemd() { :; }
systemctl() {
  case $1 in
    list-units) printf '%s loaded active\\n' dsec-aaaaaaaa.scope dsec-bbbbbbbb.scope ;;
    stop) echo "$2" ;;
  esac
}
"""


@pytest.mark.parametrize("in_use", [False, True])
def test_a_data_directory_that_another_node_holds_is_left_alone(tmp_path, in_use):
    def run(name, action):
        text = re.sub(r"/(var/lib|run|etc|sys/fs)/", rf"{tmp_path}\g<0>", (SCRIPTS / name).read_text())
        text = re.sub(r"deb-systemd-\w+", "deb_systemd", text).replace("start-stop-", "start_stop_")
        return subprocess.check_output(["sh", "-c", STAND_INS + text, name, action], text=True).split()

    data, socket = tmp_path / "var/lib/dsec", tmp_path / "run/dsec/dsec.sock"
    for path in (data / "sandboxes", data / "cgroups", socket.parent, tmp_path / "run/systemd/system"):
        path.mkdir(parents=True)
    (data / "cgroups/unified").symlink_to(tmp_path / "sys/fs/cgroup/system.slice/dsec-aaaaaaaa.scope")
    socket.touch()
    lock = os.open(data, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX if in_use else fcntl.LOCK_UN)
        stopped = run("prerm", "remove")
        assert ("dsec-aaaaaaaa.scope" in stopped, "dsec-bbbbbbbb.scope" in stopped) == (not in_use, True)
        assert (data / "sandboxes").exists() == socket.exists() == in_use
        run("postrm", "purge")
        assert (data / "cgroups").exists() == in_use
    finally:
        os.close(lock)
