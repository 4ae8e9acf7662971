"""Complex numbers as symbolic values. Their operators are in `numbers.complex_arithmetic`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anabranch import ir
from anabranch.frontend.memory import tables
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.descriptions import with_article
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.numbers import comparison, complex_arithmetic, promotion
from anabranch.frontend.numbers.complex_arithmetic import Complex, Operand, part_type
from anabranch.frontend.numbers.promotion import NumberType
from anabranch.frontend.numbers.representation import Number, Scalar, plain
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.methods import Handler, Method
from anabranch.frontend.values.scalars.number_values import SCALAR_METHODS, SymbolicNumber, bool_value
from anabranch.frontend.values.symbolic import Operation, Symbolic, Translator, lift

TAKE_A_PART = "take its `.real`, its `.imag` or its `abs(...)`"


class SymbolicComplex(Symbolic, host_types=[complex, np.complexfloating]):
    """A complex number, whether constant or not. It is weak, as Python's are, if both of its parts are."""

    __slots__ = ("number",)

    operator_hint = f"a complex number has `+`, `-`, `*`, `/` and `**`; for any other, {TAKE_A_PART}"

    def __init__(self, number: Complex) -> None:
        self.number = number

    @classmethod
    def from_host(cls, cx: Translator, constant: Any, name: str) -> Symbolic:
        if not user_classes.is_built_in(type(constant)):
            advice = f"convert `{name}` outside the kernel, with complex(x)"
            user_classes.warn_if_defined(cx, type(constant), user_classes.NUMBER_METHODS, advice)
        if not isinstance(constant, np.generic):
            value = complex.__complex__(constant)
            return cls(Complex(value.real, value.imag))
        common = NumberType(promotion.stored_type(tables.constant_dtype(cx, np.asarray(constant), name)), False)
        return cls(complex_arithmetic.converted(cx, Complex(constant.item().real, constant.item().imag), common))

    @property
    def _numpy_class(self) -> type[np.complexfloating[Any, Any]] | None:
        """NumPy's class of the number, unless it is weak."""
        types = {part.value.type for part in self.number.pair if isinstance(part, Scalar) and not part.weak}
        return np.complex128 if ir.Type.F64 in types else np.complex64 if types else None

    def to_host(self) -> object:
        real, imag = self.number.pair
        if isinstance(real, Scalar) or isinstance(imag, Scalar):
            return Sealed(self, self.python_class)
        return complex(real, imag)

    @property
    def python_class(self) -> type:
        return self._numpy_class or complex

    def describe(self) -> str:
        return with_article(self.python_class.__name__)

    def dtype(self, cx: Translator) -> np.dtype[Any]:
        return promotion.complex_dtype(part_type(cx, self.number).type)

    def typed_parts(self, cx: Translator) -> list[SymbolicNumber]:
        """The real and the imaginary part. After a join they may have different types, and here they get one."""
        common = part_type(cx, self.number)
        return [SymbolicNumber(complex_arithmetic.as_type(cx, part, common)) for part in self.number.pair]

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        if not isinstance(constant := self.to_host(), Sealed):
            return template.constant(constant, conversion, spec)
        parts = [promotion.value_of(cx, part.number) for part in self.typed_parts(cx)]
        return template.compound(self.dtype(cx), (), parts, conversion, spec)

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        real, imag = (part.outline(cx, keep) for part in self.typed_parts(cx))
        return {"real": real, "imag": imag} if cx.target.ir_version >= 3 else [real, imag]

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        message = f"{role} needs a real number, not {self.describe()}"
        raise cx.error(code="bad-operand", message=message, hint=TAKE_A_PART)

    def unary(self, cx: Translator, operation: Operation) -> Symbolic | None:
        if operation.symbol == "abs":
            return cx.frames[-1].invoke(abs, [self])
        if operation.symbol == "-":
            return SymbolicComplex(complex_arithmetic.negative(cx, self.number))
        return self if operation.symbol == "+" else None

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if operation.symbol not in ("+", "-", "*", "/", "**") or not (_is_operand(left) and _is_operand(right)):
            return None
        if operation.symbol == "**":
            return cx.frames[-1].invoke(pow, [left, right])
        return SymbolicComplex(complex_arithmetic.binary(cx, operation.symbol, operand(cx, left), operand(cx, right)))

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if symbol not in ("==", "!=") or not (_is_operand(left) and _is_operand(right)):
            return None
        a, b = operand(cx, left), operand(cx, right)
        x, y = (complex_arithmetic.converted(cx, each, part_type(cx, a, b)).pair for each in (a, b))
        equal = cx.and_(*[comparison.compare(cx, "==", *parts) for parts in zip(x, y, strict=True)])
        return bool_value(equal if symbol == "==" else cx.not_(equal))

    def truth(self, cx: Translator) -> ir.Value:
        return cx.or_(*[part.truth(cx) for part in self.typed_parts(cx)])

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        if name in ("real", "imag"):
            return self.typed_parts(cx)[name == "imag"]
        if name == "dtype":
            return HostObject(self.dtype(cx))
        hint = "a complex number has `.real`, `.imag`, `.dtype`, `.conjugate()`, `.item()` and `.astype(dtype)`"
        raise self.no_attribute(cx, name, hint)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        return Method(self, name, _METHODS[name]) if name in _METHODS else None

    @property
    def parts(self) -> Sequence[Symbolic]:
        return [SymbolicNumber(part) for part in self.number.pair]

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        real, imag = (part.number for part in parts if isinstance(part, SymbolicNumber))
        return SymbolicComplex(Complex(real, imag))

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        return (other, SymbolicNumber(0.0)) if other.is_number else super().parts_of(other)

    def is_same(self, other: Symbolic) -> bool:
        return isinstance(other, SymbolicComplex) and all(
            own.is_same(others) for own, others in zip(self.parts, other.parts, strict=True)
        )


def _is_operand(value: Symbolic) -> bool:
    return isinstance(value, SymbolicComplex) or value.is_number


def operand(cx: Translator, value: Symbolic, role: str = "this") -> Operand:
    """The number, real or complex, that a value is or that a 0-d array holds. `role` names what needs one."""
    if value.python_class is np.ndarray and value.attribute(cx, "ndim", "").constant_integer() == 0:
        value = value.subscript(cx, lift(cx, (), ""), "")
    return value.number if isinstance(value, SymbolicComplex) else plain(value.as_number(cx, role))


def conjugate(cx: Translator, z: SymbolicComplex, /) -> Symbolic:
    """The handler of `z.conjugate()`."""
    return SymbolicComplex(complex_arithmetic.conjugate(cx, z.number))


def item(cx: Translator, z: SymbolicComplex, /) -> Symbolic:
    """The handler of `z.item()`, which gives a Python number."""
    real, imag = (promotion.to_python_float(cx, part.number) for part in z.typed_parts(cx))
    return SymbolicComplex(Complex(real, imag))


_METHODS: dict[str, Handler] = {
    "conjugate": conjugate,
    "conj": conjugate,
    "item": item,
    "astype": SCALAR_METHODS["astype"],
}
