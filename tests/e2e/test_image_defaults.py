"""A base image's USER, ENV, WORKDIR, ENTRYPOINT and CMD."""

import json
import sqlite3
from contextlib import closing

import pytest

from libdsec import DSecContainerRunArgs, ImageDefaults
from oci_images import digest_of, image_of
from support import BUSYBOX, fails, sh
from tars import busybox_members, directory, member, tar_of

LAYER = tar_of(
    *busybox_members(),
    member("etc/passwd", b"root:x:0:0::/root:/bin/sh\nann:x:1000:1001::/home/ann:/bin/sh\n"),
    member("etc/group", b"root:x:0:\nann:x:1001:\nstaff:x:50:ann\nother:x:60:\n"),
    directory("app", uid=1000),
    member("opt/bin/tool", b'#!/bin/sh\necho tool "$@"\n'),
)
APP = {"User": "ann", "WorkingDir": "/app", "Env": ["PATH=/opt/bin:/bin", "A=image", "B=image", "C=image"]}
WHO = "echo $(id -u) $(id -G) $HOME $PWD"


def saved(**settings):
    """What `docker save` writes."""
    config = image_of(LAYER, compression="", **settings).children[0]
    name = config.digest.removeprefix("sha256:") + ".json"
    manifest = [{"Config": name, "RepoTags": ["app:latest"], "Layers": ["0/layer.tar"]}]
    return tar_of(
        member("0/layer.tar", LAYER),
        member(name, config.data),
        member("manifest.json", json.dumps(manifest).encode()),
    )


def load(node, name, **settings):
    result = node.cli("image", "import", "-", name, input=saved(**settings))
    assert result.returncode == 0, result.stderr
    return name


def test_commands_get_the_images_setting_under_the_sandboxs_and_their_own(node, create, unique):
    box = create(load(node, unique, **APP))
    assert sh(box, WHO) == "1000 1001 50 /home/ann /app\n"
    assert box.exec(["tool"]).stdout == box.open_shell().run("tool").stdout == "tool\n"
    assert box.spawn(WHO).wait().stdout == "1000 1001 50 /home/ann /app\n"
    assert (box.info().init_user, box.info().workdir) == ("ann", "/app")
    box.write_file("f", "mine")
    assert box.stat("/app/f").uid == 1000

    box = create(unique, init_user="root", workdir="/", env={"B": "sandbox", "C": "sandbox"})
    assert sh(box, f"{WHO} $A $B $C", env={"C": "command"}) == "0 0 /root / image sandbox command\n"
    assert sh(box, WHO, user="ann:other", cwd="opt") == "1000 60 /home/ann /opt\n"
    assert (box.info().init_user, box.info().workdir) == ("root", "/")


def test_only_the_base_counts(node, create, unique):
    box = create(BUSYBOX, workspace=load(node, unique, **APP))
    assert sh(box, f"{WHO} $A") == "0 0 /root /\n"


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("", "0 0 /root"),
        ("1000", "1000 1001 50 /home/ann"),
        ("ann:", "1000 1001 50 /home/ann"),
        ("ann:60", "1000 60 /home/ann"),
        ("1000:other", "1000 60 /home/ann"),
        ("7:8", "7 8 /"),
        ("7", "7 0 /"),
        (":other", "0 60 /root"),
    ],
)
def test_every_form_of_user(node, create, unique, user, expected):
    assert sh(create(load(node, unique, User=user)), WHO) == f"{expected} /\n"


def test_a_workdir_is_sought_in_the_sandbox_and_not_on_the_host(node, create, unique, tmp_path):
    assert sh(create(load(node, unique, WorkingDir="/app")), "pwd; stat -c %u .") == "/app\n1000\n"
    assert sh(create(load(node, unique, WorkingDir=f"/..{tmp_path}")), "pwd") == f"{tmp_path}\n"


def test_odd_settings_work(node, create, unique):
    env = ["A=1", "A=2=3", "BARE", "EMPTY=", "HOME=/elsewhere"]
    box = create(load(node, unique, User="ann", WorkingDir="not/there", Env=env))
    expected = "2=3 unset [] /elsewhere /not/there\n"
    assert sh(box, "touch f && echo $A ${BARE-unset} [${EMPTY-unset}] $HOME $PWD") == expected


@pytest.mark.parametrize(
    ("settings", "code", "naming", "mending"),
    [
        ({"User": "nobody"}, "unknown_user", "the base image's USER", {"init_user": "ann"}),
        ({"WorkingDir": "/etc/passwd"}, "bad_workdir", "the base image's WORKDIR", {"workdir": "/"}),
    ],
)
def test_a_setting_that_cannot_work_is_named(node, create, unique, settings, code, naming, mending):
    load(node, unique, **settings)
    with fails(code, naming=naming):
        create(unique)
    assert sh(create(unique, **mending), "echo up") == "up\n"


