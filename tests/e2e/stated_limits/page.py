"""Reads docs/limits.md. The cases take their figures and codes from it, so it can't drift from the node."""

import re
from typing import NamedTuple

from support import REPO

_UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}
_UNITS |= {"minutes": 60, "hour": 3600, "day": 86400, "days": 86400}
_FIGURE = re.compile(rf"(?<![\w.])(2\^)?(\d(?:,?\d)*(?:\.\d+)?)(?: ({'|'.join(_UNITS)}))?\b")
_HEAD = ["What", "Limit", "Past it"]
_UNTESTED_MARK = " †"


class Figure(NamedTuple):
    value: float
    text: str

    def is_named_in(self, message):
        spellings = "|".join(map(re.escape, (self.text, f"{self.value}", f"{self.value:,}")))
        return re.search(rf"(?<![\d,])({spellings})(?!,?\d)", message) is not None


class Row(NamedTuple):
    figures: list[Figure]
    codes: list[str]
    is_marked_untested: bool


def _figure(match):
    power, digits, unit = match.groups()
    number = float(digits) if "." in digits else int(digits.replace(",", ""))
    return Figure((2**number if power else number) * _UNITS.get(unit, 1), match[0])


def _read_rows():
    rows = {}
    for block in (REPO / "docs/limits.md").read_text().split("\n\n"):
        lines = [[cell.strip() for cell in line.split("|")[1:4]] for line in block.splitlines()]
        for what, limit, past in lines[2:] if lines[:1] == [_HEAD] else []:
            name = what.removesuffix(_UNTESTED_MARK)
            assert name not in rows, f"two rows are called {name!r}"
            figures = [_figure(match) for match in _FIGURE.finditer(limit)]
            rows[name] = Row(figures, re.findall(r"`(\w+)`", past), name != what)
    return rows


ROWS = _read_rows()
