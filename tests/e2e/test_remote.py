"""Clients over TCP: listeners, TLS, the administrator's token, and noticing that one has gone."""

import json
import re
import socket
import ssl
import stat
import subprocess
from contextlib import suppress

import pytest

from nodes import NodeDidNotStart
from support import BUSYBOX, MIB, SLOWDOWN, eventually, raw_request, read_to_end

REMOTE = ["http", "https"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def make_certificate(directory, name, *options):
    """For 127.0.0.1, and self-signed unless `options` name an issuer."""
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-addext", "keyUsage=keyCertSign,digitalSignature", "-out", certificate, "-keyout", key]
    subprocess.run([*command, *options], check=True, capture_output=True)
    return certificate, key


@pytest.mark.parametrize("over", REMOTE)
def test_large_bodies_pass_both_ways(node, shared_sandbox, unique, over):
    target, data = f"/v1/sandboxes/{shared_sandbox.id}/file?path=/tmp/{unique}", bytes(range(251)) * 50_000
    assert node.request("PUT", target, data, bearer(node.token), over).status == 204
    assert node.request("GET", target, None, bearer(node.token), over).body == data


@pytest.mark.parametrize("over", REMOTE)
@pytest.mark.parametrize("target", ["/v1/sandboxes", "/no/such/route", "/healthz/more", "/"])
def test_without_the_token_no_route_is_revealed(node, over, target):
    token = node.token
    for header in ["", f"Bearer {token[:-1]}", f"Bearer {token}0", "Bearer", f"Basic {token}", token]:
        reply = node.request("PATCH", target, headers={"Authorization": header}, over=over)
        assert (reply.status, reply.json()["code"]) == (401, "unauthenticated")
        assert token[:-1] not in reply.json()["message"]


@pytest.mark.parametrize("over", REMOTE)
def test_a_refusal_comes_before_the_body_and_survives_it(node, over):
    with node.connect(over) as connection:
        connection.sendall(b"POST /v1/images HTTP/1.1\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n")
        reply = read_to_end(connection)
    assert reply.startswith(b"HTTP/1.1 401 ")
    assert b"\r\nWWW-Authenticate: Bearer" in reply
    assert node.request("POST", "/v1/images?name=x", bytes(32 * MIB), over=over).status == 401


def test_a_connection_does_not_inherit_the_token_of_an_earlier_request(node):
    with node.connect("https") as connection:
        connection.sendall(raw_request("GET", "/v1/images", token=node.token))
        connection.sendall(b"GET /v1/images HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert re.findall(rb"HTTP/1.1 (\d+)", read_to_end(connection)) == [b"200", b"401"]


def test_the_unix_socket_needs_no_token_but_refuses_a_wrong_one(node):
    headers = [{}, bearer(node.token), {"Authorization": f"bearer  {node.token}"}, bearer("x" * 40)]
    assert [node.request("GET", "/v1/images", headers=each).status for each in headers] == [
        200,
        200,
        200,
        401,
    ]


@pytest.mark.parametrize("over", REMOTE)
@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_load_balancer_is_told_the_nodes_health(node, over, version, method):
    with node.connect(over) as connection:
        connection.sendall(f"{method} /healthz HTTP/{version}\r\n\r\n".encode())
        header, body = read_to_end(connection).split(b"\r\n\r\n")
    assert header.startswith(b"HTTP/1.1 200 ")
    assert body == b"" if method == "HEAD" else json.loads(body)["status"] == "ok"


def test_plain_http_on_the_tls_port_is_told_so(node):
    with socket.create_connection(node.address("https")) as connection:
        connection.sendall(raw_request("GET", "/v1/images", token=node.token))
        assert b"use https://" in read_to_end(connection)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_begins_at_1_2(node):
    def shake_hands(version):
        context = ssl.create_default_context(cafile=node.ca_file)
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        with context.wrap_socket(
            socket.create_connection(node.address("https")), server_hostname="localhost"
        ) as tls:
            return tls.version()

    assert shake_hands(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
    assert shake_hands(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        shake_hands(ssl.TLSVersion.TLSv1_1)


def test_the_secrets_are_private_unlogged_and_kept_through_a_crash(new_node):
    node = new_node(tcp="https")
    token, certificate = node.token, node.ca_file.read_text()
    for name in ("admin.token", "tls/key.pem"):
        assert stat.S_IMODE((node.data_dir / name).stat().st_mode) == 0o600
    with node.connect("https") as connection:  # It keeps the port in use.
        names = {name for _, name in connection.getpeercert()["subjectAltName"]}
        node.restart()
    assert names >= {"localhost", "127.0.0.1", "0:0:0:0:0:0:0:1", socket.gethostname()}
    assert node.ca_file.read_text() == certificate
    assert node.request("GET", "/v1/images", headers=bearer(token), over="https").status == 200
    assert token not in node.log


def test_an_operator_may_write_the_token(new_node):
    node = new_node(tcp="http", start=False)
    node.data_dir.mkdir()
    file, token = node.data_dir / "admin.token", "an/operators+own=token"
    for bad in (b"", b"too-short\n", f"{token}\nand-more".encode(), token.encode("utf-16"), b"x" * 1025):
        file.write_bytes(bad)
        with pytest.raises(NodeDidNotStart, match=r"admin\.token must hold one token of 16 to 1024"):
            node.start()
        assert file.read_bytes() == bad
    file.write_text(f"\ufeff{token}\r\n", encoding="utf-8")
    assert node.start().request("GET", "/v1/images", headers=bearer(token), over="http").status == 200
    assert token not in node.log


def test_an_operator_may_give_a_chain_of_certificates(new_node, tmp_path):
    root, root_key = make_certificate(tmp_path, "root")
    middle, middle_key = make_certificate(tmp_path, "middle", "-CA", root, "-CAkey", root_key)
    leaf, leaf_key = make_certificate(tmp_path, "leaf", "-CA", middle, "-CAkey", middle_key)
    leaf.write_text("\ufeff" + leaf.read_text() + middle.read_text(), encoding="utf-8", newline="\r\n")
    locked = tmp_path / "locked.key"
    subprocess.run(
        ["openssl", "pkey", "-in", leaf_key, "-aes256", "-passout", "pass:word", "-out", locked], check=True
    )

    node = new_node(tcp="https", start=False)
    for certificate, key, naming in [
        (leaf, tmp_path / "none", "none as a PEM key.*No such file"),
        (leaf, locked, "without a passphrase"),
        (leaf_key, leaf_key, "as PEM certificates"),
        (leaf, root_key, "is not the key of"),
    ]:
        node.config = f"[tls]\ncertificate = '{certificate}'\nkey = '{key}'"
        with pytest.raises(NodeDidNotStart, match=naming):
            node.start()
    node.config = f"[tls]\ncertificate = '{leaf}'\nkey = '{leaf_key}'"
    node.start()
    assert not node.ca_file.exists()
    node.ca_file = root
    assert node.request("GET", "/healthz", over="https").status == 200


def test_listeners_of_every_form_stand_side_by_side(new_node):
    """In a network of its own, so that no port is opened to others."""
    node = new_node(
        start=False, wrapper=["unshare", "-n", "sh", "-c", 'busybox ip link set lo up; exec "$@"', "sh"]
    )
    asked = ["http://0.0.0.0:7000", "http://[::]:7000", "http://localhost:0", "https://127.0.0.9:0"]
    node.urls = dict(enumerate(asked))
    node.start()
    served = re.findall(r"is serving \S+ on https?://(\S+)", node.log)
    assert served[:2] == ["0.0.0.0:7000", "[::]:7000"]
    for place in ("127.0.0.1:7000", "[::1]:7000", served[2]):
        command = ["nsenter", "-n", "-t", str(node.process.pid), "busybox", "wget", "-Y", "off", "-qO-"]
        assert b'"ok"' in subprocess.check_output([*command, f"http://{place}/healthz"])
    assert re.findall(r"on (\S+) the token .* unencrypted", node.log) == asked[:2]
    assert "is not valid for" not in node.log

    node.urls = {0: "https://127.0.0.10:0"}
    assert "is not valid for 127.0.0.10" in node.restart().log
    node.terminate()
    node.urls = {0: "http://10.9.8.7:1"}
    with pytest.raises(NodeDidNotStart, match="no address of this machine"):
        node.start()
    node.urls = {}


@pytest.mark.parametrize(("over", "leaving"), [("http", "FIN"), ("https", "FIN"), ("https", "close_notify")])
def test_a_client_that_hangs_up_cancels_its_command(node, create, over, leaving):
    sandbox = create(BUSYBOX)
    with node.connect(over) as connection:
        connection.sendall(raw_request("GET", "/v1/images", token=node.token))
        assert connection.recv(MIB).startswith(b"HTTP/1.1 200 ")
        target = f"/v1/sandboxes/{sandbox.id}/exec"
        connection.sendall(raw_request("POST", target, b'{"argv": ["sleep", "999"]}', token=node.token))
        eventually(lambda: sandbox.run_shell("pidof sleep").stdout)
        if leaving == "FIN":
            connection.close()
        else:
            connection.setblocking(False)
            with suppress(ssl.SSLError):
                connection.unwrap()
        eventually(lambda: not sandbox.run_shell("pidof sleep").stdout)


def test_systemd_is_told_of_the_start_and_the_end(new_node, tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path_factory.mktemp("n") / "s"))
        systemd.settimeout(15 * SLOWDOWN)
        node = new_node(env={"NOTIFY_SOCKET": systemd.getsockname()})
        assert systemd.recv(100) == b"READY=1"
        node.terminate()
        assert systemd.recv(100) == b"STOPPING=1"
