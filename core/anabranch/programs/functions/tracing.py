"""Records one call of a function, as a program on named memory and a description of its result."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from anabranch.errors import Error, FlowError, locate
from anabranch.frontend import Dependency
from anabranch.programs.functions import trees
from anabranch.programs.functions.guards import Input
from anabranch.programs.functions.stand_ins import FunctionRecording, StandIn
from anabranch.programs.functions.watching import Watch
from anabranch.programs.replay import without_buffers
from anabranch.programs.steps import Program, steps_of
from anabranch.runtime.arrays.array import VIEW_ATTRIBUTE, Array, view_of
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base.layouts import DType, Layout
from anabranch.runtime.handles.devices import Context, pool_of, state_of
from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.spi import AddressedDriver

_ALIGNMENT = 16
"""The size of the largest element. A stand-in keeps its array's place within so many bytes."""
_WANTS_A_VALUE = re.compile(
    r"not supported between instances of .*'Array'|'Array' object cannot be interpreted as an integer"
    r"|indices must be integers.* not Array|an Array cannot be compared with a number"
)
"""Python's words, and ours, for an array where a number is needed."""


@dataclass(eq=False)
class Group:
    """The inputs that share a lease, and so a buffer."""

    lease: Lease
    name: Allocation
    """What the program calls their memory."""
    members: list[Input] = field(default_factory=list)
    origin: int | None = None
    """The byte of the lease at which the named memory begins, if that may be another in another call."""
    is_pinned: bool = False
    """Whether the function also reaches this lease in some way that is not watched."""

    @property
    def hull(self) -> tuple[int, int, int]:
        """Where the named memory begins, and from there the bytes that bound the views."""
        base = self.lease.allocation.base + (self.origin or 0)
        spans = [view_of(each.array).span for each in self.members]
        return base, min(span[1] for span in spans) - base, max(span[2] for span in spans) - base


class Result(NamedTuple):
    """An array that the function returns, and that no input is."""

    kind: type
    name: Allocation
    dtype: DType
    layout: Layout
    readonly: bool
    made: Any
    source: str | None
    """The variable of an input that has the same storage."""


class Variable(NamedTuple):
    """A part of the result that the call finds, such as an argument."""

    name: str


