"""Projects: nesting, delegation, removal and the history. tests/unit/iam has random trees."""

import json
import math

import pytest

from support import eventually, fails, sh
from tars import member
from tenants import Tenants, import_into, start


def test_one_user_never_meets_projects(own_node):
    with own_node.client() as client:
        info = start(client).info()
        assert (info.project, info.principal, client.images.list()[0].name) == (
            "/",
            "admin",
            "busybox:latest",
        )
    assert b"PROJECT" not in own_node.cli("ls").stdout


def test_paths_are_checked(tenants):
    projects, top = tenants.admin.projects, tenants.top
    assert projects.create(f"/{top.upper()}/A/b/").path == f"{top}/a/b"
    assert [each.path for each in projects.list(top)] == [top, f"{top}/a", f"{top}/a/b"]
    with fails("already_exists"):
        projects.create(f"{top}/a")
    projects.create(top + "/x" * 7)
    for too_much in (top + "/x" * 8, "/".join(["x" * 60] * 2)):
        with fails("limit_exceeded", naming="8 deep, in a path of 120 bytes"):
            projects.create(too_much)
    for bad in (
        "",
        "a//b",
        "a/../b",
        "-a",
        "a b",
        "a::b",
        "é",
        "a\0",
        "x" * 64,
        "a'; DROP TABLE records; --",
    ):
        with fails("invalid_argument", naming="no project's path"):
            projects.create(bad)
    for bad in (-1, 1.5, 1e30, "many"):
        with fails("invalid_argument", naming="max_sandboxes"):
            projects.create(f"{top}/q", max_sandboxes=bad)
    with fails("not_found", naming="no project"), tenants.node.client(project=f"{top}/q") as client:
        client.list()


def test_jobs_keys_and_listings_are_each_projects_own(tenants):
    one, other = tenants.add("one"), tenants.add("other")
    first, second = (start(client, job="j", key="k", labels={"name": "db"}) for client in (one, other))
    assert first.id != second.id
    assert start(one, job="j", key="k", labels={"name": "db"}).id == first.id
    with fails("invalid_argument", naming="no live sandbox"):
        start(tenants.add("third"), job="j", network_rules={"sandbox:db": True})

    above = tenants.client(tenants.admin.projects.create_token(tenants.top))
    assert [(info.id, info.project) for info in above.list()] == [
        (first.id, tenants.path("one")),
        (second.id, tenants.path("other")),
    ]
    assert above.list(job="j") == above.job("j").stop() == []
    assert [info.id for info in one.job("j").stop()] == [info.id for info in one.list(all=True)] == [first.id]
    with fails("sandbox_not_found"):
        other.attach(first.id)
    assert sh(above.attach(second.id), "echo hi") == "hi\n"


def test_a_manager_gives_part_of_what_it_holds(tenants):
    lab, team = tenants.add("lab", max_sandboxes=4), tenants.path("lab/team")
    with fails("quota_exceeded", naming="only 4 to give"):
        lab.projects.create(team, max_sandboxes=5)
    lab.projects.create(team, max_sandboxes=2)
    agent = tenants.narrowed(lab, path=team, rights=["project.*", "token.create", "sandbox.read"])
    assert agent.whoami().principal == f"manager@{team}"
    agent.projects.create(f"{team}/helper")
    assert agent.projects.inspect(f"{team}/helper").effective_quota.max_sandboxes == 2
    agent.projects.create_principal(team, "ann")
    for refused, naming in [
        (lambda: agent.projects.set_quota(team, max_sandboxes=math.inf), "project.manage"),
        (lambda: agent.projects.remove(team, force=True), "project.manage"),
        (lambda: agent.projects.create_token(tenants.path("lab")), "project.manage"),
        (lambda: agent.projects.create_token(rights=["sandbox.exec"]), "sandbox.exec"),
        (lambda: agent.projects.grant(team, "ann", ["sandbox.stop"]), "sandbox.stop"),
        (lambda: agent.projects.grant(team, f"ann@{tenants.top}", ["sandbox.read"]), "project.manage"),
    ]:
        with fails("permission_denied", naming=naming):
            refused()
    with fails("not_found"):
        agent.projects.revoke_token(lab.whoami().token.id)


