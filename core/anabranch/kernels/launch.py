"""`kernel[grid]`: tries the launchers that were used lately, and otherwise finds or makes the right one."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from sys import _getframe
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from anabranch.errors import CallSite, Error, LaunchError, user_location, user_site
from anabranch.frontend import Source
from anabranch.ir.folding import MOST_AXES
from anabranch.kernels import grids
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.binding import Binder, Values
from anabranch.kernels.compiled import CompiledKernel, TargetLike, resolve_target
from anabranch.kernels.foreign_arrays import ForeignArrays
from anabranch.kernels.grids import Grid
from anabranch.kernels.launcher import Launcher, make_launcher, written_by
from anabranch.kernels.launcher_on_host import make_host_launcher
from anabranch.kernels.options import KernelOptions
from anabranch.kernels.specialisation import PythonSpecialisation, Specialisation, remember
from anabranch.kernels.specialisation_cache import SpecialisationCache, grid_signature
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.handles.devices import Context, engine_of, state_of
from anabranch.runtime.interop import dynamo
from anabranch.runtime.scheduling import current
from anabranch.spi import Backend, Target

_RECENT = 8
"""The most launchers that are tried in turn. Each miss costs about a tenth of a microsecond."""
_LATE_HITS = 100


class Launch:
    """A kernel and a grid. Call it with the kernel's arguments."""

    __slots__ = ("_arity", "_dispatcher", "_grid", "_recent")

    def __init__(self, dispatcher: BaseDispatcher, grid: Grid, recent: list[Launcher]) -> None:
        self._dispatcher = dispatcher
        self._arity = dispatcher.binder.arity
        self._grid = grid
        self._recent = recent

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """Queue the kernel on the current stream. With an array that is not ours among the arguments, wait for it."""
        dispatcher = self._dispatcher
        values = dispatcher.binder.bind(args, kwargs) if kwargs or len(args) != self._arity else args
        site: CallSite | None
        try:
            caller = _getframe(1)
        except ValueError:  # A thread was started with this as its only function.
            site = user_site()
        else:
            code = caller.f_code
            site = (code, caller.f_lasti) if code is dispatcher.users_code else dispatcher.find_site(code)
        late = False
        for launcher in self._recent:
            if launcher(self._grid, values, site):
                if late:
                    dispatcher.note_late(launcher, self._recent)
                return
            late = True
        if self._follow_edits():
            self(*args, **kwargs)
        else:
            dispatcher.launch(self._grid, values, site, self._recent)

    def _follow_edits(self) -> bool:
        """Move to the kernel's new code if it has changed since this launch was made, and say whether it had."""
        old = self._dispatcher
        if old.source.current() is old.source:
            return False
        if old.successor is None or old.successor.source is not old.source.current():
            old.successor = old.renewed()
        new = old.successor.over(self._grid)
        self._dispatcher, self._arity, self._recent = new._dispatcher, new._arity, new._recent
        return True

    @in_default_mode
    def compile(self, /, *args: Any, target: TargetLike = None, **kwargs: Any) -> CompiledKernel:
        """Compile for these arguments, and run nothing. `target` is a device, or an architecture: "cuda:sm_90"."""
        self._follow_edits()
        return self._dispatcher.compile(self._grid, self._dispatcher.binder.bind(args, kwargs), target)

    def __repr__(self) -> str:
        return f"<launch of {self._dispatcher.source.name} over {self._grid}>"


