"""The pass "count-loops", which makes `while k < end: ...; k += 1` a counted loop, whose counter has known limits."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch import ir
from anabranch.codegen.analysis.pattern_matching import operands_of
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode


def count_loops(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with a `For` in place of each `While` that counts up by one to a fixed limit."""
    if all(_counter_position(s) is None for s in kernel.body.walk() if isinstance(s, ir.While)):
        return kernel
    return _LoopCounter(kernel).run()


def _counter_position(loop: ir.While) -> int | None:
    """Return which carried variable counts the iterations, if the head does nothing but compare it with a limit."""
    order = operands_of(loop.condition, Opcode.LT)
    if not order or order[0] not in loop.carried or order[1] in loop.carried or not order[0].type.is_signed:
        return None
    effects = loop.body.effects()
    for statement in loop.head.statements:
        is_fixed = isinstance(statement, ir.Op | ir.Check) or (
            isinstance(statement, ir.Load) and not effects.may_change(statement.memory)
        )
        if loop.condition not in statement.defines() and not (
            is_fixed and set(statement.args).isdisjoint(loop.carried)
        ):
            return None
        if loop.condition in statement.args:
            return None
    position = loop.carried.index(order[0])
    step = operands_of(loop.body.yields[position], Opcode.ADD)
    is_counter = step and step[0] is order[0] and isinstance(step[1], ir.Const) and step[1].value == 1
    return position if is_counter else None


class _LoopCounter(Rewriter):
    """Copies a kernel, with counted loops where they can be had."""

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        position = _counter_position(old)
        if position is None:
            return super().rewrite_while(old)
        inits = self.get_all(old.inits)
        self.bind(old.carried, inits)
        self.splice(old.head)  # Only its comparison differs between iterations.
        start, stop = inits[position], self.get(operands_of(old.condition, Opcode.LT)[1])

        def body(counter: ir.Value, *carried: ir.Value) -> Sequence[ir.Value]:
            self.bind(old.carried, [*carried[:position], counter, *carried[position + 1 :]])
            self.new[old.condition] = ir.Const(True, ir.Type.BOOL)
            return self.splice(old.body)

        results = list(self.for_(start, stop, body, inits))
        results[position] = self.max(start, stop)
        return results
