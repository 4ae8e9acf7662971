"""Emits pure operations (`ir.Op`), on scalars and on vectors."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.integer_instructions import INSTRUCTIONS, INTRINSICS
from anabranch_cpu.compiler.emit.lanes import Lanes, mangled, scalar_type
from anabranch_cpu.compiler.emit.long_integers import emit_long, lacks_instruction
from anabranch_cpu.compiler.emit.short_integers import emit_short
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import ItemSchedule

Opcode = ir.Opcode

_FLOAT_INSTRUCTIONS = {
    Opcode.ADD: "fadd",
    Opcode.SUB: "fsub",
    Opcode.MUL: "fmul",
    Opcode.DIV: "fdiv",
    Opcode.NEG: "fneg",
}
_FLOAT_COMPARISONS = {Opcode.EQ: "oeq", Opcode.NE: "une", Opcode.LT: "olt", Opcode.LE: "ole"}
_FLOAT_INTRINSICS = {
    Opcode.ABS: "fabs",
    Opcode.SQRT: "sqrt",
    Opcode.FLOOR: "floor",
    Opcode.CEIL: "ceil",
    Opcode.TRUNC: "trunc",
    Opcode.RINT: "rint",
    Opcode.COPYSIGN: "copysign",
    Opcode.MULADD: "fmuladd",
    Opcode.FMA: "fma",
}
_FLAGS = {"strict": "", "default": "contract ", "fast": "contract reassoc nsz arcp afn "}

NATIVE = frozenset({Opcode.POPCOUNT, Opcode.COPYSIGN, Opcode.MULADD})
"""The operations, beyond the basic ones, that are emitted as they are on every processor, and not lowered."""


def emit_operation(values: ValueMap, op: ir.Op, math: ir.MathMode) -> None:
    flags = "" if op.exact else _FLAGS[math]
    if limits := _range_test(op):
        _emit_range_test(values, op, *limits)
        return
    if not values.varies(op):
        values.define(op, [_OperationEmitter(values.f, None, op, flags).emit([values.scalar(arg) for arg in op.args])])
    elif op in values.widths:
        emit_short(values, op, values.widths[op])
    elif lacks_instruction(values, op):
        emit_long(values, op, _OperationEmitter(values.f, None, op, flags).emit)
    else:
        emitter, operands = (
            _OperationEmitter(values.f, values.lanes, op, flags),
            [values.vector(arg) for arg in op.args],
        )
        values.define(op, [emitter.emit(list(part)) for part in zip(*operands, strict=True)])


def serial_sums(plan: ir.Kernel) -> set[ir.Value]:
    """Returns the additions to a loop's running sums, if the plan has no lanes to hide their latency.

    They are better not fused with a product, since an addition alone is ready in half the time.
    """
    sums: set[ir.Value] = set()
    for loop in plan.body.walk():
        if isinstance(schedule := getattr(loop, "schedule", None), ItemSchedule) and schedule.items > 1:
            return set()
        if isinstance(loop, ir.For):
            for total, latest in zip(loop.carried, loop.body.yields, strict=True):
                if isinstance(latest, ir.Op) and latest.opcode in (Opcode.ADD, Opcode.SUB) and total in latest.args:
                    sums.add(latest)
    return sums


def holds_in_last_lane(values: ValueMap, condition: ir.Value) -> str:
    """Returns a scalar test for all lanes of `i < n`, if they are active and `i` counts up by one. Otherwise ""."""
    match condition:
        case ir.Op(opcode=Opcode.LT, args=(ir.Value(bounds=(low, _)) as index, limit)) if (
            values.mask is None
            and (values.uniformity.stride(index), values.uniformity.stride(limit)) == (1, 0)
            and index.type.is_signed
            and low >= 0  # So it has not wrapped between the lanes.
        ):
            f, type = values.f, scalar_type(index.type)
            last = f.value(f"add {type} {values.scalar(index)}, {values.lanes.count * values.lanes.parts - 1}")
            return f.value(f"icmp slt {type} {last}, {values.scalar(limit)}")
    return ""


def _range_test(op: ir.Op) -> tuple[ir.Value, ...]:
    """Returns `i` and `n`, if the operation is `0 <= i and i < n` for an `n` that is not negative."""
    match op:
        case ir.Op(
            opcode=Opcode.AND,
            args=(ir.Op(opcode=Opcode.LE, args=(ir.Const(value=0), i)), ir.Op(opcode=Opcode.LT, args=(same, n))),
        ) if same is i and i.type.is_signed and n.bounds and n.bounds[0] >= 0:
            return i, n
    return ()


def _emit_range_test(values: ValueMap, op: ir.Op, index: ir.Value, length: ir.Value) -> None:
    """Emits a range test as one unsigned comparison."""
    f, lanes = values.f, values.lanes
    if values.varies(op):
        pairs = zip(values.vector(index), values.vector(length), strict=True)
        values.define(op, [lanes.flags(f.value(f"icmp ult {lanes.type(index.type)} {i}, {n}")) for i, n in pairs])
    else:
        values.define(
            op, [f.value(f"icmp ult {scalar_type(index.type)} {values.scalar(index)}, {values.scalar(length)}")]
        )


class _OperationEmitter:
    """Emits one operation for a scalar, or with `lanes` for one part of a vector."""

    def __init__(self, function: FunctionWriter, lanes: Lanes | None, op: ir.Op, flags: str) -> None:
        self.f = function
        self.lanes = lanes
        self.op = op
        self.flags = flags
        self.source = op.args[-1].type
        self.type = self.typed(self.source)

    def typed(self, type: ir.Type) -> str:
        return self.lanes.type(type) if self.lanes else scalar_type(type)

    def constant(self, number: int) -> str:
        if self.source is ir.Type.BOOL and self.lanes:
            return self.lanes.all_on
        return f"splat ({scalar_type(self.source)} {number})" if self.lanes else str(number)

    def select(self, predicate: str, one: str, other: str) -> str:
        condition = self.lanes.predicate_type if self.lanes else "i1"
        return self.f.value(f"select {condition} {predicate}, {self.type} {one}, {self.type} {other}")

    def frozen(self, type: str, value: str) -> str:
        """Freezes a result that the IR leaves unspecified. LLVM makes it poison, which would spread to the masks."""
        return self.f.value(f"freeze {type} {value}")

    def emit(self, args: list[str]) -> str:
        opcode = self.op.opcode
        if opcode is Opcode.SELECT:
            return self.select(self.lanes.predicate(args[0]) if self.lanes else args[0], args[1], args[2])
        if opcode is Opcode.CONVERT:
            return self.convert(args[0], self.source, self.op.type)
        if opcode is Opcode.BITCAST:
            return self.f.value(f"bitcast {self.type} {args[0]} to {self.typed(self.op.type)}")
        if opcode is Opcode.UNPACK_HALF:
            return self.cast(args[0], ("trunc", "i16"), ("bitcast", "half"), ("fpext", "float"), ("bitcast", "i32"))
        if opcode is Opcode.PACK_HALF:
            return self.cast(args[0], ("bitcast", "float"), ("fptrunc", "half"), ("bitcast", "i16"), ("zext", "i32"))
        result = self.on_floats(args) if self.source.is_float else self.on_integers(args)
        return self.lanes.flags(result) if self.lanes and opcode in ir.COMPARISONS else result

    def cast(self, value: str, *steps: tuple[str, str]) -> str:
        """Emits a chain of casts, each given as its instruction and the element type of its result."""
        before = self.type
        for instruction, element in steps:
            after = self.lanes.of(element) if self.lanes else element
            value, before = self.f.value(f"{instruction} {before} {value} to {after}"), after
        return value

    def on_floats(self, args: list[str]) -> str:
        opcode, operands = self.op.opcode, f"{self.type} {', '.join(args)}"
        if opcode in _FLOAT_INSTRUCTIONS:
            return self.f.value(f"{_FLOAT_INSTRUCTIONS[opcode]} {self.flags}{operands}")
        if opcode in _FLOAT_COMPARISONS:
            return self.f.value(f"fcmp {_FLOAT_COMPARISONS[opcode]} {operands}")
        return self.intrinsic(_FLOAT_INTRINSICS[opcode], args, flags=self.flags)

    def intrinsic(self, name: str, args: list[str], *extra: tuple[str, str], flags: str = "") -> str:
        typed = [(self.type, arg) for arg in args]
        return self.f.call(self.type, f"llvm.{name}.{mangled(self.type)}", *typed, *extra, flags=flags)

    def on_integers(self, args: list[str]) -> str:
        opcode, unsigned, last = self.op.opcode, not self.source.is_signed, self.op.args[-1]
        if opcode is Opcode.NEG:
            return self.f.value(f"sub {self.type} zeroinitializer, {args[0]}")
        if opcode is Opcode.NOT:
            return self.f.value(f"xor {self.type} {args[0]}, {self.constant(-1)}")
        if opcode is Opcode.ABS:
            return args[0] if unsigned else self.intrinsic("abs", args, ("i1", "false"))
        if opcode in INTRINSICS:
            return self.intrinsic(INTRINSICS[opcode][unsigned], args)
        if opcode in (Opcode.QUOT, Opcode.REM) and not (isinstance(last, ir.Const) and last.value not in (0, -1)):
            return self.divide(*args)
        result = self.f.value(f"{INSTRUCTIONS[opcode][unsigned]} {self.type} {args[0]}, {args[1]}")
        is_safe = isinstance(last, ir.Const) and 0 <= last.value < self.source.bits
        return self.frozen(self.type, result) if opcode in (Opcode.SHL, Opcode.SHR) and not is_safe else result

    def divide(self, dividend: str, divisor: str) -> str:
        f, type, source = self.f, self.type, self.source
        if self.lanes:
            # No processor divides integer vectors, but a float64 quotient of 32-bit ones truncates to the right one.
            one, other = (self.convert(operand, source, ir.Type.F64) for operand in (dividend, divisor))
            quotient = self.convert(f.value(f"fdiv {self.typed(ir.Type.F64)} {one}, {other}"), ir.Type.F64, source)
        else:
            # Zero traps, and so can -1.
            shifted = f.value(f"add {type} {divisor}, {self.constant(int(source.is_signed))}")
            is_safe = f.value(f"icmp ugt {type} {shifted}, {self.constant(int(source.is_signed))}")
            instruction = INSTRUCTIONS[Opcode.QUOT][not source.is_signed]
            quotient = f.value(f"{instruction} {type} {dividend}, {self.select(is_safe, divisor, self.constant(1))}")
            quotient = self.select(is_safe, quotient, f.value(f"sub {type} zeroinitializer, {dividend}"))
        if self.op.opcode is Opcode.QUOT:
            return quotient
        return f.value(f"sub {type} {dividend}, {f.value(f'mul {type} {quotient}, {divisor}')}")

    def convert(self, value: str, source: ir.Type, result: ir.Type) -> str:
        before, after = self.typed(source), self.typed(result)
        if source is ir.Type.BOOL and self.lanes:
            before, value = self.lanes.predicate_type, self.lanes.predicate(value)
        if before == after:
            return value
        if source.is_float and result.is_float:
            instruction = "fpext" if result.bits > source.bits else "fptrunc"
        elif source.is_float:
            return self.frozen(
                after, self.f.value(f"fpto{'si' if result.is_signed else 'ui'} {before} {value} to {after}")
            )
        elif result.is_float:
            instruction = "sitofp" if source.is_signed else "uitofp"
        else:
            instruction = "trunc" if result.bits < source.bits else "sext" if source.is_signed else "zext"
        return self.f.value(f"{instruction} {before} {value} to {after}")
