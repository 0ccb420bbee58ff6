"""A beam search over a sandbox's disk: `fork` tries each move, and `pack_diff` saves the best as an image.

Run it with a node, and any image that has a shell: python -m examples.tree_search IMAGE

The task is a toy, to reach a number. Put your model's proposals in place of MOVES, and your tests in `score`.
"""

import asyncio
import sys

from libdsec import DSecClient, DSecContainerRunArgs, DSecError, Sandbox

GOAL = 80
MOVES = [f"echo $(($(cat /state) {step})) >/state" for step in ("+ 1", "- 1", "* 2", "* 3")]
BEAM = 3
MAX_DEPTH = 8
JOB = "tree-search"


async def score(sandbox: Sandbox, move: str) -> float:
    try:
        await sandbox.run_shell(move, timeout=60)
        return -abs(GOAL - int(await sandbox.read_file("/state")))
    except DSecError as error:
        if error.fault != "sandbox":
            raise
        return float("-inf")


async def expand(parent: Sandbox) -> list[tuple[float, Sandbox]]:
    async with parent:  # Its forks don't need it.
        children = await parent.fork(len(MOVES))
    return list(zip(await asyncio.gather(*map(score, children, MOVES)), children, strict=True))


async def search(client: DSecClient, image: str) -> str:
    """The name of an image with the best state that was found."""
    root = await client.run_container(DSecContainerRunArgs(image, job=JOB))
    await root.write_file("/state", "1\n")
    beam = [root]
    for depth in range(1, MAX_DEPTH + 1):
        scored = [child for family in await asyncio.gather(*map(expand, beam)) for child in family]
        scored.sort(key=lambda child: -child[0])
        beam = [sandbox for _, sandbox in scored[:BEAM]]
        await asyncio.gather(*(sandbox.stop() for _, sandbox in scored[BEAM:]))
        # Unlike a fork, this outlasts the host, and starts on any node of a shared store.
        checkpoint = await beam[0].pack_diff("tree-search:best")
        print(f"depth {depth}: the best scores {scored[0][0]}, saved as {checkpoint}")
        if scored[0][0] == 0:
            break
    return checkpoint


async def main(image: str) -> None:
    async with DSecClient() as client:
        try:
            await search(client, image)
        finally:
            await client.job(JOB).stop()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m examples.tree_search IMAGE")
    asyncio.run(main(sys.argv[1]))
