"""Keeps the calls on one handle in order."""

import asyncio


class Turns:
    """Each request has a connection of its own, so a later one could reach the node first."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def lock(self) -> asyncio.Lock:
        # A lock belongs to one loop, and a handle may outlive it or be inherited by a forked child.
        if self._loop is not (loop := asyncio.get_running_loop()):
            self._loop, self._lock = loop, asyncio.Lock()
        return self._lock
