"""The conformance suite: what every kind of sandbox must do alike.

With DSEC_TEST_BACKEND=microvm or fullvm only these files run, and wherever they ask for a container they get
a VM. A microVM has at least the 128 MiB that it needs. A full VM is a booted Debian disk with the agent and
512 MiB, in place of any of the usual bases.

With DSEC_TEST_CLUSTER=1 they run through a gateway, with those of ON_ANY_CLUSTER, and each node is a cluster
of one. A larger number gives it siblings, and leaves only the latter, which look at no node from outside.

`-m short` picks CI's selection. A test that is about a container's own means says so with `containers_only`,
one that needs what a whole system can't have with `not_full_vms`, one about a node's own socket or files
with `alone_only`, and one that must know where its work runs with `one_node_only`.
"""

import os
from dataclasses import fields, replace

import pytest

import full_vms
from libdsec import DSecClient, DSecContainerRunArgs, DSecFullVMRunArgs, DSecMicroVMRunArgs
from nodes import Node
from support import BACKEND, BUSYBOX, DEBIAN
from world import TOOLS

FILES = {
    f"test_{name}.py"
    for name in """
        audit blame commands cpu_classes crash disk file_changes files fork image_defaults layers lifecycle
        limits log network_closed network_names network_restarts network_rules network_tools pack pause
        ports processes protected_paths reconnect_restarts shells size sync_client verify
    """.split()  # noqa: SIM905
}
# A full VM has no disk limit, protected path or Docker config, and is packed whole. See test_full_vm*.py.
if BACKEND == "fullvm":
    FILES -= {f"test_{name}.py" for name in ("disk", "image_defaults", "pack", "protected_paths")}


CLUSTER_SIZE = int(os.environ.get("DSEC_TEST_CLUSTER") or 0)
ON_ANY_CLUSTER = {
    f"test_{name}.py"
    for name in "access_walk cli_rollouts model_calls preemption projects rollouts tokens".split()  # noqa: SIM905
}


def _select_for_cluster(items):
    files = ON_ANY_CLUSTER | (FILES if CLUSTER_SIZE == 1 else set())
    items[:] = [item for item in items if item.path.name in files]
    for item in items:
        if mark := item.get_closest_marker("alone_only"):
            item.add_marker(pytest.mark.skip(f"not in a cluster: {mark.args[0]}"))
        if CLUSTER_SIZE > 1 and (mark := item.get_closest_marker("one_node_only")):
            item.add_marker(pytest.mark.skip(f"not with several nodes: {mark.args[0]}"))


def select(items):
    if CLUSTER_SIZE:
        _select_for_cluster(items)
    if BACKEND == "container":
        return
    items[:] = [item for item in items if item.path.name in FILES]
    for item in items:
        if mark := item.get_closest_marker("containers_only"):
            item.add_marker(pytest.mark.skip(f"containers only: {mark.args[0]}"))
        if BACKEND == "fullvm" and (mark := item.get_closest_marker("not_full_vms")):
            item.add_marker(pytest.mark.skip(f"not on full VMs: {mark.args[0]}"))


def _for_full_vm(args):
    theirs = {field.name for field in fields(DSecFullVMRunArgs)} - {"memory_limit_mb"}
    shared = {field.name: getattr(args, field.name) for field in fields(args) if field.name in theirs}
    assert not any([args.disk_limit_mb, args.protected_paths]), "this test needs the mark not_full_vms"
    is_usual = args.container_image in (BUSYBOX, DEBIAN, TOOLS)
    return DSecFullVMRunArgs(full_vms.BOOTED if is_usual else args.container_image, **shared)


def _for_microvm(args):
    args = DSecMicroVMRunArgs(**{field.name: getattr(args, field.name) for field in fields(args)})
    return replace(args, memory_limit_mb=128) if args.memory_limit_mb in range(16, 128) else args


def swap_backend():
    if BACKEND == "container":
        return
    run, start = DSecClient._run, Node.start

    def run_other(client, kind, args, *rest):
        if kind is DSecContainerRunArgs and isinstance(args, kind):
            args = _for_full_vm(args) if BACKEND == "fullvm" else _for_microvm(args)
            kind = type(args)
        return run(client, kind, args, *rest)

    def start_with_disks(node):
        return start(node if node.data_dir.exists() else full_vms.with_disks(node))

    DSecClient._run = run_other
    if BACKEND == "fullvm":
        Node.start = start_with_disks
