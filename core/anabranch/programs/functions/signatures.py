"""The calls that one fused function has recorded: finds the one for some arguments, or records it."""

from __future__ import annotations

import collections
import inspect
import itertools
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from anabranch.errors import user_location
from anabranch.frontend import MISSING
from anabranch.kernels.specialisation import remember
from anabranch.programs.explanation import explain, labels_of
from anabranch.programs.functions import trees
from anabranch.programs.functions.arguments import Arguments
from anabranch.programs.functions.calls import Call, CallWriter
from anabranch.programs.functions.calls_on_host import HostCallWriter, can_call_on_host
from anabranch.programs.functions.guards import Place
from anabranch.programs.functions.submitting import CallReplay
from anabranch.programs.functions.tracing import Trace
from anabranch.programs.functions.watching import Watch
from anabranch.programs.fusion import pipeline
from anabranch.programs.steps import Program
from anabranch.runtime.arrays.array import Array, view_of
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.handles.devices import Context, resolve
from anabranch.runtime.scheduling import current

_RECENT = 4
"""The most calls that are tried in turn, before the arguments are taken apart to find theirs."""
_KEPT = 256
_KEPT_ALIKE = 8
"""The most calls for arguments that differ only in their offsets and overlaps, or in what else the function reads."""
RECORDINGS_BEFORE_WARNING = 16


class _Known(NamedTuple):
    """A call that was recorded."""

    call: Call
    direct: Call
    """The same, unless there is one that takes other libraries' arrays as they come."""
    writes: frozenset[int]
    """The position among the leaves of the arguments of each array that it writes."""
    offsets: tuple[int, ...]
    holds_memory: bool


