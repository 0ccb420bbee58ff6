"""A trainer that may be killed at any moment: scripted_trainer.py JOB DIRECTORY.

It runs 50 rollouts of three kinds. Each step adds a line to a file, and tells the model what that holds.
"""

import asyncio
import hashlib
import json
import os
import sys
from pathlib import Path

from libdsec import DSecClient, DSecRolloutArgs, ModelReply
from rolling import in_shell, python, small, with_python

STEPS = 6
STEP = "echo {} >> steps; sleep 0.1; cat steps"

IN_SANDBOX = f"""
    seen=$NAME
    for _ in $(seq {STEPS}); do word=$(ask "$NAME $seen") || exit 1; seen=$({STEP.format("$word")}); done
"""

IN_WORKER = f"""
    import os, urllib.request
    from libdsec import DSecSyncClient
    with DSecSyncClient() as client, client.rollout() as rollout:
        seen = rollout.name
        for _ in range({STEPS}):
            prompt = (rollout.name + seen).encode()
            word = urllib.request.urlopen(os.environ["DSEC_MODEL_URL"] + "/next", prompt).read()
            rollout.sandbox.write_file("word", word)
            seen = rollout.sandbox.run_shell({STEP.format("$(cat word)")!r}).stdout
        rollout.report(1, info=rollout.sandbox.verify("cat steps").stdout)
"""

ROLLOUTS = [
    *(in_shell(f"ready-{n}", IN_SANDBOX, env={"NAME": f"r{n}"}, verify="cat steps") for n in range(44)),
    *(
        DSecRolloutArgs(
            f"worker-{n}", small(), python(IN_WORKER), worker=with_python(["model-clients", "sdk"])
        )
        for n in range(6)
    ),
]
LOOPS = [f"loop-{n}" for n in range(10)]


async def think(prompt):
    word = hashlib.sha256(prompt).hexdigest()[:8]
    await asyncio.sleep(int(word[0], 16) / 50)
    return word


async def model(request):
    word = await think(request.body)
    return ModelReply([word[:4], word[4:]] if word[1] < "8" else word)


def save(directory, name, **found):
    (directory / f".{name}").write_text(json.dumps(found))
    os.replace(directory / f".{name}", directory / name)


async def collect(job, directory):
    await job.submit(ROLLOUTS)
    async for result in job.results():
        steps = result.info or (result.verdict and result.verdict.stdout)
        ending = [result.status, result.reward, result.attempts, result.error and str(result.error)]
        save(directory, result.name, ending=ending, steps=steps, log=await job.trajectory(result))
        await job.acknowledge(result)


async def loop_here(client, job, directory, name):
    """It begins anew in each trainer, and the log answers the steps that have been taken."""
    sandbox = await client.run_container(small(job=job.name), key=f"{job.name}/{name}")
    seen = name
    for step in range(STEPS):
        word = await think((name + seen).encode())
        seen = (await sandbox.run_shell(STEP.format(word), key=f"step {step}")).stdout
    steps = (await sandbox.verify("cat steps", key="verify")).stdout
    save(directory, name, ending=["completed", 1, 1, None], steps=steps, log=await sandbox.log())


async def main(name, directory):
    async with DSecClient() as client:
        job = client.job(name)
        async with await job.attach(model, lease=1, policy_version=1):
            print("attached", flush=True)
            finished = directory / ".finished"  # A kill may also come after the job is stopped.
            if not finished.exists():
                await asyncio.gather(
                    collect(job, directory), *(loop_here(client, job, directory, each) for each in LOOPS)
                )
                finished.touch()
            await job.stop()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], Path(sys.argv[2])))
