"""How the front end holds a number: as a `Scalar` in the IR, or as a Python bool, int or float if it is a constant."""

from __future__ import annotations

from typing import TypeAlias

from anabranch import ir
from anabranch.frontend.model.descriptions import with_article

TRUE = ir.Const(True, ir.Type.BOOL)
FALSE = ir.Const(False, ir.Type.BOOL)


class Scalar:
    """A number in the IR. If `weak`, it is a Python number; otherwise a NumPy scalar. Bools are always weak."""

    __slots__ = ("provisional", "value", "weak")

    def __init__(self, value: ir.Value, weak: bool, provisional: bool = False) -> None:
        self.value = value
        self.weak = weak
        self.provisional = provisional
        """An int that entered a loop as a constant: until the loop's types settle, it is promoted as one."""


Number: TypeAlias = Scalar | int | float
Integer: TypeAlias = Scalar | int


class SubclassConstant:
    """A constant of a subclass of int or float, such as an `IntEnum`: a plain number that knows its `original`."""

    original: float


class _Int(SubclassConstant, int):
    """A constant of a subclass of int."""


class _Float(SubclassConstant, float):
    """A constant of a subclass of float."""


def subclass_constant(original: float) -> Number:
    """The number for an instance of a subclass of int or float. None of the subclass's methods runs on it."""
    number = _Int(int.__int__(original)) if isinstance(original, int) else _Float(float.__float__(original))
    number.original = original
    return number


def original_of(constant: float) -> float:
    """The user's own object for a constant."""
    return constant.original if isinstance(constant, SubclassConstant) else constant


def plain(number: Number) -> Number:
    """The number without its subclass."""
    return float(number) if type(number) is _Float else int(number) if type(number) is _Int else number


def scalar(value: ir.Value, weak: bool = True) -> Number:
    """The number that an IR value stands for: a Python constant, where it is one."""
    weak = weak or value.type is ir.Type.BOOL
    return value.value if weak and isinstance(value, ir.Const) else Scalar(value, weak)


def known(holds: object) -> ir.Value:
    """The IR constant for a truth that is known while compiling."""
    return TRUE if holds else FALSE


def constant_integer(number: Number) -> int | None:
    """The value of an integer that is known while compiling."""
    if isinstance(number, Scalar) and isinstance(number.value, ir.Const):
        number = number.value.value
    return int(number) if isinstance(number, int) else None


def describe_number(number: Number) -> str:
    """A phrase for a message, such as "an int32"."""
    if not isinstance(number, Scalar):
        return with_article(type(original_of(number)).__name__)
    type_ = number.value.type
    python_name = "float" if type_.is_float else "int" if type_.is_integer else "bool"
    return with_article(python_name if number.weak else type_.value)
