"""Knows when each fault struck, and so which errors are the platform's right, and which are breaches."""

import asyncio
import math
import sys
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from libdsec import DSecError
from support import SLOWDOWN

KILL, FULL_DISK, STORE_AWAY = "kill", "full disk", "store away"

# By docs/errors.md. Any other code is a breach, whatever was going on.
CAUSES = {
    "unavailable": KILL,
    "outcome_unknown": KILL,
    "disk_full": FULL_DISK,
    "result_dropped": FULL_DISK,
    "store_unavailable": STORE_AWAY,
}
# A step that takes longer hangs.
PATIENCE = 120 * SLOWDOWN


class Breach(Exception):
    def __init__(self, kind, text):
        super().__init__(text)
        self.kind = kind


def expect(what, found, wanted, kind="wrong result"):
    if found != wanted:
        raise Breach(kind, f"{what}: {found!r:.400} in place of {wanted!r:.400}")


def expect_kept(what, found, wanted):
    expect(what, found, wanted, "lost")


@dataclass
class Spell:
    fault: str
    began: float
    ended: float = math.inf


class Referee:
    def __init__(self):
        self.began = time.monotonic()
        self.spells = []
        self.steps = Counter()
        self.errors = Counter()
        self.breaches = Counter()

    @contextmanager
    def during(self, fault):
        self.spells.append(spell := Spell(fault, time.monotonic()))
        try:
            yield
        finally:
            spell.ended = time.monotonic()

    def has_struck(self, fault, since):
        return any(spell.fault == fault and spell.ended >= since for spell in self.spells)

    def breach(self, kind, text):
        self.breaches[kind] += 1
        now = time.monotonic()
        lately = sorted({spell.fault for spell in self.spells if spell.ended > now - 10})
        context = f"at {now - self.began:.0f} s, after {', '.join(lately) or 'no fault'}"
        print(f"BREACH, {kind} ({context}): {text}", file=sys.stderr, flush=True)

    def judge(self, what, error, since, cause=None):
        """`since` is when that began which has failed."""
        if error.fault == "platform" and self.has_struck(cause or CAUSES.get(error.code), since):
            self.errors[error.code] += 1
        else:
            self.breach("wrong error", f"{what}: {error}")

    @contextmanager
    def judging(self, what, since):
        """Ends the block at an error or a breach."""
        try:
            yield
        except DSecError as error:
            self.judge(what, error, since)
        except Breach as breach:
            self.breach(breach.kind, f"{what}: {breach}")

    async def run(self, step, *arguments, guard=nullcontext):
        """Gives what the step does, or None if it has failed. `guard` sees its error first."""
        self.steps[step.__name__] += 1
        what = f"{step.__name__} of {step.__self__}"
        with self.judging(what, time.monotonic()), guard():
            try:
                return await asyncio.wait_for(step(*arguments), PATIENCE)
            except asyncio.TimeoutError:
                raise Breach("hang", f"no answer in {PATIENCE:g} seconds") from None
        return None
