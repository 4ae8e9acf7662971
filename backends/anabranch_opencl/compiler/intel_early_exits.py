"""Works round the handling of an early exit by Intel's runtime for processors.

It turns a kernel's first tests of the item's index into the bounds of its loop over items, and looks through narrowing
and wrapping as it does. So under `if i % 256 == 0` only item 0 would run. `if i == k` crashes its compiler.
Such tests are hidden from it.
"""

from __future__ import annotations

from anabranch.spi import ir

HIDDEN = "({}) != (get_global_offset(0) != 0)"
"""The template that hides a test. The offset is always 0, which the compiler cannot know."""


def misread_tests(kernel: ir.Kernel) -> set[ir.Value]:
    """The integer comparisons that depend on a coordinate, apart from `<` and `<=` of the coordinate itself."""
    computed: set[ir.Value] = set()
    plain: set[ir.Value] = set()
    tests: set[ir.Value] = set()
    for op in kernel.body.walk():
        if not isinstance(op, ir.Op):
            continue
        has_plain = any(isinstance(arg, ir.Coordinate) or arg in plain for arg in op.args)
        has_computed = not computed.isdisjoint(op.args)
        is_misread = has_computed or (has_plain and op.opcode in (ir.Opcode.EQ, ir.Opcode.NE))
        if op.opcode in ir.COMPARISONS and is_misread and not op.args[0].type.is_float:
            tests.add(op)
        if has_plain and op.opcode is ir.Opcode.CONVERT and op.type.bits >= 32:
            plain.add(op)
        elif has_plain or has_computed:
            computed.add(op)
    return tests
