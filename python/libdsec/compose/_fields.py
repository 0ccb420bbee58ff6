"""Takes typed values out of a mapping, so that what nobody took can be refused by name."""

import math
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .._errors import DSecError, invalid_argument

_T = TypeVar("_T")

_NUMBER = r"\d+(?:\.\d*)?|\.\d+"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS)})")
_SIZE = re.compile(rf"({_NUMBER}) ?([kmgt]?)i?b?", re.IGNORECASE)
_FLAGS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)


def _seconds(text: str) -> float:
    if text != "0" and (not text or _DURATION.sub("", text)):
        raise ValueError
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(text))


def _megabytes(text: str) -> int:
    if not (size := _SIZE.fullmatch(text)):
        raise ValueError
    return math.ceil(float(size[1]) * 2.0 ** (10 * " kmgt".index(size[2].lower() or " ") - 20))


class Fields:
    """A key that is missing or null gives `None`, or an empty collection."""

    def __init__(self, values: object, where: str = "") -> None:
        if not isinstance(values, dict | None):
            raise invalid_argument(f"{where} must be a mapping, not {values!r}")
        self.where = where
        self._values: dict[str, Any] = dict(values or {})
        self._children: list[Fields] = []
        self._refused: list[str] = []

    def names(self) -> list[str]:
        """The keys that are left."""
        return list(self._values)

    def has(self, key: str) -> bool:
        return self._values.get(key) is not None

    def path(self, key: str) -> str:
        return f"{self.where}.{key}" if self.where else key

    def mistake(self, key: str, expected: str, value: object) -> DSecError:
        return invalid_argument(f"{self.path(key)} must be {expected}, not {value!r}")

    def text(self, key: str) -> str | None:
        return self._convert(key, "text", str)

    def flag(self, key: str) -> bool | None:
        return self._convert(key, "true or false", lambda text: _FLAGS[text.lower()])

    def integer(self, key: str) -> int | None:
        return self._convert(key, "a whole number", int)

    def number(self, key: str) -> float | None:
        return self._convert(key, "a number", float)

    def seconds(self, key: str) -> float | None:
        return self._convert(key, "a time such as 1m30s", _seconds)

    def megabytes(self, key: str) -> int | None:
        return self._convert(key, "a size such as 512m", _megabytes)

    def words(self, key: str, split: Callable[[str], list[str]] = shlex.split) -> list[str] | None:
        if isinstance(self._values.get(key), list):
            return self.texts(key)
        return self._convert(key, "a list, or words whose quotes are closed", split)

    def texts(self, key: str) -> list[str]:
        items = self._list(key)
        if not all(isinstance(item, str) for item in items):
            raise self.mistake(key, "a list of texts", items)
        return items

    def entries(self, key: str) -> list["str | Fields"]:
        """Of a list whose items have a short form and a long one."""
        return [
            item if isinstance(item, str) else self._adopt(item, f"{self.path(key)}[{index}]")
            for index, item in enumerate(self._list(key))
        ]

    def pairs(self, key: str) -> dict[str, str | None]:
        child = self.child(key)
        return {name: child.text(name) for name in child.names()}

    def child(self, key: str) -> "Fields":
        return self._adopt(self._values.pop(key, None), self.path(key))

    def extensions(self) -> dict[str, Any]:
        return {key: value for key, value in self._values.items() if key.startswith("x-")}

    def ignore(self, *keys: str) -> None:
        for key in keys:
            self._values.pop(key, None)

    def choice(self, key: str, *honoured: str) -> str | None:
        """Refuses any other value."""
        value = self.text(key)
        if value is None or value.lower() in honoured:
            return value and value.lower()
        self.refuse(key, value)
        return None

    def refuse(self, key: str, detail: str) -> None:
        self._refused.append(f"{self.path(key)} ({detail})")

    def refusals(self) -> Iterator[str]:
        yield from self._refused
        for key, value in self._values.items():
            if not key.startswith("x-") and value not in (None, [], {}):
                yield self.path(key)
        for child in self._children:
            yield from child.refusals()

    def _adopt(self, values: object, where: str) -> "Fields":
        self._children.append(Fields(values, where))
        return self._children[-1]

    def _list(self, key: str) -> list[Any]:
        if not isinstance(items := self._values.pop(key, None), list | None):
            raise self.mistake(key, "a list", items)
        return items or []

    def _convert(self, key: str, expected: str, convert: Callable[[str], _T]) -> _T | None:
        if (value := self._values.pop(key, None)) is None:
            return None
        if not isinstance(value, str):
            raise self.mistake(key, expected, value)
        try:
            return convert(value)
        except (ValueError, KeyError):
            raise self.mistake(key, expected, value) from None
