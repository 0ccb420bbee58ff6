"""Projects, and who may do what in them."""

import builtins
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ._arguments import encode_fields, query, segment
from ._body import json_body
from ._project_records import (
    Grant,
    ManagementCall,
    Principal,
    Project,
    ProjectUsage,
    RemovedProject,
    Revoked,
    Token,
    principal,
    project,
    project_usage,
)
from ._records import record
from ._transport import Transport

_T = TypeVar("_T")


def project_target(path: str | None, rest: str = "") -> str:
    return f"/v1/projects/{'-' if path is None else segment('path', path)}{rest}"


async def _call_once(
    transport: Transport, method: str, target: str, parse: Callable[[Any], _T], fields: Mapping[str, object]
) -> _T:
    """For a call whose repeat would fail, or make a second."""
    body = json_body(encode_fields(dict(fields)), spent_when="begun")
    return await transport.call(method, target, parse, body)


def _quota(*limits: float | None) -> dict[str, object]:
    names = ("max_sandboxes", "max_cpu_cores", "max_memory_mb", "max_gpus", "max_stored_bytes")
    return {
        name: "unlimited" if limit == math.inf else limit for name, limit in zip(names, limits, strict=True)
    }


class Projects:
    """`client.projects`. A path is like "lab/team", and "/" is the root. `None` is the client's project.

    Listings take in the projects under that one. A principal is NAME in that project, or NAME@PATH.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def _list(self, target: str, name: str, parse: Callable[[Any], _T]) -> builtins.list[_T]:
        return await self._transport.call("GET", target, lambda reply: [parse(each) for each in reply[name]])

    async def create(
        self,
        path: str,
        *,
        max_sandboxes: float | None = None,
        max_cpu_cores: float | None = None,
        max_memory_mb: float | None = None,
        max_gpus: float | None = None,
        max_stored_bytes: float | None = None,
    ) -> Project:
        """Makes it, and the projects above it that are missing."""
        quota = _quota(max_sandboxes, max_cpu_cores, max_memory_mb, max_gpus, max_stored_bytes)
        return await _call_once(self._transport, "POST", "/v1/projects", project, {"path": path} | quota)

    async def list(self, path: str | None = None) -> builtins.list[Project]:
        return await self._list(f"/v1/projects{query(('path', path))}", "projects", project)

    async def inspect(self, path: str | None = None) -> Project:
        return await self._transport.call("GET", project_target(path), project)

    async def set_quota(
        self,
        path: str,
        *,
        max_sandboxes: float | None = None,
        max_cpu_cores: float | None = None,
        max_memory_mb: float | None = None,
        max_gpus: float | None = None,
        max_stored_bytes: float | None = None,
    ) -> Project:
        """`None` leaves a limit as it is, and `math.inf` lifts it. Nothing that runs is stopped."""
        quota = _quota(max_sandboxes, max_cpu_cores, max_memory_mb, max_gpus, max_stored_bytes)
        body = json_body(encode_fields(quota))
        return await self._transport.call("PATCH", project_target(path, "/quota"), project, body)

    async def remove(self, path: str, *, force: bool = False) -> RemovedProject:
        """Its principals and tokens go too. One that has sandboxes, images or subprojects needs `force`."""
        target = f"/v1/projects/{segment('path', path)}{query(('force', 'true' if force else None))}"
        return await _call_once(
            self._transport, "DELETE", target, lambda reply: record(RemovedProject, reply), {}
        )

    async def usage(self, path: str | None = None) -> ProjectUsage:
        """What counts against quotas now, by project, principal and job."""
        return await self._transport.call("GET", project_target(path, "/usage"), project_usage)

    async def history(
        self, path: str | None = None, *, limit: int = 100, before: int | None = None
    ) -> builtins.list[ManagementCall]:
        """The latest first. `before` is a call's `number`."""
        page = query(("limit", str(limit)), ("before", None if before is None else str(before)))
        target = project_target(path, f"/history{page}")
        return await self._list(target, "calls", lambda call: record(ManagementCall, call))

    async def create_principal(
        self,
        path: str,
        name: str,
        *,
        max_sandboxes: float | None = None,
        max_cpu_cores: float | None = None,
        max_memory_mb: float | None = None,
        max_gpus: float | None = None,
        max_stored_bytes: float | None = None,
    ) -> Principal:
        """It has no rights until `grant` gives it some."""
        fields = {"name": name} | _quota(
            max_sandboxes, max_cpu_cores, max_memory_mb, max_gpus, max_stored_bytes
        )
        return await _call_once(
            self._transport, "POST", project_target(path, "/principals"), principal, fields
        )

    async def principals(self, path: str | None = None) -> builtins.list[Principal]:
        return await self._list(project_target(path, "/principals"), "principals", principal)

    async def set_principal_quota(
        self,
        path: str,
        name: str,
        *,
        max_sandboxes: float | None = None,
        max_cpu_cores: float | None = None,
        max_memory_mb: float | None = None,
        max_gpus: float | None = None,
        max_stored_bytes: float | None = None,
    ) -> Principal:
        """As `set_quota`. It also binds the tokens that this principal makes for others."""
        quota = _quota(max_sandboxes, max_cpu_cores, max_memory_mb, max_gpus, max_stored_bytes)
        target = project_target(path, f"/principals/{segment('name', name)}/quota")
        return await self._transport.call("PATCH", target, principal, json_body(encode_fields(quota)))

    async def remove_principal(self, path: str, name: str) -> Principal:
        """Also ends its tokens, and takes back all that it gave."""
        target = project_target(path, f"/principals/{segment('name', name)}")
        return await _call_once(self._transport, "DELETE", target, principal, {})

    async def grant(
        self, path: str, principal: str, rights: Sequence[str], *, job: str | None = None
    ) -> Grant:
        """Each right is like "sandbox.exec", "image.*" or "*". The caller must hold them all."""
        body = json_body(encode_fields({"principal": principal, "rights": rights, "job": job}))
        target = project_target(path, "/grants")
        return await self._transport.call("POST", target, lambda reply: record(Grant, reply), body)

    async def withdraw(
        self, path: str, principal: str, rights: Sequence[str] | None = None, *, job: str | None = None
    ) -> None:
        """Takes these rights, or all, out of its grants in that project. Its receivers lose them too."""
        fields = encode_fields({"principal": principal, "rights": rights, "job": job})
        body = json_body(fields, spent_when="begun")
        await self._transport.send("POST", project_target(path, "/grants/withdraw"), body)

    async def grants(self, path: str | None = None) -> builtins.list[Grant]:
        return await self._list(project_target(path, "/grants"), "grants", lambda each: record(Grant, each))

    async def create_token(
        self,
        path: str | None = None,
        *,
        principal: str | None = None,
        rights: Sequence[str] | None = None,
        job: str | None = None,
        sandboxes: Sequence[str] | None = None,
        expires_in: float | None = None,
        note: str | None = None,
    ) -> Token:
        """Only this answer has its `secret`. Unless it is narrowed, it has all the caller's rights there."""
        fields = {"principal": principal, "rights": rights, "job": job, "sandboxes": sandboxes}
        body = json_body(encode_fields(fields | {"expires_in": expires_in, "note": note}))
        # A repeat leaves a token whose secret nobody has, which does no harm.
        target = project_target(path, "/tokens")
        return await self._transport.call("POST", target, lambda reply: record(Token, reply), body)

    async def tokens(self, path: str | None = None) -> builtins.list[Token]:
        return await self._list(project_target(path, "/tokens"), "tokens", lambda each: record(Token, each))

    async def renew_token(self, id: str, *, expires_in: float | None = None, rotate: bool = False) -> Token:
        """By default for as long again. `rotate` alone gives it a new `secret`, and leaves its end."""
        body = json_body(encode_fields({"expires_in": expires_in, "rotate": rotate}))
        target = f"/v1/tokens/{segment('id', id)}/renew"
        return await self._transport.call("POST", target, lambda reply: record(Token, reply), body)

    async def revoke_token(self, id: str) -> Revoked:
        """Ends it and its open calls, and takes back all that was given with it. Sandboxes go on."""
        target = f"/v1/tokens/{segment('id', id)}"
        return await self._transport.call("DELETE", target, lambda reply: record(Revoked, reply))
