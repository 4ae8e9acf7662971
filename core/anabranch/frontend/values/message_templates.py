"""Builds the text of a `print` or of a fault's message, as a template of `ir.messages` and its run-time values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter, escape
from anabranch.ir import messages
from anabranch.ir.types import UNSIGNED_BY_SIZE

_UNCHANGING = (bool, int, float, str, type(None), type)


class Template:
    """Collects the run-time values of a template. Each method returns one piece of its text.

    A `conversion` is "!s" or empty, and a `spec` is what follows the colon in an f-string.
    """

    def __init__(self, cx: Emitter) -> None:
        self.cx = cx
        self.values: list[ir.Value] = []
        self.spelling = ""
        """The source text of the expression that is being shown."""

    def has_room(self, count: int) -> bool:
        """Whether that many more run-time values can be shown. If not, their expression is shown as it is spelled."""
        return True

    def constant(self, constant: object, conversion: str, spec: str) -> str:
        """The text of an object that is known while compiling."""
        return escape(self._formatted(constant, conversion, spec, may_change=type(constant) not in _UNCHANGING))

    def field(self, value: ir.Value, conversion: str, spec: str) -> str:
        """The replacement field for a run-time number."""
        return self._field("", value.type.dtype.type(0), [value], conversion, spec)

    def compound(
        self, dtype: np.dtype[Any], shape: Sequence[int], values: Sequence[ir.Value], conversion: str, spec: str
    ) -> str:
        """The replacement field for a complex number or an array, which is shown as NumPy shows it.

        `values` are the elements in row-major order, with a real and an imaginary part for each complex one.
        """
        return self._field(messages.field_name(dtype, shape), np.zeros(shape, dtype)[()], values, conversion, spec)

    def _field(self, name: str, sample: object, values: Sequence[ir.Value], conversion: str, spec: str) -> str:
        self._formatted(sample, conversion, spec, may_change=False)  # refuses a bad spec
        if not self.has_room(len(values)) or "{" in spec or "}" in spec:
            return escape(f"{{{self.spelling}}}")
        self.values += map(self._carried, values)
        return f"{{{name}{conversion}:{spec}}}"

    def _carried(self, value: ir.Value) -> ir.Value:
        """The value as it travels to the host. The bits of a float64 are out of reach without 64-bit integers."""
        is_out_of_reach = value.type is ir.Type.F64 and not self.cx.supports(ir.Type.U64)
        return self.cx.convert(value, ir.Type.F32) if is_out_of_reach else value

    def _formatted(self, sample: object, conversion: str, spec: str, may_change: bool) -> str:
        def formatted() -> str:
            return format(str(sample) if conversion else sample, spec)

        try:
            text = formatted()
            return self.cx.dependencies.computed(self.spelling, formatted) if may_change else text
        except (TypeError, ValueError) as error:
            raise self.cx.error(code="bad-call", message=f"this cannot be formatted: {error}") from None


class FaultTemplate(Template):
    """The template of a fault's message. A fault record holds only a few integers, so a float goes as its bits."""

    def has_room(self, count: int) -> bool:
        return len(self.values) + count <= ir.FAULT_VALUES

    def field(self, value: ir.Value, conversion: str, spec: str) -> str:
        if value.type.is_integer:
            return super().field(value, conversion, spec)
        value = super()._carried(value)
        return self.compound(value.type.dtype, (), [value], conversion, spec)

    def _carried(self, value: ir.Value) -> ir.Value:
        value = super()._carried(value)
        if value.type.is_float:
            return self.cx.bitcast(value, UNSIGNED_BY_SIZE[value.type.nbytes])
        return value if value.type.is_integer else self.cx.convert(value, ir.Type.U32)
