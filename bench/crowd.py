"""Fills a node with projects and tokens, so that the measures run as one tenant among many."""

import asyncio

from libdsec import DSecClient

_TEAMS_IN_A_LAB = 100


async def join(admin: DSecClient, projects: int) -> DSecClient:
    """Gives the client of a principal three projects deep, whose every step up has a quota to check."""
    turns = asyncio.Semaphore(16)

    async def add(number: int) -> None:
        async with turns:
            path = f"lab-{number // _TEAMS_IN_A_LAB}/team-{number}"
            await admin.projects.create(path, max_sandboxes=100)
            await admin.projects.create_token(path)

    await asyncio.gather(*map(add, range(projects)))
    quota = {"max_sandboxes": 10_000, "max_memory_mb": 1 << 30}
    await admin.images.share("*", (await admin.projects.create("bench", **quota)).path)
    client = DSecClient(admin.endpoint, token=(await admin.projects.create_token("bench")).secret)
    for path in ("bench/team", "bench/team/agent"):
        async with client as giver:
            await giver.projects.create(path, **quota)
            await giver.projects.create_principal(path, "ann", **quota)
            await giver.projects.grant(path, "ann", ["*"])
            token = await giver.projects.create_token(path, principal="ann")
        client = DSecClient(admin.endpoint, token=token.secret)
    return client
