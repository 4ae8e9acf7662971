"""The iterators that are made from other iterables: `enumerate`, `zip`, `reversed`, `map`, `filter` and products."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from anabranch import ir
from anabranch.frontend.control.exits import Exits
from anabranch.frontend.control.iteration import Indexed, Iterator, Position, Visit, Walker, indexed, is_indexed
from anabranch.frontend.control.range_values import int_value
from anabranch.frontend.memory.polynomials import may_overlap
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import FALSE
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.ndarrays.array_values import views_in
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unrolling import copy_of


class Mapped(Iterator):
    """An iterator with one item for each of its first operand's, which `convert` gives."""

    needs_position = False

    def convert(self, cx: Translator, item: Symbolic, position: Position) -> Symbolic:
        """The item that stands for one of the first operand's."""
        raise NotImplementedError

    @property
    def is_indexed(self) -> bool:
        return is_indexed(self.operands[0])

    def indexed(self, cx: Translator) -> Indexed:
        items = indexed(cx, self.operands[0])
        return items._replace(item=lambda at: self.convert(cx, items.item(at), lambda: at), source=self, span=None)

    def walk(self, walker: Walker, visit: Visit) -> Exits:
        counter = walker.counter() if self.needs_position and not self.is_indexed else None
        return walker.walk(self.operands[0], lambda item, at: visit(self.convert(walker.cx, item, counter or at), at))


class Enumeration(Mapped):
    """`enumerate(iterable, start)`."""

    needs_position = True

    def convert(self, cx: Translator, item: Symbolic, position: Position) -> Symbolic:
        start = self.operands[1]
        number = position()
        if start.constant_integer() != 0:
            number = cx.add(number, coerce(cx, start.as_number(cx), cx.int_type))
        return SymbolicTuple([int_value(number), item.kept(cx)])


class Application(Mapped):
    """`map`: the second operand's result for each item."""

    def convert(self, cx: Translator, item: Symbolic, position: Position) -> Symbolic:
        with copy_of(cx, self.site):
            return self.operands[1].call(cx, self.arguments(item), {})

    def arguments(self, item: Symbolic) -> list[Symbolic]:
        return [item]


class StarApplication(Application):
    """`map` over several iterables, which have been zipped."""

    def arguments(self, item: Symbolic) -> list[Symbolic]:
        return list(item.parts or ())


class Elements(Mapped):
    """The items of its operand. It lets an array expression into a function that only reduces it, uncomputed."""

    def convert(self, cx: Translator, item: Symbolic, position: Position) -> Symbolic:
        return item


class IndexedElements(Mapped):
    """`np.ndenumerate`: each index that the first operand gives, with the second operand's element there."""

    def convert(self, cx: Translator, item: Symbolic, position: Position) -> Symbolic:
        return SymbolicTuple([item, self.operands[1].subscript(cx, item, "the array")])


class Selection(Iterator):
    """`filter`: the items of the first operand for which the second is true."""

    @property
    def is_indexed(self) -> bool:
        return False

    def walk(self, walker: Walker, visit: Visit) -> Exits:
        cx, (iterable, test) = walker.cx, self.operands

        def offer(item: Symbolic, position: Position) -> Exits:
            kept = item.kept(cx)
            with copy_of(cx, self.site):
                condition = (kept if test.host is None else test.call(cx, [kept], {})).truth(cx)
            return walker.when(condition, lambda: visit(kept, position))

        return walker.walk(iterable, offer)


class Reversal(Iterator):
    """`reversed(sequence)`."""

    def indexed(self, cx: Translator) -> Indexed:
        items = indexed(cx, self.operands[0])
        last = cx.sub(items.size, 1)
        return items._replace(item=lambda at: items.item(cx.sub(last, at)), span=None)


