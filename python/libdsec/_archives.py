"""Saves an exported image."""

import asyncio
import os
from contextlib import suppress
from typing import BinaryIO

from ._arguments import new_name
from ._body import Body
from ._errors import local_file
from ._transport import Transport


async def save_archive(transport: Transport, request: Body, path: bytes) -> None:
    """Under another name until it is whole."""
    draft = path + b".part-" + new_name()[:8].encode()

    def write(file: BinaryIO, pieces: list[tuple[int, memoryview]]) -> None:
        with local_file("write", path):
            file.writelines(piece for _, piece in pieces)

    async def attempt(file: BinaryIO) -> None:
        file.seek(0)
        file.truncate()
        async with transport.stream("POST", "/v1/exports", request) as frames:
            while pieces := await frames.read():
                await asyncio.to_thread(write, file, pieces)

    try:
        with local_file("write", path):
            with open(draft, "wb") as file:
                await transport.repeat(lambda: attempt(file))
            os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)
