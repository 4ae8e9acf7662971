"""The builder, which appends statements to a region in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from anabranch.errors import Location
from anabranch.ir.opcodes import COMPARISONS, Opcode
from anabranch.ir.statements import Atomic, AtomicKind, For, If, Load, Op, Region, Statement, Store, While
from anabranch.ir.types import Type
from anabranch.ir.values import Bounds, Const, Memory, Space, Value, Variable

Operand: TypeAlias = Value | float
"""A value, or a Python number, which takes the type of the values beside it."""
Yields: TypeAlias = Sequence[Value] | None
"""The result of a function that fills a region: the values that the region yields, or None if it yields none."""
S = TypeVar("S", bound=Statement)


def as_value(operand: Operand, type: Type) -> Value:
    """Return a value as it is, and a Python number as a `Const` of the given type."""
    return operand if isinstance(operand, Value) else Const(operand, type)


def _unary(opcode: Opcode) -> Callable[[Builder, Value], Value]:
    return lambda self, a: self.op(opcode, a)


def _binary(opcode: Opcode) -> Callable[[Builder, Operand, Operand], Value]:
    return lambda self, a, b: self.op(opcode, a, b)


class Builder:
    """Appends statements to a region, with a method for each kind: `add`, `load`, `if_`, `for_` and so on.

    An operand may be a Python number if a value beside it gives it a type. The builder checks nothing: `verify` does.
    """

    def __init__(self, memories: Sequence[Memory] = (), index_type: Type = Type.I64) -> None:
        self.current = Region()
        """The region to which statements are appended."""
        self.memories = list(memories)
        """The memories given at the start, and those made since."""
        self.index_type = index_type
        """The type that a Python number takes as an element index, or as a loop's limit."""
        self.where: Location | None = None
        """The source location that each new statement gets."""
        self.exact = False
        """Whether each new operation is marked `exact`."""

    def emit(self, statement: S) -> S:
        """Append a statement, give it the location `where`, and return it."""
        statement.where = self.where
        self.current.statements.append(statement)
        return statement

    def claim(self, value: Value, bounds: Bounds | None) -> Value:
        """Record the `bounds` of the value that was just made, and return the value.

        A value that the last statement did not define is left alone, since bounds that hold here may be false where it
        was defined.
        """
        statements = self.current.statements
        if statements and value in statements[-1].defines():
            value.bounds = bounds
        return value

    @contextmanager
    def inside(self, region: Region | None = None) -> Iterator[Region]:
        """Append to a new region, or to the end of the one given, for the length of a `with` block."""
        outer, self.current = self.current, region or Region()
        try:
            yield self.current
        finally:
            self.current = outer

    def operation(self, opcode: Opcode, args: tuple[Value, ...], type: Type) -> Value:
        """Append an operation whose result has the given type, and return the result.

        Every operation is made here, so a subclass can fold or replace it.
        """
        return self.emit(Op(opcode, args, type, self.exact))

    def op(self, opcode: Opcode, *operands: Operand) -> Value:
        """Append any operation but a select or a cast, and return its result. At least one operand must be a value."""
        first = operands[0]
        type = first.type if isinstance(first, Value) else next(a.type for a in operands if isinstance(a, Value))
        args = tuple([operand if isinstance(operand, Value) else Const(operand, type) for operand in operands])
        return self.operation(opcode, args, Type.BOOL if opcode in COMPARISONS else type)

    add = _binary(Opcode.ADD)
    """Return `a + b`."""
    sub = _binary(Opcode.SUB)
    """Return `a - b`."""
    mul = _binary(Opcode.MUL)
    """Return `a * b`."""
    div = _binary(Opcode.DIV)
    """Return `a / b`, of floats."""
    min = _binary(Opcode.MIN)
    """Return the lesser of two integers."""
    max = _binary(Opcode.MAX)
    """Return the greater of two integers."""
    and_ = _binary(Opcode.AND)
    """Return `a & b`, of integers or bools."""
    or_ = _binary(Opcode.OR)
    """Return `a | b`, of integers or bools."""
    xor = _binary(Opcode.XOR)
    """Return `a ^ b`, of integers or bools."""
    shl = _binary(Opcode.SHL)
    """Return `a << b`."""
    shr = _binary(Opcode.SHR)
    """Return `a >> b`."""
    eq = _binary(Opcode.EQ)
    """Return `a == b`."""
    ne = _binary(Opcode.NE)
    """Return `a != b`."""
    lt = _binary(Opcode.LT)
    """Return `a < b`."""
    le = _binary(Opcode.LE)
    """Return `a <= b`."""
    neg = _unary(Opcode.NEG)
    """Return `-a`."""
    abs = _unary(Opcode.ABS)
    """Return the absolute value of `a`."""
    not_ = _unary(Opcode.NOT)
    """Return `~a` for an integer, and `not a` for a bool."""

    def gt(self, a: Operand, b: Operand) -> Value:
        """Return `a > b`, built as `b < a`."""
        return self.op(Opcode.LT, b, a)

    def ge(self, a: Operand, b: Operand) -> Value:
        """Return `a >= b`, built as `b <= a`."""
        return self.op(Opcode.LE, b, a)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """Return one of two operands, by a bool. At least one of the two must be a value."""
        type = next(operand.type for operand in (if_true, if_false) if isinstance(operand, Value))
        return self.operation(Opcode.SELECT, (condition, as_value(if_true, type), as_value(if_false, type)), type)

    def convert(self, value: Value, type: Type) -> Value:
        """Return the value converted to a type, or itself if it has that type. To a bool, it is `value != 0`."""
        if value.type is type:
            return value
        return self.ne(value, 0) if type is Type.BOOL else self.operation(Opcode.CONVERT, (value,), type)

    def bitcast(self, value: Value, type: Type) -> Value:
        """Return the value's bits as another type of the same size."""
        return value if value.type is type else self.operation(Opcode.BITCAST, (value,), type)

    def saturate(self, value: Value, type: Type) -> Value:
        """Return a float as an integer type: truncated, clamped to the type's range, and 0 for NaN."""
        return self.operation(Opcode.SATURATE, (value,), type)

    def allocate(self, space: Space, element: Type, size: int, name: str) -> Memory:
        """Return new shared or private memory of `size` elements."""
        self.memories.append(Memory(space, element, name, size))
        return self.memories[-1]

    def table(self, element: Type, data: bytes, name: str) -> Memory:
        """Return constant memory with these little-endian contents. Equal tables are stored once."""
        for memory in self.memories:
            if memory.space is Space.CONSTANT and memory.element is element and memory.data == data:
                return memory
        self.memories.append(Memory(Space.CONSTANT, element, name, len(data) // element.nbytes, data))
        return self.memories[-1]

    def load(self, memory: Memory, index: Operand) -> Load:
        """Append a load of one element, and return it: the statement is also the value."""
        return self.emit(Load(memory, as_value(index, self.index_type)))

    def store(self, memory: Memory, index: Operand, value: Operand) -> Store:
        """Append a store to one element."""
        return self.emit(Store(memory, as_value(index, self.index_type), as_value(value, memory.element.loaded)))

    def atomic(self, kind: AtomicKind, memory: Memory, index: Operand, *operands: Operand) -> Atomic:
        """Append an atomic update of one element, and return it: the statement is also the element's old value."""
        values = [as_value(operand, memory.element) for operand in operands]
        return self.emit(Atomic(kind, memory, as_value(index, self.index_type), values))

    def region(self, fill: Callable[..., Yields], *args: Value) -> Region:
        """Return a new region of the statements that `fill(*args)` builds, which yields what `fill` returns."""
        with self.inside() as region:
            region.yields = tuple(fill(*args) or ())
        return region

    def if_(
        self,
        condition: Value,
        then: Callable[[], Yields],
        otherwise: Callable[[], Yields] = lambda: None,
        *,
        unlikely: bool = False,
    ) -> tuple[Value, ...]:
        """Append an `If`, and return its results. Each function builds one side, and returns what that side yields."""
        return self.emit(If(condition, self.region(then), self.region(otherwise), unlikely)).results

    def for_(
        self, start: Operand, stop: Operand, body: Callable[..., Yields], inits: Sequence[Value] = ()
    ) -> tuple[Value, ...]:
        """Append a `For` over `range(start, stop)`, and return the last values of its carried variables.

        They start as `inits`. `body(counter, *carried)` builds the body, and returns their next values.
        """
        type = next((limit.type for limit in (start, stop) if isinstance(limit, Value)), self.index_type)
        counter, carried = Variable(type), [Variable(value.type) for value in inits]
        region = self.region(body, counter, *carried)
        return self.emit(For(counter, as_value(start, type), as_value(stop, type), carried, inits, region)).results

    def while_(
        self, condition: Callable[..., Value], body: Callable[..., Yields], inits: Sequence[Value] = ()
    ) -> tuple[Value, ...]:
        """Append a `While`, and return the last values of its carried variables.

        They start as `inits`. `condition(*carried)` builds the head and returns its bool, and `body(*carried)` builds
        the body and returns their next values.
        """
        carried = [Variable(value.type) for value in inits]
        head = self.region(lambda: [condition(*carried)])
        return self.emit(While(carried, inits, head, self.region(body, *carried))).results
