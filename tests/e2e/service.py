"""The installed dsec.service, in place of a daemon of the tests' own. It is for the guest alone."""

import json
import platform
import subprocess
from pathlib import Path

from nodes import Node


def _systemctl(*arguments):
    return subprocess.check_output(["systemctl", *arguments, "dsec.service"], text=True).strip()


class _MainProcess:
    """What tests use of a Popen."""

    args = ("/usr/bin/dsec",)

    def __init__(self):
        self.pid = int(_systemctl("show", "--value", "--property=MainPID"))

    def poll(self):
        if Path(f"/proc/{self.pid}").exists():
            return None
        return _systemctl("show", "--value", "--property=Result")


class ServiceNode(Node):
    def __init__(self, *, tcp):
        assert platform.node() == "guest", "this would overwrite the settings and sandboxes of a real node"
        super().__init__(tcp=tcp)
        self.data_dir = Path("/var/lib/dsec")
        self.ca_file = self.data_dir / "tls/certificate.pem"
        self.socket_path = Path("/run/dsec/dsec.sock")
        self.endpoint = self.env["DSEC_ENDPOINT"] = f"unix://{self.socket_path}"

    def start(self):
        listen = json.dumps([self.endpoint, *self.urls.values()])
        Path("/etc/dsec/dsec.toml").write_text(f'listen = {listen}\nimages.default_registry = ""')
        _systemctl("restart")
        self.process = _MainProcess()
        self._has_served = True
        return self

    def kill(self):
        _systemctl("kill", "--signal=KILL")
        _systemctl("stop")
        self.process = None

    def terminate(self):
        _systemctl("stop")
        self.process = None
        assert _systemctl("show", "--value", "--property=Result") == "success", self.log

    @property
    def log(self):
        command = ["journalctl", "--unit=dsec.service", "--output=cat"]
        return subprocess.check_output(command, text=True, errors="replace")