def test_what_a_giver_loses_the_receivers_lose(tenants):
    manager, path = tenants.add("lab"), tenants.path("lab")
    ann = tenants.member(manager, "ann", ["*"])
    manager.projects.create_principal(path, "bob")
    ann.projects.grant(path, "bob", ["sandbox.*", "image.read"])
    bob = tenants.narrowed(manager, principal="bob")
    anns_agent = tenants.narrowed(ann, path=ann.projects.create(f"{path}/agent").path)
    sandboxes = [start(bob), start(anns_agent)]

    manager.projects.withdraw(path, "ann", ["sandbox.exec"])
    for sandbox in sandboxes:
        with fails("permission_denied", naming="sandbox.exec"):
            sandbox.run_shell("true")
        assert sandbox.info().state == "running"
    (grant,) = (each for each in manager.projects.grants() if each.principal == f"bob@{path}")
    assert ("sandbox.*" in grant.rights, "sandbox.exec" in grant.in_force) == (True, False)
    manager.projects.grant(path, "ann", ["sandbox.exec"])
    assert [sh(sandbox, "echo hi") for sandbox in sandboxes] == ["hi\n"] * 2

    for refused in (
        lambda: ann.projects.remove_principal(path, "manager"),
        lambda: ann.projects.revoke_token(manager.whoami().token.id),
    ):
        with fails("permission_denied", naming="this token came"):
            refused()
    manager.projects.remove_principal(path, "ann")
    manager.projects.create_principal(path, "ann")
    manager.projects.grant(path, "ann", ["*"])
    assert bob.whoami().rights == []
    with fails("unauthenticated", naming="revoked"):
        anns_agent.list()


def test_a_grant_can_be_for_one_subproject_or_one_job(tenants):
    manager, path = tenants.add("lab"), tenants.path("lab")
    manager.projects.create(f"{path}/team")
    ann = tenants.member(manager, "ann", ["image.read"])
    manager.projects.grant(path, "ann", ["sandbox.*"], job="j")
    manager.projects.grant(f"{path}/team", f"ann@{path}", ["sandbox.*"])
    start(ann, job="j")
    with fails("permission_denied", naming="only for another job"):
        start(ann)
    token = manager.projects.create_token(principal="ann")
    assert start(tenants.client(token, project=f"{path}/team")).info().project == f"{path}/team"


@pytest.mark.parametrize("thing", ["sandboxes", "images", "projects"])
def test_a_project_that_holds_things_goes_only_by_force(tenants, thing):
    manager, path, projects = tenants.add("a"), tenants.path("a"), tenants.admin.projects
    start(manager, job="ended").stop()
    {
        "sandboxes": lambda: start(manager),
        "images": lambda: import_into(manager, "image", member("f")),
        "projects": lambda: manager.projects.create(f"{path}/sub"),
    }[thing]()
    manager.images.share("*", tenants.top)
    with fails("permission_denied", naming=f"image.share in the project '{tenants.top}'"):
        manager.images.share("*", "/")
    with fails("project_not_empty", naming=f"holds 1 {thing[:5]}"):
        projects.remove(path)
    if thing != "projects":
        with fails("permission_denied"):
            tenants.client(projects.create_token(tenants.top, rights=["project.*"])).projects.remove(
                path, force=True
            )
    assert manager.whoami().project == path
    removed = projects.remove(path, force=True)
    assert (removed.sandboxes + removed.images + removed.projects, getattr(removed, thing)) == (1, 1)
    with fails("unauthenticated"):
        manager.list()

    heir = tenants.add("a")
    assert heir.list(all=True) == heir.images.shares() == []
    assert [image.project for image in heir.images.list()] == ["/"]
    assert [call.action for call in heir.projects.history()] == ["token.create", "project.create"]
    assert "project.remove" in [call.action for call in projects.history(tenants.top)]


def test_nothing_is_left_of_creations_that_race_a_removal(tenants, threads):
    manager = tenants.add("a")
    creations = [threads.submit(start, manager) for _ in range(60)]
    eventually(manager.list)
    tenants.admin.projects.remove(tenants.path("a"), force=True)
    assert {each.exception().fault for each in creations if each.exception()} <= {"request"}
    assert tenants.admin.projects.usage(tenants.top).used.sandboxes == 0


