"""What programs expect of a Linux system, and all that root can do in Docker."""

import time

import pytest

from support import eventually, sh


def test_localhost_and_the_host_name_resolve(shared_sandbox):
    assert sh(shared_sandbox, "hostname; cat /etc/hostname") == "sandbox\nsandbox\n"
    for name in ("localhost", "sandbox"):
        lookup = f"import socket; print(socket.gethostbyname({name!r}))"
        assert sh(shared_sandbox, "python3 -S", stdin=lookup).startswith("127.")
        sh(shared_sandbox, f"getent hosts {name}")


def test_a_server_can_listen_on_loopback_at_a_low_port(shared_sandbox):
    program = """
import socket
server = socket.create_server(("127.0.0.1", 80))
socket.create_connection(("localhost", 80)).sendall(b"hello")
print(server.accept()[0].recv(5).decode())
"""
    assert sh(shared_sandbox, "python3", stdin=program) == "hello\n"


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_the_usual_devices_work(shared_sandbox, user):
    def run(command, **options):
        return shared_sandbox.run_shell(f"set -e; {command}", user=user, **options)

    result = run("cmp <(echo z) /dev/stdin <<< z; echo out > /dev/stdout; echo err > /dev/stderr")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 0)
    assert run("cat /dev/stdin /dev/null", stdin="fed").stdout == "fed"
    assert run("for d in zero random urandom; do head -c 3 /dev/$d; done | wc -c").stdout == "9\n"
    assert "No space left" in run("echo > /dev/full").stderr
    terminal = "import multiprocessing, os; multiprocessing.Lock(); print(os.ttyname(os.openpty()[1]))"
    assert run("python3", stdin=terminal).stdout.startswith("/dev/pts/")


def test_shared_memory_is_big_enough_for_a_browser(create):
    sandbox = create(memory_limit_mb=2048)
    assert sh(sandbox, "head -c 300M /dev/zero > /dev/shm/t; stat -c %s /dev/shm/t") == f"{300 << 20}\n"


def test_users_and_groups_can_be_made_and_used(sandbox):
    sh(
        sandbox,
        "groupadd team && groupadd extra && useradd -m -g team -G extra ada && echo ada:pw | chpasswd",
    )
    assert sh(sandbox, "touch /f && chown ada:team /f && su ada -c 'id -gn > /dev/stdout'") == "team\n"
    assert sh(sandbox, "id -Gn; echo $HOME; echo mine > /f", user="ada") == "team extra\n/home/ada\n"
    assert sh(sandbox, "chown 1000000000:999999999 /f; stat -c %u:%g /f") == "1000000000:999999999\n"
    assert sh(sandbox, "cp /usr/bin/id /id; chmod u+s /id; su ada -c '/id -u'") == "0\n"


def test_a_package_can_be_installed_and_removed(sandbox):
    control = "Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a test\n"
    sandbox.write_file("/p/DEBIAN/control", control)
    sandbox.write_file("/p/DEBIAN/postinst", "#!/bin/sh\nsetcap cap_net_raw+ep /usr/bin/hello", mode=0o755)
    sandbox.write_file("/p/usr/bin/hello", "#!/bin/sh\necho hello", mode=0o755)
    sh(sandbox, "dpkg-deb --build /p /p.deb && dpkg -i /p.deb")
    assert sh(sandbox, "hello; getcap /usr/bin/hello") == "hello\n/usr/bin/hello cap_net_raw=ep\n"
    assert sh(sandbox, "dpkg -r hello strace >/dev/null; type -P hello strace; echo $?") == "1\n"


def test_debuggers_work(shared_sandbox):
    assert 'write(1, "hi\\n", 3)' in sh(
        shared_sandbox, "strace -f -e write sh -c '/bin/echo hi >/dev/null' 2>&1"
    )
    session = sh(shared_sandbox, "gdb -batch -ex 'catch syscall write' -ex run -ex continue /bin/echo 2>&1")
    assert "call to syscall write" in session
    assert "returned from syscall write" in session
    assert "Error disabling address space randomization" not in session


def test_git_chroot_acls_and_xattrs_work(shared_sandbox, unique):
    script = """set -e
        git init -q .; touch f; git add f; git -c user.name=n -c user.email=n@test commit -qm one
        git log --format=%s
        chroot / echo rooted
        setfacl -m u:nobody:r f; getfacl -c f | grep nobody
        setfattr -n user.note -v kept f; getfattr --only-values -n user.note f
    """
    output = sh(shared_sandbox, f"mkdir /tmp/{unique}; cd /tmp/{unique}; {script}")
    assert output == "one\nrooted\nuser:nobody:r--\nkept"


def test_loopback_is_kept_while_a_process_lives_and_is_made_anew_after_a_rest(sandbox):
    packets = "awk '/lo:/ { print $3 }' /proc/net/dev"
    connect = "exec 3<>/dev/tcp/127.0.0.1/80"
    sh(sandbox, "python3 -m http.server 80 > /dev/null 2>&1 & echo $! > /pid")
    eventually(lambda: sandbox.run_shell(connect).exit_code == 0)
    time.sleep(1.5)
    assert int(sh(sandbox, f"{connect}; {packets}; kill $(cat /pid)")) > 0

    def is_new():
        time.sleep(1.5)
        return sh(sandbox, packets) == "0\n"

    eventually(is_new)
    assert "refused" in sandbox.run_shell(connect).stderr
    assert sh(sandbox, "cat /proc/sys/net/ipv4/ip_unprivileged_port_start") == "0\n"
