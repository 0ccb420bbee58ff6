"""A node's images."""

import asyncio
import builtins
import functools
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence

from ._archives import save_archive
from ._arguments import AnyPath, encode_fields, local_path, query, segment
from ._body import Body, json_body
from ._builds import build_request, follow_build
from ._errors import DSecError, invalid_argument
from ._pack import file_pieces, inspect_source, tar_pieces
from ._progress import follow
from ._project_records import Share
from ._projects import project_target
from ._pulls import Logins, OnProgress, Puller, login_fields
from ._records import BuildStep, CacheInfo, Check, Collected, ImageInfo, check, image_info, record
from ._transport import Transport


def _stack(image: str, workspace: str | None, toolkits: Sequence[str] | None) -> dict[str, object]:
    return {"image": image, "workspace": workspace, "toolkits": toolkits}


class Images:
    """`client.images`. A reference is NAME[:TAG] or a digest, after PROJECT:: if it is another project's."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def import_(
        self,
        source: AnyPath,
        name: str,
        *,
        at: str | None = None,
        owner: str | None = None,
        disk: bool = False,
    ) -> ImageInfo:
        """Makes an image from a local directory, tar, `docker save` archive or OCI layout.

        A directory's or tar's root appears at the path `at`, or at "/". `owner`, as "UID" or "UID:GID",
        replaces the owner of its every file. With `disk`, the source is a full VM's disk, as qcow2 or raw.
        """
        path = local_path("source", source)
        status = await asyncio.to_thread(inspect_source, path)
        if stat.S_ISDIR(status.st_mode):
            if disk:
                raise invalid_argument("source is a directory, and a disk is one file")
            tar = Body(functools.partial(tar_pieces, path, xattrs=True))
        else:
            tar = Body(functools.partial(file_pieces, path, status.st_size), size=status.st_size)
        tar.from_disk, tar.content_type, tar.spent_when = True, "application/x-tar", "sent"
        parameters = query(("name", name), ("at", at), ("owner", owner), ("disk", "true" if disk else None))
        return await self._transport.call("POST", f"/v1/images{parameters}", image_info, tar)

    async def pull(
        self,
        name: str,
        *,
        platform: str | None = None,
        credentials: Logins | None = None,
        on_progress: OnProgress | None = None,
        force: bool = False,
    ) -> ImageInfo:
        """Fetches an image from its registry, unless the node has just that one.

        `credentials` are by the registry's HOST[:PORT]. Where there are none, the node uses its own.
        `force` fetches and stores every layer again, which repairs a shared store.
        """
        return await Puller(self._transport, platform, credentials, on_progress, force).pull(name)

    async def pull_many(
        self,
        names: Iterable[str],
        *,
        jobs: int = 4,
        platform: str | None = None,
        credentials: Logins | None = None,
        on_progress: OnProgress | None = None,
        force: bool = False,
    ) -> dict[str, ImageInfo | DSecError]:
        """Pulls `jobs` at a time and goes on past failures. Gives each name its image, or its error."""
        puller = Puller(self._transport, platform, credentials, on_progress, force)
        return await puller.pull_many(names, jobs)

    async def build(
        self,
        context: AnyPath | None,
        name: str,
        *,
        dockerfile: AnyPath | None = None,
        dockerfile_text: str | None = None,
        target: str | None = None,
        build_args: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        network_rules: Mapping[str, bool] | None = None,
        cache: bool = True,
        pull: bool = False,
        credentials: Logins | None = None,
        memory_limit_mb: int | None = None,
        cpu_cores_limit: float | None = None,
        disk_limit_mb: int | None = None,
        qos: str | None = None,
        job: str | None = None,
        step_timeout: float | None = None,
        on_step: Callable[[BuildStep], object] | None = None,
        on_output: Callable[[bytes], object] | None = None,
    ) -> ImageInfo:
        """Runs a Dockerfile over a local directory or tar. That is the directory's own, unless one is given.

        The limits and `network_rules` are those of each RUN. One that fails raises `build_failed`, whose
        message ends with its last output.
        """
        fields = {
            "names": [name],
            "target": target,
            "build_args": build_args,
            "labels": labels,
            "secrets": secrets,
            "network_rules": network_rules,
            "cache": cache,
            "pull": pull,
            "credentials": login_fields(credentials),
            "memory_limit_mb": memory_limit_mb,
            "cpu_cores_limit": cpu_cores_limit,
            "disk_limit_mb": disk_limit_mb,
            "qos": qos,
            "job": job,
            "step_timeout": step_timeout,
        }
        body = await asyncio.to_thread(build_request, context, dockerfile, dockerfile_text, fields)
        return await follow_build(self._transport, body, on_step, on_output)

    async def check(
        self,
        image: str,
        *,
        workspace: str | None = None,
        toolkits: Sequence[str] | None = None,
        projects: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
    ) -> Check:
        """Looks for what would give a task's answer away, or slow the platform.

        `projects` are the paths of the task's code: by default every git checkout, and the WORKDIR.
        """
        fields = _stack(image, workspace, toolkits) | {"projects": projects, "ignore": ignore}
        return await self._transport.call("POST", "/v1/checks", check, json_body(encode_fields(fields)))

    async def export(
        self,
        image: str,
        path: AnyPath,
        *,
        workspace: str | None = None,
        toolkits: Sequence[str] | None = None,
        name: str | None = None,
    ) -> None:
        """Writes an OCI archive, which `docker load` takes too, with all the images as one called `name`."""
        body = json_body(encode_fields(_stack(image, workspace, toolkits) | {"name": name}))
        await save_archive(self._transport, body, local_path("path", path))

    async def push(
        self,
        image: str,
        destination: str,
        *,
        workspace: str | None = None,
        toolkits: Sequence[str] | None = None,
        credentials: Logins | None = None,
    ) -> str:
        """Pushes to REGISTRY/NAME[:TAG], and gives the digest that the registry knows it by."""
        fields = {"destination": destination, "credentials": login_fields(credentials)}
        body = json_body(encode_fields(_stack(image, workspace, toolkits) | fields))
        return await follow(self._transport, "/v1/pushes", body, lambda end: str(end["digest"]))

    async def gc(self, *, dry_run: bool = False) -> Collected:
        """Removes the layers that no image or sandbox uses, in the shared store too, and builds' caches."""
        target = f"/v1/gc{query(('dry_run', 'true' if dry_run else None))}"
        return await self._transport.call("POST", target, lambda reply: record(Collected, reply))

    async def cache(self) -> CacheInfo:
        """The counters of the node's cache, all 0 without a shared store."""
        return await self._transport.call("GET", "/v1/cache", lambda reply: record(CacheInfo, reply))

    async def list(self) -> builtins.list[ImageInfo]:
        """Those of its project, those under that, and those that are shared with it."""
        return await self._transport.call(
            "GET", "/v1/images", lambda reply: [image_info(image) for image in reply["images"]]
        )

    async def inspect(self, reference: str) -> ImageInfo:
        return await self._transport.call("GET", f"/v1/images/{segment('reference', reference)}", image_info)

    async def remove(self, reference: str) -> ImageInfo:
        """Removes the name. Sandboxes that use the image go on."""
        target = f"/v1/images/{segment('reference', reference)}"
        return await self._transport.call(
            "DELETE", target, image_info, Body(tuple, size=0, spent_when="begun")
        )

    async def share(self, image: str, to: str) -> Share:
        """Lets that project, and those under it, read whatever has this name. "*" is every image."""
        body = json_body(encode_fields({"image": image, "to": to}))
        return await self._transport.call("POST", "/v1/shares", lambda reply: record(Share, reply), body)

    async def unshare(self, image: str, to: str) -> None:
        """Sandboxes that use the image go on."""
        body = json_body(encode_fields({"image": image, "to": to}), spent_when="begun")
        await self._transport.send("POST", "/v1/shares/withdraw", body)

    async def shares(self, path: str | None = None) -> builtins.list[Share]:
        """What a project, and those under it, share with others."""
        target = project_target(path, "/shares")
        return await self._transport.call(
            "GET", target, lambda reply: [record(Share, s) for s in reply["shares"]]
        )
