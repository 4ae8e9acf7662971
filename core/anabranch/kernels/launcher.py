"""Writes the function that launches one specialisation: guards, one `Struct.pack`, and `submit`.

A launch has about a microsecond to spend here, which leaves no time to loop over its arguments. For `saxpy(a, x, y)`:

    def launch(grid, values, site, trusted=False):
        v0, v1, v2, = values
        if not (type(v0) is c0 and type(v1) is c1 and (v1 := v1._view).signature is c2 and type(v2) is c1 and ...):
            return False
        lease0 = v1.storage.lease
        lease1 = v2.storage.lease
        engine = lease0.engine
        ...
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType
from typing import Any, Literal, Protocol, cast

from anabranch import dtypes, ir
from anabranch.errors import CallSite
from anabranch.frontend import MISSING, Constant, Dependency, Path, ScalarType, TupleType, constant_key
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.binding import Values
from anabranch.kernels.grids import Grid
from anabranch.kernels.scalars import Conversion
from anabranch.runtime.arrays import views
from anabranch.runtime.arrays.array import VIEW_ATTRIBUTE
from anabranch.runtime.base import float_mode
from anabranch.runtime.base.drivers import is_host_addressed
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.handles import devices
from anabranch.runtime.scheduling.commands import Command, LoadedKernel
from anabranch.runtime.scheduling.inline import run_inline
from anabranch.runtime.scheduling.submission import submit
from anabranch.spi import Driver

_FEW_LEASES = 4
"""The most leases for which comparing each pair is quicker than making a set."""
_ENDS_OF_SPAN = ".span[1]", ".span[2]"


class Launcher(Protocol):
    """A generated function that launches one specialisation, for one kind of arguments."""

    def __call__(self, grid: Grid, values: Values, site: CallSite | None, trusted: bool = False) -> bool:
        """Launch, or return False if these are not the launcher's kind of arguments.

        `trusted` says that the values compiled into the kernel have just been checked.
        """


def make_launcher(
    writer: LauncherWriter,
    driver: Driver,
    command: Command,
    pack: Callable[..., bytes],
    before: Callable[[], object] | None,
    grid: Grid,
) -> Launcher:
    """A launcher for all arguments like the writer's, and grids like this one.

    It calls `before`, if given, once it has accepted them.
    """
    writer.guard_types()
    writer.guard_layouts()
    writer.guard_buffers(driver)
    writer.guard_constants()
    writer.fold_grid(grid)
    if before is not None:
        writer.lines.append(f"{writer.constant(before)}()")
    writer.launch(command, pack)
    return writer.finish()


def written_by(launcher: Launcher) -> frozenset[Path]:
    """The arrays that a launcher's kernel writes. A wrapper made with `functools.wraps` has them too."""
    writes: frozenset[Path] = vars(launcher)["writes"]
    return writes


def function_of(
    lines: tuple[str, ...], filename: str, namespace: dict[str, Any], defaults: tuple[object, ...]
) -> FunctionType:
    """A generated function. The first of the lines is its `def`, and the rest are its body."""
    # Each function has its own copy of the code, since the interpreter tunes code to the globals that it runs with.
    return FunctionType(_compile(lines, filename).replace(), namespace, argdefs=defaults)


