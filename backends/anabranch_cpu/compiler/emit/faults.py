"""Emits the code that notes a call's first fault in scratch memory, and reports it when the call ends.

A function call at the place of the fault would cost the hot code around it its vector registers.
"""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.lanes import scalar_type
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import ItemCheck

_ENTRIES = ir.FAULT_WORDS // 2
_RECORD_BYTES = 8 * _ENTRIES
SCRATCH_BYTES = 3 * _RECORD_BYTES
"""The scratch memory for faults: the first one's record, one for later ones, and a pointer to that in use."""


class FaultEmitter:
    """Emits the recording of faults for one function. Making one emits the code that clears the record."""

    def __init__(self, values: ValueMap) -> None:
        self._values = values
        f = values.f
        self._first, self._later, self._in_use = (f.offset("i8", "%scratch", at * _RECORD_BYTES) for at in range(3))
        f.store(f"<{_ENTRIES} x i64>", "zeroinitializer", self._first, align=8)
        f.store("ptr", self._first, self._in_use)
        self.group_failed = f.slot("i1", "false")

    def note(self, check: ItemCheck, lane: str) -> None:
        """Emits the stores that record a failed check, with the item and the operands of one lane."""
        values, f = self._values, self._values.f
        record = f.load("ptr", self._in_use)
        f.store("ptr", self._later, self._in_use)
        f.store("i64", str(check.site + 1), record)
        f.store("i1", "true", self.group_failed)
        for first_word, numbers in ((ir.FAULT_ITEM_WORD, check.item), (ir.FAULT_VALUE_WORD, check.operands)):
            for entry, number in enumerate(numbers, first_word // 2):
                value = values.in_lane(number, lane)
                if number.type.bits < 64:
                    extend = "sext" if number.type.is_signed else "zext"
                    value = f.value(f"{extend} {scalar_type(number.type)} {value} to i64")
                f.store("i64", value, f.offset("i64", record, entry))

    def report(self, buffer: str, offset: ir.Value) -> None:
        """Emits the copy of the first fault to the launch's fault record, unless another thread has claimed it."""
        f = self._values.f
        site = f.load("i32", self._first)
        with f.when(f.value(f"icmp ne i32 {site}, 0"), likely=False):
            record = f.offset("i32", buffer, self._values.scalar(offset))
            outcome = f.value(f"cmpxchg ptr {record}, i32 0, i32 {site} monotonic monotonic")
            with f.when(f.value(f"extractvalue {{i32, i1}} {outcome}, 1")):
                rest = f"<{_ENTRIES - 1} x i64>"
                f.store(rest, f.load(rest, f.offset("i64", self._first, 1), 8), f.offset("i64", record, 1), align=4)
