"""Has a node fetch images from their registries."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

from ._arguments import encode_fields
from ._body import json_body
from ._errors import DSecError, invalid_argument
from ._progress import callback, follow, raising_what_callbacks_did
from ._records import ImageInfo, PullProgress, image_info, record
from ._transport import Transport

MAX_JOBS = 64


@dataclass(frozen=True, slots=True)
class RegistryCredentials:
    """A user name with its password or access token, or else an OAuth 2 refresh token."""

    username: str | None = None
    password: str | None = field(default=None, repr=False)
    identity_token: str | None = field(default=None, repr=False, kw_only=True)


Logins: TypeAlias = Mapping[str, RegistryCredentials]
OnProgress: TypeAlias = Callable[[PullProgress], object]


def login_fields(credentials: Logins | None) -> dict[str, dict[str, object]]:
    logins = {} if credentials is None else credentials
    if not isinstance(logins, Mapping) or not all(
        isinstance(login, RegistryCredentials) for login in logins.values()
    ):
        raise invalid_argument("credentials must map each registry's host to a RegistryCredentials")
    return {host: asdict(login) for host, login in logins.items()}


class Puller:
    def __init__(
        self,
        transport: Transport,
        platform: str | None,
        credentials: Logins | None,
        on_progress: OnProgress | None,
        force: bool,
    ) -> None:
        self._transport = transport
        self._on_progress = callback("on_progress", on_progress)
        self._fields = {"platform": platform, "force": force, "credentials": login_fields(credentials)}

    async def pull(self, name: str) -> ImageInfo:
        with raising_what_callbacks_did():
            return await self._pull(name)

    async def _pull(self, name: str) -> ImageInfo:
        def tell(line: dict[str, Any]) -> None:
            self._on_progress(record(PullProgress, line, name=name))

        body = json_body(encode_fields({"image": name} | self._fields))
        return await follow(self._transport, "/v1/pulls", body, lambda end: image_info(end["image"]), tell)

    async def pull_many(self, names: Iterable[str], jobs: int) -> dict[str, ImageInfo | DSecError]:
        wanted = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else None
        if wanted is None or not all(isinstance(name, str) for name in wanted):
            raise invalid_argument("names must be a list of strings")
        if not isinstance(jobs, int) or not 1 <= jobs <= MAX_JOBS:
            raise invalid_argument(f"jobs must be a number from 1 to {MAX_JOBS}, not {jobs!r}")
        outcomes: dict[str, ImageInfo | DSecError] = {}
        waiting = iter(dict.fromkeys(wanted))

        async def work() -> None:
            for name in waiting:
                try:
                    outcomes[name] = await self._pull(name)
                except DSecError as error:
                    outcomes[name] = error
                    if error.code == "unavailable":  # Each of the rest would wait for the node again.
                        outcomes.update(dict.fromkeys(waiting, error))

        workers = [asyncio.create_task(work()) for _ in range(jobs)]
        try:
            with raising_what_callbacks_did():
                await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        return {name: outcomes[name] for name in wanted}
