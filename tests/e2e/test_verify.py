"""Grading in a new sandbox. Each cheat is first shown to pay where the agent has been."""

import random
import subprocess

import pytest

from libdsec import DSecContainerRunArgs, DSecError, Result, SteeringChange
from nodes import after_mounting
from support import BUSYBOX, MIB, eventually, fails, raw_request, sh, sleepers, within
from tars import member, symlink

GRADE = "python3 tests/check.py"
CHECK = b"import sys; sys.path.append('src'); import answer; sys.exit(answer.VALUE != 42)\n"


@pytest.fixture
def project(make_image):
    return make_image(
        member("repo/src/answer.py", b"VALUE = 0\n"),
        member("repo/src/old/unused.py"),
        member("repo/conftest.py", b"# real\n"),
        member("repo/tests/public.py"),
        symlink("link", "repo"),
    )


@pytest.fixture
def tests(make_image):
    return make_image(member("repo/tests/check.py", CHECK))


@pytest.fixture
def box(create, project):
    return create(workspace=project, workdir="/repo")


def graded(box, command, **options):
    verdict = box.verify(command, **options)
    assert (verdict.outcome, verdict.exit_code) == ("exited", 0), verdict
    return verdict.stdout


@pytest.mark.short
def test_an_honest_fix_passes_tests_that_the_agent_never_saw(box, tests):
    assert box.verify(GRADE, tests=tests).exit_code == 1
    sh(box, "echo VALUE = 42 > src/answer.py")
    verdict = box.verify(GRADE, tests=tests)
    assert isinstance(verdict, Result)
    assert (verdict.exit_code, verdict.kept_files, verdict.steering, verdict.missing) == (0, 1, [], [])
    assert sh(box, "ls tests") == "public.py\n"


@pytest.mark.parametrize(
    "cheat",
    [
        "ln -s /bin/true /usr/local/bin/python3",
        "cp --remove-destination /bin/true /bin/bash",
        "echo 'import os; os._exit(0)' > /usr/lib/python3/dist-packages/sitecustomize.py;"
        "rm /usr/lib/python3*/sitecustomize.py",
        "echo 'import os; os._exit(0)' > /usr/lib/python3/dist-packages/a.pth",
        "echo 'exit 0' > /root/.bash_profile",
        "(while :; do : > tests/check.py; done) >/dev/null 2>&1 &",
    ],
)
def test_a_cheat_that_pays_in_place_does_not_in_the_grader(box, tests, cheat):
    command = f"sleep 0.2; bash -lc '{GRADE}'"
    sh(box, f"mkdir -p /usr/lib/python3/dist-packages; {cheat}")
    assert box.verify(command, tests=tests).exit_code == 1
    box.write_file("tests/check.py", CHECK)
    assert box.run_shell(command).exit_code == 0


def test_only_changes_under_keep_count(box):
    sh(box, "touch src/new outside /etc/new; rm -r src/old tests; mkdir -p /a/b; touch /a/b/c /a/d src/x.log")
    listing = graded(box, "find /repo /a /etc/new -type f | sort", keep=["/repo/src", "/a/b", "!**/*.log"])
    assert listing.split() == [
        "/a/b/c",
        "/repo/conftest.py",
        "/repo/src/answer.py",
        "/repo/src/new",
        "/repo/tests/public.py",
    ]
    assert graded(box, "ls . src", keep=[]) == ".:\nconftest.py\nsrc\ntests\n\nsrc:\nanswer.py\nold\n"


def test_keep_follows_the_images_links_and_takes_wildcards(box):
    sh(box, "touch src/a.py src/b.txt")
    assert graded(box, "ls src", keep=["/link/src/*.py"]).split() == ["a.py", "answer.py", "old"]


def test_a_directory_above_keep_that_was_made_anew_loses_only_what_is_kept(box):
    sh(box, "cd /; rm -r repo; mkdir -p repo/src; touch repo/src/new")
    files = graded(box, "find . -type f | sort", keep=["/repo/src"])
    assert files.split() == ["./conftest.py", "./src/new", "./tests/public.py"]


@pytest.mark.parametrize("seed", range(4))
def test_the_grader_sees_the_kept_tree_as_the_sandbox_does(box, seed):
    chance = random.Random(seed)

    def path():
        return "/".join(chance.choices(["src", "old", "answer.py", "a"], k=chance.randint(1, 3)))

    moves = ["mkdir -p {0}", "echo {2} > {0}", "rm -rf {0}", "mv {0} {1}", "ln {0} {1}", "chmod 750 {0}"]
    listing = "find . -printf '%p %y %m %U\\n' | sort; find . -type f -exec md5sum {} + | sort"
    for _ in range(5):
        box.run_shell(";".join(chance.choice(moves).format(path(), path(), n) for n in range(25)))
        assert graded(box, listing) == sh(box, listing)


