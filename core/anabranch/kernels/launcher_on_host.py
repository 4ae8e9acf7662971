"""Writes the launcher for NumPy's arrays and PyTorch's tensors on a device that uses host memory in place.

It does what `ForeignArrays` would, but makes no views: it reads each array's address, looks up its layout, launches and
waits. It returns False for all that is unusual, such as a misaligned array or a flow, and leaves that to those.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from anabranch.codegen import settings
from anabranch.frontend import Path
from anabranch.kernels.grids import Grid
from anabranch.kernels.launcher import Launcher, LauncherWriter, listed, variable_of
from anabranch.runtime.arrays import transfers, views
from anabranch.runtime.arrays.views import ArraySignature
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import Layout, Shape
from anabranch.runtime.handles.devices import pool_of
from anabranch.runtime.memory import host_borrows
from anabranch.runtime.memory.pool import pools
from anabranch.runtime.scheduling import inline
from anabranch.runtime.scheduling.commands import LoadedKernel
from anabranch.spi import AddressedDriver

_KEPT_LAYOUTS = 2048
_WRITEABLE, _WARNS_ON_WRITE = 1 << 10, 1 << 31
"""Bits of NumPy's `flags.num`. The second is that of `np.broadcast_arrays`' results, which count as read-only."""
_PAST_ANY_OFFSET = 1 << 45
"""More bytes than any tensor has had. Most addresses are higher still."""
_DATA_OFFSET = object.__basicsize__
"""Where an `ndarray` keeps its address, by NumPy's ABI. Asking NumPy for it costs half as much as a whole launch."""


def _address_is_at_offset() -> bool:
    probe = np.empty(1)
    return bool(ctypes.c_size_t.from_address(id(probe) + _DATA_OFFSET).value == probe.ctypes.data)


_READS_NUMPY = _address_is_at_offset()


def is_plain(array: object) -> bool:
    """Whether such a launcher can read arrays of this class. A subclass may mean something else by its memory."""
    if type(array) is np.ndarray:
        return _READS_NUMPY
    torch = sys.modules.get("torch")
    return torch is not None and type(array) in (torch.Tensor, torch.nn.Parameter)


class _Geometry:
    """What a launcher reads of a view, and the bytes that bound it, counted from its first element."""

    __slots__ = ("contiguous", "high", "low", "nbytes", "offset", "shape", "strides")

    def __init__(self, shape: Shape, strides: Shape, itemsize: int) -> None:
        self.contiguous = layouts.is_contiguous(shape, strides)
        self.shape, self.strides = shape, layouts.contiguous(shape).strides if self.contiguous else strides
        low, high = layouts.bounds(Layout(0, shape, strides))
        self.offset, self.low, self.high, self.nbytes = -low, low * itemsize, high * itemsize, (high - low) * itemsize


