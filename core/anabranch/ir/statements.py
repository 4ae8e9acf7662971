"""The statements of the IR, and the regions that hold them.

Control flow is structured: there is no break, return or goto, only nested regions that yield values.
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
"""The update that an `Atomic` makes. "cas" is compare-and-swap."""
CollectiveKind: TypeAlias = Literal["sum", "min", "max", "cumsum"]
"""The function by which a `Collective` combines its operands."""


class Statement:
    """The base of all statements. One that is also a `Value` stands for its own result.

    A backend may define statements of its own. Such a statement has all effects unless it declares fewer, is never
    uniform, and has its class and attributes in the kernel's text.
    """

    args: tuple[Value, ...] = ()
    """The values that the statement reads."""
    regions: tuple[Region, ...] = ()
    """The regions nested in the statement."""
    where: Location | None = None
    """The place in the user's source that the statement came from."""
    effects: Effects = ALL
    """The statement's own side effects, without those inside its regions. One that declares none has them all."""

    def uses(self) -> tuple[Value, ...]:
        """Return every value that the statement reads, what its regions yield included."""
        uses = self.args
        for region in self.regions:
            uses += tuple(region.yields)
        return uses

    def defines(self) -> tuple[Value, ...]:
        """Return the statement's results, and a loop's own variables."""
        return (self,) if isinstance(self, Value) else ()


@dataclass(eq=False, slots=True)
class Region:
    """A block of statements. A value is visible from its definition to the end of its region."""

    statements: list[Statement] = field(default_factory=list)
    """The statements, in the order in which they run."""
    yields: tuple[Value, ...] = ()
    """The values that the region hands to the statement that encloses it."""

    def walk(self) -> Iterator[Statement]:
        """Yield every statement at any depth, each before those inside it."""
        pending = self.statements[::-1]
        while pending:
            statement = pending.pop()
            yield statement
            if statement.regions:
                for region in statement.regions[::-1]:
                    pending += region.statements[::-1]

    def effects(self) -> Effects:
        """Return the side effects of all the region's statements, at any depth."""
        found: list[Effects] = []
        _collect_effects(self, found)
        return combined(found)


def _collect_effects(region: Region, found: list[Effects]) -> None:
    for statement in region.statements:
        if type(statement) is not Op:
            found.append(statement.effects)
            for inner in statement.regions:
                _collect_effects(inner, found)


class Op(Statement, Value):
    """A pure operation on `args`, and its result."""

    effects = PURE

    def __init__(self, opcode: Opcode, args: tuple[Value, ...], type: Type, exact: bool = False) -> None:
        Value.__init__(self, type)
        self.opcode = opcode
        """The kind of operation."""
        self.args = args
        self.exact = exact
        """Whether the operation must be computed as it stands: no math mode may fuse or rearrange it."""


class Subscript(NamedTuple):
    """An element as the user would name it, such as `image[i, j]`."""

    array: str
    """The user's name for the array."""
    indices: tuple[Value, ...]
    """The index on each of the array's axes."""


class Access(Statement):
    """The base of the statements that read or write one element of a memory."""

    memory: Memory
    """The memory that holds the element."""
    subscript: Subscript | None = None
    """The element in the user's terms. Only a debug target gets it."""

    @property
    def index(self) -> Value:
        """The element's position in the memory: a signed integer that counts elements, and is in range."""
        return self.args[0]

    @property
    def effects(self) -> Effects:  # type: ignore[override]
        """A read of the memory for a load, a write for a store, and both for an atomic."""
        memory = (self.memory,)
        return Effects(() if isinstance(self, Store) else memory, () if isinstance(self, Load) else memory)


class Load(Access, Value):
    """A read of one element, and its value. An 8- or 16-bit element gives an `I32`."""

    def __init__(self, memory: Memory, index: Value) -> None:
        element = memory.element
        Value.__init__(self, element.loaded, (element.lowest, element.highest) if element.is_integer else None)
        self.memory = memory
        self.args = (index,)


class Store(Access):
    """A write of one element. An 8- or 16-bit element keeps the low bits of an `I32`."""

    def __init__(self, memory: Memory, index: Value, value: Value) -> None:
        self.memory = memory
        self.args = (index, value)

    @property
    def value(self) -> Value:
        """The value that is written."""
        return self.args[1]


class Atomic(Access, Value):
    """A relaxed read-modify-write of a 32- or 64-bit element, global or shared, and the element's old value.

    "cas" takes (expected, new), compares bits, and never fails without cause. The other kinds take one operand. On
    floats, "min" and "max" store only an operand that compares less or greater than the element.
    """

    def __init__(self, kind: AtomicKind, memory: Memory, index: Value, operands: Sequence[Value]) -> None:
        Value.__init__(self, memory.element)
        self.kind: AtomicKind = kind
        """The update that is made."""
        self.memory = memory
        self.args = (index, *operands)

    @property
    def operands(self) -> tuple[Value, ...]:
        """The values with which the element is updated: `args` without the index."""
        return self.args[1:]


class Check(Statement):
    """A run-time check, such as a bounds check. A backend meets it only if its target lists "check".

    Unless `condition` holds, the item faults: it reports its `site` and `values` in the launch's fault record (see
    `FAULT_WORDS`), and does nothing more. Other items go on. Its group must not hang, and may stop at its next barrier
    or collective.
    """

    effects = Effects(stops=True)

    def __init__(self, condition: Value, site: int, values: Sequence[Value]) -> None:
        self.site = site
        """The position of the check's `Site` in `Kernel.sites`."""
        self.args = (condition, *values)

    @property
    def condition(self) -> Value:
        """The bool that is true if the check passes."""
        return self.args[0]

    @property
    def values(self) -> tuple[Value, ...]:
        """The integers that go into the fault record, at most `FAULT_VALUES`."""
        return self.args[1:]


