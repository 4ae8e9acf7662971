"""What a stage says of itself, so that a program can be known to be sound without being run."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Use:
    """How a stage uses one array. Its texts are expressions in the stage's symbols."""

    kind: Literal["read", "set", "may set", "update", "carry", "atomic", "race"]
    """To "carry" is to set the array in the first run, and update it in later ones."""
    shape: str | None = None
    """By default, that of the grid."""
    at: str | None = "a"
    """The view of the array `a` whose leading axes say which item uses each element. None if any item may."""
    dtypes: tuple[str, ...] = ()
    """The only dtypes that it takes, if there are such."""
    made_by: str | None = None
    """The expression for a new array, if no other will do."""

    def __call__(self, shape: str | None = None, **changes: Any) -> Use:
        return replace(self, shape=shape, **changes)


READ, SET, MAY_SET, UPDATE, CARRY = Use("read"), Use("set"), Use("may set"), Use("update"), Use("carry")
GATHER, SCATTER, ATOMIC = Use("read", at=None), Use("set", at=None), Use("atomic", at=None, dtypes=("int32", "uint32"))

_BY_NAME = {"x": READ, "y": READ, "z": READ, "out": SET, "other": SET, "acc": UPDATE, "clock": GATHER("()")}


@dataclass(frozen=True)
class Stage:
    """A kernel's function, and what a launch of it needs and does. Its first parameter is an array: the source."""

    function: Callable[..., None]
    family: str
    axes: tuple[str, ...] | None
    """The symbols for the source's extents, or None if it takes any number."""
    grid: str
    uses: Mapping[str, Use]
    numbers: Mapping[str, str]
    """The expression that draws each further symbol. Those that name a parameter are its argument."""
    needs: str
    options: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    def symbols(self, source: Shape) -> dict[str, Any]:
        """Returns the symbols that the source's shape gives: `s` for it, `size`, and one for each axis."""
        return {"s": source, "size": math.prod(source), **dict(zip(self.axes or (), source, strict=False))}

    def takes(self, source: Shape) -> bool:
        has_the_axes = len(source) > 0 if self.axes is None else len(source) == len(self.axes)
        return has_the_axes and bool(evaluate(self.needs, self.symbols(source)))


STAGES: dict[str, Stage] = {}


def stage(
    axes: str | None = None,
    grid: str = "s",
    *,
    needs: str = "True",
    options: Mapping[str, Any] | None = None,
    **declared: Use | str,
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds a function to `STAGES`. A keyword gives the `Use` of an array, or the expression that draws a number.

    Unless they are given, `x`, `y` and `z` are read, `out` and `other` are set, and `acc` is updated, each item at its
    own index. `clock` counts the runs from 0. The parameter `item` names an item that may make no stores.
    """

    def add(function: Callable[..., None]) -> Callable[..., None]:
        given = {**_BY_NAME, **declared}
        names = inspect.signature(function).parameters
        uses = {name: use for name in names if isinstance(use := given.get(name), Use)}
        numbers = {name: text for name, text in declared.items() if isinstance(text, str)}
        family, symbols = function.__module__.rpartition(".")[2], None if axes is None else tuple(axes.split())
        STAGES[function.__name__] = Stage(function, family, symbols, grid, uses, numbers, needs, options or {})
        return function

    return add


_compiled = functools.cache(lambda text: compile(text, "<stage>", "eval"))


def evaluate(text: str, symbols: Mapping[str, Any]) -> Any:
    return eval(_compiled(text), dict(symbols))


def shape_of(text: str, symbols: Mapping[str, Any]) -> Shape:
    value = evaluate(text, symbols)
    return value if isinstance(value, tuple) else (value,)
