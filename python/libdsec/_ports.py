"""The servers inside a sandbox."""

from collections.abc import Sequence

from yarl import URL

from . import _web, _websocket
from ._arguments import (
    check_port,
    check_seconds,
    check_size,
    query,
)
from ._body import Body
from ._errors import DSecError
from ._forward import Forward, listen
from ._transport import Transport
from ._tunnel import wait_for_server
from ._web import Content, Headers, Params, Response, StreamedResponse
from ._websocket import WebSocket


class Ports:
    """The calls of a `Sandbox` that reach a port on its loopback."""

    _transport: Transport
    _target: str

    async def wait_for_port(self, port: int, *, timeout: float | None = 60) -> None:
        """Returns once a server accepts a connection. After `timeout` seconds it raises `port_closed`."""
        check_seconds("timeout", timeout)
        await wait_for_server(self._transport, self._at_port(port, "tunnel"), timeout)

    async def request(
        self,
        port: int,
        method: str,
        path: str,
        *,
        headers: Headers | None = None,
        params: Params | None = None,
        body: Content | None = None,
        json: object = None,
        timeout: float | None = None,
        max_size: int | None = _web.MAX_RESPONSE,
        key: str | None = None,
    ) -> Response:
        """Makes one HTTP request to a server on the sandbox's loopback, and follows no redirect.

        The server may take `timeout` seconds in all, and send a body of `max_size` bytes.
        """
        check_size("max_size", max_size)
        request = _web.port_request(method, path, headers, params, body, json, timeout)
        return await _web.read_whole(await self._begin_request(port, request, key), max_size)

    async def request_stream(
        self,
        port: int,
        method: str,
        path: str,
        *,
        headers: Headers | None = None,
        params: Params | None = None,
        body: Content | None = None,
        json: object = None,
        timeout: float | None = None,
    ) -> StreamedResponse:
        """`request` that returns once the headers have come, as server-sent events need."""
        request = _web.port_request(method, path, headers, params, body, json, timeout)
        return await self._begin_request(port, request, None)

    async def forward(self, port: int, local_port: int = 0, *, host: str = "127.0.0.1") -> Forward:
        """Listens on this machine, by default on a free port, and relays each connection to `port` inside."""
        target = self._at_port(port, "tunnel")
        check_port("local_port", local_port, lowest=0)
        await self._transport.repeat(self._check_alive)
        return Forward(self._transport, target, await listen(host, local_port))

    async def websocket(
        self,
        port: int,
        path: str = "/",
        *,
        headers: Headers | None = None,
        params: Params | None = None,
        protocols: Sequence[str] = (),
        timeout: float | None = None,
    ) -> WebSocket:
        """Opens a WebSocket to a server on the sandbox's loopback, which has `timeout` seconds to accept."""
        check_seconds("timeout", timeout)
        target = self._at_port(port, "tunnel")
        url = URL(f"http://localhost:{port}{_web.request_target(path, params)}", encoded=True)
        fields = _web.pairs_of("headers", headers)
        offered = [protocols] if isinstance(protocols, str) else protocols
        return await _websocket.connect(
            self._transport, self._target, target, url, fields, offered, timeout, self._check_server
        )

    async def _begin_request(self, port: int, request: Body, key: str | None) -> StreamedResponse:
        if key is not None:
            request.spent_when = "never"
        return await _web.begin(
            self._transport, self._at_port(port, "request") + query(("key", key)), request
        )

    async def _check_alive(self) -> None:
        """One attempt. Unlike `info`, it fails with the error of the sandbox's end."""
        root = query(("path", "/"), ("user", "0:0"))
        try:
            await self._transport.call_once("GET", f"{self._target}/stat{root}", dict)
        except DSecError as error:
            if error.code != "unsupported":  # A VM with no agent.
                raise

    async def _check_server(self) -> None:
        """One attempt. It fails with whatever else than the code inside may have broken a server there."""
        if await self._transport.call_once("GET", self._target, lambda info: info["state"]) == "paused":
            return  # The next would resume it.
        await self._check_alive()
        try:
            await self._transport.call_once("GET", f"{self._target}/reads", dict)
        except DSecError as error:
            if error.code != "route_not_found":  # An older node has all its layers.
                raise

    def _at_port(self, port: int, route: str) -> str:
        check_port("port", port)
        return f"{self._target}/ports/{port:d}/{route}"
