"""Request bodies, sent in pieces and at most once."""

import asyncio
import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import IO, TypeAlias

import aiohttp
from aiohttp.abc import AbstractStreamWriter

from ._arguments import encode_text
from ._errors import invalid_argument, local_file

Data: TypeAlias = str | bytes | bytearray | memoryview | IO[bytes] | io.BufferedIOBase | io.RawIOBase
Piece: TypeAlias = bytes | memoryview

PIECE_BYTES = 1 << 20


class Body(aiohttp.Payload):
    """`from_disk` says that making a piece may block, so that a thread must do it."""

    _autoclose = True

    def __init__(
        self,
        pieces: Iterable[Piece],
        *,
        size: int | None = None,
        from_disk: bool = False,
        content_type: str = "application/octet-stream",
    ) -> None:
        super().__init__(None, content_type=content_type)
        self._pieces = iter(pieces)
        self._size = size
        self._from_disk = from_disk
        self._transport: asyncio.Transport | None = None
        self.failure: Exception | None = None  # Why a piece could not be made.

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("a streamed body has no text")

    async def write(self, writer: AbstractStreamWriter) -> None:
        # aiohttp repeats a PUT whose connection broke, which would store the rest as the whole.
        if self._consumed:
            raise ConnectionResetError("the connection broke while the request was sent")
        self._consumed = True
        assert isinstance(writer, aiohttp.http.StreamWriter)
        self._transport = writer.transport
        try:
            if self._from_disk:
                await self._write_from_disk(writer)
            else:
                for piece in self._pieces:
                    await writer.write(piece)
        except BaseException:
            # The answer came early, or the call is over: what is still buffered has no reader.
            self.abort()
            raise

    async def _write_from_disk(self, writer: AbstractStreamWriter) -> None:
        read_ahead = functools.partial(asyncio.get_running_loop().run_in_executor, None, self._next_piece)
        upcoming = read_ahead()
        while (piece := await upcoming) is not None:
            upcoming = read_ahead()
            await writer.write(memoryview(piece))
        if self.failure is not None:
            raise self.failure

    def _next_piece(self) -> Piece | None:
        try:
            return next(self._pieces, None)
        except Exception as error:
            self.failure = error
            return None

    def abort(self) -> None:
        transport = self._transport
        if transport is not None and (not transport.is_closing() or transport.get_write_buffer_size()):
            transport.abort()

    def drop_unsent(self) -> None:
        """A closing connection first sends its buffer, and so stays open while a command ignores stdin."""
        if self._transport is not None and self._transport.is_closing():
            self.abort()


def data_body(name: str, data: Data, head: bytes = b"") -> Body:
    """`head`, and then the argument called `name`."""
    if isinstance(data, str):
        data = encode_text(name, data)
    if isinstance(data, bytes | bytearray | memoryview):
        view = memoryview(data)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        slices = (view[start : start + PIECE_BYTES] for start in range(0, len(view), PIECE_BYTES))
        return Body(itertools.chain([head], slices), size=len(head) + len(view))
    if not hasattr(data, "read"):
        raise invalid_argument(f"{name} must be text, bytes or a binary file, not {type(data).__name__}")
    return Body(itertools.chain([head], _read_to_end(name, data)), from_disk=True)


def _read_to_end(name: str, file: IO[bytes] | io.BufferedIOBase | io.RawIOBase) -> Iterator[bytes]:
    # read1 gives what a pipe has so far, where read waits for a whole piece.
    read = getattr(file, "read1", file.read)
    with local_file("read", str(getattr(file, "name", name))):
        while True:
            try:
                piece = read(PIECE_BYTES)
            except ValueError as error:
                raise invalid_argument(f"{name}: {error}") from None
            if not isinstance(piece, bytes):
                raise invalid_argument(f"{name} must be a blocking file in binary mode")
            if not piece:
                return
            yield piece
