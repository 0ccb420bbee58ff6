"""Starting commands exactly once: each has a name, by which a repeated request joins it."""

import io
from typing import Any

from ._arguments import encode_fields, new_name
from ._attempts import Attempts
from ._body import Body, Data, data_body, json_body
from ._errors import Disconnected, DSecError, unavailable
from ._frames import DATA, STDERR
from ._link import Undo
from ._records import Result, record
from ._transport import Transport

MAX_OUTPUT = 16 << 20


async def run_command(transport: Transport, sandbox: str, stdin: Data | None, **command: object) -> Result:
    """Waits for the command's end. `sandbox` is the path of its routes."""
    if command.get("key") is not None:
        return await _run_keyed(transport, sandbox, stdin, command)
    id = new_name()
    final = transport.hang_up_is_final
    command.update(id=id, patience=transport.patience, on_hangup=None if final else "wait")
    body = data_body("stdin", b"" if stdin is None else stdin, head=encode_fields(command) + b"\n")
    stdout, stderr = io.BytesIO(), io.BytesIO()
    output = {DATA: stdout, STDERR: stderr}
    kill = Undo("DELETE", f"{sandbox}/processes/{id}")
    resume = ""
    try:
        async with Attempts(transport, body, resumes=True, undo=kill, hang_up_undoes=final) as attempts:
            while True:
                try:
                    async with transport.stream("POST", f"{sandbox}/exec/stream{resume}", body) as frames:
                        while pieces := await frames.read():
                            attempts.progress()
                            for kind, piece in pieces:
                                output[kind].write(piece)
                    break
                except Disconnected as lost:
                    await attempts.wait(lost)
                if body.begun:
                    resume = f"?resume=true&stdout_offset={stdout.tell()}&stderr_offset={stderr.tell()}"
    except DSecError as error:
        _name_process(error, body, id)
        raise
    return _result(frames.end, stdout, stderr)


async def _run_keyed(
    transport: Transport, sandbox: str, stdin: Data | None, command: dict[str, object]
) -> Result:
    """The node sees it through, so there is nothing to resume or to undo."""
    body = data_body("stdin", b"" if stdin is None else stdin, head=encode_fields(command) + b"\n")

    async def attempt() -> Result:
        output = {DATA: io.BytesIO(), STDERR: io.BytesIO()}
        async with transport.stream("POST", f"{sandbox}/exec/stream", body) as frames:
            while pieces := await frames.read():
                for kind, piece in pieces:
                    output[kind].write(piece)
        return _result(frames.end, output[DATA], output[STDERR])

    return await transport.repeat(attempt, resumes=True)


def _result(end: dict[str, Any] | None, stdout: io.BytesIO, stderr: io.BytesIO) -> Result:
    try:
        return record(Result, end or {}, stdout_bytes=stdout.getvalue(), stderr_bytes=stderr.getvalue())
    except KeyError as error:
        raise unavailable(f"the node's account of the command lacks {error}") from None


async def start_process(transport: Transport, sandbox: str, route: str, **fields: object) -> str:
    """Gives the id of a process that goes on by itself. If the call is cancelled, none is left."""
    if fields.get("key") is not None:
        keyed = json_body(encode_fields(fields))
        return await transport.call("POST", f"{sandbox}/{route}", lambda reply: str(reply["id"]), keyed)
    id = new_name()
    body = json_body(encode_fields(fields | {"id": id}))
    try:
        async with Attempts(transport, body, undo=Undo("DELETE", f"{sandbox}/processes/{id}")) as attempts:
            while True:
                target = f"{sandbox}/{route}{'?resume=true' if body.begun else ''}"
                try:
                    return await transport.call_once("POST", target, lambda reply: str(reply["id"]), body)
                except Disconnected as lost:
                    await attempts.wait(lost)
    except DSecError as error:
        _name_process(error, body, id)
        raise


def _name_process(error: DSecError, body: Body, id: str) -> None:
    if error.code == "unavailable" and body.begun:
        message = f"{error.message}; the command may have started, as the process {id}"
        raise unavailable(message, error.errno) from error.__cause__