class BaseDispatcher(ABC):
    """Finds or makes the launchers of one kernel, for all of its launches."""

    def __init__(self, source: Source, binder: Binder) -> None:
        self.source = source
        self.binder = binder
        self.users_code: CodeType | None = None
        """The last caller that was found to be the user's own, so that its next launch need not search the stack."""
        self.successor: BaseDispatcher | None = None
        """The dispatcher that kept launches have moved to, after an edit."""
        self._late_hits = 0

    @abstractmethod
    def renewed(self) -> BaseDispatcher:
        """A dispatcher with the same options, for the current source."""

    @abstractmethod
    def over(self, grid: Grid) -> Launch: ...

    @abstractmethod
    def cover(self, grid: Grid) -> Launch: ...

    @abstractmethod
    def launch(self, grid: Grid, values: Values, site: CallSite | None, recent: list[Launcher]) -> None:
        """Launch what no recent launcher took as it came."""

    @abstractmethod
    def compile(self, grid: Grid, values: Values, target: TargetLike) -> CompiledKernel: ...

    def find_site(self, caller: CodeType) -> CallSite | None:
        site = user_site()
        if site is not None and site[0] is caller:
            self.users_code = caller
        return site

    def note_late(self, launcher: Launcher, recent: list[Launcher]) -> None:
        """Bring a busy launcher to the front, but seldom: doing it each time is worst for signatures that alternate."""
        self._late_hits += 1
        if not self._late_hits % _LATE_HITS:
            put_first(launcher, recent)


