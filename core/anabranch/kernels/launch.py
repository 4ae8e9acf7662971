"""`kernel[grid]`: tries the launchers that were used lately, and otherwise finds or makes the right one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from sys import _getframe
from types import CodeType
from typing import Any

from anabranch import codegen
from anabranch.codegen import remarks
from anabranch.compiler import Path, Source
from anabranch.errors import CallSite, Error, LaunchError, UnsupportedError, user_location, user_site
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.binding import Binder, Values
from anabranch.kernels.grids import Grid
from anabranch.kernels.launcher import Launcher, make_launcher
from anabranch.kernels.options import KernelOptions
from anabranch.kernels.outsiders import Outsiders
from anabranch.kernels.specialisations import Specialisation, Specialisations, grid_kind, remember
from anabranch.runtime import devices, flows
from anabranch.runtime.contexts import Context
from anabranch.spi import Backend, ExplainingBackend, OfflineBackend, Target

_RECENT = 8
"""The most launchers that are tried in turn. Each miss costs about a tenth of a microsecond."""
_LATE_HITS = 100


class CompiledKernel:
    """What `kernel[grid].compile(...)` returns."""

    def __init__(self, specialisation: Specialisation, backend: Backend, target: Target) -> None:
        self._specialisation = specialisation
        self._backend = backend
        self._target = target

    @property
    def source(self) -> str:
        """The text that the backend generated."""
        return self._specialisation.binary.source

    @property
    def binary(self) -> bytes:
        """The code that the backend loads."""
        return self._specialisation.binary.code

    def explain(self) -> str:
        """By source line: which accesses became gathers, which checks are left, and where float64 crept in."""
        kernel = codegen.prepare(self._specialisation.translation.kernel, self._target)
        if isinstance(self._backend, ExplainingBackend):
            found = list(self._backend.explain(kernel, self._target))
        else:
            checked = codegen.simplify(codegen.simplify(self._specialisation.translation.kernel))
            found = list(remarks.checks_left(checked, checked.body))
        heading = remarks.Remark(None, f"{kernel.name} on {self._target.backend}:{self._target.arch}")
        return remarks.render([heading, *found, *remarks.unasked_float64(kernel)])

    def __repr__(self) -> str:
        return f"<compiled kernel {self._specialisation.translation.kernel.name}, {len(self.binary)} bytes>"


class Launch:
    """A kernel and a grid. Call it with the kernel's arguments."""

    __slots__ = ("_arity", "_dispatcher", "_grid", "_recent")

    def __init__(self, dispatcher: Dispatcher, grid: Grid, recent: list[Launcher]) -> None:
        self._dispatcher = dispatcher
        self._arity = dispatcher.binder.arity
        self._grid = grid
        self._recent = recent

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        """Queue the kernel on the current stream. With an array that is not ours among the arguments, wait for it."""
        dispatcher = self._dispatcher
        if kwargs or len(args) != self._arity:
            args = dispatcher.binder.bind(args, kwargs)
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
            if launcher(self._grid, args, site):
                if late:
                    dispatcher.note_late(launcher, self._recent)
                return
            late = True
        dispatcher.launch(self._grid, args, site, self._recent)

    def compile(
        self, /, *args: Any, target: str | devices.Device | Context | None = None, **kwargs: Any
    ) -> CompiledKernel:
        """Compile for these arguments, and run nothing. `target` is a device, or an architecture: "cuda:sm_90"."""
        return self._dispatcher.compile(self._grid, self._dispatcher.binder.bind(args, kwargs), target)

    def __repr__(self) -> str:
        return f"<launch of {self._dispatcher.source.name} over {self._grid}>"


