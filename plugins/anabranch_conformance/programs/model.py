"""Runs a script on a stand-in for the library, in which each byte says only whether its value is specified.

That refuses a script with a race or a read of unset memory, and says which elements of each array can be compared.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch_conformance.programs.scripts import Script, held_in
from anabranch_conformance.programs.stages import STAGES, Shape, Stage, Use, evaluate

UNSET, JUNK, KNOWN = 0, 1, 2
"""Junk is what one item left unset, and all that is computed from it. It may be read, and is never compared."""

States = NDArray[np.uint8]
Look = dict[str, NDArray[np.bool_]]


class UnsoundError(Exception):
    """The error for a script whose results the library leaves open."""


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UnsoundError(otherwise)


def _bytes_of(array: NDArray[Any]) -> States:
    """Returns the states of an array, with one more axis for the bytes of each element."""
    return array[..., None].view(np.uint8)


def _least(states: States, axes: int) -> States:
    """Returns the worst state under each index of the leading axes."""
    if states.min(initial=KNOWN) == KNOWN:
        return np.full(states.shape[:axes], KNOWN, np.uint8)
    return np.asarray(states.min(axis=tuple(range(axes, states.ndim)), initial=KNOWN))


def _filled(shape: Shape | int, dtype: Any, state: int) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    _bytes_of(array)[...] = state
    return array


class Shadow:
    """Stands for an `ab.Array`. Its views are NumPy's, so they overlap just as the real ones do."""

    def __init__(self, model: Model, memory: NDArray[Any]) -> None:
        self._model, self.memory = model, memory
        self.shape, self.dtype = memory.shape, memory.dtype

    def __getitem__(self, index: Any) -> Shadow:
        index = index if isinstance(index, tuple) else (index,)
        return Shadow(self._model, self.memory[index if ... in index else (*index, ...)])

    def transpose(self, *axes: int) -> Shadow:
        return Shadow(self._model, self.memory.transpose(*axes))

    T = property(transpose)

    def reshape(self, shape: Shape) -> Shadow:
        return Shadow(self._model, self.memory.reshape(shape, copy=False))

    def view(self, dtype: str) -> Shadow:
        memory = self.memory.view(dtype)
        _require(not any(at % memory.itemsize for at in (memory.ctypes.data, *memory.strides)), "it is misaligned")
        return Shadow(self._model, memory)

    def __setitem__(self, index: Any, value: Any) -> None:
        target = self[index].memory
        _require(target.flags.writeable, "it is read-only")
        source = value.memory if isinstance(value, Shadow) else _filled((), target.dtype, KNOWN)
        _require(target.dtype.kind == "c" or source.dtype.kind != "c", "it drops an imaginary part")

        def copy() -> None:
            states = _least(_bytes_of(source), source.ndim)
            _require(source.dtype == target.dtype or states.all(), "it converts unset memory")
            _bytes_of(target)[...] = states[..., None]

        self._model.perform(copy)

    def astype(self, dtype: Any) -> Shadow:
        result = self._model.empty(self.shape, dtype)
        result[...] = self
        return result

    def copy(self) -> Shadow:
        return self.astype(self.dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.memory.__dlpack__(**options)

    def is_readable(self) -> bool:
        return bool(_bytes_of(self.memory).all())


class _Launcher:
    """Stands for a stage's kernel."""

    def __init__(self, model: Model, stage: Stage) -> None:
        self._model, self._stage = model, stage

    def __getitem__(self, grid: Shape | int) -> Callable[..., None]:
        return functools.partial(self._launch, grid if isinstance(grid, tuple) else (grid,))

    def _launch(self, grid: Shape, *arguments: Any) -> None:
        stage = self._stage
        named = dict(zip(stage.parameters, arguments, strict=True))
        symbols = {**named, **stage.symbols(arguments[0].shape)}
        regions: list[tuple[Use, States]] = []
        for name, use in stage.uses.items():
            memory = named[name].memory
            _require(not use.dtypes or memory.dtype.name in use.dtypes, "it has another dtype")
            _require(use.kind == "read" or memory.flags.writeable, "it is read-only")
            _require("native" not in stage.options or memory.flags.c_contiguous, "it is not contiguous")
            if use.at is not None:
                memory = evaluate(use.at, {**symbols, "a": memory})[tuple(map(slice, grid))]
            regions.append((use, _bytes_of(memory)))
        stored = [named[name].dtype.kind for name, use in stage.uses.items() if use.kind not in ("read", "atomic")]
        is_real = all(named[name].dtype.kind != "c" for name in stage.uses)
        _require(is_real or set(stored) <= {"c"}, "it drops an imaginary part")
        _refuse_races(regions)
        self._model.perform(functools.partial(self._run, grid, regions, named.get("item"), "shown" in named))

    def _run(self, grid: Shape, regions: list[tuple[Use, States]], item: Any, prints: bool) -> None:
        by_item = np.full(grid, KNOWN, np.uint8)
        for use, states in regions:
            if use.kind in ("read", "update", "atomic") or (use.kind == "carry" and self._model.runs):
                is_own = use.at is not None and states.shape[: len(grid)] == grid
                by_item = np.minimum(by_item, _least(states, len(grid) if is_own else 0))
        worst = by_item.min(initial=KNOWN)
        _require(worst > UNSET, "it reads unset memory")
        _require(worst == KNOWN or (item is None and not prints), "junk would decide a fault or a line")
        if any(use.kind == "race" for use, _ in regions):
            by_item[...] = worst = JUNK
        self._model.suspects = max(self._model.suspects, int(np.count_nonzero(by_item == JUNK)))
        for use, states in regions:
            if use.kind == "read":
                continue
            is_own = use.at is not None and states.shape[: len(grid)] == grid
            new = by_item.reshape(grid + (1,) * (states.ndim - len(grid))) if is_own and worst < KNOWN else worst
            place = (slice(0),) if item is None or use.at is None else [slice(at, at + 1) for at in np.atleast_1d(item)]
            skipped = states[tuple(place)]
            left = np.maximum(skipped, JUNK)
            states[...] = np.minimum(states, new) if use.kind == "may set" else new
            skipped[...] = left


def _refuse_races(regions: list[tuple[Use, States]]) -> None:
    """Memory that is written may have a second name only if each item uses the same bytes through both."""
    for position, (use, states) in enumerate(regions):
        for other, others in regions[:position]:
            if {use.kind, other.kind} != {"read"} and np.shares_memory(states, others):
                is_same = (states.ctypes.data, states.shape, states.strides) == (
                    others.ctypes.data,
                    others.shape,
                    others.strides,
                )
                _require(is_same and use.at is not None and use.at == other.at, "it is a race")


class Model:
    """The stand-in. `names` are the globals of its script."""

    def __init__(self) -> None:
        self.runs = 0
        """How many runs of a flow have ended."""
        self.looks: list[Look] = []
        """Where each array is specified, at each `look()`."""
        self.suspects = 0
        """The most items of one launch that read junk or race, which a device such as sim finds."""
        self._recording: list[Callable[[], None]] | None = None
        algorithms = {name: functools.partial(self._algorithm, name) for name in ALGORITHMS}
        library = SimpleNamespace(
            empty=self.empty,
            zeros=lambda shape, dtype: self._full(shape, 0, dtype),
            full=self._full,
            asarray=lambda host: self._full(host.shape, 0, host.dtype),
            from_dlpack=self._imported,
            Stream=contextlib.nullcontext,
            algorithms=SimpleNamespace(**algorithms),
        )
        self.names: dict[str, Any] = {
            **{name: _Launcher(self, stage) for name, stage in STAGES.items()},
            "ab": library,
            "np": np,
            "data": lambda seed, shape, dtype: _filled(shape, dtype, KNOWN),
            "permutation": lambda count: _filled(count, np.int32, KNOWN),
            "flow": self._flow,
            "fuse": lambda function: lambda *arguments: function(*map(self._imported, arguments)),
            "look": self._look,
        }

    def perform(self, work: Callable[[], None]) -> None:
        if self._recording is None:
            work()
        else:
            self._recording.append(work)

    def empty(self, shape: Shape, dtype: Any) -> Shadow:
        return Shadow(self, _filled(shape, dtype, UNSET))

    def _imported(self, array: Shadow | NDArray[Any]) -> Shadow:
        return array if isinstance(array, Shadow) else Shadow(self, array)

    def _full(self, shape: Shape, value: Any, dtype: Any) -> Shadow:
        array = self.empty(shape, dtype)
        array[...] = value
        return array

    def _algorithm(self, name: str, array: Shadow, axis: int | None, out: Shadow | None = None) -> Shadow:
        sample = getattr(np, name)(np.zeros(array.shape, np.bool_), axis=axis)
        result = out or self.empty(sample.shape, array.dtype)
        _require(result.shape == sample.shape and result.memory.flags.writeable, "it cannot take the result")

        def run() -> None:
            _require(_bytes_of(array.memory).min() == KNOWN, "it reads unset memory")
            _bytes_of(result.memory)[...] = KNOWN

        self.perform(run)
        return result

    @contextlib.contextmanager
    def _flow(self, run: bool = True) -> Iterator[SimpleNamespace]:
        def replay(times: int = 1) -> None:
            for _ in range(times):
                for work in recorded:
                    work()
                self.runs += 1

        recorded = self._recording = []
        yield SimpleNamespace(replay=replay)
        self._recording = None
        replay(int(run))

    def _look(self, aside: int | None = None) -> None:
        held = {name: getattr(each, "memory", each) for name, each in held_in(self.names, (Shadow, np.ndarray))}
        self.looks.append({name: _least(_bytes_of(each), each.ndim) == KNOWN for name, each in held.items()})


ALGORITHMS = ("sum", "max", "min", "argmax", "cumsum", "sort")


def analyse(script: Script) -> Model:
    """Returns the model after it has run a script. It raises `UnsoundError`."""
    model = Model()
    script.execute(model.names)
    return model
