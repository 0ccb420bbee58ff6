"""Other people's clients, as published: a virtual environment for each, and no way out for any.

Run as a program, it makes the environments that it is given by name, or all.
"""

import atexit
import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import SkipTest  # pytest honours it.

_REPO = Path(__file__).resolve().parents[2]
_VENVS = _REPO / "build/outside"
_UV = _REPO / ".venv/bin/uv"
_DOCKER_CLI = Path(os.environ.get("DSEC_TEST_DOCKER_CLI") or _REPO / "build/tools/docker-cli/docker")

# The lists of packages, and the programs that drive them.
DRIVERS = _REPO / "tests/outside"

_NOWHERE = "http://127.0.0.1:1"
# No all_proxy: Docker's client takes only SOCKS there, which httpx refuses.
_PROXIES = dict.fromkeys(("http_proxy", "https_proxy"), _NOWHERE)
_PROXIES["no_proxy"] = "localhost,127.0.0.1,127.0.0.2,::1"
_SWITCHES = {
    "DO_NOT_TRACK": "1",
    "DOCKER_CLI_HINTS": "false",
    "HARBOR_TELEMETRY": "off",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def venv(name):
    """Has the packages of tests/outside/NAME.txt and this checkout's SDK. Quick when nothing changed.

    A line `# python: 3.12` there asks for that Python, and the test is skipped if there is none.
    """
    directory, packages = _VENVS / name, DRIVERS / f"{name}.txt"
    _VENVS.mkdir(parents=True, exist_ok=True)
    with open(_VENVS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamps = {
            directory / "packages.stamp": f"{_REPO}\n{packages.read_text()}",
            directory / "sdk.stamp": (_REPO / "pyproject.toml").read_text(),
        }
        has_packages, has_sdk = (path.exists() and path.read_text() == text for path, text in stamps.items())
        if not has_packages:
            python = _python_for(packages)
            shutil.rmtree(directory, ignore_errors=True)
            _uv("venv", "--python", python, directory)
        if not (has_packages and has_sdk):
            sdk = ["--reinstall-package", "dsec-sandbox", "--editable", _REPO]
            _uv("pip", "install", "--python", directory, "--requirement", packages, *sdk)
            for path, text in stamps.items():
                path.write_text(text)
    return directory


def install_for_image(directory, *requirements):
    """Puts packages there for the Python of the tests' Debian, whichever the host has."""
    for_debian = ["--python", sys.executable, "--python-version=3.11", "--only-binary=:all:"]
    _uv("pip", "install", *for_debian, "--target", directory, *requirements)


def docker_cli():
    """Debian's, unless DSEC_TEST_DOCKER_CLI names another. Run it only in an `environment`."""
    assert _DOCKER_CLI.exists(), f"{_DOCKER_CLI} is missing: run scripts/setup --tests"
    return _DOCKER_CLI


def environment(**more):
    """For an outside client, which then finds no server but those in `more`, and none of the user's files.

    Each has a new HOME. `docker` on its PATH is `docker_cli()`.
    """
    scratch = Path(tempfile.mkdtemp(prefix="dsec-outside-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    for name in ("bin", "docker", "home"):
        (scratch / name).mkdir()
    (scratch / "bin/docker").symlink_to(_DOCKER_CLI)
    return {
        "PATH": f"{scratch}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": f"{scratch}/home",
        "LANG": "C.UTF-8",
        "DOCKER_CONFIG": f"{scratch}/docker",
        "DOCKER_HOST": f"unix://{scratch}/no-node",
        "DSEC_ENDPOINT": f"unix://{scratch}/no-node",
        "E2B_API_URL": _NOWHERE,
        "E2B_SANDBOX_URL": _NOWHERE,
        "E2B_DOMAIN": "localhost",
        **{spelling: value for name, value in _PROXIES.items() for spelling in (name, name.upper())},
        **_SWITCHES,
        **{name: str(value) for name, value in more.items()},
    }


def _python_for(packages):
    wanted = re.search(r"^# python: (\S+)$", packages.read_text(), re.MULTILINE)
    if not wanted:
        return sys.executable
    # Of pyenv's Pythons, uv sees only the one that is selected.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    path = os.pathsep.join([*map(str, pyenv.glob(f"versions/{wanted[1]}.*/bin")), os.environ["PATH"]])
    command = [_UV, "python", "find", "--system", "--no-project", "--no-python-downloads", wanted[1]]
    found = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    if found.returncode != 0:
        raise SkipTest(f"{packages.stem} needs Python {wanted[1]}: run `{_UV} python install {wanted[1]}`")
    return found.stdout.strip()


def _uv(*arguments):
    subprocess.run([_UV, "--quiet", "--no-python-downloads", *arguments], check=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(path.stem for path in DRIVERS.glob("*.txt")):
        try:
            venv(name)
        except SkipTest as reason:
            print(reason, file=sys.stderr)
