"""mini-swe-agent and SWE-ReX, as published, with nothing but DOCKER_HOST changed."""

import json

import pytest

import outside
from support import eventually
from swe_hosts import WAYS, containers, serving
from swe_instance import BASE, BUGGY_LINE, RIGHT_LINE, SOURCE_FILE, Instance, run

pytestmark = pytest.mark.long

# With the server in the image, SWE-ReX fetches nothing.
SERVER_DOCKERFILE = f"""\
FROM {BASE}
COPY server /usr/local/lib/python3.11/dist-packages
RUN sed '1c #!/usr/bin/python3' /usr/local/lib/python3.11/dist-packages/bin/swerex-remote \\
      >/usr/local/bin/swerex-remote && chmod +x /usr/local/bin/swerex-remote
"""


@pytest.fixture(scope="module", params=WAYS)
def env(request, _can_run_nodes):
    with serving(request.param) as env:
        yield env


def scripted_model(*commands):
    replies = [
        {"role": "assistant", "content": "", "extra": {"actions": [{"command": command}]}}
        for command in commands
    ]
    return {"model_class": "deterministic", "model_name": "scripted", "outputs": replies}


def test_mini_swe_agent_fixes_a_bug(env, tmp_path):
    id = "tkem__cachetools-1"  # It derives the image's name from this.
    instance = Instance(tmp_path / "instance")
    instance.build(env)
    (tmp_path / "dataset").mkdir()
    instance.write_dataset(tmp_path / "dataset/test.jsonl", [id])
    reproduce = (
        'python3 -c "import cachetools; c = cachetools.LRUCache(2); c[1] = c[2] = 0; c[1]; c[3] = 0; c[1]"'
    )
    model = scripted_model(
        "echo $PWD $PAGER",
        reproduce,
        f"sed -i '/^class LRUCache/,/^class MRUCache/s/{BUGGY_LINE}/{RIGHT_LINE}/' {SOURCE_FILE}",
        reproduce,
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff",
    )
    (tmp_path / "model.yaml").write_text(json.dumps({"model": model}))

    program = [outside.venv("swe-agents") / "bin/mini-extra", "swebench"]
    options = ["--subset=dataset", "--split=test", "--output=out", "-c", "swebench.yaml", "-c", "model.yaml"]
    run([*program, *options], env, tmp_path)

    trajectory = json.loads((tmp_path / "out" / id / f"{id}.traj.json").read_text())
    assert trajectory["info"]["exit_status"] == "Submitted"
    assert trajectory["info"]["submission"] == instance.record["patch"]
    results = [each["extra"] for each in trajectory["messages"] if "returncode" in each.get("extra", {})]
    assert [result["returncode"] for result in results] == [0, 1, 0, 0]
    assert results[0]["raw_output"] == "/testbed cat\n"
    assert results[1]["raw_output"].endswith("KeyError: 1\n")
    eventually(lambda: not containers(env), 30)


def test_swe_rex_runs_commands_and_a_session(env, tmp_path):
    outside.install_for_image(tmp_path / "server", "swe-rex==1.4.0")
    (tmp_path / "Dockerfile").write_text(SERVER_DOCKERFILE)
    run(["docker", "build", "--tag=swe-rex", tmp_path], env | {"DOCKER_BUILDKIT": "0"})

    python = outside.venv("swe-agents") / "bin/python"
    run([python, outside.DRIVERS / "swe_rex_deployment.py", "swe-rex", tmp_path / "seen.json"], env)

    assert json.loads((tmp_path / "seen.json").read_text()) == {
        "command": ["out\n", "err\n", 3],
        "session": "/usr kept",
        "after an interrupt": "kept",
        "large file is intact": True,
    }
    eventually(lambda: not containers(env))
