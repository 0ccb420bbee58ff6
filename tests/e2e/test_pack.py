"""pack_diff: a sandbox's changes as an image."""

import asyncio
import json
import pickle

import pytest

from libdsec import DSecContainerRunArgs
from support import BACKEND, BUSYBOX, DEBIAN, eventually, fails, sh
from tars import busybox_members, directory, member, symlink
from trees import change_at_random, existing, tree_of

MARKER_NAMES = [".wh.a", ".wh..wh..opq"]


@pytest.mark.parametrize("seed", range(6))
def test_random_changes_come_back_in_a_new_sandbox(create, unique, seed):
    limit = {"disk_limit_mb": 256} if seed % 3 == 2 else {}
    sandbox = create(**limit)
    for generation in range(3):
        change_at_random(sandbox, "/t", f"{seed} {generation}", more_names=MARKER_NAMES)
        expected = tree_of(sandbox, "/t")
        assert len(expected) > 5
        name = sandbox.pack_diff(f"{unique}:{generation}")
        assert tree_of(sandbox, "/t") == expected
        sandbox = create(name, **limit)
        assert tree_of(sandbox, "/t") == expected
    assert tree_of(create(workspace=name), "/t").keys() == expected.keys()


@pytest.mark.short
def test_a_renamed_directory_of_the_image_keeps_all_that_it_had(create, sandbox, unique):
    sh(sandbox, "mv /usr/share/perl5 /opt/moved && rm -r /opt/moved/Debconf/Client && mv /etc/apt /etc/apt2")
    packed = create(sandbox.pack_diff(unique))
    assert tree_of(packed, "/opt", "/etc/apt2") == tree_of(sandbox, "/opt", "/etc/apt2")
    assert existing(packed, "/usr/share/perl5", "/etc/apt", "/opt/moved/Debconf/Client") == []


def test_over_a_newer_base_it_brings_only_what_lay_above_the_old_one(create, make_image, unique):
    def base(version, *more):
        return make_image(*busybox_members(), member("version", version), member("gone"), *more)

    workspace, toolkit = make_image(member("repo/file", b"task")), make_image(member("tool", b"tool"))
    first = create(base(b"old", member("only-old")), workspace=workspace, toolkits=[toolkit])
    sh(first, "rm /gone; mkdir /opt; echo 1 >/opt/first")
    second = create(first.pack_diff(f"{unique}:1"))
    sh(second, "echo 2 >/opt/second")
    name = second.pack_diff(f"{unique}:2")
    show = "cat /version /repo/file /tool /opt/*"
    assert sh(create(name), show) == "oldtasktool1\n2\n"
    moved = create(base(b"new", member("opt/third", b"3")), workspace=name)
    assert sh(moved, show) == "newtasktool1\n2\n3"
    assert existing(moved, "/gone", "/only-old") == []


def test_a_workspace_stays_fitted_to_its_base(create, make_image, unique):
    workspace = make_image(directory("bin"), member("bin/tool", b"#!/bin/sh\necho tool"), directory("tmp"))
    packed = create(create(workspace=workspace).pack_diff(unique))
    assert sh(packed, "/bin/tool; readlink /bin; stat -c %a /tmp") == "tool\nusr/bin\n1777\n"


@pytest.mark.short
def test_residue_is_left_out_and_named(create, unique):
    sandbox = create(env={"API_KEY": "secret", "MODE": "a"}, workdir="/repo", init_user="0:5")
    residue = {
        "/root/.bash_history": "history",
        "/home/ann/.ssh/deploy": "credentials",
        "/root/.cache/pip": "cache",
        "/repo/.pytest_cache": "cache",
        "/tmp/notes": "temporary",
        "/repo/solution": "excluded",
        "/repo/deep/a.log": "excluded",
    }
    wanted = [
        "/root/.cache/huggingface/model",
        "/repo/tests/.netrc",
        "/tmp/data/wanted",
        "/home/ann/.ssh/id_rsa.pub",
    ]
    for path in [*wanted, "/tmp/data/other", *(p + "/in" * (why == "cache") for p, why in residue.items())]:
        sandbox.write_file(path, "four")
    sh(sandbox, "echo >>/etc/hosts; ln /repo/solution /repo/z-link")
    name = sandbox.pack_diff(
        unique, exclude=["/repo/solution", "**/*.log"], keep=["/tmp/data/wanted"], env={"MODE": "b"}
    )
    assert name == f"{unique}:latest" == pickle.loads(pickle.dumps(name)).image.name
    others = {"/tmp/data": "temporary", "/etc/hosts": "system", "$API_KEY": "variable"}
    assert {each.path: each.reason for each in name.left_out} == residue | others
    assert {each.size_bytes for each in name.left_out if each.path in residue} == {4}
    packed = create(name)
    assert existing(packed, *residue, "/tmp/data/other", *wanted) == wanted
    assert sh(packed, "pwd; id -g; echo $MODE$API_KEY; cat z-link") == "/repo\n5\nb\nfour"


