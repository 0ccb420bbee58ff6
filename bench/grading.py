"""What `verify` adds to the tests' own time."""

import statistics
import time
from dataclasses import replace

from bench import docker
from bench.environments import import_large
from bench.race import Contender, check, take_turns, timing_row
from bench.report import Report
from bench.setting import Setting

_CHANGE = "mkdir -p /work /tests && head -c 20K /dev/urandom | split -b 4K - /work/"
_TESTS = ["cat", "/work/aa"]


async def _ours(setting: Setting, image: str, verifies: bool) -> Contender:
    sandbox = await setting.client.run_container(replace(setting.sandbox, container_image=image))
    check(await sandbox.run_shell(_CHANGE))

    async def run() -> float:
        # An unchanged disk could be graded from what an earlier round left.
        check(await sandbox.run_shell("head -c 4K /dev/urandom > /work/aa"))
        began = time.perf_counter()
        check(
            await (
                sandbox.verify(_TESTS, tests="tests", keep=["/work"]) if verifies else sandbox.exec(_TESTS)
            )
        )
        return time.perf_counter() - began

    return run


async def _theirs(peer: docker.Docker) -> float:
    source = await peer.run_and_keep(["sh", "-c", _CHANGE])
    began = time.perf_counter()
    image = (await peer.call("POST", f"/commit?container={source}&repo=graded", json={}))["Id"]
    grader = await peer.run_and_keep(_TESTS, image)
    seconds = time.perf_counter() - began
    await peer.remove(grader)
    await peer.remove(source)
    await peer.call("DELETE", "/images/graded")
    return seconds


async def verify(setting: Setting) -> Report:
    """Grading a small change on a small and a large image, beside `exec` in place and `docker commit`."""
    await import_large(setting)
    tests = setting.scratch / "tests"
    tests.mkdir()
    for number in range(100):
        (tests / f"test_{number}.py").write_text(f"assert {number} == {number}\n" * 100)
    await setting.client.images.import_(tests, "tests", at="/tests")
    contenders = {
        "exec, in place": await _ours(setting, "base", verifies=False),
        "verify": await _ours(setting, "base", verifies=True),
        f"verify, on {setting.sizes.layer_mb} MB": await _ours(setting, "large", verifies=True),
    }
    samples = await take_turns("verify", contenders, setting.rounds, rest=0.05)
    async with docker.daemon(setting.scratch) as (name, peer):
        samples[f"{name}: commit and run"] = [
            await _theirs(peer) for _ in range(max(2, setting.rounds // 30))
        ]
    await setting.client.job("bench").stop()
    await setting.client.images.remove("large")
    own, ours = (statistics.median(samples[name]) for name in ("exec, in place", "verify"))
    rows = {
        name: timing_row(seconds)
        | {
            "added ms": 1000 * (statistics.median(seconds) - own),
            "over verify": statistics.median(seconds) / ours,
        }
        for name, seconds in samples.items()
    }
    return Report(f"Running the tests after a small change ({setting.rounds} rounds)", rows)
