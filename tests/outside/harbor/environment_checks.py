"""What Harbor's agents ask of an environment. pytest runs this in Harbor's virtual environment."""

from pathlib import PurePosixPath

import pytest
from harbor.agents.terminus_2.tmux_session import TmuxSession
from harbor.environments.base import SandboxBuildFailedError
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

from libdsec import DSecClient, DSecError
from libdsec.harbor import DSecEnvironment

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def make(tmp_path):
    def make(dockerfile="FROM tools", **options):
        (tmp_path / "environment").mkdir()
        (tmp_path / "environment/Dockerfile").write_text(dockerfile)
        paths = TrialPaths(tmp_path / "trial")
        return DSecEnvironment(
            tmp_path / "environment", "task", "trial", paths, EnvironmentConfig(), **options
        )

    return make


@pytest.fixture
async def environment(make):
    environment = make()
    await environment.start(force_build=False)
    yield environment
    await environment.stop(delete=True)


async def test_files_go_where_docker_would_put_them(environment, tmp_path):
    (tmp_path / "note").write_text("hi")
    for target in ("/tmp", "/bin", "/new/", "/other/name"):
        await environment.upload_file(tmp_path / "note", target)
    assert (await environment.exec("cat /tmp/note /bin/note /new/note /other/name")).stdout == "hi" * 4
    await environment.exec("ln -s /new /link")
    await environment.download_dir("/link", tmp_path / "a/b")
    await environment.download_file("/other/name", tmp_path / "a")
    assert (tmp_path / "a/b/note").read_text() == (tmp_path / "a/name").read_text() == "hi"


async def test_no_link_out_of_a_download_arrives(environment, tmp_path):
    await environment.exec(f"mkdir /d; cd /d; touch f; ln -s f near; ln -s {tmp_path} far; ln -s .. up")
    await environment.download_dir("/d", tmp_path / "d")
    assert sorted(path.name for path in (tmp_path / "d").iterdir()) == ["f", "near"]


async def test_a_wrecked_sandbox_gives_a_result_and_a_stopped_one_an_error(environment):
    with pytest.raises(RuntimeError, match="timed out after 1 seconds"):
        await environment.exec("sleep 99", timeout_sec=1)
    await environment.exec("rm /bin/bash /bin/sh")
    assert (await environment.exec("true")).return_code == 126
    await environment.stop_service("main")
    with pytest.raises(DSecError, match="sandbox_stopped"):
        await environment.exec("true")


async def test_the_terminal_of_harbors_own_agent(make):
    environment = make("FROM tools\nCOPY --from=tmux / /")
    await environment.start(force_build=False)
    session = TmuxSession("agent", environment, PurePosixPath("/logs/agent/pane"), None, None)
    await session.start()
    await session.send_keys(["sleep 999", "Enter"])
    await session.send_keys(["C-c"], min_timeout_sec=0.5)
    await session.send_keys(["echo $((6 * 7))", "Enter"], block=True, max_timeout_sec=60)
    assert "\n42\n" in await session.capture_pane()
    await environment.stop(delete=True)


async def test_a_failed_build_is_not_worth_a_retry(make):
    environment = make("FROM tools\nRUN echo why; false")
    with pytest.raises(SandboxBuildFailedError, match="why"):
        await environment.start(force_build=False)
    await environment.stop(delete=True)


async def test_sandboxes_are_kept_on_request(make):
    environment = make(keep_containers=True)
    await environment.start(force_build=False)
    await environment.stop(delete=True)
    async with DSecClient() as client:
        [kept] = await client.list()
        assert kept.labels == {"harness": "harbor", "task": "task", "name": "main"}
        await client.job(kept.job).stop()


def test_what_cannot_be_enforced_is_refused(make):
    with pytest.raises(ValueError, match="IPv6"):
        make(network_policy=NetworkPolicy(network_mode="allowlist", allowed_hosts=["2001:db8::1"]))
