"""Shows a debugger a real Python frame that has the kernel's file, line and variables.

The frame runs a stand-in for the kernel, with one branch for each line that an item can stop at. Between two stops
the interpreter runs with tracing off, so all that a debugger sees is the frame going from line to line.
"""

from __future__ import annotations

import ast
import bdb
import math
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

import anabranch as ab
from anabranch import spi
from anabranch.spi import ir
from anabranch_sim.interpreter import DebuggerStop

_UNKNOWN = spi.Location("<kernel>", 1)
_SUSPEND = "_debugger.tracer = _sys.gettrace(); _sys.settrace(None)"
# Before Python 3.13, pdb stops only when a line starts. A jump backwards starts this one again.
_CALL_HOOK = "_sys.breakpointhook()" if sys.version_info >= (3, 13) else "for () in [()]: _sys.breakpointhook()"


class Debugger:
    """One visit to the debugger, which lasts from a breakpoint until the item ends or nothing is stepping.

    `peek` runs the launch up to its next stop, if it has one, and `take` moves past that stop.
    """

    def __init__(self, first: DebuggerStop, peek: Callable[[], DebuggerStop | None], take: Callable[[], None]) -> None:
        self._focus = first
        self._peek = peek
        self._take = take
        self._variables: dict[str, Any] = {}
        self._started = False
        self.tracer: Any = None

    def visit(self) -> None:
        """Runs the stand-in frame until the visit is over."""
        program = self._focus.batch.program
        filename = _place(self._focus.point).filename
        branches = {_branch(point) for point in program.breakpoints if _place(point).filename == filename}
        code = _stand_in(program.kernel.name, filename, tuple(sorted(branches)))
        names = {"__name__": "__kernel__", "ab": ab, "np": np, "math": math, "_debugger": self, "_sys": sys}
        self.tracer = sys.gettrace()
        sys.settrace(None)
        # The code is the fixed text of `_stand_in` with line numbers: nothing in a binary can add to it.
        exec(code, names, self._variables)
        _hand_back(self.tracer)

    def advance(self) -> bool:
        """Runs to the next stop that the frame should show, and returns whether there is one."""
        if self._started and self.tracer is None:
            return False
        self._started = True
        focus = self._focus
        while (stop := self._peek()) is not None and stop.batch is focus.batch:
            same_file = _place(stop.point).filename == _place(focus.point).filename
            if stop.point.stops and not same_file:
                break
            self._take()
            same_line = _place(stop.point).lineno == _place(focus.point).lineno
            if stop.point.stops or (same_file and not same_line):
                self._focus = stop
                stop.batch.followed = int(stop.lanes.ids)
                self._variables.clear()
                self._variables.update({name: _show(shape, stop) for name, shape in stop.point.names.items()})
                return True
        return False

    def at(self, lineno: int, stops: bool) -> bool:
        """Whether the item is at this branch of the stand-in."""
        return _branch(self._focus.point) == (lineno, stops)


def _hand_back(tracer: Any) -> None:
    """Resumes tracing, but not stepping, which would lead into the simulator."""
    owner = getattr(tracer, "__self__", None)
    if isinstance(owner, bdb.Bdb):
        owner.set_continue()
        if not owner.breaks:
            return
    sys.settrace(tracer)


def _place(point: ir.Breakpoint) -> spi.Location:
    return point.where or _UNKNOWN


def _branch(point: ir.Breakpoint) -> tuple[int, bool]:
    return int(_place(point).lineno), bool(point.stops)


@lru_cache(maxsize=64)
def _stand_in(name: str, filename: str, branches: Sequence[tuple[int, bool]]) -> CodeType:
    """Returns the code of the stand-in frame, with a branch for each line number and kind of stop."""
    hidden = 0  # No source has this line, so going from it to any other starts a line.
    lines = [(hidden, "while _debugger.advance():")]
    for lineno, stops in branches:
        lines += [(hidden, f" if _debugger.at({lineno}, {stops}):"), (hidden, "  _sys.settrace(_debugger.tracer)")]
        lines += [(lineno, f"  {text}") for text in ([_CALL_HOOK, _SUSPEND] if stops else [_SUSPEND])]
    tree = ast.parse("\n".join(text for _, text in lines))
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno = node.end_lineno = lines[node.lineno - 1][0]
            node.col_offset = node.end_col_offset = 0
    return compile(tree, filename, "exec").replace(co_name=name, co_qualname=name)


def _show(description: Any, stop: DebuggerStop) -> Any:
    """Returns a variable as plain Python would have it, from its description in `ir.Breakpoint.names`."""
    if isinstance(description, list):
        return tuple(_show(part, stop) for part in description)
    if isinstance(description, int):
        value = stop.lanes[stop.point.args[description]]
        return value.item() if value.dtype in (np.int64, np.float64, np.bool_) else value
    if "real" in description:
        real, imag = (_show(description[part], stop) for part in ("real", "imag"))
        return complex(real, imag) if isinstance(real, float) else np.complex64(complex(real, imag))
    memory = stop.batch.program.kernel.memories[description["memory"]]
    values = stop.batch.memories[memory].values
    dtype = np.dtype(description.get("dtype", values.dtype))
    start = int(stop.batch.start(memory, stop.lanes.ids)) * values.itemsize
    offset = start + _show(description["offset"], stop) * dtype.itemsize
    shape, strides = (_show(description[key], stop) for key in ("shape", "strides"))
    try:
        return np.ndarray(shape, dtype, values, offset, [stride * dtype.itemsize for stride in strides])
    except (TypeError, ValueError):  # An unchecked index, or an empty array, can start outside the buffer.
        return np.empty([0] * len(shape) if all(shape) else shape, dtype)
