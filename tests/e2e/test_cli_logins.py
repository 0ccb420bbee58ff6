"""Which of the caller's Docker credentials `dsec image pull` gives the node."""

import base64
import json
import os
import subprocess
from contextlib import closing

import pytest

from stand_in import StandIn, answer, frame
from support import DSEC, within

HOST = "registry.test:5000"
HUB = "https://index.docker.io/v1/"
ANN = {"username": "ann", "password": "hunter2: é", "identity_token": ""}
AUTH = {"auth": base64.b64encode("ann:hunter2: é".encode()).decode()}
TOKEN = {"username": "", "password": "", "identity_token": "hunter2"}
NOT_FOUND = "echo credentials not found in native keychain; exit 1"


@pytest.fixture
def pull(tmp_path):
    """Gives the credentials that came with each pull, or else the error."""
    sent = []

    def handle(call):
        request = json.loads(call.body())
        if call.target == "/v1/locate":
            return answer(
                {"locations": [{"name": n, "registry": n.split("/")[0]} for n in request["images"]]}
            )
        sent.append(request["credentials"])
        return answer(frame(3, {"image": {"digest": "d"}, "is_new": True}))

    def run(config, *hosts, helper=None, variable="DOCKER_CONFIG"):
        home = tmp_path / ".docker"
        home.mkdir(exist_ok=True)
        if config is not None:
            (home / "config.json").write_bytes(
                config if isinstance(config, bytes) else json.dumps(config).encode()
            )
        if helper is not None:
            (tmp_path / "docker-credential-mine").write_text(f'#!/bin/sh\n[ "$1" = get ] || exit\n{helper}\n')
            (tmp_path / "docker-credential-mine").chmod(0o755)
        env = {"DSEC_ENDPOINT": server.endpoint, "PATH": f"{tmp_path}:{os.defpath}"}
        env[variable] = home if variable == "DOCKER_CONFIG" else tmp_path
        names = [f"{host}/image-{n}" for n, host in enumerate(hosts or [HOST])]
        sent.clear()
        result = subprocess.run(
            [DSEC, "image", "pull", "-j1", *names], env=env, capture_output=True, text=True
        )
        assert "hunter2" not in result.stdout + result.stderr
        assert result.returncode == (0 if sent else 125)
        return sent or result.stderr

    with closing(StandIn().start()) as server:
        server.handle = handle
        yield run


@pytest.mark.parametrize("key", [HOST, f"https://{HOST}", f"http://{HOST}/v2/", HOST.upper()])
def test_a_registry_gets_its_own_entry_alone(pull, key):
    config = {"auths": {"registry.test": {"auth": "YTpi"}, key: AUTH, "other.test": {"auth": "!"}}}
    assert pull(config, HOST, "third.test") == [{HOST: ANN}, None]


@pytest.mark.parametrize("key", [HUB, "docker.io", "index.docker.io", "https://registry-1.docker.io"])
def test_docker_hub_has_many_names(pull, key):
    assert pull({"auths": {key: AUTH}}, "docker.io") == [{"docker.io": ANN}]


def test_every_kind_of_entry_and_file(pull):
    assert pull(None) == pull(b"") == pull({}) == pull({"auths": None}) == [None]
    assert pull({"auths": {HOST: {}}, "credsStore": ""}) == [None]
    assert pull({"auths": {HOST: {"Username": "ann", "Password": ANN["password"]}}}) == [{HOST: ANN}]
    assert pull({"auths": {HOST: {"identitytoken": "hunter2"}}}, variable="HOME") == [{HOST: TOKEN}]
    windows = json.dumps({"auths": {HOST: AUTH}}, indent="\t").replace("\n", "\r\n").encode("utf-8-sig")
    assert pull(windows) == [{HOST: ANN}]


def test_a_registrys_helper_beats_the_store_which_beats_the_file(pull):
    helper = """read -r server; printf '{"Username": "%s", "Secret": "hunter2"}' "$server" """
    config = {"auths": {HOST: AUTH}, "credsStore": "mine"}
    by_store = pull(config, HOST, "docker.io", helper=helper)
    assert [login["username"] for sent in by_store for login in sent.values()] == [HOST, HUB]
    config = {"auths": {HOST: AUTH}, "credsStore": "missing", "credHelpers": {HOST: "mine"}}
    assert pull(config, helper="""echo '{"Username": "<token>", "Secret": "hunter2"}'""") == [{HOST: TOKEN}]
    assert pull(config, helper=NOT_FOUND) == [None]
    assert pull(config | {"credHelpers": {HOST: ""}}) == [{HOST: ANN}]


def test_a_helper_runs_once_for_a_list_and_may_leave_an_agent(pull, tmp_path):
    helper = (
        f"echo run >>{tmp_path}/runs; (while [ -e {tmp_path}/runs ]; do sleep 0.1; done) 2>&- & {NOT_FOUND}"
    )
    try:
        with within(20):
            assert pull({"credsStore": "mine"}, HOST, HOST, HOST, helper=helper) == [None] * 3
        assert (tmp_path / "runs").read_text() == "run\n"
    finally:
        (tmp_path / "runs").unlink()


@pytest.mark.parametrize(
    ("config", "helper", "naming"),
    [
        (b'{\n"auths": {\n"hunter2"}', None, "config.json: bad JSON on line 3"),
        (["hunter2"], None, "not a JSON object"),
        ({"auths": {HOST: "hunter2"}}, None, "must be an object"),
        ({"auths": {HOST: {"auth": "ann:hunter2"}}}, None, "not base64"),
        ({"auths": {HOST: {"auth": "hunter2="}}}, None, "USER:PASSWORD"),
        ({"auths": {HOST: {"auth": "YTr/"}}}, None, "not UTF-8"),
        ({"credsStore": "missing"}, None, "'docker-credential-missing' is not on PATH"),
        ({"credsStore": "../mine"}, None, "not the name of a program"),
        ({"credsStore": "mine"}, "echo the keyring is locked; exit 1", "the keyring is locked"),
        ({"credsStore": "mine"}, """echo '{"Secret": "hunter2"}'; exit 1""", "failed"),
        ({"credsStore": "mine"}, "echo hunter2", "the answer of 'docker-credential-mine'"),
        ({"credsStore": "mine"}, "exec yes", "more than 64 KiB"),
    ],
)
def test_a_broken_file_or_helper_is_named_without_its_secrets(pull, config, helper, naming):
    assert naming in pull(config, helper=helper)


@pytest.mark.long
def test_a_helper_that_hangs_is_given_up(pull):
    assert "no answer in 60 s" in pull({"credsStore": "mine"}, helper="exec sleep 600")
