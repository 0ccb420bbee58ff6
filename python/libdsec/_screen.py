"""A full VM's screen, keyboard and mouse."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from ._arguments import encode_fields, new_name, query
from ._body import json_body
from ._errors import invalid_argument
from ._transport import Transport
from ._turns import Turns

Button: TypeAlias = Literal["left", "middle", "right"]
Chord: TypeAlias = str | Sequence[str]


def _joined(keys: Chord | None) -> str | None:
    if keys is None or isinstance(keys, str):
        return keys
    if not isinstance(keys, Sequence) or not all(isinstance(key, str) for key in keys):
        raise invalid_argument(f'keys must be such as "ctrl+c" or ["ctrl", "c"], not {keys!r}')
    return "+".join(keys)


class Screen:
    """The calls of a `Sandbox` that need no agent. Each returns once the guest has had the time to take it.

    Places are pixels of the screenshot, from its top left, and are rounded. With none, the pointer stays.
    """

    _transport: Transport
    _target: str
    _input_turns: Turns

    async def screenshot(self, *, key: str | None = None) -> bytes:
        """A PNG of a full VM's screen."""
        return await self._transport.fetch(self._keyed("screen", key), "image/png")

    async def type_text(self, text: str, *, key: str | None = None) -> None:
        """Types as on a US keyboard. A line's end is Enter."""
        await self._input("type", text=text, key=key)

    async def press(self, keys: Chord, *, count: int = 1, key: str | None = None) -> None:
        """Presses a key or a chord, such as "enter", "ctrl+shift+t" or ["alt", "F4"]."""
        await self._input("press", keys, count=count, key=key)

    async def key_down(self, keys: Chord, *, key: str | None = None) -> None:
        """Holds keys until `key_up`."""
        await self._input("key_down", keys, key=key)

    async def key_up(self, keys: Chord, *, key: str | None = None) -> None:
        await self._input("key_up", keys, key=key)

    async def move_mouse(self, x: float, y: float, *, key: str | None = None) -> None:
        await self._input("move", x=x, y=y, key=key)

    async def click(
        self,
        x: float | None = None,
        y: float | None = None,
        *,
        button: Button = "left",
        count: int = 1,
        keys: Chord | None = None,
        key: str | None = None,
    ) -> None:
        """`count=2` is a double click. `keys` are held meanwhile."""
        await self._input("click", keys, x=x, y=y, button=button, count=count, key=key)

    async def mouse_down(
        self,
        x: float | None = None,
        y: float | None = None,
        *,
        button: Button = "left",
        key: str | None = None,
    ) -> None:
        """Holds a button until `mouse_up`."""
        await self._input("mouse_down", x=x, y=y, button=button, key=key)

    async def mouse_up(
        self,
        x: float | None = None,
        y: float | None = None,
        *,
        button: Button = "left",
        key: str | None = None,
    ) -> None:
        await self._input("mouse_up", x=x, y=y, button=button, key=key)

    async def drag(
        self,
        x: float,
        y: float,
        to_x: float,
        to_y: float,
        *,
        button: Button = "left",
        keys: Chord | None = None,
        key: str | None = None,
    ) -> None:
        """In a straight line."""
        await self._input("drag", keys, x=x, y=y, to_x=to_x, to_y=to_y, button=button, key=key)

    async def scroll(
        self,
        x: float | None = None,
        y: float | None = None,
        *,
        down: int = 0,
        right: int = 0,
        keys: Chord | None = None,
        key: str | None = None,
    ) -> None:
        """By so many clicks of the wheel. Negative ones go up, and left."""
        await self._input("scroll", keys, x=x, y=y, down=down, right=right, key=key)

    async def _input(
        self, action: str, keys: Chord | None = None, *, key: str | None = None, **fields: object
    ) -> None:
        for name in ("x", "y", "to_x", "to_y"):
            if isinstance(place := fields.get(name), float) and math.isfinite(place):
                fields[name] = round(place)
        # With the id, a repeat after a lost connection is not done twice.
        body = json_body(encode_fields({"action": action, "id": new_name(), "keys": _joined(keys)} | fields))
        async with self._input_turns.lock():
            await self._transport.send("POST", self._keyed("input", key), body)

    def _keyed(self, route: str, key: str | None) -> str:
        return f"{self._target}/{route}{query(('key', key))}"
