"""Containers with `nested_namespaces`: what a nested root gains, and what it doesn't."""

import pytest

from libdsec import DSecContainerRunArgs
from support import BUSYBOX, DEBIAN, fails, sh, sleepers


@pytest.fixture
def nesting(create):
    sandbox = create(DEBIAN, nested_namespaces=True, memory_limit_mb=64)
    for name in ("mount", "umount"):
        sandbox.upload("/bin/busybox", f"/usr/local/bin/{name}")
    return sandbox


def test_any_user_gets_namespaces_as_a_browser_makes_them(nesting):
    script = "unshare -Urmpfn sh -c 'mount -t tmpfs none /tmp && /usr/sbin/chroot / id -u && echo $$'"
    assert sh(nesting, script) == sh(nesting, script, user="7") == "0\n1\n"


@pytest.mark.parametrize(
    "attempt",
    [
        "unshare -C true",
        "mount -t cgroup2 none /tmp",
        "mount -t cgroup -o pids none /tmp",
        "unshare -pf mount -t proc none /tmp",
        "unshare -n mount -t sysfs none /tmp",
        "umount /proc/sys",
        "mount -o remount,bind,rw /proc/sys",
        "cat /proc/1/environ",
    ],
)
def test_a_nested_root_reaches_no_more_of_the_host(nesting, attempt):
    result = nesting.exec(["unshare", "-Urm", "sh", "-c", f"echo in; {attempt}"])
    assert (result.stdout, result.exit_code not in (0, 127)) == ("in\n", True), result


def test_limits_and_timeouts_hold(nesting):
    assert nesting.run_shell("unshare -Urpf setsid sleep 999", timeout=0.3).outcome == "timed_out"
    assert sleepers(nesting) == 0
    assert nesting.run_shell("exec unshare -Ur tail /dev/zero").outcome == "out_of_memory"


def test_it_is_refused_where_it_would_weaken_something(create, new_node):
    with fails("unsupported", naming="protected_paths"):
        create(DEBIAN, nested_namespaces=True, protected_paths=["/etc"])
    node = new_node(config="[container]\nnested_namespaces = false")
    node.import_busybox()
    with node.client() as client, fails("unsupported", naming="nested_namespaces = false"):
        client.run_container(DSecContainerRunArgs(BUSYBOX, nested_namespaces=True))
