"""Writes the call for NumPy's arrays and PyTorch's tensors on a device that uses host memory in place.

As `kernels/launcher_on_host.py` does for a launch, it reads their addresses and makes no views, and then it waits.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from anabranch.errors import user_site
from anabranch.kernels.launcher import listed
from anabranch.kernels.launcher_on_host import address_tests
from anabranch.programs.functions.calls import CallWriter
from anabranch.programs.functions.submitting import CallReplay
from anabranch.programs.functions.tracing import Group, Result, Trace
from anabranch.runtime.arrays.array import view_of
from anabranch.runtime.arrays.transfers import settle_spans
from anabranch.runtime.handles.devices import engine_of, pool_of, resolve
from anabranch.runtime.memory import host_borrows
from anabranch.runtime.memory.pool import pools
from anabranch.runtime.scheduling.current import innermost


def can_call_on_host(trace: Trace, originals: Mapping[int, Any]) -> bool:
    """Whether the call needs no view of these arrays, which are listed by the identities of their stand-ins."""
    names = {group.name for group in trace.groups if id(group.members[0].array) in originals}
    return not trace.released and not any(type(each) is Result and each.name in names for each in trace.leaves)


class HostCallWriter(CallWriter):
    """Writes a call that takes such arrays in place of their stand-ins. For those, `sn` is an address."""

    def __init__(self, trace: Trace, replay: CallReplay, originals: Mapping[int, Any], *, has_context: bool) -> None:
        """`has_context` says that one of the arguments is an array of ours."""
        super().__init__(trace, replay)
        self.originals, self.has_context = originals, has_context
        self.lent: dict[str, bool] = {}
        """The span of each such array, and whether it is written."""
        self.pool = self.constant(pool_of(trace.context))

    def guard_group(self, n: int, group: Group) -> None:
        (t, stand_in), name = group.members[0], self.constant
        if (array := self.originals.get(id(stand_in))) is None:
            super().guard_group(n, group)
            return
        for at in self.trace.watch.array_tests[t]:
            self.lines[at] = "pass"
        view, (base, start, stop), is_written = view_of(stand_in), group.hull, group.name in self.written
        tests, strides = address_tests(t, array, view.dtype, is_written, name)
        steps = array.strides if type(array) is np.ndarray else array.stride()
        tests = [f"type({t}) is {name(type(array))}", *tests, f"{t}.shape == {name(view.shape)}"]
        tests.append(f"{strides} == {name(steps)}")
        if (widest := self.widest[group.name]) > view.dtype.itemsize:
            tests.append(f"address % {widest} == {(base + view.byte_offset) % widest}")
        self.lines += ["try:", f"    if not ({' and '.join(tests)}): return MISS", "except RuntimeError: return MISS"]
        self.lines.append(f"s{n} = address - {name(view.byte_offset)}")
        self.places[group.name], self.addresses[f"s{n}"] = ("loan", f"s{n} - {name(base)}"), group.hull
        self.lent[f"(loan, s{n} + {name(start)}, s{n} + {name(stop)})"] = is_written
        driver: Any = self.replay.engine.driver
        self.body.append(f"b{n} = {name(driver.borrow)}(s{n}, {name(stop)})")
        if is_written and type(array) is not np.ndarray:
            self.body.append(f"{name(sys.modules['torch'].autograd.graph.increment_version)}({t})")

    def find_context(self) -> None:
        name = self.constant
        if self.has_context:
            super().find_context()
        else:
            self.require(f"{name(engine_of)}(context := {name(resolve)}()) is {self.engine}")
        self.lines.append("loan = None")
        reads, writes = (listed(span for span in self.lent if self.lent[span] is kind) for kind in (False, True))
        is_alone = f"not {self.pool}.addressed and len({name(pools)}) == 1"
        is_clear = f"{name(host_borrows.clear_the_way)}({self.pool}, {reads}, {writes})"
        self.require(f"{name(innermost)}().flow is None", f"({is_alone} or {is_clear})")

    def queue(self, submission: str) -> None:
        name, settle = self.constant, self.constant(settle_spans)
        self.body += [
            f"    loan = {name(host_borrows.lend)}({self.pool}, (args, kwargs))",
            f"    if not {self.engine}.wait_lightly({submission}):",
            f"        {settle}({self.engine}, {listed(self.lent)}, {name(user_site)}())",
            f"elif {self.engine}.fault_log.uncollected: {settle}({self.engine}, (), {name(user_site)}())",
        ]
