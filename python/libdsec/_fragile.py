"""An iterator over something that can't be read again."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Generic, TypeVar

from ._errors import DSecError, invalid_argument

_T = TypeVar("_T")


class Fragile(Generic[_T]):
    """A generator that was cancelled or has failed would seem to have come to its end. This raises again."""

    def __init__(self, items: AsyncGenerator[_T, None]) -> None:
        self._items = items
        self._failure: DSecError | None = None

    def __aiter__(self) -> "Fragile[_T]":
        return self

    async def __anext__(self) -> _T:
        if self._failure is not None:
            raise DSecError(*self._failure.args)
        try:
            return await anext(self._items)
        except asyncio.CancelledError:
            self._failure = invalid_argument("a read of this response was cancelled, so the rest is lost")
            raise
        except DSecError as error:
            self._failure = DSecError(*error.args)
            raise

    async def aclose(self) -> None:
        await self._items.aclose()
