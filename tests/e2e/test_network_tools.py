"""Real package managers, with no proxy settings."""

import json
import subprocess

import pytest

from packages import publish, publish_wheel
from support import sh
from tars import member, tar_of
from world import refusals

PIP = "pip install --break-system-packages --no-cache-dir --retries 0 --cert /world.pem -i https://pypi.test/simple"
NPM = "cd /tmp && npm install --registry https://npm.test --cafile /world.pem --fetch-retries 0 --no-audit"


def publish_module(world):
    manifest = {"name": "tiny", "version": "1.0.0"}
    files = (
        member("package/package.json", json.dumps(manifest).encode()),
        member("package/index.js", b"console.log('tiny works')"),
    )
    publish(world, "npm.test/tiny.tgz", tar_of(*files))
    versions = {"1.0.0": manifest | {"dist": {"tarball": "https://npm.test/tiny.tgz"}}}
    publish(
        world,
        "npm.test/tiny",
        json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}),
    )


@pytest.mark.not_full_vms("the disk has no pip or npm")
def test_pip_installs_while_npm_is_refused_and_then_pip_is_too(ruled, world):
    publish_wheel(world, "first")
    publish_wheel(world, "second")
    publish_module(world)
    sandbox = ruled({"pypi": True, "npm": False})
    assert sh(sandbox, f"{PIP} first >&2 && python3 -m first") == "first 1.0\n"
    assert "ENOTFOUND" in sandbox.run_shell(f"{NPM} tiny").stderr
    assert refusals(sandbox)["npm.test", None, "dns"].reason == "the rule 'npm' forbids it"

    sandbox.set_network_rules({})
    world.forget()
    assert (sandbox.run_shell(f"{PIP} second").exit_code, world.arrivals) == (1, [])
    assert ("pypi.test", None, "dns") in refusals(sandbox)

    sandbox.set_network_rules({"npm": True})
    assert sh(sandbox, f"{NPM} tiny >&2 && node -e 'require(\"tiny\")'") == "tiny works\n"


def test_apt_installs(ruled, world, tmp_path):
    control = "Package: tiny\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: tiny\n"
    (tmp_path / "DEBIAN").mkdir()
    (tmp_path / "DEBIAN/control").write_text(control)
    (tmp_path / "installed").write_text("yes")
    deb = publish(world, "apt.test/tiny.deb", b"")
    subprocess.run(["dpkg-deb", "--build", tmp_path, deb], check=True, capture_output=True)
    digest = subprocess.check_output(["sha256sum", deb], text=True).split()[0]
    publish(
        world,
        "apt.test/Packages",
        f"{control}Filename: tiny.deb\nSize: {deb.stat().st_size}\nSHA256: {digest}\n",
    )
    script = """
        echo 'deb [trusted=yes] http://apt.test/ ./' > /etc/apt/sources.list
        apt-get update >&2 && apt-get install -y tiny >&2 && cat /installed
    """
    assert sh(ruled({"apt": True}), script) == "yes"


def test_git_clones(ruled, world, tmp_path):
    script = f"""
        git init -q && echo yes > file && git add file
        git -c user.name=test -c user.email=test@git.test commit -qm first
        git clone -q --bare . {world.files}/git.test/repo
        git -C {world.files}/git.test/repo update-server-info
    """
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    clone = "git -c http.sslCAInfo=/world.pem clone -q https://git.test/repo /clone && cat /clone/file"
    assert sh(ruled({"git.test": True}), clone) == "yes\n"
