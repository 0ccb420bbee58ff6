"""Has a node fetch images from their registries."""

import asyncio
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TypeAlias

from ._arguments import encode_fields
from ._body import json_body
from ._errors import DSecError, invalid_argument, unavailable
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


class _CallbackFailed(Exception):
    """Carries a caller's exception past the code that would take it for the connection's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Puller:
    def __init__(
        self,
        transport: Transport,
        platform: str | None,
        credentials: Logins | None,
        on_progress: OnProgress | None,
        force: bool,
    ) -> None:
        logins = {} if credentials is None else credentials
        if not isinstance(logins, Mapping) or not all(
            isinstance(login, RegistryCredentials) for login in logins.values()
        ):
            raise invalid_argument("credentials must map each registry's host to a RegistryCredentials")
        if on_progress is not None and (
            not callable(on_progress) or inspect.iscoroutinefunction(on_progress)
        ):
            raise invalid_argument("on_progress must be a plain function")
        self._transport = transport
        self._on_progress = on_progress
        self._fields = {
            "platform": platform,
            "force": force,
            "credentials": {host: asdict(login) for host, login in logins.items()},
        }

    async def pull(self, name: str) -> ImageInfo:
        try:
            return await self._pull(name)
        except _CallbackFailed as failure:
            raise failure.error from failure.error.__cause__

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
            await asyncio.gather(*workers)
        except _CallbackFailed as failure:
            raise failure.error from failure.error.__cause__
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        return {name: outcomes[name] for name in wanted}

    async def _pull(self, name: str) -> ImageInfo:
        body = json_body(encode_fields({"image": name} | self._fields))

        async def attempt() -> ImageInfo:
            async with self._transport.stream("POST", "/v1/pulls", body) as frames:
                unfinished = b""
                try:
                    while pieces := await frames.read():
                        *lines, unfinished = b"".join([unfinished, *(data for _, data in pieces)]).split(
                            b"\n"
                        )
                        for line in lines:
                            self._tell(record(PullProgress, json.loads(line), name=name))
                    return image_info((frames.end or {})["image"])
                except (ValueError, KeyError, TypeError):
                    raise unavailable("the node's answer is damaged: it holds the wrong JSON") from None

        return await self._transport.repeat(attempt, resumes=True)

    def _tell(self, progress: PullProgress) -> None:
        try:
            if self._on_progress is not None:
                self._on_progress(progress)
        except Exception as error:
            raise _CallbackFailed(error) from None
