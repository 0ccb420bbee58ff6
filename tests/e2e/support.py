"""What the end-to-end tests share: a daemon to start and kill, small images, and waiting."""

import http.client
import io
import json
import os
import random
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import tarfile
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from libdsec import DSecError, DSecSyncClient

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DSEC_BUILD_DIR") or REPO / "build").resolve()
DSEC = BUILD / "dsec"
BASE_TAR = REPO / "build/images/test-base.tar"
FNCALL_TAR = REPO / "build/images/fncall-base.tar"

# See conformance.py.
BACKEND = os.environ.get("DSEC_TEST_BACKEND") or "container"
GUEST_KERNEL = REPO / "build/guest-kernel"

# Multiplies every generous bound, for slow machines such as an emulated guest.
SLOWDOWN = float(os.environ.get("DSEC_TEST_SLOWDOWN") or (1 if BACKEND == "container" else 5))

# The images of the shared node.
DEBIAN = "debian"
BUSYBOX = "busybox"

MIB = 1 << 20

_CALLERS_OWN = {"DSEC_TOKEN", "DSEC_PROJECT", "DSEC_CA_FILE", "NOTIFY_SOCKET"}
# Should a daemon ever look for a public host, it finds a proxy that refuses.
_NO_WAY_OUT = {
    spelling: value
    for name, value in {
        "http_proxy": "http://127.0.0.1:1",
        "https_proxy": "http://127.0.0.1:1",
        "all_proxy": "http://127.0.0.1:1",
        "no_proxy": "localhost,127.0.0.1,127.0.0.2,::1,registry.test",
    }.items()
    for spelling in (name, name.upper())
}
_VM_DEFAULTS = {"ahead_mb": 0, "render_node": '"none"'}
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|runtime error:")


def eventually(condition, seconds=15):
    """Waits until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + seconds * SLOWDOWN
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds * SLOWDOWN:g} seconds"
        time.sleep(0.02)
    return value


@contextmanager
def within(seconds):
    began = time.monotonic()
    yield
    assert time.monotonic() - began < seconds * SLOWDOWN


@contextmanager
def fails(code, *, naming="", fault="request", errno=None):
    """Expects a DSecError, whose message holds `naming`."""
    with pytest.raises(DSecError) as caught:
        yield caught
    error = caught.value
    assert (error.code, error.fault) == (code, fault), error
    assert naming in error.message
    assert errno is None or error.errno == errno, error
    assert fault == "platform" or not error.retryable


def sh(sandbox, command, **options):
    """The stdout of a command that must succeed."""
    result = sandbox.run_shell(command, **options)
    assert (result.outcome, result.exit_code) == ("exited", 0), result
    return result.stdout


def sleepers(sandbox):
    return len(sandbox.run_shell("pidof sleep").stdout.split())


def start_inner_server(sandbox):
    """Returns once inner_server.py listens there."""
    server = sandbox.spawn(["python3", "-c", Path(__file__).with_name("inner_server.py").read_text()])
    assert next(server.stream()).data.startswith(b"ready")


def member(name, data=b"", *, kind=tarfile.REGTYPE, **attributes):
    """One member for `tar_of`. `attributes` are those of a TarInfo."""
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(data)
    info.mode = 0o755 if kind == tarfile.DIRTYPE or data.startswith((b"#!", b"\x7fELF")) else 0o644
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, data


def directory(name, **attributes):
    return member(name, kind=tarfile.DIRTYPE, **attributes)


def symlink(name, target, **attributes):
    return member(name, kind=tarfile.SYMTYPE, linkname=str(target), **attributes)


def hardlink(name, target, **attributes):
    return member(name, kind=tarfile.LNKTYPE, linkname=str(target), **attributes)


def tar_of(*members, format=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as tar:
        for info, data in members:
            tar.addfile(info, io.BytesIO(data))
    return output.getvalue()


def busybox_program(name="bin/busybox"):
    return member(name, Path("/bin/busybox").read_bytes())


def busybox_members():
    """BusyBox alone: no /etc, no /tmp, no libc."""
    applets = subprocess.check_output(["/bin/busybox", "--list"], text=True).split()
    return [busybox_program(), *(symlink(f"bin/{name}", "busybox") for name in applets if name != "busybox")]


def after_mounting(*arguments):
    """A wrapper for a Node: the mount is seen by that daemon alone."""
    script = f'mount {shlex.join(map(str, arguments))} && exec "$@"'
    return ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh"]


def cgroups_of(*sandbox_ids):
    return [
        Path(parent, name)
        for parent, names, _ in os.walk("/sys/fs/cgroup")
        for name in names
        if any(sandbox_id in name for sandbox_id in sandbox_ids)
    ]


def host_pids_of(sandbox_id):
    """What the sandbox's commands have running, as the host numbers it."""
    files = (procs for cgroup in cgroups_of(sandbox_id) for procs in cgroup.rglob("cgroup.procs"))
    return sorted({int(pid) for procs in files for pid in procs.read_text().split()})


