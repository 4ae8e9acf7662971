"""The options of `ab.kernel`, and their checks."""

from __future__ import annotations

import reprlib
from typing import Any, NamedTuple, get_args

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError, Error
from anabranch.kernels.grids import read_group
from anabranch.kernels.native.variants import Variants, read_variants
from anabranch.kernels.tuning.configurations import Configuration, read_configurations


class KernelOptions(NamedTuple):
    """The options of one kernel, checked."""

    group: tuple[int, ...] | None = None
    math: ir.MathMode = "default"
    float_type: ir.Type = ir.Type.F64
    checked: bool = True
    flow_only: bool = False
    native: Variants = ()
    tune: tuple[Configuration, ...] = ()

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
            except Error:
                raise
            except (TypeError, ValueError):
                message = f"{name} must be {expected}, not {reprlib.repr(value)}"
                raise CompileError.also(ValueError)(message, code="bad-option") from None
        return self._replace(**read)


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
    "group": (read_group, "None, or one to eight positive integers"),
    "math": (_math, "'default', 'strict' or 'fast'"),
    "float_type": (_float_type, "ab.float32 or ab.float64"),
    "checked": (_flag, "True or False"),
    "flow_only": (_flag, "True or False"),
    "native": (read_variants, "None, or a dict from names of backends to text, a Path or an ab.Native"),
    "tune": (read_configurations, "None, or a list of one or more dicts, such as {'group': 64, 'TILE': 8}"),
}