class Dispatcher(BaseDispatcher):
    """The dispatcher of a kernel with one configuration."""

    def __init__(self, source: Source, options: KernelOptions) -> None:
        super().__init__(source, Binder(source))
        self.group = options.group
        self._cache = SpecialisationCache(source, options)
        self._merged: WeakKeyDictionary[Specialisation, dict[Hashable, Specialisation]] = WeakKeyDictionary()
        self._options = options
        self._has_native = bool(options.native)
        self._before = current.require_flow if options.flow_only else None
        self._recent: dict[Hashable, list[Launcher]] = {}

    def renewed(self) -> Dispatcher:
        return Dispatcher(self.source.current(), self._options)

    def specialise(self, grid: Grid, arguments: Arguments, backend: Backend, target: Target) -> Specialisation:
        """The specialisation for a launch. Past three axes, it depends on which arrays are packed like the grid."""
        found = self._cache.get(grid, arguments, backend, target)
        if len(grid) <= MOST_AXES or not isinstance(found, PythonSpecialisation):
            return found
        from anabranch.kernels import packed_axes

        arrays = {path: arguments.views.get(path) or arguments.parts[path].value for path in arguments.arrays}
        if not (packed := packed_axes.packed(found.translation, grid, arrays)):
            return found
        known = self._merged.setdefault(found, {})
        if packed not in known:
            made = type(found)(self.source, packed_axes.merge_axes(found.translation, packed), backend, target)
            made.updates = found.updates
            return remember(known, packed, made)
        return known[packed]

    def checked(self, grid: Grid) -> Grid:
        """The grid, checked against the group.

        Native source takes a grid that is not whole groups, so for a kernel that has some, the device decides.
        """
        if self.group:
            grids.read(grid, self.group)
            if not self._has_native:
                grids.require_whole(grid, self.group)
        return grid

    def over(self, grid: Grid) -> Launch:
        signature = grid_signature(self.checked(grid)), grids.is_whole(grid, self.group)
        return Launch(self, grid, [] if 0 in grid else self._recent.setdefault(signature, []))

    def cover(self, grid: Grid) -> Launch:
        return self.over(grids.covering(grid, self.group))

    def launch(self, grid: Grid, values: Values, site: CallSite | None, recent: list[Launcher]) -> None:
        if self._before is not None:
            self._before()
        foreign = ForeignArrays(self.source, values, site)
        values = foreign.admit()
        if not launch_in_place(grid, values, site, recent, foreign):
            self.launch_admitted(grid, values, site, recent, foreign)

    @in_default_mode
    def launch_admitted(
        self, grid: Grid, values: Values, site: CallSite | None, recent: list[Launcher], foreign: ForeignArrays
    ) -> None:
        """Launch arguments whose arrays are all on the device, compiling if need be."""
        arguments = Arguments(self.source, values)
        specialisation, launcher = self._launcher(grid, arguments, foreign.context)
        self.refuse_read_only(arguments, specialisation, foreign)
        if 0 in grid:
            return
        put_first(self._host_launcher(grid, arguments, specialisation, foreign) or launcher, recent)
        if not launcher(grid, values, site, trusted=True):
            foreign.check_usable()  # Only a release by another thread can have made the launcher refuse.
        foreign.finish(specialisation.writes)

    def compile(self, grid: Grid, values: Values, target: TargetLike) -> CompiledKernel:
        foreign = ForeignArrays(self.source, values)
        arguments = Arguments(self.source, foreign.described())
        backend, chosen, _ = resolve_target(foreign.context if target is None else target)
        with self.showing_launch():
            return CompiledKernel(self.specialise(grid, arguments, backend, chosen))

    def _launcher(self, grid: Grid, arguments: Arguments, context: Context) -> tuple[Specialisation, Launcher]:
        engine = engine_of(context)
        with self.showing_launch():
            found = self.specialise(grid, arguments, state_of(context.device).backend, engine.target)
            key = (engine.driver, arguments.pattern)
            launcher = found.launchers.get(key)
            if launcher is None:
                arguments.warn_of_lost_operators()
                loaded = found.loaded(engine.driver)
                made = make_launcher(found.writer(arguments), engine.driver, loaded, loaded.pack, self._before, grid)
                launcher = remember(found.launchers, key, made)
        return found, launcher

    def _host_launcher(
        self, grid: Grid, arguments: Arguments, found: Specialisation, foreign: ForeignArrays
    ) -> Launcher | None:
        """The launcher that takes such foreign arrays as they come, if there can be one."""
        if not (arrays := foreign.plain_arrays()):
            return None
        driver = engine_of(foreign.context).driver
        key = (driver, arguments.pattern, tuple((path, type(array)) for path, array in arrays.items()))
        if (known := found.launchers.get(key)) is not None or (writer := found.writer(arguments)).needs_views:
            return known
        return remember(found.launchers, key, make_host_launcher(writer, found.loaded(driver), grid, arrays))

    def refuse_read_only(self, arguments: Arguments, specialisation: Specialisation, foreign: ForeignArrays) -> None:
        for path in sorted(specialisation.writes):
            if refusal := foreign.refusal(path, arguments.arrays[path].readonly):
                problem, hint = refusal
                raise LaunchError(
                    f"the kernel {self.source.name} writes to {arguments.parts[path].name}, which {problem}",
                    code="read-only-argument",
                    hint=hint + "; or, if native source only reads it, annotate it ab.In" * self._has_native,
                )

    @contextlib.contextmanager
    def showing_launch(self) -> Iterator[None]:
        """Make an error in compiling point into the user's kernel, and show the launch beside it."""
        try:
            yield
        except Error as error:
            launch = user_location()
            ours = str(self.source.function.__module__).partition(".")[0] == "anabranch"
            if error.location == launch and not (ours or isinstance(error, LaunchError)):
                error.location = self.source.location
            if launch is not None and error.location != launch:
                error.related.append(("launched here", launch))
            raise


def launch_in_place(
    grid: Grid, values: Values, site: CallSite | None, recent: list[Launcher], foreign: ForeignArrays
) -> bool:
    """Try the recent launchers on foreign arrays that needed no copy. If one takes them, the launch has finished.

    Plain arrays are left to get a launcher of their own.
    """
    for launcher in recent if foreign.in_place and not foreign.plain_arrays() else ():
        if launcher(grid, values, site):
            foreign.finish(written_by(launcher))
            return True
    return False


def put_first(launcher: Launcher, recent: list[Launcher]) -> None:
    recent[:] = [launcher, *(other for other in recent if other is not launcher)][:_RECENT]


dynamo.hide_callees(__name__)  # This module is loaded with the first kernel, which may be after Dynamo.
