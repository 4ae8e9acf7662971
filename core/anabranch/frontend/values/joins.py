"""What a thing becomes where two paths meet.

A layout says which parts of a thing differ between the paths, and what type each such part takes. It is None for
a part that is the same on both, a `Kind` for a number, and a `Group` for a tuple or an array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.memory.indexing import as_number
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.model.signature import constant_key
from anabranch.frontend.numbers.promotion import Kind, coerce, join, kind_of
from anabranch.frontend.values.symbolic import (
    NUMBER_CLASSES,
    Origin,
    Scalar,
    Thing,
    Unusable,
    View,
    describe,
    make_tuple,
    original_of,
    plain,
    tuple_class,
)

T = TypeVar("T")


class Group(NamedTuple):
    """The layout of a tuple, whose `form` is its class, or of an array, whose `form` is the origins it may view.

    Equal constants of different classes, such as an `IntEnum` and an int, have the `form` int or float, and no items.
    """

    form: type | tuple[Origin, ...]
    items: tuple[Layout, ...]


Layout: TypeAlias = Kind | Group | None


def common(cx: Context, a: Thing, b: Thing) -> Layout:
    """The layout that holds either thing. Raises `CompileError` if there is none."""
    if _same(a, b):
        return None
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        cx.step()
        form = user_classes.common_class(cx, tuple_class(a), tuple_class(b))
        return Group(form, tuple([common(cx, x, y) for x, y in zip(a, b, strict=True)]))
    if isinstance(a, View) and isinstance(b, View) and _array_type(a) == _array_type(b):
        origins = tuple(sorted({*a.origins, *b.origins}, key=lambda origin: origin.number))
        return Group(origins, tuple([common(cx, x, y) for x, y in zip(a.parts, b.parts, strict=False)]))
    if _is_number(a) and _is_number(b):
        user_classes.note_choice(cx, a)
        user_classes.note_choice(cx, b)
        if not isinstance(a, Scalar | View) and _same(plain(a), plain(b)):
            return Group(type(plain(a)), ())
        with cx.inside():  # only the type of a 0-d array's element is wanted here, and not the load
            return join(cx, as_number(cx, a), as_number(cx, b))
    raise cx.error(
        code="type-mismatch",
        message=f"one path gives {describe(a)} and another gives {describe(b)}",
        hint="give both paths numbers, tuples of one length, or arrays of one dtype and number of dimensions",
    )


def attempt(merge: Callable[[], T]) -> T | Unusable:
    """What a merge gives. A variable that cannot be merged is an error only if it is read."""
    try:
        return merge()
    except CompileError as error:
        if error.code == "kernel-too-large":
            raise
        return Unusable(error)


def loosest(cx: Context, thing: Thing) -> Layout:
    """The first guess for a variable that a loop assigns: its numbers change, and keep their types."""
    if type(thing) in NUMBER_CLASSES:
        provisional = type(plain(thing)) is int or (isinstance(thing, Scalar) and thing.provisional)
        return kind_of(cx, thing)._replace(provisional=provisional)
    if isinstance(thing, tuple):
        cx.step()
        return Group(tuple_class(thing), tuple([loosest(cx, item) for item in thing]))
    return None


def settled(layout: Layout) -> Layout:
    """The layout with nothing provisional in it."""
    if isinstance(layout, Group):
        return Group(layout.form, tuple(map(settled, layout.items)))
    return layout and Kind(layout.type, layout.weak)


def suits(thing: Thing, layout: Layout) -> bool:
    """Whether the thing has the layout's structure."""
    if not isinstance(layout, Group):
        return layout is None or _is_number(thing)
    if not isinstance(thing, tuple if isinstance(layout.form, type) else View):
        return False
    return len(_parts(thing)) == len(layout.items) and all(map(suits, _parts(thing), layout.items))


def flatten(cx: Context, thing: Thing, layout: Layout, called: str = "a value") -> Iterator[ir.Value]:
    """The parts of the thing that differ, each converted to its common type."""
    if isinstance(layout, Group):
        for part, inner in zip(_parts(thing), layout.items, strict=False):
            yield from flatten(cx, part, inner, called)
    elif layout is not None:
        number, type = as_number(cx, thing), layout.type
        if isinstance(number, int) and type.is_integer and not type.lowest <= number <= type.highest:
            raise cx.error(
                code="constant-out-of-range",
                message=f"{called} is {type.value} on one path here, and on another a constant that does not fit in it",
                hint="give the constant a type that holds both where it is assigned, as in np.int64(-1)",
            )
        yield coerce(cx, number, type)


def rebuild(thing: Thing, layout: Layout, supply: Callable[[ir.Type], ir.Value]) -> Thing:
    """The thing with a new value for each part that differs, in the order of `flatten`."""
    if layout is None:
        return thing
    if isinstance(layout, Kind):
        return Scalar(supply(layout.type), layout.weak, layout.provisional)
    if layout.form in (int, float):
        return plain(thing)
    parts = [rebuild(part, inner, supply) for part, inner in zip(_parts(thing), layout.items, strict=False)]
    return make_tuple(layout.form, parts) if isinstance(layout.form, type) else View(layout.form, thing.ndim, (*parts,))


def _parts(thing: Thing) -> tuple[Thing, ...]:
    return thing.parts if isinstance(thing, View) else thing if isinstance(thing, tuple) else ()


def _array_type(view: View) -> tuple[ir.Type, int, bool]:
    return view.element, view.ndim, view.origins[0].weak


def _is_number(thing: Thing) -> bool:
    return type(thing) in NUMBER_CLASSES or (isinstance(thing, View) and thing.ndim == 0)


def _same(a: Thing, b: Thing) -> bool:
    if a is b:
        return True
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return a.value is b.value and a.weak == b.weak
    a, b = original_of(a), original_of(b)
    return type(a) is type(b) and not isinstance(a, tuple | View) and constant_key(a) == constant_key(b)
