"""The keys of a service that become arguments of its sandbox."""

from typing import Any

from ._fields import Fields

# Root in a sandbox has these, as in Docker.
_CAPABILITIES = {
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "NET_BIND_SERVICE",
    "NET_RAW",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
}


def read_settings(service: Fields, dsec: Fields) -> dict[str, Any]:
    """`dsec` is the service's `x-dsec`."""
    _check_privileges(service)
    settings = _limits(service) | {
        "init_user": service.text("user"),
        "workdir": service.text("working_dir"),
        "workspace": dsec.text("workspace"),
        "toolkits": dsec.texts("toolkits"),
        "protected_paths": dsec.texts("protected_paths"),
        "disk_limit_mb": dsec.integer("disk_limit_mb"),
        "ttl_running_stop": dsec.number("ttl_running_stop"),
        "qos": dsec.text("qos"),
        "gpu": dsec.text("gpu"),
        "node_labels": dsec.pairs("node_labels"),
    }
    # To Docker an empty text, or a limit of 0, is none.
    return {field: value for field, value in settings.items() if value}


def _limits(service: Fields) -> dict[str, Any]:
    deploy = service.child("deploy")
    deploy.choice("replicas", "1")
    resources = deploy.child("resources")
    limits = resources.child("limits")
    # Wishes, which Docker doesn't guarantee either; and /dev/shm is nearly as large as the memory.
    resources.child("reservations").ignore("cpus", "memory")
    service.ignore("mem_reservation", "shm_size")

    memory, cpus, pids = service.megabytes("mem_limit"), service.number("cpus"), service.integer("pids_limit")
    memory = limits.megabytes("memory") or memory
    cpus = limits.number("cpus") or cpus
    pids = limits.integer("pids") or pids
    if service.megabytes("memswap_limit") not in (None, memory):
        service.refuse("memswap_limit", "other than the memory limit")
    return {"memory_limit_mb": memory, "cpu_cores_limit": cpus, "pids_limit": 1 << 22 if pids == -1 else pids}


def _check_privileges(service: Fields) -> None:
    service.choice("privileged", "false")
    service.choice("read_only", "false")
    service.choice("runtime", "runc")
    service.choice("cgroup", "private")
    for capability in service.texts("cap_add"):
        if capability.upper().removeprefix("CAP_") not in _CAPABILITIES:
            service.refuse("cap_add", capability)
