"""Arguments that are other libraries' arrays. They are used in place where the device allows, and else copied."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch.errors import CallSite, LaunchError
from anabranch.frontend import Path, Source
from anabranch.frontend.model import records
from anabranch.kernels import launcher_on_host, staging
from anabranch.kernels.binding import Values
from anabranch.kernels.scalars import NUMBERS
from anabranch.runtime.arrays import importing, transfers, views
from anabranch.runtime.arrays.array import Array, array_of, view_of
from anabranch.runtime.arrays.views import View
from anabranch.runtime.handles import devices
from anabranch.runtime.handles.devices import Context, engine_of
from anabranch.runtime.interop import frameworks, host_data, producers
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.scheduling import current

_DEEPEST_TUPLE = 32


class ForeignArrays:
    """The arrays of one launch, sorted by whose they are."""

    def __init__(self, source: Source | None, values: Values, site: CallSite | None = None) -> None:
        """Without a source, the values are those of a fused function's call."""
        self._values = values
        self._site = site
        self._ours: list[View] = []
        self._host: dict[Path, Host] = {}
        self._offered: dict[Path, Any] = {}
        """The arrays that are neither ours nor NumPy's, as they were passed."""
        self._unproved: set[Path] = set()
        """Those whose `__array__` may have given a copy. Finding out asks for another, so only a write does it."""
        self._imported: dict[Path, View] = {}
        self._stand_ins: dict[Path, View] = {}
        self._stages: list[staging.StagedArrays] = []
        kinds = [source.annotations[name].kind for name in source.signature.parameters] if source else None
        for position, value in enumerate(values):
            if kinds is None or kinds[position] != "const":
                self._sort((position,), value)
        self.check_usable()
        for path, array in self._offered.items():
            if path not in self._host:
                device = self.context if self._ours else None
                self._imported[path] = importing.import_from_device(array, device, in_place=True)
                self._ours.append(self._imported[path])

    @property
    def context(self) -> Context:
        context: Context = self._ours[0].lease().context if self._ours else devices.resolve(None)
        return context

    @property
    def in_place(self) -> bool:
        """Whether there are foreign arrays, and the kernel is known to get the very memory of each."""
        return bool(self._stand_ins) and not self._stages and not self._unproved

    def plain_arrays(self) -> dict[Path, Any]:
        """The foreign arrays as they were passed, if a launcher could read them all by itself, and otherwise none."""
        if not self.in_place or self._imported:
            return {}
        arrays = {path: _at(self._values, path) for path in self._stand_ins}
        for path, array in arrays.items():
            view = self._stand_ins[path]
            is_lazy = view.storage.readonly and frameworks.is_tensor(array) and frameworks.is_lazy(array)
            if is_lazy or not (view.signature.foreign and launcher_on_host.is_plain(array)):
                return {}
        return arrays

    def described(self) -> Values:
        """The arguments as `Arguments` can describe them, with nothing copied."""
        return replaced(replaced(self._values, self._imported), self._host)

    def admit(self) -> Values:
        """The arguments, with an array on the device in place of each foreign one."""
        self._stand_ins = dict(self._imported)
        if self._host:
            if (flow := current.recording()) is not None:
                other = self._offered.get(next(iter(self._host)))
                what = "a NumPy array" if other is None else f"another library's {type(other).__name__}"
                raise flow.refusal(f"passing {what} to a kernel", "foreign array")
            self._admit_host(self.context)
        return replaced(self._values, self._stand_ins)

    def refusal(self, path: Path, readonly: bool) -> tuple[str, str] | None:
        """Why an array cannot be written, as the end of a sentence about it, and what to pass instead."""
        original = self._offered.get(path)
        if path in self._unproved and not host_data.is_own_memory(original, self._host[path]):
            problem = "gives NumPy only a copy"
        elif not readonly:
            if all(stage.keeps_overlaps or path not in stage.views for stage in self._stages):
                return None
            problem = "overlaps an argument whose elements do not line up with its own"
        elif original is None:
            problem = "is read-only"
        else:
            problem = frameworks.why_unwritable(original) or "is read-only, or is a copy that its library made"
        if original is None:
            return problem, "pass its .copy()"
        return problem, "pass its .clone()" if frameworks.is_tensor(original) else "pass ab.asarray(...).copy()"

    def finish(self, writes: frozenset[Path]) -> None:
        """Wait for the launch, since foreign arrays' owners know nothing of our streams, and bring back its results."""
        for path, original in self._offered.items():
            if path in writes and (notify := frameworks.write_notifier(original)) is not None:
                notify()
        if self._stand_ins:
            transfers.settle(engine_of(self.context), self._stand_ins.values(), self._site)
        for stage in self._stages:
            stage.write_back(writes)

    def check_usable(self) -> None:
        """Raise if one of our own arrays is released, or their contexts differ."""
        views.common_engine(self._ours)

    def _sort(self, path: Path, value: Any) -> None:
        if isinstance(value, Array):
            self._ours.append(view_of(value))
        elif isinstance(value, np.ndarray):
            self._host[path] = _plain(value)
        elif (members := records.members(value)) is not None:
            if len(path) > _DEEPEST_TUPLE:
                raise LaunchError(f"an argument has tuples more than {_DEEPEST_TUPLE} deep", code="argument-type")
            for position, item in enumerate(members):
                self._sort((*path, position), item)
        elif not isinstance(value, NUMBERS):
            self._sort_other(path, value)

    def _sort_other(self, path: Path, value: Any) -> None:
        if producers.is_offered(value):
            host = host_data.offered(value, in_place=True)
        elif host_data.is_array_like(value):
            host = host_data.shown(value)
            if host.flags.writeable and not producers.is_buffer(value):
                self._unproved.add(path)
        else:
            return
        self._offered[path] = value
        if host is not None:
            self._host[path] = _plain(host)

    def _admit_host(self, context: Context) -> None:
        borrowed = {path: importing.borrow(context, array, self._site) for path, array in self._host.items()}
        self._stand_ins |= {path: view for path, view in borrowed.items() if view is not None}
        if None not in borrowed.values():
            return
        for group in staging.sharing_groups(self._host):
            if any(borrowed[path] is None for path in group):
                stage = staging.StagedArrays(context, group)
                self._stages.append(stage)
                self._stand_ins |= stage.views


def _plain(array: Host) -> Host:
    dtypes.resolve(array.dtype)
    if type(array) is not np.ndarray and host_data.is_masked_array(array):
        raise LaunchError(
            "a kernel cannot honour the mask of a masked array",
            code="argument-type",
            hint="pass its .data and its .mask as two arrays",
        )
    return np.asarray(array)


def replaced(values: Values, replacements: Mapping[Path, View | Host]) -> Values:
    """The arguments, with other arrays at some paths."""
    for path, replacement in replacements.items():
        values = _with(values, path, array_of(replacement) if type(replacement) is View else replacement)
    return values


def _at(holder: Any, path: Path) -> Any:
    for position in path:
        holder = (records.members(holder) or [])[position]
    return holder


def _with(holder: Any, path: Path, replacement: object) -> Any:
    changed = records.members(holder) or []
    changed[path[0]] = _with(changed[path[0]], path[1:], replacement) if path[1:] else replacement
    return records.with_members(holder, changed)
