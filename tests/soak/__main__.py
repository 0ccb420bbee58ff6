"""Runs mixed work on a temporary node, while it kills the daemon, fills its disk and takes its store away."""

import argparse
import asyncio
import os
import random
import sys

from examples.harness.interruption import Interruption

from .referee import Referee
from .report import print_report
from .rig import Rig
from .rounds import Soak


def parse_arguments():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="default: 30")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    parser.add_argument("--sabotage", action="store_true", help="do harm that every check must report")
    return parser.parse_args()


def enter_own_namespaces():
    """So that the host never has the small disk's mount, and its links are not taken for leaks."""
    if os.environ.pop("DSEC_SOAK_IS_APART", None) is None:
        command = ["unshare", "--mount", "--net", sys.executable, "-m", __package__, *sys.argv[1:]]
        os.execvpe("unshare", command, os.environ | {"DSEC_SOAK_IS_APART": "1"})


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("a node needs root: run this with sudo")
    enter_own_namespaces()
    for name in ("DSEC_TOKEN", "DSEC_PROJECT"):
        os.environ.pop(name, None)  # It is for some other node.
    interruption = Interruption()

    print(f"Soaking for {arguments.minutes:g} minutes, with the seed {arguments.seed}", flush=True)
    referee = Referee()
    with Rig(referee) as rig:
        soak = Soak(rig, referee, arguments.minutes * 60, arguments.seed, arguments.sabotage)
        asyncio.run(interruption.run(soak.run()))
    print_report(referee, soak.gauges)
    return interruption.exit_code or int(bool(referee.breaches))


sys.exit(main())