class Zip(Iterator):
    """`zip(*iterables)`. The items of an operand that is not indexed are collected first."""

    strict = False

    def indexed(self, cx: Translator) -> Indexed:
        return self._together(cx, [indexed(cx, operand) for operand in self.operands])

    def _together(self, cx: Translator, columns: Sequence[Indexed]) -> Indexed:
        size, uneven = (columns[0].size, columns[0].uneven) if columns else (ir.Const(0, cx.int_type), FALSE)
        for column in columns[1:]:
            if self.strict:
                uneven = cx.or_(cx.or_(uneven, column.uneven), cx.ne(size, column.size))
            elif uneven is not FALSE or column.uneven is not FALSE:  # only the first to run out is asked for more
                uneven = cx.select(cx.le(size, column.size), uneven, column.uneven)
            size = cx.min(size, column.size)
        bounds = [column.unrolled for column in columns if column.unrolled is not None]
        unrolled = min(bounds, default=None) if columns else 0
        return Indexed(size, lambda at: SymbolicTuple([c.item(at).kept(cx) for c in columns]), self, unrolled, uneven)


@dataclass(frozen=True)
class Copied:
    """The lesson that the arrays of a product may be written while it is in use, and so must be copied first."""

    site: Hashable


class Product(Iterator):
    """`itertools.product` and `np.ndindex`. A walk is a nest of loops; only `zip` needs to divide a position."""

    def __init__(self, cx: Translator, cls: type, *operands: Symbolic) -> None:
        super().__init__(cx, cls, *operands)
        self._since = len(cx.written)

    def walk(self, walker: Walker, visit: Visit) -> Exits:
        cx, axes = walker.cx, self._axes(walker.cx)

        def nest(items: tuple[Symbolic, ...], positions: tuple[Position, ...]) -> Exits:
            if len(items) < len(axes):
                return walker.over(axes[len(items)], lambda item, at: nest((*items, item), (*positions, at)))
            return visit(SymbolicTuple(items), functools.partial(flat_position, positions))

        def flat_position(positions: Sequence[Position]) -> ir.Value:
            flat = positions[0]()
            for axis, position in zip(axes[1:], positions[1:], strict=True):
                flat = cx.add(cx.mul(flat, axis.size), position())
            return flat

        exits = nest((), ()) if axes else super().walk(walker, visit)
        memories = [base.memory for view in views_in(self._vectors()) for base in view.bases]
        if any(may_overlap(memory, written) for memory in memories for written in cx.written[self._since :]):
            cx.learn(Copied(self.site))
        return exits

    def indexed(self, cx: Translator) -> Indexed:
        axes = self._axes(cx)
        if self._vectors():
            cx.learn(Copied(self.site))

        def item(position: ir.Value) -> Symbolic:
            items: list[Symbolic] = []
            for axis in reversed(axes):
                outer = cx.op(ir.Opcode.QUOT, position, cx.max(axis.size, 1))
                items.insert(0, axis.item(cx.sub(position, cx.mul(outer, axis.size))))
                position = outer
            return SymbolicTuple(items)

        size: ir.Value = ir.Const(1, cx.int_type)
        for axis in axes:
            size = cx.mul(size, axis.size)
        is_unrolled = isinstance(size, ir.Const) and (not axes or any(axis.unrolled is not None for axis in axes))
        return Indexed(size, item, self, int(size.value) if isinstance(size, ir.Const) and is_unrolled else None)

    def _vectors(self) -> list[Symbolic]:
        """The operands whose items are read from memory. Those of any other array are views."""
        pending = list(self.operands)
        for operand in pending:
            pending += operand.operands if isinstance(operand, Iterator) else ()
        return [operand for operand in pending if isinstance(operand, ArrayValue) and operand.ndim == 1]

    def _axes(self, cx: Translator) -> list[Indexed]:
        axes = {operand: indexed(cx, operand) for operand in dict.fromkeys(self.operands)}  # `repeat` begins none twice
        return [axes[operand] for operand in self.operands]
