"""The functions that have a meaning only inside a kernel. Their bodies run only when one is called by mistake."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from anabranch.errors import CompileError, Error
from anabranch.language.annotations import KernelArray

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Number = TypeVar("Number")


def _outside(name: str) -> Error:
    return CompileError.also(RuntimeError)(
        f"ab.{name}() was called outside a kernel",
        code="outside-kernel",
        note="the body of a kernel is compiled, and does not run as ordinary Python",
        hint="decorate the function with @ab.kernel and launch it as kernel[n](...); to step through it, use the "
        'device "sim"',
    )


def index() -> Any:
    """The item's place in the grid: an int in a 1-D launch, else a tuple."""
    raise _outside("index")


def grid_size() -> Any:
    """The number of items on each axis: an int in a 1-D launch, else a tuple."""
    raise _outside("grid_size")


def local_index() -> Any:
    """The item's place in its group: an int in a 1-D launch, else a tuple."""
    raise _outside("local_index")


def group_index() -> Any:
    """The place of the item's group among the groups: an int in a 1-D launch, else a tuple."""
    raise _outside("group_index")


def group_size() -> Any:
    """The kernel's `group=`, as a constant: an int in a 1-D launch, else a tuple."""
    raise _outside("group_size")


def shared(shape: int | tuple[int, ...], dtype: DTypeLike) -> Any:
    """An array for each group, of constant shape. It is not initialised."""
    raise _outside("shared")


def private(shape: int | tuple[int, ...], dtype: DTypeLike) -> Any:
    """An array for each item, of constant shape. It is not initialised."""
    raise _outside("private")


def barrier() -> None:
    """Wait for every item of the group, and see what they have stored. All of them must reach it."""
    raise _outside("barrier")


def group_sum(v: Number) -> Number:
    """The sum of `v` over the group. Every item of the group must reach it."""
    raise _outside("group_sum")


def group_min(v: Number) -> Number:
    """The least `v` in the group, or NaN if there is one. Every item of the group must reach it."""
    raise _outside("group_min")


def group_max(v: Number) -> Number:
    """The greatest `v` in the group, or NaN if there is one. Every item of the group must reach it."""
    raise _outside("group_max")


def group_cumsum(v: Number) -> Number:
    """The sum of `v` over this item and those before it in the group. Every item of the group must reach it."""
    raise _outside("group_cumsum")


def atomic_add(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Add `v` to `a[index]` in one step, and return the old element."""
    raise _outside("atomic_add")


def atomic_sub(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Subtract `v` from `a[index]` in one step, and return the old element."""
    raise _outside("atomic_sub")


def atomic_min(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Store `v` if it is less than `a[index]`, in one step, and return the old element."""
    raise _outside("atomic_min")


def atomic_max(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Store `v` if it is greater than `a[index]`, in one step, and return the old element."""
    raise _outside("atomic_max")


def atomic_and(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Do `a[index] &= v` in one step, and return the old element."""
    raise _outside("atomic_and")


def atomic_or(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Do `a[index] |= v` in one step, and return the old element."""
    raise _outside("atomic_or")


def atomic_xor(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Do `a[index] ^= v` in one step, and return the old element."""
    raise _outside("atomic_xor")


def atomic_exchange(a: KernelArray[Any], index: Any, v: Any) -> Any:
    """Store `v` in `a[index]` in one step, and return the old element."""
    raise _outside("atomic_exchange")


def atomic_cas(a: KernelArray[Any], index: Any, expected: Any, v: Any) -> Any:
    """Store `v` if `a[index]` has the bits of `expected`, in one step, and return the old element."""
    raise _outside("atomic_cas")
