"""A SWE-bench instance of our own making: the demo's cachetools, with a planted bug and without its test.

The benchmarks use it too. Each `env` is an `outside.environment` with a DOCKER_HOST.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

_DEMO = Path(__file__).resolve().parents[2] / "build/demo"

# The image that the instance's is built on. It needs Debian 12's Python, git and procps.
BASE = "base"
IMAGE = "swebench/sweb.eval.x86_64.tkem_1776_cachetools-1:latest"
SOURCE_FILE = "src/cachetools/__init__.py"
TEST_FILE = "tests/test_lru.py"

# With the bug, reading a key of an LRU cache no longer counts as using it.
RIGHT_LINE = "if key in self:  # __missing__"
BUGGY_LINE = "if key not in self:  # __missing__"

_DOCKERFILE = f"""\
FROM {BASE}
COPY toolkit /usr/local/lib/python3.11/dist-packages
COPY testbed /testbed
WORKDIR /testbed
ENV PYTHONPATH=/testbed/src
RUN python3 -m compileall -q /usr/local/lib/python3.11/dist-packages
"""

# In the form of the published ones, whose markers reach the log only as the shell's trace, on stderr.
_EVAL_SCRIPT = """\
#!/bin/bash
set -uxo pipefail
cd /testbed
git apply -v - <<'END_OF_PATCH'
{test_patch}END_OF_PATCH
: '>>>>> Start Test Output'
python3 -m pytest -rA -p no:cacheprovider tests
: '>>>>> End Test Output'
git clean -f tests
"""
_RUN = "run"
_MODEL = "model"


class Instance:
    """`record` is its line of a dataset, and `directory` the context of its image."""

    def __init__(self, directory):
        self.directory, self._repository = directory, directory / "testbed"
        self._repository.mkdir(parents=True)
        shutil.copytree(_DEMO / "toolkit", directory / "toolkit")
        (directory / "Dockerfile").write_text(_DOCKERFILE)
        (sdist,) = (_DEMO / "project").glob("*.tar.gz")
        self._run("tar", "-xf", sdist, "--strip-components=1", "--no-same-owner")

        passing_when_right = self._passing_tests()
        self._edit_lru_cache(RIGHT_LINE, BUGGY_LINE)
        passing_with_bug = self._passing_tests()
        assert passing_with_bug < passing_when_right

        (self._repository / ".gitignore").write_text("__pycache__\n")
        self._git("init", "--quiet")
        self._git("add", "--", ".", f":!{TEST_FILE}")
        self._git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Start")
        self._git("add", "--intent-to-add", TEST_FILE)
        test_patch = self._take_changes()
        self.record = {
            "repo": "tkem/cachetools",
            "version": "5.5",
            "base_commit": self._git("rev-parse", "HEAD").strip(),
            "image": IMAGE,
            "problem_statement": "LRUCache evicts a key that was just read.",
            "patch": self.patch(BUGGY_LINE, RIGHT_LINE),
            "test_patch": test_patch,
            "eval_script": _EVAL_SCRIPT.format(test_patch=test_patch),
            "eval_type": "pass_and_fail",
            "log_parser": "parse_log_pytest",
            "FAIL_TO_PASS": sorted(passing_when_right - passing_with_bug),
            "PASS_TO_PASS": sorted(passing_with_bug),
        }

    def patch(self, old, new):
        """One that replaces the first `old` in LRUCache."""
        self._edit_lru_cache(old, new)
        return self._take_changes()

    def build(self, env):
        command = ["docker", "build", "--tag", IMAGE, self.directory]
        run(command, env | {"DOCKER_BUILDKIT": "0"})

    def write_dataset(self, path, ids):
        _write_lines(path, [self.record | {"instance_id": id} for id in ids])

    def grade(self, venv, env, directory, patches, *options):
        """Runs the harness on one copy for each of `patches`, which are by id. Gives its report."""
        directory.mkdir(parents=True, exist_ok=True)
        self.write_dataset(directory / "dataset.jsonl", patches)
        predictions = [
            {"instance_id": id, "model_name_or_path": _MODEL, "model_patch": patch}
            for id, patch in patches.items()
        ]
        _write_lines(directory / "predictions.jsonl", predictions)
        command = [venv / "bin/swebench", "eval", "dataset.jsonl", "--predictions=predictions.jsonl"]
        run([*command, f"--run-id={_RUN}", *options], env, directory)
        return json.loads((directory / f"{_MODEL}.{_RUN}.json").read_text())

    def _edit_lru_cache(self, old, new):
        path = self._repository / SOURCE_FILE
        before, marker, after = path.read_text().partition("class LRUCache(")
        assert old in after
        path.write_text(before + marker + after.replace(old, new, 1))

    def _take_changes(self):
        patch = self._git("diff")
        self._git("reset", "--quiet", "--hard")
        return patch

    def _passing_tests(self):
        command = [sys.executable, "-BS", "-m", "pytest", "-rp", "-p", "no:cacheprovider", "tests"]
        env = {"PYTHONPATH": f"src:{self.directory}/toolkit"}
        result = subprocess.run(command, cwd=self._repository, env=env, capture_output=True, text=True)
        return set(re.findall(r"^PASSED (\S+)$", result.stdout, re.MULTILINE))

    def _git(self, *arguments):
        return self._run("git", *arguments)

    def _run(self, *command):
        return run(command, {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}, self._repository)


def logs_of(directory, id):
    """Where the harness left them, when it graded in that directory."""
    return directory / "logs/run_evaluation" / _RUN / _MODEL / id


def run(command, env, directory=None):
    """The stdout of a command that must succeed."""
    result = subprocess.run(
        command, env=env, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{command} failed:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


def _write_lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
