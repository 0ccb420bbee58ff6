"""The blocking client: each method runs its asynchronous twin, and takes its signature from it."""

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from multidict import CIMultiDict

from ._arguments import AnyPath
from ._client import RECONNECT_SECONDS, DSecClient
from ._cluster import Cluster
from ._errors import DSecError
from ._forward import Forward
from ._images import Images
from ._job import Job
from ._output import OutputStream
from ._process import Process
from ._projects import Projects
from ._records import Output
from ._runner import Runner
from ._sandbox import Sandbox
from ._shell import Shell
from ._trainer import Trainer
from ._web import StreamedResponse
from ._websocket import WebSocket
from ._worker import Rollout

_P = ParamSpec("_P")
_T = TypeVar("_T")
_U = TypeVar("_U")
_Twin = TypeVar("_Twin")
_Managed = TypeVar("_Managed", bound=AbstractAsyncContextManager[Any])
_Self = TypeVar("_Self")


class _Blocking(Generic[_Twin]):
    def __init__(self, twin: _Twin, runner: Runner) -> None:
        self._twin = twin
        self._runner = runner

    def _iterate(self, items: AsyncIterator[_T]) -> Iterator[_T]:
        """Not a generator, which would seem to have ended after Ctrl-C or an error."""
        return iter(functools.partial(self._take, items), None)

    def _take(self, items: AsyncIterator[_T]) -> _T | None:
        async def take() -> _T | None:
            return await anext(items, None)

        return self._runner.run(take())