def status_of(text):
    """The fields of a /proc/PID/status."""
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


def agent_pid_of(sandbox):
    """The host's number for the sandbox's PID 1. Leaves a `sleep` running there, which that adopts.

    For a VM it is the keeper, which stands in for that.
    """
    if BACKEND != "container":
        return int(status_of(Path(f"/proc/{host_pids_of(sandbox.id)[0]}/status").read_text())["PPid"])
    inner_pid = sh(sandbox, "sleep 9999 & echo $!").strip()
    statuses = (status_of(Path(f"/proc/{pid}/status").read_text()) for pid in host_pids_of(sandbox.id))
    (agent,) = (int(status["PPid"]) for status in statuses if status["NSpid"].split()[-1] == inner_pid)
    assert status_of(Path(f"/proc/{agent}/status").read_text())["NSpid"].split()[1:][-1] == "1"
    return agent


def free_port():
    """Below the range of outgoing connections, so that none takes it while a node is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(20000, 32768)))
            return probe.getsockname()[1]


def raw_request(method, target, body=b"", *, token=None, size=None, **headers):
    """`size` is the Content-Length, for a body that is not all here."""
    headers["Content-Length"] = len(body) if size is None else size
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes

    def json(self):
        return json.loads(self.body)


class NodeDidNotStart(Exception):
    """Holds the daemon's log."""


