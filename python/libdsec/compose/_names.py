"""Which services reach each other, and by what names."""

import re
from collections.abc import Iterable, Mapping

from .._errors import DSecError
from .._sandbox import Sandbox
from ._service import Service

ROOT = "0:0"  # An image need not have /etc/passwd.

_LOOKUPS = (["getent", "hosts"], ["nslookup", "-type=A"], ["nslookup"])
_ADDRESS = re.compile(r"\b\d+(?:\.\d+){3}\b")
_LOOKUP_SECONDS = 60


def peers_of(service: Service, services: Iterable[Service]) -> list[Service]:
    return [each for each in services if each is not service and each.networks.keys() & service.networks]


def rules_of(
    service: Service, peers: Iterable[Service], egress: Mapping[str, bool] | None
) -> dict[str, bool]:
    """`egress` replaces the service's own, if that has a way out."""
    way_out = (service.egress or {}) if service.egress is None or egress is None else egress
    return {**way_out, **{f"sandbox:{peer.name.lower()}": True for peer in peers}}


async def write_hosts(sandbox: Sandbox, service: Service, peers: Iterable[Service]) -> None:
    """The node answers for one name of each sandbox, so the others go into /etc/hosts."""
    lines = [(address, [name]) for name, address in service.extra_hosts.items()]
    lines.append(("127.0.1.1", [service.name, *_aliases(service, service)]))
    for peer in peers:
        if aliases := _aliases(peer, service):
            lines.append((await _look_up(sandbox, service, peer, aliases), aliases))
    text = "".join(f"{address}\t{' '.join(names)}\n" for address, names in lines)
    hosts = await sandbox.read_file("/etc/hosts", user=ROOT)
    await sandbox.write_file("/etc/hosts", hosts + text.encode(), user=ROOT)


def _aliases(service: Service, asker: Service) -> list[str]:
    shared = (network for name, network in service.networks.items() if name in asker.networks)
    names = [*service.aliases, *(alias for network in shared for alias in network.aliases)]
    return [name for name in dict.fromkeys(names) if name != service.name]


async def _look_up(sandbox: Sandbox, asker: Service, peer: Service, aliases: list[str]) -> str:
    for lookup in _LOOKUPS:
        try:
            result = await sandbox.exec([*lookup, f"{peer.name}."], user=ROOT, timeout=_LOOKUP_SECONDS)
        except DSecError as error:
            if error.code != "command_not_found":
                raise
            continue
        # nslookup gives its server's address first.
        if result.exit_code == 0 and (addresses := _ADDRESS.findall(result.stdout)):
            return str(addresses[-1])
    message = f"dsec can't honour the other names of services.{peer.name} ({', '.join(aliases)}): "
    raise DSecError("unsupported", f"{message}the image of {asker.name} has no getent or nslookup", "request")