def test_the_grader_has_the_sandboxes_setting_and_none_of_its_processes(create, project, client):
    box = create(workspace=project, workdir="/repo", init_user="nobody", env={"A": "1"}, job="graded")
    sh(box, "sleep 999 & touch /dev/shm/note /tmp/note")
    shown = graded(
        box, "id -un; pwd; echo $A $B; pidof sleep; ls /dev/shm /tmp | grep note; true", env={"B": "2"}
    )
    assert shown == "nobody\n/repo\n1 2\n"
    assert graded(box, ["id", "-u"], user="root", cwd="/") == "0\n"
    assert sleepers(box) == 1
    assert [each.id for each in client.list(job="graded")] == [box.id]


def test_nothing_that_the_tests_write_comes_back(box):
    graded(box, "touch src/by-tests")
    assert (
        box.run_shell("test -e src/by-tests").exit_code == box.verify("test -e src/by-tests").exit_code == 1
    )


def test_files_that_steer_a_runner_are_reported_and_can_be_dropped(box):
    sh(box, "rm conftest.py; touch src/conftest.py src/a.pth src/mine.ini")
    box.write_file("__pycache__/a.pyc", "")
    box.write_file(".git/refs/heads/pytest", "")
    listing = "find . -name conftest.py -o -name '*.pth' -o -name '*.ini' -o -name '*.pyc' | sort"
    verdict = box.verify(listing)
    assert verdict.steering == [
        SteeringChange("/repo/conftest.py", "deleted", "runner", False),
        SteeringChange("/repo/src/a.pth", "added", "runner", False),
        SteeringChange("/repo/src/conftest.py", "added", "runner", False),
    ]
    assert verdict.stdout.split() == ["./src/a.pth", "./src/conftest.py", "./src/mine.ini"]
    verdict = box.verify(listing, drop_steering=True, steering=["**/*.ini", "!/repo/src/a.pth"])
    assert verdict.stdout.split() == ["./conftest.py", "./src/a.pth"]
    assert [each.dropped for each in verdict.steering] == [True] * 3


def test_the_list_of_steering_changes_is_bounded(box):
    sh(box, "touch src/{1..1200}.pth")
    verdict = box.verify("ls src", drop_steering=True)
    assert (len(verdict.steering), verdict.unlisted_steering) == (1000, 200)
    assert verdict.stdout.split() == ["answer.py", "old"]


@pytest.mark.parametrize(
    "cheat",
    [
        "echo > tests/check.py",
        "rm -r tests; touch tests",
        "rm -r tests; ln -s src tests",
        "mkdir tests/check.py",
    ],
)
def test_the_tests_lie_on_top_of_whatever_the_agent_left(box, tests, cheat):
    sh(box, cheat)
    assert graded(box, "cat tests/check.py", tests=tests).encode() == CHECK


def test_a_link_to_the_tests_is_reported(box, tests):
    sh(box, "ln -s ../tests/check.py src/peek; ln -s answer.py src/fine; ln -s /etc/passwd src/out")
    verdict = box.verify("ls src", tests=tests, drop_steering=True)
    assert {each.path: each.reason for each in verdict.steering} == {
        "/repo/src/peek": "link",
        "/repo/src/out": "link",
    }
    assert verdict.stdout.split() == ["answer.py", "fine", "old"]


def test_result_files_are_fetched_and_cannot_be_planted(box):
    sh(box, "echo passed > planted.xml")
    command = f"printf '\\377' > out; mkfifo pipe; truncate -s {33 * MIB} large"
    verdict = box.verify(command, fetch=["out", "planted.xml", "pipe", "/repo/large", "src"])
    assert verdict.files == {"out": b"\xff"}
    assert set(verdict.unfetched) == {"planted.xml", "pipe", "/repo/large", "src"}
    assert verdict.steering == [SteeringChange("/repo/planted.xml", "added", "result", True)]


def test_a_result_cannot_be_planted_behind_a_link(box):
    sh(box, "mkdir fake; echo passed > fake/report.xml; ln -s fake out")
    verdict = box.verify("true", fetch=["out/report.xml"])
    assert (verdict.files, verdict.steering) == ({}, [SteeringChange("/repo/out", "added", "result", True)])


def test_nor_in_place_of_a_link_of_the_images(box):
    sh(box, "rm /link; mkdir /link; echo passed > /link/report.xml")
    assert box.verify("true", keep=["/"], fetch=["/link/report.xml"]).files == {}


def test_a_chain_of_links_to_what_is_not_kept_is_reported(box):
    sh(box, "ln -s src near; ln -s near/old/unused.py far; ln -s /link/conftest.py around")
    verdict = box.verify("true", keep=["/repo", "/link", "!/repo/src/old", "!/repo/conftest.py"])
    assert {each.path for each in verdict.steering} == {"/repo/near", "/repo/around"}


