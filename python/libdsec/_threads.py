"""Blocking work that may wait on a sandbox, and so would let slow ones hold up a shared pool."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from ._errors import unavailable


async def in_own_thread(work: Callable[[], None], interrupt: Callable[[], None]) -> Exception | None:
    """Returns what `work` raised. A cancellation calls `interrupt`, and waits for the work to end."""
    outcome: Future[Exception | None] = Future()

    def run() -> None:
        try:
            work()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_result(error)

    try:
        threading.Thread(target=run, name="dsec-transfer", daemon=True).start()
    except RuntimeError as error:
        raise unavailable(f"the client cannot start a transfer: {error}") from error
    done = asyncio.wrap_future(outcome)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        interrupt()
        with suppress(asyncio.CancelledError):
            await asyncio.shield(done)
        raise
