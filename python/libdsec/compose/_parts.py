"""A compose file and those that it includes, each with a directory and variables of its own."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ._documents import load, merge
from ._fields import Fields
from ._variables import read_env_file


class Part(NamedTuple):
    top: Fields
    root: Path
    variables: Mapping[str, str]


def read_parts(
    layers: Sequence[Path | Mapping[str, Any]], root: Path, variables: Mapping[str, str], seen: set[Path]
) -> Iterator[Part]:
    """`seen` gets each included file, so that one which comes twice is read once."""
    if (root / ".env").is_file():
        variables = {**read_env_file(root / ".env", variables), **variables}
    top = Fields(functools.reduce(merge, (load(layer, variables) for layer in layers), {}))
    yield Part(top, root, variables)
    for entry in top.entries("include"):
        names = [entry] if isinstance(entry, str) else entry.words("path", lambda name: [name])
        if not names:
            raise top.mistake("include", "a list of paths, or of mappings with a path", None)
        files = [(root / name).resolve() for name in names]
        directory = None if isinstance(entry, str) else entry.text("project_directory")
        if files[0] not in seen:
            seen.add(files[0])
            yield from read_parts(files, root / (directory or files[0].parent), variables, seen)