class _Geometries(dict[tuple[Shape, Shape], _Geometry | None]):
    """The geometry of each shape and strides that an argument has had, or None if the launcher is not for those."""

    def __init__(self, signature: ArraySignature, stride_unit: int, is_written: bool) -> None:
        self._signature = signature
        self._stride_unit = stride_unit
        self._is_written = is_written

    def __missing__(self, key: tuple[Shape, Shape]) -> _Geometry | None:
        if len(self) >= _KEPT_LAYOUTS:
            self.clear()
        found = self[key] = self._measure(tuple(key[0]), key[1])
        return found

    def _measure(self, shape: Shape, steps: Shape) -> _Geometry | None:
        wanted, unit = self._signature, self._stride_unit
        if any(step % unit for step in steps):
            return None
        found = _Geometry(shape, tuple([step // unit for step in steps]), wanted.dtype.itemsize)
        if (
            self._is_written
            and not found.contiguous
            and any(n > 1 and not s for n, s in zip(shape, steps, strict=True))
        ):
            return None
        layout, low = Layout(found.offset, shape, found.strides), len(shape) > 1 and settings.current().low_thresholds
        return found if views.measure(wanted.dtype, layout, wanted.readonly, True, low)[-1] is wanted else None


def make_host_launcher(
    writer: LauncherWriter, kernel: LoadedKernel, grid: Grid, arrays: Mapping[Path, Any]
) -> Launcher:
    """A launcher for arguments like the writer's, but with foreign arrays like these in place of its stand-ins."""
    assert isinstance(kernel.driver, AddressedDriver)
    writer.borrowed = {path: type(array) for path, array in arrays.items()}
    writer.guard_types()
    for path, array in arrays.items():
        _read(writer, path, array, kernel.driver.borrow)
    writer.guard_layouts()
    writer.guard_buffers(kernel.driver)
    writer.guard_constants()
    writer.fold_grid(grid)
    name, lend = writer.constant, writer.constant(host_borrows.lend)
    context = "lease0.context" if len(arrays) < len(writer.leases) else "context"
    writer.lines += [f"pool = {name(pool_of)}({context})", "loan = ran = None"]
    writer.before_submit.append(f"if (loan := {lend}(pool, values)) is None: return False")
    reads, writes = (listed(map(writer.span, paths & arrays.keys())) for paths in (writer.reads, writer.writes))
    is_alone = f"not pool.addressed and len({name(pools)}) == 1"
    writer.require([f"({is_alone} or {name(host_borrows.clear_the_way)}(pool, {reads}, {writes}))"])
    writer.launch(kernel, kernel.pack)
    for path in sorted(writer.writes & arrays.keys()):
        if type(arrays[path]) is not np.ndarray:
            notify = name(sys.modules["torch"].autograd.graph.increment_version)
            writer.lines.append(f"{notify}({variable_of(path)}_tensor)")
    used, settle = listed(map(writer.span, arrays)), name(transfers.settle_spans)
    writer.lines += [
        "if ran is True and not engine.fault_log.uncollected: return True",
        f"if ran is True: {settle}(engine, (), site)",
        f"elif ran: {name(inline.raise_fault)}(engine, ran)",
        f"elif not engine.wait_lightly(batch): {settle}(engine, {used}, site)",
    ]
    return writer.finish()


def _read(writer: LauncherWriter, path: Path, array: Any, borrow: Callable[[int, int], object]) -> None:
    """Check one array. Its variable then holds its geometry, and those that end in `_start` and `_stop` its bounds."""
    v, name, signature = variable_of(path), writer.constant, writer.arguments.arrays[path]
    is_written = path in writer.writes
    conditions, strides = address_tests(v, array, signature.dtype, is_written, name)
    unit = signature.dtype.itemsize if type(array) is np.ndarray else 1
    if is_written and type(array) is not np.ndarray:
        writer.lines.append(f"{v}_tensor = {v}")
    geometry = f"{name(_Geometries(signature, unit, is_written))}[{v}.shape, {strides}]"
    writer.lines += [
        "try:",
        f"    if not ({' and '.join(conditions)}) or ({v} := {geometry}) is None: return False",
        "except RuntimeError:",  # A tensor that is sparse, say, or batched by vmap.
        "    return False",
        f"{v}_start, {v}_stop = address + {v}.low, address + {v}.high",
    ]
    writer.borrowed_buffers[path] = f"{name(borrow)}({v}_start, {v}.nbytes)"


def address_tests(
    v: str, array: Any, element: np.dtype[Any], is_written: bool, name: Callable[[object], str]
) -> tuple[list[str], str]:
    """The tests that `v` can be used in place as this array was, which set `address`; and the text of its strides."""
    size, dtype = element.itemsize, name(array.dtype)
    if type(array) is np.ndarray:
        conditions = [f"({v}.dtype is {dtype} or {v}.dtype == {dtype})"]
        conditions += [f"{v}.flags.num & {_WRITEABLE | _WARNS_ON_WRITE} == {_WRITEABLE}"] * is_written
        address = f"{name(ctypes.c_size_t.from_address)}(id({v}) + {_DATA_OFFSET}).value"
        conditions.append(f"not (address := {address}) % {size}")
        return conditions, f"{v}.strides"
    conditions = [f"{v}.dtype is {dtype}", f"{v}.is_cpu", f"not {v}.is_neg()"]
    conditions += [f"not {v}.is_conj()"] * (element.kind == "c")
    conditions.append(f"not ({v}.requires_grad and {name(sys.modules['torch'].is_grad_enabled)}())")
    # A storage that was freed, or never had memory, begins at address 0.
    has_memory = f"(address := {v}.data_ptr()) > {_PAST_ANY_OFFSET} or address > {v}.storage_offset() * {size}"
    conditions += [f"({has_memory})", f"not address % {size}"]
    return conditions, f"{v}.stride()"
