"""What is particular to a full VM with the agent. The conformance suite has the rest."""

import time

import pytest

from full_vms import BOOTED, SERVER, SMALL, run_fullvm, with_disks
from microvms import needs_x86, qemu_of, status_of_pid
from support import MIB, REPO, eventually, fails, host_pids_of, sh
from tars import directory, hardlink, member, symlink

pytestmark = needs_x86


def test_commands_are_among_the_systems_own_processes(full_vm):
    sandbox = full_vm()
    assert sh(sandbox, "cat /proc/1/comm; systemctl is-active systemd-networkd") == "systemd\nactive\n"
    assert abs(float(sh(sandbox, "date +%s")) - time.time()) < 60
    status = status_of_pid(qemu_of(sandbox))
    assert (int(status["CapEff"], 16), status["Seccomp"], status["Uid"].split()[0] != "0") == (0, "2", True)


def test_a_snapshot_holds_only_what_changed_and_what_was_running(full_vm, full_vm_node):
    sandbox = full_vm(workdir="/w")
    sh(sandbox, "head -c 3M /dev/urandom > data; rm /etc/issue")
    server = sandbox.spawn("read line; echo got $line")
    digest = sh(sandbox, "md5sum data")
    image = sandbox.pack_diff("changed", env={"DISPLAY": ":0"}).image
    with full_vm_node.client() as client:
        disk, state, outline = image.layers[len(client.images.inspect(BOOTED).layers) :]
    assert (3 * MIB < disk.data_bytes < 12 * MIB, state.data_bytes < 60 * MIB, outline.inodes < 5000) == (
        True,
    ) * 3

    one, two = full_vm("changed"), full_vm("changed")
    assert sh(one, "md5sum data; echo $DISPLAY; ls /etc | grep -cx issue || true") == f"{digest}:0\n0\n"
    assert sh(one, "head -c 16 /dev/urandom | md5sum") != sh(two, "head -c 16 /dev/urandom | md5sum")
    copy = one.attach_process(server.id)
    copy.write("this\n")
    assert next(copy.stream()).data == b"got this\n"
    with fails("unsupported", naming="packed whole"):
        one.pack_diff("never", exclude=["/w"])


def test_a_workspace_is_copied_in_and_is_no_change(full_vm, full_vm_node):
    full_vm_node.import_members(
        "task",
        directory("repo", uid=7, mode=0o750),
        member("repo/conftest.py", b"# mine"),
        member("repo/tool", b"#!/bin/sh\n", mode=0o4755, uid=7),
        hardlink("repo/same", "repo/tool"),
        symlink("repo/link", "tool"),
        member("bin/added", b"#!/bin/sh\necho added"),
        member("tmp/note"),
        member("etc/.wh.issue"),
    )
    sandbox = full_vm(workspace="task", workdir="/repo")
    listing = sh(
        sandbox, "added; stat -c '%a %u %h %F' . same link /bin /tmp | cut -c1-14; ls /etc/issue*"
    ).split("\n")
    assert listing[:4] == ["added", "750 7 2 direct", "4755 7 2 regul", "777 0 1 symbol"]
    assert (listing[4], listing[5][:4], listing[6]) == ("777 0 1 symbol", "1777", "/etc/issue.net")
    assert (sandbox.verify("true").kept_files, sandbox.audit()) == (0, [])

    # With its size and time as they were.
    sh(sandbox, "touch -r conftest.py /tmp/t; echo -n '# evil' > conftest.py; touch -r /tmp/t conftest.py")
    sh(sandbox, "rm link; chown 0:0 .; chmod 755 .")
    verdict = sandbox.verify("cat conftest.py; ls; stat -c %a%u .")
    assert (verdict.stdout, [each.path for each in verdict.steering]) == (
        "# evilconftest.py\nsame\ntool\n7550\n",
        ["/repo/conftest.py"],
    )