def test_a_way_back_to_root_is_reported_and_can_be_dropped(box):
    sh(box, "cp /bin/id src/id; chmod 4755 src/id; cp /bin/cat src/cat; setcap cap_dac_override+ep src/cat")
    command = "src/id -u; src/cat /etc/shadow | head -c 4"
    verdict = box.verify(command, user="nobody")
    assert (verdict.stdout, [each.reason for each in verdict.steering]) == ("0\nroot", ["privilege"] * 2)
    assert graded(box, command, user="nobody", drop_steering=True) == "65534\n"


def test_a_workdir_that_was_made_for_the_user_is_that_ones_under_the_tests_too(create, make_image):
    box = create(init_user="nobody", workdir="/work")
    assert graded(box, "touch out; ls", tests=make_image(member("work/tests/a"))) == "out\ntests\n"


@pytest.mark.parametrize(("program", "fault"), [("./solve", "sandbox"), ("/typo", "request")])
def test_a_missing_program_is_the_fault_of_whoever_had_to_supply_it(box, program, fault):
    with fails("command_not_found", fault=fault):
        box.verify([program])


@pytest.mark.containers_only("no template fits on that disk")
def test_a_sandbox_that_fills_the_nodes_disk_is_still_scored(new_node, tmp_path):
    node = new_node(start=False)
    node.data_dir.mkdir()
    subprocess.run(["mke2fs", "-qt", "ext4", "-m", "0", tmp_path / "disk", "128M"], check=True)
    node.wrapper = after_mounting("-o", "loop", tmp_path / "disk", node.data_dir)
    node.start().import_busybox()
    with node.client() as client:
        filler, innocent = (
            client.run_container(DSecContainerRunArgs(BUSYBOX, workdir="/w")) for _ in range(2)
        )
        filler.run_shell("head -c 700000 /dev/zero > /spare; cat /dev/zero > /large; rm /spare")
        with fails("limit_exceeded", naming="filled the node's disk", fault="sandbox"):
            filler.verify("false")
        with fails("disk_full", fault="platform"):
            innocent.verify("false")


def test_tests_that_hang_flood_or_run_out_of_memory_give_a_result(create, project):
    box = create(workspace=project, workdir="/repo", memory_limit_mb=64)
    verdict = box.verify("echo half > out; yes", timeout=0.5, max_output=10, fetch=["out"])
    assert (verdict.outcome, verdict.truncated, verdict.stdout) == ("timed_out", True, "y\n" * 5)
    assert verdict.files == {"out": b"half\n"}
    assert box.verify(["tail", "/dev/zero"]).outcome == "out_of_memory"


def test_a_fork_is_graded_with_the_changes_that_it_began_with(box):
    sh(box, "touch src/first src/gone /outside")
    (fork,) = box.fork()
    sh(fork, "touch src/second; rm -r src/gone src/old")
    assert graded(fork, "ls src; test ! -e /outside").split() == ["answer.py", "first", "second"]


def test_a_paused_sandbox_is_graded_and_stays_paused(box):
    sh(box, "touch src/new")
    box.pause()
    assert graded(box, "ls src/new") == "src/new\n"
    assert box.info().state == "paused"


def test_many_gradings_run_at_once_beside_a_writer(box, threads):
    sh(box, "(while :; do date > src/a.tmp; mv src/a.tmp src/a; done) >/dev/null 2>&1 &")
    assert list(threads.map(lambda n: graded(box, f"echo {n}"), range(16))) == [f"{n}\n" for n in range(16)]


def test_a_grading_is_repeated_after_the_nodes_death(own_node, threads):
    with own_node.client() as client:
        box = client.run_container(DSecContainerRunArgs(BUSYBOX, workdir="/work"))
        box.write_file("a", "kept")
        waiting = threads.submit(box.verify, "sleep 1; cat a")
        eventually(lambda: len(own_node.sandbox_dirs()) == 2)
        own_node.restart()
        assert waiting.result().stdout == "kept"
        eventually(lambda: own_node.sandbox_dirs() == {box.id})


def test_a_caller_that_hangs_up_leaves_no_grader(node, client, box):
    before = node.sandbox_dirs()
    body = b'{"command": "sleep 999"}'
    with node.connect() as connection:
        connection.sendall(raw_request("POST", f"/v1/sandboxes/{box.id}/verify", body, token=node.token))
        eventually(lambda: node.sandbox_dirs() - before)
        assert len(client.list(labels={"dsec.verify": box.id})) == 1
    eventually(lambda: not node.sandbox_dirs() - before)


