"""One faulted launch, and the `KernelError` that describes it."""

from __future__ import annotations

import builtins
import re
from collections.abc import Sequence
from typing import NamedTuple

from anabranch import ir
from anabranch.errors import CallSite, KernelError, locate
from anabranch.ir.folding import FoldedGrid
from anabranch.runtime.faults.records import FaultRecord
from anabranch.runtime.faults.stages import without_marks
from anabranch.spi import Driver, WatchingDriver


class _Kind(NamedTuple):
    """The code of a kind of fault, and the builtin that its error is too, unless its site names one."""

    code: str
    builtin: type[Exception] = Exception


_KINDS = {
    "index": _Kind(code="index-out-of-range", builtin=IndexError),
    "division": _Kind(code="division-by-zero", builtin=ZeroDivisionError),
    "power": _Kind(code="negative-power", builtin=ValueError),
    "step": _Kind(code="zero-step", builtin=ValueError),
    "shape": _Kind(code="bad-shape", builtin=ValueError),
    "assert": _Kind(code="assertion-failed", builtin=AssertionError),
    "raise": _Kind(code="raised"),
}


class FaultSites(NamedTuple):
    """The checks of one loaded kernel, with all else that is needed to word a fault of it."""

    driver: Driver
    abi: ir.Abi
    sites: Sequence[ir.Site]


class StreamPosition(NamedTuple):
    """A batch's place in the order of work: the id of its stream, and its number on that stream's timeline."""

    stream: int
    number: int


class Fault:
    """One faulted launch."""

    __slots__ = ("grid", "kernel", "launch", "position", "raised", "record", "unlisted")

    def __init__(
        self,
        kernel: FaultSites,
        record: FaultRecord,
        grid: tuple[int, ...],
        launch: CallSite | None,
        position: StreamPosition,
    ) -> None:
        self.kernel = kernel
        self.record = record
        self.grid = grid
        self.launch = launch
        self.position = position
        self.raised = False
        self.unlisted = 0
        """How many later faults of its stream it stands for."""

    def error(self) -> KernelError:
        """A new exception each time, so that no traceback is kept."""
        kernel, record = self.kernel, self.record
        item = record.item[0] if kernel.abi.ndim == 1 else record.item[: kernel.abi.ndim]
        if isinstance(self.grid, FoldedGrid):
            item = self.grid.unfold(record.item)
        launched = locate(self.launch)
        launch = (f"in item {item} of {kernel.abi.name!r}, launched here", launched)
        site = kernel.sites[record.site] if record.site < len(kernel.sites) else None
        if site is None or (site.kind == "finding" and not isinstance(kernel.driver, WatchingDriver)):
            return KernelError(
                f"the backend's driver, {type(kernel.driver).__name__}, reported a fault that {kernel.abi.name!r} "
                "cannot have",
                code="broken-backend",
                location=launched,
                note=f"the fault record names site {record.site}, and the kernel has {len(kernel.sites)} sites",
                hint="the driver ran another kernel's code, or something wrote over the record, as a kernel with "
                "checked=False can; `anabranch conformance` checks a backend",
            )
        if site.kind == "finding":
            assert isinstance(kernel.driver, WatchingDriver)
            finding = without_marks(kernel.driver.finding(record.values[0]))
            related = [*((self._unfolded(caption), place) for caption, place in finding.related), launch]
            details = finding._replace(message=self._unfolded(finding.message), related=tuple(related))._asdict()
            return KernelError(**details, item=item)
        from anabranch.ir import messages  # only a fault needs it

        message, shown = messages.of_fault(site, record.values)
        values = tuple(value if value.ndim else value.item() for value in shown)
        # A kernel of the library's own has no line to show, so its fault points at the user's call.
        location, related = (launched, []) if site.location is None else (site.location, [launch])
        code, builtin = _KINDS[site.kind]
        return KernelError.also(getattr(builtins, site.builtin, builtin))(
            message, code=code, location=location, item=item, values=values, related=related
        )

    def _unfolded(self, text: str) -> str:
        """A driver's text, with each item that it names given on all the axes of the user's grid."""
        if not isinstance(grid := self.grid, FoldedGrid):
            return text
        item = r"(?<=item )\((\d+), (\d+), (\d+)\)"
        return re.sub(item, lambda found: str(grid.unfold(tuple(map(int, found.groups())))), text)
