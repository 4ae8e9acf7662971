"""Finds the oldest version of the format that can hold a manifest, so that older releases read what they can."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from anabranch.frontend import NUMBER_METHODS

_FIRST_FUNCTIONS = {
    "builtins": "abs bool breakpoint divmod float int len max min pow print range round",
    "math": """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees erf erfc exp exp2 expm1 fabs
        floor fmod hypot isfinite isinf isnan log log10 log1p log2 pow radians sin sinh sqrt tan tanh trunc""",
    "operator": """abs add and_ eq floordiv ge gt invert le lshift lt mod mul ne neg not_ or_ pos pow rshift sub truediv
        xor""",
    "numpy": """absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh around bitwise_and bitwise_count
        bitwise_or bitwise_xor cbrt ceil clip copysign cos cosh deg2rad degrees divide divmod dtype equal exp exp2 expm1
        fabs finfo floor floor_divide fmax fmin fmod greater greater_equal hypot iinfo invert isfinite isinf isnan
        issubdtype left_shift less less_equal log log10 log1p log2 logical_and logical_not logical_or logical_xor
        maximum minimum multiply negative not_equal positive power promote_types rad2deg radians remainder result_type
        right_shift rint round sign signbit sin sinh sqrt square subtract tan tanh trunc where""",
    "anabranch": """atomic_add atomic_and atomic_cas atomic_exchange atomic_max atomic_min atomic_or atomic_xor barrier
        grid_size group_cumsum group_index group_max group_min group_size group_sum index local_index private shared""",
    "anabranch.random": "bits normal uniform",
}
_FIRST_SYMBOLS = frozenset(
    [f"{home}.{name}" for home, names in _FIRST_FUNCTIONS.items() for name in names.split()]
    + [f"numpy.{name}" for name, value in vars(np).items() if isinstance(value, type) and issubclass(value, np.generic)]
)
_LATER_TYPES = ("numpy.float16", "numpy.complex64", "numpy.complex128")
_LATER_DTYPES = ("f2", "c8", "c16", "bfloat16")
_LATER_KINDS = ("union", "list")

FIRST_METHODS = (*NUMBER_METHODS, "__getitem__", "__len__", "__contains__", "__iter__", "__call__", "__init__")
"""The only special names that version 1 allows, in a function's text or among `attributes`."""


def needed_by(manifest: dict[str, Any]) -> int:
    """The version of a manifest, leaving aside the special names in its functions."""
    types = [parameter["type"] for kernel in manifest["kernels"] for parameter in kernel["parameters"]]
    symbols = [form.get("symbol") for form in _within(manifest) if len(form) == 1]
    is_later = (
        any(isinstance(name, str) and "." in name and name not in _FIRST_SYMBOLS for name in (*types, *symbols))
        or any(name in _LATER_TYPES for name in types)
        or any(isinstance(form.get("complex"), list) for form in _within(manifest))
        or any(record["kind"] in _LATER_KINDS for record in manifest["objects"])
        or any(record["dtype"].endswith(_LATER_DTYPES) for record in manifest["objects"] if "dtype" in record)
    )
    return 2 if is_later else 1


def _within(value: object) -> Iterator[dict[str, Any]]:
    """Each JSON object in a value."""
    pending = [value]
    for each in pending:
        if isinstance(each, dict):
            yield each
            pending += each.values()
        elif isinstance(each, list):
            pending += each
