"""The steps of a script's body: launches, loops, copies, fills, views and algorithms."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch_conformance.programs import operands
from anabranch_conformance.programs.model import ALGORITHMS, UnsoundError
from anabranch_conformance.programs.stages import STAGES, Shape, Stage, evaluate, shape_of
from anabranch_conformance.programs.stages.declaring import SET
from anabranch_conformance.programs.writing import Writer

_FAMILIES = {"pointwise": 10, "stencils": 7, "moves": 3, "reductions": 3, "effects": 0.5}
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
_TRIES = 12


def _result(w: Writer, expression: str) -> str:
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
        result = _result(w, arguments[name])
        if not w[result].is_readable() and (at := written[name].at):
            _use_what_is_set(w, result, grid, at, symbols)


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
        _result(w, f"{name}[{', '.join(f':{n}' for n in grid)}]")
    elif at.startswith("a["):
        _result(w, name + at[1:].replace("k", str(symbols.get("k"))))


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


def fault(w: Writer) -> None:
    launch(w, family="faults")
    if w.chance(0.15):
        w.attempt(functools.partial(regrid, w))


def retried(w: Writer, step: Callable[[], object]) -> None:
    if not any(w.attempt(step) for _ in range(_TRIES)):
        raise UnsoundError("nothing suits")


def time_loop(w: Writer) -> None:
    """Repeats a few steps, on two buffers that are swapped, or on a new one each time."""
    if w.indent:
        raise UnsoundError("loops do not nest")
    old = w.local(operands.recent(w), "u")
    shape, dtype = w[old].shape, w[old].dtype.name
    new = w.local(operands.to_write(w, shape, (dtype,), has_contents=w.chance(0.5)), "u") if w.chance(0.7) else None
    _result(w, old)
    w.body.append(f"for turn in range({w.choice((2, 3, 4, 5, 11))}):")
    w.model.names["turn"] = 0
    w.indent = "    "
    for _ in range(w.choice((0, 0, 1, 2))):
        w.attempt(functools.partial(any_step, w))
    last = new or w.local(f'ab.empty({shape}, "{dtype}")')
    source = w.arrays[-1] if w[w.arrays[-1]].shape == shape else old
    retried(w, lambda: launch(w, source, last, w.choice(("stencils", "stencils", None))))
    w.line(w.choice((f"{old}, {new} = {new}, {old}",) * 4 + (f"{old}[...] = {new}",)) if new else f"{old} = {last}")
    w.indent = ""
    _result(w, old)


def in_parts(w: Writer) -> None:
    """Writes one array by several steps, as a border and an interior are."""
    source = operands.recent(w)
    shape = w[source].shape
    if not shape or shape[0] < 3:
        raise UnsoundError("it has no parts")
    whole = w.local(f'ab.empty({shape}, "{w[source].dtype.name}")')
    cut = w.choice((1, shape[0] // 2, shape[0] - 1))
    for part in w.sample([f"[:{cut + w.randrange(2)}]", f"[{cut}:]"], 2):
        if w.chance(0.3):
            w.line(f"{whole}{part} = {w.choice(('1', source + part))}")
        else:
            retried(w, functools.partial(launch, w, source + part, whole + part))
    _result(w, whole)


def within(w: Writer) -> None:
    """Computes one part of an array from another."""
    name = operands.recent(w)
    if not (shape := w[name].shape) or shape[0] < 2:
        raise UnsoundError("it has no parts")
    half = shape[0] // 2
    pairs = [f"[:{half}]", f"[-{half}:]"], [f"[:{2 * half}:2]", "[1::2]"], ["[..., 0]", "[..., -1]"], ["[0]", "[-1]"]
    source, target = w.sample(w.choice(pairs), 2)
    retried(w, functools.partial(launch, w, name + source, name + target))
    _result(w, name)


def chain(w: Writer) -> None:
    """Launches more pointwise stages than one kernel takes, with some results written over earlier ones."""
    earlier = [operands.recent(w)]
    shape, dtype = w[earlier[0]].shape, w[earlier[0]].dtype.name
    for _ in range(w.randint(4, 12)):
        into = w.choice(earlier) if w.chance(0.15) else w.local(f'ab.empty({shape}, "{dtype}")')
        retried(w, functools.partial(launch, w, earlier[-1], into, "pointwise", sets_all=True))
        w.unread.discard(earlier[-1])
        earlier.append(into)


def regrid(w: Writer) -> None:
    """Goes on with the same bytes in the same order, on a grid of another shape or as another dtype."""
    source = w.choice((operands.reshaped, operands.reshaped, operands.reinterpreted))(w, operands.recent(w))
    launch(w, _result(w, source), family="pointwise")


def nothing(w: Writer) -> None:
    """Launches on no items, which must not be taken for a write."""
    name = operands.recent(w)
    if not (shape := w[name].shape):
        raise UnsoundError("it has no parts")
    part = f"{name}[:0]" if w.chance(0.5) else name
    w.line(f"in_place[{', '.join(map(str, (0, *shape[1:])))}]({part})")


def view(w: Writer) -> None:
    _result(w, operands.any_view(w, operands.recent(w)))


def copy(w: Writer) -> None:
    source = operands.recent(w)
    shape = w[source].shape
    match w.pick({"copy": 2, "convert": 2, "assign": 3, "broadcast": 1, "overlap": 1}):
        case "copy":
            target = w.local(f"{source}.copy()")
        case "convert":
            target = w.local(f'{source}.astype("{w.any_dtype()}")')
        case "overlap" if shape:
            first, second = w.sample(w.choice((["[1:]", "[:-1]"], ["[::-1]", "[:]"], ["[..., 1:]", "[..., :-1]"])), 2)
            w.line(f"{source}{first} = {source}{second}")
            target = source
        case "broadcast" if len(shape) < 3:
            columns = w.chance(0.5)
            target = operands.to_write(w, (*shape, w.extent()) if columns else (w.randint(2, 30), *shape))
            w.line(f"{target}[...] = {source}{'[..., None]' * columns}")
        case _:
            target = operands.to_write(w, shape)
            w.line(f"{target}[...] = {source}")
    _result(w, target)


def fill(w: Writer) -> None:
    name = w.choice(w.arrays[-4:])
    target = operands.any_view(w, name) if w.chance(0.7) else name
    shape, dtype = w[target].shape, w[target].dtype.name
    w.line(f"{target}[...] = {w.host_data(shape, dtype) if w.chance(0.3) else w.randrange(3)}")


def algorithm(w: Writer) -> None:
    source, name = operands.recent(w), w.choice(("sum", "sum", *ALGORITHMS))
    shape, dtype = w[source].shape, w[source].dtype
    if not shape or dtype.kind == "b" or (dtype.kind == "c" and "sum" not in name):
        raise UnsoundError("it does not take that")
    axis = w.choice((None, 0, -1)) if name != "sort" else -1
    call = f"ab.algorithms.{name}({source}, axis={axis}"
    if name != "argmax" and (dtype.kind in "fc" or "sum" not in name) and w.chance(0.7):
        _result(w, w.local(f"{call})"))
        return
    # Here the dtype of a new result would depend on the device.
    dtypes = ("int32",) if name == "argmax" else (dtype.name,)
    target = operands.to_write(w, getattr(np, name)(np.zeros(shape, np.bool_), axis=axis).shape, dtypes)
    w.line(f"{call}, out={target})")
    _result(w, target)


def go_back(w: Writer) -> None:
    """Takes up an earlier array, so that chains branch."""
    _result(w, w.choice(w.arrays))


def any_step(w: Writer) -> None:
    is_small = math.prod(w[w.arrays[-1]].shape) * 8 < math.prod(w.shape)
    others = {time_loop: 0.8, chain: 0.4, in_parts: 0.3, within: 0.3, regrid: 0.4, nothing: 0.05}
    others |= {view: 1.2, copy: 1.2, fill: 0.5, algorithm: 0.4}
    if w.chance(0.3 if is_small else 0.05):
        go_back(w)
    (launch if w.chance(0.6) else w.pick({launch: 2, **others}))(w)