class Signatures:
    """The recorded calls of one function. It has no lock: threads that race each record, and either call will do."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.recent: list[Call] = []
        self._known: dict[Hashable, list[_Known]] = {}
        self._facts: dict[Hashable, dict[str, int]] = {}
        """For each instance and layout of arrays, a hash of each value that the last recording depended on."""
        self._has_warned = self._keeps_arrays = False
        self._changes: collections.Counter[str] = collections.Counter()
        try:
            parameters = inspect.signature(function).parameters.values()
            self._labels = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        except ValueError:
            self._labels = []
        self.is_method = self._labels[:1] in (["self"], ["cls"])

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        owners = int(self.is_method and bool(args) and not isinstance(args[0], Array) and not trees.is_foreign(args[0]))
        return Arguments(args[:owners], args[owners:], kwargs)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Make a call that no recent one took as it came."""
        given = self._arguments(args, kwargs)
        key = given.key()
        alike = self._known.get(key, ())
        for known in alike:
            if (result := known.call(given.args, given.kwargs)) is not MISSING:
                self._use(known.call if given.foreign is None else known.direct)
                return given.finish(result, known.writes)
        if given.foreign is None and len({known.offsets for known in alike} | {given.offsets}) > _KEPT_ALIKE:
            # Its views keep moving in a way that no call can follow, and to record is far slower than to launch.
            with given.context or resolve():
                return self.function(*args, **kwargs)
        trace = self._trace(given)
        replay = CallReplay(trace.context, trace.work, _fused(trace.program))
        writer, writes, form = CallWriter(trace, replay), given.written(trace), (len(args), list(kwargs))
        call = direct = writer.finish(*form)
        if trace.once is None:
            if given.foreign is not None and given.foreign.plain_arrays() and can_call_on_host(trace, given.originals):
                has_context = any(isinstance(leaf, Array) and id(leaf) not in given.originals for leaf in given.leaves)
                direct = HostCallWriter(trace, replay, given.originals, has_context=has_context).finish(*form)
            self._keep(key, _Known(call, direct, writes, given.offsets, bool(trace.held)))
        self._count_change(trace, key[0])
        trace.give_memory()
        result = call((), {}, tuple(writer.found.values()))
        for record_event in trace.recording.after_run if trace.once else ():
            record_event()
        return given.finish(result, writes)

    def explain(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        current.refuse_in_flow("explaining a fused function")
        trace = self._trace(self._arguments(args, kwargs))
        text = explain(labels_of(trace.work, trace.recording.algorithms), trace.program, _fused(trace.program))
        return text if trace.once is None else f"{text}\nIt is recorded at each call, since it {trace.once}."

    def _watch(self, given: Arguments) -> Watch:
        labels = [*self._labels, *(f"argument {at}" for at in range(len(self._labels), len(given.args)))]
        places = [Place(f"args[{at}]", labels[at], value) for at, value in enumerate(given.args)]
        places += [Place(f"kwargs[{name!r}]", name, value) for name, value in given.kwargs.items()]
        return Watch(self.function, places[: len(given.owner)], places[len(given.owner) :])

    def _trace(self, given: Arguments, pinned: frozenset[Any] = frozenset(), context: Context | None = None) -> Trace:
        watch = self._watch(given)
        trace = Trace(self.name, given.context or context or _context_of(watch), watch, pinned)
        trace.record(self.function, given.owner, given.given, thorough=not self._keeps_arrays)
        self._keeps_arrays = trace.once is not None
        trace.once = trace.once or _side_effect(watch, self._watch(given), trace)
        if aliased := {group.lease for group in trace.groups} & set(trace.held.values()):
            if trace.once is not None:  # To record it again would do that twice.
                raise trace.recording.refusal(f"using an argument by another name too, while it {trace.once},")
            return self._trace(given, pinned | aliased, context)
        if given.context is None:
            trace.current = resolve()
            used = {at for step in trace.program.steps for at in step.slots}
            is_unused = used.isdisjoint(group.name for group in trace.groups)
            if trace.context is not trace.current and is_unused and trace.once is None:
                return self._trace(given, pinned, trace.current)
        return trace

    def _use(self, call: Call) -> None:
        self.recent[:] = [call, *(other for other in self.recent if other is not call)][:_RECENT]

    def _keep(self, key: Hashable, made: _Known) -> None:
        alike = self._known.pop(key, [])
        # Only one that is out of date may hold a copy of a table, so that edits to a large one do not pile up.
        stale = [known for known in alike if known.holds_memory and known.offsets == made.offsets][1:]
        self._known[key] = [made, *(known for known in alike if known not in stale)][:_KEPT_ALIKE]
        for oldest in list(self._known)[:-_KEPT]:
            self._known.pop(oldest, None)
        self._use(made.direct)

    def _count_change(self, trace: Trace, layouts: Hashable) -> None:
        """Count why the function had to be recorded again, and warn once if that keeps happening."""
        facts = {name: hash(fact) for name, fact in trace.watch.facts}
        facts |= {each.name: id(each.value) for each in trace.dependencies}
        before = self._facts.pop(layouts, {})
        remember(self._facts, layouts, facts)
        advice = "pass a number that changes as a 0-d array, such as ab.full((), value), and a table as an array"
        reasons = [f"{name} changed; {advice}" for name, fact in facts.items() if before.get(name, fact) != fact]
        if trace.once is not None:
            reasons = [f"it {trace.once}; only its work on arrays can be replayed, so do that outside it"]
        elif len(self._known) == _KEPT:
            reasons.append(f"it has had more than the {_KEPT} signatures that it keeps; give it fewer shapes")
        self._changes.update(reasons)
        for reason in reasons:
            if self._changes[reason] >= RECORDINGS_BEFORE_WARNING and not self._has_warned:
                self._has_warned, place, count = True, user_location(), self._changes[reason]
                message = f"the fused function {self.name} has been recorded {count} times because {reason}"
                warnings.warn_explicit(message, RuntimeWarning, *(place[:2] if place else ("<unknown>", 0)))


@in_default_mode
def _fused(program: Program) -> Program:
    return pipeline.fuse(program)


def _context_of(watch: Watch) -> Context:
    """The context of a call with no arrays: the current one, unless the function's own arrays are all in another."""
    storages = [view_of(each.array).storage for each in watch.inputs]
    contexts = {storage.context for storage in storages if not storage.released}
    return contexts.pop() if len(contexts) == 1 else resolve()


def _side_effect(before: Watch, after: Watch, trace: Trace) -> str | None:
    """What the function did, besides its work on arrays, that its next call would notice."""
    if before.unwatchable is not None:
        return f"reads {before.unwatchable}, which cannot be watched"
    for was, now in itertools.zip_longest(before.facts, after.facts):
        if was != now:
            return f"changes {(was or now)[0]}, which it reads"
    if [id(each.array) for each in before.inputs] != [id(each.array) for each in after.inputs]:
        return "gives a name that it reads to another array"
    if any(view_of(array).storage.released for group in trace.groups for _, array in group.members):
        return "releases an array that it was not given"
    for each in trace.dependencies:
        if not before.tallied.isdisjoint((each.key, each.name.rpartition(".")[2])):
            return f"changes {each.name}, which a kernel reads"
    return None
