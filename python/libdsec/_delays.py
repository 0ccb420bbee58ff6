"""Whose fault it is when a timeout of the SDK's own runs out."""

import time
from contextlib import suppress

from ._errors import DSecError
from ._records import sandbox_info
from ._transport import Transport


async def blame_delay(transport: Transport, sandbox: str, began: float, code: str, message: str) -> DSecError:
    """The sandbox's, unless it has been paused since `began`, which is by `time.monotonic`."""
    with suppress(DSecError):
        since_pause = (await transport.call_once("GET", sandbox, sandbox_info)).seconds_since_pause
        if since_pause is not None and since_pause < time.monotonic() - began:
            return DSecError(code, f"the sandbox was paused meanwhile: {message}", "request")
    return DSecError(code, message, "sandbox")
