"""Request bodies, sent in pieces, and again from their start where their source allows."""

import asyncio
import functools
import io
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import IO, Literal, TypeAlias

import aiohttp
from aiohttp.abc import AbstractStreamWriter

from ._arguments import encode_text
from ._endpoint import expect_stalls
from ._errors import invalid_argument, local_file

_File: TypeAlias = IO[bytes] | io.BufferedIOBase | io.RawIOBase
Data: TypeAlias = str | bytes | bytearray | memoryview | _File
Piece: TypeAlias = bytes | memoryview

PIECE_BYTES = 1 << 20
_SMALL_BYTES = 32 << 10  # A peer's kernel takes this much even if nobody reads it.


@dataclass(slots=True, eq=False)
class Body:
    """Each call of `pieces` starts at the beginning."""

    pieces: Callable[[], Iterable[Piece]]
    _: KW_ONLY
    size: int | None = None
    from_disk: bool = False  # Making a piece may block, so a thread must do it.
    content_type: str = "application/octet-stream"
    spent_when: Literal["begun", "sent", "never"] = "never"
    begun: int = 0  # How many times some of it may have reached the node.
    sent: bool = False  # Whole.
    failure: Exception | None = None  # Why a piece could not be made.

    @property
    def spent(self) -> bool:
        """Whether its request must not be repeated."""
        return self.begun > 0 if self.spent_when == "begun" else self.spent_when == "sent" and self.sent


class Sending(aiohttp.Payload):
    """A body on its way through one connection."""

    _autoclose = True

    def __init__(self, body: Body) -> None:
        super().__init__(None, content_type=body.content_type)
        self._body = body
        self._size = body.size
        self._may_stall = body.size is None or body.size > _SMALL_BYTES
        self._transport: asyncio.Transport | None = None

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("a streamed body has no text")

    async def write(self, writer: AbstractStreamWriter) -> None:
        # aiohttp repeats a PUT or DELETE whose connection broke, whether that is safe or not.
        if self._consumed:
            raise ConnectionResetError("the connection broke while the request was sent")
        self._consumed = True
        assert isinstance(writer, aiohttp.http.StreamWriter)
        self._transport = writer.transport
        if self._may_stall and self._transport is not None:
            expect_stalls(self._transport.get_extra_info("socket"), True)
        body = self._body
        body.begun += 1
        try:
            if body.from_disk:
                await self._write_from_disk(writer, iter(body.pieces()))
            else:
                for piece in body.pieces():
                    await writer.write(piece)
        except BaseException:
            # The answer came early, or the call is over: what is still buffered has no reader.
            self.abort()
            raise
        body.sent = True

    async def _write_from_disk(self, writer: AbstractStreamWriter, pieces: Iterator[Piece]) -> None:
        loop = asyncio.get_running_loop()
        read_ahead = functools.partial(loop.run_in_executor, None, _next_piece, pieces)
        upcoming = read_ahead()
        while (piece := await upcoming) is not None:
            if isinstance(piece, Exception):
                self._body.failure = piece
                raise piece
            upcoming = read_ahead()
            await writer.write(memoryview(piece))

    def abort(self) -> None:
        if self._transport is not None:
            with suppress(AttributeError):  # What some Pythons raise once a transport has closed.
                self._transport.abort()

    def finish(self) -> None:
        if self._transport is None or not self._may_stall:
            return
        if self._transport.is_closing():
            # A closing connection first sends its buffer, and so stays open while a command ignores stdin.
            self.abort()
        else:
            expect_stalls(self._transport.get_extra_info("socket"), False)


def _next_piece(pieces: Iterator[Piece]) -> Piece | Exception | None:
    try:
        return next(pieces, None)
    except Exception as error:
        return error


def json_body(text: bytes, *, spent_when: Literal["begun", "never"] = "never") -> Body:
    return Body(lambda: [text], size=len(text), content_type="application/json", spent_when=spent_when)


def as_view(name: str, data: str | bytes | bytearray | memoryview) -> memoryview:
    view = memoryview(encode_text(name, data) if isinstance(data, str) else data)
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def data_body(name: str, data: Data, head: bytes = b"") -> Body:
    """`head`, and then the argument called `name`."""
    if isinstance(data, str | bytes | bytearray | memoryview):
        view = as_view(name, data)
        starts = range(0, len(view), PIECE_BYTES)
        return Body(
            lambda: itertools.chain([head], (view[start : start + PIECE_BYTES] for start in starts)),
            size=len(head) + len(view),
        )
    if not hasattr(data, "read"):
        raise invalid_argument(f"{name} must be text, bytes or a binary file, not {type(data).__name__}")
    file = _Rereader(name, data)
    return Body(
        lambda: itertools.chain([head], file.pieces()),
        from_disk=True,
        spent_when="begun" if file.start is None else "never",
    )


class _Rereader:
    """Reads a caller's file to its end, each time from where it first stood."""

    def __init__(self, name: str, file: _File) -> None:
        self._name = name
        self._file = file
        self._lock = threading.Lock()  # A thread may still be reading ahead for the pass before.
        self._passes = 0
        self.start: int | None = None
        with suppress(AttributeError, OSError, ValueError):
            if file.seekable():
                self.start = file.tell()

    def pieces(self) -> Iterator[bytes]:
        self._passes += 1
        return self._read_to_end(self._passes)

    def _read_to_end(self, number: int) -> Iterator[bytes]:
        # read1 gives what a pipe has so far, where read waits for a whole piece.
        read = getattr(self._file, "read1", self._file.read)
        rewind_to = self.start if number > 1 else None
        with local_file("read", str(getattr(self._file, "name", self._name))):
            while True:
                with self._lock:
                    if number != self._passes:
                        return
                    try:
                        if rewind_to is not None:
                            self._file.seek(rewind_to)
                            rewind_to = None
                        piece = read(PIECE_BYTES)
                    except ValueError as error:
                        raise invalid_argument(f"{self._name}: {error}") from None
                if not isinstance(piece, bytes):
                    raise invalid_argument(f"{self._name} must be a blocking file in binary mode")
                if not piece:
                    return
                yield piece