def test_it_warns_of_what_was_likely_not_meant(create, unique):
    sandbox = create(workdir="/tmp/task")
    sh(sandbox, "mkdir /w; cd /w; echo 'X = 1' >answer.py; python3 -c 'import answer'")
    name = sandbox.pack_diff(unique, exclude=["/w/answer.py", "/w/typo", "/etc/passwd"])
    assert [warning.split("'")[1] for warning in name.warnings] == ["/etc/passwd", "/w/typo", "/tmp/task"]
    assert sh(create(name), "find /w -type f") == ""


async def test_a_caller_who_leaves_gets_no_image(async_client, client, sandbox, unique):
    sh(sandbox, "head -c 300M /dev/urandom >/large")
    packing = asyncio.create_task((await async_client.attach(sandbox.id)).pack_diff(unique))
    await asyncio.to_thread(eventually, lambda: client.list()[-1].state == "paused")
    packing.cancel()
    await asyncio.gather(packing, return_exceptions=True)
    await asyncio.to_thread(sh, sandbox, "rm /large")
    sandbox.pack_diff(f"{unique}:later")
    with fails("image_not_found"):
        client.images.inspect(unique)


def test_a_node_that_dies_meanwhile_leaves_the_sandbox_running(own_node, threads):
    with own_node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX))
        sh(sandbox, "head -c 300000000 /dev/urandom >/large")
        packing = threads.submit(sandbox.pack_diff, "packed")
        eventually(lambda: list(own_node.data_view.glob("images/files/draft-*")))
        own_node.restart()
        assert packing.result().image.size_bytes > 300000000
        assert sandbox.info().state == "running"


def test_what_was_scrubbed_from_the_image_stays_gone(create, make_image, unique):
    leaks = ["root/.bash_history", "root/.netrc", "tmp/a/answer", "tmp/b/answer", "tmp/c"]
    sandbox = create(
        make_image(*busybox_members(), *(member(path, b"leak") for path in [*leaks, "tmp/a/stays"]))
    )
    sh(
        sandbox,
        ": >/root/.bash_history; rm -r /root/.netrc /tmp/a/answer /tmp/b /tmp/c; mkdir /tmp/b; : >/tmp/b/new",
    )
    packed = create(sandbox.pack_diff(unique))
    assert existing(packed, *(f"/{path}" for path in leaks), "/tmp/b/new", "/tmp/a/stays") == ["/tmp/a/stays"]


def test_the_list_of_what_was_left_out_has_a_bound(sandbox, unique):
    sh(sandbox, "cd /tmp; seq 1200 | xargs touch")
    name = sandbox.pack_diff(unique)
    assert (len(name.left_out), name.unlisted) == (1000, 200)


def test_it_is_one_moment_while_commands_write_and_they_go_on(create, sandbox, unique):
    sh(sandbox, "mkdir /t; head -c 30M /dev/urandom >/t/middle")
    writer = sandbox.spawn("cd /t; while :; do echo >>first; echo >>second; done")
    eventually(lambda: existing(sandbox, "/t/second"))
    counts = []
    for _ in range(3):
        packed = create(sandbox.pack_diff(unique))
        counts.append(packed.stat("/t/first").size)
        assert counts[-1] - packed.stat("/t/second").size in (0, 1)
    assert counts == sorted(set(counts))
    assert (sandbox.info().state, writer.info().exit) == ("running", None)


def test_a_paused_sandbox_stays_so(create, sandbox, unique):
    sandbox.write_file("/f", "x")
    sandbox.pause()
    name, (fork,) = sandbox.pack_diff(unique), sandbox.fork()
    assert (sandbox.info().state, fork.info().state) == ("paused", "running")
    assert create(name).read_file("/f") == fork.read_file("/f") == b"x"


