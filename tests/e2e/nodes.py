"""A daemon for a test to start, call and kill."""

import http.client
import json
import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from libdsec import DSecSyncClient
from support import BACKEND, BUSYBOX, DSEC, GUEST_KERNEL, SLOWDOWN, cgroups_of, eventually, free_port
from tars import busybox_members, tar_of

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


def after_mounting(*arguments):
    """A wrapper for a Node: the mount is seen by that daemon alone."""
    script = f'mount {shlex.join(map(str, arguments))} && exec "$@"'
    return ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh"]


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes

    def json(self):
        return json.loads(self.body)


class NodeDidNotStart(Exception):
    """Holds the daemon's log."""


class Daemon:
    """Ends the `process` of a node or a gateway, which also has a `log`."""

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


class Node(Daemon):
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
