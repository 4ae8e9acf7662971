"""Writes one launch: it chooses a stage that takes an array, and the other arguments that it needs."""

from __future__ import annotations

import functools
import math
import re
from typing import Any

import numpy as np

from anabranch_conformance.programs import operands
from anabranch_conformance.programs.model import UnsoundError
from anabranch_conformance.programs.stages import STAGES, Shape, Stage, evaluate, shape_of
from anabranch_conformance.programs.stages.declaring import SET
from anabranch_conformance.programs.writing import Writer

_FAMILIES = {"pointwise": 10, "rows": 2, "stencils": 7, "moves": 3, "reductions": 3, "effects": 0.5}
_PLAINEST = (
    "identity",
    "offset",
    "combine",
    "multiply",
    "add",
    "under_default_maths",
    "blur_across",
    "blur_down",
    "clamped",
)


def result(w: Writer, expression: str) -> str:
    """Makes an array the latest result, and returns its name."""
    if not math.prod(w[expression].shape):
        raise UnsoundError("it is empty")
    name = expression if expression.isidentifier() else w.local(expression, "v")
    w.unread.add(name)
    w.arrays[:] = [*(each for each in w.arrays if each != name), name]
    return name


def _stage_for(w: Writer, source: str, family: str | None) -> Stage:
    shape, family = w[source].shape, family or w.pick(_FAMILIES)
    fitting = [each for each in STAGES.values() if each.takes(shape)]
    fitting = [each for each in fitting if each.family == family] or [each for each in fitting if each.axes == ()]
    if not fitting:
        raise UnsoundError("no stage takes it")
    return STAGES[w.pick({each.name: 5 if each.name in _PLAINEST else 1 for each in fitting})]


def _draw_numbers(w: Writer, stage: Stage, shape: Shape) -> dict[str, Any]:
    def any_item() -> Any:
        item = tuple(w.choice((0, n - 1, w.randrange(n), w.randrange(n))) for n in shape_of(stage.grid, symbols))
        return item if item[1:] else item[0]

    draws = {"among": w.randint, "extent": w.extent, "divisor": functools.partial(operands.divisor, w)}
    symbols = {**stage.symbols(shape), **draws, "any_item": any_item}
    for name, text in stage.numbers.items():
        symbols[name] = evaluate(text, symbols)
    return symbols


def launch(
    w: Writer, source: str | None = None, into: str | None = None, family: str | None = None, *, sets_all: bool = False
) -> None:
    """Launches some stage on `source`, with `into` as its `out`."""
    source = source or operands.recent(w)
    stage = _stage_for(w, source, family)
    symbols = _draw_numbers(w, stage, w[source].shape)
    grid = shape_of(stage.grid, symbols)
    written = {name: use for name, use in stage.uses.items() if use.kind != "read"}
    if (into and "out" not in written) or (w.is_function and any(use.kind == "carry" for use in written.values())):
        raise UnsoundError("it does not suit")
    if sets_all and written["out"] != SET:
        raise UnsoundError("it does not suit")
    may_be_cut = all(use.at == "a" for use in written.values()) and not stage.options and "item" not in symbols
    is_cut = may_be_cut and not into and w.chance(0.03 * w.bias("smaller grids"))
    arguments = {stage.parameters[0]: source}
    for name in stage.parameters[1:]:
        if name not in stage.uses:
            arguments[name] = _number(w, stage, name, symbols)
            continue
        use = stage.uses[name]
        shape = grid if use.shape is None else shape_of(use.shape, symbols)
        dtypes = use.dtypes or _dtypes_for([w[arguments[each]].dtype for each in arguments if each in stage.uses])
        if name == "clock":
            arguments[name] = _clock(w)
        elif use.made_by:
            arguments[name] = _made_to_order(w, name, use.made_by.format(**symbols), symbols.get("item"))
        elif name == "out" and into:
            if w[into].shape != shape:
                raise UnsoundError("it does not suit")
            arguments[name] = into
        elif use.kind == "read":
            arguments[name] = operands.to_read(w, shape, use.dtypes)
        else:
            is_partial = is_cut or use.kind == "may set" or use.at not in ("a", None)
            has_contents = use.kind in ("update", "atomic") or (is_partial and w.chance(0.7))
            arguments[name] = operands.to_write(w, shape, dtypes, has_contents=has_contents)
    if is_cut:
        grid = tuple(w.choice((n, max(n - 1, 1), n // 2 + 1, 1)) for n in grid)
    w.line(f"{stage.name}[{', '.join(map(str, grid))}]({', '.join(arguments.values())})")
    for name in reversed([name for name in written if name != "counter"]):
        array = result(w, arguments[name])
        if not w[array].is_readable() and (at := written[name].at):
            _use_what_is_set(w, array, grid, at, symbols)


def _number(w: Writer, stage: Stage, name: str, symbols: dict[str, Any]) -> str:
    """Returns a scalar argument. In a loop, one that decides no shape may change with the iteration."""
    shapes = " ".join([stage.grid, *(use.shape or "" for use in stage.uses.values())])
    may_change = name in ("k", "down", "across") and not re.search(rf"\b{name}\b", shapes)
    if not (may_change and w.indent and w.chance(0.6)):
        return repr(symbols[name])
    low, high = evaluate(stage.numbers[name], {**symbols, "among": lambda *ends: ends})
    return f"{low} + (turn + {symbols[name] - low}) % {high - low + 1}"


def _use_what_is_set(w: Writer, name: str, grid: Shape, at: str, symbols: dict[str, Any]) -> None:
    """Follows a launch that wrote only some of an array with a view of that part."""
    if at == "a":
        result(w, f"{name}[{', '.join(f':{n}' for n in grid)}]")
    elif at.startswith("a["):
        result(w, name + at[1:].replace("k", str(symbols.get("k"))))


def _dtypes_for(read: list[np.dtype[Any]]) -> tuple[str, ...]:
    return ("complex64", "complex128") if any(dtype.kind == "c" for dtype in read) else ()


def _clock(w: Writer) -> str:
    is_made = any(line.startswith("clock") for line in w.inputs)
    return "clock" if is_made else w.given('ab.zeros((), "int32")', "clock")


def _made_to_order(w: Writer, parameter: str, expression: str, item: Any) -> str:
    """Makes an array that no other step uses, so that it keeps the contents that its stage needs."""
    if "float32" in expression and "float32" not in w.dtypes:
        raise UnsoundError("the device lacks its dtypes")
    if parameter in ("total", "counter"):
        return w.local(expression)
    name = w.given(expression, w.name(parameter))
    if parameter == "trap":
        w.traps.append((name, item))
    return w.local(f"{name}.copy()") if w.chance(0.2) else name
