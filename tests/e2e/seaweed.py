"""SeaweedFS on loopback, as a real S3 server that checks signatures, and just enough of a client.

Needs no package of Python's."""

import hashlib
import hmac
import http.client
import json
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

WEED = Path(__file__).resolve().parents[2] / "build/tools/seaweedfs/bin/weed"
BUCKET = "images"
REGION = "us-east-1"


def _free_ports(count):
    """Below the range of outgoing connections, so that none takes one before the server does."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 10000 + secrets.randbelow(10000)))
            ports.add(probe.getsockname()[1])
    return ports


class Seaweed:
    """A context manager."""

    def __init__(self, directory=None):
        self.key_id, self.secret = secrets.token_hex(10).upper(), secrets.token_urlsafe(30) + "/+"
        self.home = Path(tempfile.mkdtemp(prefix="dsec-s3-", dir=directory))
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        self._ports = dict(zip(names, _free_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.process = None

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait()
        for port in self._ports.values():
            for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                path.unlink()
        shutil.rmtree(self.home)

    def _start(self):
        key = {"accessKey": self.key_id, "secretKey": self.secret}
        identity = {"name": "tests", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
        (self.home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = self._ports | {
            "dir": self.home,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.telemetry.url": "",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "s3": "true",
            "s3.config": self.home / "s3.json",
            "s3.port.iceberg": 0,
        }
        with open(self.home / "log", "wb") as log:
            command = [WEED, "server", *(f"-{name}={value}" for name, value in flags.items())]
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.home,
                env={"HOME": self.home},
            )
        deadline = time.monotonic() + 120
        while not self._takes_objects():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"SeaweedFS did not start:\n{(self.home / 'log').read_text()}")
            time.sleep(0.05)

    def _takes_objects(self):
        with suppress(OSError, http.client.HTTPException):
            self.request("PUT", "")
            # It takes one, and then none until its master has warmed up for 15 seconds.
            return all(self.request("PUT", "ready", b"ready")[0] == 200 for _ in range(2))

    def request(self, method, key, body=b"", **query):
        """The status and the body of the answer. In a query's names, `_` stands for `-`."""
        path = quote(f"/{BUCKET}/{key}".removesuffix("/"))
        search = "&".join(f"{name.replace('_', '-')}={quote(query[name], safe='')}" for name in sorted(query))
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        body_hash = hashlib.sha256(body).hexdigest()
        headers = {"host": f"127.0.0.1:{self.port}", "x-amz-content-sha256": body_hash, "x-amz-date": now}
        names, scope = ";".join(headers), f"{now[:8]}/{REGION}/s3/aws4_request"
        lines = [method, path, search, *(f"{name}:{value}" for name, value in headers.items()), "", names]
        summary = hashlib.sha256("\n".join([*lines, body_hash]).encode()).hexdigest()
        signature = f"AWS4{self.secret}".encode()
        for text in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{summary}"):
            signature = hmac.digest(signature, text.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key_id}/{scope}, SignedHeaders={names}, "
            f"Signature={signature.hex()}"
        )
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, f"{path}?{search}", body, headers)
            with connection.getresponse() as response:
                return response.status, response.read()
        finally:
            connection.close()
