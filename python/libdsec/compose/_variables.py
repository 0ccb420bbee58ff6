"""Compose's variables: interpolation, and files of them."""

import io
import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from .._errors import invalid_argument, local_file

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:(?P<dollar>\$)|(?P<name>{_NAME})|\{{)")
_BRACED = re.compile(rf"({_NAME})(?:(:?)([-+?])(.*))?", re.DOTALL)
_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'")


def interpolate(text: str, variables: Mapping[str, str], where: str) -> str:
    pieces, position = [], 0
    while found := _REFERENCE.search(text, position):
        pieces.append(text[position : found.start()])
        position = found.end()
        if found["dollar"] or found["name"]:
            pieces.append(found["dollar"] or variables.get(found["name"], ""))
            continue
        end = _closing_brace(text, position, where)
        pieces.append(_expand(text[position:end], variables, where))
        position = end + 1
    return "".join(pieces) + text[position:]


def _closing_brace(text: str, start: int, where: str) -> int:
    depth = 1
    for index in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[index], 0)
        if depth == 0:
            return index
    raise invalid_argument(f"{where}: a ${{ is never closed; write $$ for a dollar sign")


def _expand(expression: str, variables: Mapping[str, str], where: str) -> str:
    if not (parts := _BRACED.fullmatch(expression)):
        raise invalid_argument(f"{where}: ${{{expression}}} is no variable; write $$ for a dollar sign")
    name, colon, operator, word = parts.groups()
    value = variables.get(name, "")
    is_set = bool(value) if colon else name in variables
    if operator == "+":
        return interpolate(word, variables, where) if is_set else ""
    if is_set or not operator:
        return value
    if operator == "-":
        return interpolate(word, variables, where)
    raise invalid_argument(f"{where}: the variable {name} needs a value. {word}".rstrip())


def read_env_file(path: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """A value may use `variables`, and else the lines above it."""
    with local_file("read", path):
        text = path.read_text("utf-8-sig", errors="replace")
    values: dict[str, str] = {}
    for line in parse_stream(io.StringIO(text)):
        where = f"{path}, line {line.original.line}"
        if line.error or "\0" in line.original.string:
            raise invalid_argument(f"{where}: expected NAME=VALUE, in UTF-8")
        if line.key is None:
            continue
        if line.value is None:
            values |= {line.key: variables[line.key]} if line.key in variables else {}
        elif _SINGLE_QUOTED.match(line.original.string):
            values[line.key] = line.value
        else:
            values[line.key] = interpolate(line.value, ChainMap(dict(variables), values), where)
    return values
