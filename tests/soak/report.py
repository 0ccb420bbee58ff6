"""What a soak prints at its end."""

import textwrap
import time
from collections import Counter

from .gauges import MEMORY


def _print_counts(title, counts):
    text = ", ".join(f"{name}\N{NO-BREAK SPACE}{count:,}" for name, count in counts.most_common()) or "none"
    wrapped = textwrap.fill(text, 110, initial_indent=f"{title:10}", subsequent_indent=" " * 10)
    print(wrapped.replace("\N{NO-BREAK SPACE}", " "))


def print_report(referee, gauges):
    minutes = (time.monotonic() - referee.began) / 60
    print(f"\nIt took {minutes:.1f} minutes, for {referee.steps.total():,} steps.")
    _print_counts("Steps", referee.steps)
    _print_counts("Faults", Counter(spell.fault for spell in referee.spells))
    _print_counts("Errors", referee.errors)
    if gauges.trends:
        print(f"\n{'With no restart':32}{'earlier':>10}{'later':>10}{'allowed':>10}")
        for (program, quantity), trend in gauges.trends.items():
            name = f"{program}, {quantity}{' in KiB' * (quantity == MEMORY)}"
            print(f"{name:32}" + "".join(f"{value:10,}" for value in trend))
        print()
    _print_counts("Breaches", referee.breaches)
