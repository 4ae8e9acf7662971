"""`assert_same`, which makes one launch on several devices and compares the results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import anabranch as ab
from anabranch_conformance.support.snapshots import ArgumentSnapshot, unrepeated

_TOLERANCES = {
    "float16": 2**-9,
    "bfloat16": 2**-6,
    "float32": 1e-4,
    "float64": 1e-10,
    "complex64": 1e-4,
    "complex128": 1e-10,
}
_MOST_SHOWN = 6


def assert_same(
    kernel: ab.Kernel,
    grid: int | tuple[int, ...],
    /,
    *args: Any,
    devices: Iterable[str | ab.Device] | str | ab.Device | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **kwargs: Any,
) -> None:
    """Raise `AssertionError` unless `kernel[grid](*args, **kwargs)` leaves the same arrays on every device.

    Where the kernel has native source, both that and the Python body run. Each launch works on copies, so the
    caller's arrays stay as they are. A fault, or a race that `sim` finds, is also an `AssertionError`.

    Args:
        devices: Those to compare. The default is all, less any that lack something which the kernel needs.
        rtol: How far floats may differ, relative to their size. The default is 1e-4 for float32 and 1e-10 for
            float64, also as complex numbers, and twice the spacing of a half. Integers and bools must be equal.
        atol: What is allowed on top. The default is `rtol` times the array's median size, zeros apart.
    """
    __tracebackhide__ = True
    if not isinstance(kernel, ab.Kernel):
        raise TypeError(f"assert_same takes a kernel, then its grid and its arguments, not {kernel!r}")
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise ValueError(f"{name} must be a finite number from 0 up, not {tolerance!r}")
    named = [devices] if isinstance(devices, str | ab.Device) else devices
    chosen = ab.devices() if named is None else [ab.device(spec) for spec in named]
    snapshot = ArgumentSnapshot(args, kwargs)
    results: dict[str, dict[str, NDArray[Any]]] = {}
    refusals = []
    for label, device, variant in _variants(kernel, chosen):
        try:
            results[label] = _launch(variant, grid, snapshot, device)
        except ab.KernelError as fault:
            raise AssertionError(f"the kernel faults on {label}: {fault}") from fault
        except ab.UnsupportedError as refusal:
            if named is not None and variant is kernel:
                raise
            refusals.append(f"\n  {label}: {refusal.message}")
    if len(results) < 2:
        raise ValueError(f"nothing to compare: the kernel ran on {''.join(results) or 'no device'}{''.join(refusals)}")
    (first, expected), *others = results.items()
    problems = [
        f"{name} differs between {first} and {label}: {difference}"
        for label, found in others
        for name in expected
        if (difference := _difference(expected[name], found[name], rtol, atol))
    ]
    if problems:
        raise AssertionError("\n".join(problems))


def _variants(kernel: ab.Kernel, devices: list[ab.Device]) -> Iterator[tuple[str, ab.Device, ab.Kernel]]:
    """Yields a label, a device and a kernel for each launch.

    Python bodies come first, so that one of them is the reference.
    """
    native = [device for device in devices if device.backend in kernel.native_backends]
    for device in devices:
        yield str(device), device, kernel.with_options(native=None) if device in native else kernel
    for device in native:
        yield f"{device} (native)", device, kernel


def _launch(kernel: ab.Kernel, grid: Any, snapshot: ArgumentSnapshot, device: ab.Device) -> dict[str, NDArray[Any]]:
    """Launches on fresh copies of the arguments, and returns those arrays.

    The launch has a context of its own, so that it neither meets the caller's faults nor leaves any.
    """
    context = ab.Context(device)
    try:
        with context:
            args, kwargs, arrays = snapshot.restore()
            kernel[grid](*args, **kwargs)
            context.synchronize()
    except Exception:  # After Ctrl-C, closing would wait for a kernel that may never end.
        context.close()
        raise
    context.close()
    return arrays


def _difference(expected: NDArray[Any], found: NDArray[Any], rtol: float | None, atol: float | None) -> str | None:
    """Returns a few lines on the elements that differ by more than the tolerance, or None."""
    expected, found = expected[unrepeated(expected)], found[unrepeated(found)]
    same = np.asarray(found == expected)
    if expected.dtype.name in _TOLERANCES:
        rtol = _TOLERANCES[expected.dtype.name] if rtol is None else rtol
        if expected.itemsize == 2:
            expected, found = expected.astype(np.float32), found.astype(np.float32)
        if atol is None:  # A result near zero often comes of cancellation, and has the error of its neighbours.
            sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
            atol = rtol * float(np.quantile(sizes, 0.5, method="lower")) if sizes.size else 0.0
        with np.errstate(all="ignore"):
            same = np.asarray(np.isclose(found, expected, rtol, atol, equal_nan=True))
    places = np.argwhere(~same)
    lines = [f"  {list(at)}: {expected[at]!s} and {found[at]!s}" for at in map(tuple, places[:_MOST_SHOWN].tolist())]
    return "\n".join([f"{len(places)} of {same.size} elements", *lines]) if len(places) else None
