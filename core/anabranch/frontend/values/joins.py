"""Unifies types and flattens values at control-flow joins: the end of an `If`, and the head of a loop.

A value is a tree whose leaves are numbers, as a pytree is in JAX. A `JoinLayout` mirrors that tree, and says which
leaves differ between the paths and what type each takes. `flatten` gives those leaves as IR values, and `rebuild` makes
a value around new ones.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.numbers.promotion import NumberType, coerce, join, number_type
from anabranch.frontend.numbers.representation import TRUE, Scalar, plain
from anabranch.frontend.values.scalars.enum_values import common_member
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, warn_if_subclass_is_lost
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unreadable import Unusable

T = TypeVar("T")


@dataclass(slots=True)
class Composite:
    """The layout of a value that has parts, such as a tuple or an array."""

    prototype: Symbolic = field(compare=False)
    """A value of the joined structure, which takes values apart and puts them together."""
    structure: object
    parts: tuple[JoinLayout, ...]

    def split(self, value: Symbolic) -> Iterator[tuple[Symbolic, JoinLayout]]:
        """Each part of a value, with its layout. For one that is still to be adopted, the prototype's stand in."""
        return zip(self.prototype.parts_of(value) or self.prototype.parts or (), self.parts, strict=False)


@dataclass(slots=True)
class PlainConstant:
    """The layout of equal constants of different classes, such as an `IntEnum` and an int."""

    value: SymbolicNumber = field(compare=False)


JoinLayout: TypeAlias = NumberType | Composite | PlainConstant | None
"""How a value differs between paths. It is a `NumberType` for a number that does, and None if nothing does."""


def unify(cx: Translator, a: Symbolic, b: Symbolic) -> JoinLayout:
    """The layout that holds either value. Raises `CompileError` if there is none."""
    if a is b or a.is_same(b):
        return None
    if isinstance(a, SymbolicNumber) and isinstance(b, SymbolicNumber):
        return _in_enum(_unify_numbers(cx, a, b), a, b)
    if prototype := a.unify(cx, b) or b.unify(cx, a):
        if not prototype.is_reference:
            cx.step()
        pairs = zip(_parts_for(cx, prototype, a), _parts_for(cx, prototype, b), strict=False)
        return Composite(prototype, prototype.structure, tuple([unify(cx, x, y) for x, y in pairs]))
    if a.is_number and b.is_number:
        return _unify_numbers(cx, a, b)
    raise cx.error(
        code="type-mismatch",
        message=f"one path gives {a.describe()} and another gives {b.describe()}",
        hint="start with an array, such as np.zeros(3)"
        if (a.is_number or b.is_number) and np.ndarray in (a.python_class, b.python_class)
        else "give both paths numbers, tuples of one length, or arrays of one dtype and shape",
    )


def _parts_for(cx: Translator, prototype: Symbolic, value: Symbolic) -> Sequence[Symbolic]:
    if (parts := prototype.parts_of(value)) is None:
        with cx.scratch():
            parts = prototype.parts_of(prototype.adopt(cx, value))
    return parts or ()


def _unify_numbers(cx: Translator, a: Symbolic, b: Symbolic) -> JoinLayout:
    leaves = [value.number for value in (a, b) if isinstance(value, SymbolicNumber)]
    for number in leaves:
        warn_if_subclass_is_lost(cx, number)
    constants = [SymbolicNumber(plain(number)) for number in leaves if not isinstance(number, Scalar)]
    if len(constants) == 2 and constants[0].is_same(constants[1]):
        return PlainConstant(constants[0])
    with cx.inside():  # only the type of a 0-d array's element is wanted here, and not the load
        return join(cx, a.as_number(cx), b.as_number(cx))


def _in_enum(layout: JoinLayout, *numbers: Symbolic) -> JoinLayout:
    """The layout of some numbers, made to keep their class if they are all members of one enum."""
    member = common_member(numbers)
    return layout if member is None else Composite(member, member.structure, (layout,))


def attempt(merge: Callable[[], T]) -> T | Unusable:
    """The result of a merge, or `Unusable`: a variable that cannot be merged is an error only if it is read."""
    try:
        return merge()
    except CompileError as error:
        if error.code == "kernel-too-large":
            raise
        return Unusable(error)


