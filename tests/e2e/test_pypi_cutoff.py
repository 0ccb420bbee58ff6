"""The index that hides packages and later releases, with real installers and an upstream that uses TLS."""

import pytest
from uv import find_uv_bin

from libdsec import DSecContainerRunArgs
from packages import publish, publish_wheel
from support import eventually, fails, sh
from world import SHARED, TOOLS, TOOLS_TAR, curl, refusals

RELEASES = {
    "1.0": "2023-01-01T00:00:00Z",
    "1.1": "2024-03-01T23:59:59.123456Z",
    "2.0": "2024-03-02T00:00:00Z",
}
CUT_OFF = {"pypi": True, "pypi:>2024-03-01": False}
INSTALLERS = {
    "pip": "pip install --break-system-packages --retries 0",
    "uv": "/uv --no-python-downloads pip install --system --break-system-packages",
}


@pytest.fixture
def name(world, unique):
    """Of a new package, since the node remembers what it has listed."""
    name = unique.replace("-", "_")
    publish_wheel(world, name, RELEASES)
    return name


def status(box, path):
    return curl(box, "-o", "/dev/null", "-w", "%{http_code}", f"http://pypi.internal/{path}")


@pytest.mark.parametrize("installer", INSTALLERS)
def test_an_installer_gets_the_last_release_before_the_cut_off(ruled, name, installer):
    box = ruled(CUT_OFF)
    if installer == "uv":
        box.upload(find_uv_bin(), "/uv")
    install = f"{INSTALLERS[installer]} --upgrade {name}"
    assert sh(box, f"{install} >&2 && python3 -Bm {name}") == f"{name} 1.1\n"
    assert box.run_shell(f"{install}==2.0").exit_code != 0

    box.set_network_rules({"pypi": True, "pypi:>2025-01-01": False})
    assert sh(box, f"{install} >&2 && python3 -Bm {name}") == f"{name} 2.0\n"


def test_a_hidden_file_is_refused_by_its_name_too(ruled, world, name):
    box = ruled(CUT_OFF)
    late = f"{name}-2.0-py3-none-any.whl"
    assert status(box, f"files/{name}/{name}-1.1-py3-none-any.whl") == "200"
    assert {status(box, f"files/{name}/{late}{end}") for end in ("", ".metadata", "?x", "/")} == {"404"}
    assert "2.0" not in curl(box, f"http://pypi.internal/simple/{name}/")
    assert not any("2.0" in path for _, path in world.requests)
    assert [(e.kind, e.subject) for e in box.audit()] == [("package", late)]


def test_a_named_package_is_hidden_in_every_spelling(ruled, world, name):
    publish_wheel(world, "other")
    box = ruled({"pypi": True, f"pypi:{name.upper()}": False, "pypi:secret-*": False})
    for spelling in (name, name.replace("_", "."), name.replace("_", "--").title(), "secret_sauce"):
        assert status(box, f"simple/{spelling}/") == "404"
    assert status(box, f"files/{name}/{name}-1.0-py3-none-any.whl") == "404"
    assert status(box, f"files/other/{name}-1.0-py3-none-any.whl") == "404"
    assert status(box, f"files/other/..%2F{name}-1.0-py3-none-any.whl") == "404"
    assert status(box, "simple/other/") == "200"
    assert {path for _, path in world.requests} == {"/simple/other/"}
    assert {e.subject for e in box.audit()} == {name.replace("_", "-"), "secret-sauce"}


def test_a_file_without_a_date_is_hidden_by_any_cut_off(ruled, world):
    publish_wheel(world, "undated")
    assert status(ruled(CUT_OFF), "simple/undated/") == "404"
    assert status(ruled({"pypi": True, "pypi:other": False}), "simple/undated/") == "200"


@pytest.mark.parametrize("more", [{}, {"*": True}, {"*.test": True}], ids=str)
def test_the_upstream_names_are_closed(ruled, name, more):
    urls = [
        f"https://pypi.test/simple/{name.replace('_', '-')}/",
        f"https://files.test/{name}-2.0-py3-none-any.whl.metadata",
    ]
    box = ruled({"pypi": True} | more)
    assert all("2.0" in curl(box, url) for url in urls)
    box.set_network_rules(CUT_OFF | more)
    assert [curl(box, url) for url in urls] == [6, 6]
    assert isinstance(curl(box, "--resolve", f"files.test:443:{SHARED}", urls[1]), int)


def test_the_variables_follow_the_rules(ruled):
    box = ruled({"pypi": True})
    show = "echo $PIP_INDEX_URL $UV_DEFAULT_INDEX"
    assert (sh(box, show), curl(box, "http://pypi.internal/")) == ("\n", 6)
    box.set_network_rules(CUT_OFF)
    assert (
        sh(box, show)
        == sh(box.fork()[0], show)
        == "http://pypi.internal/simple/ http://pypi.internal/simple/\n"
    )
    box.set_network_rules({})
    assert sh(box, show) == "\n"


def test_the_grader_can_have_a_cut_off_of_its_own(ruled, name):
    command = f"{INSTALLERS['pip']} {name} >&2 && python3 -Bm {name}"
    rules = {"pypi": True, "pypi:>2023-06-01T12:00:00+02:00": False}
    assert ruled(workdir="/work").verify(command, network_rules=rules).stdout == f"{name} 1.0\n"


def test_it_serves_while_the_node_is_down(world_node, world, ruled, name):
    box = ruled(CUT_OFF)
    waiting = box.spawn(f"read; sleep 0.5; curl -sS http://pypi.internal/simple/{name}/")
    waiting.write("\n")
    world_node.kill()
    eventually(lambda: world.requests)
    world_node.start()
    assert f"{name}-1.1" in b"".join(each.data for each in waiting.stream()).decode()


def test_a_broken_upstream_is_not_held_against_the_agent(ruled, world):
    publish(world, "pypi.test/simple/broken/index.json", "<html>")
    box = ruled(CUT_OFF)
    assert status(box, "simple/broken/") == "502"
    assert refusals(box)["broken", None, "pypi"].cause == "unreachable"
    assert (status(box, "simple/never-published/"), box.audit()) == ("404", [])


def test_an_upstream_that_is_not_trusted_is_refused_and_its_password_kept(new_node, world, name):
    node = new_node(**world.node_options('[network]\npypi_index = "https://me:hunter2@pypi.test/simple"'))
    with node.client() as client:
        client.images.import_(TOOLS_TAR, TOOLS)
        box = client.run_container(DSecContainerRunArgs(TOOLS, network_rules=CUT_OFF))
        shown = sh(box, f"curl -sS http://pypi.internal/simple/{name}/")
        assert "certificate" in shown
        assert "hunter2" not in shown + str(box.network_refusals()) + node.log
    assert world.requests == []


@pytest.mark.parametrize(
    ("rules", "naming"),
    [
        ({"pypi:>2024-03-01": False}, "'pypi': True"),
        ({"pypi": True, "pypi:requests": True}, "can only be False"),
        ({"pypi": True, "pypi:>2024-02-30": False}, "write the date as"),
        ({"pypi": True, "pypi:>2024-03-01T12:00:00": False}, "with its zone"),
        ({"pypi": True, "pypi:2024-03-01": False}, "'>' and a date"),
        ({"pypi": True, "pypi:requests==2": False}, "no version"),
    ],
    ids=str,
)
def test_a_rule_that_would_hide_nothing_is_refused(ruled, rules, naming):
    with fails("invalid_argument", naming=naming):
        ruled(rules)