def test_a_spare_with_an_agent_stays_restored_and_still(new_node):
    node = with_disks(new_node(vm="ahead_mb = 80", start=False)).start()
    with node.client() as client:
        for _ in range(2):
            run_fullvm(client).stop()
        (spare,) = eventually(node.sandbox_dirs)
        time.sleep(6)
        qemu = host_pids_of(spare)
        sandbox = run_fullvm(client, env={"A": "1"})
        assert (sh(sandbox, "echo $A"), sandbox.processes(), sandbox.info().machine.started_by) == (
            "1\n",
            [],
            "ahead",
        )
        assert host_pids_of(spare) == qemu != []


def test_an_agent_that_is_killed_comes_back(full_vm):
    sandbox = full_vm()
    shell, process = sandbox.open_shell(), sandbox.spawn("sleep 999")
    with fails("process_not_found", fault="request"):
        sandbox.attach_process("never").wait()
    assert sh(sandbox, "kill $PPID; kill -HUP $PPID; echo spared") == "spared\n"
    with fails("sandbox_interfered", naming="killed its agent", fault="sandbox"):
        sandbox.run_shell("kill -9 $PPID; sleep 60")
    for call in (lambda: shell.run("true"), process.wait):
        with fails("process_not_found", naming="killed its agent", fault="sandbox"):
            call()
    shell.close()
    assert sh(sandbox, "echo back") == "back\n"


@pytest.mark.long
def test_it_reboots_even_through_a_pause_and_ends_when_it_shuts_down(full_vm):
    sandbox = full_vm()
    boot = sh(sandbox, "echo kept > /root/f; cat /proc/sys/kernel/random/boot_id")
    with fails("sandbox_interfered", naming="rebooted", fault="sandbox"):
        sandbox.run_shell("reboot; sleep 600")
    eventually(lambda: "Booting from Hard Disk" in sandbox.console(), 120)
    sandbox.pause()
    (fork,) = sandbox.fork()
    assert (sandbox.verify("cat /root/f", keep=["/root"]).stdout, sandbox.info().state) == (
        "kept\n",
        "paused",
    )
    sandbox.stop()
    assert sh(fork, "cat /root/f /proc/sys/kernel/random/boot_id") not in (boot, f"kept\n{boot}")
    assert fork.read_file("/root/f") == b"kept\n"

    fork.spawn("sleep 1; poweroff -f")
    eventually(lambda: fork.info().end_reason == "crashed", 60)
    with fails("sandbox_crashed", naming="shut down from inside", fault="sandbox"):
        fork.screenshot()


@pytest.mark.long
def test_a_disk_that_was_never_packed_has_no_outline_until_it_is(full_vm_node):
    with full_vm_node.client() as client:
        sandbox = run_fullvm(client, SERVER, firmware="uefi", workdir="/w", **SMALL)
        sh(sandbox, "test -d /sys/firmware/efi; echo unsynced > f")
        assert [event.kind for event in sandbox.audit()] == ["unlisted"]
        with fails("unsupported", naming="pack this disk once"):
            sandbox.verify("true")
        sandbox.pack_diff("disk-only", memory=False)
        sandbox.stop()

        sandbox = run_fullvm(client, "disk-only", agent=False)
        assert sandbox.info().machine.firmware == "uefi"
        sandbox.pack_diff("unwelcomed")
        sandbox.stop()
        assert sh(run_fullvm(client, "unwelcomed", agent=True), "cat f") == "unsynced\n"


@pytest.mark.long
def test_the_installer_works_in_a_running_guest(full_vm):
    sandbox = full_vm()
    sandbox.upload(REPO / "build/install-agent.sh", "/root/install-agent.sh")
    assert sh(sandbox, "rm /etc/systemd/system/dsec-agent.service; sh /root/install-agent.sh").endswith(
        "installed.\n"
    )
    with fails("sandbox_interfered", fault="sandbox"):
        sandbox.run_shell("systemctl restart dsec-agent; sleep 60")
    assert sh(sandbox, "systemctl is-active dsec-agent") == "active\n"
    assert sandbox.run_shell("sh /root/install-agent.sh", user="nobody").exit_code != 0
