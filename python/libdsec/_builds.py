"""Has a node run a Dockerfile."""

import functools
import itertools
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._arguments import AnyPath, encode_fields, local_path
from ._body import Body
from ._errors import DSecError, invalid_argument, local_file
from ._ignored import Ignored
from ._pack import file_pieces, inspect_source, tar_pieces
from ._progress import callback, follow, raising_what_callbacks_did
from ._records import BuildStep, ImageInfo, image_info, record
from ._transport import Transport

_MAX_FILE_BYTES = 1 << 20
_SHOWN_OUTPUT_BYTES = 8 << 10


def _read(path: bytes) -> bytes:
    with local_file("read", path), open(path, "rb") as file:
        contents = file.read(_MAX_FILE_BYTES + 1)
    if len(contents) > _MAX_FILE_BYTES:
        raise DSecError("limit_exceeded", f"{os.fsdecode(path)!r} has over 1 MiB", "request")
    return contents


def build_request(
    context: AnyPath | None, dockerfile: AnyPath | None, text: str | None, fields: Mapping[str, object]
) -> Body:
    """Blocks on the disk."""
    root = b"" if context is None else local_path("context", context)
    status = None if context is None else inspect_source(root)
    is_directory = status is not None and stat.S_ISDIR(status.st_mode)
    if dockerfile is not None and text is not None:
        raise invalid_argument("give dockerfile or dockerfile_text, not both")
    lists = [os.path.join(root, b".dockerignore")]
    if text is None:
        if dockerfile is None and not is_directory:
            raise invalid_argument("without a directory as the context, give dockerfile or dockerfile_text")
        usual = [os.path.join(root, name) for name in (b"Dockerfile", b"dockerfile", b"Containerfile")]
        path = (
            next(filter(os.path.exists, usual), usual[0])
            if dockerfile is None
            else local_path("dockerfile", dockerfile)
        )
        text = _read(path).decode(errors="replace")
        lists.insert(0, path + b".dockerignore")

    tar: Callable[[], Iterable[bytes]] = tuple
    if is_directory:
        ignored = next((Ignored(_read(each)) for each in lists if os.path.exists(each)), None)
        tar = functools.partial(tar_pieces, root, xattrs=False, ignored=ignored)
    elif status is not None:
        tar = functools.partial(file_pieces, root, status.st_size)
    head = encode_fields({**fields, "dockerfile": text}) + b"\n"
    if status is None:
        return Body(lambda: [head], size=len(head))
    return Body(lambda: itertools.chain([head], tar()), from_disk=True)


async def follow_build(
    transport: Transport,
    body: Body,
    on_step: Callable[[BuildStep], object] | None,
    on_output: Callable[[bytes], object] | None,
) -> ImageInfo:
    tell_step, tell_output = callback("on_step", on_step), callback("on_output", on_output)
    last_output = bytearray()

    def take_step(line: dict[str, Any]) -> None:
        last_output.clear()
        tell_step(record(BuildStep, line))

    def take_output(output: bytes) -> None:
        last_output.extend(output)
        del last_output[:-_SHOWN_OUTPUT_BYTES]
        tell_output(output)

    with raising_what_callbacks_did():
        try:
            return await follow(
                transport, "/v1/builds", body, lambda end: image_info(end["image"]), take_step, take_output
            )
        except DSecError as error:
            if error.code != "build_failed" or not last_output:
                raise
            message = f"{error.message}. Its last output:\n{last_output.decode(errors='replace')}"
            raise DSecError(error.code, message, error.fault) from None
