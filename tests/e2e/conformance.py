"""The conformance suite: what every kind of sandbox must do alike.

With DSEC_TEST_BACKEND=microvm only these files run, and wherever they ask for a container they get a microVM,
with at least the 128 MiB that it needs.
`-m short` picks CI's selection. A test that is about a container's own means says so with `containers_only`.
"""

from dataclasses import replace

import pytest

from libdsec import DSecClient
from support import BACKEND

FILES = {
    f"test_{name}.py"
    for name in """
        audit blame commands cpu_classes crash disk files fork image_defaults layers lifecycle limits
        network_closed network_names network_restarts network_rules network_tools pack pause ports
        processes protected_paths reconnect_restarts shells size sync_client verify
    """.split()  # noqa: SIM905
}


def select(items):
    if BACKEND == "container":
        return
    items[:] = [item for item in items if item.path.name in FILES]
    for item in items:
        if mark := item.get_closest_marker("containers_only"):
            item.add_marker(pytest.mark.skip(f"containers only: {mark.args[0]}"))


def swap_backend():
    if BACKEND == "container":
        return
    run = DSecClient._run

    def run_other(client, _, kind, args, *rest):
        if getattr(args, "memory_limit_mb", None) in range(16, 128):
            args = replace(args, memory_limit_mb=128)
        return run(client, BACKEND, kind, args, *rest)

    DSecClient._run = run_other
