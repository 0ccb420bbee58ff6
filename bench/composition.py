"""The paper's experiment on composable layers."""

import subprocess
from dataclasses import replace
from pathlib import Path

from bench import pieces
from bench.cost import Cost, cost_of
from bench.pieces import Piece
from bench.report import Report
from bench.setting import Setting
from bench.work import all_at_once, project_and_toolkit, run_in_new_sandbox, tests_command
from libdsec import DSecContainerRunArgs

_UNPACK = "tar -xzf /archives/workspace.tar.gz -C / && tar -xzf /archives/toolkit.tar.gz -C /"


async def layers(setting: Setting) -> Report:
    """A burst with workspace and toolkit as layers, beside one that unpacks them in each sandbox."""
    project, toolkit = await project_and_toolkit(setting)
    rows = {}
    for workspace in ([project, *pieces.filler(setting.sizes.workspace_mb)], [project]):
        megabytes = sum(piece.plain.stat().st_size for piece in (*workspace, toolkit)) / 1e6
        costs = await _contest(setting, workspace, toolkit)
        for name, cost in costs.items():
            ratio = cost.seconds / costs["layers"].seconds
            rows[f"{megabytes:.0f} MB, {name}"] = cost.columns() | {"time/layers'": ratio}
    return Report(f"{setting.sizes.images} sandboxes at once, by the size of workspace and toolkit", rows)


async def _contest(setting: Setting, workspace: list[Piece], toolkit: Piece) -> dict[str, Cost]:
    images = setting.client.images
    archives = setting.scratch / "archives"
    archives.mkdir(exist_ok=True)
    await images.import_(_archive(archives / "workspace.tar.gz", workspace), "workspace")
    await images.import_(_archive(archives / "toolkit.tar.gz", [toolkit]), "toolkit")
    await images.import_(
        archives, "archives", at="/archives"
    )  # So the peer spends nothing on copying them in.

    async def burst(title: str, args: DSecContainerRunArgs, command: str) -> Cost:
        await run_in_new_sandbox(setting.client, args, command)  # Warms the caches.
        jobs = (run_in_new_sandbox(setting.client, args, command) for _ in range(setting.sizes.images))
        cost = await cost_of(title, all_at_once(jobs), setting.scratch)
        await setting.client.job("bench").stop()
        return cost

    tests = tests_command(setting.sizes.runs)
    layered = replace(setting.sandbox, workspace="workspace", toolkits=["toolkit"])
    packed = replace(setting.sandbox, toolkits=["archives"])
    return {
        "layers": await burst("layers", layered, tests),
        "tar.gz": await burst("tar.gz", packed, f"{_UNPACK} && {tests}"),
    }


def _archive(path: Path, contents: list[Piece]) -> Path:
    with path.open("wb") as output:
        subprocess.run(
            ["cat", *(piece.gzipped for piece in (*contents, pieces.end_marker()))], stdout=output, check=True
        )
    return path
