"""A trainer's connection to its node. docs/rollouts.md has the messages."""

import asyncio
import struct
from collections.abc import AsyncIterator
from contextlib import suppress

from ._channel import Channel

REQUEST, HEAD, DATA, END, WITHDRAWAL, HEARTBEAT, FAREWELL = range(1, 8)

_HEADER = struct.Struct(">BII")


def message(kind: int, number: int = 0, payload: bytes = b"") -> bytes:
    return _HEADER.pack(kind, number, len(payload)) + payload


class Line:
    """Any number of tasks may send. After a failure they send nothing, and `messages` ends."""

    def __init__(self, channel: Channel, early: bytes) -> None:
        self._channel = channel
        self._received = bytearray(early)
        self._unsent: list[bytes] = []
        self._sender: asyncio.Task[None] | None = None

    def send(self, messages: bytes) -> None:
        """What has to wait goes by a task of its own, which no cancelled call can stop within a message."""
        is_idle = self._sender is None or self._sender.done()
        if rest := messages[self._channel.send_some(messages) if is_idle else 0 :]:
            self._unsent.append(rest)
            if is_idle:
                self._sender = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        with suppress(OSError):
            while self._unsent:
                batch, self._unsent = b"".join(self._unsent), []
                await self._channel.send(batch)

    async def messages(self) -> AsyncIterator[tuple[int, int, bytes]]:
        received = self._received
        while True:
            while len(received) >= _HEADER.size:
                kind, number, size = _HEADER.unpack_from(received)
                if len(received) < (end := _HEADER.size + size):
                    break
                payload = bytes(received[_HEADER.size : end])
                del received[:end]
                yield kind, number, payload
            try:
                more = await self._channel.receive()
            except OSError:
                return
            if not more:
                return
            received += more

    def close(self) -> None:
        if self._sender is not None:
            self._sender.cancel()
        self._channel.close()
