"""Inspect's sandbox provider `dsec`. Inspect finds it by entry point, and it needs the extra `inspect`."""

from ._provider import DSecSandboxEnvironment

__all__ = ["DSecSandboxEnvironment"]