class Node:
    """A daemon with a data directory of its own. `close` fails if it misbehaved or left anything.

    `config` is TOML; unless it sets a default registry, there is none.
    `vm` is more of a [vm] table. Only a node that has one may be asked for a VM: it emulates, and
    unless that says otherwise it restores none ahead.
    `wrapper` is a command that prepares something and then execs its arguments.
    `tcp` is "http", "https" or both in a list: the node then also listens on loopback, at `urls[scheme]`
    through all its restarts. `url` is the last of them, and `token` and `ca_file` let a client in.
    """

    role = "serve"

    def __init__(self, *, config=None, vm=None, wrapper=(), env=None, tcp=()):
        # The path of a Unix socket holds only 107 bytes, which pytest's directories can exceed.
        self.home = Path(tempfile.mkdtemp(prefix="dsec-"))
        self.data_dir = self.home / "data"
        self.socket_path = self.home / "sock"
        self.endpoint = f"unix://{self.socket_path}"
        schemes = [tcp] if isinstance(tcp, str) else tcp
        self.urls = {scheme: f"{scheme}://127.0.0.1:{free_port()}" for scheme in schemes}
        self.url = self.urls[schemes[-1]] if schemes else None
        self.ca_file = self.data_dir / "tls/certificate.pem"
        self.program = DSEC
        self.config = config
        self.vm = "" if vm is None and BACKEND != "container" else vm
        self.wrapper = list(wrapper)
        self.env = {name: value for name, value in os.environ.items() if name not in _CALLERS_OWN}
        self.env |= _NO_WAY_OUT | {"DOCKER_CONFIG": str(self.home / "docker")}
        self.env |= {"DSEC_ENDPOINT": self.endpoint} | (env or {})
        self.process = None
        self._has_served = False
        self._checked_ids = set()

    def listen_urls(self):
        return [self.endpoint, *self.urls.values()]

    def whole_config(self):
        if self.vm is None or self.program != DSEC:
            return self.config
        defaults = "".join(f"{key} = {value}\n" for key, value in _VM_DEFAULTS.items() if key not in self.vm)
        return f'{self.config or ""}\n[vm]\naccel = "tcg"\nkernel = "{GUEST_KERNEL}"\n{self.vm}\n{defaults}'

    def launch(self):
        """Without waiting for it to serve."""
        command = [*self.wrapper, self.program, self.role, "--data-dir", self.data_dir]
        command += [f"--listen={url}" for url in self.listen_urls()]
        # Earlier releases have no such flag, and never pull.
        if self.program == DSEC and "default_registry" not in (self.config or ""):
            command += ["--default-registry", ""]
        config = self.whole_config()
        if config is not None:
            (self.home / "config.toml").write_text(config)
            command += ["--config", self.home / "config.toml"]
        with open(self.home / "log", "ab") as log:
            # In a session of its own, so that Ctrl-C reaches only pytest, which then cleans up.
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
                start_new_session=True,
            )

    def start(self):
        self.launch()
        eventually(lambda: self.process.poll() is not None or self._answers(), 30)
        if self.process.returncode is not None:
            self.process = None
            raise NodeDidNotStart(self.log)
        self._has_served = True
        return self

    def kill(self):
        """kill -9. Sandboxes go on."""
        self.process.kill()
        self.process.wait()
        self.process = None

    def terminate(self):
        """SIGTERM, which must end the daemon cleanly. Sandboxes go on."""
        process, self.process = self.process, None
        process.terminate()
        try:
            assert process.wait(30 * SLOWDOWN) == 0, self.log
        finally:
            process.kill()
            process.wait()

    def restart(self):
        self.kill()
        return self.start()

    def close(self, before_removal=lambda: None):
        crashed = self.process is not None and self.process.poll() is not None
        try:
            if self._has_served:
                if self.process is None or crashed:
                    self.start()
                cgroup_roots = [link.readlink() for link in self.data_view.glob("cgroups/*")]
                try:
                    self.stop_sandboxes()
                finally:
                    self.terminate()
                assert not any(root.exists() for root in cgroup_roots)
                assert self.cache_processes() + self.gateway_processes() == []
            assert not crashed, self.log
            assert not SANITIZER_REPORT.search(self.log), self.log
        finally:
            try:
                before_removal()
            finally:
                shutil.rmtree(self.home)

    @property
    def log(self):
        path = self.home / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def entrance_log(self):
        """Of whatever takes its clients' calls."""
        return self.log

    @property
    def token(self):
        return (self.data_dir / "admin.token").read_text().strip()

    @property
    def data_view(self):
        """The data directory as the daemon sees it, in whatever mount namespace."""
        return Path(f"/proc/{self.process.pid}/root{self.data_dir}")

    def sandbox_dirs(self):
        return {path.name for path in self.data_view.glob("sandboxes/*")}

    def cache_processes(self):
        """The pids of the dsec-cache processes on its data directory."""
        command = ["pgrep", "-f", f"/dsec-cache .* {re.escape(str(self.data_dir))}/mounts "]
        return [int(pid) for pid in subprocess.run(command, capture_output=True).stdout.split()]

    def gateway_processes(self):
        command = ["pgrep", "-f", f"/dsec-gateway {re.escape(str(self.data_dir))}/mounts$"]
        return [int(pid) for pid in subprocess.run(command, capture_output=True).stdout.split()]

    def client_options(self, over="unix"):
        """For a client `over` "unix" or a scheme of `urls`."""
        if over == "unix":
            return {"endpoint": self.endpoint}
        ca_file = self.ca_file if over == "https" else None
        return {"endpoint": self.urls[over], "token": self.token, "ca_file": ca_file}

    def client(self, over="unix", **options):
        return DSecSyncClient(**self.client_options(over) | options)

    def cli(self, *arguments, **options):
        """Runs `dsec` against this node. `options` go to subprocess.run."""
        defaults = {"capture_output": True, "env": self.env, "timeout": 60 * SLOWDOWN}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run([DSEC, *arguments], **defaults | options)

    def address(self, scheme):
        url = urlsplit(self.urls[scheme])
        return url.hostname, url.port

    def connect(self, over="unix"):
        """A socket to the node, `over` "unix" or a scheme of `urls`."""
        if over != "unix":
            connection = socket.create_connection(self.address(over), 60 * SLOWDOWN)
            if over == "http":
                return connection
            context = ssl.create_default_context(cafile=self.ca_file)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            return context.wrap_socket(connection, server_hostname=self.address(over)[0])
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60 * SLOWDOWN)
        try:
            connection.connect(str(self.socket_path))
        except OSError:
            connection.close()
            raise
        return connection

    def request(self, method, target, body=None, headers=None, over="unix"):
        """One HTTP call without the SDK. A body that is not bytes is sent as JSON."""
        if body is not None and not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | (headers or {})
        connection = http.client.HTTPConnection("localhost")
        connection.sock = self.connect(over)
        try:
            connection.request(method, target, body, headers or {})
            with connection.getresponse() as response:
                return Reply(response.status, response.headers.get_content_type(), response.read())
        finally:
            connection.close()

    def import_members(self, name, *members, at=None):
        """Makes an image of what `member` and its kin describe."""
        with tempfile.NamedTemporaryFile(dir=self.home) as file, self.client() as client:
            file.write(tar_of(*members))
            file.flush()
            return client.images.import_(file.name, name, at=at)

    def import_busybox(self):
        return self.import_members(BUSYBOX, *busybox_members())

    def stop_sandboxes(self, *, keep=()):
        """Stops all but `keep`, and asserts that no ended sandbox left a directory or a cgroup."""
        with self.client() as client:
            for info in client.list():
                if info.id not in keep:
                    client.attach(info.id).stop()
            ended = {info.id for info in client.list(all=True)} - set(keep) - self._checked_ids
        self._checked_ids |= ended
        eventually(lambda: all(name in keep or name.startswith("spare-") for name in self.sandbox_dirs()))
        if ended:
            eventually(lambda: not cgroups_of(*ended))

    def _answers(self):
        try:
            return self.request("GET", "/healthz").status == 200
        except OSError:
            return False
