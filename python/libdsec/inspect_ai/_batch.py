"""What the samples of one evaluation share, and what is left to stop at its end."""

import asyncio
import getpass
import socket
import sys
from collections.abc import Mapping

from .._client import DSecClient
from .._errors import invalid_argument
from ..compose import Deployment, ImageCache, Service, prepare_images

_HARNESS = {"harness": "inspect"}


def _own_labels() -> dict[str, str]:
    """Others may be evaluating in the same project, and a cleanup must spare them."""
    return _HARNESS | {"started_by": f"{getpass.getuser()}@{socket.gethostname()}"}


class Batch:
    def __init__(self) -> None:
        self._client = DSecClient()
        self._images: ImageCache = {}
        self._deployments: set[Deployment] = set()

    async def prepare(self, services: Mapping[str, Service]) -> None:
        await self._client.whoami()  # A wrong endpoint or token should fail the task, and not each sample.
        await prepare_images(self._client, services, self._images)

    async def start(self, task_name: str, services: Mapping[str, Service]) -> Deployment:
        deployment = Deployment(self._client, services, f"inspect-{task_name}", labels=_own_labels())
        self._deployments.add(deployment)
        return await deployment.start(cache=self._images)

    async def stop(self, deployment: Deployment) -> None:
        await deployment.stop()
        self._deployments.discard(deployment)

    async def close(self, cleanup: bool) -> None:
        deployments = sorted(self._deployments, key=lambda deployment: deployment.job)
        endings = (each.stop() if cleanup else each.detach() for each in deployments)
        async with self._client:
            failures = await asyncio.gather(*endings, return_exceptions=True)
        for deployment, failure in zip(deployments, failures, strict=True):
            if failure or (not cleanup and deployment.sandboxes):
                sandboxes = ", ".join(f"{name} is {each.id}" for name, each in deployment.sandboxes.items())
                cause = f", after this failure: {failure}" if failure else ""
                print(f"Left running{cause}: {sandboxes}", file=sys.stderr)
                print(f"  inspect sandbox cleanup dsec {deployment.job}", file=sys.stderr)


async def stop_leftovers(id: str | None) -> None:
    """`id` is a sample's job, or one of its sandboxes."""
    async with DSecClient() as client:
        found = await client.list(labels=_HARNESS if id else _own_labels())
        jobs = {info.job for info in found if info.job and id in (None, info.job, info.id)}
        if id and not jobs:
            raise invalid_argument(f"no sample of Inspect's is running as {id!r}")
        for job in sorted(jobs):
            await client.job(job).stop()
            print(f"Stopped {job}")
