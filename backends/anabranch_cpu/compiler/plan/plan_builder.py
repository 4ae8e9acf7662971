"""The IR builder that plans are made with."""

from __future__ import annotations

from anabranch.spi import codegen, ir


class PlanBuilder(codegen.Simplifier):
    """A simplifier that lowers the wraps of negative indices, which nothing after the planner treats specially."""

    def operation(self, opcode: ir.Opcode, args: tuple[ir.Value, ...], type: ir.Type) -> ir.Value:
        if opcode is ir.Opcode.WRAP:
            return self.select(self.lt(args[0], 0), self.add(*args), args[0])
        return super().operation(opcode, args, type)
