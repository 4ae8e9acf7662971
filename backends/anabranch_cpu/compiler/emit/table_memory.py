"""The memory of an update table, which holds what a thread has still to apply to an array. It has two forms.

It begins as a *window*: a dense copy of the *lines* of the array from the least to the greatest that have been updated.
If those outgrow it, it becomes a direct-mapped *cache* for the rest of the launch. Each *entry* then stands for one
line, and its *tag* is that line's number, or -1. Both forms reach a little past their last line, so that only the first
element of an update has to be looked up.

Only when the form changes, an entry is evicted, or the thread leaves, do the elements that have changed get real
atomics. Where updates are too scattered for a cache to pay, it *rests* for a while, and they are made at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.atomics import identity, update_several
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import literal, scalar_type
from anabranch_cpu.compiler.plan_ir import MOST_FIELDS, DeferredAtomic

Word = Literal["bits", "floor", "low", "count", "origin", "is_cache", "waste", "rest"]
"""The 64-bit words of a table's header.

| Word | Holds |
|---|---|
| bits | The base-2 logarithm of the number of lines that this launch may use |
| floor | The least index that the window can grow to |
| low, count | The indices at which an update may begin in the window. A cache has none. |
| origin | The address that index 0 would have in the window |
| waste | By how much evictions have lately cost more than the cache saved |
| rest | How many more updates pass the cache by |
"""

OVERHANG = 64
"""The elements that a window has past its last line, which are as many as the longest step has items."""
_LINE_BYTES = 64
_LINE_BITS = 16, 3
"""The base-2 logarithm of the most lines that all the tables of a kernel have together."""
_FEWEST_LINE_BITS = 8, 1
_EVICTION_COST = 8
"""The cost of an eviction beyond its atomics, in what the cache saves on one element's update."""
_MOST_WASTE = 4096, 16
_REST = 16
"""The number of updates that pass a cache by, for each unit of the waste that made it rest."""
_SCRAMBLER = 1237
"""The multiple of a line's high bits that is added to its low ones, so that the planes of a grid do not collide."""


