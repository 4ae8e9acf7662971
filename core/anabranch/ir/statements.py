"""Statements. Control flow is structured: there is no break, return or goto, only nested regions that yield values.

A value is visible from its definition to the end of its region, nested regions included.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from anabranch.errors import Location
from anabranch.ir.effects import ALL, PURE, Effects, combined
from anabranch.ir.opcodes import Opcode
from anabranch.ir.types import Type
from anabranch.ir.values import Memory, Value, Variable

AtomicKind: TypeAlias = Literal["add", "min", "max", "and", "or", "xor", "exchange", "cas"]
CollectiveKind: TypeAlias = Literal["sum", "min", "max", "cumsum"]


class Statement:
    """One step of an item. `args` are the values that it reads, and `where` is the source that it came from."""

    args: tuple[Value, ...] = ()
    regions: tuple[Region, ...] = ()
    where: Location | None = None
    effects: Effects = ALL
    """Its own, without those inside its regions. A statement that declares none has them all."""

    def uses(self) -> tuple[Value, ...]:
        """All that it reads, what its regions yield included."""
        return self.args + tuple(value for region in self.regions for value in region.yields)

    def defines(self) -> tuple[Value, ...]:
        """Its results, and a loop's own variables."""
        return (self,) if isinstance(self, Value) else ()


@dataclass(eq=False, slots=True)
class Region:
    """Statements in order, and the values that they hand to the enclosing statement."""

    statements: list[Statement] = field(default_factory=list)
    yields: tuple[Value, ...] = ()

    def walk(self) -> Iterator[Statement]:
        """Every statement at any depth, each before those inside it."""
        pending = self.statements[::-1]
        while pending:
            statement = pending.pop()
            yield statement
            for region in reversed(statement.regions):
                pending += reversed(region.statements)

    def effects(self) -> Effects:
        """Those of all its statements, at any depth."""
        return combined([statement.effects for statement in self.walk()])


class Op(Statement, Value):
    """A pure operation, and its result. If `exact`, the kernel's math mode may not fuse or rearrange it."""

    effects = PURE

    def __init__(self, opcode: Opcode, args: tuple[Value, ...], type: Type, exact: bool = False) -> None:
        Value.__init__(self, type)
        self.opcode = opcode
        self.args = args
        self.exact = exact


class Subscript(NamedTuple):
    """An element as the user would name it, such as `image[i, j]`. Present only for a debug target."""

    array: str
    indices: tuple[Value, ...]


class Access(Statement):
    """A use of one element. `index` counts elements from the start of the memory, and is in range."""

    memory: Memory
    subscript: Subscript | None = None

    @property
    def index(self) -> Value:
        return self.args[0]

    @property
    def effects(self) -> Effects:  # type: ignore[override]
        memory = (self.memory,)
        return Effects(() if isinstance(self, Store) else memory, () if isinstance(self, Load) else memory)


class Load(Access, Value):
    def __init__(self, memory: Memory, index: Value) -> None:
        element = memory.element
        Value.__init__(self, element.loaded, (element.lowest, element.highest) if element.is_integer else None)
        self.memory = memory
        self.args = (index,)


class Store(Access):
    """An 8- or 16-bit element keeps the low bits of the value."""

    def __init__(self, memory: Memory, index: Value, value: Value) -> None:
        self.memory = memory
        self.args = (index, value)

    @property
    def value(self) -> Value:
        return self.args[1]


class Atomic(Access, Value):
    """A relaxed read-modify-write of a 32- or 64-bit element, and the old value.

    "cas" takes (expected, new) and compares bits; the others take one operand. On floats, "min" and "max" store the
    operand only if it compares less or greater than the element.
    """

    def __init__(self, kind: AtomicKind, memory: Memory, index: Value, operands: Sequence[Value]) -> None:
        Value.__init__(self, memory.element)
        self.kind: AtomicKind = kind
        self.memory = memory
        self.args = (index, *operands)

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.args[1:]


class Check(Statement):
    """Unless `condition` holds, the item faults: it claims the launch's fault record, and does nothing more.

    Other items go on, except that those of its group may stop before their next barrier or collective. `site` indexes
    `Kernel.sites`, and `values` (integers) go into the record.
    """

    effects = Effects(stops=True)

    def __init__(self, condition: Value, site: int, values: Sequence[Value]) -> None:
        self.site = site
        self.args = (condition, *values)

    @property
    def condition(self) -> Value:
        return self.args[0]

    @property
    def values(self) -> tuple[Value, ...]:
        return self.args[1:]


