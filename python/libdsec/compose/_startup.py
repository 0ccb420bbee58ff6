"""Starts services' main commands in the order that `depends_on` asks for."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from .._errors import DSecError
from .._records import Result
from .._sandbox import Sandbox
from ._health import healthcheck_of
from ._images import Stack
from ._main import last_run, main_argv, spawn_main
from ._service import Service
from ._together import cancel, together

_SHOWN_CHARACTERS = 4096
_log = logging.getLogger(__package__)


def _failed(name: str, what: str) -> DSecError:
    return DSecError("service_failed", f"the service {name} {what}".rstrip(), "request")


def _ended(name: str, result: Result) -> DSecError:
    output = result.stdout[-_SHOWN_CHARACTERS:] + result.stderr[-_SHOWN_CHARACTERS:]
    return _failed(name, f"ended ({result.outcome}, code {result.exit_code}). Its last output:\n{output}")


class Startup:
    """`restarters` gets a task for each service with a restart policy, which the caller must cancel."""

    def __init__(
        self,
        services: Mapping[str, Service],
        sandboxes: Mapping[str, Sandbox],
        stacks: Mapping[str, Stack],
        restarters: dict[str, asyncio.Task[Result]],
    ) -> None:
        self._services = services
        self._sandboxes = sandboxes
        self._stacks = stacks
        self._restarters = restarters
        self._checks = {
            name: healthcheck_of(stacks[name].base, service.healthcheck) for name, service in services.items()
        }
        self._awaited = {pair for service in services.values() for pair in service.depends_on.items()}
        self._reached = {pair: asyncio.Event() for pair in self._awaited}
        self._runs: dict[str, asyncio.Task[Result]] = {}

    async def run(self) -> None:
        """Returns when every service has started, and is healthy if it has a check."""
        for name, condition in self._awaited:
            if condition == "service_healthy" and not self._checks[name]:
                raise _failed(name, "has no healthcheck, and another waits for it to be healthy")
        try:
            await together(map(self._start, self._services.values()))
            for name, run in self._runs.items():
                if run.done() and run.result().exit_code:
                    raise _ended(name, run.result())
        finally:
            await cancel([run for name, run in self._runs.items() if name not in self._restarters])

    async def _start(self, service: Service) -> None:
        name = service.name
        for pair in service.depends_on.items():
            await self._reached[pair].wait()
        await self._spawn(service)
        self._announce(name, "service_started")
        is_one_off = (name, "service_completed_successfully") in self._awaited
        if not is_one_off or (name, "service_healthy") in self._awaited:
            await self._await_health(name)
            self._announce(name, "service_healthy")
        if is_one_off:
            if name in self._runs and (result := await self._runs[name]).exit_code:
                raise _ended(name, result)
            self._announce(name, "service_completed_successfully")

    def _announce(self, name: str, condition: str) -> None:
        if event := self._reached.get((name, condition)):
            event.set()

    async def _spawn(self, service: Service) -> None:
        name, sandbox = service.name, self._sandboxes[service.name]
        if not (argv := main_argv(service, self._stacks[name].base.defaults)):
            return
        try:
            process = await spawn_main(sandbox, service, argv)
        except DSecError as error:
            if error.fault == "platform":
                raise
            raise _failed(name, f"did not start: {error.message}") from error
        self._runs[name] = asyncio.create_task(last_run(sandbox, service, argv, process), name=name)
        if service.restart:
            self._restarters[name] = self._runs[name]
            self._runs[name].add_done_callback(_report_failure)

    async def _await_health(self, name: str) -> None:
        if not (check := self._checks[name]):
            return
        verdict = asyncio.create_task(check.first_verdict(self._sandboxes[name]))
        run = self._runs.get(name)
        rivals: list[asyncio.Task[Any]] = [verdict, run] if run else [verdict]
        try:
            await asyncio.wait(rivals, return_when=asyncio.FIRST_COMPLETED)
            if run and not verdict.done():
                raise _ended(name, run.result())
            if (complaint := verdict.result()) is not None:
                raise _failed(name, f"is unhealthy. Its last check: {complaint}")
        finally:
            await cancel([verdict])


def _report_failure(restarter: asyncio.Task[Result]) -> None:
    if not restarter.cancelled() and (error := restarter.exception()):
        _log.warning("the service %s won't be restarted again: %s", restarter.get_name(), error)
