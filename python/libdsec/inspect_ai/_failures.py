"""dsec's errors as Inspect's.

Inspect shows a model some kinds of exception and lets the sample go on. A fault of the platform must never
become one of those, or it would be scored: it stays a `DSecError`, which fails the sample.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentLimits,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

from .._errors import DSecError

_SHOWN_TO_MODELS = (FileNotFoundError, IsADirectoryError, PermissionError)


def refuse_null_bytes(*texts: str) -> None:
    """With the words by which Inspect knows this as the model's mistake."""
    if any("\0" in text for text in texts):
        raise ValueError("embedded null byte")


@contextmanager
def sandbox_failures() -> Iterator[None]:
    try:
        yield
    except DSecError as error:
        if error.fault == "sandbox":
            raise SandboxUnavailableError(str(error)) from error
        if error.code == "unknown_user":
            raise SandboxUserUnsupportedError(error.message) from error
        raise


@contextmanager
def file_failures(file: str) -> Iterator[None]:
    refuse_null_bytes(file)
    with sandbox_failures():
        try:
            yield
        except DSecError as error:
            if error.code != "file_error" or error.fault == "platform":
                raise
            number = error.errno or errno.EINVAL
            kind = PermissionError if number == errno.EROFS else OSError
            failure = kind(number, os.strerror(number), file)
            # Inspect fails the sample for any other, so a model could escape a bad score by filling its disk.
            if error.fault == "sandbox" and not isinstance(failure, _SHOWN_TO_MODELS):
                raise
            raise failure from error


@contextmanager
def read_limit() -> Iterator[int]:
    try:
        yield SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
    except DSecError as error:
        if error.code != "limit_exceeded":
            raise
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from error
