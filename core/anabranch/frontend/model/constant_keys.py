"""Decides whether two Python values compile to the same code."""

from __future__ import annotations

import dataclasses
import enum
import functools
import struct
from collections.abc import Hashable
from typing import Any

import numpy as np


def constant_key(value: object, owners: tuple[int, ...] = ()) -> Hashable:
    """A key that is equal for values that compile alike.

    Unlike `==`, it tells 1 from 1.0 and 0.0 from -0.0, and matches NaN.
    `owners` has the ids of the objects through whose attributes the value was reached.
    """
    kind: Any = type(value)
    if kind is float:
        return float, struct.pack("d", value)
    if kind is complex:
        return complex, np.asarray(value).tobytes()
    if isinstance(value, np.ndarray | np.generic):
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return kind, *[constant_key(item, owners) for item in tuple.__iter__(value)]
    if owners and id(value) in owners:
        return owners.index(id(value))
    if isinstance(value, int | float) and kind is not int and kind is not bool and not isinstance(value, enum.Enum):
        number = int.__int__(value) if isinstance(value, int) else float.__float__(value)
        return kind, constant_key((number, *getattr(value, "__dict__", {}).items()), (*owners, id(value)))
    if kind.__hash__ is None:
        return kind, id(value)
    if hasattr(kind, "__dataclass_fields__") and kind.__hash__ is not object.__hash__:
        # Its own `==` takes 1 for 1.0, and may leave fields out.
        return kind, *[constant_key(getattr(value, name, None), (*owners, id(value))) for name in fields_of(kind)]
    if not owners:
        return kind, value
    try:
        return kind, hash(value), value  # The hashes of two tensors differ, and their `==` gives no bool.
    except TypeError:
        return kind, id(value)


@functools.lru_cache(256)
def fields_of(kind: Any) -> list[str]:
    """The names of the fields of a dataclass."""
    return [field.name for field in dataclasses.fields(kind)]
