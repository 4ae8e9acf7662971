"""Runs a kernel's source on the current device and on the oracle, and says where they disagree."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import anabranch as ab
from anabranch_conformance import oracle
from anabranch_conformance.oracle.instances import Instance, instantiate
from anabranch_conformance.oracle.numbers import is_half
from anabranch_conformance.samples import Buffer, View
from anabranch_conformance.support import guard_pages, heartbeat

_MOST_SHOWN = 6
_OPTIMISER = "ANABRANCH_OPTIMISER"
_REWRITE = """
def rewrite(a):
    a[ab.index()] = a[ab.index()]
"""


class DisagreementError(AssertionError):
    """The error for a device that differs from the oracle. `symptom` stays the same while a case is shrunk."""

    def __init__(self, symptom: str, details: str) -> None:
        super().__init__(f"{symptom}: {details}")
        self.symptom = symptom


@dataclass(frozen=True)
class Setting:
    """The options with which a case is compiled and laid out. None of them may change its result."""

    optimiser: str = ""
    """Words to add to `ANABRANCH_OPTIMISER`."""
    checked: bool = True
    """The kernel's option `checked`. It is taken as True for a case in which an item faults."""
    math: Literal["strict", "default"] = "strict"
    """The kernel's option `math`. The default mode is for a case in which no sum or product rounds."""
    guard_page: Literal["start", "end"] | None = None
    """The end of each allocation that borders on a guard page, on a device that can use the host's memory."""
    imports_each_view: bool = False
    """With a guard page: whether views of one allocation come as buffers of their own, which may overlap."""


@dataclass(frozen=True)
class Case:
    """One launch of the last function in `source`.

    An argument is a `View`, a NumPy array, a scalar, or an `Instance` of those. If the first is `self`, the kernel is
    launched as its method.
    """

    source: str
    grid: tuple[int, ...]
    arguments: Mapping[str, Any]
    group: tuple[int, ...] | None = None
    setting: Setting = field(default_factory=Setting)
    float_type: str | None = None
    """The name of the dtype for the kernel's option `float_type`."""
    tolerance: float = 0.0
    """How far a float may be from the oracle's, relative to its size or to 1. With none, every bit must be equal."""

    def run_oracle(self, allocations: Mapping[str, Any], capabilities: Set[str]) -> oracle.RunResult:
        """Updates what `build` gave, as a device with these capabilities must."""
        options: dict[str, Any] = {"float_type": self.float_type, "approximate": bool(self.tolerance)}
        return oracle.run(self.source, self.grid, self.bind(allocations), self.group, capabilities, **options)

    def build(self) -> dict[str, NDArray[Any]]:
        """Returns fresh copies of the allocations, each under the name of its first argument."""
        return {name: self._build(name) for name in dict.fromkeys(self._owners().values())}

    def bind(self, allocations: Mapping[str, Any]) -> list[Any]:
        """Returns the arguments, with arrays taken from host or device copies of what `build` gave."""
        arrays = {name: allocations[owner] for name, owner in self._owners().items()}

        def bound(name: str, value: Any) -> Any:
            if isinstance(value, Instance):
                return replace(value, fields={key: bound(f"{name}.{key}", each) for key, each in value.fields.items()})
            return value.of(arrays[name]) if isinstance(value, View) else arrays.get(name, value)

        return [bound(name, value) for name, value in self.arguments.items()]

    def _build(self, name: str) -> NDArray[Any]:
        value = dict(_leaves(self.arguments))[name]
        return value.buffer.build() if isinstance(value, View) else np.array(value, order="C")

    def _owners(self) -> dict[str, str]:
        """Maps each array argument to the first argument that shares its allocation."""
        first: dict[Buffer, str] = {}
        return {
            name: first.setdefault(value.buffer, name) if isinstance(value, View) else name
            for name, value in _leaves(self.arguments)
            if isinstance(value, View | np.ndarray)
        }


