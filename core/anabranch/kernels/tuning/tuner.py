"""Launches a tuned kernel through the dispatcher of its best configuration."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any

from anabranch.errors import CallSite, CompileError, Error, LaunchError, UnsupportedError
from anabranch.frontend import Source
from anabranch.kernels import grids
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.binding import Binder, Values
from anabranch.kernels.compiled import CompiledKernel, TargetLike, resolve_target
from anabranch.kernels.foreign_arrays import ForeignArrays
from anabranch.kernels.grids import Grid
from anabranch.kernels.launch import BaseDispatcher, Dispatcher, Launch, launch_in_place, put_first
from anabranch.kernels.launcher import Launcher
from anabranch.kernels.options import KernelOptions
from anabranch.kernels.specialisation import remember
from anabranch.kernels.specialisation_cache import grid_signature
from anabranch.kernels.tuning import choices
from anabranch.kernels.tuning.configurations import Configuration
from anabranch.kernels.tuning.trials import Candidate
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.handles.devices import engine_of, state_of
from anabranch.runtime.scheduling import current
from anabranch.spi import Backend, Target


class _Configured:
    """One configuration: its dispatcher, and how a launch's arguments and grid become its own."""

    def __init__(self, source: Source, options: KernelOptions, configuration: Configuration, tuned: list[str]) -> None:
        parameters, given = source.signature.parameters, dict(configuration.constants)
        self._constants = tuple(given.get(name, parameters[name].default) for name in tuned)
        passed = [name for name in parameters if name not in tuned]
        order = [[*passed, *tuned].index(name) for name in parameters]
        self._reorder = None if order == sorted(order) else operator.itemgetter(*order)
        group = configuration.group if configuration.sets_group else options.group
        self.dispatcher = Dispatcher(source, options._replace(group=group, tune=()))
        self.cover: Callable[[Grid], Grid] = functools.lru_cache(256)(functools.partial(grids.covering, group=group))
        self._adapted: dict[tuple[Launcher, bool], Launcher] = {}

    def complete(self, values: Values) -> Values:
        values += self._constants
        return values if self._reorder is None else self._reorder(values)

    def adapt(self, launcher: Launcher, covers: bool) -> Launcher:
        """A launcher of the dispatcher, made to take what the user passes."""
        constants, reorder, cover = self._constants, self._reorder, self.cover

        @functools.wraps(launcher)
        def launch(grid: Grid, values: Values, site: CallSite | None, trusted: bool = False) -> bool:
            values += constants
            return launcher(cover(grid) if covers else grid, values if reorder is None else reorder(values), site)

        return remember(self._adapted, (launcher, covers), launch)