def test_wrecking_what_the_image_names_is_the_sandboxs_fault(node, create, unique):
    box = create(load(node, unique, **APP | {"WorkingDir": "/made"}))
    sh(box, "rm /opt/bin/tool; echo >/etc/passwd; rmdir /made", user="root")
    with fails("command_not_found", fault="sandbox"):
        box.exec(["tool"], user="root", cwd="/")
    with fails("bad_workdir", fault="sandbox"):
        box.run_shell("true", user="root")
    with fails("unknown_user", fault="sandbox"):
        box.run_shell("true", cwd="/")


def test_the_setting_outlasts_the_image_and_the_node(new_node):
    node = new_node()
    args = DSecContainerRunArgs(load(node, "app", Entrypoint=["tool"], Cmd=["a"], **APP), env={"B": "own"})
    with node.client() as client:
        box = client.run_container(args, key="k")
        load(node, "app", User="7")
        node.restart()
        assert sh(box, f"tool; {WHO} $A $B") == "tool\n1000 1001 50 /home/ann /app image own\n"
        info = box.info()
        assert (info.init_user, info.workdir, info.entrypoint, info.cmd) == ("ann", "/app", ["tool"], ["a"])
        assert client.run_container(args, key="k").id == box.id
        args.init_user = "root"
        with fails("invalid_argument", naming="other arguments"):
            client.run_container(args, key="k")
        assert box.stop().init_user == "ann"


def test_records_of_format_1_are_taken_over(own_node):
    args = DSecContainerRunArgs(BUSYBOX, workdir="/w", env={"A": "1"})
    with own_node.client() as client:
        box = client.run_container(args, key="k")
        own_node.terminate()
        with closing(sqlite3.connect(own_node.data_dir / "node.db")) as database:
            for column in ("user", "workdir", "env", "entrypoint", "cmd"):
                database.execute(f"ALTER TABLE sandboxes DROP COLUMN image_{column}")
            network = (
                "first_network_rules",
                "network_rules",
                "network_grants",
                "network_refusals",
                "is_linked",
            )
            database.execute("DROP INDEX sandboxes_by_rollout")
            for column in (
                "qos",
                "disk_limit_mb",
                "forked_from",
                "peak_memory_bytes",
                "cpu_seconds",
                "findings",
                "protected_paths",
                "hide_protected_paths",
                "gpu",
                "gpu_device",
                "computer",
                "hardware",
                "started_by",
                "principals",
                "has_quotas_cores",
                "rollout",
                "is_worker",
                "movable",
                "node_labels",
                "nested_namespaces",
                "stops_with_main",
                "output_grace",
                "course",
                "start",
                *network,
            ):
                database.execute(f"ALTER TABLE sandboxes DROP COLUMN {column}")
            database.executescript("UPDATE sandboxes SET init_user = 'root'; PRAGMA user_version = 1")
        for _ in range(2):
            own_node.start()
            assert sh(box, f"{WHO} $A") == "0 0 /root /w 1\n"
            assert client.run_container(args, key="k").id == box.id
            own_node.kill()


def test_run_follows_dockers_rules(node, unique):
    def run(*words):
        result = node.cli("run", *words)
        return result.stdout.decode() if result.returncode == 0 else (result.returncode, result.stderr)

    load(node, unique, Entrypoint=["tool", "-x"], Cmd=["a b", "c"], **APP)
    assert run(unique) == "tool -x a b c\n"
    assert run(unique, "--", "-d") == "tool -x -d\n"
    assert run("--entrypoint", "tool", unique) == "tool\n"
    assert run(unique, "--entrypoint=echo", "e") == "e\n"
    assert (
        run("--entrypoint", "", unique, "id", "-un") == run("--entrypoint=", unique, "id", "-un") == "ann\n"
    )
    load(node, unique, Cmd=["echo", "default"])
    assert (run(unique), run(unique, "echo", "own")) == ("default\n", "own\n")
    for words in ([BUSYBOX], ["--entrypoint", "", unique]):
        status, message = run(*words)
        assert status == 125
        assert b"COMMAND is required" in message
    with node.client() as client:
        assert [info for info in client.list() if info.container_image == unique] == []


def test_an_image_shows_its_defaults_and_sources(node, client, unique, tmp_path):
    (tmp_path / "saved.tar").write_bytes(saved(Cmd=["a"], **APP))
    image = client.images.import_(tmp_path / "saved.tar", unique)
    assert image.defaults == ImageDefaults(APP["Env"], "ann", "/app", [], ["a"])
    assert [layer.source for layer in image.layers] == [digest_of(LAYER)]
    assert json.loads(node.cli("image", "inspect", unique).stdout)["defaults"]["cmd"] == ["a"]
    plain = client.images.inspect(BUSYBOX)
    assert (plain.defaults, plain.origin, plain.layers[0].source) == (ImageDefaults(), None, None)
