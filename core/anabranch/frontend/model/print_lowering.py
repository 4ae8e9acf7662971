"""Turns each `ir.Print` of a translation into an entry in the print log, made of 32-bit atomics and stores."""

from __future__ import annotations

from anabranch import ir
from anabranch.ir import Type, messages, print_log
from anabranch.ir.print_log import DROPPED, FIRST_ENTRY, USED, Line
from anabranch.ir.types import UNSIGNED_BY_SIZE

_ROOM = print_log.WORDS - FIRST_ENTRY


def lower_prints(b: ir.KernelBuilder, is_debug: bool) -> tuple[Line, ...]:
    """Lower the prints of the builder's body, and give the form of each.

    If there are any, the kernel gains a buffer for the log and a field for its key. A debug target keeps them instead,
    if `str.format` can word them all and no barrier can come between the pieces of a line.
    """
    templates = [statement.template for statement in b.current.walk() if isinstance(statement, ir.Print)]
    has_pieces = not all(text.endswith("\n") for text in templates) and any("\n" in text for text in templates)
    if not templates or (is_debug and all(map(messages.is_plain, templates)) and not (has_pieces and b.group)):
        return ()
    lowering = _PrintLowering(b, b.index if has_pieces else ())
    for region in [b.current, *(inner for statement in b.current.walk() for inner in statement.regions)]:
        lowering.rewrite(region)
    return tuple(lowering.lines)


class _PrintLowering:
    """Rewrites the regions of one kernel in place."""

    def __init__(self, b: ir.KernelBuilder, item: tuple[ir.Value, ...]) -> None:
        self._b = b
        self._item = item
        self._log = b.buffer("print log", Type.U32)
        self._key = b.field("print_key", Type.U32)
        self.lines: list[Line] = []

    def rewrite(self, region: ir.Region) -> None:
        statements, region.statements = region.statements, []
        with self._b.inside(region):
            for statement in statements:
                if isinstance(statement, ir.Print):
                    self._b.where = statement.where
                    self._append(statement.template, (*self._item, *statement.args))
                else:
                    region.statements.append(statement)

    def _append(self, template: str, values: tuple[ir.Value, ...]) -> None:
        b, log = self._b, self._log
        words = [
            self._key,
            ir.Const(len(self.lines), Type.U32),
            *(word for each in values for word in self._words(each)),
        ]
        self.lines.append(Line(template, tuple(value.type for value in values), len(self._item)))
        start = b.atomic("add", log, USED, len(words))

        def write(contents: list[ir.Value]) -> None:
            first = b.convert(start, b.index_type)
            for position, word in enumerate(contents, FIRST_ENTRY):
                b.store(log, b.add(first, position), word)

        def carry() -> None:
            b.atomic("add", log, DROPPED + 1, 1)

        def drop() -> None:
            b.atomic("min", log, USED, _ROOM)  # or else billions of lines would take it round to zero
            b.if_(b.lt(start, _ROOM), lambda: write([ir.Const(0, Type.U32)]))
            b.if_(b.eq(b.atomic("add", log, DROPPED, 1), Type.U32.highest), carry)

        b.if_(b.gt(b.add(start, len(words)), _ROOM), drop, lambda: write(words))

    def _words(self, value: ir.Value) -> list[ir.Value]:
        b = self._b
        if value.type is Type.BOOL:
            return [b.convert(value, Type.U32)]
        bits = b.bitcast(value, UNSIGNED_BY_SIZE[value.type.nbytes])
        return [bits] if bits.type is Type.U32 else [b.convert(part, Type.U32) for part in (bits, b.shr(bits, 32))]
