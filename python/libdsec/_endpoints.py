"""The endpoints that a client was given, and which of them it uses. Several are gateways of one cluster."""

import asyncio
import random
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeAlias

from ._arguments import AnyPath
from ._endpoint import CONNECT_SECONDS, Endpoint
from ._errors import Disconnected, disconnected, invalid_argument

Ask: TypeAlias = Callable[[Endpoint], Coroutine[Any, Any, Disconnected | None]]

_SHARED_CONNECT_SECONDS = 4.0  # Enough for two lost SYNs.
_HEAD_START_SECONDS = 0.25


class Endpoints:
    def __init__(
        self, given: str | Sequence[str], token: str | None, ca_file: AnyPath | None, project: str | None
    ) -> None:
        for name, value in (("token", token), ("project", project)):
            if value is not None and not (isinstance(value, str) and value.isascii() and value.isprintable()):
                raise invalid_argument(f"the {name} must be one line of ASCII text")
        self.headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        self.headers |= {} if project is None else {"Dsec-Project": project}
        addresses = _addresses_in(given)
        self.are_several = len(addresses) > 1
        self.address = ",".join(addresses) if self.are_several else addresses[0]
        self._all = [Endpoint(each, ca_file, self.address) for each in addresses]
        if self.are_several and any(each.is_unix for each in self._all):
            raise invalid_argument(f"several endpoints must all be http or https, unlike {self.address!r}")
        # Trainers seed the shared generator alike, and would all take the same gateway and the same next one.
        random.SystemRandom().shuffle(self._all)
        self.current = self._all[0]
        self.is_unix = self.current.is_unix
        self.is_workers = self.address == "http://api.dsec.internal"
        self.connect_seconds = _SHARED_CONNECT_SECONDS if self.are_several else CONNECT_SECONDS

    def __len__(self) -> int:
        return len(self._all)

    def leave(self, failed: Endpoint) -> None:
        """However many calls fail there, the client moves on by one."""
        if self.current is failed:
            self.current = self._all[(self._all.index(failed) + 1) % len(self._all)]

    async def find(self, ask: Ask, but: Endpoint | None = None) -> Disconnected | None:
        """Goes to the first that answers, or says why none did. A silent one doesn't hold the others up."""
        start = self._all.index(self.current)
        unasked = [each for each in self._all[start:] + self._all[:start] if each is not but]
        asked: dict[asyncio.Task[Disconnected | None], Endpoint] = {}
        failures: list[Disconnected] = []
        try:
            while unasked or asked:
                if unasked:
                    endpoint = unasked.pop(0)
                    asked[asyncio.create_task(ask(endpoint))] = endpoint
                patience = _HEAD_START_SECONDS if unasked else None
                done, _ = await asyncio.wait(asked, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    endpoint = asked.pop(task)
                    if (failure := task.result()) is None:
                        self.current = endpoint
                        return None
                    failures.append(failure)
        finally:
            for task in asked:
                task.cancel()
            if asked:
                await asyncio.wait(asked)
        last = failures[-1]
        return disconnected(last.message, last.errno, connected=any(each.connected for each in failures))


def _addresses_in(given: str | Sequence[str]) -> list[str]:
    if isinstance(given, str):
        if given.lower().startswith("unix://") or "," not in given:  # A path may hold a comma.
            return [given]
        given = [part.strip() for part in given.split(",") if part.strip()] or [given]
    if not isinstance(given, Sequence) or not all(isinstance(each, str) for each in given):
        return [given]  # type: ignore[list-item]  # `Endpoint` takes a `yarl.URL`, and refuses the rest.
    return list(dict.fromkeys(given))
