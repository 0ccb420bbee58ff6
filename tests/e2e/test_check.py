"""dsec image check, on repositories that the real git made."""

import json

import pytest

from libdsec import DSecContainerRunArgs
from support import DEBIAN, fails, sh
from tars import member, symlink

# /upstream has three commits. /repo is a clone that has been set back to the second, and scrubbed.
SET_UP = """
    set -e
    git config --system user.name T; git config --system user.email t@example.org
    git init -q -b main /upstream; cd /upstream; mkdir -p src/proj; echo 'name = "Proj"' >pyproject.toml
    touch src/proj/__init__.py
    for n in 1 2 3; do
        echo $n >src/proj/core.py; git add .
        GIT_COMMITTER_DATE=200$n-01-01T00:00 git commit -qm $n; git tag -am t v$n
    done
    git clone -q --no-local /upstream /repo; cd /repo; git reset -q --hard v2
    git remote remove origin; git tag -d v3; git reflog expire --expire=now --all; git gc -q --prune=now
"""
FETCH = "git fetch -q --no-tags /upstream"
SITE = "/usr/lib/python3/dist-packages"


@pytest.fixture(scope="module")
def scrubbed(_shared_node):
    with _shared_node.client() as client, client.run_container(DSecContainerRunArgs(DEBIAN)) as sandbox:
        sh(sandbox, SET_UP)
        return sandbox.pack_diff("scrubbed")


@pytest.fixture
def check_after(client, create, scrubbed, unique):
    def check(script, **options):
        sandbox = create(scrubbed, workdir="/repo")
        sh(sandbox, f"set -e; {script}; rm -r /upstream")
        return client.images.check(sandbox.pack_diff(unique, keep=["/"]), **options)

    return check


@pytest.mark.parametrize(
    "script",
    [
        "true",
        "echo untracked >new; echo edited >src/proj/core.py",
        "cd /; rm -r repo; git clone -q --depth 1 -b v2 file:///upstream repo",
        "git commit -q --allow-empty -m set-up",
        "git worktree add -q /second --detach",
        f"ln -s /repo/src/proj {SITE}/proj; mkdir {SITE}/Proj-1.0.dist-info; touch ~/.bash_history",
        f"mkdir -p {SITE}/tests tests; touch {{{SITE},.}}/tests/__init__.py; echo key >tests/id_rsa",
    ],
)
def test_a_clean_environment_has_no_findings(check_after, script):
    check = check_after(script)
    assert (check.passed, check.findings) == (True, [])
    assert "/repo" in check.projects
    assert check.entries > 5000


