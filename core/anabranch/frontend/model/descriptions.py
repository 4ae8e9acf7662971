"""Words that name Python objects in error messages."""

from __future__ import annotations

from types import ModuleType

import numpy as np


def describe_object(value: object) -> str:
    """A phrase for a message, such as "the dtype float32"."""
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if value is None or value is Ellipsis:
        return repr(value)
    if isinstance(value, np.dtype):
        return f"the dtype {value}"
    if isinstance(value, ModuleType):
        return f"the module `{value.__name__}`"
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        return f"`{name}`"
    return with_article(type(value).__name__)


def with_article(noun: str) -> str:
    return f"{'an' if noun[:1].lower() in 'aeio' else 'a'} {noun}"
