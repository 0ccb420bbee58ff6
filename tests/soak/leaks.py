"""What the host has of the node, beside what its live sandboxes account for."""

import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from leftovers import loop_devices_of, marked_processes
from support import eventually

# What a data directory may have when it has no sandbox, image or rollout. See docs/node.md.
_LASTING_FILES = re.compile(
    r"(node|iam|rollouts|images/index|images/shared/index)\.db(-wal|-shm)?"
    r"|(images/)?reserve|admin\.token|seen-store|cache-ledger-1|(gateway|rollouts)\.sock|cgroups/\w+"
    r"|logs/sb-.+|cache/v1/\w+|images/shared/files/\w+"
)
# A killed writer's temporary file stays for an hour.
_LASTING_OBJECTS = re.compile(r"dsec-store|tmp/\w+")
_UNUSED_MOUNTS = 128
_SANDBOX_ID = re.compile(r"sb-[\w-]+")


def _report(referee, finders, seconds=15):
    """Each finder gives what should not be there. Some things go a moment after the answer."""
    with suppress(AssertionError):
        eventually(lambda: not any(find() for find in finders.values()), seconds)
    for kind, find in finders.items():
        if found := find():
            referee.breach(f"leaked {kind}", f"{len(found)}: {sorted(map(str, found))!s:.600}")


def _files_under(top):
    return {
        os.path.relpath(f"{parent}/{name}", top)
        for parent, directories, names in os.walk(top)
        for name in names + [each for each in directories if os.path.islink(f"{parent}/{each}")]
    }


def _of_no_sandbox(names, ids):
    return [name for name in names if not set(_SANDBOX_ID.findall(name)) <= ids]


def _cgroups(node):
    roots = [link.readlink() for link in node.data_dir.glob("cgroups/*")]
    return [str(group) for root in roots for group in root.iterdir() if group.is_dir()]


def _loop_files(node):
    found = []
    for file in loop_devices_of(node):
        with suppress(OSError):
            found.append(file.read_text().strip())
    return found


def _mounts(node):
    """But for the cache's own."""
    lines = Path(f"/proc/{node.process.pid}/mountinfo").read_text().splitlines()
    points = [line.split()[4] for line in lines if " - fuse" not in line]
    return [point for point in points if point.startswith(f"{node.data_dir}/mounts/")]


def _links(node):
    """In the node's network namespace, and in the gateway's own, which only a descriptor leads to."""
    namespaces = {os.readlink("/proc/self/ns/net"): f"/proc/{os.getpid()}/ns/net"}
    for pid in node.gateway_processes():
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if (target := os.readlink(descriptor)).startswith("net:"):
                    namespaces.setdefault(target, descriptor)
    found = []
    for path in namespaces.values():
        command = ["nsenter", f"--net={path}", "ip", "-json", "link", "show", "type", "veth"]
        links = json.loads(subprocess.check_output(command, start_new_session=True))
        found += [link["ifname"] for link in links if link]
    return found


def _past(names, most):
    return names if len(names) > most else []


def check_between_rounds(node, referee, sandboxes):
    ids = {sandbox.handle.id for sandbox in sandboxes}
    linked = sum("network_rules" in sandbox.kind for sandbox in sandboxes)
    finders = {
        "files": lambda: node.sandbox_dirs() - ids | _files_under(node.data_dir / "model-calls"),
        "cgroups": lambda: _of_no_sandbox(_cgroups(node), ids),
        "loop devices": lambda: _of_no_sandbox(_loop_files(node), ids),
        "processes": lambda: _past([name for name in marked_processes() if name == "dsec-agent"], len(ids)),
        "links": lambda: _past(_links(node), linked),
    }
    _report(referee, finders)


def check_when_empty(rig, referee):
    """Of a node that has no sandbox, image or result, and has collected its garbage."""
    node = rig.node

    def files():
        names = _files_under(node.data_dir) - rig.own_files
        return [name for name in names if not _LASTING_FILES.fullmatch(name)] + list(node.sandbox_dirs())

    def layers_at_hand():
        return len(_files_under(node.data_dir / "images/shared/files"))

    def processes():
        names = marked_processes()
        for own in {"dsec-daemon", "dsec-spawner", "dsec-cache", "dsec-gateway"} & set(names):
            names.remove(own)
        return names

    finders = {
        "files": files,
        "objects": lambda: [
            key for key in _files_under(rig.store.path) if not _LASTING_OBJECTS.fullmatch(key)
        ],
        "cgroups": lambda: [group for group in _cgroups(node) if not group.endswith("/agents")],
        "loop devices": lambda: _loop_files(node),
        "mounts": lambda: _past(_mounts(node), min(_UNUSED_MOUNTS, layers_at_hand())),
        "processes": processes,
        "links": lambda: _links(node),
    }
    _report(referee, finders)


def check_after_the_node(node, referee):
    _report(referee, {"processes": marked_processes, "loop devices": lambda: _loop_files(node)})
