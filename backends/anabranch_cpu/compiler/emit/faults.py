"""Notes the first fault of a call on the stack, and reports it when the call ends.

A call at the place of the fault would cost the hot code around it its vector registers.
"""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.lanes import scalar_type
from anabranch_cpu.compiler.emit.values import Values

_ENTRIES = ir.FAULT_WORDS // 2
_RECORD = f"[{_ENTRIES} x i64]"


class Faults:
    def __init__(self, values: Values, ndim: int) -> None:
        self._values = values
        self._ndim = ndim
        f = values.f
        # Later faults go to the second record, which nobody reads.
        self._records = f.slot(f"[2 x {_RECORD}]")
        f.store(f"<{_ENTRIES} x i64>", "zeroinitializer", self._records, align=8)
        self.group_failed = f.slot("i1", "false")

    def note(self, check: ir.Check, lane: str) -> None:
        values, f = self._values, self._values.f
        is_later = f.value(f"icmp ne i64 {f.load('i64', self._records)}, 0")
        record = f.offset(_RECORD, self._records, f.value(f"zext i1 {is_later} to i64"))
        f.store("i64", str(check.site + 1), record)
        f.store("i1", "true", self.group_failed)
        operands, item = check.values[: -self._ndim], check.values[-self._ndim :]
        for first_word, numbers in ((ir.FAULT_ITEM_WORD, item), (ir.FAULT_VALUE_WORD, operands)):
            for entry, number in enumerate(numbers, first_word // 2):
                value = values.in_lane(number, lane)
                if number.type.bits < 64:
                    extend = "sext" if number.type.is_signed else "zext"
                    value = f.value(f"{extend} {scalar_type(number.type)} {value} to i64")
                f.store("i64", value, f.offset("i64", record, entry))

    def report(self, buffer: str, offset: ir.Value) -> None:
        f = self._values.f
        site = f.load("i32", self._records)
        with f.when(f.value(f"icmp ne i32 {site}, 0"), likely=False):
            record = f.offset("i32", buffer, self._values.scalar(offset))
            outcome = f.value(f"cmpxchg ptr {record}, i32 0, i32 {site} monotonic monotonic")
            with f.when(f.value(f"extractvalue {{i32, i1}} {outcome}, 1")):
                rest = f"<{_ENTRIES - 1} x i64>"
                f.store(rest, f.load(rest, f.offset("i64", self._records, 1), 8), f.offset("i64", record, 1), align=4)