class _Block(_Blocking[_Managed]):
    """Has a `with` block, whose end even Ctrl-C waits for."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            self._runner.run(self._twin.__aexit__(kind, error, traceback), cancellable=False)
        except DSecError:
            if error is None:  # Otherwise that tells more than that the client is closed.
                raise


def _blocking(
    method: Callable[Concatenate[_Twin, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[_Blocking[_Twin], _P], _T]:
    @functools.wraps(method)
    def call(self: _Blocking[_Twin], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return self._runner.run(method(self._twin, *args, **kwargs))

    return call


def _handle(
    method: Callable[Concatenate[_Twin, _P], Coroutine[Any, Any, _T]], kind: Callable[[_T, Runner], _U]
) -> Callable[Concatenate[_Blocking[_Twin], _P], _U]:
    """For a method that gives a handle, which gets a blocking twin too."""

    @functools.wraps(method)
    def call(self: _Blocking[_Twin], /, *args: _P.args, **kwargs: _P.kwargs) -> _U:
        return kind(self._runner.run(method(self._twin, *args, **kwargs)), self._runner)

    return call


def _iterating(
    method: Callable[Concatenate[_Twin, _P], AsyncIterator[_T]],
) -> Callable[Concatenate[_Blocking[_Twin], _P], Iterator[_T]]:
    @functools.wraps(method)
    def call(self: _Blocking[_Twin], /, *args: _P.args, **kwargs: _P.kwargs) -> Iterator[_T]:
        return self._iterate(method(self._twin, *args, **kwargs))

    return call


class SyncShell(_Block[Shell]):
    """`Shell` without `await`. Leaving its `with` block closes it."""

    @property
    def id(self) -> str:
        return self._twin.id

    def __repr__(self) -> str:
        return f"<SyncShell {self.id}>"

    run = _blocking(Shell.run)
    close = _blocking(Shell.close)


class SyncOutputStream(_Blocking[OutputStream]):
    """`OutputStream` without `await`."""

    @property
    def ended(self) -> bool:
        return self._twin.ended

    def __iter__(self) -> "SyncOutputStream":
        return self

    def __next__(self) -> Output:
        if (output := self._take(self._twin)) is None:
            raise StopIteration
        return output

    close = _blocking(OutputStream.aclose)


class SyncProcess(_Block[Process]):
    """`Process` without `await`. Leaving its `with` block kills the process."""

    @property
    def id(self) -> str:
        return self._twin.id

    def __repr__(self) -> str:
        return f"<SyncProcess {self.id}>"

    def stream(
        self,
        stdout_offset: int = 0,
        stderr_offset: int = 0,
        *,
        follow: bool = True,
        idle_timeout: float | None = None,
    ) -> SyncOutputStream:
        outputs = self._twin.stream(stdout_offset, stderr_offset, follow=follow, idle_timeout=idle_timeout)
        return SyncOutputStream(outputs, self._runner)

    info = _blocking(Process.info)
    write = _blocking(Process.write)
    close_stdin = _blocking(Process.close_stdin)
    resize = _blocking(Process.resize)
    signal = _blocking(Process.signal)
    kill = _blocking(Process.kill)
    wait = _blocking(Process.wait)


class SyncStreamedResponse(_Block[StreamedResponse]):
    """`StreamedResponse` without `await`."""

    @property
    def status(self) -> int:
        return self._twin.status

    @property
    def reason(self) -> str:
        return self._twin.reason

    @property
    def headers(self) -> CIMultiDict[str]:
        return self._twin.headers

    def __iter__(self) -> Iterator[bytes]:
        return self._iterate(aiter(self._twin))

    lines = _iterating(StreamedResponse.lines)
    close = _blocking(StreamedResponse.close)


class SyncForward(_Block[Forward]):
    """`Forward` without `await`."""

    @property
    def host(self) -> str:
        return self._twin.host

    @property
    def port(self) -> int:
        return self._twin.port

    @property
    def url(self) -> str:
        return self._twin.url

    @property
    def last_error(self) -> DSecError | None:
        return self._twin.last_error

    def __repr__(self) -> str:
        return f"<SyncForward {self.url}>"

    close = _blocking(Forward.close)


class SyncWebSocket(_Block[WebSocket]):
    """`WebSocket` without `await`."""

    @property
    def protocol(self) -> str | None:
        return self._twin.protocol

    @property
    def close_code(self) -> int | None:
        return self._twin.close_code

    def __iter__(self) -> Iterator[str | bytes]:
        return self._iterate(self._twin)

    send = _blocking(WebSocket.send)
    receive = _blocking(WebSocket.receive)
    close = _blocking(WebSocket.close)


class SyncSandbox(_Block[Sandbox]):
    """`Sandbox` without `await`. Leaving its `with` block stops the sandbox."""

    @property
    def id(self) -> str:
        return self._twin.id

    def __repr__(self) -> str:
        return f"<SyncSandbox {self.id}>"

    info = _blocking(Sandbox.info)
    run_shell = _blocking(Sandbox.run_shell)
    exec = _blocking(Sandbox.exec)
    open_shell = _handle(Sandbox.open_shell, SyncShell)
    attach_shell = _handle(Sandbox.attach_shell, SyncShell)
    spawn = _handle(Sandbox.spawn, SyncProcess)
    attach_process = _handle(Sandbox.attach_process, SyncProcess)
    processes = _blocking(Sandbox.processes)
    wait_for_port = _blocking(Sandbox.wait_for_port)
    request = _blocking(Sandbox.request)
    request_stream = _handle(Sandbox.request_stream, SyncStreamedResponse)
    forward = _handle(Sandbox.forward, SyncForward)
    websocket = _handle(Sandbox.websocket, SyncWebSocket)
    read_file = _blocking(Sandbox.read_file)
    write_file = _blocking(Sandbox.write_file)
    upload = _blocking(Sandbox.upload)
    download = _blocking(Sandbox.download)
    list_dir = _blocking(Sandbox.list_dir)
    stat = _blocking(Sandbox.stat)
    make_dir = _blocking(Sandbox.make_dir)
    remove = _blocking(Sandbox.remove)
    rename = _blocking(Sandbox.rename)
    set_network_rules = _blocking(Sandbox.set_network_rules)
    network_refusals = _blocking(Sandbox.network_refusals)
    fork = _handle(Sandbox.fork, lambda forks, runner: [SyncSandbox(fork, runner) for fork in forks])
    pack_diff = _blocking(Sandbox.pack_diff)
    verify = _blocking(Sandbox.verify)
    console = _blocking(Sandbox.console)
    screenshot = _blocking(Sandbox.screenshot)
    type_text = _blocking(Sandbox.type_text)
    press = _blocking(Sandbox.press)
    key_down = _blocking(Sandbox.key_down)
    key_up = _blocking(Sandbox.key_up)
    move_mouse = _blocking(Sandbox.move_mouse)
    click = _blocking(Sandbox.click)
    mouse_down = _blocking(Sandbox.mouse_down)
    mouse_up = _blocking(Sandbox.mouse_up)
    drag = _blocking(Sandbox.drag)
    scroll = _blocking(Sandbox.scroll)
    log = _blocking(Sandbox.log)
    replay = _blocking(Sandbox.replay)
    audit = _blocking(Sandbox.audit)
    pause = _blocking(Sandbox.pause)
    resume = _blocking(Sandbox.resume)
    stop = _blocking(Sandbox.stop)


class SyncImages(_Blocking[Images]):
    """`Images` without `await`."""

    import_ = _blocking(Images.import_)
    pull = _blocking(Images.pull)
    pull_many = _blocking(Images.pull_many)
    build = _blocking(Images.build)
    check = _blocking(Images.check)
    export = _blocking(Images.export)
    push = _blocking(Images.push)
    gc = _blocking(Images.gc)
    cache = _blocking(Images.cache)
    list = _blocking(Images.list)
    inspect = _blocking(Images.inspect)
    remove = _blocking(Images.remove)
    share = _blocking(Images.share)
    unshare = _blocking(Images.unshare)
    shares = _blocking(Images.shares)


class SyncProjects(_Blocking[Projects]):
    """`Projects` without `await`."""

    create = _blocking(Projects.create)
    list = _blocking(Projects.list)
    inspect = _blocking(Projects.inspect)
    set_quota = _blocking(Projects.set_quota)
    remove = _blocking(Projects.remove)
    usage = _blocking(Projects.usage)
    history = _blocking(Projects.history)
    create_principal = _blocking(Projects.create_principal)
    principals = _blocking(Projects.principals)
    set_principal_quota = _blocking(Projects.set_principal_quota)
    remove_principal = _blocking(Projects.remove_principal)
    grant = _blocking(Projects.grant)
    withdraw = _blocking(Projects.withdraw)
    grants = _blocking(Projects.grants)
    create_token = _blocking(Projects.create_token)
    tokens = _blocking(Projects.tokens)
    renew_token = _blocking(Projects.renew_token)
    revoke_token = _blocking(Projects.revoke_token)


class SyncCluster(_Blocking[Cluster]):
    """`Cluster` without `await`."""

    nodes = _blocking(Cluster.nodes)
    drain = _blocking(Cluster.drain)
    undrain = _blocking(Cluster.undrain)
    forget = _blocking(Cluster.forget)
    move = _blocking(Cluster.move)
    fill = _blocking(Cluster.fill)


class SyncTrainer(_Block[Trainer]):
    """`Trainer` without `await`. It keeps its lease whatever the program's own threads are doing."""

    @property
    def policy_version(self) -> str:
        return self._twin.policy_version

    hold = _blocking(Trainer.hold)
    release = _blocking(Trainer.release)
    wait = _blocking(Trainer.wait)
    close = _blocking(Trainer.close)


