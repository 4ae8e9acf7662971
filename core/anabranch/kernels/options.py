"""The options of `ab.kernel`, and their checks."""

from __future__ import annotations

from typing import Any, NamedTuple, get_args

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.kernels.grids import extents_of


class KernelOptions(NamedTuple):
    group: tuple[int, ...] | None = None
    math: ir.MathMode = "default"
    float_type: ir.Type = ir.Type.F64
    checked: bool = True
    flow_only: bool = False

    def changed(self, changes: dict[str, Any]) -> KernelOptions:
        """These options with changes as the user spells them."""
        for name in changes.keys() - _READERS.keys():
            hint = f"the options are {', '.join(_READERS)}"
            raise CompileError.also(TypeError)(f"a kernel has no option {name!r}", code="bad-option", hint=hint)
        read = {}
        for name, value in changes.items():
            reader, expected = _READERS[name]
            try:
                read[name] = reader(value)
            except (TypeError, ValueError):
                message = f"{name} must be {expected}, not {value!r}"
                raise CompileError.also(ValueError)(message, code="bad-option") from None
        return self._replace(**read)


def _group(value: object) -> tuple[int, ...] | None:
    if value is None:
        return None
    group = extents_of(value)
    if not 1 <= len(group) <= 3 or min(group) < 1:
        raise ValueError(value)
    return group


def _math(value: object) -> object:
    if not isinstance(value, str) or value not in get_args(ir.MathMode):
        raise ValueError(value)
    return value


def _float_type(value: object) -> ir.Type:
    if value is None or not ir.Type.of(value).is_float:
        raise ValueError(value)
    return ir.Type.of(value)


def _flag(value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(value)
    return bool(value)


_READERS: dict[str, tuple[Any, str]] = {
    "group": (_group, "None, or one to three positive integers"),
    "math": (_math, "'default', 'strict' or 'fast'"),
    "float_type": (_float_type, "ab.float32 or ab.float64"),
    "checked": (_flag, "True or False"),
    "flow_only": (_flag, "True or False"),
}
