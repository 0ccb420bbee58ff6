"""Reads a framed stream: a byte of kind, a 32-bit length and a payload, again and again."""

import json
import struct
from contextlib import suppress
from typing import Any

import aiohttp

from . import _errors

STREAM_TYPE = "application/vnd.dsec.stream"
DATA, STDERR, _END, _ERROR = 1, 2, 3, 4

_HEADER = struct.Struct(">BI")
_MAX_PAYLOAD = 1 << 20


class Frames:
    """Hands out output as it arrives, without waiting for the rest of its frame or copying it."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._held = bytearray()  # Part of a header, or of the last frame.
        self._kind = 0
        self._left = 0  # Of the payload. At 0, a header comes next.
        self.end: dict[str, Any] | None = None

    async def read(self) -> list[tuple[int, memoryview]]:
        """The next pieces of output with their kinds; none once `end` is set. Raises the stream's error."""
        pieces: list[tuple[int, memoryview]] = []
        while not pieces and self.end is None:
            if not (data := await self._response.content.readany()):
                raise aiohttp.ClientPayloadError("the answer was cut off")
            self._parse(memoryview(data), pieces)
            if self.end is not None:
                # Only a connection that was read to its end can be used again.
                with suppress(aiohttp.ClientError, OSError):
                    await self._response.content.readany()
        return pieces

    def hang_up(self) -> None:
        """Makes every `read` fail, also one that is waiting."""
        self._response.close()

    def _parse(self, data: memoryview, pieces: list[tuple[int, memoryview]]) -> None:
        while data and self.end is None:
            if not self._left:
                wanted = _HEADER.size - len(self._held)
                self._held += data[:wanted]
                data = data[wanted:]
                if len(self._held) == _HEADER.size:
                    self._begin_frame()
                continue
            payload, data = data[: self._left], data[self._left :]
            self._left -= len(payload)
            if self._kind in (DATA, STDERR):
                pieces.append((self._kind, payload))
            else:
                self._held += payload
                if not self._left:
                    self._finish()

    def _begin_frame(self) -> None:
        self._kind, self._left = _HEADER.unpack(self._held)
        self._held.clear()
        if not DATA <= self._kind <= _ERROR or self._left > _MAX_PAYLOAD:
            raise aiohttp.ClientPayloadError(
                f"the answer has a frame of kind {self._kind}, {self._left} long"
            )

    def _finish(self) -> None:
        try:
            reply = dict(json.loads(self._held))
            if self._kind == _ERROR:
                raise _errors.from_reply(reply)
        except (ValueError, KeyError, TypeError):
            raise aiohttp.ClientPayloadError("the answer's last frame is damaged") from None
        self.end = reply