@functools.lru_cache(maxsize=256)
def _compile(lines: tuple[str, ...], filename: str) -> CodeType:
    module = compile("\n    ".join(lines), filename, "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def variable_of(path: Path) -> str:
    """The launcher's variable for an argument, or for a member of one."""
    return "v" + "_".join(map(str, path))


def listed(items: Iterable[str]) -> str:
    """The text of a tuple, which also serves as a target for unpacking."""
    return f"({''.join(f'{item}, ' for item in items)})"


def still_holds(dependency: Dependency, constant: Callable[[object], str]) -> str:
    """The text of a test that a value is as it was compiled in. If that has been deleted, the test may raise."""
    thorough = f"{constant(dependency.holds)}()"
    if dependency.kind == "contents":
        return thorough
    holder, key, value = map(constant, (dependency.holder, dependency.key, dependency.value))
    if dependency.kind == "item":
        return (
            f"{key} not in {holder}" if dependency.value is MISSING else f"({holder}[{key}] is {value} or {thorough})"
        )
    if type(dependency.holder) in (FunctionType, CellType) and dependency.key in dir(type(dependency.holder)):
        return f"({holder}.{dependency.key} is {value} or {thorough})"
    return f"(getattr({holder}, {key}, {constant(MISSING)}) is {value} or {thorough})"


class LauncherWriter(ABC):
    """Writes a launcher's lines, and gathers the constants that they name."""

    needs_views = False
    """Whether it must have a view of each array, so that none can be `borrowed`."""

    def __init__(
        self,
        arguments: Arguments,
        reads: frozenset[Path],
        writes: frozenset[Path],
        dependencies: tuple[Dependency, ...],
    ) -> None:
        self.arguments = arguments
        self.reads = reads
        self.writes = writes
        self.dependencies = dependencies
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"__name__": __name__, "submit": submit}
        self.leases: dict[Path, str] = {}
        self.borrowed: dict[Path, type] = {}
        """The class of each argument that is host memory with no view. `launcher_on_host` writes how it is read."""
        self.borrowed_buffers: dict[Path, str] = {}
        self.before_submit: list[str] = []
        """The lines that a launch needs only if it is not run inline."""
        self.rounds = False
        """Whether packing its numbers depends on the thread's floating-point mode."""

    def constant(self, value: object) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def finish(self) -> Launcher:
        lines = ("def launch(grid, values, site, trusted):", *self.lines, "return True")
        launcher = function_of(lines, "<anabranch launcher>", self.namespace, (False,))
        vars(launcher)["writes"] = self.writes
        return launcher

    def span(self, path: Path) -> str:
        variable = variable_of(path)
        return f"(loan, {variable}_start, {variable}_stop)" if path in self.borrowed else f"{variable}.span"

    def require(self, conditions: Iterable[str]) -> None:
        if joined := " and ".join(conditions):
            self.lines.append(f"if not ({joined}): return False")

    def guard_types(self, outer: Path = ()) -> None:
        """Unpack the arguments, or the tuple among them at a path, and check the class of each member.

        From then on, the variable of an array holds its view.
        """
        members = {path: part for path, part in self.arguments.parts.items() if path[:-1] == outer}
        self.lines.append(
            f"{listed(map(variable_of, members))} = {self._of_tuple('iter', outer) if outer else 'values'}"
        )
        conditions = []
        for path, part in members.items():
            variable = variable_of(path)
            conditions.append(f"type({variable}) is {self.constant(self.borrowed.get(path, type(part.value)))}")
            if path in self.arguments.arrays and path not in self.borrowed:
                signature = self.constant(self.arguments.arrays[path])
                conditions.append(f"({variable} := {variable}.{VIEW_ATTRIBUTE}).signature is {signature}")
            elif isinstance(part.type, TupleType) and isinstance(part.value, tuple):
                conditions.append(f"{self._of_tuple('len', path)} == {len(part.type.items)}")
        self.require(conditions)
        for path, part in members.items():
            if isinstance(part.type, TupleType):
                self.guard_types(path)

    def _of_tuple(self, function: Literal["iter", "len"], path: Path) -> str:
        """The items or length of a tuple, whatever `__iter__` or `__len__` its class has; or a dataclass's fields."""
        value, variable = self.arguments.parts[path].value, variable_of(path)
        if not isinstance(value, tuple):
            reads = ("getattr({}, {!r}, None)", "{}.{}")  # A field that `__init__` does not take may not be set.
            return listed(reads[field.init].format(variable, field.name) for field in dataclasses.fields(value))
        if type(value) is not tuple:
            return f"{self.constant(vars(tuple)[f'__{function}__'])}({variable_of(path)})"
        return variable_of(path) if function == "iter" else f"len({variable_of(path)})"

    def guard_buffers(self, driver: Driver) -> None:
        """Check that the arrays are alive, in one context on this device, and share memory in the same way."""
        shared = []
        names: dict[int, str] = {}
        for path, owner in self.arguments.owners.items():
            lease = f"{variable_of(path)}.storage.lease"
            if path in self.borrowed:
                self.leases[path] = variable_of(path)  # It has none, and shares its buffer with no other.
                continue
            if owner in names:
                shared.append(f"{lease} is {names[owner]}")
            else:
                names[owner] = f"lease{len(names)}"
                self.lines.append(f"{names[owner]} = {lease}")
            self.leases[path] = names[owner]
        leases = list(names.values())
        of_context = f"{self.constant(devices.engine_of)}(context := {self.constant(devices.resolve)}())"
        self.lines.append(f"engine = {'lease0.engine' if leases else of_context}")
        if len(leases) <= _FEW_LEASES:
            distinct = [f"{first} is not {second}" for first, second in itertools.combinations(leases, 2)]
        else:
            distinct = [f"len({{{', '.join(leases)}}}) == {len(leases)}"]
        overlaps = [
            f"{'' if overlap else 'not '}{self._overlap(first, second)}"
            for first, second, overlap in self.arguments.foreign_overlaps
            if {first, second} & self.writes
        ]
        together = [f"{lease}.engine is engine" for lease in leases[1:]]
        on_device = ["engine is not None", f"engine.driver is {self.constant(driver)}"]
        self.require([*on_device, *together, *shared, *distinct, *overlaps])

    def _overlap(self, *paths: Path) -> str:
        """Whether two arrays in other libraries' memory overlap."""
        if self.borrowed.keys().isdisjoint(paths):
            return f"{self.constant(views.overlap)}{listed(map(variable_of, paths))}"
        (start, stop), (other_start, other_stop) = (
            [variable_of(path) + end for end in (("_start", "_stop") if path in self.borrowed else _ENDS_OF_SPAN)]
            for path in paths
        )
        return f"({start} < {other_stop} and {other_start} < {stop})"

    def guard_constants(self) -> None:
        """Check the arguments and the globals whose values are compiled in."""
        conditions = [
            self.same_value(variable_of(path), part.value)
            for path, part in self.arguments.parts.items()
            if isinstance(part.type, Constant)
        ]
        conditions += [still_holds(dependency, self.constant) for dependency in self.dependencies]
        if conditions:
            self.lines += [
                "try:",
                f"    if not ({' and '.join(conditions)} or trusted): return False",
                "except (KeyError, ValueError):",  # A global or a closure's variable was deleted.
                "    if not trusted: return False",
            ]

    def same_value(self, variable: str, value: object) -> str:
        if type(value) in (bool, int, str, type(None)):
            return f"{variable} == {self.constant(value)}"
        return f"{self.constant(constant_key)}({variable}) == {self.constant(constant_key(value))}"

    def fold_grid(self, grid: Grid) -> None:  # noqa: B027
        """If the grid has more than three axes, check what the code assumes of them, and fold them."""

    def launch(self, command: Command, packer: Callable[..., bytes]) -> None:
        fast = f"{self.constant(packer)}{listed(self.fields(exact=False))}"
        exact = f"{self.constant(in_default_mode(packer))}{listed(self.fields(exact=True))}"
        if self.rounds:
            self.namespace |= float_mode.PROBES
            fast = f"{fast} if {float_mode.IS_DEFAULT} else {exact}"
        self.lines += [
            "try:",
            f"    params = {fast}",
            f"except {self.constant((struct.error, OverflowError))}:",
            f"    params = {exact}",
        ]
        # The driver gets every buffer, so one that the kernel never touches must outlive the launch too.
        touched = {self.leases[path] for path in self.reads | self.writes}
        lent = {self.leases[path]: buffer for path, buffer in self.borrowed_buffers.items()}
        untouched = [lease for lease in dict.fromkeys(self.buffers()) if lease not in touched]
        held = ["(loan, 0, 0)" if lease in lent else f"({lease}.allocation, 0, 0)" for lease in untouched]
        reads, writes = (
            listed([*map(self.span, sorted(self.reads)), *held]),
            listed(map(self.span, sorted(self.writes))),
        )
        buffers = listed(lent.get(lease, f"{lease}.buffer") for lease in self.buffers())
        name, is_loaded = self.constant(command), self.namespace["submit"] is submit and type(command) is LoadedKernel
        queueing = [
            *self.before_submit,
            f"batch = submit(engine, {name}, {reads}, {writes}, site, (grid, buffers, params))",
        ]
        self.lines.append(f"buffers = {buffers}")
        if is_loaded and is_host_addressed(cast(LoadedKernel, command).driver):
            ours = listed(map(self.span, sorted(self.writes - self.borrowed.keys())))
            self.lines.append(
                f"if not (ran := {self.constant(run_inline)}(engine, {name}, {ours}, site, grid, buffers, params)):"
            )
            queueing = [f"    {line}" for line in queueing]
        self.lines += queueing
        written = sorted(self.writes - self.borrowed.keys())
        imported = [self.leases[path] for path in written if self.arguments.arrays[path].foreign]
        for lease in dict.fromkeys(imported):
            self.lines.append(f"if {lease}.allocation.on_write is not None: {lease}.allocation.on_write()")

    def number(self, path: Path, field: ir.Type, exact: bool, part: str = "value") -> str:
        name, value, declared = self.arguments.parts[path]
        assert isinstance(declared, ScalarType)
        variable = variable_of(path) if part == "value" else f"{variable_of(path)}.{part}"
        half = declared.dtype if declared.dtype is not None and dtypes.is_half(declared.dtype) else None
        conversion = Conversion(name, declared.type, field, half)
        self.rounds |= conversion.rounds(type(value))
        if exact:
            return f"{self.constant(in_default_mode(conversion.apply))}({variable})"
        direct = conversion.is_packing(type(value))
        return variable if direct else f"{self.constant(conversion.apply)}({variable})"

    @abstractmethod
    def guard_layouts(self) -> None:
        """Check what the code assumes of the arrays' strides, beyond what their signatures say."""

    @abstractmethod
    def buffers(self) -> list[str]:
        """The lease of each slot."""

    @abstractmethod
    def fields(self, exact: bool) -> list[str]:
        """An expression for each field. Unless `exact`, numbers are left for `pack` to convert where it can."""
