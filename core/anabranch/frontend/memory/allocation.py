"""The memory behind `ab.private` and `ab.shared`, each evaluation of which is a new array.

A call in a loop is translated once. It has one memory for the new array, and one more for each older array of its
own that a live variable may still hold. Which of them is free is then found at run time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from anabranch import ir
from anabranch.codegen import Uniformity
from anabranch.frontend import limits
from anabranch.frontend.memory import indexing
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.values.symbolic import Integer, Origin, Scalar, View, views_in

_SPARE = object()


def new_array(cx: Context, space: ir.Space, site: object, name: str, element: ir.Type, shape: Sequence[int]) -> View:
    """`site` names the call, which keeps its memories when a loop is translated again."""
    pool: list[Origin] = cx.memo.setdefault((site, cx.trail, element, *shape), [])

    def origin_at(position: int) -> Origin:
        if position == len(pool):
            memory = ir.Memory(space, element, name, max(math.prod(shape), 1))
            pool.append(cx.adopt(Origin(name, memory, element, len(shape))))
            if position and space is ir.Space.PRIVATE:  # The limit is on what the source declares.
                cx.memo[memory] = _SPARE
        return pool[position]

    older = _still_held(cx, pool)
    origins, which = _first_free(cx, origin_at, older)
    cx.memories += [origin.memory for origin in origins if origin.memory not in cx.memories]
    _check_room(cx, space, name if older else None)
    if older and space is ir.Space.SHARED:
        _wait_for_readers(cx, name, which)
    return View(origins, len(shape), (which, *indexing.whole(origins[0], shape).parts[1:]))


def _still_held(cx: Context, pool: list[Origin]) -> list[View]:
    """The views that may be read later, and may be of one of these memories."""
    if not pool:
        return []
    things = [thing for frame in cx.frames for thing in frame.held(frame.live, frame.variables)]
    return [view for view in views_in(things) if any(origin in pool for origin in view.origins)]


def _first_free(
    cx: Context, origin_at: Callable[[int], Origin], older: list[View]
) -> tuple[tuple[Origin, ...], Integer]:
    """The origins among which one is surely free, and the number of the first that is."""
    # Views that share this value are of one array, and n arrays cannot fill n + 1 memories.
    whiches = [view.which.value if isinstance(view.which, Scalar) else view.which for view in older]
    count = len(set(whiches))
    doubtful: dict[Origin, ir.Value] = {}
    for position in range(count + 1):
        origin = origin_at(position)
        rivals = dict.fromkeys(which for which, view in zip(whiches, older, strict=True) if origin in view.origins)
        if position == count or not rivals:
            break
        if origin.number not in rivals:
            tests = [cx.eq(rival, origin.number) for rival in rivals]
            doubtful[origin] = functools.reduce(cx.or_, tests)
    which: Integer = origin.number
    for candidate, is_taken in reversed(doubtful.items()):
        which = Scalar(cx.select(is_taken, coerce(cx, which, cx.index_type), candidate.number), True)
    return (*doubtful, origin), which


def _check_room(cx: Context, space: ir.Space, repeated: str | None) -> None:
    counted = (memory for memory in cx.memories if memory.space is space and cx.memo.get(memory) is not _SPARE)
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


def _wait_for_readers(cx: Context, name: str, which: Integer) -> None:
    """A slower item may still be reading the array that this memory held."""
    refusal = cx.error(
        code="divergent-barrier",
        message=f"`{name}` is made anew while an older one is kept, in a way that may differ between items of a group",
        note="the items of a group must agree on which shared arrays are in use",
        hint="make the shared arrays before the loop, and swap them, as in `old, new = new, old`",
    )
    cx.shared_choices[cx.emit(ir.Barrier())] = (coerce(cx, which, cx.index_type), refusal)


def check_shared_choices(cx: Context, kernel: ir.Kernel) -> None:
    """Refuse a kernel in which the items of a group might take different memories for one shared array."""
    if not cx.shared_choices:
        return
    uniformity = Uniformity.in_group(kernel)

    def check(region: ir.Region, parted: bool) -> None:
        for statement in region.statements:
            if statement in cx.shared_choices:
                which, refusal = cx.shared_choices[statement]
                if parted or not uniformity.is_uniform(which):
                    raise refusal
            elif isinstance(statement, ir.If | ir.Loop):
                for inner in statement.regions:
                    check(inner, parted or uniformity.diverges(statement))

    check(kernel.body, parted=False)
