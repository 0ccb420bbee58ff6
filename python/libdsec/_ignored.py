"""What a .dockerignore leaves out of a build's context. The `dsec` program has the same rules."""

import fnmatch
import os
import posixpath
import re


def _name_matcher(pattern: str) -> re.Pattern[str]:
    # fnmatch has no escapes, and spells "not" another way.
    def respell(found: re.Match[str]) -> str:
        return "[!" if found[1] is None else f"[{found[1]}]" if found[1] in "*?[" else found[1]

    return re.compile(fnmatch.translate(re.sub(r"\\(.)|\[\^", respell, pattern)))


class _Pattern:
    def __init__(self, line: str) -> None:
        self.is_exception = line.startswith("!")
        names: list[str] = []
        for name in posixpath.normpath(line.removeprefix("!").strip()).strip("/").split("/"):
            names += ["**", name] if name.startswith("**") and name != "**" else [name]
        if names[-1] == "**":
            names[-1] = "*"
        self._names = [None if name == "**" else _name_matcher(name) for name in names]

    def follow(self, path: list[str]) -> tuple[bool, bool]:
        """Whether it covers the path, and whether it may yet cover something below."""
        used = {0}
        for name in path:
            after = set()
            for count, matcher in enumerate(self._names):
                if count in used and matcher is None:
                    after.add(count)
                    used.add(count + 1)
                elif count in used and matcher is not None and matcher.match(name):
                    after.add(count + 1)
            used = after
            if len(self._names) in used or not used:
                break
        return len(self._names) in used, bool(used)


class Ignored:
    """Paths begin with "./"."""

    def __init__(self, text: bytes) -> None:
        lines = os.fsdecode(text).removeprefix("\ufeff").split("\n")
        self._patterns = [
            _Pattern(line.strip()) for line in lines if not line.startswith("#") and line.strip().strip("./")
        ]

    def covers(self, path: bytes) -> bool:
        names = os.fsdecode(path).split("/")[1:]
        last = next((each for each in reversed(self._patterns) if each.follow(names)[0]), None)
        return last is not None and not last.is_exception

    def may_spare_below(self, path: bytes) -> bool:
        names = os.fsdecode(path).split("/")[1:]
        return any(each.is_exception and each.follow(names)[1] for each in self._patterns)
