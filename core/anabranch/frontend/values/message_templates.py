"""Builds the text of a `print` or of an assertion's message, as a `str.format` template and its run-time values."""

from __future__ import annotations

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter, escape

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

    def accepts(self, value: ir.Value) -> bool:
        """Whether a run-time value can be shown. If not, its expression is shown as it is spelled."""
        return True

    def constant(self, constant: object, conversion: str, spec: str) -> str:
        """The text of an object that is known while compiling."""
        return escape(self._formatted(constant, conversion, spec, may_change=type(constant) not in _UNCHANGING))

    def field(self, value: ir.Value, conversion: str, spec: str) -> str:
        """The replacement field for a run-time value."""
        self._formatted(value.type.dtype.type(0), conversion, spec, may_change=False)  # refuses a bad spec
        if not self.accepts(value) or "{" in spec or "}" in spec:
            return escape(f"{{{self.spelling}}}")
        self.values.append(value)
        return f"{{{conversion}:{spec}}}"

    def _formatted(self, sample: object, conversion: str, spec: str, may_change: bool) -> str:
        def formatted() -> str:
            return format(str(sample) if conversion else sample, spec)

        try:
            text = formatted()
            return self.cx.dependencies.computed(self.spelling, formatted) if may_change else text
        except (TypeError, ValueError) as error:
            raise self.cx.error(code="bad-call", message=f"this cannot be formatted: {error}") from None


class FaultTemplate(Template):
    """The template of a fault's message. A fault record holds only a few integers."""

    def accepts(self, value: ir.Value) -> bool:
        return value.type.is_integer and len(self.values) < ir.FAULT_VALUES
