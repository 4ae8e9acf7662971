"""Faults that show only on special values."""

import numpy as np

from anabranch.spi import ir
from anabranch_sim.backend import TARGET
from faulty_backends.base import Compiler
from faulty_backends.contracts import rule_in

special = rule_in("special_values")
Type = ir.Type


def operands(statement, kind, change, space=None):
    """A compiler that passes the operands of one kind of atomic or group operation through `change(builder, value)`."""

    class Faulty(Compiler):
        def rewrite_effect(self, old):
            args = self.get_all(old.args)
            if isinstance(old, statement) and old.kind == kind and (space is None or old.memory.space is space):
                kept = int(statement is ir.Atomic)
                args = (*args[:kept], *(change(self, value) for value in args[kept:]))
            self.clone(old, args)

    return Faulty


def on_floats(change):
    return lambda b, x: change(b, x) if x.type.is_float else x


def nan_as(number):
    return on_floats(lambda b, x: b.select(b.ne(x, x), number, x))


@on_floats
def flushed(b, x):
    return b.select(b.lt(b.abs(x), float(np.finfo(x.type.dtype).smallest_normal)), b.mul(x, 0.0), x)


@on_floats
def plus_zero(b, x):
    return b.add(x, 0.0)


@on_floats
def finite(b, x):
    return b.select(b.eq(x, -np.inf), float(np.finfo(x.type.dtype).min), x)


def rounded_to_a_double(b, x):
    return b.saturate(b.convert(x, Type.F64), x.type) if x.type.bits == 64 and x.type.is_integer else x


def last_nan_dropped(b, x):
    is_last = b.eq(b.kernel.local_index[-1], b.kernel.group[-1] - 1)
    return b.select(is_last, nan_as(np.inf)(b, x), x)


for name, dtype, kind, change in [
    ("group-max-skips-nan", "float32", "max", nan_as(-np.inf)),
    ("group-min-skips-a-last-nan", "float64", "min", last_nan_dropped),
    ("group-max-starts-finite", "float32", "max", finite),
    ("group-sum-starts-at-zero", "float64", "sum", plus_zero),
    ("group-cumsum-flushes", "float32", "cumsum", flushed),
    ("group-min-in-doubles", "int64", "min", rounded_to_a_double),
]:
    special(name, f"group_operations[{dtype}]")(operands(ir.Collective, kind, change))

for name, dtype, kind, change, space in [
    ("atomic-add-flushes", "float32", "add", flushed, ir.Space.GLOBAL),
    ("shared-exchange-loses-a-sign", "float64", "exchange", plus_zero, ir.Space.SHARED),
    ("cas-takes-any-nan", "float32", "cas", nan_as(np.nan), None),
    ("atomic-max-in-doubles", "uint64", "max", rounded_to_a_double, None),
]:
    special(name, f"each_atomic_on_each_pair_of_values[{dtype}]")(operands(ir.Atomic, kind, change, space))


@special("cas-compares-low-words", "each_atomic_on_each_pair_of_values[int64]")
class ComparesHalf(Compiler):
    def rewrite_effect(self, old):
        args = self.get_all(old.args)
        if isinstance(old, ir.Atomic) and old.kind == "cas" and old.type is Type.I64:
            at, expected, new = args
            seen = self.atomic("add", old.memory, at, 0)
            args = at, self.select(self.eq(self.and_(self.xor(seen, expected), 2**32 - 1), 0), seen, expected), new
        self.clone(old, args)


@special("merged-atomics-keep-a-nan", "atomics_of_many_items_on_one_element[float32]")
class CombinesNeighboursFirst(Compiler):
    """Only where a row of items shares an element, as in a warp: one NaN among the operands then spoils the others."""

    def rewrite_effect(self, old):
        super().rewrite_effect(old)
        if isinstance(old, ir.Atomic) and old.kind == "max" and old.type.is_float and self.kernel.ndim == 2:
            at, operand = self.get_all(old.args)
            self.if_(self.ne(operand, operand), lambda: self.atomic("exchange", old.memory, at, operand) and None)


@special("subnormals-flushed", "subnormal_numbers_are_kept[default-float32]")
class FlushesItsProducts(Compiler):
    target_changes = (("capabilities", TARGET.capabilities - {"strict-math"}),)

    def rewrite_op(self, old):
        new = super().rewrite_op(old)
        return flushed(self, new) if old.opcode is ir.Opcode.MUL else new


@special("group-max-of-512-items", "group_operations_in_the_largest_group[float32]")
class CombinesSixteenWarps(Compiler):
    def rewrite_effect(self, old):
        args = self.get_all(old.args)
        if isinstance(old, ir.Collective) and old.kind == "max" and old.type.is_float:
            args = (self.select(self.lt(self.kernel.local_index[-1], 512), args[0], -np.inf),)
        self.clone(old, args)


@special("literal-loses-its-sign", "each_value_passes_unchanged_through_each_kind_of_place")
class PrintsMinusZeroAsZero(Compiler):
    def get_all(self, olds):
        return tuple(
            ir.Const(0, x.type) if isinstance(x, ir.Const) and x.value == 0 else x for x in super().get_all(olds)
        )
