"""Reads a framed stream: a byte of kind, a 32-bit length and a payload, again and again."""

import json
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import aiohttp

from . import _errors

_T = TypeVar("_T")

STREAM_TYPE = "application/vnd.dsec.stream"
DATA, STDERR, _END, _ERROR, _PREFACE = 1, 2, 3, 4, 5

_HEADER = struct.Struct(">BI")
_MAX_PAYLOAD = 1 << 20


class Frames:
    """Hands out output as it arrives, without waiting for the rest of its frame or copying it."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._held = bytearray()  # Part of a header, or of the last frame.
        self._kind = 0
        self._left = 0  # Of the payload. At 0, a header comes next.
        self._pieces: list[tuple[int, memoryview]] = []
        self._preface: dict[str, Any] | None = None
        self._error: _errors.DSecError | None = None
        self.end: dict[str, Any] | None = None

    async def preface(self, parse: Callable[[dict[str, Any]], _T]) -> _T:
        """`parse` gets the JSON of the first frame."""
        while self._preface is None and not self._pieces and self.end is None:
            await self._receive()
        if self._preface is None and self._error is not None:
            raise self._error
        try:
            return parse(self._preface or {})
        except (ValueError, KeyError, TypeError):
            raise _damaged("its preface is missing or wrong") from None

    async def read(self) -> list[tuple[int, memoryview]]:
        """The next pieces of output with their kinds. After the last come none, or the stream's error."""
        while not self._pieces and self.end is None:
            await self._receive()
        if not self._pieces and self._error is not None:
            raise self._error
        pieces, self._pieces = self._pieces, []
        return pieces

    def hang_up(self) -> None:
        """Makes every `read` fail, also one that is waiting."""
        self._response.close()

    async def _receive(self) -> None:
        if not (data := await self._response.content.readany()):
            raise aiohttp.ClientPayloadError("the answer was cut off")
        self._parse(memoryview(data))
        if self.end is not None:
            # Only a connection that was read to its end can be used again.
            with suppress(aiohttp.ClientError, OSError):
                await self._response.content.readany()

    def _parse(self, data: memoryview) -> None:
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
                self._pieces.append((self._kind, payload))
            else:
                self._held += payload
                if not self._left:
                    self._finish()

    def _begin_frame(self) -> None:
        self._kind, self._left = _HEADER.unpack(self._held)
        self._held.clear()
        if not DATA <= self._kind <= _PREFACE or self._left > _MAX_PAYLOAD:
            raise _damaged(f"it has a frame of kind {self._kind}, {self._left} long")

    def _finish(self) -> None:
        try:
            reply = dict(json.loads(self._held))
            if self._kind == _ERROR:
                self._error = _errors.from_reply(reply)
        except (ValueError, KeyError, TypeError):
            raise _damaged(f"a frame of kind {self._kind} holds the wrong JSON") from None
        self._held.clear()
        if self._kind == _PREFACE:
            self._preface = reply
        else:
            self.end = reply


def _damaged(reason: str) -> _errors.DSecError:
    return _errors.unavailable(f"the node's answer is damaged: {reason}")
