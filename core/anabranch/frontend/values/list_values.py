"""Lists of a fixed length as symbolic values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from anabranch import ir
from anabranch.frontend.values.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.tuple_values import SymbolicTuple


class SymbolicList(Symbolic):
    """A list of symbolic values."""

    def __init__(self, items: Iterable[Symbolic]) -> None:
        self._tuple = SymbolicTuple(items)

    @property
    def python_class(self) -> type:
        return list

    def truth(self, cx: Translator) -> ir.Value:
        return self._tuple.truth(cx)

    def length(self, cx: Translator) -> Symbolic:
        return SymbolicNumber(len(self.parts))

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        found = self._tuple.subscript(cx, index, spelling)
        return SymbolicList(found.parts or ()) if isinstance(index.host, slice) else found

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        return self._tuple.contains(cx, item)

    def iterate(self, cx: Translator) -> Sequence[Symbolic]:
        return self.parts

    @property
    def parts(self) -> Sequence[Symbolic]:
        return self._tuple.items

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return SymbolicList(parts)
