"""Arguments that are other libraries' arrays. They are used in place where the device allows, and else copied."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch.compiler import Path, Source
from anabranch.errors import CallSite, LaunchError
from anabranch.kernels import staging
from anabranch.kernels.binding import Values
from anabranch.kernels.scalars import NUMBERS
from anabranch.runtime import ambient, contexts, creation, interchange, transfers, views
from anabranch.runtime.contexts import Context
from anabranch.runtime.transfers import Host
from anabranch.runtime.views import View

_DEEPEST_TUPLE = 32


class Outsiders:
    """The arrays of one launch, sorted by whose they are."""

    def __init__(self, source: Source, values: Values, site: CallSite | None = None) -> None:
        self.unwritable: dict[Path, str] = {}
        """Why a write to the copy of a host array could not reach the original."""
        self._values = values
        self._site = site
        self._ours: list[View] = []
        self._host: dict[Path, Host] = {}
        self._imported: dict[Path, View] = {}
        self._stand_ins: dict[Path, View] = {}
        self._stages: list[staging.Stage] = []
        on_devices: dict[Path, Any] = {}
        for position, (name, value) in enumerate(zip(source.signature.parameters, values, strict=True)):
            if source.annotations[name].kind != "const":
                self._sort((position,), value, on_devices)
        self.check_usable()
        for path, array in on_devices.items():
            self._imported[path] = creation.from_dlpack(array, device=self.context if self._ours else None)
            self._ours.append(self._imported[path])

    @property
    def context(self) -> Context:
        return self._ours[0]._lease().context if self._ours else contexts.resolve(None)

    @property
    def in_place(self) -> bool:
        """Whether there are outsiders, and the kernel gets the very memory of each."""
        return bool(self._stand_ins) and not self._stages

    def sketch(self) -> Values:
        """The arguments as `Arguments` can describe them, with nothing copied."""
        return replaced(self._values, {**self._imported, **self._host})

    def admit(self) -> Values:
        """The arguments, with a view on the device in place of each outsider."""
        self._stand_ins = dict(self._imported)
        if self._host:
            ambient.refuse_in_flow("passing a NumPy array to a kernel")
            self._admit_host(self.context)
        return replaced(self._values, self._stand_ins)

    def finish(self, writes: Iterable[Path]) -> None:
        """Wait for the launch, since the outsiders' owners know nothing of our streams, and bring back its results."""
        if self._stand_ins:
            transfers.settle(self.context._engine, self._stand_ins.values(), self._site)
        for stage in self._stages:
            stage.write_back(writes)

    def check_usable(self) -> None:
        """Raise if one of our own arrays is released, or their contexts differ."""
        views.common_engine(self._ours)

    def _sort(self, path: Path, value: Any, on_devices: dict[Path, Any]) -> None:
        if isinstance(value, View):
            self._ours.append(value)
        elif isinstance(value, np.ndarray):
            self._host[path] = _plain(value)
        elif isinstance(value, tuple):
            if len(path) > _DEEPEST_TUPLE:
                raise LaunchError(f"an argument has tuples more than {_DEEPEST_TUPLE} deep", code="argument-type")
            for position, item in enumerate(value):
                self._sort((*path, position), item, on_devices)
        elif not isinstance(value, NUMBERS) and interchange.is_offered(value):
            host = interchange.host_array(value)
            if host is None:
                on_devices[path] = value
            else:
                self._host[path] = _plain(host)

    def _admit_host(self, context: Context) -> None:
        borrowed = {path: interchange.borrow(context, array, View, self._site) for path, array in self._host.items()}
        self._stand_ins |= {path: view for path, view in borrowed.items() if view is not None}
        if None not in borrowed.values():
            return
        for group in staging.sharing_groups(self._host):
            if any(borrowed[path] is None for path in group):
                stage = staging.Stage(context, group)
                self._stages.append(stage)
                self._stand_ins |= stage.views
                self.unwritable |= stage.unwritable


def _plain(array: Host) -> Host:
    dtypes.resolve(array.dtype)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise LaunchError(
            "a kernel cannot honour the mask of a masked array",
            code="argument-type",
            hint="pass its .data and its .mask as two arrays",
        )
    return np.asarray(array)


def replaced(values: Values, replacements: Mapping[Path, object]) -> Values:
    for path, replacement in replacements.items():
        values = _with(values, path, replacement)
    return values


def _with(items: Values, path: Path, replacement: object) -> Values:
    changed = list(items)
    changed[path[0]] = _with(items[path[0]], path[1:], replacement) if path[1:] else replacement
    return tuple.__new__(type(items) if hasattr(items, "_fields") else tuple, changed)
