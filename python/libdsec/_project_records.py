"""What the node reports of projects, rights and quotas. Times are Unix seconds."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ._records import record


@dataclass(frozen=True, slots=True)
class Quota:
    """`None` is no limit."""

    max_sandboxes: int | None
    max_cpu_cores: float | None
    max_memory_mb: int | None
    max_gpus: float | None
    max_stored_bytes: int | None


@dataclass(frozen=True, slots=True)
class Amounts:
    """What counts against a quota: the limits of live sandboxes and running calls, and the size of images."""

    sandboxes: int
    cpu_cores: float
    memory_mb: int
    gpus: float
    stored_bytes: int


@dataclass(frozen=True, slots=True)
class Project:
    """`effective_quota` is the least of its own and those above it."""

    path: str
    created_at: float
    quota: Quota
    effective_quota: Quota


@dataclass(frozen=True, slots=True)
class RemovedProject:
    """How much went with it."""

    path: str
    projects: int
    sandboxes: int
    images: int


@dataclass(frozen=True, slots=True)
class Principal:
    """A person or an agent. Its `id` is NAME@PATH."""

    id: str
    project: str
    created_at: float
    quota: Quota


@dataclass(frozen=True, slots=True)
class Grant:
    """A line of a project's policy. `in_force` are those of its `rights` that its giver still holds."""

    project: str
    principal: str
    rights: list[str]
    in_force: list[str]
    job: str | None
    given_by: str
    created_at: float


@dataclass(frozen=True, slots=True)
class Share:
    """The project `to`, and those under it, may read `image` as PROJECT::IMAGE. "*" is every image."""

    project: str
    image: str
    to: str
    in_force: bool
    given_by: str
    created_at: float


@dataclass(frozen=True, slots=True)
class Token:
    """A client takes its `secret`, which only the call that made it has. `made_by` is a token's id."""

    id: str
    project: str
    principal: str
    state: Literal["active", "expired", "revoked"]
    rights: list[str]
    in_force: list[str]
    job: str | None
    sandboxes: list[str]
    note: str
    made_by: str | None
    created_at: float
    expires_at: float
    secret: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Revoked:
    """What was taken back. `tokens` counts this one too, unless it had been revoked before."""

    id: str
    tokens: int
    grants: int
    shares: int


@dataclass(frozen=True, slots=True)
class Identity:
    """Who a client is, where it works, and what it may do there. The administrator has no `token`."""

    principal: str
    project: str
    rights: list[str]
    quota: Quota
    token: Token | None


@dataclass(frozen=True, slots=True)
class ManagementCall:
    """An entry of the history. `error` is the code of one that failed, whose `detail` is then the message."""

    number: int
    at: float
    principal: str
    token: str | None
    project: str
    action: str
    subject: str
    detail: str
    error: str | None


@dataclass(frozen=True, slots=True)
class ProjectUse:
    """`used` takes in the projects under it, and `quota` is its own."""

    path: str
    used: Amounts
    quota: Quota


@dataclass(frozen=True, slots=True)
class PrincipalUse:
    """`charged` adds what others made with tokens that came from it."""

    principal: str
    used: Amounts
    charged: Amounts
    quota: Quota


@dataclass(frozen=True, slots=True)
class JobUse:
    project: str
    job: str
    used: Amounts


@dataclass(frozen=True, slots=True)
class ProjectUsage:
    """`quota` is the least of its own and those above. The lists leave out whoever has nothing in use."""

    project: str
    used: Amounts
    quota: Quota
    projects: list[ProjectUse]
    principals: list[PrincipalUse]
    jobs: list[JobUse]


_NESTED: dict[str, type[Quota | Amounts]] = {
    "quota": Quota,
    "effective_quota": Quota,
    "used": Amounts,
    "charged": Amounts,
}


def _nested(reply: dict[str, Any]) -> dict[str, Any]:
    return reply | {name: record(kind, reply[name]) for name, kind in _NESTED.items() if name in reply}


def project(reply: dict[str, Any]) -> Project:
    return record(Project, _nested(reply))


def principal(reply: dict[str, Any]) -> Principal:
    return record(Principal, _nested(reply))


def identity(reply: dict[str, Any]) -> Identity:
    return record(Identity, _nested(reply), token=reply["token"] and record(Token, reply["token"]))


def project_usage(reply: dict[str, Any]) -> ProjectUsage:
    return record(
        ProjectUsage,
        _nested(reply),
        projects=[record(ProjectUse, _nested(each)) for each in reply["projects"]],
        principals=[record(PrincipalUse, _nested(each)) for each in reply["principals"]],
        jobs=[record(JobUse, _nested(each)) for each in reply["jobs"]],
    )
