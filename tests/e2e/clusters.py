"""Clusters for tests: real nodes, gateways and etcd."""

import http.client
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from cluster_parts import ETCD, HUB, Credentials, Network, etcd_command, start, start_gateway, table
from libdsec import DSecContainerRunArgs, DSecError, DSecSyncClient
from nodes import SANITIZER_REPORT, Daemon, Node, Reply
from support import BUSYBOX, DSEC, SLOWDOWN, eventually, free_port


def require_etcd():
    if not ETCD.exists():
        pytest.skip("no etcd: scripts/setup --tests installs it")


class Etcd:
    """`enter` is a command that leads to its network namespace."""

    def __init__(self, home, credentials, host="127.0.0.1", enter=()):
        self.url = f"https://{host}:{free_port()}"
        self.data_dir, self._log = home / "etcd", home / "etcd.log"
        self._credentials, self._enter = credentials, list(enter)
        self._command = [*enter, *etcd_command(self.data_dir, credentials, self.url, free_port())]
        self.process = None

    def start(self):
        self.process = start(self._command, self._log)
        return self

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.process = None

    def call(self, path, body):
        """Of its JSON gateway."""
        files = {"cacert": "ca_file", "cert": "certificate", "key": "key"}
        flags = [
            word for flag, name in files.items() for word in (f"--{flag}", getattr(self._credentials, name))
        ]
        command = [
            *self._enter,
            "curl",
            "-sS",
            "--noproxy",
            "*",
            *flags,
            "-d",
            json.dumps(body),
            self.url + path,
        ]
        return json.loads(eventually(lambda: subprocess.run(command, capture_output=True).stdout))

    def revision(self):
        return int(self.call("/v3/kv/range", {"key": "AA=="})["header"]["revision"])


class Gateway(Daemon):
    def __init__(self, home, config, enter=(), port=None):
        self.port = port or free_port()
        self._config, self._log = home / f"gateway{self.port}.toml", home / f"gateway{self.port}.log"
        self._config.write_text(config)
        self._program = [*enter, DSEC]
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def start(self):
        self.process, _ = start_gateway(self._program, self._config, self._log, self.port)
        return self

    def terminate(self):
        if self.process is not None:
            super().terminate()
            assert not SANITIZER_REPORT.search(self.log), self.log
            assert "internal" not in self.log, self.log
            assert "unfinished" not in self.log, self.log

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def request(self, method, target, token, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60 * SLOWDOWN)
        try:
            headers = {"Authorization": f"Bearer {token}"} | (headers or {})
            connection.request(method, target, None if body is None else json.dumps(body), headers)
            with connection.getresponse() as response:
                return Reply(response.status, response.headers.get_content_type(), response.read())
        finally:
            connection.close()


class Member(Node):
    """`dsec node`. Its `client` and `cli` ask it directly."""

    role = "node"

    def __init__(self, settings, store, *, tables="", **options):
        super().__init__(**options)
        self.settings, self.store, self.tables = settings, store, tables

    def whole_config(self):
        config = super().whole_config() or ""
        store = "" if "[store]" in config else table("store", {"url": self.store})
        return f"{config}\n{store}{table('cluster', self.settings)}{self.tables}"

    def client_options(self, over="unix"):
        return {"token": self.token} | super().client_options(
            over
        )  # Not the gateways', from the environment.

    @property
    def id(self):
        return self.log.rpartition("it is the node ")[2].split()[0]


