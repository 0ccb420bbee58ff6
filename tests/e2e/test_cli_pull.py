"""`dsec image pull` and `gc`, and `run` from an image that the node lacks."""

import base64
import json
import re
import subprocess

import pytest

from console import PATIENCE, on_terminal, running
from oci_images import ARCHITECTURE, image_of, index_of
from pulling import new_image
from registry import PASSWORD, USER
from support import DSEC, eventually
from tars import busybox_members, member, tar_of


def lines_of(output):
    """Each image's status."""
    return {name: status for name, _, status in map(str.split, output.decode().splitlines())}


def logged_in(node, registry, home):
    auth = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
    (home / "config.json").write_text(json.dumps({"auths": {registry.host: {"auth": auth}}}))
    return node.env | {"DOCKER_CONFIG": str(home)}


def test_a_list_is_pulled_past_its_failures_and_only_once(node, registry, unique, tmp_path):
    a, b, c = (registry.push(f"{unique}-{n}:latest", new_image()) for n in "abc")
    absent = f"{registry.host}/{unique}-absent:1"
    text = f"# é\r\n\r\n{absent}\r\n  {b}\t# why\r\n{b.removesuffix(':latest')}\r\n{a}\r\n{c}"
    (tmp_path / "list").write_bytes(text.encode("utf-8-sig"))
    first = node.cli("image", "pull", a, "--file", tmp_path / "list")
    assert (first.returncode, len(first.stdout.splitlines())) == (125, 3)
    assert lines_of(first.stdout) == dict.fromkeys([a, b, c], "pulled")
    failure, summary = first.stderr.decode().splitlines()
    assert re.fullmatch(rf"dsec: pull {absent}: .* \[image_not_found\]", failure)
    assert summary == f"dsec: 4 images, 3 pulled, 1 failed: {absent}"

    registry.push(f"{unique}-b:latest", moved := new_image())
    registry.push(f"{unique}-absent:1", new_image())
    second = node.cli("image", "pull", "--missing", "-f-", input=text.encode())
    assert second.returncode == 0
    assert lines_of(second.stdout) == dict.fromkeys([a, b, c], "present") | {absent: "pulled"}
    third = json.loads(node.cli("image", "pull", "--json", b, a, f"{absent}0").stdout)
    assert [item["status"] for item in third] == ["pulled", "current", "failed"]
    assert (third[0]["image"]["origin"], third[2]["error"]["code"]) == (moved.digest, "image_not_found")
    (row,) = (row for row in node.cli("image", "ls").stdout.decode().splitlines() if row.startswith(b))
    assert row.split()[-3:] == ["1", "node", moved.digest[:19]]


def test_digests_are_taken_as_a_listing_prints_them(node, registry, unique):
    image = image_of(tar_of(*busybox_members(), member("says", unique.encode())))
    name = registry.push(f"{unique}:1", image)
    digest = node.cli("image", "pull", name).stdout.decode().split()[1]
    assert node.cli("run", digest[:19], "cat", "/says").stdout.decode() == unique
    described = json.loads(node.cli("image", "inspect", image.digest[:19]).stdout)
    assert (described["name"], described["platform"]) == (name, f"linux/{ARCHITECTURE}")
    assert node.cli("image", "rm", digest[:19]).stdout.decode() == f"{name}\n"
    assert b"[image_not_found]" in node.cli("image", "inspect", digest[:19]).stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("pull a", b"`dsec image pull`"),
        ("image tag a b", b"other name"),
        ("image inspect docker://a", b"leave out"),
    ],
)
def test_dockers_habits_get_advice(node, words, advice):
    result = node.cli(*words.split())
    assert (result.returncode, advice in result.stderr) == (125, True)


def test_bad_names_are_reported_by_line_before_anything_starts(node, registry, unique):
    good = registry.push(unique, new_image())
    lines = [f"{good}:{n}".encode() for n in range(2500)]
    lines[1], lines[1000], lines[1001], lines[2499] = b"a/Upper", b"\x1b\xff", b"x" * 99_999, b"short"
    result = node.cli("image", "pull", good, "--file=-", input=b"\n".join(lines))
    assert (result.returncode, result.stdout) == (125, b"")
    errors = result.stderr.decode()
    assert re.findall(r"^dsec: stdin:(\d+): ", errors, re.MULTILINE) == ["2", "1001", "1002", "2500"]
    assert ("\x1b" in errors, "default_registry" in errors, "4 bad names" in errors) == (False, True, True)
    assert node.cli("image", "inspect", good).returncode == 125


