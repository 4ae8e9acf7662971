"""The values of `Const` parameters, as macros."""

from __future__ import annotations

import math

import numpy as np

from anabranch import ir
from anabranch.spi import NativeBackend


def definition(name: str, value: object, backend: NativeBackend) -> str:
    """A line that defines the macro. None, and a value that only Python can use, leave it undefined."""
    spelling = _spell(value, backend)
    return "" if spelling is None else f"#define {name} {spelling}\n"


def _spell(value: object, backend: NativeBackend) -> str | None:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, int | np.integer):
        return _integer(int(value))
    if isinstance(value, float | np.floating):
        return _float(float(value), "f" * isinstance(value, np.float32))
    if isinstance(value, str):
        return " ".join(value.splitlines())
    if isinstance(value, np.ndarray) and not value.ndim:
        return _spell(value[()], backend)
    if isinstance(value, tuple | np.ndarray):
        items = [spelling for item in value if (spelling := _spell(item, backend)) is not None]
        return f"{{{', '.join(items)}}}" if len(items) == len(value) else None
    if isinstance(value, np.dtype | type):
        try:
            return backend.native_type(ir.Type.of(value))
        except (TypeError, ValueError):
            return None
    return None


def _integer(number: int) -> str:
    if number < 0:  # The lowest number has no literal of its own.
        return f"({number + 1} - 1)" if number in (ir.Type.I32.lowest, ir.Type.I64.lowest) else f"({number})"
    return f"{number}u" if number > ir.Type.I64.highest else str(number)


def _float(number: float, suffix: str) -> str:
    if not math.isfinite(number):
        return f"({0.0 if math.isnan(number) else math.copysign(1.0, number)}{suffix} / 0.0{suffix})"
    return f"({number!r}{suffix})" if math.copysign(1.0, number) < 0 else f"{number!r}{suffix}"
