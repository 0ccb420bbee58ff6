"""Every operation of docs/openapi.yaml, tried by those who must be refused.

tests/unit/api holds the server's routes to that file, and an operation that `aim` can't point at a project
fails here. So no route is left out.
"""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import quote

import pytest
import yaml

from rolling import in_shell, result_of, started
from support import BUSYBOX, REPO, eventually
from tars import member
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
OWN_ALONE |= {"listJobs", "searchSandboxes"}
# The same goes for these, which reach the caller's own job of that name.
ON_A_JOB = [name for name, (_, path, _) in OPERATIONS.items() if path.startswith("/v1/jobs/")]


@dataclass(frozen=True)
class Target:
    project: str
    sandbox: str
    token: str
    image: str = "hidden-image"
    job: str = "same-job"
    rollout: str = "hidden-result"
    principal: str = "hidden-principal"


def aim(operation_id, target):
    """The method, URL and body of a request that is right in all but who sends it."""
    method, path, _ = OPERATIONS[operation_id]
    image = f"{target.project}::{target.image}"
    sandbox = {"container_image": BUSYBOX}
    queries = {"importImage": f"?name={image}", "listProjects": f"?path={target.project}"}
    queries["nameImage"] = f"?name={image}"
    queries["attachTrainer"] = "?lease=intruder"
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
        "submitRollouts": {
            "rollouts": [{"name": target.rollout, "sandbox": sandbox, "run": {"command": ":"}}]
        },
        "acknowledgeResults": {"names": [target.rollout]},
        "report": {"reward": 1},
    }
    is_on_node = OPERATIONS[operation_id][2]["x-right"].startswith("node.")
    assert "{" in path or is_on_node or operation_id in OWN_ALONE | {*queries, *bodies}, "say how to aim it"
    names = {"id": target.sandbox, "name": target.job, "reference": image, "process": "1", "port": "1"}
    names |= {"project": target.project, "principal": target.principal, "token": target.token}
    names |= {"rollout": target.rollout, "node": "0badc0de", "note": "1", "watch": "1"}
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
    state: Callable

    def send(self, operation_id, secret, *, target=None, project=None):
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        headers |= {"Dsec-Project": project} if project else {}
        headers |= {"Upgrade": "tcp"} if operation_id == "attachTrainer" else {}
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
        job = owner.job(Target.job)
        result_of(job, in_shell(Target.rollout, "echo hidden"))
        job.submit(in_shell("hidden-rollout", "sleep 600"))
        started(job, "hidden-rollout")
        tenants.enter_context(job.attach(policy_version="hidden", lease=600))
        eventually(lambda: job.info().policy_version == "hidden")
        projects.create(tenants.path("other"))
        expired, revoked = projects.create_token(path, expires_in=0.01), projects.create_token(path)
        projects.revoke_token(revoked.id)
        time.sleep(0.02)
        secrets = {"none": None, "unknown": "dsec_0", "expired": expired.secret, "revoked": revoked.secret}
        secrets["other"] = projects.create_token(tenants.path("other")).secret
        rights = ["job.control", "log.read", "sandbox.read", "sandbox.create", "sandbox.exec"]
        secrets["other job"] = projects.create_token(path, job="other-job", rights=rights).secret

        def state():
            listings = (
                projects.list,
                projects.principals,
                projects.grants,
                projects.tokens,
                owner.images.shares,
            )
            return (
                [listing(path) for listing in listings],
                (owner.images.list(), sandbox.info().state, sandbox.log()),
                (owner.jobs(), job.rollouts(), list(job.results(timeout=0)), job.trajectory(Target.rollout)),
            )

        target = Target(path, sandbox.id, owner.whoami().token.id)
        before = state()
        yield Scene(tenants, target, secrets, state)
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
    if operation_id in ON_A_JOB:
        return

    reply = scene.send(operation_id, secret)
    if operation_id in OWN_ALONE:
        assert reply.status == 200
        assert not re.search(f"hidden|{target.job}|{target.sandbox}", reply.body.decode())
        return
    assert code_of(reply) in {"permission_denied", "sandbox_not_found", "image_not_found", "not_found"}
    absent = replace(target, project="walk/absent", sandbox=target.sandbox[:-4] + "none", token="tk-absent")
    expected = json.dumps(scene.send(operation_id, secret, target=absent).json())
    for name in ("project", "sandbox", "token"):
        expected = expected.replace(getattr(absent, name), getattr(target, name))
    assert reply.json() == json.loads(expected)


@pytest.mark.parametrize("operation_id", ON_A_JOB)
def test_a_job_of_the_same_name_in_another_project_shows_and_changes_nothing(scene, operation_id):
    projects, path = scene.tenants.admin.projects, scene.tenants.path(operation_id.lower())
    projects.create(path)
    secret, before = projects.create_token(path).secret, scene.state()
    reply = scene.send(operation_id, secret)
    unused = scene.send(operation_id, secret, target=replace(scene.target, job="unused-job"))
    assert reply.status < 300 or (operation_id, code_of(reply)) == ("readTrajectory", "not_found")
    assert (reply.status, reply.body) == (unused.status, unused.body.replace(b"unused-job", b"same-job"))
    projects.remove(path, force=True)
    assert scene.state() == before


def test_a_token_for_one_job_reaches_no_other(scene):
    secret = scene.secrets["other job"]
    assert scene.send("listJobs", secret).json() == {"jobs": []}
    for operation_id in ON_A_JOB:
        assert code_of(scene.send(operation_id, secret)) == "permission_denied", operation_id
    for operation_id in ("readLog", "replayLog"):
        assert code_of(scene.send(operation_id, secret)) == "sandbox_not_found", operation_id


def test_a_trainer_needs_the_right_to_read_what_it_is_asked(scene):
    token = scene.tenants.admin.projects.create_token("walk", rights=sorted(RIGHTS - {"log.read"}))
    reply = scene.send("attachTrainer", token.secret, project=scene.target.project)
    assert (code_of(reply), "the right log.read" in reply.json()["message"]) == ("permission_denied", True)


@pytest.mark.parametrize("right", sorted(RIGHTS))
def test_each_operation_needs_the_right_that_it_names(scene, right):
    lacking = {right, "node.manage"} if right == "node.read" else {right}  # That one includes it.
    token = scene.tenants.admin.projects.create_token("walk", rights=sorted(RIGHTS - lacking))
    for operation_id, (_, _, operation) in OPERATIONS.items():
        if operation["x-right"] == right and operation_id != "listShares":
            reply = scene.send(operation_id, token.secret, project=scene.target.project)
            assert (reply.status, code_of(reply)) == (403, "permission_denied"), operation_id
            assert f"the right {right}" in reply.json()["message"], operation_id
