"""The `networks` and `ports` of a compose file."""

import ipaddress
import re
from collections.abc import Mapping

from ._fields import Fields
from ._service import Network, Port

OPEN = {"*": True}

_PORT = re.compile(r"(?:(?:(?P<host>[\d.]+):)?(?P<local>\d*):)?(?P<port>\d+)(?:/tcp)?")
_LOOPBACK = "127.0.0.1"


def read_internality(networks: Fields) -> dict[str, bool]:
    """Whether each network is internal."""
    is_internal = {}
    for name in networks.names():
        network = networks.child(name)
        is_internal[name] = bool(network.flag("internal"))
        network.choice("driver", "bridge")
        network.choice("external", "false")
        network.choice("enable_ipv6", "false")
        network.ignore("name", "labels", "attachable")
    return is_internal


def read_networks(service: Fields, is_internal: Mapping[str, bool]) -> tuple[dict[str, Network], bool]:
    """The networks that it shares with other services, and whether it has a way out."""
    if mode := service.choice("network_mode", "none", "bridge"):
        return {}, mode == "bridge"
    joined = service.child("networks")
    networks = {}
    for name in joined.names() or ["default"]:
        if name not in is_internal:
            raise service.mistake("networks", "among the file's networks", name)
        networks[name] = Network(is_internal[name], joined.child(name).texts("aliases"))
    return networks, not all(network.is_internal for network in networks.values())


def read_extra_hosts(service: Fields, has_way_out: bool) -> dict[str, str]:
    hosts = {}
    for name, address in service.pairs("extra_hosts").items():
        # The node answers for that name itself, and without a way out Docker's host is not reached either.
        if address == "host-gateway" and (name == "host.docker.internal" or not has_way_out):
            continue
        try:
            hosts[name] = str(ipaddress.ip_address(address or ""))
        except ValueError:
            service.refuse("extra_hosts", f"{name}={address}")
    return hosts


def read_ports(service: Fields) -> list[Port]:
    ports = []
    for entry in service.entries("ports"):
        if isinstance(entry, Fields):
            entry.choice("protocol", "tcp")
            entry.ignore("name", "mode", "app_protocol")
            port, local = entry.integer("target") or 0, entry.integer("published") or 0
            ports.append(Port(port, local, entry.text("host_ip") or _LOOPBACK))
        elif parts := _PORT.fullmatch(entry):
            ports.append(Port(int(parts["port"]), int(parts["local"] or 0), parts["host"] or _LOOPBACK))
        else:
            service.refuse("ports", entry)
    return ports