class Barrier(Statement):
    """Waits for the whole group, and makes its earlier stores, shared and global, visible within it."""

    effects = Effects(synchronises=True)


class Collective(Statement, Value):
    """Combines a number from each item of the group. All must reach it, and it orders memory as a barrier does.

    "cumsum" is inclusive, in row-major order. "min" and "max" give NaN if any operand is NaN.
    """

    effects = Barrier.effects

    def __init__(self, kind: CollectiveKind, operand: Value) -> None:
        Value.__init__(self, operand.type)
        self.kind: CollectiveKind = kind
        self.args = (operand,)


class If(Statement):
    """Runs one region, whose yields become `results`. `unlikely` says that few items take `then`."""

    effects = PURE
    chooses_version = False
    """Whether the parameters here choose between two whole bodies: `then` has every check, and `otherwise` fewer."""

    def __init__(self, condition: Value, then: Region, otherwise: Region, unlikely: bool = False) -> None:
        self.args = (condition,)
        self.regions = (then, otherwise)
        self.then = then
        self.otherwise = otherwise
        self.unlikely = unlikely
        self.results = tuple(Variable(value.type) for value in then.yields)

    def defines(self) -> tuple[Value, ...]:
        return self.results

    @property
    def condition(self) -> Value:
        return self.args[0]


class Loop(Statement):
    """`carried` start as `inits`, and take the body's yields after each pass. `results` are their last values."""

    effects = PURE
    carried: tuple[Variable, ...]
    body: Region
    results: tuple[Variable, ...]

    def defines(self) -> tuple[Value, ...]:
        return self.carried + self.results

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.args[len(self.args) - len(self.carried) :]


class For(Loop):
    """Runs the body for each `counter` in `range(start, stop)`.

    `proceed`, if given, is a bool visible at the end of the body. When it is false, that pass was the last.
    `schedule` is a backend's own mark on a loop over items that it has built. Passes keep such a loop and its mark.
    """

    def __init__(
        self,
        counter: Variable,
        start: Value,
        stop: Value,
        carried: Sequence[Variable],
        inits: Sequence[Value],
        body: Region,
        proceed: Value | None = None,
        schedule: object = None,
    ) -> None:
        self.schedule = schedule
        self.counter = counter
        self.args = (start, stop, *inits)
        self.carried = tuple(carried)
        self.regions = (body,)
        self.body = body
        self.proceed = proceed
        self.results = tuple(Variable(value.type) for value in carried)

    def uses(self) -> tuple[Value, ...]:
        return super().uses() + ((self.proceed,) if self.proceed else ())

    def defines(self) -> tuple[Value, ...]:
        return (self.counter, *super().defines())

    @property
    def start(self) -> Value:
        return self.args[0]

    @property
    def stop(self) -> Value:
        return self.args[1]


class While(Loop):
    """Runs `head`, which yields one bool, and then the body if that is true. The body sees the head's values."""

    def __init__(self, carried: Sequence[Variable], inits: Sequence[Value], head: Region, body: Region) -> None:
        self.args = tuple(inits)
        self.carried = tuple(carried)
        self.regions = (head, body)
        self.head = head
        self.body = body
        self.results = tuple(Variable(value.type) for value in carried)

    @property
    def condition(self) -> Value:
        return self.head.yields[0]


class Print(Statement):
    """Writes `template.format(*args)` to standard output, adding no newline. Only a debug target meets it."""

    effects = Effects(writes=None)

    def __init__(self, template: str, values: Sequence[Value]) -> None:
        self.template = template
        self.args = tuple(values)


class Breakpoint(Statement):
    """Opens the debugger at `where`. Only a debug target meets it.

    `names` describes the variables in scope as JSON-like data, in which an int is a position in `args`:
    a scalar is `3`, a tuple is a list of descriptions, and an array is
    `{"memory": position in Kernel.memories, "offset": 0, "shape": [1], "strides": [2]}`, counted in elements.
    One that `stops` nothing marks the start of a source statement, for a debugger that is stepping.
    """

    effects = Effects(None, None, stops=True)

    def __init__(self, names: Mapping[str, Any], values: Sequence[Value], stops: bool = True) -> None:
        self.stops = stops
        self.names = names
        self.args = tuple(values)
