"""Every operation of docs/openapi.yaml, tried by those who must be refused.

tests/unit/api holds the server's routes to that file, and an operation that `aim` can't point at a project
fails here. So no route is left out.
"""

import json
import re
import time
from dataclasses import dataclass, replace
from urllib.parse import quote

import pytest
import yaml

from support import BUSYBOX, REPO, member
from tenants import Tenants, import_into, start

SPEC = yaml.safe_load((REPO / "docs/openapi.yaml").read_text())
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
    if method != "parameters" and path != "/healthz"
}
RIGHTS = {operation["x-right"] for _, _, operation in OPERATIONS.values()} - {"none"}

# These are about the caller's own project alone, so only the header can point them at another.
OWN_ALONE = {"listImages", "listSandboxes", "locateImages", "ping", "runCode", "whoAmI"}
OWN_ALONE |= {"pauseJob", "resumeJob", "stopJob"}


@dataclass(frozen=True)
class Target:
    project: str
    sandbox: str
    token: str
    image: str = "hidden-image"
    job: str = "hidden-job"
    principal: str = "hidden-principal"


def aim(operation_id, target):
    """The method, URL and body of a request that is right in all but who sends it."""
    method, path, _ = OPERATIONS[operation_id]
    image = f"{target.project}::{target.image}"
    queries = {"importImage": f"?name={image}", "listProjects": f"?path={target.project}"}
    bodies = {
        "pullImage": {"image": f"{target.project}::127.0.0.1:1/a"},
        "createSandbox": {"container_image": image},
        "buildImage": {"dockerfile": f"FROM {image}", "names": [image]},
        "checkImage": {"image": image},
        "exportImage": {"image": image},
        "pushImage": {"image": image, "destination": "127.0.0.1:1/a"},
        "runFnCall": {"image": image, "code": ""},
        "runFnCallBatch": {"image": image, "code": "", "cases": [{}]},
        "createProject": {"path": f"{target.project}/new"},
        "createPrincipal": {"name": "new"},
        "createToken": {"principal": target.principal},
        "grant": {"principal": target.principal, "rights": ["log.read"]},
        "withdrawGrant": {"principal": target.principal},
        "shareImage": {"image": image, "to": "/"},
        "unshareImage": {"image": image, "to": "/"},
        "locateImages": {"images": []},
        "runCode": {"language": "python", "code": ""},
    }
    is_on_node = OPERATIONS[operation_id][2]["x-right"] == "node.manage"
    assert "{" in path or is_on_node or operation_id in OWN_ALONE | {*queries, *bodies}, "say how to aim it"
    names = {"id": target.sandbox, "name": target.job, "reference": image, "process": "1", "port": "1"}
    names |= {"project": target.project, "principal": target.principal, "token": target.token}
    url = path.format_map({name: quote(value, safe="") for name, value in names.items()})
    return (
        method,
        url + queries.get(operation_id, ""),
        bodies.get(operation_id, None if method == "GET" else {}),
    )


@dataclass
class Scene:
    tenants: Tenants
    target: Target
    secrets: dict

    def send(self, operation_id, secret, *, target=None, project=None):
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        headers |= {"Dsec-Project": project} if project else {}
        return self.tenants.node.request(*aim(operation_id, target or self.target), headers, over="http")


@pytest.fixture(scope="module")
def scene(_shared_node):
    with Tenants(_shared_node, "walk") as tenants:
        owner, projects = tenants.add("hidden-project"), tenants.admin.projects
        path = tenants.path("hidden-project")
        import_into(owner, Target.image, member("f", b"hidden"))
        owner.projects.create_principal(path, Target.principal)
        owner.projects.grant(path, Target.principal, ["log.read"])
        sandbox = start(owner, BUSYBOX, job=Target.job)
        projects.create(tenants.path("other"))
        expired, revoked = projects.create_token(path, expires_in=0.01), projects.create_token(path)
        projects.revoke_token(revoked.id)
        time.sleep(0.02)
        secrets = {"none": None, "unknown": "dsec_0", "expired": expired.secret, "revoked": revoked.secret}
        secrets["other"] = projects.create_token(tenants.path("other")).secret

        def state():
            listings = (
                projects.list,
                projects.principals,
                projects.grants,
                projects.tokens,
                owner.images.shares,
            )
            return [listing(path) for listing in listings], owner.images.list(), sandbox.info().state

        target = Target(path, sandbox.id, owner.whoami().token.id)
        before = state()
        yield Scene(tenants, target, secrets)
        assert state() == before


def code_of(reply):
    assert reply.status >= 400, reply
    return reply.json()["code"]


@pytest.mark.parametrize("operation_id", OPERATIONS)
def test_a_missing_or_ended_token_is_refused(scene, operation_id):
    for kind, words in {
        "none": "needs a token",
        "unknown": "not know",
        "expired": "expired",
        "revoked": "revoked",
    }.items():
        reply = scene.send(operation_id, scene.secrets[kind])
        assert (reply.status, code_of(reply)) == (401, "unauthenticated")
        assert words in reply.json()["message"]


@pytest.mark.parametrize("operation_id", OPERATIONS)
def test_another_projects_token_is_refused_and_learns_nothing(scene, operation_id):
    secret, target = scene.secrets["other"], scene.target
    assert code_of(scene.send(operation_id, secret, project=target.project)) == "permission_denied"

    reply = scene.send(operation_id, secret)
    if operation_id in OWN_ALONE:
        assert reply.status == 200
        assert not re.search(f"hidden|{target.sandbox}", reply.body.decode())
        return
    assert code_of(reply) in {"permission_denied", "sandbox_not_found", "image_not_found", "not_found"}
    absent = replace(target, project="walk/absent", sandbox=target.sandbox[:-4] + "none", token="tk-absent")
    expected = json.dumps(scene.send(operation_id, secret, target=absent).json())
    for name in ("project", "sandbox", "token"):
        expected = expected.replace(getattr(absent, name), getattr(target, name))
    assert reply.json() == json.loads(expected)


@pytest.mark.parametrize("right", sorted(RIGHTS))
def test_each_operation_needs_the_right_that_it_names(scene, right):
    token = scene.tenants.admin.projects.create_token("walk", rights=sorted(RIGHTS - {right}))
    for operation_id, (_, _, operation) in OPERATIONS.items():
        if operation["x-right"] == right and operation_id != "listShares":
            reply = scene.send(operation_id, token.secret, project=scene.target.project)
            assert (reply.status, code_of(reply)) == (403, "permission_denied"), operation_id
            assert f"the right {right}" in reply.json()["message"], operation_id
