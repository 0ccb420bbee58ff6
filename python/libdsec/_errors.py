"""The SDK's one exception."""

import errno
import os
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

Fault = Literal["platform", "request", "sandbox"]


class DSecError(Exception):
    """What could not be done. What a command did, however badly, is a `Result`.

    `code` is stable. `fault` says whose doing it was: retry or drop the rollout on "platform", fix the
    caller on "request", and score the rollout on "sandbox". `errno` is set when a system call failed.
    `screenshot` is the PNG of a full VM that did not boot. `request_id` finds the call in the node's log.
    """

    screenshot: bytes | None = None
    request_id: str | None = None

    def __init__(
        self,
        code: str,
        message: str,
        fault: Fault,
        retryable: bool = False,
        errno: int | None = None,
        screenshot: bytes | None = None,
    ) -> None:
        # Pickle rebuilds an exception from its `args`, and then gives it its attributes.
        super().__init__(code, message, fault, retryable, errno)
        self.code = code
        self.message = message
        self.fault = fault
        self.retryable = retryable
        self.errno = errno
        if screenshot is not None:  # Programs log `vars(error)`.
            self.screenshot = screenshot

    def __str__(self) -> str:
        return f"{self.message} [{self.code}, fault: {self.fault}]"


class Disconnected(DSecError):
    """One attempt's connection failed, and another may be made. Callers never see this."""

    connected = True  # False if the endpoint took no connection.
    relayed = False  # A gateway, itself well, says that it can't reach the node.
    unbegun = False  # And that it has made nothing of this creation.


def from_reply(reply: dict[str, Any]) -> DSecError:
    # A node that is shutting down may still say so.
    kind = Disconnected if reply["code"] == "unavailable" else DSecError
    screenshot = b64decode(reply["screenshot"]) if "screenshot" in reply else None
    return kind(
        reply["code"], reply["message"], reply["fault"], reply["retryable"], reply.get("errno"), screenshot
    )


def invalid_argument(message: str) -> DSecError:
    return DSecError("invalid_argument", message, "request")


def is_out_of_descriptors(number: int | None) -> bool:
    return number in (errno.EMFILE, errno.ENFILE)


def unavailable(message: str, number: int | None = None) -> DSecError:
    if is_out_of_descriptors(number) and "ulimit" not in message:
        message += "; the client ran out of file descriptors, and each call in progress needs one: "
        message += "raise `ulimit -n`"
    return DSecError("unavailable", message, "platform", True, number)


def disconnected(message: str, number: int | None = None, *, connected: bool = True) -> Disconnected:
    error = Disconnected("unavailable", message, "platform", True, number)
    error.connected = connected
    return error


def client_closed() -> DSecError:
    return invalid_argument("the client is closed")


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextmanager
def local_file(verb: str, path: str | bytes | os.PathLike[str]) -> Iterator[None]:
    """Turns a failure on the client's own disk into a `DSecError` that names the path."""
    try:
        yield
    except OSError as error:
        message = f"cannot {verb} the local path {os.fsdecode(path)!r}: {error.strerror or error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DSecError("disk_full", message, "platform", True, error.errno) from error
        if is_out_of_descriptors(error.errno):
            raise unavailable(message, error.errno) from error
        raise DSecError("file_error", message, "request", errno=error.errno) from error
