"""Checks that run inside the virtual environment of a tool for which the SDK has an adapter."""

import subprocess

import outside
from support import REPO, SLOWDOWN


def run_checks(name, file, environment, *arguments):
    """Gives pytest's last line. They must pass."""
    command = [
        outside.venv(name) / "bin/pytest",
        "-q",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        "-c/dev/null",
    ]
    command += [outside.DRIVERS / name / file, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600 * SLOWDOWN)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()[-1]


def type_errors(name, package, cache):
    """The usual run of mypy lacks the tool, and takes all its types as Any."""
    command = [outside.venv(name) / "bin/mypy", "--strict", "--config-file=", f"--cache-dir={cache}"]
    command += ["--follow-untyped-imports", "--no-error-summary", REPO / "python/libdsec" / package]
    result = subprocess.run(command, cwd=cache, capture_output=True, text=True)
    return result.stdout + result.stderr
