"""Whom a node trusts, and to whom it shows a login."""

import json
import time

import pytest

from libdsec import RegistryCredentials
from nodes import after_mounting
from pulling import new_image
from registry import BASIC, IDENTITY_TOKEN, PASSWORD, USER, Registry
from support import SLOWDOWN, fails

ANN = RegistryCredentials(USER, PASSWORD)


@pytest.fixture(scope="module")
def tls_registry():
    with Registry("basic", tls=True) as registry:
        yield registry


@pytest.fixture
def named_node(new_node, tmp_path):
    """A node for which registry.test is this machine, though not by a name that says so."""
    (tmp_path / "hosts").write_text("127.0.0.1 localhost registry.test\n")
    wrapper = after_mounting("--bind", tmp_path / "hosts", "/etc/hosts")
    return lambda config: new_node(config=f"[images]\npatience = {2 * SLOWDOWN}\n{config}", wrapper=wrapper)


def by_name(text):
    return text.replace("127.0.0.1", "registry.test")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (ANN, RegistryCredentials(USER, "wrong-secret")),
        (
            RegistryCredentials(identity_token=IDENTITY_TOKEN),
            RegistryCredentials(identity_token="wrong-secret"),
        ),
    ],
    ids=["password", "identity token"],
)
def test_a_private_image_needs_the_right_login(node, client, registry, unique, right, wrong):
    name = registry.push(f"private/{unique}", new_image())
    with fails("registry_denied", naming="docker login"):
        client.images.pull(name, credentials={"other.test": right})
    with fails("registry_denied", naming="the caller's login") as caught:
        client.images.pull(name, credentials={registry.host: wrong})
    assert "wrong-secret" not in caught.value.message + node.log
    assert client.images.pull(name, credentials={registry.host: right}).name == f"{name}:latest"


def test_basic_auth_over_tls(client, tls_registry, unique):
    name = tls_registry.push(unique, new_image())
    for credentials in ({}, {tls_registry.host: RegistryCredentials(USER, "wrong")}):
        with fails("registry_denied", naming="401"):
            client.images.pull(name, credentials=credentials)
    client.images.pull(name, credentials={tls_registry.host: ANN})


def test_the_nodes_own_login_serves_unless_the_caller_brings_one(new_node, registry, tmp_path, unique):
    private, public = (registry.push(name, new_image()) for name in (f"private/{unique}", unique))
    with new_node(config=f"images.docker_config = '{tmp_path}'").client() as client:
        (tmp_path / "config.json").write_text("{")
        client.images.pull(public)
        with fails("registry_denied", naming="bad JSON", fault="platform"):
            client.images.pull(private)
        (tmp_path / "config.json").write_text(
            json.dumps({"auths": {registry.host: {"auth": BASIC.split()[1]}}})
        )
        with fails("registry_denied", naming="the caller's login"):
            client.images.pull(private, credentials={registry.host: RegistryCredentials(USER, "wrong")})
        client.images.pull(private)


@pytest.mark.parametrize("seconds", [1, pytest.param(5, marks=pytest.mark.long)])
def test_a_token_that_expires_in_a_download_is_renewed(client, registry, proxy, unique, monkeypatch, seconds):
    image = new_image(100_000)
    name = proxy.push(unique, image)
    monkeypatch.setattr(registry, "token_seconds", seconds)

    def outlast_the_token(call):
        if not call.is_for(image.layers[0]) or call.headers["Range"]:
            return False
        status, body, headers = call.fetch()
        call.answer(status, body[:50_000], headers)
        while status == 200 and call.fetch()[0] == 200:
            time.sleep(0.1)
        return call.hang_up()

    proxy.misbehave = outlast_the_token
    client.images.pull(name)
    resumed = [call for call in proxy.gets(image.layers[0].digest) if call.headers["Range"]]
    assert resumed[0].headers["Authorization"] != resumed[-1].headers["Authorization"]


def test_a_login_follows_a_redirect_only_within_its_origin(client, proxy, new_proxy, unique):
    image = new_image()
    name = proxy.push(f"private/{unique}", image)
    elsewhere = new_proxy()
    elsewhere.misbehave = lambda call: call.answer(200, image.layers[0].data)

    def redirect(call):
        if call.is_for(image.layers[0]):
            return call.answer(307, headers={"Location": "../moved"})
        return call.path.endswith("/moved") and call.answer(
            302, headers={"Location": f"{elsewhere.url}/a%2Fb?sig=x%2B|"}
        )

    proxy.misbehave = redirect
    client.images.pull(name, credentials={proxy.host: ANN})
    assert len(proxy.gets(f"/v2/private/{unique}/moved")) == 1
    assert [(call.path, call.headers["Authorization"]) for call in elsewhere.calls] == [
        ("/a%2Fb?sig=x%2B|", None)
    ]


def test_the_challenge_of_a_host_that_was_redirected_to_is_not_answered(client, proxy, new_proxy):
    elsewhere = new_proxy()
    challenge = {"WWW-Authenticate": f'Bearer realm="{elsewhere.url}/token"'}
    elsewhere.misbehave = lambda call: call.answer(401, headers=challenge)
    proxy.misbehave = lambda call: call.answer(307, headers={"Location": f"{elsewhere.url}/x?signature"})
    with fails("registry_unavailable", naming=f"{elsewhere.host} answered 401", fault="platform") as caught:
        client.images.pull(f"{proxy.host}/some", credentials={proxy.host: ANN})
    assert "signature" not in caught.value.message
    assert {(call.path, call.headers["Authorization"]) for call in elsewhere.calls} == {
        ("/x?signature", None)
    }


def test_a_login_for_https_is_not_sent_to_a_token_server_without(client, registry, new_proxy, unique):
    proxy = new_proxy(tls=(registry.certificate, registry.key))
    name = proxy.push(f"private/{unique}", new_image())
    before = registry.tokens_issued
    with fails("registry_denied", naming="without TLS"):
        client.images.pull(name, credentials={proxy.host: ANN})
    assert registry.tokens_issued == before


def test_a_host_that_is_not_loopback_needs_a_trusted_certificate_or_to_be_listed(
    named_node, tls_registry, new_proxy, unique
):
    plain = new_proxy(tls_registry)
    names = [by_name(server.push(unique, new_image())) for server in (tls_registry, plain)]
    hosts = [name.split("/")[0] for name in names]
    logins = dict.fromkeys(hosts, ANN)
    with named_node("").client() as client:
        for error in client.images.pull_many(names, credentials=logins).values():
            assert error.code == "registry_unavailable"
            assert "ca_file and insecure_registries" in error.message
    assert not plain.calls
    with named_node(f"insecure_registries = {hosts}").client() as client:
        for name in names:
            client.images.pull(name, credentials=logins)


def test_a_private_authority_is_trusted_and_its_registry_cannot_lead_to_plain_http(
    named_node, tls_registry, new_proxy, unique
):
    secure, plain = new_proxy(tls_registry, tls=(tls_registry.certificate, tls_registry.key)), new_proxy()
    name = by_name(secure.push(unique, new_image()))
    with named_node(f"ca_file = '{tls_registry.certificate}'").client() as client:
        client.images.pull(name, credentials={by_name(secure.host): ANN})
        secure.misbehave = lambda call: call.answer(307, headers={"Location": plain.url})
        with fails("registry_unavailable", naming=f"points to {plain.host} by plain http", fault="platform"):
            client.images.pull(f"{name}:other")
    assert not plain.calls
