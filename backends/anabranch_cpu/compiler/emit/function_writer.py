"""A writer of LLVM instructions as text, which is many times quicker than building llvmlite's objects."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
METADATA = '!0 = !{!"branch_weights", i32 2000, i32 1}\n!1 = !{!"branch_weights", i32 1, i32 2000}'


class FunctionWriter:
    """Collects the body of one LLVM function. Values cross blocks in stack slots, which LLVM makes registers."""

    def __init__(self, caller: FunctionWriter | None = None) -> None:
        """Begins a function. One that has a `caller` is in the same module."""
        self.declarations: dict[str, str] = caller.declarations if caller else {}
        self._slots: list[str] = []
        self._shared_slots: dict[tuple[str, str], str] = {}
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def function(self, name: str, parameters: str, *, exported: bool = False) -> str:
        """Returns the text of the whole function, which has no result."""
        heading = f"define {'' if exported else 'internal '}void {name}({parameters}) nounwind {{"
        return "\n".join([heading, "entry:", *self._slots, *self._lines, "  ret void", "}"])

    def do(self, instruction: str) -> None:
        """Writes an instruction that has no result."""
        self._lines.append(f"  {instruction}")

    def value(self, instruction: str) -> str:
        """Writes an instruction, and returns the name of its result."""
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        return name

    def call(self, result: str, name: str, *args: tuple[str, str], flags: str = "") -> str:
        """Writes a call of an intrinsic, and declares it. Each argument is a type and a value."""
        if name not in self.declarations:
            self.declarations[name] = f"declare {result} @{name}({', '.join(type for type, _ in args)})"
        instruction = f"call {flags}{result} @{name}({', '.join(f'{type} {value}' for type, value in args)})"
        if result != "void":
            return self.value(instruction)
        self.do(instruction)
        return ""

    def opaque(self, type: str, counter: str) -> str:
        """Returns a loop's counter as a value of which LLVM knows nothing, at no cost in instructions.

        LLVM then spends no time on strength reduction, which is slow to compile and gains little off the fast path.
        """
        # It would take a `freeze` of the counter itself out of the loop.
        return self.value(f"freeze {type} {self.value(f'or {type} {counter}, 0')}")

    def slot(self, type: str, initial: str | None = None, *, once: bool = False) -> str:
        """Returns the address of a new stack slot. It is set to `initial` here, or with `once` as the call begins."""
        name = f"%slot{next(self._numbers)}"
        self._slots.append(f"  {name} = alloca {type}")
        if once:
            self._slots.append(f"  store {type} {initial}, ptr {name}")
        elif initial is not None:
            self.store(type, initial, name)
        return name

    def shared_slot(self, type: str, purpose: str) -> str:
        """Returns the one stack slot of this type and purpose, for what is used at once."""
        if (type, purpose) not in self._shared_slots:
            self._shared_slots[type, purpose] = self.slot(type)
        return self._shared_slots[type, purpose]

    def load(self, type: str, pointer: str, align: int = 0) -> str:
        return self.value(f"load {type}, ptr {pointer}" + f", align {align}" * bool(align))

    def store(self, type: str, value: str, pointer: str, align: int = 0) -> None:
        self.do(f"store {type} {value}, ptr {pointer}" + f", align {align}" * bool(align))

    def offset(self, element: str, pointer: str, count: str | int, count_type: str = "i64") -> str:
        """Returns the address that is `count` elements past `pointer`."""
        return pointer if count == 0 else self.value(f"getelementptr {element}, ptr {pointer}, {count_type} {count}")

    def prefetch(self, address: str) -> None:
        """Asks for a line in the nearest cache. The address need not be mapped."""
        self.call("void", "llvm.prefetch.p0", ("ptr", address), ("i32", "0"), ("i32", "3"), ("i32", "1"))

    def shuffle(self, vector: str, one: str, order: list[int], other: str = "poison") -> str:
        """Returns these lanes of two vectors of a type, the second's counted on from the first's."""
        indices = ", ".join(f"i32 {position}" for position in order)
        return self.value(f"shufflevector {vector} {one}, {vector} {other}, <{len(order)} x i32> <{indices}>")

    def joined(self, element: str, length: int, pieces: list[str]) -> str:
        """Returns vectors of one length end to end, padded until their number is a power of two."""
        while len(pieces) > 1:
            pairs = itertools.zip_longest(pieces[::2], pieces[1::2], fillvalue="poison")
            pieces = [self.shuffle(f"<{length} x {element}>", a, list(range(2 * length)), b) for a, b in pairs]
            length *= 2
        return pieces[0]

    def label(self, name: str) -> str:
        """Returns a new label, which is not yet placed."""
        return f"{name}{next(self._numbers)}"

    def place(self, label: str) -> None:
        """Begins a block. The one before must have ended."""
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def enter(self, label: str) -> None:
        """Falls through into a new block."""
        self.jump(label)
        self.place(label)

    def branch(self, condition: str, if_true: str, if_false: str, likely: bool | None = None) -> None:
        self.do(f"br i1 {condition}, label %{if_true}, label %{if_false}{_WEIGHTS[likely]}")

    def leave(self, label: str) -> None:
        """Jumps, and begins a block that nothing reaches, for whatever the caller writes next."""
        self.jump(label)
        self.place(self.label("unreached"))

    def leave_unless(self, condition: str, label: str, likely: bool | None = None) -> None:
        """Goes on in a new block if the condition holds, and otherwise jumps to `label`."""
        following = self.label("then")
        self.branch(condition, following, label, likely)
        self.place(following)

    @contextmanager
    def counting(self, count: int | str) -> Iterator[str]:
        """Writes a loop around the block, and yields its i64 counter. It runs `count` times, at least once."""
        slot, top = self.slot("i64", "0"), self.label("count")
        self.enter(top)
        number = self.load("i64", slot)
        yield number
        following = self.value(f"add i64 {number}, 1")
        self.store("i64", following, slot)
        self.leave_unless("true" if count == 1 else self.value(f"icmp eq i64 {following}, {count}"), top)

    @contextmanager
    def each_bit(self, bits: str) -> Iterator[str]:
        """Writes a loop over the set bits of an i64, lowest first, and yields the bit's number. There must be one."""
        slot, top = self.slot("i64", bits), self.label("bit")
        self.enter(top)
        waiting = self.load("i64", slot)
        yield self.call("i64", "llvm.cttz.i64", ("i64", waiting), ("i1", "true"))
        rest = self.value(f"and i64 {waiting}, {self.value(f'sub i64 {waiting}, 1')}")
        self.store("i64", rest, slot)
        self.leave_unless(self.value(f"icmp eq i64 {rest}, 0"), top)

    @contextmanager
    def when(self, condition: str, likely: bool | None = None) -> Iterator[str]:
        """Writes a branch that runs the block only if the condition holds, and yields the label after it."""
        end = self.label("end")
        self.leave_unless(condition, end, likely)
        yield end
        self.enter(end)
