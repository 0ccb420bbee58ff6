"""Finds what a node has left on the host."""

import os
from contextlib import suppress
from pathlib import Path

# A limit that nothing uses, and that every process descended from the node inherits.
MARK = str(10**12 + os.getpid())


def marked_processes():
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (
                MARK in (process / "limits").read_text()
                and "Z (zombie)" not in (process / "status").read_text()
            ):
                found.append((process / "comm").read_text().strip())
    return sorted(found)


def loop_devices_of(node):
    found = []
    for file in Path("/sys/block").glob("loop*/loop/backing_file"):
        with suppress(OSError):
            found += [file] * (str(node.data_dir) in file.read_text())
    return found