class Cluster(ExitStack):
    """Each node has a network namespace, and so can be cut off. What is left is stopped at the end."""

    def __init__(self, nodes=3, gateways=2, **settings):
        require_etcd()
        super().__init__()
        self.home = Path(tempfile.mkdtemp(prefix="dsec-cluster-"))
        self.callback(shutil.rmtree, self.home)
        self.credentials = Credentials(self.home / "credentials")
        self.token = self.credentials.token
        self.network = Network(self.home / "network.log")
        self.callback(self.network.close)
        self.etcd = Etcd(self.home, self.credentials, HUB, self.network.hub.enter).start()
        self.callback(self.etcd.kill)
        self.settings = self.credentials.settings() | {"etcd": [self.etcd.url]} | settings
        self.store, self.burst_store = self.home / "store", self.home / "burst-store"
        self.nodes, self.gateways = [], []
        self._members = self.enter_context(ExitStack())
        try:
            for _ in range(gateways):
                self.add_gateway()
            self.admin = self.client()
            for _ in range(nodes):
                self.add_node()
        except BaseException:
            self.close()
            raise

    def add_gateway(self, wrapper=()):
        enter = [*self.network.hub.enter, *wrapper]
        gateway = Gateway(self.home, table("cluster", self.settings), enter).start()
        self._members.callback(gateway.terminate)
        self.gateways.append(gateway)
        return gateway

    def new_node(self, *, vm=None, config=None, env=None, **settings):
        """Not started."""
        address = self.network.add_host()
        store = self.burst_store if settings.get("pool") == "burst" else self.store
        node = Member(
            self.settings | {"advertise": address} | settings,
            store,
            tables=table("burst", {"url": self.burst_store}) if store == self.store else "",
            wrapper=self.network.hosts[address].enter,
            vm=vm,
            config=config,
            env=env,
        )
        node.address = address
        self._members.callback(node.close)
        return node

    def add_node(self, **options):
        node = self.new_node(**options).start()
        self.nodes.append(node)
        self.await_state(node, "ready")
        if len(self.nodes) == 1:
            node.import_busybox()
        return node

    def client(self, gateway=None, **options):
        urls = [gateway.url] if gateway else [each.url for each in self.gateways]
        return self.enter_context(DSecSyncClient(urls, **{"token": self.token} | options))

    def cli(self, *arguments, **options):
        env = os.environ | {
            "DSEC_ENDPOINT": ",".join(each.url for each in self.gateways),
            "DSEC_TOKEN": self.token,
        }
        return subprocess.run([DSEC, *arguments], env=env, capture_output=True, text=True, **options)

    def node_of(self, sandbox):
        (node,) = (node for node in self.nodes if node.id == sandbox.info().node)
        return node

    def await_state(self, node, state, seconds=30):
        """At every gateway that runs."""

        def is_so(gateway):
            nodes = gateway.request("GET", "/v1/nodes", self.token).json()["nodes"]
            return any((each["id"], each["state"]) == (node.id, state) for each in nodes)

        eventually(lambda: all(is_so(each) for each in self.gateways if each.process), seconds)

    def start_on(self, node, client=None, image=BUSYBOX, **fields):
        args = DSecContainerRunArgs(image, node_labels={"node": node.id}, **fields)
        return (client or self.admin).run_container(args)


class BehindGateway(Member):
    """Stands in for a Node in every test: all its ways lead through gateways. See conformance.py."""

    siblings = 0
    _shared = None

    @classmethod
    def set_up(cls, stack):
        require_etcd()
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dsec-cluster-")))
        credentials = Credentials(home / "credentials")
        etcd = Etcd(home, credentials).start()
        stack.callback(etcd.kill)
        cls._shared = credentials, etcd
        return credentials.token

    def __init__(self, *, tcp=(), **options):
        credentials, etcd = self._shared
        super().__init__({}, None, **options)
        self._stack, self._token = ExitStack(), credentials.token
        # A node in a network namespace of its own has the rest of its cluster there too.
        enter = [word for word in self.wrapper if word == "nsenter" or str(word).startswith("--net=")]
        if enter:
            etcd = Etcd(self.home, credentials, enter=enter).start()
            self._stack.callback(etcd.kill)
        common = credentials.settings() | {"etcd": [etcd.url], "prefix": f"/{secrets.token_hex(4)}"}
        self.settings, self.store = common | {"link": f"https://127.0.0.1:{free_port()}"}, self.home / "store"
        tls = table("tls", {"certificate": credentials.certificate, "key": credentials.key})
        self.gateways = {"http": Gateway(self.home, table("cluster", common), enter)}
        if "https" in tcp:
            self.gateways["https"] = Gateway(self.home, table("cluster", common) + tls, enter)
        for gateway in self.gateways.values():
            self._stack.callback(gateway.start().terminate)
        self.others = [
            Member(common | {"link": f"https://127.0.0.1:{free_port()}"}, self.store, **options)
            for _ in range(self.siblings)
        ]
        for other in self.others:
            self._stack.callback(other.close)
        self.urls = {scheme: f"{scheme}://127.0.0.1:{each.port}" for scheme, each in self.gateways.items()}
        self.url = self.urls[tcp if isinstance(tcp, str) else tcp[-1]] if tcp else None
        self.endpoint, self.ca_file = self.urls["http"], credentials.ca_file
        self.env |= {"DSEC_ENDPOINT": self.endpoint, "DSEC_TOKEN": self._token}

    @property
    def token(self):
        return self._token

    @property
    def entrance_log(self):
        return "".join(gateway.log for gateway in self.gateways.values())

    def listen_urls(self):
        return [f"unix://{self.socket_path}"]

    def start(self):
        for other in self.others:
            if other.process is None:
                other.start()
        return super().start()

    def close(self):
        try:
            super().close(self._stack.close)
        finally:
            self._stack.close()

    def client_options(self, over="unix"):
        return super().client_options("http" if over == "unix" else over)

    def connect(self, over="unix"):
        return super().connect("http" if over == "unix" else over)

    def request(self, method, target, body=None, headers=None, over="unix"):
        own = {"Authorization": f"Bearer {self._token}"} if over == "unix" else {}
        return super().request(method, target, body, own | (headers or {}), over)

    def _answers(self):
        try:
            for scheme in self.urls:
                with self.client(scheme, reconnect_timeout=0) as client:
                    states = [node.state for node in client.cluster.nodes().nodes]
                if states != ["ready"] * (1 + len(self.others)):
                    return False
        except DSecError:
            return False
        return True
