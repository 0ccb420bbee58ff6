"""The blocking client: each method runs its asynchronous twin, and takes its signature from it."""

import functools
from collections.abc import Callable, Coroutine
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ._arguments import DSecContainerRunArgs
from ._client import DSecClient, Job
from ._images import Images
from ._runner import Runner
from ._sandbox import Sandbox

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Twin = TypeVar("_Twin")


class _Blocking(Generic[_Twin]):
    def __init__(self, twin: _Twin, runner: Runner) -> None:
        self._twin = twin
        self._runner = runner


def _blocking(
    method: Callable[Concatenate[_Twin, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[_Blocking[_Twin], _P], _T]:
    @functools.wraps(method)
    def call(self: _Blocking[_Twin], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return self._runner.run(method(self._twin, *args, **kwargs))

    return call


class SyncSandbox(_Blocking[Sandbox]):
    """`Sandbox` without `await`. Leaving its `with` block stops the sandbox."""

    @property
    def id(self) -> str:
        return self._twin.id

    def __repr__(self) -> str:
        return f"<SyncSandbox {self.id}>"

    info = _blocking(Sandbox.info)
    run_shell = _blocking(Sandbox.run_shell)
    exec = _blocking(Sandbox.exec)
    read_file = _blocking(Sandbox.read_file)
    write_file = _blocking(Sandbox.write_file)
    upload = _blocking(Sandbox.upload)
    download = _blocking(Sandbox.download)
    list_dir = _blocking(Sandbox.list_dir)
    stat = _blocking(Sandbox.stat)
    stop = _blocking(Sandbox.stop)

    def __enter__(self) -> "SyncSandbox":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._runner.run(self._twin.__aexit__(kind, error, traceback), cancellable=False)


class SyncImages(_Blocking[Images]):
    """`Images` without `await`."""

    import_ = _blocking(Images.import_)
    list = _blocking(Images.list)
    inspect = _blocking(Images.inspect)
    remove = _blocking(Images.remove)


class SyncJob(_Blocking[Job]):
    """`Job` without `await`."""

    @property
    def name(self) -> str:
        return self._twin.name

    stop = _blocking(Job.stop)


class DSecSyncClient(_Blocking[DSecClient]):
    """`DSecClient` without `await`. Threads may share it, and Ctrl-C cancels the call in progress."""

    def __init__(self, endpoint: str | None = None, *, token: str | None = None) -> None:
        client = DSecClient(endpoint, token=token)
        super().__init__(client, Runner(client.close))
        self.images = SyncImages(client.images, self._runner)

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

    def run_container(
        self, args: DSecContainerRunArgs, *, timeout: float | None = None, key: str | None = None
    ) -> SyncSandbox:
        """Starts a sandbox within `timeout` seconds, waiting included."""
        sandbox = self._runner.run(self._twin.run_container(args, timeout=timeout, key=key))
        return SyncSandbox(sandbox, self._runner)

    def attach(self, id: str) -> SyncSandbox:
        """A handle to a sandbox that any process made."""
        return SyncSandbox(self._runner.run(self._twin.attach(id)), self._runner)

    list = _blocking(DSecClient.list)

    def job(self, name: str) -> SyncJob:
        return SyncJob(self._twin.job(name), self._runner)
