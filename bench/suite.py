"""What the sandbox costs a program that runs in it."""

import subprocess
import time
from dataclasses import replace

from bench.race import check, program, ratio_by_round, take_turns, timing_row
from bench.report import Report
from bench.setting import Setting
from bench.work import project_and_toolkit, tests_command


async def suite(setting: Setting) -> Report:
    """The demo's test suite in a sandbox, beside the same files in a chroot on the host."""
    for piece in await project_and_toolkit(setting):
        tar = setting.scratch / "piece.tar"
        tar.write_bytes(piece.plain.read_bytes() + bytes(1024))
        await setting.client.images.import_(tar, piece.name)
        subprocess.run(["tar", "-xf", tar, "-C", setting.rootfs], check=True)
    sandbox = await setting.client.run_container(
        replace(setting.sandbox, workspace="project", toolkits=["toolkit"])
    )
    argv = ["sh", "-c", f"{tests_command(1)} > /dev/null"]

    async def dsec() -> float:
        began = time.perf_counter()
        check(await sandbox.exec(argv))
        return time.perf_counter() - began

    contenders = {"dsec": dsec, "the host": program(["chroot", str(setting.rootfs), *argv])}
    rounds = max(setting.rounds // 4, 2)
    samples = await take_turns("The demo's test suite", contenders, rounds)
    rows = {name: timing_row(seconds) for name, seconds in samples.items()}
    rows["dsec"]["over the host"] = ratio_by_round(samples["dsec"], samples["the host"])
    return Report(f"The demo's test suite ({rounds} rounds)", rows)