class SyncRollout(_Block[Rollout]):
    """`Rollout` without `await`."""

    @property
    def name(self) -> str:
        return self._twin.name

    @property
    def job(self) -> str:
        return self._twin.job

    @property
    def sandbox(self) -> SyncSandbox:
        return SyncSandbox(self._twin.sandbox, self._runner)

    report = _blocking(Rollout.report)


class SyncJob(_Blocking[Job]):
    """`Job` without `await`."""

    @property
    def name(self) -> str:
        return self._twin.name

    pause = _blocking(Job.pause)
    resume = _blocking(Job.resume)
    stop = _blocking(Job.stop)
    info = _blocking(Job.info)
    attach = _handle(Job.attach, SyncTrainer)
    submit = _blocking(Job.submit)
    rollouts = _blocking(Job.rollouts)
    results = _iterating(Job.results)
    trajectory = _blocking(Job.trajectory)
    model_calls = _blocking(Job.model_calls)
    acknowledge = _blocking(Job.acknowledge)
    cancel = _blocking(Job.cancel)


class DSecSyncClient(_Blocking[DSecClient]):
    """`DSecClient` without `await`. Threads may share it, and Ctrl-C cancels the call in progress."""

    def __init__(
        self,
        endpoint: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        ca_file: AnyPath | None = None,
        reconnect_timeout: float = RECONNECT_SECONDS,
        project: str | None = None,
    ) -> None:
        client = DSecClient(
            endpoint, token=token, ca_file=ca_file, reconnect_timeout=reconnect_timeout, project=project
        )
        super().__init__(client, Runner(client.close))
        self.images = SyncImages(client.images, self._runner)
        self.cluster = SyncCluster(client.cluster, self._runner)
        self.projects = SyncProjects(client.projects, self._runner)

    @property
    def endpoint(self) -> str:
        return self._twin.endpoint

    def open(self) -> "DSecSyncClient":
        """Readies the client, also after `close`. Connections are made when calls need them."""
        self._runner.open()
        self._runner.run(self._twin.open())
        return self

    def close(self) -> None:
        """Drops the connections, which fails the calls in progress."""
        self._runner.close()

    def __enter__(self) -> "DSecSyncClient":
        return self.open()

    def __exit__(self, *exception: object) -> None:
        self.close()

    run_container = _handle(DSecClient.run_container, SyncSandbox)
    run_microvm = _handle(DSecClient.run_microvm, SyncSandbox)
    run_fullvm = _handle(DSecClient.run_fullvm, SyncSandbox)
    run_fncall = _blocking(DSecClient.run_fncall)
    run_fncall_batch = _blocking(DSecClient.run_fncall_batch)
    fncall_info = _blocking(DSecClient.fncall_info)
    whoami = _blocking(DSecClient.whoami)
    attach = _handle(DSecClient.attach, SyncSandbox)
    list = _blocking(DSecClient.list)
    jobs = _blocking(DSecClient.jobs)
    replay = _blocking(DSecClient.replay)

    def job(self, name: str) -> SyncJob:
        return SyncJob(self._twin.job(name), self._runner)

    def rollout(self) -> SyncRollout:
        """In a worker: the rollout that it runs."""
        return SyncRollout(self._twin.rollout(), self._runner)
