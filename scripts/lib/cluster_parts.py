"""What a cluster on one machine is made of: credentials, a network of namespaces, etcd and gateways.

The tests and the benchmarks use it too.
"""

import json
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

ETCD = Path(__file__).resolve().parents[2] / "build/tools/etcd"
NETWORK = "198.51.100"  # Set aside for documentation, so it is nobody's real one.
HUB = f"{NETWORK}.1"
MOST_HOSTS = 200

Command = Sequence[str | Path]
Settings = Mapping[str, object]


def table(name: str, settings: Settings) -> str:
    """As TOML."""

    def written(value: object) -> str:
        if isinstance(value, Mapping):
            return (
                "{" + ", ".join(f"{json.dumps(key)} = {written(item)}" for key, item in value.items()) + "}"
            )
        return json.dumps(value, default=str, ensure_ascii=False)

    return f"[{name}]\n" + "".join(f"{key} = {written(value)}\n" for key, value in settings.items())


def start(command: Command, log: Path, *, pass_fds: Sequence[int] = ()) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that it outlives its starter's terminal. No proxy is in its reach."""
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with log.open("ab") as file:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=env,
            pass_fds=pass_fds,
            start_new_session=True,
        )


class Credentials:
    """A new authority, one certificate for all members and etcd, and the administrator's token."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(0o700, parents=True)
        self.ca_file, self.token_file = directory / "ca.pem", directory / "admin.token"
        self.certificate, self.key = directory / "member.pem", directory / "member.key"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650"
        for arguments in (
            "-subj /CN=dsec-ca -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem",
            "-subj /CN=dsec -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
            " -addext extendedKeyUsage=serverAuth,clientAuth"
            f" -addext subjectAltName=IP:127.0.0.1,IP:{HUB} -keyout member.key -out member.pem",
        ):
            subprocess.run(f"{make} {arguments}".split(), cwd=directory, check=True, capture_output=True)
        self.token = f"dsec_{secrets.token_hex(32)}"
        self.token_file.touch(0o600)
        self.token_file.write_text(f"{self.token}\n")

    def settings(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("ca_file", "certificate", "key", "token_file")}


class Namespace:
    """A network namespace, which lasts as long as its holder or any other process in it."""

    def __init__(self, log: Path) -> None:
        self.holder = start(["unshare", "--net", "sleep", "infinity"], log)
        self.path = f"/proc/{self.holder.pid}/ns/net"
        while os.readlink(self.path) == os.readlink("/proc/thread-self/ns/net"):
            time.sleep(0.002)
        self.enter = ["nsenter", f"--net={self.path}"]
        self.ip("link set lo up")

    def ip(self, *commands: str) -> None:
        subprocess.run([*self.enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def close(self) -> None:
        self.holder.kill()
        self.holder.wait()


class Network:
    """A bridge in a namespace, where etcd and the gateways run, and a namespace on it for each node."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self.hub = Namespace(log)
        self.hosts: dict[str, Namespace] = {}
        self.hub.ip(
            "link add name switch type bridge", f"address add {HUB}/24 dev switch", "link set switch up"
        )

    def add_host(self) -> str:
        """Gives its address."""
        address = f"{NETWORK}.{len(self.hosts) + 2}"
        host = self.hosts[address] = Namespace(self._log)
        port = self._port_of(address)
        self.hub.ip(
            f"link add name {port} type veth peer name eth0 netns {host.holder.pid}", f"link set {port} up"
        )
        host.ip(f"address add {address}/24 dev eth0", "link set eth0 up")
        self.heal(address)
        return address

    def cut(self, address: str) -> None:
        """Its packets vanish, and neither side is told."""
        self.hub.ip(f"link set {self._port_of(address)} nomaster")

    def heal(self, address: str) -> None:
        self.hub.ip(f"link set {self._port_of(address)} master switch")

    def close(self) -> None:
        for namespace in (*self.hosts.values(), self.hub):
            namespace.close()

    @staticmethod
    def _port_of(address: str) -> str:
        return f"port{address.rpartition('.')[2]}"


def etcd_command(directory: Path, credentials: Credentials, url: str, peer_port: int) -> list[str]:
    peer = f"https://127.0.0.1:{peer_port}"
    flags: dict[str, object] = {
        "data-dir": directory,
        "listen-client-urls": url,
        "advertise-client-urls": url,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"default={peer}",
        "heartbeat-interval": 20,  # It has nobody to wait for, and so starts sooner.
        "election-timeout": 100,
        "auto-compaction-retention": "1h",
    }
    for side in ("", "peer-"):
        flags |= {
            f"{side}client-cert-auth": "true",
            f"{side}trusted-ca-file": credentials.ca_file,
            f"{side}cert-file": credentials.certificate,
            f"{side}key-file": credentials.key,
        }
    return [str(ETCD), *(f"--{name}={value}" for name, value in flags.items())]


def start_gateway(
    program: Command, config: Path, log: Path, port: int = 0
) -> "tuple[subprocess.Popen[bytes], int]":
    """It listens on this machine's loopback, in whatever namespace `program` puts it. Gives its port too."""
    with socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN) as listener:
        command = [*program, "gateway", "--config", config, "--listen-fd", str(listener.fileno())]
        return start(command, log, pass_fds=[listener.fileno()]), listener.getsockname()[1]
