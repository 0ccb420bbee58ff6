import argparse
import json
import os
import platform
import subprocess
from collections.abc import Awaitable, Callable
from dataclasses import asdict, fields, replace
from pathlib import Path

from examples.harness.node import BASE_TAR, Node, run_on_temporary_node

from bench import (
    burst,
    classes,
    cluster,
    composition,
    conversion,
    crowd,
    density,
    environments,
    first_frame,
    fncall,
    full_vm,
    grading,
    growth,
    latency,
    link,
    microvm,
    network,
    pausing,
    rollouts,
    scale,
    suite,
    swebench,
    throughput,
    transfer,
)
from bench.report import Report
from bench.setting import TINY, Setting, Sizes
from libdsec import DSecContainerRunArgs

# In the order that they run. Memory is first, while the kernel has nothing of other measures to free.
# Timings precede "live", after which every new cgroup costs the kernel a little more until it reboots.
MEASURES: dict[str, Callable[[Setting], Awaitable[Report]]] = {
    "idle-memory": density.idle_memory,
    "background-memory": density.background_memory,
    "network-memory": network.memory,
    "wake-ups": density.wake_ups,
    "create": latency.create,
    "network-create": network.create,
    "command": latency.command,
    "kept-shell": latency.kept_shell,
    "relay": rollouts.relay,
    "resume": rollouts.resume,
    "sustained": scale.sustained,
    "fncall": fncall.sustained,
    "classes": classes.classes,
    "suite": suite.suite,
    "live": scale.live,
    "bystander": scale.bystander,
    "transfer": transfer.transfer,
    "pause": pausing.pause,
    "forward": throughput.forward,
    "network-rates": network.rates,
    "cluster-command": cluster.command,
    "cluster-placement": cluster.placement,
    "cluster-placement-p384": cluster.placement_with_p384,
    "convert": conversion.convert,
    "burst": burst.burst,
    "layers": composition.layers,
    "fork": environments.fork,
    "verify": grading.verify,
    "build": environments.build,
    "growth": growth.growth,
    "swebench": swebench.swebench,
    "first-frame": first_frame.first_frame,
    "microvm-start": microvm.start,
    "microvm-idle": microvm.idle_memory,
    "microvm-memory": microvm.memory,
    "fullvm-fetch": full_vm.fetch,
    "fullvm-start": full_vm.start,
}


IMAGE_MEASURES = ["convert", "burst", "layers", "fork", "verify", "build"]
GROUPS = {
    "images": IMAGE_MEASURES,
    "growth": ["growth"],
    "docker": ["swebench", "first-frame"],
    "microvms": [name for name in MEASURES if name.startswith("microvm-")],
    "cluster": [name for name in MEASURES if name.startswith("cluster-")],
    "fullvms": [name for name in MEASURES if name.startswith("fullvm-")],
}
GROUPS["node"] = [name for name in MEASURES if all(name not in group for group in GROUPS.values())]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures dsec beside its peers. Run it on a quiet machine.",
        epilog="\n".join(["measures:", *(f"  {name:18} {run.__doc__}" for name, run in MEASURES.items())]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "measures",
        nargs="*",
        metavar="MEASURE",
        help="which to run, or `node`, `cluster`, `images`, `docker`, `microvms` or `fullvms` (default: all)",
    )
    parser.add_argument("--rounds", type=int, default=300, help="samples of each timing (default 300)")
    parser.add_argument("--sandboxes", type=int, default=200, help="idle sandboxes (default 200)")
    parser.add_argument(
        "--projects",
        type=int,
        default=0,
        metavar="N",
        help="measure as one tenant among so many projects and tokens",
    )
    for size in fields(Sizes):
        text = f"{size.metadata['help']} (default {size.default})"
        parser.add_argument(f"--{size.name.replace('_', '-')}", type=int, metavar="N", help=text)
    parser.add_argument("--tiny", action="store_true", help="sizes that only show that the measures work")
    parser.add_argument("--no-pulls", action="store_true", help="leave out the burst's slow peers")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the timings, as .svg or .png")
    arguments = parser.parse_args()
    arguments.measures = [name for word in arguments.measures for name in GROUPS.get(word, [word])]
    if arguments.chart and (
        arguments.chart.suffix not in (".svg", ".png") or not arguments.chart.parent.is_dir()
    ):
        parser.error("--chart takes a name that ends in .svg or .png, in a directory that exists")
    if unknown := set(arguments.measures) - set(MEASURES):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}")
    if min(arguments.rounds, arguments.sandboxes) < 2:
        parser.error("--rounds and --sandboxes take 2 or more")
    given = {size.name: n for size in fields(Sizes) if (n := getattr(arguments, size.name)) is not None}
    if min(given.values(), default=1) < 1:
        parser.error("a size takes 1 or more")
    arguments.sizes = replace(TINY if arguments.tiny else Sizes(), **given)
    return arguments


def describe_host() -> str:
    cgroups = "v2" if os.path.exists("/sys/fs/cgroup/cgroup.controllers") else "v1"
    return (
        f"Linux {platform.release()} on {platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"cgroup {cgroups}, load {os.getloadavg()[0]:.1f} at the start"
    )


async def main(node: Node, arguments: argparse.Namespace) -> int:
    host = describe_host()
    await node.client.images.import_(BASE_TAR, "base")
    rootfs = node.scratch / "rootfs"
    rootfs.mkdir()
    subprocess.run(["tar", "-xf", BASE_TAR, "-C", rootfs], check=True)
    subprocess.run(["sync", "--file-system", rootfs], check=True)  # Or it is written out amid a measure.

    sandbox = DSecContainerRunArgs("base", job="bench")
    client = (
        await (await crowd.join(node.client, arguments.projects)).open()
        if arguments.projects
        else node.client
    )
    setting = Setting(
        client,
        sandbox,
        rootfs,
        node.scratch,
        arguments.rounds,
        arguments.sandboxes,
        arguments.sizes,
        not arguments.no_pulls,
        node.pid,
    )
    reports = {}
    for name, measure in MEASURES.items():
        if name in (arguments.measures or MEASURES):
            reports[name] = await measure(setting)
            await client.job("bench").stop()
    if arguments.projects:
        await client.close()

    if arguments.json:
        measures = {name: asdict(report) for name, report in reports.items()}
        print(json.dumps({"version": 1, "host": host, "measures": measures}, indent=2))
    else:
        print(host, *reports.values(), sep="\n\n")
    if arguments.chart:
        from bench import chart  # Late, or its library would count as memory and slow every fork.

        chart.draw(list(reports.values()), host, arguments.chart)
    return 0


if __name__ == "__main__":
    arguments = parse_arguments()
    link.enter_own_network()
    run_on_temporary_node(lambda node: main(node, arguments))