def test_it_outlives_the_images_that_it_was_made_from(own_node):
    own_node.import_members("work", directory("bin"), symlink("link", "bin"), member("w", b"w"))
    with own_node.client() as client:
        sandbox = client.run_container(DSecContainerRunArgs(BUSYBOX, workspace="work", disk_limit_mb=32))
        sh(sandbox, "echo changed >/c")
        own_node.restart()
        client.images.remove(BUSYBOX)
        client.images.remove("work")
        name = sandbox.pack_diff("packed")
        sandbox.stop()
        client.images.gc()
        own_node.restart()
        assert client.images.inspect(name) == name.image
        assert sh(client.run_container(DSecContainerRunArgs(name)), "cat /w /c") == "wchanged\n"


def test_another_node_of_the_store_runs_it(store):
    maker, other = store.node(), store.node()
    maker.import_busybox()
    maker.import_members("work", member("w", b"w"), at="/bin")
    with (
        maker.client() as client,
        client.run_container(DSecContainerRunArgs(BUSYBOX, workspace="work")) as sandbox,
    ):
        sh(sandbox, "mv /bin /moved; /moved/busybox ln -s moved /bin; echo changed >/c")
        with sandbox.fork()[0] as fork:
            name = fork.pack_diff("packed")
        client.images.remove(BUSYBOX)
        client.images.remove("work")
    with maker.client() as client:
        client.images.gc()
    with other.client() as client:
        assert client.images.inspect(name) == name.image
        assert sh(client.run_container(DSecContainerRunArgs(name)), "cat /bin/w /c") == "wchanged\n"


@pytest.mark.alone_only("a cluster's node has no images of its own")
def test_a_base_that_only_the_node_has_goes_to_the_store_too(directory_store):
    maker = directory_store.node(start=False)
    shared, maker.config = maker.config, None
    maker.start().import_busybox()
    maker.config = shared
    with maker.restart().client() as client:
        name = client.run_container(DSecContainerRunArgs(BUSYBOX)).pack_diff("packed")
    with directory_store.node().client() as client:
        assert sh(client.run_container(DSecContainerRunArgs(name)), "echo ran") == "ran\n"


@pytest.mark.parametrize(
    "command",
    ["truncate -s 17G /sparse", "mkdir -p /$(printf d/%.0s {1..600})"],
)
def test_a_disk_that_no_layer_can_hold_is_the_sandboxs_fault(client, sandbox, unique, command):
    sh(sandbox, command)
    for call in (lambda: sandbox.pack_diff(unique), sandbox.fork)[: 2 if BACKEND == "container" else 1]:
        with fails("limit_exceeded", fault="sandbox"):
            call()
    with fails("image_not_found"):
        client.images.inspect(unique)
    assert sh(sandbox, "echo alive") == "alive\n"


def test_bad_requests_are_refused(sandbox, unique):
    with fails("invalid_argument", naming="Bad Name"):
        sandbox.pack_diff("Bad Name")
    with fails("invalid_argument", naming="*.log"):
        sandbox.pack_diff(unique, exclude=["*.log"])
    with fails("invalid_argument", naming="exclude"):
        sandbox.pack_diff(unique, exclude="/one")
    sandbox.stop()
    with fails("sandbox_stopped"):
        sandbox.pack_diff(unique)


def test_the_program_packs_and_forks(node, client, sandbox, unique):
    sh(sandbox, "echo x | tee /kept /dropped /tmp/t")
    result = node.cli("pack", sandbox.id, unique, "--exclude", "/dropped", "-e", "A=1", text=True)
    assert result.stdout.strip() == client.images.inspect(unique).digest
    assert [line.split()[:2] for line in result.stderr.splitlines()[1:]] == [
        ["/dropped", "excluded"],
        ["/tmp/t", "temporary"],
    ]
    assert node.cli("run", unique, "sh", "-c", "cat /kept; echo $A").stdout == b"x\n1\n"
    packed = json.loads(node.cli("pack", sandbox.id, unique, "--json", "--keep", "/tmp").stdout)
    assert (packed["left_out"], packed["image"]["base_layers"]) == (
        [],
        len(client.images.inspect(DEBIAN).layers),
    )
    ids = node.cli("fork", sandbox.id, "-n", "2", "-l", "a=b", "--job", unique, text=True).stdout.split()
    assert sorted(ids) == sorted(info.id for info in client.list(job=unique, labels={"a": "b"}))
    assert len(ids) == 2
