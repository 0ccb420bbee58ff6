"""The .deb and the wheel, on a host with systemd that has neither a build nor a compiler."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from machine import CONFIG, PATIENCE, SOCKET, Machine, start_sandbox
from support import eventually, fails, sh
from tars import member, tar_of

KILL_AND_AWAIT_RESTART = """
    old=$(systemctl show --value -p MainPID dsec)
    kill -KILL $old
    while systemctl show -p MainPID dsec | grep -qxE "MainPID=(0|$old)"; do sleep 0.2; done
    systemctl start dsec
"""


@pytest.fixture(scope="module", params=[2, pytest.param(1, marks=pytest.mark.long)], ids="cgroup-v{}".format)
def _guest(request, kit):
    with Machine(kit, cgroup_version=request.param) as guest:
        assert guest.run("uname -r").startswith("6.1.")
        assert guest.run("stat -fc %T /sys/fs/cgroup") == ("cgroup2fs\n" if request.param == 2 else "tmpfs\n")
        assert guest.run("type -P cc gcc g++ || true") == ""
        yield guest


@pytest.fixture
def host(_guest):
    """The guest, with the service running as the package ships it. Tests may leave it in any state."""
    _guest.run(f"""
        if ! (systemctl -q is-active dsec && test -z "$(dpkg --verify dsec)"); then
            dpkg --purge dsec
            dpkg --install {_guest.share}/dsec.deb
        fi
    """)
    return _guest


@pytest.fixture
def client(host):
    with host.client() as client:
        yield client


@contextmanager
def surviving(client):
    """A sandbox with a kept shell, a process and an awaited command, which must all go on afterwards."""
    with ThreadPoolExecutor() as threads, start_sandbox(client) as sandbox:
        shell = sandbox.open_shell()
        shell.run("kept=yes; mkfifo /began /end")
        process = sandbox.spawn("echo before; cat")
        command = threads.submit(sh, sandbox, "echo before; : > /began; cat /end")
        sh(sandbox, "cat /began")
        yield sandbox
        shell.run("echo $kept > /end")
        assert command.result() == "before\nyes\n"
        process.write("after\n")
        process.close_stdin()
        assert process.wait().stdout == "before\nafter\n"
    with start_sandbox(client) as later:
        assert sh(later, "echo new") == "new\n"


def test_network_rules_hold_through_a_restart(host, client):
    host.configure('network.services.web = "127.0.0.1:8000"')
    host.run("systemd-run --unit=web python3 -m http.server --bind 127.0.0.1 --directory /etc")
    try:
        with start_sandbox(client, network_rules={"web": True}) as sandbox:
            fetch = "wget -qO- http://web.internal:8000/hostname"
            eventually(lambda: sandbox.run_shell(fetch).stdout == "guest\n", 120)
            host.run(KILL_AND_AWAIT_RESTART)
            assert sh(sandbox, fetch) == "guest\n"
            assert "refused" in sandbox.run_shell("wget http://203.0.113.1").stderr
            sandbox.set_network_rules({})
            assert "bad address" in sandbox.run_shell(fetch).stderr
    finally:
        host.run("systemctl stop web")


def cgroups_named(host, sandbox):
    return host.run(f"find /sys/fs/cgroup -name {sandbox.id}").split()


def test_the_install_starts_the_service_for_root_and_the_group(host):
    assert host.run("systemctl is-enabled dsec; systemctl is-active dsec") == "enabled\nactive\n"
    as_nobody = "setpriv --reuid=nobody --regid=nogroup"
    assert host.run(f"{as_nobody} --groups=dsec dsec ls -q") == ""
    assert "Permission denied" in host.run(f"! {as_nobody} --clear-groups dsec ls 2>&1")


def test_doctor_passes_and_leaves_the_running_node_alone(host, client):
    with surviving(client):
        checks = json.loads(host.run(f"dsec doctor --json --config {CONFIG}"))
        assert "sandbox" in {check["name"] for check in checks if check["ok"]}
        assert len(host.run("systemctl list-units --all --plain --no-legend 'dsec*.scope'").splitlines()) == 1


@pytest.mark.parametrize(
    "event",
    [
        "systemctl restart dsec",
        "systemctl stop dsec; systemctl start dsec",
        pytest.param(KILL_AND_AWAIT_RESTART, id="kill -9"),
        "systemctl daemon-reload; systemctl daemon-reexec",
    ],
)
def test_sandboxes_and_their_limits_survive(host, client, event):
    with surviving(client), start_sandbox(client, memory_limit_mb=32) as small:
        host.run(event)
        # systemd's default is to end a whole unit for one such kill.
        assert small.run_shell("exec tail /dev/zero").outcome == "out_of_memory"


def test_a_timeout_ends_a_command_at_its_process_limit_with_all_that_it_started(client):
    with start_sandbox(client, pids_limit=16) as sandbox:
        forks = "(while :; do setsid sleep 999 & done); exec sleep 999"
        result = sandbox.run_shell(forks, timeout=8)
        assert (result.outcome, "can't fork" in result.stderr) == ("timed_out", True)
        assert sh(sandbox, "pidof sleep | wc -w") == "0\n"


def test_cpu_classes_reach_the_kernel_and_cpu_time_is_counted(host, client):
    weight, most = ("cpu.weight", "1000") if host.cgroup_version == 2 else ("cpu.shares", "10240")
    for qos, file, value in (("best_effort", "cpu.idle", "1"), ("latency_sensitive", weight, most)):
        with start_sandbox(client, qos=qos) as sandbox:
            sh(sandbox, "true")
            assert sandbox.info().usage.cpu_seconds > 0
            assert host.run(f"find /sys/fs/cgroup -path '*/{sandbox.id}/{file}' | xargs cat") == f"{value}\n"


@contextmanager
def swap(host, mebibytes):
    host.run(f"fallocate -l {mebibytes}M /swap; chmod 600 /swap; mkswap /swap; swapon /swap")
    try:
        yield
    finally:
        host.run("swapoff /swap; rm /swap")


@pytest.mark.parametrize("mebibytes", [24, pytest.param(200, marks=pytest.mark.long)])
def test_a_pause_swaps_memory_out_through_a_restart_and_a_resume_brings_it_back(host, client, mebibytes):
    size = mebibytes << 20
    with swap(host, 4 * mebibytes), start_sandbox(client, memory_limit_mb=2 * mebibytes) as sandbox:
        assert_intact = hold(sandbox, mebibytes)
        assert sandbox.info().usage.memory_bytes > size
        usage = sandbox.pause().usage
        assert min(usage.reclaimed_bytes, usage.swap_bytes) > 0.9 * size > 9 * usage.memory_bytes

        host.run("systemctl restart dsec")
        assert sandbox.info().state == "paused"
        sandbox.resume()
        eventually(lambda: sandbox.info().usage.memory_bytes > 0.9 * size, PATIENCE)
        assert_intact()
        assert sandbox.run_shell("exec tail /dev/zero").outcome == "out_of_memory"


def hold(sandbox, mebibytes):
    """Fills that much memory, and returns a function that checks it."""
    sh(sandbox, "mkfifo /full /go; head -c 1048576 /dev/urandom > /piece")
    pieces = f"for n in $(seq {mebibytes}); do cat /piece; done"
    # dd holds its one block until the pipe has taken all of it.
    holder = sandbox.spawn(f"""
        {pieces} | dd bs={mebibytes << 20} count=1 iflag=fullblock |
            {{ dd bs=1 count=1; : > /full; cat /go; cat; }} | md5sum
    """)
    sh(sandbox, "cat /full")

    def assert_intact():
        assert sh(sandbox, f": > /go; {pieces} | md5sum") == holder.wait().stdout

    return assert_intact


@contextmanager
def configured(host, toml):
    host.run(f"dsec ls -q | xargs -r dsec stop; cp {CONFIG} /run/packaged.toml")
    host.configure(toml)
    try:
        yield
    finally:
        host.run(f"dsec ls -q | xargs -r dsec stop; cp /run/packaged.toml {CONFIG}; systemctl restart dsec")


@pytest.mark.long
def test_the_longest_idle_give_up_their_memory_first_and_one_at_work_keeps_it(host, client):
    def swapped(sandbox):
        return sandbox.info().usage.swap_bytes >> 20

    with swap(host, 256), configured(host, "capacity.memory_mb = 135"):
        working, oldest, newer, newest = (start_sandbox(client) for _ in range(4))
        checks = [hold(working, 30)]
        working.spawn("while :; do :; done")
        checks += [hold(oldest, 30), hold(newer, 30)]
        assert [swapped(each) for each in (working, oldest, newer)] == [0, 0, 0]
        checks.append(hold(newest, 30))
        eventually(lambda: swapped(oldest) > 10, 60)
        assert (swapped(working), swapped(newest), oldest.info().state) == (0, 0, "running")
        assert swapped(newer) < swapped(oldest)
        for check in checks:
            check()


def test_what_a_sandbox_takes_quietly_between_calls_can_be_reclaimed(host, client):
    with swap(host, 64), configured(host, "capacity.memory_mb = 16"):
        sandbox = start_sandbox(client, cpu_cores_limit=1)
        sandbox.spawn("dd if=/dev/zero of=/dev/shm/f bs=1M count=20; exec sleep 999")
        eventually(lambda: sandbox.info().usage.swap_bytes > 5 << 20, 60)


@pytest.mark.parametrize("allowance", [48, pytest.param(300, marks=pytest.mark.long)])
def test_sandboxes_touch_twice_the_nodes_memory_in_turns_and_none_is_killed(host, client, allowance):
    if host.cgroup_version == 2:
        groups, limit = "/sys/fs/cgroup/small", "/sys/fs/cgroup/small/memory.max"
    else:
        groups = "/sys/fs/cgroup/{memory,cpu,pids}/small"
        limit = "/sys/fs/cgroup/memory/small/memory.limit_in_bytes"
    host.run(f"mkdir -p {groups}; echo {allowance}M > {limit}")
    with swap(host, 4 * allowance), configured(host, 'cgroup_parent = "/small"'):
        sandboxes, checks = [], []
        for _ in range(6):
            sandboxes.append(start_sandbox(client))
            checks.append(hold(sandboxes[-1], allowance // 3))
        assert "/small/" in cgroups_named(host, sandboxes[0])[0]
        assert sum(each.info().usage.swap_bytes for each in sandboxes) > allowance << 20
        for check in checks:
            check()
    host.run(f"rmdir {groups}")


def test_a_disk_limit_and_a_size_hold_through_a_restart(host, client):
    with start_sandbox(client, disk_limit_mb=16, cpu_cores_limit=1, memory_limit_mb=64) as sandbox:
        host.run("systemctl restart dsec")
        assert "No space left" in sandbox.run_shell("dd if=/dev/zero of=/f bs=1M count=20").stderr
        assert sh(sandbox, "sync; rm /f; nproc; head -n 1 /proc/meminfo").split()[:3] == [
            "1",
            "MemTotal:",
            "65536",
        ]
    eventually(lambda: "disk.ext4" not in host.run("losetup --list"), PATIENCE)


def test_a_busy_sandbox_is_forked_and_packed_after_a_restart_and_the_image_is_built_on(host, client):
    with start_sandbox(client, disk_limit_mb=16) as sandbox:
        sh(sandbox, "mkdir -p /root/d; echo kept >/root/d/f; while :; do sleep 1; done &")
        host.run("systemctl restart dsec")
        with sandbox.fork()[0] as fork:
            sh(fork, "mv /root/d /moved")
            name = fork.pack_diff("packed")
    step = "RUN --mount=type=cache,target=/c cp /moved/f /c && cat /c/f | tee /root/.netrc"
    output = bytearray()
    client.images.build(None, "built", dockerfile_text=f"FROM {name}\n{step}", on_output=output.extend)
    assert output == b"kept\n"
    assert [finding.path for finding in client.images.check("built").findings] == ["/root/.netrc"]


def test_a_sandbox_goes_on_loading_its_image_after_a_restart(host, client, tmp_path):
    content = random.Random(2).randbytes(1 << 20)
    (tmp_path / "layer.tar").write_bytes(tar_of(member("content", content)))
    host.configure('store.url = "/srv/store"')
    client.images.import_(tmp_path / "layer.tar", "stored")
    with start_sandbox(client, workspace="stored") as sandbox:
        host.run("systemctl restart dsec")
        assert sandbox.read_file("/content") == content
        assert len(host.run("pgrep -x dsec-cache").split()) == 2
    host.run("systemctl stop dsec")
    host.assert_nothing_remains()


def test_sandboxes_survive_an_upgrade(host, client):
    node = "systemctl show --value -p MainPID dsec"
    with surviving(client):
        before = host.run(node)
        host.install("later.deb")
        assert host.run("dpkg-query --show --showformat='${Version}' dsec").endswith("+later")
        assert host.run(node) not in (before, "0\n")


def test_sandboxes_are_in_a_delegated_scope_and_inherit_nothing_of_the_service(host, client):
    with start_sandbox(client) as sandbox:
        [scope] = {group.split("/")[-2] for group in cgroups_named(host, sandbox)}
        settings = host.run(f"systemctl show -p Delegate,TasksMax {scope}")
        assert set(settings.split()) == {"Delegate=yes", "TasksMax=infinity"}
        assert host.run("cat /proc/$(systemctl show --value -p MainPID dsec)/oom_score_adj") == "-500\n"
        assert sh(sandbox, "cat /proc/1/oom_score_adj") == "0\n"
        assert sandbox.run_shell("echo -1 > /proc/self/oom_score_adj").exit_code != 0
        assert sh(sandbox, "env | grep -E 'NOTIFY|JOURNAL|INVOCATION' || true") == ""


def test_a_spawner_that_dies_is_replaced_even_if_its_scope_went_with_it(host, client):
    kill_spawner = "pkill -KILL -P $(systemctl show --value -p MainPID dsec)"
    with surviving(client):
        host.run(kill_spawner)
    host.run(kill_spawner)
    eventually(lambda: not host.run("systemctl list-units --all --no-legend 'dsec*.scope'"), PATIENCE)
    with surviving(client):
        host.run("systemctl restart dsec")


def test_a_node_from_a_login_shell_needs_no_dbus_and_its_sandboxes_outlive_the_session(host):
    socket = "/srv/own/sock"
    serve = f"""
        unshare --mount sh -c 'mount -t tmpfs none /run/dbus &&
            exec dsec serve --default-registry "" \\
                --data-dir /srv/own/data --listen unix://{socket}' >> /srv/log 2>&1 &
        until DSEC_ENDPOINT=unix://{socket} dsec ls > /dev/null; do kill -0 $!; sleep 0.5; done
        echo $! $XDG_SESSION_ID
    """
    node, session = host.run(serve, own_session=True).split()
    assert f"session-{session}.scope" in host.run(f"cat /proc/{node}/cgroup")
    with host.client(socket) as client, surviving(client):
        # This is what a logout does under KillUserProcesses=yes.
        host.run(f"systemctl stop session-{session}.scope; while test -e /proc/{node}; do sleep 0.2; done")
        node, _ = host.run(serve).split()
    host.run(f"kill {node}; while test -e /proc/{node}; do sleep 0.2; done; rm -r /srv/own")


def test_sandboxes_outside_a_scope_stay_there_and_the_node_moves_once_they_are_gone(host, client):
    """That is where nodes used to put them under systemd too."""
    host.configure('cgroup_parent = "/"')
    with surviving(client) as sandbox:
        assert ".scope" not in cgroups_named(host, sandbox)[0]
        host.configure("")
    host.run("systemctl restart dsec")
    with start_sandbox(client) as sandbox:
        assert ".scope" in cgroups_named(host, sandbox)[0]


def test_after_a_power_cut_sandboxes_say_that_they_are_lost_and_images_are_whole(host, tmp_path):
    content = random.Random(1).randbytes(3 << 20)
    (tmp_path / "layer.tar").write_bytes(tar_of(member("content", content)))
    host.run("sync")  # The install is not under test.
    with host.client() as client:
        client.images.import_(tmp_path / "layer.tar", "fresh")
        ids = [start_sandbox(client, workspace="fresh").id for _ in range(3)]
        host.cut_power()
    host.boot()

    with host.client() as client:
        for sandbox_id in ids:
            with fails("sandbox_lost", fault="platform"):
                client.attach(sandbox_id).run_shell("true")
        assert client.list() == []
        assert host.run("ls /var/lib/dsec/sandboxes") == ""
        with start_sandbox(client, workspace="fresh") as sandbox:
            assert sandbox.read_file("/content") == content
    host.run("systemctl stop dsec")
    host.assert_nothing_remains()
    host.run("systemctl start dsec")


@pytest.mark.long
def test_the_demos_rollouts_run_from_the_deb_and_the_wheel(host):
    if host.cgroup_version == 1:
        pytest.skip("once is enough, on cgroup v2")
    output = host.run(f"""
        cd {host.share}
        python3 -m venv --without-pip /opt/sdk
        pip --python /opt/sdk/bin/python install --quiet --no-index --find-links wheels dsec-sandbox
        DSEC_BUILD_DIR=/usr/bin /opt/sdk/bin/python -m examples.demo --rollouts 8
    """)
    assert "Every reward is what its script should earn" in output


@pytest.mark.parametrize(
    ("config", "mishap"),
    [
        pytest.param("", "true", id="running"),
        pytest.param(
            'data_dir = "/srv/dsec"\ncgroup_parent = "/"',
            f"echo 'not toml' >> {CONFIG}; pkill -KILL -x dsec-daemon",
            id="broken, in no scope",
            marks=pytest.mark.long,
        ),
        pytest.param(
            "",
            "systemctl stop dsec; truncate -s 0 /usr/libexec/dsec/*",
            id="down, without programs",
            marks=pytest.mark.long,
        ),
    ],
)
def test_removal_leaves_nothing_running_and_a_purge_no_data(host, config, mishap):
    host.configure(config)
    with host.client() as client:
        start_sandbox(client)
        running, paused = start_sandbox(client), start_sandbox(client)
        for sandbox in (running, paused):
            sh(sandbox, "(while :; do sleep 1; done) > /dev/null 2>&1 &")
        paused.pause()
    assert all(trace in host.remains() for trace in ("erofs", "/sys/fs/cgroup", "/dev/loop", "dsec-agent"))

    host.run(f"{mishap}; dpkg --remove dsec")
    host.assert_nothing_remains()
    host.run(f"test ! -e {SOCKET}; test -e {CONFIG}; test -d /var/lib/dsec/images")
    host.run("dpkg --purge dsec; test ! -e /var/lib/dsec; test ! -e /etc/dsec; rm -rf /srv/dsec")
