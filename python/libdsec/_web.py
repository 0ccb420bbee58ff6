"""HTTP requests to a server in a sandbox."""

import json
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import quote, urlencode

from multidict import CIMultiDict

from ._arguments import as_bytes, encode_fields, encode_json
from ._attempts import Attempts
from ._body import Body, as_view, data_body
from ._errors import Disconnected, DSecError, invalid_argument
from ._fragile import Fragile
from ._transport import Transport

Headers: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]
Params: TypeAlias = Mapping[str, object] | Iterable[tuple[str, object]]
Content: TypeAlias = str | bytes | bytearray | memoryview

MAX_RESPONSE = 64 << 20
_MAX_LINE = 16 << 20


@dataclass(frozen=True)
class Response:
    """What a server answered, whatever the status. Names in `headers` match in any case, and may repeat."""

    status: int
    reason: str
    headers: CIMultiDict[str]
    body: bytes = field(repr=False)

    @cached_property
    def text(self) -> str:
        """`body` in the charset that the server named, or else UTF-8, with bad bytes replaced."""
        header = Message()
        try:
            header["Content-Type"] = self.headers.get("Content-Type", "")
            return self.body.decode(header.get_content_charset("utf-8"), "replace")
        except (LookupError, ValueError):
            return self.body.decode(errors="replace")

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError) as error:
            message = f"the server's answer, with the status {self.status}, is not JSON: {error}"
            raise DSecError("bad_response", message, "sandbox") from None


class StreamedResponse:
    """A response whose body is iterated as it comes. Leaving its `async with` block hangs up.

    So does cancelling a read, after which reading raises.
    """

    status: int
    reason: str
    headers: CIMultiDict[str]

    def __init__(self, transport: Transport, target: str, request: Body) -> None:
        self._pieces = Fragile(self._exchange(transport, target, request))

    def __aiter__(self) -> Fragile[bytes]:
        return self._pieces

    def lines(self) -> Fragile[str]:
        """The body as lines of UTF-8 without their ends, each of at most 16 MiB."""
        return Fragile(self._lines())

    async def _lines(self) -> AsyncGenerator[str, None]:
        line = bytearray()
        after_return = False
        encoding = "utf-8-sig"
        async for piece in self._pieces:
            for part in piece.removeprefix(b"\n" if after_return else b"").splitlines(keepends=True):
                line += part
                if len(line) > _MAX_LINE:
                    await self.close()
                    raise _too_large(f"a line of the server's answer is longer than {_MAX_LINE} bytes")
                if part.endswith((b"\n", b"\r")):
                    yield line.rstrip(b"\r\n").decode(encoding, "replace")
                    line, encoding = bytearray(), "utf-8"
            after_return = piece.endswith(b"\r")
        if line:
            yield line.decode(encoding, "replace")

    async def close(self) -> None:
        await self._pieces.aclose()

    async def __aenter__(self) -> "StreamedResponse":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _exchange(
        self, transport: Transport, target: str, request: Body
    ) -> AsyncGenerator[bytes, None]:
        """Its first piece is empty, and says that the head has come."""
        attempts = Attempts(transport)
        while True:
            try:
                async with transport.stream("POST", target, request) as frames:
                    self.status, self.reason, self.headers = await frames.preface(
                        lambda head: (
                            head["status"],
                            head["reason"],
                            CIMultiDict(map(tuple, head["headers"])),
                        )
                    )
                    yield b""
                    while pieces := await frames.read():
                        yield b"".join(piece for _, piece in pieces)
                return
            except Disconnected as lost:
                await attempts.wait(lost)


async def begin(transport: Transport, target: str, request: Body) -> StreamedResponse:
    response = StreamedResponse(transport, target, request)
    await anext(aiter(response))
    return response


async def read_whole(response: StreamedResponse, max_size: int | None) -> Response:
    body = bytearray()
    async with aclosing(aiter(response)) as pieces:
        async for piece in pieces:
            body += piece
            if max_size is not None and len(body) > max_size:
                raise _too_large(f"the server's answer is longer than max_size, {max_size} bytes")
    return Response(response.status, response.reason, response.headers, bytes(body))


def port_request(
    method: str,
    path: str,
    headers: Headers | None,
    params: Params | None,
    body: Content | None,
    json: object,
    timeout: float | None,
) -> Body:
    fields = pairs_of("headers", headers)
    if json is not None:
        if body is not None:
            raise invalid_argument("give body or json, not both")
        body = encode_json("json", json)
        if not any(str(name).lower() == "content-type" for name, _ in fields):
            fields.append(("Content-Type", "application/json"))
    if not isinstance(body, Content | None):
        raise invalid_argument(f"body must be text or bytes, not {type(body).__name__}")
    content = as_view("body", b"" if body is None else body)
    head = {"method": method, "path": request_target(path, params), "headers": fields, "timeout": timeout}
    request = data_body("body", content, head=encode_fields(head | {"body_size": len(content)}) + b"\n")
    request.spent_when = "begun"
    return request


def request_target(path: str, params: Params | None) -> str:
    """Escapes what a request line can't hold, and leaves escapes as they are."""
    target = quote(as_bytes("path", path), safe="%/?:@!$&'()*+,;=[]")
    if not target.startswith("/"):
        raise invalid_argument(f"path must begin with '/', unlike {path!r}")
    given = [(name, value) for name, value in pairs_of("params", params) if value is not None]
    try:
        query = urlencode(given, doseq=True, quote_via=quote)
    except UnicodeError as error:
        raise invalid_argument(f"params: {error}") from None
    return target + ("&" if "?" in target else "?") + query if query else target


def pairs_of(name: str, value: Params | None) -> list[tuple[str, Any]]:
    items = value.items() if isinstance(value, Mapping) else () if value is None else value
    if isinstance(items, Iterable):
        pairs = list(items)
        if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            return [(key, item) for key, item in pairs]
    raise invalid_argument(f"{name} must be a mapping, or pairs of a name and a value")


def _too_large(message: str) -> DSecError:
    return DSecError("limit_exceeded", message, "sandbox")
