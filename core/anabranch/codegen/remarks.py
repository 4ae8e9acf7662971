"""The remarks of `.explain()`, which tell a user who is tuning a kernel what became of each source line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from anabranch import ir
from anabranch.errors import Location


class Remark(NamedTuple):
    """One line of `.explain()`."""

    where: Location | None
    """The place in the user's source, or None for a remark on the whole kernel."""
    text: str
    """The words that the user reads."""


def checks_left(kernel: ir.Kernel, region: ir.Region, in_loop: bool = False) -> Iterator[Remark]:
    """Yield a remark for each check that remains in a region. `in_loop` says that the region is inside a loop."""
    for statement in region.statements:
        if isinstance(statement, ir.Check) and statement.site >= 0:
            often = "on every pass of the loop" if in_loop else "once for each item"
            yield Remark(statement.where, f"{kernel.sites[statement.site].kind} check made {often}")
        for inner in statement.regions:
            yield from checks_left(kernel, inner, in_loop or isinstance(statement, ir.Loop))


def unasked_float64(kernel: ir.Kernel) -> Iterator[Remark]:
    """Yield a remark wherever float64 arithmetic begins in a kernel that has no float64 array."""
    if any(memory.element is ir.Type.F64 for memory in kernel.buffers):
        return
    for op in _float64_of_items(kernel.body):
        if op.opcode is ir.Opcode.CONVERT:
            cure = "cast with np.float32(...), or set float_type=ab.float32"
            yield Remark(op.where, f"{op.args[0].type.value} becomes float64 here; if that is not meant, {cure}")


def _float64_of_items(body: ir.Region) -> list[ir.Op]:
    """Return the float64 operations, but for those that begin and end among the parameters, as in `int(1.5 * n)`."""
    statements, launch_invariant = list(body.walk()), set[ir.Statement | ir.Value]()
    for op in statements:
        if isinstance(op, ir.Op) and all(
            isinstance(arg, ir.Const | ir.Field) or arg in launch_invariant for arg in op.args
        ):
            launch_invariant.add(op)
    used_by_items: set[ir.Statement | ir.Value] = set()
    for statement in reversed(statements):
        if statement not in launch_invariant or statement in used_by_items:
            used_by_items.update(value for value in statement.uses() if value.type is ir.Type.F64)
    return [op for op in statements if isinstance(op, ir.Op) and op in used_by_items]


def render(remarks: Iterable[Remark]) -> str:
    """Return the text of `.explain()`: the remarks on the whole kernel, and then each source line that has any."""
    unique = dict.fromkeys(remarks)
    lines = [text for where, text in unique if where is None]
    heading = None
    for where, text in sorted(
        ((w, text) for w, text in unique if w), key=lambda pair: (*pair[0][:2], pair[0].column or 0)
    ):
        if str(where) != heading:
            heading = str(where)
            lines.append(f"{heading}: {where._replace(column=None, end_column=None).text}")
        lines.append(f"    {where.text}: {text}")
    return "\n".join(lines)