class TableMemory:
    """Emits the code that finds an element in a table, and that empties it. It lies at `start` in the scratch."""

    def __init__(self, kernel: ir.Kernel, atomics: Sequence[DeferredAtomic], start: int, sharers: int) -> None:
        self._atomic, nbytes = atomics[0], atomics[0].type.nbytes
        self._element = scalar_type(self._atomic.type)
        self._tag = "i64" if kernel.wide else "i32"
        self._line = _LINE_BYTES // nbytes
        self._width = self._line + MOST_FIELDS * any(len(atomic.operands) > 1 for atomic in atomics)
        self._most_bits = max(kernel.threshold(*_LINE_BITS) - (sharers - 1).bit_length(), 1)
        self._fewest_bits = min(kernel.threshold(*_FEWEST_LINE_BITS), self._most_bits)
        self._most_waste = kernel.threshold(*_MOST_WASTE)
        self._updates = max(atomic.per_item for atomic in atomics)
        self._start, self._tags = start, start + _LINE_BYTES
        self._elements = self._tags + max(8 << self._most_bits, _LINE_BYTES)
        self.end = self._elements + ((self._width << self._most_bits) + OVERHANG) * nbytes
        self.end += -self.end % _LINE_BYTES + _LINE_BYTES  # `update_several` reads a little further

    def get(self, f: FunctionWriter, word: Word) -> str:
        return f.load("ptr" if word == "origin" else "i64", self._address(f, word))

    def set(self, f: FunctionWriter, word: Word, value: str) -> None:
        f.store("ptr" if word == "origin" else "i64", value, self._address(f, word))

    def _address(self, f: FunctionWriter, word: Word) -> str:
        return f.offset("i8", "%scratch", self._start + 8 * get_args(Word).index(word))

    def open(self, f: FunctionWriter, items: str) -> None:
        """Emits the making of an empty window. A small launch may use only some lines, and so has few to empty."""
        f.store("<8 x i64>", "zeroinitializer", self._address(f, "bits"), align=8)
        zeros = f.call("i64", "llvm.ctlz.i64", ("i64", items), ("i1", "false"))
        wanted = f.value(f"sub i64 {64 + (self._updates // self._line).bit_length() - 2}, {zeros}")
        self.set(f, "bits", _extreme(f, "min", _extreme(f, "max", wanted, self._fewest_bits), self._most_bits))

    def is_in_window(self, f: FunctionWriter, index: str) -> str:
        distance = f.value(f"sub i64 {index}, {self.get(f, 'low')}")
        return f.value(f"icmp ult i64 {distance}, {self.get(f, 'count')}")

    def in_window(self, f: FunctionWriter, index: str) -> str:
        """Returns the address of an element that is in the window."""
        return f.offset(self._element, self.get(f, "origin"), index)

    def widen(self, f: FunctionWriter, index: str, otherwise: str) -> None:
        """Emits the growth of the window to an index outside it, or else a jump to the label `otherwise`."""
        line, count = f.value(f"and i64 {index}, {-self._line}"), self.get(f, "count")
        room = f.value(f"shl i64 {self._line}, {self.get(f, 'bits')}")
        is_empty = f.value(f"icmp eq i64 {count}, 0")
        with f.when(is_empty):
            # Later indices may lie on either side of the first.
            floor = _extreme(f, "max", f.value(f"sub i64 {line}, {f.value(f'lshr i64 {room}, 1')}"), 0)
            elements = f.offset("i8", "%scratch", self._elements)
            self.set(f, "origin", f.offset(self._element, elements, f.value(f"sub i64 0, {floor}")))
            self.set(f, "floor", floor)
            self.set(f, "low", line)
        height = f.value(f"sub i64 {line}, {self.get(f, 'floor')}")
        f.leave_unless(f.value(f"icmp ult i64 {height}, {room}"), otherwise)
        low = self.get(f, "low")
        high, past_line = f.value(f"add i64 {low}, {count}"), f.value(f"add i64 {line}, {self._line}")
        is_below = f.value(f"icmp slt i64 {line}, {low}")
        above = f.value(f"select i1 {is_empty}, i64 {line}, i64 {f.value(f'add i64 {high}, {OVERHANG}')}")
        first = f.value(f"select i1 {is_below}, i64 {line}, i64 {above}")
        stop = f.value(f"select i1 {is_below}, i64 {low}, i64 {f.value(f'add i64 {past_line}, {OVERHANG}')}")
        added, vector = self.in_window(f, first), f"<{self._line} x {self._element}>"
        with f.counting(self._line_of(f, f.value(f"sub i64 {stop}, {first}"))) as number:
            f.store(vector, self._identities(), f.offset(vector, added, number), align=16)
        low = _extreme(f, "min", low, line)
        self.set(f, "low", low)
        self.set(f, "count", f.value(f"sub i64 {_extreme(f, 'max', high, past_line)}, {low}"))

    def become_cache(self, f: FunctionWriter) -> None:
        """Emits the making of an empty cache, in place of a window that has been applied."""
        self.set(f, "count", "0")
        self.set(f, "is_cache", "1")
        step, lines = 1 << min(self._fewest_bits, 4), f.value(f"shl i64 1, {self.get(f, 'bits')}")
        with f.counting(f.value(f"udiv i64 {lines}, {step}")) as number:
            tags, vector = f.offset("i8", "%scratch", self._tags), f"<{step} x {self._tag}>"
            f.store(vector, f"splat ({self._tag} -1)", f.offset(vector, tags, number), align=8)

    def in_cache(self, f: FunctionWriter, base: str, bits: str, index: str) -> str:
        """Returns the address of an element in the cache, from which another line may have to be evicted."""
        line = self._line_of(f, index)
        high = f.value(f"mul i64 {f.value(f'lshr i64 {line}, {bits}')}, {_SCRAMBLER}")
        last = f.value(f"sub i64 {f.value(f'shl i64 1, {bits}')}, 1")
        tag_at, entry = self._entry(f, f.value(f"and i64 {f.value(f'add i64 {line}, {high}')}, {last}"))
        tag, old = line if self._tag == "i64" else f.value(f"trunc i64 {line} to i32"), f.load(self._tag, tag_at)
        with f.when(f.value(f"icmp ne {self._tag} {old}, {tag}"), likely=False):
            with f.when(f.value(f"icmp sge {self._tag} {old}, 0")):
                target = f.offset(f"[{self._line} x {self._element}]", base, old, self._tag)
                changed = self._apply_line(f, target, entry, self._width)
                self._count_eviction(f, f.call("i64", "llvm.ctpop.i64", ("i64", changed)))
            f.store(self._tag, tag, tag_at)
            f.store(f"<{self._width} x {self._element}>", self._identities(), entry, align=16)
        return f.offset(self._element, entry, f.value(f"and i64 {index}, {self._line - 1}"))

    def _count_eviction(self, f: FunctionWriter, atomics: str) -> None:
        """Emits the test of whether the cache pays, which it does if each real atomic stands for several updates."""
        cost = f.value(f"add i64 {f.value(f'mul i64 {atomics}, 2')}, {_EVICTION_COST}")
        waste = f.value(f"add i64 {self.get(f, 'waste')}, {cost}")
        self.set(f, "waste", waste)
        with f.when(f.value(f"icmp sgt i64 {waste}, {self._most_waste}"), likely=False):
            self.set(f, "waste", "0")
            self.set(f, "rest", str(self._most_waste * _REST))

    def apply(self, f: FunctionWriter, base: str) -> None:
        """Emits the atomics for all that the table holds."""
        line, count = f"[{self._line} x {self._element}]", self.get(f, "count")
        with f.when(f.value(f"icmp ne i64 {count}, 0")):
            low = self.get(f, "low")
            target, held = f.offset(self._element, base, low), self.in_window(f, low)
            with f.counting(self._line_of(f, f.value(f"add i64 {count}, {OVERHANG}"))) as number:
                self._apply_line(f, f.offset(line, target, number), f.offset(line, held, number), self._line)
        with (
            f.when(f.value(f"icmp ne i64 {self.get(f, 'is_cache')}, 0")),
            f.counting(f.value(f"shl i64 1, {self.get(f, 'bits')}")) as number,
        ):
            tag_at, entry = self._entry(f, number)
            tag = f.load(self._tag, tag_at)
            with f.when(f.value(f"icmp sge {self._tag} {tag}, 0")):
                self._apply_line(f, f.offset(line, base, tag, self._tag), entry, self._width)

    def _apply_line(self, f: FunctionWriter, target: str, held: str, width: int) -> str:
        """Emits the atomics for those of `width` elements that have changed, and returns a bit for each of those."""
        vector, words = f"<{width} x {self._element}>", f"<{width} x i{self._atomic.type.bits}>"
        now, before = (
            f.value(f"bitcast {vector} {v} to {words}") for v in (f.load(vector, held, 16), self._identities())
        )
        differs = f.value(f"icmp ne {words} {now}, {before}")
        changed = f.value(f"zext i{width} {f.value(f'bitcast <{width} x i1> {differs} to i{width}')} to i64")
        with f.when(f.value(f"icmp ne i64 {changed}, 0")):
            update_several(f, self._atomic, target, held, changed)
        return changed

    def _entry(self, f: FunctionWriter, number: str) -> tuple[str, str]:
        """Returns the addresses of an entry's tag and of its elements."""
        tags, entries = (f.offset("i8", "%scratch", start) for start in (self._tags, self._elements))
        return f.offset(self._tag, tags, number), f.offset(f"[{self._width} x {self._element}]", entries, number)

    def _line_of(self, f: FunctionWriter, index: str) -> str:
        return f.value(f"lshr i64 {index}, {self._line.bit_length() - 1}")

    def _identities(self) -> str:
        return f"splat ({self._element} {literal(identity(self._atomic.kind, self._atomic.type))})"


def _extreme(f: FunctionWriter, which: str, one: str, other: str | int) -> str:
    return f.call("i64", f"llvm.s{which}.i64", ("i64", one), ("i64", str(other)))
