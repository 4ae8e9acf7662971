"""Words the messages of faults and the lines of `print`, from a template and the numbers that an item gave.

A template is that of `str.format`. A field with no name shows the next number. One that is named by a dtype and any
extents, such as `{complex64}` or `{float32 3 3}`, shows a NumPy scalar or array that is made of the next numbers: two
for each complex element. An integer that stands for a float holds its bits, since a fault record has only integers.
"""

from __future__ import annotations

import functools
import itertools
import math
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from anabranch.ir.kernel import Site


def field_name(dtype: np.dtype[Any], shape: Sequence[int] = ()) -> str:
    """Return the name of the field that shows a scalar or an array."""
    return " ".join(map(str, (dtype.name, *shape)))


def is_plain(template: str) -> bool:
    """Return whether `str.format` can fill the template, since no field has a name."""
    return not any(name for _, name, _, _ in _parsed(template))


def fill(template: str, numbers: Iterable[np.generic]) -> tuple[str, list[Any]]:
    """Return the text, and the NumPy scalar or array that each field shows."""
    pieces, shown, supply = [], [], iter(numbers)
    for literal, name, spec, conversion in _parsed(template):
        pieces.append(literal)
        if name is not None:
            shown.append(_assemble(name, supply) if name else next(supply))
            try:
                pieces.append(format(str(shown[-1]) if conversion else shown[-1], spec or ""))
            except (OverflowError, ValueError):  # The spec `c` suits only some integers.
                pieces.append(str(shown[-1]))
    return "".join(pieces), shown


def of_fault(site: Site, values: Iterable[int]) -> tuple[str, list[Any]]:
    """Like `fill`, for the integers of a fault record."""
    numbers = [type.dtype.type(type.coerce(value)) for type, value in zip(site.value_types, values, strict=False)]
    return fill(site.message, numbers)


@functools.lru_cache(maxsize=256)
def _parsed(template: str) -> list[tuple[str, str | None, str | None, str | None]]:
    return list(string.Formatter().parse(template))


def _assemble(name: str, supply: Iterator[np.generic]) -> Any:
    kind, *extents = name.split()
    dtype, shape = np.dtype(kind), tuple(map(int, extents))
    parts = list(itertools.islice(supply, math.prod(shape) * (2 if dtype.kind == "c" else 1)))
    if dtype.kind in "fc":
        parts = [part.view(f"f{part.itemsize}") for part in parts]
    part_type = f"f{dtype.itemsize // 2}" if dtype.kind == "c" else dtype
    with np.errstate(all="ignore"):
        return np.array(parts).astype(part_type).view(dtype).reshape(shape)[()]
