"""An event loop in a thread of its own, on which blocking callers run coroutines."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import Any, TypeVar

from ._errors import client_closed, invalid_argument, unavailable

_T = TypeVar("_T")


class LoopThread:
    """When stopped, it cancels what runs on its loop, and then runs `clean_up` there."""

    def __init__(self, clean_up: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._stopping = asyncio.Event()
        try:
            self.loop = asyncio.new_event_loop()
            self.thread = threading.Thread(
                target=self._run, args=(clean_up,), name="dsec-client", daemon=True
            )
            self.thread.start()
        except (OSError, RuntimeError) as error:
            raise unavailable(f"the client cannot start: {error}", getattr(error, "errno", None)) from error

    def _run(self, clean_up: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.loop.run_until_complete(self._stopping.wait())
        calls = asyncio.all_tasks(self.loop)
        for call in calls:
            call.cancel()
        if calls:
            self.loop.run_until_complete(asyncio.wait(calls))
        self.loop.run_until_complete(clean_up())
        self.loop.run_until_complete(self.loop.shutdown_asyncgens())
        self.loop.close()

    def stop(self) -> None:
        with suppress(RuntimeError):  # It has stopped before.
            self.loop.call_soon_threadsafe(self._stopping.set)


class Runner:
    """Safe across threads. `clean_up` runs on the loop before it ends."""

    def __init__(self, clean_up: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._clean_up = clean_up
        self._lock = threading.Lock()
        self._closed = False
        # By process. A forked child lacks its parent's thread, and must leave that loop's sockets alone.
        self._threads: dict[int, LoopThread] = {}

    def run(self, work: Coroutine[Any, Any, _T], *, cancellable: bool = True) -> _T:
        """An exception while waiting, as from Ctrl-C, cancels the work unless it must finish."""
        try:
            future = self._submit(work)
        except BaseException:
            work.close()
            raise
        try:
            return future.result()
        except CancelledError:
            raise client_closed() from None
        except BaseException:
            if cancellable:
                future.cancel()
            elif not future.done():
                future.exception()
            raise

    def open(self) -> None:
        self._closed = False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            loop_thread = self._threads.pop(os.getpid(), None)
        if loop_thread is not None:
            loop_thread.stop()
            loop_thread.thread.join()

    def __del__(self) -> None:
        # A client that was dropped without `close` would keep its thread and sockets for ever.
        for pid, loop_thread in self._threads.items():
            if pid == os.getpid():
                loop_thread.stop()

    def _submit(self, work: Coroutine[Any, Any, _T]) -> Future[_T]:
        with self._lock:
            if self._closed:
                raise client_closed()
            if (pid := os.getpid()) not in self._threads:
                self._threads[pid] = LoopThread(self._clean_up)
            if self._threads[pid].thread is threading.current_thread():
                raise invalid_argument("a callback can't use the client that calls it")
            return asyncio.run_coroutine_threadsafe(work, self._threads[pid].loop)
