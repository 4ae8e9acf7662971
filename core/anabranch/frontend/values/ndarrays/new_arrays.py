"""What every array that a kernel computes needs: an origin, a shape, private memory, and a loop or its unrolling."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend import limits
from anabranch.frontend.memory import allocation
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray, views_in
from anabranch.frontend.values.ndarrays.ndarray import SMALL, Index, Shape
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Symbolic, Translator

_FEW = 4
"""The most elements that are unrolled whatever each costs."""
_MOST_UNROLLED = 1100
"""The most statements of an expression that is unrolled: about those of a product of two 8 x 8 matrices."""
_MATHS_COST = 60


class Origin(NamedTuple):
    """Where a small array comes from. Its views have the same origin."""

    site: Hashable
    name: str
    copied: frozenset[ir.Memory] = frozenset()
    """The memory of views that it stands for on some path. It is right only until that is written."""
    since: int = 0
    """The length of `cx.written` when it was last known to be right."""


def new_origin(cx: Translator) -> Origin:
    """The origin of an array that the current node makes."""
    frame = cx.frames[-1]
    name = frame.destinations.get(frame.node) or (cx.where.text if cx.where else "an array")
    return Origin(cx.site, name, since=len(cx.written))


def indices(shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, shape))


def constant_shape(cx: Translator, shape: Shape, subject: str) -> tuple[int, ...]:
    """A shape that is needed while compiling. `subject` names it, for the error."""
    return tuple([cx.constant(extent, subject) for extent in shape])


def small_shape(cx: Translator, shape: Shape) -> tuple[int, ...] | None:
    """The shape, if it is known and small."""
    known = [value for extent in shape if (value := cx.extents.known(extent)) is not None]
    return tuple(known) if len(known) == len(shape) and math.prod(known) <= SMALL else None


def is_unrolled(cx: Translator, shape: Shape, cost: int) -> bool:
    """Whether each element of a shape gets code of its own, if that takes about `cost` statements."""
    fixed = small_shape(cx, shape)
    return fixed is not None and (math.prod(fixed) <= _FEW or math.prod(fixed) * cost <= _MOST_UNROLLED)


def cost_of(region: ir.Region) -> int:
    """About how many statements a region comes to. A loop counts as too many to repeat."""
    return sum(
        _MOST_UNROLLED if isinstance(each, ir.Loop) else _MATHS_COST if each.opcode in ir.MATHS else 1
        for each in region.walk()
        if isinstance(each, ir.Loop | ir.Op)
    )


def allocate(
    cx: Translator, origin: Origin, shape: Sequence[int], dtype: elements.DType, sample: Symbolic | None = None
) -> SymbolicArray:
    """A new private array, which is not initialised. Its elements are Python numbers if `sample` is one."""
    site, name = origin.site, origin.name
    if (size := math.prod(shape) * dtype.itemsize) > limits.PRIVATE_BYTES:
        raise cx.unsupported(
            code="private-limit",
            message=f"`{name}` has the shape {tuple(shape)} and takes {size} bytes for each item, "
            f"and the limit is {limits.PRIVATE_BYTES}",
            hint="reduce or store the expression where it is written, which needs no memory; "
            "or pass a scratch array with a row for each item, and store into that",
        )

    def live() -> Iterator[StridedView]:
        return views_in(value for frame in cx.frames for value in frame.live_values())

    cx.allocations[site, cx.current] += 1  # one expression may need several
    key = (site, cx.allocations[site, cx.current])
    array = SymbolicArray(allocation.new_array(cx, cx.arrays, ir.Space.PRIVATE, key, name, dtype, shape, live))
    for base in array.view.bases:
        base.weak = sample is not None and dtype.itemsize >= 4 and sample.python_class in (int, float, complex)
    return array


def write_each(cx: Translator, shape: Shape, write: Callable[[Index], object], cost: int = 0) -> None:
    """Write at each index of a shape, in row-major order: unrolled if it is small, and otherwise in loops.

    The caller knows that no write changes what a later one reads, so they are only logged at the end.
    """
    logged, written = len(cx.written), set[ir.Memory | None]()

    def nest(outer: tuple[Integer, ...]) -> None:
        rest = small_shape(cx, shape[len(outer) :])
        if rest is not None and (math.prod(rest) <= _FEW if outer else is_unrolled(cx, shape, cost)):
            for inner in indices(rest):
                write((*outer, *inner))
                written.update(cx.written[logged:])
                del cx.written[logged:]
        else:
            cx.for_(0, coerce(cx, shape[len(outer)], cx.index_type), lambda k: nest((*outer, Scalar(k, True))))

    nest(())
    cx.written += written
