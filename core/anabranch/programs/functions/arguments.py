"""The arguments of a call that no guard has taken as they came: their key, and other libraries' arrays among them."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import Any

from anabranch.errors import Error
from anabranch.kernels.foreign_arrays import ForeignArrays
from anabranch.programs.functions import libraries, trees
from anabranch.programs.functions.tracing import Trace
from anabranch.runtime.arrays import views
from anabranch.runtime.arrays.array import Array, view_of
from anabranch.runtime.handles.devices import Context, engine_of, resolve


class Arguments:
    """The arguments of one call, with an array on the device in place of each of another library's."""

    def __init__(self, owner: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.owner, self.given, self.leaves = owner, (args, kwargs), list[Any]()
        try:
            self.structure = trees.flatten(self.given, self.leaves)
        except RecursionError:
            message = "a fused function cannot take a container that holds itself"
            raise Error.also(TypeError)(message, code="fused-argument") from None
        self.originals: dict[int, Any] = {}
        """The array that each stand-in is for, by the stand-in's identity."""
        self.foreign: ForeignArrays | None = None
        if any(map(trees.is_foreign, self.leaves)):
            self._admit()
        self.args, self.kwargs = (*owner, *self.given[0]), self.given[1]
        arrays = [view_of(leaf) for leaf in self.leaves if isinstance(leaf, Array)]
        views.common_engine(arrays)
        self.offsets = tuple([view.offset for view in arrays])
        self.context: Context | None = arrays[0].storage.context if arrays else None

    def _admit(self) -> None:
        firsts = {id(leaf): at for at, leaf in reversed(list(enumerate(self.leaves)))}
        arrays = [leaf if isinstance(leaf, Array) or trees.is_foreign(leaf) else None for leaf in self.leaves]
        self.foreign = ForeignArrays(None, tuple(arrays))
        for at, admitted in enumerate(self.foreign.admit()):
            if admitted is not arrays[at]:
                storage = view_of(admitted).storage
                storage.readonly = self.foreign.refusal((at,), storage.readonly) is not None
                first = firsts[id(arrays[at])]
                self.leaves[at] = admitted if first == at else self.leaves[first]
                self.originals[id(self.leaves[at])] = arrays[at]
        self.given = trees.rebuild(self.structure, iter(self.leaves))

    def key(self) -> tuple[Hashable, Hashable]:
        """A key that is equal for arguments that the same call may take: one part for arrays, and one for values."""
        layouts: list[Any] = [engine_of(self.context or resolve()), *map(id, self.owner)]
        values: list[Any] = [self.structure]
        for leaf in self.leaves:
            if isinstance(leaf, Array):
                view = view_of(leaf)
                layouts += id(view.signature), view.shape, view.strides
            elif trees.is_plain(leaf):
                values.append(trees.plain_key(leaf))
            else:
                values.append(type(leaf) if libraries.has_equality(type(leaf)) else id(leaf))
        return tuple(layouts), tuple(values)

    def finish(self, result: Any, writes: frozenset[int]) -> Any:
        """The result of the call, once other libraries' arrays have what it wrote."""
        if self.foreign is None:
            return result
        self.foreign.finish(frozenset((at,) for at in writes))
        leaves: list[Any] = []
        structure = trees.flatten(result, leaves, {id(each) for each in self.owner})
        return trees.rebuild(structure, (self.originals.get(id(leaf), leaf) for leaf in leaves))

    def written(self, trace: Trace) -> frozenset[int]:
        """The position among the leaves of each argument that may be written."""
        spans = collections.defaultdict(set)
        for at, start, stop in (span for work in trace.work for span in work[2]):
            spans[at].add((start, stop))
        written = set()
        for group in trace.groups:
            distance = group.hull[0] - group.name.base
            own = [(start + distance, stop + distance) for start, stop in spans[group.name]]
            for _, array in group.members:
                view = view_of(array)
                if not view.storage.readonly and any(max(a, view.span[1]) < min(b, view.span[2]) for a, b in own):
                    written.add(id(array))
        return frozenset(at for at, leaf in enumerate(self.leaves) if id(leaf) in written)
