"""Checks that a kernel is well formed: typed, scoped, and true to its memory spaces."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from anabranch.ir import statements as nodes
from anabranch.ir.kernel import FAULT_VALUES, Kernel
from anabranch.ir.opcodes import CASTS, COMPARISONS, INTEGERS, NUMBERS, SIGNATURES, VALUE_TYPES, Opcode
from anabranch.ir.types import Type
from anabranch.ir.values import Const, Coordinate, Space, Value


class MalformedKernelError(ValueError):
    """The error for IR that breaks its own rules. The fault is in whatever built it, and never in a user's kernel."""


def verify(kernel: Kernel) -> None:
    """Raise `MalformedKernelError` at the first statement that breaks a rule of types, scope or address spaces."""
    _Verifier(kernel).regions([kernel.body], [()], [])


def _types(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


def _same_axis(one: Coordinate, other: Coordinate) -> bool:
    return (one.kind, one.axis, one.type) == (other.kind, other.axis, other.type)


class _Verifier:
    """Walks one kernel, keeping track of the values that are in scope."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.inputs = (*kernel.fields, *kernel.index, *kernel.local_index, *kernel.group_index)
        self.visible: dict[Value, None] = dict.fromkeys(self.inputs)
        self.statement: nodes.Statement | None = None

    def require(self, holds: object, rule: str) -> None:
        if not holds:
            culprit = getattr(self.statement, "opcode", type(self.statement).__name__)
            place = self.statement.where if self.statement else None
            raise MalformedKernelError(f"in {self.kernel.name!r}, {culprit} from {place}: {rule}")

    def is_visible(self, value: Value) -> bool:
        if isinstance(value, Coordinate):  # A pass may name the same coordinate again, with other bounds.
            return any(isinstance(each, Coordinate) and _same_axis(each, value) for each in self.inputs)
        return isinstance(value, Const) or value in self.visible

    def use(self, values: Iterable[Value]) -> None:
        for value in values:
            self.require(self.is_visible(value), "it uses a value that is not in scope")
            self.require(value.type in VALUE_TYPES, "no value may have a storage type")

    def define(self, values: Iterable[Value]) -> None:
        for value in values:
            self.require(value not in self.visible, "it defines a value again")
            self.visible[value] = None

    def regions(
        self,
        regions: Sequence[nodes.Region],
        yields: Sequence[tuple[Type, ...]],
        inputs: Sequence[Value],
        proceed: Value | None = None,
    ) -> None:
        """Check regions that share one scope."""
        owner, outer = self.statement, len(self.visible)
        self.define(inputs)
        for region, types in zip(regions, yields, strict=True):
            for statement in region.statements:
                self.check(statement)
            self.statement = owner
            self.use(region.yields)
            self.require(_types(region.yields) == types, f"a region must yield {types}")
        if proceed is not None:
            self.use([proceed])
            self.require(proceed.type is Type.BOOL, "proceed must be a bool")
        while len(self.visible) > outer:
            self.visible.popitem()

    def check(self, statement: nodes.Statement) -> None:
        self.statement = statement
        self.use(statement.args)
        match statement:
            case _ if type(statement).__module__ != nodes.__name__ and not isinstance(statement, nodes.If | nodes.Loop):
                # Of a backend's own kind of statement, only the scope of its values is known.
                for region in statement.regions:
                    self.regions([region], [_types(region.yields)], [])
                self.define(() if isinstance(statement, Value) else statement.defines())
            case nodes.Op():
                self.operation(statement)
            case nodes.Access():
                self.access(statement)
            case nodes.Check():
                self.require(statement.condition.type is Type.BOOL, "the condition must be a bool")
                self.require(0 <= statement.site < len(self.kernel.sites), "there is no such site")
                self.require(len(statement.values) <= FAULT_VALUES, "it has too many values")
                self.require(INTEGERS.issuperset(_types(statement.values)), "its values must be integers")
            case nodes.Barrier() | nodes.Collective():
                self.require(self.kernel.group, "the kernel has no groups")
                self.require(NUMBERS.issuperset(_types(statement.args)), "the operand must be a number")
            case nodes.If():
                self.require(statement.condition.type is Type.BOOL, "the condition must be a bool")
                for region in statement.regions:
                    self.regions([region], [_types(statement.results)], [])
                self.define(statement.results)
            case nodes.Loop():
                self.loop(statement)
        if isinstance(statement, Value):
            self.define([statement])

    def operation(self, op: nodes.Op) -> None:
        count, allowed = SIGNATURES[op.opcode]
        types = _types(op.args)
        self.require(len(types) == count, f"it takes {count} operands")
        if op.opcode is Opcode.SELECT:
            self.require(types[0] is Type.BOOL, "the condition must be a bool")
            types = types[1:]
        self.require(len(set(types)) == 1 and types[0] in allowed, f"it does not take {types}")
        if op.opcode not in CASTS:
            self.require(op.type is (Type.BOOL if op.opcode in COMPARISONS else types[0]), "its type is wrong")
        else:
            self.require(op.type in (INTEGERS if op.opcode is Opcode.SATURATE else NUMBERS), "its type is wrong")
            self.require(op.opcode is not Opcode.BITCAST or op.type.bits == types[0].bits, "the sizes differ")

    def access(self, access: nodes.Access) -> None:
        memory = access.memory
        self.require(memory in self.kernel.memories, "the memory is not the kernel's")
        self.require(access.index.type in (Type.I32, Type.I64), "the index must be a signed integer")
        self.require(set(_types(access.args[1:])) <= {memory.element.loaded}, "the value is not of the element's type")
        self.require(isinstance(access, nodes.Load) or memory.space is not Space.CONSTANT, "the memory is constant")
        if isinstance(access, nodes.Atomic):
            self.require(memory.space in (Space.GLOBAL, Space.SHARED), "the memory must be global or shared")
            self.require(memory.element in (INTEGERS if access.kind in ("and", "or", "xor") else NUMBERS), "bad type")
            self.require(len(access.operands) == 1 + (access.kind == "cas"), "the number of operands is wrong")

    def loop(self, loop: nodes.Loop) -> None:
        carried = _types(loop.carried)
        self.require(_types(loop.inits) == carried == _types(loop.results), "the carried types disagree")
        if isinstance(loop, nodes.For):
            limits = set(_types([loop.counter, loop.start, loop.stop]))
            self.require(limits in ({Type.I32}, {Type.I64}), "the counter and its limits must share a signed type")
            self.regions(loop.regions, [carried], [loop.counter, *loop.carried], loop.proceed)
        else:
            self.regions(loop.regions, [(Type.BOOL,), carried], loop.carried)
        self.define(loop.results)
