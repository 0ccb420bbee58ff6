"""usage: swe_rex_deployment.py IMAGE FILE. Uses a Docker deployment, and writes what it saw as JSON."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from swerex.deployment.docker import DockerDeployment
from swerex.exceptions import CommandTimeoutError
from swerex.runtime.abstract import (
    BashAction,
    BashInterruptAction,
    Command,
    CreateBashSessionRequest,
    ReadFileRequest,
    WriteFileRequest,
)


async def use(runtime):
    async def in_session(command, **options):
        return (await runtime.run_in_session(BashAction(command=command, **options))).output.strip()

    result = await runtime.execute(Command(command="echo out; echo err >&2; exit 3", shell=True))
    seen = {"command": [result.stdout, result.stderr, result.exit_code]}

    await runtime.create_session(CreateBashSessionRequest(startup_timeout=30))
    await in_session("cd /usr && word=kept")
    seen["session"] = await in_session("echo $PWD $word")
    with suppress(CommandTimeoutError):
        await in_session("sleep 9999", timeout=1)
    await runtime.run_in_session(BashInterruptAction(timeout=10))
    seen["after an interrupt"] = await in_session("echo $word")

    text = os.urandom(2 << 20).hex()
    await runtime.write_file(WriteFileRequest(path="/tmp/large", content=text))
    read = await runtime.read_file(ReadFileRequest(path="/tmp/large"))
    return seen | {"large file is intact": read.content == text}


async def main(image, output):
    deployment = DockerDeployment(image=image)
    await deployment.start()
    try:
        Path(output).write_text(json.dumps(await use(deployment.runtime)))
    finally:
        await deployment.stop()


asyncio.run(main(*sys.argv[1:]))
