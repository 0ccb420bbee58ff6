"""Debian's docker-registry on loopback, with a token server. Needs no package of Python's."""

import base64
import http.client
import json
import re
import shutil
import ssl
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

PROGRAM = Path(__file__).resolve().parents[2] / "build/tools/docker-registry"

USER = "ann"
PASSWORD = "s3cret: é"
IDENTITY_TOKEN = "refresh+me/="
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

_BCRYPT_OF_PASSWORD = "$2b$04$aZIjnVqxxI1HsTejuZBcmux1fv2JRV2gPRLv64pH7G9isoeCwqVs2"
_LEEWAY = 60  # Seconds for which the registry takes a token that has expired.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    """Serves on loopback from its creation until `close`. `tls` is a certificate's and a key's path."""

    request_queue_size = 256

    def __init__(self, handler, tls=None, address="127.0.0.1"):
        super().__init__((address, 0), handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.host = f"{address}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up at any time, and try TLS where there is none."""

    def close(self):
        self.shutdown()
        self.server_close()


class _TokenHandler(Handler):
    def do_GET(self):
        login = self.headers["Authorization"]
        self._grant(parse_qs(urlsplit(self.path).query), login, BASIC, "token")

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = (form["grant_type"], form["refresh_token"])
        self._grant(form, login, (["refresh_token"], [IDENTITY_TOKEN]), "access_token")

    def _grant(self, query, login, right_login, field):
        registry = self.server.registry
        if (login and login != right_login) or query["service"] != ["tests"]:
            return self.answer(401, b'{"details": "incorrect username or password"}')
        names = [scope.split(":")[1] for scope in query.get("scope", [])]
        allowed = [name for name in names if login or not name.startswith("private/")]
        registry.tokens_issued += 1
        grant = {field: registry.token(allowed, registry.token_seconds), "expires_in": registry.token_seconds}
        return self.answer(200, json.dumps(grant).encode())


class Registry:
    """A context manager. `auth` is "token", "basic" or None.

    With tokens, repositories under private/ need USER and PASSWORD, or IDENTITY_TOKEN; with "basic", all do.
    `certificate` and `key` are good for 127.0.0.1 and registry.test. The registry uses them if `tls`.
    """

    def __init__(self, auth="token", *, tls=False, directory=None):
        self.home = Path(tempfile.mkdtemp(prefix="dsec-registry-", dir=directory))
        self.certificate, self.key = self.home / "certificate.pem", self.home / "key.pem"
        self.auth, self.tls = auth, tls
        self.token_seconds = 300
        self.tokens_issued = 0
        self._process = self._token_server = None

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.wait()
        if self._token_server:
            self._token_server.close()
        shutil.rmtree(self.home)

    def _start(self):
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -addext subjectAltName="
        request += "IP:127.0.0.1,DNS:registry.test"
        files = ["-keyout", self.key, "-out", self.certificate]
        subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
        config = {
            "version": "0.1",
            "log": {"accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": f"{self.home}/data"}},
            "http": {"addr": "127.0.0.1:0", "relativeurls": True, "secret": "tests"},
            "validation": {"disabled": True},
        }
        if self.tls:
            config["http"]["tls"] = {"certificate": str(self.certificate), "key": str(self.key)}
        if self.auth == "token":
            self._token_server = Server(_TokenHandler, (self.certificate, self.key) if self.tls else None)
            self._token_server.registry = self
            names = {"realm": f"{self._token_server.url}/token", "service": "tests", "issuer": "tests"}
            config["auth"] = {"token": names | {"rootcertbundle": str(self.certificate)}}
        elif self.auth == "basic":
            (self.home / "users").write_text(f"{USER}:{_BCRYPT_OF_PASSWORD}\n")
            config["auth"] = {"htpasswd": {"realm": "tests", "path": f"{self.home}/users"}}
        (self.home / "config.yml").write_text(json.dumps(config))
        log = self.home / "log"
        with log.open("wb") as output:
            command = [PROGRAM, "serve", self.home / "config.yml"]
            self._process = subprocess.Popen(command, stdout=output, stderr=output, env={})
        while not (found := re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text())):
            assert self._process.poll() is None, log.read_text()
            time.sleep(0.02)
        self.host = found[1]

    def token(self, repositories, seconds):
        def encoded(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        certificate = base64.b64encode(ssl.PEM_cert_to_DER_cert(self.certificate.read_text())).decode()
        access = [{"type": "repository", "name": name, "actions": ["pull", "push"]} for name in repositories]
        expiry = int(time.time() + 1) + seconds - _LEEWAY
        parts = (
            {"typ": "JWT", "alg": "RS256", "x5c": [certificate]},
            {"iss": "tests", "aud": "tests", "sub": USER, "exp": expiry, "access": access},
        )
        signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
        signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", self.key], input=signed)
        return (signed + b"." + encoded(signature)).decode()

    def connect(self):
        if not self.tls:
            return http.client.HTTPConnection(self.host, blocksize=1 << 20)
        context = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection(self.host, context=context)

    def push(self, name, top):
        """Stores a manifest or index of oci_images, with all it needs. Returns the name to pull it by."""
        repository, _, tag = name.partition(":")
        login = f"Bearer {self.token([repository], 3600)}" if self.auth == "token" else BASIC

        def call(method, path, data=None, media_type="application/octet-stream"):
            with closing(self.connect()) as connection:
                connection.request(method, path, data, {"Authorization": login, "Content-Type": media_type})
                with connection.getresponse() as response:
                    assert response.status < 300, response.read()
                    return response.headers

        for blob in top.walk():
            if blob.children:
                version = (tag or "latest") if blob is top else blob.digest
                call("PUT", f"/v2/{repository}/manifests/{version}", blob.data, blob.media_type)
            else:
                place = call("POST", f"/v2/{repository}/blobs/uploads/")["Location"]
                call("PUT", f"{place}&digest={blob.digest}", blob.data)
        return f"{self.host}/{name}"