class Trace:
    """What one call of a function did."""

    def __init__(self, name: str, context: Context, watch: Watch, pinned: Collection[Lease]) -> None:
        self.context, self.watch = context, watch
        self.current: Context | None = None
        """The current context, if no argument chose one."""
        self.recording = FunctionRecording(name, context)
        self.groups = self._group(pinned)
        self.once: str | None = None
        """Why it cannot serve another call, as a clause about the function."""
        self.released: list[str] = []
        """The variables of the arguments that the function released."""
        self.held: dict[Allocation, Any] = {}
        """The lease of any other memory that it uses, or the print log."""
        self.kept: dict[Allocation, StandIn] = {}
        """The arrays that it made and did not let go of."""

    def _group(self, pinned: Collection[Lease]) -> list[Group]:
        recording, groups = self.recording, dict[Lease, Group]()
        for each in self.watch.inputs:
            if (lease := view_of(each.array).storage.lease).engine is recording.engine:
                groups.setdefault(lease, Group(lease, lease.allocation, is_pinned=lease in pinned)).members.append(each)
        return list(groups.values())

    def _stand_ins(self) -> dict[str, Array]:
        """An array for each argument, so that its uses can be told from any of the same memory by another name."""
        found: dict[str, Array] = {}
        for group in self.groups:
            if group.is_pinned or any(each.variable in self.watch.shared for each in group.members):
                continue
            real, views, nbytes = group.lease, [view_of(each.array) for each in group.members], group.lease.nbytes
            if isinstance(real.engine.driver, AddressedDriver) and all(view.size for view in views):
                start = min(view.span[1] for view in views) - real.allocation.base
                group.origin = start - start % _ALIGNMENT
                nbytes = max(view.span[2] for view in views) - real.allocation.base - group.origin
            lease = self.recording.lease_without_memory(nbytes)
            group.name, lease.foreign, origin = lease.allocation, real.foreign, group.origin or 0
            if real.foreign:
                group.name.base, group.name.accesses = real.allocation.base + origin, real.allocation.accesses
            storages: dict[Storage, StandIn] = {}
            for (variable, array), view in zip(group.members, views, strict=True):
                if view.storage not in storages:
                    storages[view.storage] = StandIn(lease, self.recording, view.storage.readonly, view.storage.made)
                layout = view.layout._replace(offset=view.offset - origin // view.dtype.itemsize)
                found[variable] = stand_in = object.__new__(type(array))
                setattr(stand_in, VIEW_ATTRIBUTE, View(storages[view.storage], view.dtype, layout))
                getattr(stand_in, "__dict__", {}).update(getattr(array, "__dict__", {}))
        return found

    def record(self, function: Callable[..., Any], owner: tuple[Any, ...], arguments: Any, *, thorough: bool) -> None:
        """Call the function with its `owner`, if it has one, and stand-ins for the `args` and `kwargs`.

        Unless it is `thorough`, old garbage counts as holding an array, since a full collection is too slow to repeat.
        """
        recording = self.recording
        with recording:
            stand_ins = self._stand_ins()
            self._call(function, owner, arguments, stand_ins)
            arrays = {variable: weakref.ref(array) for variable, array in stand_ins.items()}
            storages: list[Any] = [weakref.ref(view_of(array).storage) for array in stand_ins.values()]
            self.released = [variable for variable, array in stand_ins.items() if view_of(array).storage.released]
            del stand_ins
        self.work, steps = list(map(without_buffers, recording.work)), steps_of(recording.work)
        for storage in recording.kept(storages, generation=2 if thorough else 1):
            self.once = f"keeps an array that it was given or made ({locate(storage.made)})"
            if (at := storage.lease_unchecked.allocation) in recording.sizes:
                self.kept[at] = storage
        for variable, array in self.watch.inputs:
            if variable in arrays and (kept := arrays[variable]()) is not None:
                setattr(kept, VIEW_ATTRIBUTE, view_of(array))
        names, sizes = {group.name for group in self.groups}, recording.sizes
        used = {span[0] for work in self.work for span in (*work[1], *work[2])}
        self.held = {at: at.lease() for at in used if at not in names and (at not in sizes or at in self.kept)}
        for at in self.held.keys() & recording.made_here:
            self.held[at].context = None  # A copy of host data must not keep the context open.
        found = (each for dependencies in recording.dependencies.values() for each in dependencies)
        watched = {(id(each.holder), each.key, id(each.value)): each for each in found}
        self.dependencies: list[Dependency] = list(watched.values())
        """The values that are compiled into the kernels that were launched."""
        results = {each.name for each in self.leaves if type(each) is Result}
        self.program = Program(
            backend=state_of(self.context.device).backend,
            engine=recording.engine,
            steps=steps,
            sizes=sizes,
            unseen=frozenset(sizes.keys() - results - self.kept.keys()),
            blank=frozenset(sizes),
        )

    def give_memory(self) -> None:
        """Make ordinary arrays of those that the function kept, just before the one run that fills them."""
        for storage in self.kept.values():
            pool_of(self.context).lease(self.context, storage.lease_unchecked.nbytes, wanting=storage.lease_unchecked)
            storage.recording = None

    def _call(self, function: Any, owner: tuple[Any, ...], arguments: Any, stand_ins: dict[str, Array]) -> None:
        variables, leaves = dict(self.watch.variables), list[Any]()
        structure = trees.flatten(arguments, leaves)
        leaves = [stand_ins.get(variables[id(leaf)], leaf) if isinstance(leaf, Array) else leaf for leaf in leaves]
        args, kwargs = given = trees.rebuild(structure, iter(leaves))
        try:
            result = function(*owner, *args, **kwargs)
        except TypeError as error:
            if not _WANTS_A_VALUE.search(getattr(error, "message", str(error))):
                raise
            action = "reading an array as a number, to compare it or count with it,"
            raise _in_place_of(error, self.recording.refusal(action, "values")) from None
        except AttributeError as error:
            if not (isinstance(error.obj, Array) and hasattr(np.ndarray, error.name or "")):
                raise
            lacking = Error.also(AttributeError)(
                f"an Array has no `{error.name}`",
                code="bad-data",
                note="inside a fused function each array argument is an ab.Array, whatever library's was passed",
                hint="compute in a kernel or with ab.algorithms, or outside the fused function",
            )
            raise _in_place_of(error, lacking) from None
        if not trees.is_unchanged(given, structure, iter(leaves)):
            raise FlowError(
                f"the fused function {self.recording.name} changes a list, a dict or a dataclass that it was given",
                code="not-recordable",
                note="only the work on arrays is replayed",
                hint="return the new value; or write into the array that is there, with array[...] = value",
            )
        variables |= {id(array): variable for variable, array in stand_ins.items()}
        arrays = {variable: stand_ins.get(variable, array) for variable, array in self.watch.inputs}
        sources = {view_of(array).storage: variable for variable, array in arrays.items()}
        results: list[Any] = []
        self.structure = trees.flatten(result, results, variables)
        described = {id(leaf): self._describe(leaf, variables, sources) for leaf in results}
        self.leaves = [described[id(leaf)] for leaf in results]

    def _describe(self, leaf: Any, variables: dict[int, str], sources: dict[Storage, str]) -> Any:
        if id(leaf) in variables:
            return Variable(variables[id(leaf)])
        if not isinstance(leaf, Array):
            if not trees.is_plain(leaf) and not isinstance(leaf, type):
                self.once = f"returns a {type(leaf).__name__}, which cannot be made anew"
            return leaf
        view = view_of(leaf)
        storage, name = view.storage, view.lease().allocation
        if storage not in sources and name not in self.recording.sizes:
            return leaf
        return Result(type(leaf), name, view.dtype, view.layout, storage.readonly, storage.made, sources.get(storage))


def _in_place_of(error: Exception, clearer: Error) -> Error:
    """The clearer error, with the other's line and traceback."""
    last: Any = error.__traceback__
    while last.tb_next is not None:
        last = last.tb_next
    clearer.location = error.location if isinstance(error, Error) else locate((last.tb_frame.f_code, last.tb_lasti))
    return clearer.with_traceback(error.__traceback__)