def test_the_history_says_who_did_what_and_when(own_node):
    with Tenants(own_node, "lab") as tenants:
        manager, other = tenants.add("a"), tenants.add("b")
        ann = tenants.member(manager, "ann", ["image.*", "job.control"])
        image = import_into(ann, "x", member("f"))
        ann.job("j\x1b[2J").stop()
        with fails("permission_denied"):
            ann.projects.create("lab/a/sub")
        with fails("permission_denied"):
            other.projects.set_quota("lab/a", max_sandboxes=0)
        own_node.restart()

        calls = manager.projects.history()[::-1]
        assert [(call.principal, call.action, call.error) for call in calls] == [
            ("admin", "project.create", None),
            ("admin", "token.create", None),
            *[
                ("manager@lab/a", action, None)
                for action in ("principal.create", "policy.grant", "token.create")
            ],
            ("ann@lab/a", "image.import", None),
            ("ann@lab/a", "job.stop", None),
            ("ann@lab/a", "project.create", "permission_denied"),
        ]
        assert (calls[5].subject, calls[5].detail, calls[5].token) == (
            "x",
            image.digest,
            ann.whoami().token.id,
        )
        assert calls[5].at == pytest.approx(image.created_at, abs=30)
        assert manager.projects.history(limit=2, before=calls[3].number) == [calls[2], calls[1]]
        assert other.projects.history(limit=1)[0].subject == "lab/a"
        assert b"\x1b" not in own_node.cli("project", "history").stdout


def test_the_cli_covers_it_all(own_node):
    administrator = own_node.env.get("DSEC_TOKEN", "")

    def dsec(*words, token=administrator, project="", code=0):
        result = own_node.cli(
            *words, env=own_node.env | {"DSEC_TOKEN": token, "DSEC_PROJECT": project}, text=True
        )
        assert result.returncode == code, result.stderr
        return (result.stderr if code else result.stdout).strip()

    assert dsec("project", "create", "lab/team", "--max-sandboxes", "1", "--max-memory", "8g") == "lab/team"
    assert dsec("image", "share", "busybox", "lab") == "/::busybox:latest"
    lab = dsec("token", "create", "lab", "--expires", "12h")
    assert dsec("principal", "create", "lab/team", "ann", "--max-stored", "1m", token=lab) == "ann@lab/team"
    dsec("policy", "grant", "lab/team", "ann", "sandbox.*,image.read", "log.read", token=lab)
    ann = dsec(
        "token",
        "create",
        "lab/team",
        "--principal",
        "ann",
        "--right",
        "sandbox.*",
        "--right",
        "image.read",
        token=lab,
    )
    assert dsec("run", "busybox", "echo", "hi", token=ann) == "hi"
    sandbox = dsec("create", "busybox", "--job", "j", token=ann)
    assert "max_sandboxes is 1, 1 in use" in dsec(
        "create", "busybox", token=lab, project="lab/team", code=125
    )
    assert b"'lab/team', set DSEC_PROJECT" in own_node.cli("stop", "--job", "j").stderr
    short = dsec("image", "ls", token=ann).splitlines()[1].split()[1]
    assert dsec("image", "inspect", short, token=ann) == dsec("image", "inspect", f"/::{short}", token=ann)
    assert dsec("ls").splitlines()[1].split()[:2] == [sandbox, "lab/team"]
    assert ["lab/team", "1/1", "1", "4.0", "GiB/8.0", "GiB", "0", "0", "B"] in map(
        str.split, dsec("project", "usage", token=lab).splitlines()
    )
    dsec("project", "quota", "lab/team", "--max-sandboxes", "unlimited", "--max-cpus", "2.5", token=lab)
    quota = json.loads(dsec("project", "inspect", "lab/team"))["quota"]
    assert list(quota.values()) == [None, 2.5, 8192, None, None]
    assert "2.0 MiB" in dsec("principal", "quota", "lab/team", "ann", "--max-stored", "2m")
    assert dsec("project", "ls", "-q").split() == ["/", "lab", "lab/team"]
    assert dsec("principal", "ls", "-q").split() == ["manager@lab", "ann@lab/team"]
    assert dsec("image", "shares", "-q") == "busybox:latest"

    dsec("policy", "withdraw", "lab/team", "ann", "sandbox.exec", token=lab)
    assert "sandbox.exec" not in dsec("policy", "ls") + dsec("whoami", token=ann)
    assert "lacks the right sandbox.exec" in dsec("exec", sandbox, "true", token=ann, code=125)
    first, second = dsec("token", "ls", "-q").split()
    ann = dsec("token", "renew", second, "--rotate", token=lab)
    assert json.loads(dsec("whoami", "--json", token=ann))["token"]["id"] == second
    assert dsec("token", "revoke", first) == first
    assert "revoked" in dsec("ls", token=ann, code=125)
    dsec("image", "unshare", "busybox", "lab")
    dsec("principal", "rm", "lab/team", "ann")
    assert "still holds" in dsec("project", "rm", "lab", code=125)
    assert dsec("project", "rm", "lab", "--force") == "lab"
    assert "begun, with 1 project, 1 sandbox" in dsec("project", "history", "-n", "2")
    never_made = own_node.cli("token", "create", "lab", text=True).stdout
    assert "does not know this token" in dsec("whoami", token=never_made, code=125)
