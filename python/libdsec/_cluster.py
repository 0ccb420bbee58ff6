"""Managing a cluster's nodes."""

from dataclasses import dataclass
from typing import Any, Literal

from ._arguments import encode_fields, segment
from ._body import json_body
from ._records import SandboxInfo, record, sandbox_info
from ._transport import Transport


@dataclass(frozen=True, slots=True)
class NodeJob:
    """How many sandboxes a job has on a node. `job` is `None` for the project's that are in none."""

    project: str
    job: str | None
    sandboxes: int


@dataclass(frozen=True, slots=True)
class NodeInfo:
    """`projects` are those that it is reserved for. `capacity` is in sandboxes, and a `use` of 1 is full."""

    id: str
    address: str
    pool: Literal["main", "burst"]
    state: Literal["ready", "draining", "unreachable", "lost"]
    version: str
    labels: dict[str, str]
    projects: list[str]
    backends: list[str]
    gpus: int
    cores: int
    memory_mb: int
    capacity: int
    sandboxes: int
    use: float
    start_seconds: float
    jobs: list[NodeJob]


@dataclass(frozen=True, slots=True)
class ClusterInfo:
    """`etcd` says whether the view of the gateway that answered is current."""

    gateways: int
    etcd: bool
    nodes: list[NodeInfo]


@dataclass(frozen=True, slots=True)
class Moved:
    sandbox: str
    node: str


@dataclass(frozen=True, slots=True)
class Stayed:
    sandbox: str
    reason: str


@dataclass(frozen=True, slots=True)
class Drained:
    """What became of a node's sandboxes."""

    node: str
    moved: list[Moved]
    stayed: list[Stayed]
    rollouts: int  # The unfinished ones that it runs or leads.


@dataclass(frozen=True, slots=True)
class BurstImage:
    name: str
    digest: str
    uses: int
    size_bytes: int


@dataclass(frozen=True, slots=True)
class BurstStore:
    """What the burst pool's store now holds, and the names that were `removed` from it."""

    images: list[BurstImage]
    removed: list[str]
    copied_bytes: int
    size_bytes: int


class Cluster:
    """`client.cluster`. Changes need the right node.manage. Each call is `unsupported` on `dsec serve`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def nodes(self) -> ClusterInfo:
        return await self._transport.call("GET", "/v1/nodes", _cluster_info)

    async def drain(self, node: str, move: bool = False) -> Drained:
        """Places nothing more there. With `move` it also moves all that can move, which may take minutes."""
        body = json_body(encode_fields({"move": move}))
        return await self._transport.call("POST", f"{_target(node)}/drain", _drained, body)

    async def undrain(self, node: str) -> None:
        await self._transport.send("POST", f"{_target(node)}/undrain")

    async def forget(self, node: str) -> None:
        """For a node that has gone for good."""
        await self._transport.send("DELETE", _target(node))

    async def move(self, sandbox_id: str, node: str | None = None) -> SandboxInfo:
        """Without a `node` the cluster picks one, and a call that is cut off is not repeated."""
        body = json_body(encode_fields({"node": node}), spent_when="begun" if node is None else "never")
        target = f"/v1/sandboxes/{segment('sandbox_id', sandbox_id)}/move"
        return await self._transport.call("POST", target, sandbox_info, body)

    async def fill(self, size_mb: int) -> BurstStore:
        """Copies the most used images that fit into the burst pool's store, and removes the others there."""
        body = json_body(encode_fields({"size_mb": size_mb}))
        return await self._transport.call("POST", "/v1/burst/fill", _burst_store, body)


def _target(node: str) -> str:
    return f"/v1/nodes/{segment('node', node)}"


def _cluster_info(reply: dict[str, Any]) -> ClusterInfo:
    nodes = [
        record(NodeInfo, node, jobs=[record(NodeJob, job) for job in node["jobs"]]) for node in reply["nodes"]
    ]
    return record(ClusterInfo, reply, nodes=nodes)


def _drained(reply: dict[str, Any]) -> Drained:
    moved = [record(Moved, each) for each in reply["moved"]]
    return record(Drained, reply, moved=moved, stayed=[record(Stayed, each) for each in reply["stayed"]])


def _burst_store(reply: dict[str, Any]) -> BurstStore:
    return record(BurstStore, reply, images=[record(BurstImage, each) for each in reply["images"]])