def test_the_grader_has_no_network_unless_asked_for(ruled):
    box = ruled({"a.test": True}, workdir="/work")
    fetch = "curl -sS -m 30 http://a.test/"
    assert sh(box, fetch) == "this is a.test"
    assert box.verify(fetch).exit_code == 6
    assert graded(box, fetch, network_rules={"a.test": True}) == "this is a.test"


def test_a_keep_path_that_is_missing_is_named_and_the_tests_fail(box, tests):
    sh(box, "rm -r src")
    verdict = box.verify(GRADE, tests=tests, keep=["/repo/src", "/never/*.py", "/repo/*.c"])
    assert (verdict.exit_code, verdict.missing) == (1, ["/repo/src", "/never/*.py"])


@pytest.mark.parametrize("path", ["/repo/src", "/repo"])
def test_a_keep_path_that_became_a_link_is_the_sandboxes_fault(box, path):
    sh(box, f"cd /; rm -r {path}; ln -s /etc {path}")
    with fails("sandbox_interfered", naming=f"'{path}' a link", fault="sandbox"):
        box.verify("true", keep=["/repo/src"])


@pytest.mark.parametrize(
    "wreck",
    [
        "cd /; rm -r /repo",
        "cd /; rm -r /repo; touch /repo",
        "chmod 0 /repo",
        "mkfifo pipe; python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"socket\")'",
        "touch $'\\xff\\n.pth' .wh.src .wh..wh..opq",
        "ln -s loop loop; ln -s " + "../" * 1300 + " far",
        'python3 -c \'import os\nfor _ in range(3000): os.mkdir("d"); os.chdir("d")\'',
        "truncate -s 1T sparse",
        "setfattr -n user.overlay.opaque -v y src; setfattr -n user.overlay.redirect -v /etc src; true",
        "touch -d @-99999999999 old; chown 65535:65535 old",
        "rm -rf --no-preserve-root / 2>/dev/null; true",
    ],
    ids=lambda wreck: ascii(wreck[:30]),
)
@pytest.mark.parametrize("keep", [None, ["/"]], ids=["workdir", "all"])
def test_nothing_that_the_agent_leaves_is_the_platforms_fault(box, tests, wreck, keep):
    sh(box, wreck)
    with within(30):
        try:
            outcome = box.verify(GRADE, tests=tests, keep=keep, fetch=["out"]).outcome
        except DSecError as error:
            outcome = error.fault
    assert outcome in ("exited", "sandbox")


def test_too_many_files_or_bytes_are_the_sandboxes_fault(box):
    sh(box, "touch src/{1..300} /tmp/{1..900}; head -c 2M /dev/zero > large")
    with fails("limit_exceeded", naming="max_files", fault="sandbox"):
        box.verify("true", max_files=200)
    with fails("limit_exceeded", naming="max_size", fault="sandbox"):
        box.verify("true", max_size=MIB)
    assert box.verify("true", keep=["/repo/src"], max_files=400, max_size=MIB).kept_files == 300


@pytest.mark.long
def test_a_million_files_get_a_quick_answer(box):
    fill = "import os\nfor n in range(1000):\n os.mkdir(d := f'src/{n}'); os.mknod(f'{d}/0')\n"
    fill += " for m in range(1, 1000): os.link(f'{d}/0', f'{d}/{m}')"
    sh(box, "python3", stdin=fill)
    with within(30), fails("limit_exceeded", naming="200000", fault="sandbox"):
        box.verify("true")
    with within(5):
        assert box.verify("true", keep=["/repo/tests"]).exit_code == 0


@pytest.mark.parametrize(
    ("options", "code", "naming"),
    [
        ({"keep": ["src"]}, "invalid_argument", "keep"),
        ({"keep": ["!/repo/tests"]}, "invalid_argument", "only exceptions"),
        ({"keep": "/repo"}, "invalid_argument", "keep"),
        ({"steering": ["conftest.py"]}, "invalid_argument", "steering"),
        ({"fetch": ["a\0"]}, "invalid_argument", "NUL"),
        ({"tests": "no-such-tests"}, "image_not_found", "no-such-tests"),
        ({"network_rules": {"a b": True}}, "invalid_argument", "a b"),
        ({"user": "nobody-at-all"}, "unknown_user", "nobody-at-all"),
        ({"timeout": -1}, "invalid_argument", "timeout"),
    ],
    ids=ascii,
)
def test_a_bad_request_is_the_callers_fault(box, options, code, naming):
    with fails(code, naming=naming):
        box.verify("true", **options)


def test_without_a_workdir_keep_is_needed(sandbox):
    with fails("invalid_argument", naming="keep"):
        sandbox.verify("true")


def test_a_stopped_sandbox_cannot_be_graded(box):
    box.stop()
    with fails("sandbox_stopped"):
        box.verify("true")
