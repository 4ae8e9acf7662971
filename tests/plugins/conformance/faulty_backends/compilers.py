"""Faults in generated code."""

import numpy as np

from anabranch.spi import ir
from faulty_backends.base import Compiler, Driver, fault

Opcode, Type = ir.Opcode, ir.Type


def operation_fault(name, rule, *opcodes):
    """The function gives what such an operation becomes, or None to leave it."""

    def register(replace):
        class Faulty(Compiler):
            def rewrite_op(self, old):
                new = replace(self, old, *self.get_all(old.args)) if old.opcode in opcodes else None
                return super().rewrite_op(old) if new is None else new

        return fault(name, rule)(Faulty)

    return register


def effect_fault(name, rule, kind):
    """The function emits what such a statement becomes."""

    def register(replace):
        class Faulty(Compiler):
            def rewrite_effect(self, old):
                if isinstance(old, kind):
                    replace(self, old, *self.get_all(old.args))
                else:
                    super().rewrite_effect(old)

        return fault(name, rule)(Faulty)

    return register


@operation_fault(
    "c-rounding", "test_arithmetic::test_division_floors_where_c_would_truncate", Opcode.FLOORDIV, Opcode.MOD
)
def truncates(b, old, x, y):
    return b.op(Opcode.QUOT if old.opcode is Opcode.FLOORDIV else Opcode.REM, x, y)


@operation_fault("round-half-up", "test_arithmetic::test_round_gives_an_int_with_ties_to_even", Opcode.RINT)
def rounds_up(b, old, x):
    return b.op(Opcode.FLOOR, b.add(x, 0.5))


@operation_fault("no-saturation", "test_casts::test_floats_truncate_and_saturate", Opcode.SATURATE)
def casts_as_c_does(b, old, x):
    return b.operation(Opcode.CONVERT, (x,), old.type)


@operation_fault("signed-comparison", "test_result_types::test_comparisons_of_integers_are_exact", Opcode.LT, Opcode.LE)
def compares_as_signed(b, old, x, y):
    return b.op(old.opcode, b.convert(x, Type.I64), b.convert(y, Type.I64)) if x.type is Type.U64 else None


@operation_fault("logical-shift", "test_result_types::test_long_and_negative_shifts_give_zero_or_minus_one", Opcode.SHR)
def shifts_zeros_in(b, old, x, count):
    if x.type is Type.I32:
        return b.convert(b.op(Opcode.SHR, b.convert(x, Type.U32), b.convert(count, Type.U32)), Type.I32)
    return None


@operation_fault("literal-narrowed", "test_result_types::test_a_literal_is_not_narrowed_on_its_way", Opcode.MUL)
def prints_short_literals(b, old, *args):
    if old.type is Type.F64:
        return b.mul(*(ir.Const(float(np.float32(x.value)), x.type) if isinstance(x, ir.Const) else x for x in args))
    return None


@operation_fault("reciprocal", "test_capabilities::test_a_claimed_capability_is_there[strict-math]", Opcode.DIV)
def multiplies_by_the_reciprocal(b, old, x, y):
    return b.mul(x, b.op(Opcode.DIV, 1.0, y))


@operation_fault("no-nan", "test_capabilities::test_a_claimed_capability_is_there[ieee-specials]", Opcode.EQ)
def takes_all_to_equal_themselves(b, old, x, y):
    return b.op(Opcode.NOT, b.or_(b.lt(x, y), b.lt(y, x))) if x.type.is_float else None


@operation_fault("float64-as-float32", "test_capabilities::test_a_claimed_capability_is_there[float64]", Opcode.MUL)
def multiplies_in_float32(b, old, *args):
    return b.convert(b.mul(*(b.convert(x, Type.F32) for x in args)), Type.F64) if old.type is Type.F64 else None


@operation_fault("rough-exp", "test_maths::test_error_over_the_whole_range[float32-exp]", Opcode.EXP)
def goes_through_exp2(b, old, x):
    return b.op(Opcode.EXP2, b.mul(x, 1.4426950408889634))


@effect_fault("barrier-does-nothing", "test_groups::test_a_barrier_orders_a_groups_stores_to_an_argument", ir.Barrier)
def drops_the_barrier(b, old):
    pass


class OneItemAtATime(Driver):
    """Items that run in step would hide a missing barrier. This alone is legal."""

    def load(self, binary, abi):
        program = super().load(binary, abi)
        if abi.group:
            program.has_breakpoint, program.batch_groups = True, 1
        return program


drops_the_barrier.driver_class = OneItemAtATime


@effect_fault("atomic-is-not", "test_atomics::test_no_update_is_lost_under_contention", ir.Atomic)
def loads_and_stores(b, old, *args):
    if old.kind != "add":
        return b.clone(old, args)
    b.new[old] = b.load(old.memory, args[0])
    return b.store(old.memory, args[0], b.add(b.new[old], args[1]))


@effect_fault("atomic-gives-new-value", "test_atomics::test_each_atomic_returns_the_old_value", ir.Atomic)
def returns_the_sum(b, old, *args):
    b.clone(old, args)
    if old.kind == "add":
        b.new[old] = b.add(b.new[old], args[1])


@effect_fault("exclusive-scan", "test_groups::test_group_operations_on_bools_and_python_ints", ir.Collective)
def leaves_its_own_out(b, old, x):
    b.clone(old, (x,))
    if old.kind == "cumsum":
        b.new[old] = b.sub(b.new[old], x)


@effect_fault("asserts-dropped", "test_faults::test_a_fault_stops_its_item_and_no_other[assertion--]", ir.Check)
def drops_asserts(b, old, *args):
    if b.kernel.sites[old.site].kind != "assert":
        b.clone(old, args)


@effect_fault("fault-values-cut", "test_faults::test_an_index_is_checked_in_all_its_64_bits[int64]", ir.Check)
def records_32_bits(b, old, condition, *values):
    b.clone(old, (condition, *(b.convert(b.convert(value, Type.I32), value.type) for value in values)))


@fault("break-ignored", "test_control_flow::test_like_python[for_with_break_continue_and_else]")
class RunsEveryPass(Compiler):
    def rewrite_for(self, old):
        old.proceed = None
        return super().rewrite_for(old)