class Tuner(BaseDispatcher):
    """The dispatcher of a kernel with several configurations."""

    def __init__(self, source: Source, options: KernelOptions, exact: Tuner | None = None) -> None:
        """Make the tuner of `kernel[grid]`; or, given that as `exact`, the tuner of `kernel.cover(grid)`."""
        tuned = _tuned_parameters(source, options.tune)
        passed = [each for each in source.signature.parameters.values() if each.name not in tuned]
        super().__init__(source, _TunedBinder(source, passed, tuned))
        self._positions = [at for at, name in enumerate(source.signature.parameters) if name not in tuned]
        self._options = options
        self._covers = exact is not None
        self._configured: list[_Configured] = (
            exact._configured if exact else [_Configured(source, options, each, tuned) for each in options.tune]
        )
        self._covering = self if exact else Tuner(source, options, self)
        self._recent: dict[Hashable, list[Launcher]] = {}
        self._chosen: dict[Hashable, int] = {}

    def renewed(self) -> Tuner:
        exact = Tuner(self.source.current(), self._options)
        return exact._covering if self._covers else exact

    def over(self, grid: Grid) -> Launch:
        self._grids(grid)
        return Launch(self, grid, [] if 0 in grid else remember(self._recent, self._grid_class(grid), []))

    def cover(self, grid: Grid) -> Launch:
        return self._covering.over(grid)

    @in_default_mode
    def launch(self, grid: Grid, values: Values, site: CallSite | None, recent: list[Launcher]) -> None:
        if self._options.flow_only:
            current.require_flow()
        foreign = ForeignArrays(self.source, self._configured[0].complete(values))
        complete = foreign.admit()
        values = tuple(complete[at] for at in self._positions)
        if launch_in_place(grid, values, site, recent, foreign):
            return
        context = foreign.context
        key = context.device, self._grid_class(grid), Arguments(self.source, complete).types
        number, is_final = self._chosen.get(key), True
        if number is None:
            candidates = self._candidates(grid, values, state_of(context.device).backend, engine_of(context).target)
            for candidate in candidates:
                candidate.dispatcher.refuse_read_only(candidate.arguments, candidate.specialisation, foreign)
            chosen, is_final = (candidates[0], False) if 0 in grid else choices.choose(candidates, grid, context)
            number = remember(self._chosen, key, chosen.number) if is_final else chosen.number
        configured, used = self._configured[number], list[Launcher]()
        own_grid = configured.cover(grid) if self._covers else grid
        configured.dispatcher.launch_admitted(own_grid, configured.complete(values), site, used, foreign)
        if is_final and used:
            put_first(configured.adapt(used[0], self._covers), recent)

    def compile(self, grid: Grid, values: Values, target: TargetLike) -> CompiledKernel:
        """The winner if one is known, or else the first configuration that fits."""
        foreign = ForeignArrays(self.source, self._configured[0].complete(values))
        described = foreign.described()
        backend, chosen, device = resolve_target(foreign.context if target is None else target)
        candidates = self._candidates(grid, tuple(described[at] for at in self._positions), backend, chosen)
        winner = device and choices.remembered(candidates, grid, device)
        for candidate in [winner] if winner else candidates:
            try:
                with candidate.dispatcher.showing_launch():
                    return CompiledKernel(candidate.specialisation)
            except UnsupportedError:
                if candidate is (winner or candidates[-1]):
                    raise
        raise AssertionError("the last candidate returns or raises")

    def _grids(self, grid: Grid) -> dict[int, Grid]:
        """The grid of each configuration whose group suits this one. Raises if there is none."""
        suited, refusals = {}, []
        for number, configured in enumerate(self._configured):
            try:
                suited[number] = configured.dispatcher.checked(configured.cover(grid) if self._covers else grid)
            except LaunchError as refusal:
                refusals.append(refusal)
        if not suited:
            raise refusals[0]
        return suited

    def _grid_class(self, grid: Grid) -> Hashable:
        """A key that is equal for grids that have the same winner and launchers."""
        signatures = []
        for configured in self._configured:
            group = configured.dispatcher.group
            own = configured.cover(grid) if self._covers and len(group or grid) == len(grid) else grid
            signatures.append((grid_signature(own), grids.is_whole(own, group)))
        return choices.size_class(grid), 0 in grid, *signatures

    def _candidates(self, grid: Grid, values: Values, backend: Backend, target: Target) -> list[Candidate]:
        """The configurations that fit, as far as can be told with nothing compiled. Raises if there is none."""
        candidates, refusals = [], list[Error]()
        for number, own_grid in self._grids(grid).items():
            dispatcher, complete = self._configured[number].dispatcher, self._configured[number].complete(values)
            arguments = Arguments(self.source, complete)
            try:
                with dispatcher.showing_launch():
                    found = dispatcher.specialise(own_grid, arguments, backend, target)
            except Error as error:
                if not isinstance(error, UnsupportedError) and error.code != "partial-group":
                    raise
                refusals.append(error)
            else:
                candidates.append(Candidate(number, dispatcher, own_grid, complete, arguments, found))
        if not candidates:
            refusals[0].add_note("None of the kernel's configurations fits. This is why the first does not.")
            raise refusals[0]
        return candidates


class _TunedBinder(Binder):
    """Binds the parameters that `tune=` does not supply."""

    def __init__(self, source: Source, passed: list[Any], tuned: list[str]) -> None:
        super().__init__(dataclasses.replace(source, signature=source.signature.replace(parameters=passed)))
        self._tuned = tuned

    def bind(self, args: Values, kwargs: dict[str, Any]) -> Values:
        try:
            return super().bind(args, kwargs)
        except LaunchError as error:
            if self._tuned:
                error.note = f"tune= supplies {', '.join(self._tuned)}; with_options(tune=None) lets a launch do so"
            raise


def _tuned_parameters(source: Source, configurations: tuple[Configuration, ...]) -> list[str]:
    parameters = source.signature.parameters
    constants = [
        name
        for name, parameter in parameters.items()
        if source.annotations[name].kind == "const" and parameter.kind is not parameter.VAR_POSITIONAL
    ]
    tuned = list(dict.fromkeys(name for each in configurations for name, _ in each.constants))
    for name in tuned:
        if name not in constants:
            raise CompileError.also(ValueError)(
                f"tune sets {name!r}, which is not an ab.Const parameter of {source.name}",
                code="bad-option",
                hint=f"a configuration may set {', '.join(map(repr, ['group', *constants]))}",
            )
        for each in configurations:
            if name not in dict(each.constants) and parameters[name].default is parameters[name].empty:
                message = f"the configuration {each.as_given()} has no value for {name}, which has no default"
                raise CompileError.also(ValueError)(message, code="bad-option")
    return tuned
