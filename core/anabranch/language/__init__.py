"""The names that kernels use: `intrinsics` such as `ab.index`, and `annotations` such as `ab.Const`.

The front end recognises them by identity, and has their meaning in `frontend.library.kernel_intrinsics`.
"""

from anabranch.language.annotations import Const, In, KernelArray, Marker
from anabranch.language.intrinsics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_sub,
    atomic_xor,
    barrier,
    grid_size,
    group_cumsum,
    group_index,
    group_max,
    group_min,
    group_size,
    group_sum,
    index,
    local_index,
    private,
    shared,
)

__all__ = [
    "Const",
    "In",
    "KernelArray",
    "Marker",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
    "barrier",
    "grid_size",
    "group_cumsum",
    "group_index",
    "group_max",
    "group_min",
    "group_size",
    "group_sum",
    "index",
    "local_index",
    "private",
    "shared",
]
