"""The memory behind `ab.private` and `ab.shared`, each evaluation of which is a new array.

A call in a loop is translated once. It has one memory for the new array, and one more for each older array of its
own that a live variable may still hold. Which of them is free is then found at run time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from anabranch import ir
from anabranch.codegen import Uniformity
from anabranch.frontend import limits
from anabranch.frontend.memory.strided_views import ArrayRegistry, BaseArray, StridedView, whole
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.promotion import coerce, require_dtype
from anabranch.frontend.numbers.representation import Integer, Scalar


def new_array(
    cx: Emitter,
    registry: ArrayRegistry,
    space: ir.Space,
    site: Hashable,
    name: str,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    live: Callable[[], Iterable[StridedView]],
) -> StridedView:
    """A new shared or private array, in a memory that none of the `live` views can be of.

    `site` names the call, which keeps its memories when a loop is translated again.
    """
    element = require_dtype(cx, dtype, f"`{name}`")
    pool = registry.pools.setdefault((site, cx.inline_path, dtype, *shape), [])

    def base_at(position: int) -> BaseArray:
        if position == len(pool):
            memory = ir.Memory(space, element, name, max(math.prod(shape), 1) * dtype.itemsize // element.nbytes)
            pool.append(registry.add(BaseArray(name, memory, dtype, len(shape))))
            if position and space is ir.Space.PRIVATE:  # The limit is on what the source declares.
                registry.spares.add(memory)
        return pool[position]

    older = [view for view in live() if any(base.origin in pool for base in view.bases)] if pool else []
    bases, which = _first_free(cx, base_at, older)
    cx.memories += [base.memory for base in bases if base.memory not in cx.memories]
    _check_size(cx, registry, space, name if older else None)
    if older and space is ir.Space.SHARED:
        _wait_for_readers(cx, registry, name, which)
    return StridedView(bases, len(shape), (which, *whole(bases[0], shape).parts[1:]))


def _first_free(
    cx: Emitter, base_at: Callable[[int], BaseArray], older: list[StridedView]
) -> tuple[tuple[BaseArray, ...], Integer]:
    """The base arrays among which one is surely free, and the number of the first that is."""
    # Views that share this value are of one array, and n arrays cannot fill n + 1 memories.
    choices = [view.which.value if isinstance(view.which, Scalar) else view.which for view in older]
    count = len(set(choices))
    doubtful: dict[BaseArray, ir.Value] = {}
    for position in range(count + 1):
        base = base_at(position)
        rivals = dict.fromkeys(which for which, view in zip(choices, older, strict=True) if base in view.origins)
        if position == count or not rivals:
            break
        if base.number not in rivals:
            tests = [cx.eq(rival, base.number) for rival in rivals]
            doubtful[base] = functools.reduce(cx.or_, tests)
    which: Integer = base.number
    for candidate, is_taken in reversed(doubtful.items()):
        which = Scalar(cx.select(is_taken, coerce(cx, which, cx.index_type), candidate.number), True)
    return (*doubtful, base), which


def _check_size(cx: Emitter, registry: ArrayRegistry, space: ir.Space, repeated: str | None) -> None:
    counted = (memory for memory in cx.memories if memory.space is space and memory not in registry.spares)
    used = sum(memory.size * memory.element.nbytes for memory in counted)
    older = f"; each `{repeated}` that the loop keeps from an earlier pass counts too" if repeated else ""
    if space is ir.Space.SHARED and used > cx.target.limits.shared_bytes:
        raise cx.unsupported(
            code="shared-limit",
            message=f"the shared arrays take {used} bytes, and the device's limit is {cx.target.limits.shared_bytes}"
            + older,
            hint="use smaller tiles, or a narrower dtype",
        )
    if space is ir.Space.PRIVATE and used > limits.PRIVATE_BYTES:
        raise cx.unsupported(
            code="private-limit",
            message=f"the private arrays take {used} bytes for each item, and the limit is {limits.PRIVATE_BYTES}",
            hint="pass a scratch array with a row for each item",
        )


def _wait_for_readers(cx: Emitter, registry: ArrayRegistry, name: str, which: Integer) -> None:
    """Emit a barrier, since a slower item may still be reading the array that this memory held."""
    refusal = cx.error(
        code="divergent-barrier",
        message=f"`{name}` is made anew while an older one is kept, in a way that may differ between items of a group",
        note="the items of a group must agree on which shared arrays are in use",
        hint="make the shared arrays before the loop, and swap them, as in `old, new = new, old`",
    )
    registry.shared_choices[cx.emit(ir.Barrier())] = (coerce(cx, which, cx.index_type), refusal)


def check_shared_choices(registry: ArrayRegistry, kernel: ir.Kernel) -> None:
    """Refuse a kernel in which the items of a group might take different memories for one shared array."""
    if not registry.shared_choices:
        return
    uniformity = Uniformity.in_group(kernel)

    def check(region: ir.Region, diverged: bool) -> None:
        for statement in region.statements:
            if statement in registry.shared_choices:
                which, refusal = registry.shared_choices[statement]
                if diverged or not uniformity.is_uniform(which):
                    raise refusal
            elif isinstance(statement, ir.If | ir.Loop):
                for inner in statement.regions:
                    check(inner, diverged or uniformity.diverges(statement))

    check(kernel.body, diverged=False)
