"""The asynchronous client."""

import builtins
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._arguments import (
    AnyPath,
    DSecContainerRunArgs,
    DSecFullVMRunArgs,
    DSecMicroVMRunArgs,
    as_bytes,
    check_seconds,
    creation_fields,
    query,
    segment,
)
from ._cluster import Cluster
from ._creation import create
from ._endpoints import Endpoints
from ._errors import invalid_argument
from ._fncall import DSecFnCallArgs, DSecFnCallCase, FnCallInfo, FnCallResult, fncall_info, run_batch, run_one
from ._images import Images
from ._job import Job
from ._log import Entries, Replay, as_lines, creation_in
from ._project_records import Identity, identity
from ._projects import Projects
from ._records import SandboxInfo, record, sandbox_infos
from ._rollouts import JobInfo
from ._sandbox import Sandbox
from ._transport import Transport
from ._worker import Rollout

_DEFAULT_ENDPOINT = "unix:///run/dsec/dsec.sock"
RECONNECT_SECONDS = 60.0


class DSecClient:
    """Talks to a node, with any number of calls at once. Closing it leaves sandboxes running.

    `endpoint`, `token`, `ca_file` and `project` default to DSEC_ENDPOINT, DSEC_TOKEN, DSEC_CA_FILE and
    DSEC_PROJECT. With no `project` it works in its token's. A call whose connection is lost goes on if the
    node is back within `reconnect_timeout` seconds; 0 turns that off. Several endpoints, in a sequence or
    parted by commas, are gateways of one cluster: it keeps to one, and goes to another when that fails.
    """

    def __init__(
        self,
        endpoint: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        ca_file: AnyPath | None = None,
        reconnect_timeout: float = RECONNECT_SECONDS,
        project: str | None = None,
    ) -> None:
        if reconnect_timeout is None:
            raise invalid_argument("reconnect_timeout must be a number of seconds; 0 turns reconnecting off")
        check_seconds("reconnect_timeout", reconnect_timeout)
        address = endpoint or os.environ.get("DSEC_ENDPOINT") or _DEFAULT_ENDPOINT
        token = token or os.environ.get("DSEC_TOKEN", "").strip() or None
        project = project or os.environ.get("DSEC_PROJECT", "").strip() or None
        self._transport = Transport(Endpoints(address, token, ca_file, project), reconnect_timeout)
        self.images = Images(self._transport)
        self.cluster = Cluster(self._transport)
        self.projects = Projects(self._transport)

    @property
    def endpoint(self) -> str:
        """Several are parted by commas."""
        return self._transport.endpoints.address

    async def open(self) -> "DSecClient":
        """Readies the client, also after `close`. Connections are made when calls need them."""
        self._transport.open()
        return self

    async def close(self) -> None:
        """Drops the connections, which fails the calls in progress."""
        await self._transport.close()

    async def __aenter__(self) -> "DSecClient":
        return await self.open()

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def run_container(
        self, args: DSecContainerRunArgs, *, timeout: float | None = None, key: str | None = None
    ) -> Sandbox:
        """Starts a sandbox within `timeout` seconds, waiting included. The same `key` gives the same one."""
        return await self._run(DSecContainerRunArgs, args, timeout, key)

    async def run_microvm(
        self, args: DSecMicroVMRunArgs, *, timeout: float | None = None, key: str | None = None
    ) -> Sandbox:
        """The same, with a kernel of its own."""
        return await self._run(DSecMicroVMRunArgs, args, timeout, key)

    async def run_fullvm(
        self, args: DSecFullVMRunArgs, *, timeout: float | None = None, key: str | None = None
    ) -> Sandbox:
        """Boots a disk, or restores a snapshot. One that doesn't boot raises `boot_failed`."""
        return await self._run(DSecFullVMRunArgs, args, timeout, key)

    async def _run(self, kind: type, args: object, timeout: float | None, key: str | None) -> Sandbox:
        return await self._create(creation_fields("args", args, kind), timeout, key)

    async def _create(self, request: dict[str, object], timeout: float | None, key: str | None) -> Sandbox:
        return await create(self._transport, request | {"timeout": timeout}, key, self._handle)

    async def run_fncall(self, args: DSecFnCallArgs) -> FnCallResult:
        """Compiles a program if need be, and runs it in a new container. Waiting is not charged to it."""
        return await run_one(self._transport, args)

    async def run_fncall_batch(
        self, args: DSecFnCallArgs, cases: Iterable[DSecFnCallCase | str | bytes]
    ) -> builtins.list[FnCallResult]:
        """Compiles once, and runs each case or stdin in a new container. The results are in their order."""
        return await run_batch(self._transport, args, cases)

    async def fncall_info(self) -> FnCallInfo:
        return await self._transport.call("GET", "/v1/fncall", fncall_info)

    async def whoami(self) -> Identity:
        """Needs no right."""
        return await self._transport.call("GET", "/v1/whoami", identity)

    async def attach(self, id: str) -> Sandbox:
        """A handle to a sandbox that any process made."""
        return await self._transport.call("GET", f"/v1/sandboxes/{segment('id', id)}", self._handle)

    async def list(
        self, *, job: str | None = None, labels: Mapping[str, str] | None = None, all: bool = False
    ) -> builtins.list[SandboxInfo]:
        """The live sandboxes that match, oldest first. `all` adds the 1,000 that ended last."""
        if not isinstance(labels, Mapping | None):
            raise invalid_argument(f"labels must be a mapping, not {type(labels).__name__}")
        pairs = (as_bytes("labels", k) + b"=" + as_bytes("labels", v) for k, v in (labels or {}).items())
        filters = query(("job", job), ("all", "true" if all else None), *(("label", pair) for pair in pairs))
        return await self._transport.call("GET", f"/v1/sandboxes{filters}", sandbox_infos)

    def job(self, name: str) -> Job:
        return Job(self._transport, name)

    async def jobs(self) -> builtins.list[JobInfo]:
        """The project's jobs that have had rollouts or a trainer, and have not ended."""
        return await self._transport.call(
            "GET", "/v1/jobs", lambda reply: [record(JobInfo, job) for job in reply["jobs"]]
        )

    def rollout(self) -> Rollout:
        """In a worker: the rollout that it runs."""
        return Rollout(self._transport)

    async def replay(
        self, log: Entries, *, env: Mapping[str, str] | None = None, all: bool = False
    ) -> Replay:
        """`Sandbox.replay` in a new sandbox like the log's, which is then stopped. A log lacks its `env`."""
        lines = as_lines(log)
        async with await self._create(creation_in(lines, env or {}), None, None) as sandbox:
            return await sandbox.replay(lines, all=all)

    def _handle(self, reply: dict[str, Any]) -> Sandbox:
        return Sandbox(self._transport, reply["id"])