@pytest.mark.parametrize(
    ("content", "naming"),
    [("a/b\n".encode("utf-16"), b"UTF-8"), (b"a\n" * 100_001, b"100,000"), (b"#" * (17 << 20), b"16 MiB")],
    ids=["UTF-16", "too many", "too large"],
)
def test_what_is_no_list_is_refused(content, naming):
    result = subprocess.run([DSEC, "image", "pull", "--file=-"], input=content, capture_output=True)
    assert (result.returncode, naming in result.stderr) == (125, True)


def test_another_platform_can_be_asked_for(node, registry, unique):
    other = new_image(architecture="s390x")
    name = registry.push(unique, index_of({f"linux/{ARCHITECTURE}": new_image(), "linux/s390x": other}))
    (item,) = json.loads(node.cli("image", "pull", "--json", "--platform", "linux/s390x", name).stdout)
    assert item["image"]["origin"] == other.digest


def test_run_pulls_with_the_callers_credentials_and_in_silence(node, registry, unique, tmp_path):
    name = registry.push(f"private/{unique}", image_of(tar_of(*busybox_members()), Cmd=["echo", unique]))
    refused = node.cli("run", name, env=node.env | {"DOCKER_CONFIG": str(tmp_path)})
    assert (refused.returncode, b"[registry_denied]" in refused.stderr) == (125, True)
    result = node.cli("run", name, env=logged_in(node, registry, tmp_path))
    assert (result.returncode, result.stdout.decode(), result.stderr) == (0, f"{unique}\n", b"")
    assert PASSWORD not in node.log


def test_a_short_name_gets_the_login_of_the_nodes_default_registry(new_node, registry, unique, tmp_path):
    node = new_node(config=f"images.default_registry = '{registry.host}'")
    registry.push(name := f"private/{unique}", new_image())
    env = logged_in(node, registry, tmp_path)
    assert b"[image_not_found]" in node.cli("create", name).stderr
    assert b"'absent'" in node.cli("create", name, "--toolkit", "absent", env=env).stderr
    assert lines_of(node.cli("image", "pull", name, env=env).stdout) == {f"{name}:latest": "pulled"}


@pytest.mark.parametrize("words", [["image", "pull"], ["create", "--create-timeout=30"]])
def test_a_terminal_shows_progress(node, proxy, unique, words):
    name = proxy.push(unique, image := new_image())
    proxy.hold(image.layers[0])
    with on_terminal(node.env, *words, name) as console:
        console.expect(f"0 of 1 layers: {name}")
        proxy.release.set()
        console.expect("\r\x1b[K" + ("sb-" if words[0] == "create" else name))
        assert console.wait() == 0


def test_a_list_rides_out_a_restart_of_the_node(new_node, proxy, unique):
    node, images = new_node(), [new_image() for _ in range(3)]
    names = [proxy.push(f"{unique}:{n}", image) for n, image in enumerate(images)]
    proxy.hold(images[1].layers[0])
    with running(node.env, "image", "pull", "-j1", *names) as process:
        eventually(lambda: proxy.waiting)
        node.restart()
        proxy.release.set()
        assert process.wait(PATIENCE) == 0
        assert lines_of(process.stdout.read()) == dict.fromkeys(names, "pulled")


def test_gc_and_the_cache_report_in_words_and_json(own_node):
    assert own_node.cli("image", "gc", "--dry-run").stdout == b"Would free 0 B in 0 objects\n"
    assert json.loads(own_node.cli("image", "gc", "--json").stdout) == {
        "objects": 0,
        "bytes": 0,
        "spared_bytes": 0,
        "holders": [],
    }
    counters = json.loads(own_node.cli("image", "cache", "--json").stdout)
    assert counters == own_node.request("GET", "/v1/cache").json()
    assert re.search(rb"^read ahead +0 B$", own_node.cli("image", "cache").stdout, re.MULTILINE)


@pytest.mark.long
def test_a_list_of_thousands(new_node, proxy):
    def serve_under_any_tag(call):
        blob = blobs.get(call.path.rpartition("/")[2], top)
        return call.answer(
            200, blob.data, {"Content-Type": blob.media_type, "Docker-Content-Digest": blob.digest}
        )

    node, top = new_node(), new_image()
    blobs = {blob.digest: blob for blob in top.walk()}
    proxy.misbehave = serve_under_any_tag
    names = [f"{proxy.host}/task:{n}" for n in range(2000)]
    for status in ("pulled", "current"):
        result = node.cli("image", "pull", "-j16", "-f-", input="\n".join(names).encode(), timeout=None)
        assert lines_of(result.stdout) == dict.fromkeys(names, status)
