"""`dsec doctor`. Limits are faked by files mounted over /proc/sys, where only that process sees them."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from support import BUILD, DSEC, REPO, SLOWDOWN, eventually, sh

pytestmark = pytest.mark.usefixtures("_can_run_nodes")

TRIALS = {"import", "layer mount", "writable disk", "node", "sandbox", "terminal", "loopback"}
TRIALS |= {
    "memory limit",
    "pids limit",
    "cpu limit",
    "disk limit",
    "seccomp filter",
    "on demand",
    "network rules",
}


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    yield tmp_path / "home"
    assert list((tmp_path / "home").iterdir()) == []
    assert processes_naming(tmp_path / "home") == []


def processes_naming(path):
    return subprocess.run(["pgrep", "-f", str(path)], capture_output=True).stdout.split()


def in_private_mounts(mounts, *command):
    script = "".join(f"mount {shlex.join(map(str, words))} && " for words in mounts) + 'exec "$@"'
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh", *command]
    return subprocess.run(command, capture_output=True, text=True, timeout=120 * SLOWDOWN)


@pytest.fixture
def doctor(home):
    def run(*flags, mounts=(), status=0, wrapper=()):
        words = [*wrapper, DSEC, "doctor", "--json", "--data-dir", home / "not/yet", *flags]
        result = in_private_mounts(mounts, *words)
        assert (result.returncode, result.stderr) == (status, ""), result
        checks = {check["name"]: check for check in json.loads(result.stdout)}
        assert all(check["ok"] for check in checks.values()) == (status == 0)
        return checks

    return run


@pytest.fixture
def fake(tmp_path):
    def mount(key, value):
        (tmp_path / key).write_text(f"{value}\n")
        return ["--bind", tmp_path / key, "/proc/sys/" + key.replace(".", "/")]

    return mount


@pytest.fixture
def config(tmp_path):
    def flags(text):
        (tmp_path / "config.toml").write_text(text)
        return ["--config", tmp_path / "config.toml"]

    return flags


@pytest.fixture
def parent_cgroup(config):
    """An empty cgroup, as its directory for pids and the flags that name it. It must end up empty."""
    top = Path("/sys/fs/cgroup")
    parent = f"/dsec-doctor-test-{os.getpid()}"
    if (top / "cgroup.controllers").exists():
        (top / "cgroup.subtree_control").write_text("+memory +cpu +pids")
        groups = [top / parent[1:]]
    else:
        parent = re.search(r":memory:(.*?)/?$", Path("/proc/self/cgroup").read_text(), re.M)[1] + parent
        groups = [top / (controller + parent) for controller in ("pids", "memory", "cpu")]
    made = [path for group in groups for path in (group, *group.parents) if not path.exists()]
    for group in groups:
        group.mkdir(parents=True, exist_ok=True)
    yield groups[0], config(f"cgroup_parent = {json.dumps(parent)}")
    for path in made:
        path.rmdir()


def test_every_feature_is_tried(doctor):
    assert doctor().keys() >= TRIALS


def test_fuse_is_a_must_only_with_a_store(doctor, tmp_path):
    without_fuse = [["-o", "bind,nodev", "/dev/null", "/dev/fuse"]]
    assert doctor(mounts=without_fuse)["on demand"]["warning"]
    check = doctor("--store", tmp_path / "store", mounts=without_fuse, status=1)["on demand"]
    assert (check["ok"], "modprobe fuse" in check["fix"]) == (False, True)


def test_a_running_node_does_not_notice(node, sandbox):
    before = sorted(os.listdir(node.data_dir))
    assert node.cli("doctor", "--data-dir", node.data_dir).returncode == 0
    assert sorted(os.listdir(node.data_dir)) == before
    assert sh(sandbox, "echo alive") == "alive\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_nothing(home, parent_cgroup, number):
    command = ["env", "--default-signal", DSEC, "doctor", "--data-dir", home, *parent_cgroup[1]]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        eventually(lambda: any(home.glob(".dsec-doctor-*/sandboxes/*")))
        os.killpg(process.pid, number)
        assert process.wait() == -number
    if number == signal.SIGKILL:
        eventually(lambda: not processes_naming(home), 60)


@pytest.mark.parametrize("probe", ["command", "memory", "pids", "seccomp"])
def test_a_probe_fails_outside_a_sandbox(tmp_path, probe):
    if probe == "seccomp" and "Seccomp:\t0" not in Path("/proc/self/status").read_text():
        pytest.skip("the tests run under a filter")
    result = subprocess.run([BUILD / "dsec-spawner", "probe", probe], cwd=tmp_path, capture_output=True)
    assert result.returncode == 1
    assert any(words in result.stderr for words in (b"limit", b"host's root", b"reached the kernel"))
    assert list(tmp_path.iterdir()) == []


def test_what_is_missing_is_named_with_its_fix(home):
    result = in_private_mounts(
        [["-t", "tmpfs", "none", "/sys/fs/cgroup"]], DSEC, "doctor", "--data-dir", home
    )
    assert result.returncode == 1
    assert "fix: " in result.stdout.partition("MISSING cgroups")[2].splitlines()[1]


def test_loop_devices(doctor, config):
    flags = config("[container]\nloop_devices = true")
    assert "loop devices" in doctor(*flags)["layer mount"]["detail"]
    checks = doctor(*flags, mounts=[["-t", "tmpfs", "none", "/dev"]], status=1)
    assert checks["layer mount"]["fix"].startswith("modprobe loop")
    assert "sandbox" not in checks


def test_a_program_that_cannot_run(doctor):
    checks = doctor(mounts=[["--bind", "/dev/null", BUILD / "dsec-agent"]], status=1)
    assert "dsec-agent" in checks["programs"]["detail"]


def test_a_full_disk(doctor, home):
    checks = doctor(mounts=[["-t", "tmpfs", "-o", "size=64k", "none", home]], status=1)
    assert "No space left" in checks["import"]["detail"]


def test_a_node_that_does_not_start_gives_its_reason(doctor, config):
    check = doctor(*config('cgroup_parent = "/no/such/group"'), status=1)["node"]
    assert "cgroup_parent" in check["detail"]
    assert "cgroup_parent = '/no/such/group'" in check["fix"]


def test_the_tls_files_are_loaded(doctor, config, node):
    def check(certificate, key, status):
        flags = config(f"[tls]\ncertificate = '{certificate}'\nkey = '{key}'")
        return doctor(*flags, status=status)["tls"]["detail"]

    key = node.ca_file.with_name("key.pem")
    assert "loaded" in check(node.ca_file, key, 0)
    assert "missing.pem" in check("missing.pem", key, 1)
    assert "as a PEM key" in check(node.ca_file, node.ca_file, 1)


def test_each_low_limit_is_a_warning_that_its_command_cures(doctor, fake, tmp_path):
    low = {
        "pipe buffers": ("fs.pipe-user-pages-soft", 16384, 256),
        "pipes": ("fs.pipe-user-pages-hard", 32768, 512),
        "ptys": ("kernel.pty.max", 1200, 175),
        "pids": ("kernel.pid_max", 4096, 192),
        "threads": ("kernel.threads-max", 500, 0),
        "open files": ("fs.file-max", 6400, 100),
        "backlog": ("net.core.somaxconn", 128, 128),
    }
    mounts = [fake("kernel.pty.reserve", 1024), *(fake(key, value) for key, value, _ in low.values())]
    checks = doctor(mounts=mounts)
    (tmp_path / "sysctl.d").mkdir()
    for name, (key, _, sandboxes) in low.items():
        assert (checks[name]["warning"], checks[name]["sandboxes"]) == (True, sandboxes)
        assert checks[name]["fix"].startswith(f"echo {key}=")
        # Only the fake can be written.
        sealed = [["--bind", "-o", "ro", "/proc/sys", "/proc/sys"], *mounts]
        sealed.append(["--bind", tmp_path / "sysctl.d", "/etc/sysctl.d"])
        assert in_private_mounts(sealed, "sh", "-c", checks[name]["fix"]).returncode == 0
        (kept,) = (tmp_path / "sysctl.d").glob(f"*{key}.conf")
        assert kept.read_text() == f"{key}={(tmp_path / key).read_text()}"

    checks = doctor(mounts=mounts)
    assert [(checks[name]["warning"], checks[name]["fix"]) for name in low] == [(False, "")] * len(low)
    assert doctor("--sandboxes", "5000", mounts=mounts)["ptys"]["warning"]


def test_the_example_settings_suffice_for_what_they_say(doctor, fake):
    lines = (REPO / "deploy/sysctl.conf").read_text().splitlines()
    settings = [line.lstrip("#").split(" = ") for line in lines if " = " in line]
    checks = doctor("--sandboxes", "10000", mounts=[fake(*setting) for setting in settings])
    for key, _ in settings:
        assert [check["warning"] for check in checks.values() if key in check["detail"]] == [False]


def test_few_descriptors(doctor):
    check = doctor(wrapper=["prlimit", "--nofile=1024"])["descriptors"]
    assert check["sandboxes"] == 256
    assert check["fix"].startswith("ulimit -Hn 4096 ")


def test_a_kind_of_namespace_that_is_turned_off(doctor, fake):
    checks = doctor(mounts=[fake("user.max_net_namespaces", 0)], status=1)
    assert "user.max_net_namespaces=" in checks["namespaces"]["fix"]


def test_a_limit_above_the_nodes_cgroup(doctor, parent_cgroup):
    group, flags = parent_cgroup
    (group / "pids.max").write_text("800")
    check = doctor(*flags)["cgroup tasks"]
    assert (check["warning"], check["sandboxes"]) == (True, 50)
    subprocess.run(check["fix"], shell=True, check=True)
    assert not doctor(*flags)["cgroup tasks"]["warning"]


def test_sandboxes_take_no_keys(sandbox):
    if not Path("/proc/key-users").exists():
        pytest.skip("this kernel has no keys")
    sh(sandbox, "su nobody -s /bin/true")
    owners = [int(line.partition(":")[0]) for line in Path("/proc/key-users").read_text().splitlines()]
    assert [uid for uid in owners if uid >= 2**30 - 2**22] == []
