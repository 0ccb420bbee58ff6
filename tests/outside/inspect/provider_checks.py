"""Inspect's own checks of a provider, and some that it lacks. pytest runs this in Inspect's environment."""

from pathlib import Path

import pytest
from inspect_ai.util import (
    ComposeConfig,
    OutputLimitExceededError,
    SandboxTimeoutError,
    SandboxUnavailableError,
)
from inspect_ai.util._sandbox.registry import registry_find_sandboxenv
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

pytestmark = pytest.mark.anyio

DOCKERFILE = str(Path(__file__).with_name("dockerfile") / "Dockerfile")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def start():
    provider = registry_find_sandboxenv("dsec")

    async def start(config):
        await provider.task_init("checks", config)
        return (await provider.sample_init("checks", config, {}))["default"]

    yield start
    await provider.task_cleanup("checks", None, True)


@pytest.fixture
async def sandbox_env(start):
    return await start(DOCKERFILE)


async def test_more_the_user_is_not_root(sandbox_env):
    assert (await sandbox_env.exec(["whoami"])).stdout == "agent\n"


async def test_more_too_much_output_is_an_error_with_its_start(sandbox_env):
    with pytest.raises(OutputLimitExceededError) as caught:
        await sandbox_env.exec(["sh", "-c", "yes | head -c 11M"])
    assert caught.value.truncated_output == "y\n" * (5 << 20)


async def test_more_a_timeout_keeps_the_output(sandbox_env):
    with pytest.raises(SandboxTimeoutError) as caught:
        await sandbox_env.exec(["sh", "-c", "echo begun; sleep 99"], timeout=2)
    assert (caught.value.reason, caught.value.truncated_output) == ("command", "begun\n")


async def test_more_a_models_mistakes_are_results_or_tool_errors(sandbox_env):
    assert (await sandbox_env.exec(["absent"])).returncode == 127
    assert (await sandbox_env.exec(["true"], cwd="/absent")).returncode == 127
    assert (await sandbox_env.exec(["/bin/true", "x" * (200 << 10)])).returncode == 126
    assert (await sandbox_env.exec(["/bin/true", "x" * (5 << 20)])).returncode == 126
    with pytest.raises(ValueError, match="embedded null byte"):
        await sandbox_env.exec(["echo", "a\0b"])


async def test_more_what_the_code_inside_has_wrecked_is_its_own_doing(sandbox_env):
    await sandbox_env.exec(["sed", "-i", "/^agent:/d", "/etc/passwd"], user="root")
    with pytest.raises(SandboxUnavailableError):
        await sandbox_env.exec(["true"], user="agent")


async def test_more_a_disk_that_the_model_filled_does_not_fail_the_sample(start):
    service = {"image": "debian", "network_mode": "none", "x-dsec": {"disk_limit_mb": 16}}
    environment = await start(ComposeConfig.model_validate({"services": {"default": service}}))
    await environment.exec(["sh", "-c", "cat /dev/zero > /full"])
    with pytest.raises(SandboxUnavailableError, match="No space"):
        await environment.write_file("/note", "x" * (1 << 20))


async def test_more_a_connection_has_the_published_ports(start):
    service = {"image": "debian", "command": "sleep 999", "ports": [5900], "network_mode": "none"}
    environment = await start(ComposeConfig.model_validate({"services": {"default": service}}))
    connection = await environment.connection(user="root")
    assert connection.command == f"dsec shell {environment.sandbox.id} --user root"
    assert [(port.container_port, port.mappings[0].host_ip) for port in connection.ports] == [
        (5900, "127.0.0.1")
    ]
    await environment.sandbox.stop()
    with pytest.raises(ConnectionError):
        await environment.connection()
