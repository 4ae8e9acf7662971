"""Passes of its own, the helpers of `codegen`, and a dialect that overrides more than its tables."""

from typing import ClassVar

from anabranch_tiny.dialect import TinyC

from anabranch.spi import codegen, ir
from anabranch_extended import calls

Opcode, Type = ir.Opcode, ir.Type

STATEMENTS = {ir.Op, ir.Load, ir.Store, ir.Atomic, ir.If, ir.For, ir.While, ir.Barrier}
OPCODES = {
    *("add", "sub", "mul", "neg", "abs", "div", "sqrt", "floor", "ceil", "trunc", "rint", "quot", "rem", "min", "max"),
    *("and", "or", "xor", "not", "shl", "shr", "eq", "ne", "lt", "le", "select", "convert", "bitcast"),
    *("popcount", "floordiv"),
}
WIDE = {Type.I64: "long long", Type.U64: "unsigned long long", Type.F64: "double"}
SMALL = {Type.I8: "signed char", Type.I16: "short", Type.U16: "unsigned short"}
ROUNDING = ("sqrt", "floor", "ceil", "trunc", "rint")
CAS64 = """\
#define BITS64(T, value) *(long long *)&(T){value}
#define CAS64(T, at, old, new) \\
    *(T *)&(long long){__sync_val_compare_and_swap((long long *)at, BITS64(T, old), BITS64(T, new))}"""


def require_known_ir(kernel):
    """Fails as a backend that walks the IR itself would, on anything that the manual did not describe."""
    ir.verify(kernel)
    assert kernel.index[0].bounds is not None
    for statement in kernel.body.walk():
        assert type(statement) in STATEMENTS, statement
        assert not isinstance(statement, ir.Op) or statement.opcode.value in OPCODES, statement.opcode
        if isinstance(statement, ir.Barrier):
            assert codegen.synchronises(statement) is statement
            uniformity = codegen.Uniformity.in_group(kernel)
            assert uniformity.is_uniform(kernel.group_index[0])
            calls["Uniformity"] += 1


class SubtractByAdding(codegen.Rewriter):
    """Turns `a - b` on integers into `a + -b`."""

    def rewrite_op(self, old):
        if old.opcode is Opcode.SUB and old.type.is_integer:
            calls["Rewriter.rewrite_op"] += 1
            a, b = self.get_all(old.args)
            return self.add(a, self.neg(b))
        return super().rewrite_op(old)

    def rewrite_if(self, old):
        """Drops the hint, and makes the statement itself."""
        calls["Rewriter.rewrite_if"] += 1
        then, otherwise = (self.copy_of(region) for region in old.regions)
        return self.keep_bounds(old, ir.If(self.get(old.condition), then, otherwise, False))

    def rewrite_for(self, old):
        calls["Rewriter.rewrite_for"] += 1
        counter, *carried = self.fresh([old.counter, *old.carried])
        body = self.copy_of(old.body)
        start, stop, *inits = self.get_all(old.args)
        proceed = old.proceed and self.get(old.proceed)
        return self.keep_bounds(old, ir.For(counter, start, stop, carried, inits, body, proceed))


class CountStores(codegen.Simplifier):
    def rewrite_effect(self, old):
        calls["Simplifier.rewrite_effect"] += isinstance(old, ir.Store)
        super().rewrite_effect(old)


def optimise(kernel, target):
    kernel = ir.from_json(ir.to_json(kernel))  # The next passes change it in place.
    codegen.hoist_from_loops(kernel.body)
    codegen.remove_dead_code(kernel.body)
    kernel = codegen.lower_operations(kernel, target, frozenset({Opcode.POPCOUNT}))
    kernel = codegen.narrow_integers(codegen.simplify(CountStores(kernel).run()))
    ir.verify(kernel)
    return kernel


class ExtendedC(TinyC):
    types: ClassVar = {**TinyC.types, **WIDE, **SMALL}
    operations: ClassVar = {
        **TinyC.operations,
        **{(Opcode(name), Type.F64): f"__builtin_{name}({{0}})" for name in ROUNDING},
        **{(Opcode.BITCAST, type): "*({type} *)&(" + name + "){ {0} }" for type, name in WIDE.items()},
        **{(Opcode.POPCOUNT, type): "({type})__builtin_popcountll({0})" for type in (Type.I64, Type.U64)},
        (Opcode.ABS, Type.F64): "__builtin_fabs({0})",
        Opcode.POPCOUNT: "({type})__builtin_popcount({0})",
    }
    atomics: ClassVar = {
        **TinyC.atomics,
        **{("cas", type): "CAS64({type}, &{0}, {1}, {2})" for type in WIDE},
        ("add", Type.I32): "__sync_fetch_and_add(&{0}, {1})",
    }
    restrict = "__restrict__"

    def adapt(self, kernel):
        return SubtractByAdding(kernel).run()

    def heading(self):
        self.helpers[CAS64] = None
        return [f"/* {codegen.entry_name(self.kernel.abi)} */", *super().heading()]

    def name(self, memory):
        return f"my_{super().name(memory)}"

    def store(self, memory, index, value):
        if memory.element is Type.F32:
            self.helpers["static float same(float value) { return value; }"] = None
            value = f"same({value})"
        return super().store(memory, index, value)

    def operation(self, op, operands):
        if op.opcode is Opcode.NEG and op.type is Type.U32:
            return f"(0u - ({operands[0]}))"
        return super().operation(op, operands)
