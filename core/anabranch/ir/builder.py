"""Builds statements in order. Wherever a value is expected, a Python number takes the type of its neighbours."""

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
Yields: TypeAlias = Sequence[Value] | None
S = TypeVar("S", bound=Statement)


def as_value(operand: Operand, type: Type) -> Value:
    return operand if isinstance(operand, Value) else Const(operand, type)


def _unary(opcode: Opcode) -> Callable[[Builder, Value], Value]:
    return lambda self, a: self.op(opcode, a)


def _binary(opcode: Opcode) -> Callable[[Builder, Operand, Operand], Value]:
    return lambda self, a, b: self.op(opcode, a, b)


class Builder:
    """Appends to `current`, and stamps each statement with `where`, and each operation with `exact`."""

    def __init__(self, memories: Sequence[Memory] = (), index_type: Type = Type.I64) -> None:
        self.current = Region()
        self.memories = list(memories)
        self.index_type = index_type
        self.where: Location | None = None
        self.exact = False

    def emit(self, statement: S) -> S:
        statement.where = self.where
        self.current.statements.append(statement)
        return statement

    def claim(self, value: Value, bounds: Bounds | None) -> Value:
        """Record the bounds that hold here, if the last statement defined the value. Elsewhere they may be false."""
        statements = self.current.statements
        if statements and value in statements[-1].defines():
            value.bounds = bounds
        return value

    @contextmanager
    def inside(self, region: Region | None = None) -> Iterator[Region]:
        """Append to a new region, or to the end of the one given, for the length of the block."""
        outer, self.current = self.current, region or Region()
        try:
            yield self.current
        finally:
            self.current = outer

    def operation(self, opcode: Opcode, args: tuple[Value, ...], type: Type) -> Value:
        """Every operation is made here, so a subclass can fold or replace it."""
        return self.emit(Op(opcode, args, type, self.exact))

    def op(self, opcode: Opcode, *operands: Operand) -> Value:
        """Any operation but a select or a cast."""
        type = next(operand.type for operand in operands if isinstance(operand, Value))
        args = tuple([as_value(operand, type) for operand in operands])
        return self.operation(opcode, args, Type.BOOL if opcode in COMPARISONS else type)

    add = _binary(Opcode.ADD)
    sub = _binary(Opcode.SUB)
    mul = _binary(Opcode.MUL)
    div = _binary(Opcode.DIV)
    min = _binary(Opcode.MIN)
    max = _binary(Opcode.MAX)
    and_ = _binary(Opcode.AND)
    or_ = _binary(Opcode.OR)
    xor = _binary(Opcode.XOR)
    shl = _binary(Opcode.SHL)
    shr = _binary(Opcode.SHR)
    eq = _binary(Opcode.EQ)
    ne = _binary(Opcode.NE)
    lt = _binary(Opcode.LT)
    le = _binary(Opcode.LE)
    neg = _unary(Opcode.NEG)
    abs = _unary(Opcode.ABS)
    not_ = _unary(Opcode.NOT)

    def gt(self, a: Operand, b: Operand) -> Value:
        return self.op(Opcode.LT, b, a)

    def ge(self, a: Operand, b: Operand) -> Value:
        return self.op(Opcode.LE, b, a)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        type = next(operand.type for operand in (if_true, if_false) if isinstance(operand, Value))
        return self.operation(Opcode.SELECT, (condition, as_value(if_true, type), as_value(if_false, type)), type)

    def convert(self, value: Value, type: Type) -> Value:
        if value.type is type:
            return value
        return self.ne(value, 0) if type is Type.BOOL else self.operation(Opcode.CONVERT, (value,), type)

    def bitcast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.operation(Opcode.BITCAST, (value,), type)

    def saturate(self, value: Value, type: Type) -> Value:
        return self.operation(Opcode.SATURATE, (value,), type)

    def allocate(self, space: Space, element: Type, size: int, name: str) -> Memory:
        """New shared or private memory."""
        self.memories.append(Memory(space, element, name, size))
        return self.memories[-1]

    def table(self, element: Type, data: bytes, name: str) -> Memory:
        """Constant memory with these contents. Equal tables are stored once."""
        for memory in self.memories:
            if memory.space is Space.CONSTANT and memory.element is element and memory.data == data:
                return memory
        self.memories.append(Memory(Space.CONSTANT, element, name, len(data) // element.nbytes, data))
        return self.memories[-1]

    def load(self, memory: Memory, index: Operand) -> Load:
        return self.emit(Load(memory, as_value(index, self.index_type)))

    def store(self, memory: Memory, index: Operand, value: Operand) -> Store:
        return self.emit(Store(memory, as_value(index, self.index_type), as_value(value, memory.element.loaded)))

    def atomic(self, kind: AtomicKind, memory: Memory, index: Operand, *operands: Operand) -> Atomic:
        values = [as_value(operand, memory.element) for operand in operands]
        return self.emit(Atomic(kind, memory, as_value(index, self.index_type), values))

    def region(self, fill: Callable[..., Yields], *args: Value) -> Region:
        """The region that `fill(*args)` builds, yielding what it returns."""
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
        return self.emit(If(condition, self.region(then), self.region(otherwise), unlikely)).results

    def for_(
        self, start: Operand, stop: Operand, body: Callable[..., Yields], inits: Sequence[Value] = ()
    ) -> tuple[Value, ...]:
        """`body(counter, *carried)` returns the next values of what is carried."""
        type = next((limit.type for limit in (start, stop) if isinstance(limit, Value)), self.index_type)
        counter, carried = Variable(type), [Variable(value.type) for value in inits]
        region = self.region(body, counter, *carried)
        return self.emit(For(counter, as_value(start, type), as_value(stop, type), carried, inits, region)).results

    def while_(
        self, condition: Callable[..., Value], body: Callable[..., Yields], inits: Sequence[Value] = ()
    ) -> tuple[Value, ...]:
        """Both functions take the carried values, and `body` returns the next ones."""
        carried = [Variable(value.type) for value in inits]
        head = self.region(lambda: [condition(*carried)])
        return self.emit(While(carried, inits, head, self.region(body, *carried))).results