class Dispatcher:
    """All that the launches of one kernel share."""

    def __init__(self, source: Source, options: KernelOptions) -> None:
        self.source = source
        self.binder = Binder(source)
        self.users_code: CodeType | None = None
        """The last caller that was found to be the user's own, so that its next launch need not search the stack."""
        self._late_hits = 0
        self._before = flows.current_flow if options.flow_only else None
        self._specialisations = Specialisations(source, options)
        self._recent: dict[tuple[int, bool, int], list[Launcher]] = {}

    def over(self, grid: Grid) -> Launch:
        return Launch(self, grid, [] if 0 in grid else self._recent.setdefault(grid_kind(grid), []))

    def find_site(self, caller: CodeType) -> CallSite | None:
        site = user_site()
        if site is not None and site[0] is caller:
            self.users_code = caller
        return site

    def note_late(self, launcher: Launcher, recent: list[Launcher]) -> None:
        """Bring a busy launcher to the front, but seldom: doing it each time is worst for signatures that alternate."""
        self._late_hits += 1
        if not self._late_hits % _LATE_HITS:
            _put_first(launcher, recent)

    def launch(self, grid: Grid, values: Values, site: CallSite | None, recent: list[Launcher]) -> None:
        """Launch what no recent launcher took as it came."""
        if self._before is not None:
            self._before()
        outsiders = Outsiders(self.source, values)
        values = outsiders.admit()
        if outsiders.in_place and any(launcher(grid, values, site) for launcher in recent):
            outsiders.finish(writes=())
            return
        arguments = Arguments(self.source, values)
        specialisation, launcher = self._launcher(grid, arguments, outsiders.context)
        writes = specialisation.translation.writes
        self._refuse_read_only(arguments, writes, outsiders)
        if 0 in grid:
            return
        _put_first(launcher, recent)
        if not launcher(grid, values, site, trusted=True):
            outsiders.check_usable()  # Only a release by another thread can have made the launcher refuse.
        outsiders.finish(writes)

    def compile(self, grid: Grid, values: Values, target: str | devices.Device | Context | None) -> CompiledKernel:
        outsiders = Outsiders(self.source, values)
        arguments = Arguments(self.source, outsiders.sketch())
        backend, chosen = _resolve_target(outsiders.context if target is None else target)
        with self._showing_launch():
            return CompiledKernel(self._specialisations.get(grid, arguments, backend, chosen), backend, chosen)

    def _launcher(self, grid: Grid, arguments: Arguments, context: Context) -> tuple[Specialisation, Launcher]:
        engine = context._engine
        with self._showing_launch():
            found = self._specialisations.get(grid, arguments, context.device._backend, engine.target)
            key = (engine.driver, arguments.pattern)
            launcher = found.launchers.get(key)
            if launcher is None:
                program = found.program(engine.driver)
                made = make_launcher(arguments, found.translation, engine.driver, program, self._before)
                launcher = remember(found.launchers, key, made)
        return found, launcher

    def _refuse_read_only(self, arguments: Arguments, writes: frozenset[Path], outsiders: Outsiders) -> None:
        for path in sorted(writes):
            problem = "is read-only" if arguments.arrays[path].readonly else outsiders.unwritable.get(path)
            if problem:
                raise LaunchError(
                    f"the kernel {self.source.name} writes to {arguments.parts[path].name}, which {problem}",
                    code="read-only-argument",
                    hint="pass a copy",
                )

    @contextlib.contextmanager
    def _showing_launch(self) -> Iterator[None]:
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


def _put_first(launcher: Launcher, recent: list[Launcher]) -> None:
    recent[:] = [launcher, *(other for other in recent if other is not launcher)][:_RECENT]


def _resolve_target(target: str | devices.Device | Context) -> tuple[Backend, Target]:
    name, _, arch = target.strip().lower().partition(":") if isinstance(target, str) else ("", "", "")
    if not arch or arch.isdigit():
        device = target.device if isinstance(target, Context) else devices.device(target)
        return device._backend, device._target
    backend = devices.find_backend(name)
    if not isinstance(backend, OfflineBackend):
        raise UnsupportedError(
            f"the backend {name} compiles only for devices that are present, so not for {arch!r}",
            code="no-offline-target",
            hint=f"name a device, such as {name + ':0'!r}",
        )
    return backend, backend.target(arch)
