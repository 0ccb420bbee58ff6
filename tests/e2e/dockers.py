"""Docker's two clients, pointed at a node or a gateway."""

import gc
import subprocess
from contextlib import ExitStack

import docker
import pytest

import outside
from support import SLOWDOWN

# Links are made as ever, and nothing can leave.
NO_WAY_OUT = '[docker]\nnetwork_rules = { "*" = false }\n'

# docker-py leaves the connections that it has taken over to the collector.
LEAKS_SOCKETS = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


class Docker(ExitStack):
    """Called, it runs the CLI and gives its stdout. `py` is docker-py."""

    def __init__(self, host, **variables):
        super().__init__()
        self.env = outside.environment(DOCKER_HOST=host, DOCKER_BUILDKIT="0", **variables)
        self.py = docker.from_env(environment=self.env, timeout=60 * SLOWDOWN, max_pool_size=64)
        self.callback(gc.collect)  # Now, and not in a test that minds leaks.
        self.callback(self.py.close)

    def run(self, *arguments, **options):
        defaults = {"capture_output": True, "env": self.env, "timeout": 60 * SLOWDOWN}
        defaults |= {"text": not isinstance(options.get("input"), bytes)}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run([outside.docker_cli(), *map(str, arguments)], **defaults | options)

    def __call__(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def refusal(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode != 0, result.stdout
        return result.stderr

    def popen(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([outside.docker_cli(), *arguments], env=self.env, **pipes | options)
        self.enter_context(process)
        self.callback(process.kill)
        return process


def host_of(url, token):
    return f"tcp://{url.partition('://')[2]}/t/{token}"