def initial_layout(cx: Translator, value: Symbolic) -> JoinLayout:
    """The layout that is first tried for a variable that a loop assigns: its numbers change, and keep their types."""
    if isinstance(value, SymbolicNumber):
        number = value.number
        provisional = number.provisional if isinstance(number, Scalar) else type(plain(number)) is int
        return _in_enum(number_type(cx, number)._replace(provisional=provisional), value)
    if value.is_reference or (parts := value.parts) is None:
        return None
    cx.step()
    return Composite(value, value.structure, tuple([initial_layout(cx, part) for part in parts]))


def settled(layout: JoinLayout) -> JoinLayout:
    """The layout with nothing provisional in it."""
    if isinstance(layout, Composite):
        return Composite(layout.prototype, layout.structure, tuple(map(settled, layout.parts)))
    return NumberType(layout.type, layout.weak) if isinstance(layout, NumberType) else layout


def suits(value: Symbolic, layout: JoinLayout) -> bool:
    """Whether a value can be given the layout's structure."""
    if not isinstance(layout, Composite):
        return layout is None or (isinstance(layout, NumberType) and value.is_number)
    parts = layout.prototype.parts_of(value)
    return parts is not None and len(parts) == len(layout.parts) and all(map(suits, parts, layout.parts))


def flatten(
    cx: Translator, value: Symbolic, layout: JoinLayout, called: str = "a value", taken: ir.Value = TRUE
) -> Iterator[ir.Value]:
    """The leaves of the value that differ between paths, each converted to its common type.

    Where its path was not `taken`, the value holds only placeholders, through which nothing may be loaded.
    """
    if not isinstance(taken, ir.Const) and _is_loaded(value, layout):
        with cx.inside() as loading:
            loading.yields = tuple(flatten(cx, value, layout, called))
        skipped = ir.Region(yields=tuple(ir.Const(0, leaf.type) for leaf in loading.yields))
        yield from cx.emit(ir.If(taken, loading, skipped)).results
    elif isinstance(layout, Composite):
        for part, inner in layout.split(layout.prototype.adopt(cx, value)):
            yield from flatten(cx, part, inner, called, taken)
    elif isinstance(layout, NumberType):
        number, type = value.as_number(cx), layout.type
        if isinstance(number, int) and type.is_integer and not type.lowest <= number <= type.highest:
            raise cx.error(
                code="constant-out-of-range",
                message=f"{called} is {type.value} on one path here, and on another a constant that does not fit in it",
                hint="give the constant a type that holds both where it is assigned, as in np.int64(-1)",
            )
        yield coerce(cx, number, type)


def _is_loaded(value: Symbolic, layout: JoinLayout) -> bool:
    """Whether a value says where its contents are, and the layout has the contents themselves."""
    is_copy = isinstance(layout, NumberType) or (isinstance(layout, Composite) and not layout.prototype.is_reference)
    return value.is_reference and is_copy


def rebuild(value: Symbolic, layout: JoinLayout, supply: Callable[[ir.Type], ir.Value]) -> Symbolic:
    """The value with a new IR value for each leaf that differs, in the order of `flatten`."""
    if layout is None:
        return value
    if isinstance(layout, NumberType):
        return SymbolicNumber(Scalar(supply(layout.type), layout.weak, layout.provisional))
    if isinstance(layout, PlainConstant):
        return layout.value
    return layout.prototype.with_parts([rebuild(part, inner, supply) for part, inner in layout.split(value)])


def map_leaves(value: Symbolic, replace: Callable[[ir.Value], ir.Value]) -> Symbolic:
    """The value with each of its IR values replaced; the value itself if none changes."""
    # One tuple may occur in another very many times. Each is kept with its result, so that its id stays its own.
    done: dict[int, tuple[Symbolic, Symbolic]] = {}

    def visit(node: Symbolic) -> Symbolic:
        if isinstance(node, SymbolicNumber) and node.parts is None:
            number = node.number
            if isinstance(number, Scalar) and (new := replace(number.value)) is not number.value:
                return SymbolicNumber(Scalar(new, number.weak))
            return node
        if id(node) not in done:
            parts: Sequence[Symbolic] = node.parts or ()
            mapped = [visit(part) for part in parts]
            done[id(node)] = (node, node if all(map(operator.is_, mapped, parts)) else node.with_parts(mapped))
        return done[id(node)][1]

    return visit(value)


def walk(values: Iterable[Symbolic]) -> Iterator[Symbolic]:
    """The values and their parts, at any depth. The parts of one that occurs several times come once."""
    pending, seen = list(values), set()
    for value in pending:
        yield value
        if id(value) not in seen:
            seen.add(id(value))
            pending += value.parts or ()
