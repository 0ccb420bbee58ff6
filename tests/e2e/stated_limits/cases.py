"""The kinds of case. Each names a row of the page, and has a function of a Trial and a figure of that row."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import pytest

from libdsec import DSecError
from stated_limits.page import ROWS


@dataclass(frozen=True)
class Case:
    """`figure` counts within the row. A `long` case has its own node, with `config`, perhaps `in_world`."""

    row: str
    attempt: Callable
    _: KW_ONLY
    figure: int = 0
    long: bool = False
    config: str = ""
    in_world: bool = False


@dataclass(frozen=True, kw_only=True)
class Most(Case):
    """One more is refused with the row's code, in a message that has the figure, or else `naming`.

    The figure itself is taken, if that is cheap enough to be `tried`. A size `far` past it is refused too,
    which takes the node no more memory than its cap, and no wait for the end of the request.
    """

    naming: str = ""
    tried: bool = True
    far: int = 0

    def past(self, value):
        return value + 1

    def run(self, trial):
        row = ROWS[self.row]
        figure = row.figures[self.figure]
        if self.tried:
            self.attempt(trial, figure.value)
        with pytest.raises(DSecError) as caught:
            self.attempt(trial, self.past(figure.value))
        error = caught.value
        assert error.code in row.codes, error
        assert self.naming in error.message if self.naming else figure.is_named_in(error.message), error
        assert (error.fault == "platform") == (error.code == "overloaded"), error
        if self.far:
            with pytest.raises(DSecError) as caught:
                self.attempt(trial, self.far)
            assert caught.value.code in (*row.codes, "limit_exceeded"), caught.value


class Least(Most):
    def past(self, value):
        return value - 1 if isinstance(value, int) else value * 0.9


class Holds(Case):
    """For a limit that drops, waits or takes long to reach. The function gets all figures, and asserts."""

    def run(self, trial):
        self.attempt(trial, *(figure.value for figure in ROWS[self.row].figures))


def ranged(row, attempt, **options):
    """For a row whose figures are the least and the most."""
    return [Least(row, attempt, **options), Most(row, attempt, figure=1, **options)]