def _leaves(arguments: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the arguments by name, with the fields of each `Instance` in its place, as in `model.rows`."""
    for name, value in arguments.items():
        if isinstance(value, Instance):
            yield from _leaves(value.fields, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def check(case: Case) -> None:
    """Raises `DisagreementError` unless every byte of every allocation, and any fault, is as the oracle has it."""
    heartbeat.beat()
    expected = case.build()
    result = case.run_oracle(expected, ab.current_device().capabilities)
    with optimiser_words(case.setting.optimiser), redirect_stdout(io.StringIO()) as printed:
        arrays, arguments = _upload(case)
        setting = replace(case.setting, checked=True) if result.faults else case.setting
        reported = _launch(case, arguments, setting)
    _check_fault(reported, result.faults)
    if not reported and sorted(printed.getvalue().splitlines()) != sorted(result.printed.splitlines()):
        raise DisagreementError("wrong lines", f"got {printed.getvalue()!r}, expected {result.printed!r}")
    for name, array in arrays.items():
        found = read_after_fault(array) if reported else array.numpy()
        doubtful = result.doubtful(expected[name])
        expected[name].put(doubtful, found.take(doubtful))
        if mismatch := describe_mismatch(found, expected[name], case.tolerance):
            raise DisagreementError("wrong values", f"in the allocation of {name}, {mismatch}")


@contextmanager
def optimiser_words(words: str) -> Iterator[None]:
    """Adds `words` to `ANABRANCH_OPTIMISER` for the length of the block."""
    outer = os.environ.get(_OPTIMISER)
    os.environ[_OPTIMISER] = f"{outer or ''},{words}"
    try:
        yield
    finally:
        if outer is None:
            del os.environ[_OPTIMISER]
        else:
            os.environ[_OPTIMISER] = outer


def _upload(case: Case) -> tuple[dict[str, ab.Array], list[Any]]:
    """Returns the case's allocations on the device, and its arguments."""
    device, side = ab.current_device(), case.setting.guard_page
    if not (side and device.kind == "cpu" and "dlpack" in device.capabilities):
        arrays = {name: ab.asarray(data) for name, data in case.build().items()}
        return arrays, case.bind(arrays)
    hosts = {name: guard_pages.beside_guard_page(data, side) for name, data in case.build().items()}
    arrays = {name: ab.from_dlpack(host) for name, host in hosts.items()}
    return arrays, case.bind(hosts if case.setting.imports_each_view else arrays)


def _imported(value: Any) -> Any:
    return ab.from_dlpack(value) if isinstance(value, np.ndarray) else value


@functools.lru_cache(maxsize=4)
def kernel_for(source: str, group: tuple[int, ...] | None, setting: Setting, float_type: str | None = None) -> Any:
    """Returns the kernel for a source, from a small cache.

    A kernel keeps the code that it first got, so each setting of the optimiser has its own.
    """
    narrowing: dict[str, Any] = {"float_type": np.dtype(float_type).type} if float_type else {}
    return ab.kernel_from_source(source, math=setting.math, group=group, checked=setting.checked, **narrowing)


def _launch(case: Case, arguments: list[Any], setting: Setting) -> ab.KernelError | None:
    """Launches the case and waits. Returns the fault that the device reported, or None."""
    try:
        kernel = kernel_for(case.source, case.group, setting, case.float_type)
        values = [instantiate(each, kernel.__wrapped__.__globals__, _imported) for each in arguments]
        if next(iter(case.arguments), None) == "self":
            kernel = kernel.__get__(values.pop(0))
        kernel[case.grid](*values)
        ab.synchronize()
    except ab.KernelError as fault:
        return fault
    except Exception as error:
        symptom = error.code if isinstance(error, ab.Error) else type(error).__name__
        raise DisagreementError(f"the launch raised {symptom}", str(error)) from error
    return None


def _check_fault(reported: ab.KernelError | None, faults: Mapping[Any, oracle.Fault]) -> None:
    """Raises `DisagreementError` unless the device reported one of the oracle's faults, or neither has any."""
    if reported is None:
        if faults:
            item, fault = next(iter(faults.items()))
            raise DisagreementError("a fault was missed", f"item {item} has {fault}")
        return
    if reported.item not in faults:
        raise DisagreementError("a false fault", f"item {reported.item} is sound, but got {reported}")
    fault = faults[reported.item]
    line = reported.location.lineno if reported.location else None
    is_of_its_class = isinstance(reported, fault.raised or ab.KernelError)
    if line != fault.line or not is_of_its_class or (fault.values and not set(fault.values) & set(reported.values)):
        details = f"item {reported.item} has {fault}, but got the values {reported.values} in {reported}"
        raise DisagreementError("a fault was misreported", details)


@functools.cache
def _rewrite() -> Any:
    return ab.kernel_from_source(_REWRITE)


def read_after_fault(array: ab.Array) -> NDArray[Any]:
    """Returns the contents of a contiguous array that a faulted launch wrote.

    Reading such an array is refused until the next write, so each element is first written to itself.
    """
    _rewrite()[array.size](array.reshape(array.size))
    return np.asarray(array.numpy())


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    """Returns halves as float32, and other values as they are."""
    return values.astype(np.float32) if is_half(values.dtype.type) else values


def differs(found: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
    """Returns where the bits differ. All NaNs count as equal, and without `ieee-specials` so do both zeros."""
    if expected.dtype.kind == "c":
        return differs(found.real, expected.real) | differs(found.imag, expected.imag)
    found, expected = _widened(found), _widened(expected)
    unequal = np.asarray(found != expected)
    if expected.dtype.kind != "f":
        return unequal
    if "ieee-specials" in ab.current_device().capabilities:
        unequal |= np.signbit(found) != np.signbit(expected)
    return np.asarray(unequal & ~(np.isnan(found) & np.isnan(expected)))


def describe_mismatch(found: NDArray[Any], expected: NDArray[Any], tolerance: float = 0.0) -> str | None:
    """Returns a few lines on how two arrays differ, or None if they do not."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"got {found.dtype}{list(found.shape)}, expected {expected.dtype}{list(expected.shape)}"
    wrong = differs(found, expected)
    if tolerance and expected.dtype.kind not in "biu":
        wrong &= ~np.isclose(_widened(found), _widened(expected), tolerance, tolerance)
    places = [tuple(place) for place in np.argwhere(wrong).tolist()]
    lines = [f"  {list(at)}: got {found[at]!s}, expected {expected[at]!s}" for at in places[:_MOST_SHOWN]]
    return "\n".join([f"{len(places)} of {found.size} elements differ", *lines]) if places else None
