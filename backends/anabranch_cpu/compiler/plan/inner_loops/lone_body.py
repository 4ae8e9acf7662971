"""Rewrites an item's body for running by itself, in the form that lets most of its loops be lanes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.slicing import defined_in
from anabranch_cpu.compiler.plan_ir import DeferredAtomic


def may_run_alone(kernel: ir.Kernel, body: ir.Region) -> bool:
    """Whether every item makes each float addition to a shared element, if any item does.

    An item that is alone in making one must add in order, and items that run by themselves cannot tell.
    """
    among_items = codegen.Uniformity(body, dict.fromkeys(kernel.index))
    parting = [s for s in body.walk() if isinstance(s, ir.If | ir.Loop) and among_items.diverges(s)]
    return not any(
        isinstance(atomic, DeferredAtomic) and atomic.is_shared and atomic.kind == "add" and atomic.type.is_float
        for atomic in ir.Region(list(parting)).walk()
    )


class LoneBodyBuilder(codegen.Rewriter):
    """Copies a body that `may_run_alone`, and computes from its counter each integer that a loop steps along."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        private = (memory for memory in kernel.memories if memory.space is ir.Space.PRIVATE)
        self.copies = {memory: dataclasses.replace(memory, space=ir.Space.SHARED) for memory in private}
        """The thread's memory that stands for each private one, of which each lane would otherwise have its own."""

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.claim(super().rewrite_op(old), old.bounds)

    def rewrite_effect(self, old: ir.Statement) -> None:
        super().rewrite_effect(old)
        if isinstance(new := self.current.statements[-1], ir.Access):
            new.memory = self.copies.get(new.memory, new.memory)
        if isinstance(new, DeferredAtomic):
            new.is_shared = new.repeats = False

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        steps = {} if old.proceed else _steps(old)
        if not steps:
            return super().rewrite_for(old)
        start, stop, *inits = self.get_all(old.args)
        firsts = dict(zip(old.carried, inits, strict=True))

        def after(count: ir.Value, variable: ir.Variable) -> ir.Value:
            return self.add(firsts[variable], self.mul(self.convert(count, variable.type), self.get(steps[variable])))

        kept = [variable for variable in old.carried if variable not in steps]
        counter, *carried = self.fresh([old.counter, *kept])
        with self.inside() as body:
            self.bind(steps, [self.claim(after(self.sub(counter, start), each), each.bounds) for each in steps])
            latest = dict(zip(old.carried, self.splice(old.body), strict=True))
            body.yields = tuple(latest[variable] for variable in kept)
        results = iter(self.emit(ir.For(counter, start, stop, carried, [firsts[each] for each in kept], body)).results)
        count = self.sub(self.max(stop, start), start)
        return [
            self.claim(after(count, variable) if variable in steps else next(results), result.bounds)
            for variable, result in zip(old.carried, old.results, strict=True)
        ]


def _steps(loop: ir.For) -> dict[ir.Variable, ir.Value]:
    """Returns the carried integers to which each iteration adds the same amount, and that amount."""
    inside = defined_in(loop)
    return {
        variable: step
        for variable, following in zip(loop.carried, loop.body.yields, strict=True)
        if variable.type.is_integer and isinstance(following, ir.Op) and following.opcode is ir.Opcode.ADD
        for one, step in zip(following.args, reversed(following.args), strict=True)
        if one is variable and step not in inside
    }
