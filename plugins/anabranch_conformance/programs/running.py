"""Runs a script on the current device, fused and unfused, and says where the two differ."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from typing import Any, NamedTuple

import numpy as np

import anabranch as ab
from anabranch_conformance.comparing import DisagreementError, describe_mismatch, optimiser_words
from anabranch_conformance.programs import scripts
from anabranch_conformance.programs.model import Model, analyse
from anabranch_conformance.programs.scripts import Script
from anabranch_conformance.programs.stages import STAGES
from anabranch_conformance.support import heartbeat

_FINDING = re.compile("which was never written|race on")


class Sight(NamedTuple):
    """One thing that a user could see."""

    symptom: str
    """What to call a difference in it."""
    place: str
    value: Any


@functools.cache
def _kernels(optimiser: str) -> dict[str, Any]:
    """Returns the stages as kernels. A kernel keeps the code that it first got, so each setting has its own."""
    return {name: ab.kernel(**{"math": "strict", **each.options})(each.function) for name, each in STAGES.items()}


class _Run:
    """One run of a script, which adds to `sights` at each `look()`."""

    def __init__(self, script: Script, model: Model, fused: bool) -> None:
        self.sights: list[Sight] = []
        self._looks = enumerate(model.looks, 1)
        self._suspects = model.suspects
        self._is_fused, self._has_finding = fused, False
        self._printed = io.StringIO()
        self._names: dict[str, Any] = {
            **_kernels(script.optimiser),
            "ab": ab,
            "np": np,
            "data": scripts.data,
            "permutation": scripts.permutation,
            "flow": functools.partial(ab.flow, fuse=fused),
            "fuse": ab.fuse if fused else _unfused,
            "look": self._look,
        }
        with optimiser_words(script.optimiser), redirect_stdout(self._printed):
            try:
                script.execute(self._names)
            finally:
                with suppress(ab.KernelError):
                    ab.synchronize()

    def _look(self, aside: int | None = None) -> None:
        """Reads every array. With `aside`, first reads each on another stream, which sees only faults that it needs."""
        number, specified = next(self._looks)
        held = list(scripts.held_in(self._names, (ab.Array, np.ndarray)))
        arrays = [(name, array) for name, array in held if isinstance(array, ab.Array)]
        # A stream keeps eight faults, so once there are findings, their number decides which others are yet to be seen.
        if aside is not None and not self._suspects:
            first, last_work = aside % max(len(arrays), 1), ab.zeros(1, ab.int32)
            with ab.Stream():
                last_work.numpy()  # All the faults are now known, and none is raised.
                for name, array in arrays[first:] + arrays[:first]:
                    self._see_fault(f"look {number}, reading {name} on another stream", array.numpy)
        self._see_fault(f"look {number}, waiting", ab.synchronize)
        self.sights.append(Sight("other lines", f"look {number}", self._printed.getvalue()))
        for name, array in held:
            place = f"look {number}, {name}"
            # What a faulted launch wrote cannot be read, but a copy of it can.
            is_tainted = isinstance(array, ab.Array) and self._see_fault(place, array.numpy)
            values = np.array(array.copy() if is_tainted else array)
            values[~specified[name]] = 0
            values = values.view(np.uint8) if values.dtype == np.bool_ else values
            self.sights.append(Sight("other values", place, values))

    def _see_fault(self, place: str, wait: Callable[[], object]) -> bool:
        """Notes all that the error of a wait says, and returns whether there was one."""
        parts = []
        try:
            wait()
        except ab.KernelError as error:
            classes = ", ".join(each.__name__ for each in type(error).__mro__)
            parts = [f"{classes}: {error}\n{error.item} {error.values}", *getattr(error, "__notes__", ())]
        self.sights.append(Sight("another fault", place, "\n".join(self._specified(parts)) or None))
        return bool(parts)

    def _specified(self, parts: list[str]) -> Iterator[str]:
        """Yields what errors say up to the first finding, such as a race. After one, more or fewer may be reported."""
        for text in parts:
            if self._has_finding:
                return
            if finding := _FINDING.search(text):
                assert self._suspects or self._is_fused, f"the model missed what the device found: {text}"
                self._has_finding = True
            yield "a finding" if finding and self._suspects > 1 else text  # Any of them may be the one that is named.


def _unfused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that runs eagerly, and takes NumPy's arrays as a fused one does on a device with `dlpack`."""

    def call(*arguments: Any) -> Any:
        imported = [ab.from_dlpack(each) if isinstance(each, np.ndarray) else each for each in arguments]
        result = function(*imported)
        if any(isinstance(each, np.ndarray) for each in arguments):
            ab.synchronize()
        given = {id(inside): each for inside, each in zip(imported, arguments, strict=True)}
        return {name: given.get(id(each), each) for name, each in result.items()}

    return call


def check(script: Script) -> None:
    """Raises `DisagreementError` unless a script shows the same bits, lines and faults fused and unfused."""
    heartbeat.beat()
    model = analyse(script)
    expected = _Run(script, model, fused=False).sights
    try:
        found = _Run(script, model, fused=True).sights
    except Exception as error:
        symptom = error.code if isinstance(error, ab.Error) else type(error).__name__
        raise DisagreementError(f"fused, it raised {symptom}", str(error)) from error
    for (symptom, place, value), unfused in zip(found, expected, strict=True):
        if isinstance(value, np.ndarray) is not isinstance(unfused.value, np.ndarray):
            raise DisagreementError("another kind of array", f"at {place}")
        if isinstance(value, np.ndarray):
            if mismatch := describe_mismatch(value, unfused.value):
                raise DisagreementError(symptom, f"at {place}, {mismatch}")
        elif value != unfused.value:
            raise DisagreementError(symptom, f"at {place}.\n\nFused: {value}\n\nUnfused: {unfused.value}")
