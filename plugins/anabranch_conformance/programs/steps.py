"""The steps of a script's body: launches, loops, copies, fills, views and algorithms."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from anabranch_conformance.programs import operands
from anabranch_conformance.programs.launching import launch, result
from anabranch_conformance.programs.model import ALGORITHMS, UnsoundError
from anabranch_conformance.programs.writing import Writer

_TRIES = 12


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
    result(w, old)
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
    result(w, old)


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
    result(w, whole)


def within(w: Writer) -> None:
    """Computes one part of an array from another."""
    name = operands.recent(w)
    if not (shape := w[name].shape) or shape[0] < 2:
        raise UnsoundError("it has no parts")
    half = shape[0] // 2
    pairs = [f"[:{half}]", f"[-{half}:]"], [f"[:{2 * half}:2]", "[1::2]"], ["[..., 0]", "[..., -1]"], ["[0]", "[-1]"]
    source, target = w.sample(w.choice(pairs), 2)
    retried(w, functools.partial(launch, w, name + source, name + target))
    result(w, name)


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
    launch(w, result(w, source), family="pointwise")


def through_the_host(w: Writer) -> None:
    """Stores a result in NumPy's memory, and goes on from another import of that."""
    source = operands.recent(w)
    if not (w.shares_host_memory and w[source].shape):
        raise UnsoundError("it cannot be imported")
    target, twin = operands.overlapping_imports(w, w[source].shape, w[source].dtype.name)
    retried(w, functools.partial(launch, w, source, target))
    launch(w, twin)


def narrow(w: Writer) -> None:
    """Passes a result on through a temporary that cannot hold all of it."""
    source = operands.recent(w)
    if not (small := [each for each in ("uint8", "uint8", "int8", "int16", "float16", "bool") if each in w.dtypes]):
        raise UnsoundError("the device lacks its dtypes")
    temporary = w.local(f'ab.empty({w[source].shape}, "{w.choice(small)}")')
    retried(w, functools.partial(launch, w, source, temporary, "pointwise", sets_all=True))
    launch(w, temporary, family="pointwise")


def narrate(w: Writer) -> None:
    """Prints twice, about arrays that may not depend on each other."""
    for _ in range(2):
        retried(w, lambda: launch(w, w.choice(w.arrays), family="effects"))
    launch(w, family="pointwise")


def nothing(w: Writer) -> None:
    """Launches on no items, which must not be taken for a write."""
    name = operands.recent(w)
    if not (shape := w[name].shape):
        raise UnsoundError("it has no parts")
    part = f"{name}[:0]" if w.chance(0.5) else name
    w.line(f"in_place[{', '.join(map(str, (0, *shape[1:])))}]({part})")


def view(w: Writer) -> None:
    result(w, operands.any_view(w, operands.recent(w)))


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
    result(w, target)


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
        result(w, w.local(f"{call})"))
        return
    # Here the dtype of a new result would depend on the device.
    dtypes = ("int32",) if name == "argmax" else (dtype.name,)
    target = operands.to_write(w, getattr(np, name)(np.zeros(shape, np.bool_), axis=axis).shape, dtypes)
    w.line(f"{call}, out={target})")
    result(w, target)


def go_back(w: Writer) -> None:
    """Takes up an earlier array, so that chains branch."""
    result(w, w.choice(w.arrays))


def any_step(w: Writer) -> None:
    is_small = math.prod(w[w.arrays[-1]].shape) * 8 < math.prod(w.shape)
    others = {time_loop: 0.8, chain: 0.4, in_parts: 0.3, within: 0.3, regrid: 0.4, nothing: 0.05, through_the_host: 0.2}
    others |= {narrow: 0.4, narrate: 0.15, view: 1.2, copy: 1.2, fill: 0.5, algorithm: 0.4}
    if w.chance(0.3 if is_small else 0.05):
        go_back(w)
    (launch if w.chance(0.6) else w.pick({launch: 2, **others}))(w)