class Barrier(Statement):
    """A wait for the whole group, which makes its earlier stores, shared and global, visible within it.

    All items of the group reach it together.
    """

    effects = Effects(synchronises=True)


class Collective(Statement, Value):
    """A reduction or a scan of one number from each item of the group, and its result.

    A backend meets it only if its target lists "collective". It is also a barrier, so all items reach it together.
    "min" and "max" give NaN if any operand is NaN. "cumsum" is inclusive, in row-major order. With the capability
    "ieee-specials", a sum of negative zeros is `-0.0`.
    """

    effects = Barrier.effects

    def __init__(self, kind: CollectiveKind, operand: Value) -> None:
        Value.__init__(self, operand.type)
        self.kind: CollectiveKind = kind
        """The function that combines the operands."""
        self.args = (operand,)


class If(Statement):
    """A branch, which runs `then` or `otherwise`. The yields of the one that ran become its `results`."""

    effects = PURE
    chooses_version = False
    """Whether this is the branch by which the launch's parameters choose between two versions of the whole body.

    `then` is the checked version, which has every check, and `otherwise` is the quick version, which has fewer.
    """

    def __init__(self, condition: Value, then: Region, otherwise: Region, unlikely: bool = False) -> None:
        self.args = (condition,)
        self.regions = (then, otherwise)
        self.then = then
        """The region that runs if the condition is true."""
        self.otherwise = otherwise
        """The region that runs if the condition is false."""
        self.unlikely = unlikely
        """A hint that few items take `then`."""
        self.results = tuple(Variable(value.type) for value in then.yields)
        """A variable for each value that the regions yield."""

    def defines(self) -> tuple[Value, ...]:
        return self.results

    @property
    def condition(self) -> Value:
        """The bool that chooses the region."""
        return self.args[0]


class Loop(Statement):
    """The base of `For` and `While`.

    The `carried` variables start as `inits`, and take the body's yields, all at once, after each iteration.
    """

    effects = PURE
    carried: tuple[Variable, ...]
    """The variables that go from one iteration to the next."""
    body: Region
    """The region that each iteration runs. It yields the next values of `carried`."""
    results: tuple[Variable, ...]
    """The last values of `carried`, for use after the loop."""

    def defines(self) -> tuple[Value, ...]:
        return self.carried + self.results

    @property
    def inits(self) -> tuple[Value, ...]:
        """The first values of `carried`."""
        return self.args[len(self.args) - len(self.carried) :]


class For(Loop):
    """A counted loop, which runs the body for each `counter` in `range(start, stop)`."""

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
        """A backend's own mark on a loop over items that it has built, or None. Passes keep such a loop and its mark.
        """
        self.counter = counter
        """The loop's variable, which has the signed type of `start` and `stop`."""
        self.args = (start, stop, *inits)
        self.carried = tuple(carried)
        self.regions = (body,)
        self.body = body
        self.proceed = proceed
        """A bool that is visible at the end of the body, or None. If it is false after an iteration, that was the last.
        """
        self.results = tuple(Variable(value.type) for value in carried)

    def uses(self) -> tuple[Value, ...]:
        return super().uses() + ((self.proceed,) if self.proceed else ())

    def defines(self) -> tuple[Value, ...]:
        return (self.counter, *super().defines())

    @property
    def start(self) -> Value:
        """The counter's first value."""
        return self.args[0]

    @property
    def stop(self) -> Value:
        """The limit that the counter does not reach."""
        return self.args[1]


class While(Loop):
    """A loop that runs `head`, which yields one bool, and then the body if that is true."""

    def __init__(self, carried: Sequence[Variable], inits: Sequence[Value], head: Region, body: Region) -> None:
        self.args = tuple(inits)
        self.carried = tuple(carried)
        self.regions = (head, body)
        self.head = head
        """The region that computes the condition before each iteration. The body sees its values."""
        self.body = body
        self.results = tuple(Variable(value.type) for value in carried)

    @property
    def condition(self) -> Value:
        """The bool that the head yields."""
        return self.head.yields[0]


class Print(Statement):
    """A write of `template.format(*args)` to standard output, with no newline added. Only a debug target meets it."""

    effects = Effects(writes=None)

    def __init__(self, template: str, values: Sequence[Value]) -> None:
        self.template = template
        """The text, with a field of `str.format` for each of `args`."""
        self.args = tuple(values)


class Breakpoint(Statement):
    """A place at which the debugger opens, showing `where`. Only a debug target meets it."""

    effects = Effects(None, None, stops=True)

    def __init__(self, names: Mapping[str, Any], values: Sequence[Value], stops: bool = True) -> None:
        self.stops = stops
        """Whether the debugger opens here. If not, this marks the start of a source statement, for stepping."""
        self.names = names
        """The variables in scope, by name, as JSON-like data in which an int is a position in `args`.

        A scalar is `3`, a tuple is a list of descriptions, and an array is
        `{"memory": position in Kernel.memories, "offset": 0, "shape": [1], "strides": [2]}`, counted in elements.
        From an `ir_version` of 3, a complex number is `{"real": 0, "imag": 1}`, and an array of halves or of complex
        numbers also has the name of its `"dtype"`, whose elements it counts.
        """
        self.args = tuple(values)
