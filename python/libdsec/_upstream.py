"""A model server that a trainer passes its calls on to."""

import fnmatch
import json
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from urllib.parse import unquote

import aiohttp
from yarl import URL

from ._arguments import encode_json
from ._errors import invalid_argument
from ._model_calls import ModelReply, ModelRequest

# The first is undone here, and the second could be a login.
_KEPT_BACK = {"content-encoding", "set-cookie"}

_logger = logging.getLogger("libdsec")


class Unreachable(Exception):
    """The server may only be starting, so the call is worth offering again."""


@dataclass(frozen=True, slots=True)
class ModelServer:
    """`url` is what comes before a request's path, and so has no /v1. `headers` may hold the real key.

    `extra_body` lies over each JSON request, as to ask for log-probabilities. With `paths`, which may have
    wildcards, any other gets a 404: an agent should not reach the routes that load weights.
    """

    url: str
    _: KW_ONLY
    headers: Mapping[str, str] | None = None
    extra_body: Mapping[str, object] | None = None
    paths: Sequence[str] | None = None

    def __post_init__(self) -> None:
        url = URL(self.url) if isinstance(self.url, str) else URL()
        if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment:
            raise invalid_argument(f"a model server's URL is like http://HOST:PORT, unlike {self.url!r}")
        if url.path.rstrip("/").endswith("/v1"):
            raise invalid_argument(f"leave /v1 out of {self.url!r}: the agents' requests have it")
        encode_json("extra_body", self.extra_body)
        if isinstance(self.paths, str):
            raise invalid_argument("paths must be a list")

    def allows(self, target: str) -> bool:
        path = unquote(target.partition("?")[0])
        if ".." in path.replace("\\", "/").split("/"):
            return False
        return self.paths is None or any(fnmatch.fnmatchcase(path, each) for each in self.paths)


class Upstream:
    """Answers as the server does."""

    def __init__(self, server: ModelServer) -> None:
        self._server = server
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def close(self) -> None:
        await self._session.close()

    async def answer(self, request: ModelRequest) -> ModelReply:
        server = self._server
        if not server.allows(request.path):
            _logger.warning(
                "the rollout %r asked for %r, which is not in paths", request.rollout, request.path[:200]
            )
            return ModelReply(
                json={"error": {"message": "the trainer does not pass this path on"}}, status=404
            )
        headers = request.headers.copy()
        headers.update(server.headers or {})
        url = URL(server.url.rstrip("/") + request.path, encoded=True)
        try:
            response = await self._session.request(
                request.method,
                url,
                headers=headers,
                data=self._body_for(request) or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"the model server at {url.origin()} failed: {error}") from error
        kept = [(name, value) for name, value in response.headers.items() if name.lower() not in _KEPT_BACK]
        is_whole = response.content.is_eof()
        body = response.content.read_nowait() if is_whole else _pieces(response)
        return ModelReply(body, status=response.status, headers=kept)

    def _body_for(self, request: ModelRequest) -> bytes:
        if not self._server.extra_body:
            return request.body
        try:
            return json.dumps(request.json() | dict(self._server.extra_body)).encode()
        except (ValueError, RecursionError, TypeError):  # What is wrong with it is for the server to say.
            return request.body


async def _pieces(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    try:
        async with response:
            async for piece in response.content.iter_any():
                yield piece
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(f"the model server at {response.url.origin()} broke off: {error}") from error