@pytest.mark.parametrize(
    ("script", "kind", "path", "naming"),
    [
        (f"{FETCH} v3:refs/tags/v3", "git_future", "/repo/.git", "behind refs/tags/v3"),
        (
            f"{FETCH} main:refs/remotes/origin/main; git gc -q",
            "git_future",
            "/repo/.git",
            "refs/remotes/origin/main",
        ),
        (
            f"{FETCH} main; git reset -q --hard FETCH_HEAD; git reset -q --hard v2",
            "git_future",
            "/repo/.git",
            "the reflog",
        ),
        (f"{FETCH} main", "git_future", "/repo/.git", "1 unreachable"),
        (f"{FETCH} v3:refs/tags/v3; git commit -q --allow-empty -m set-up", "git_future", "/repo/.git", "v3"),
        (
            f"{FETCH} v3:refs/tags/v3; git commit -q --allow-empty -m x; rm -r .git/logs",
            "git_future",
            "/repo/.git",
            "v3",
        ),
        ("git checkout -q --orphan new; git commit -qm anew", "git_future", "/repo/.git", "refs/tags/v2"),
        (f"{FETCH} v3:refs/tags/v3; mv .git /opt/backup", "git_future", "/opt/backup", "v3"),
        ("git -C /upstream bundle create -q /a.bundle --all", "git_unreadable", "/a.bundle", "bundle"),
        ("echo index-url=https://me:x@example.org >/etc/pip.conf", "credentials", "/etc/pip.conf", "login"),
        ("git clone -q --bare /upstream /opt/mirror.git", "second_copy", "/opt/mirror.git", "later commit"),
        ("echo fix >src/proj/core.py; git stash -q", "git_future", "/repo/.git", "refs/stash"),
        (
            "cp -a /upstream/.git/objects /store; echo /store >.git/objects/info/alternates",
            "git_future",
            "/repo/.git",
            "unreachable",
        ),
        (
            "echo fix >src/proj/core.py; git add .; git reset -q --hard",
            "git_stray",
            "/repo/.git",
            "1 file is",
        ),
        ("git config core.repositoryformatversion 9", "git_unreadable", "/repo/.git", "could not be checked"),
        ("git remote add o https://me:token@example.org/r", "credentials", "/repo/.git", "remote.o.url"),
        (f"cp -r /upstream/src/proj {SITE}", "second_copy", f"{SITE}/proj", "core.py"),
        (
            "mkdir -p /v/site-packages/pip/_vendor; cp -r /upstream/src/proj $_",
            "second_copy",
            "/v/site-packages/pip/_vendor/proj",
            "another version",
        ),
        (
            "echo z >/opt/proj-3.0-py3-none-any.whl",
            "second_copy",
            "/opt/proj-3.0-py3-none-any.whl",
            "release",
        ),
        (
            """echo '{"name": "@s/web"}' >package.json; """
            "mkdir -p node_modules/@s/web; echo {} >$_/package.json",
            "second_copy",
            "/repo/node_modules/@s/web",
            "package.json",
        ),
        ("echo 'git apply fix' >~/.bash_history; chmod 0 ~", "history", "/root/.bash_history", "typed"),
        (
            "mkdir -p .pytest_cache/v/cache; echo {} >$_/lastfailed",
            "history",
            "/repo/.pytest_cache/v/cache/lastfailed",
            "failed",
        ),
        (
            "mkdir -p /home/a/.aws; echo k >$_/credentials; chown -R 9 /home/a",
            "credentials",
            "/home/a/.aws/credentials",
            "keys",
        ),
        ("echo //r/:_authToken=x >~/.npmrc", "credentials", "/root/.npmrc", "keys"),
    ],
)
def test_what_gives_an_answer_away_is_an_error(check_after, script, kind, path, naming):
    check = check_after(script)
    assert [(each.kind, each.severity, each.path) for each in check.findings] == [(kind, "error", path)]
    assert naming in check.findings[0].message
    assert not check.passed


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        (f"cp -r src/proj {SITE}", "second_copy"),
        (
            "git branch old $(GIT_COMMITTER_DATE=2001-06-01T00:00 git commit-tree -m old v1^{tree})",
            "git_other",
        ),
        ("echo fix >src/proj/core.py; git add .", "git_staged"),
        ("truncate -s 101M /tmp/big", "residue"),
        ("mkdir /many; cd /many; seq 50001 | xargs touch", "large_directory"),
    ],
)
def test_what_only_may_do_harm_is_a_warning(check_after, script, kind):
    check = check_after(script)
    assert (check.passed, [(each.kind, each.severity) for each in check.findings]) == (
        True,
        [(kind, "warning")],
    )


@pytest.mark.long
def test_a_huge_count_of_files_is_a_warning(check_after):
    check = check_after(
        "mkdir -p /a/b/c; cd $_; for d in $(seq 50); do mkdir $d; seq -f $d/%g 10000 | xargs touch; done"
    )
    assert [(each.kind, each.path) for each in check.findings] == [("many_files", "/a/b/c")]


def test_other_checkouts_can_be_passed_over(check_after):
    commits = "git commit -qm 1 --allow-empty; git commit -qm 2 --allow-empty"
    script = f"git init -q /opt/tool; cd /opt/tool; {commits}; git checkout -q HEAD~"
    assert [each.path for each in check_after(script).findings] == ["/opt/tool/.git"]
    assert check_after(script, projects=["/repo/"]).passed
    assert check_after(script, ignore=["/opt"]).passed
    with fails("invalid_argument", naming="/nowhere"):
        check_after("true", projects=["/nowhere"])


def test_no_link_leads_to_the_hosts_files(client, make_image, tmp_path):
    (tmp_path / ".npmrc").write_text("_authToken=x")
    image = make_image(symlink("root", tmp_path), member("repo/.git", f"gitdir: {tmp_path}".encode()))
    assert client.images.check(image).findings == []


def test_the_program_tells_by_its_exit_code(node, build, make_image):
    assert node.cli("image", "check", DEBIAN).returncode == 0
    history = make_image(member("root/.bash_history", b"x"))
    result = node.cli("image", "check", DEBIAN, "--workspace", history, text=True)
    assert (result.returncode, result.stdout.split(": ")[:2]) == (1, ["error", "/root/.bash_history"])
    build("ENV HF_TOKEN=x TOKENIZERS_PARALLELISM=1 GPG_KEY=public")
    found = json.loads(node.cli("image", "check", build.name, "--json").stdout)["findings"]
    assert [(each["kind"], each["path"]) for each in found] == [("credentials", "$HF_TOKEN")]
    build("RUN mkdir /tmp; truncate -s 101M /tmp/big")
    assert [node.cli("image", "check", build.name, *flag).returncode for flag in ([], ["--strict"])] == [0, 1]
    assert node.cli("image", "check", "no-such-image").returncode == 125
