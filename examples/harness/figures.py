"""Summing up timings, and showing them."""

import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """In milliseconds. With 100 samples or fewer, p99 is the slowest or next to it."""

    median: float
    p99: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Timing":
        p99 = sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1]
        return cls(1000 * statistics.median(seconds), 1000 * p99)


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is set to the left, and the rest, being numbers, to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def show_progress(what: str, done: int, total: int) -> None:
    """A bar on a terminal, which goes when it is full. Elsewhere, a line for each quarter."""
    if sys.stderr.isatty():
        bar = f"  {what} [{'#' * (32 * done // total):32}] {done}/{total}"
        print(f"\r\x1b[K{bar if done < total else ''}", end="", file=sys.stderr, flush=True)
    elif done > 0 and 4 * done // total > 4 * (done - 1) // total:
        print(f"  {what}: {done}/{total}", file=sys.stderr)
