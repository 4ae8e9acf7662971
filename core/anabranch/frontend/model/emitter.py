"""Builds a kernel's IR for one target, and reports errors and warnings at the user's line."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, cast

from anabranch import ir
from anabranch.codegen import Target
from anabranch.codegen.optimise.constant_folding import evaluate
from anabranch.errors import CompileError, Location, UnsupportedError
from anabranch.frontend import limits
from anabranch.frontend.model import axes
from anabranch.frontend.model.dependencies import Dependencies
from anabranch.frontend.model.signature import Options, Path
from anabranch.ir import folding
from anabranch.ir.print_log import Line

_SHOWN_CALLS = 5
_CAPABILITIES = {
    ir.Type.F64: "float64",
    **dict.fromkeys((ir.Type.I64, ir.Type.U64), "int64"),
    **dict.fromkeys((ir.Type.BOOL, ir.Type.I8, ir.Type.I16, ir.Type.U8, ir.Type.U16), "small-ints"),
}


class Emitter(ir.KernelBuilder):
    """An IR builder that knows the device's capabilities, the place in the source, and the front end's limits."""

    def __init__(self, name: str, ndim: int, options: Options, target: Target) -> None:
        self.int_type = ir.Type.I64 if "int64" in target.capabilities else ir.Type.I32
        """The type of a Python int."""
        self.float_type = options.float_type if "float64" in target.capabilities else ir.Type.F32
        """The type of a Python float, and of any float64 that nothing asked for."""
        super().__init__(
            name,
            min(ndim, folding.MOST_AXES),
            group=options.group and folding.fold(options.group),
            math=options.math,
            wide=options.wide,
            short_row=options.short_row,
            index_type=self.int_type,
        )
        self.axes = axes.unfold(self, ndim, options.group)
        """The grid, the group and the item on the user's axes. `grid`, `group` and `index` have the IR's."""
        self._axis_fields = self.fields[len(self.grid) :]  # they go after those of the arguments
        del self.fields[len(self.grid) :]
        self.prints = False
        """Whether an `ir.Print` has been emitted."""
        self.lines: tuple[Line, ...] = ()
        """The form of each print that goes through the print log, once the kernel is finished."""
        self.target = target
        self.checked = options.checked
        self.dependencies = Dependencies()
        self.reads: set[Path] = set()
        self.writes: set[Path] = set()
        self.written: list[ir.Memory | None] = []
        """The memory of each write, in the order of translation. None stands for a barrier, which reveals others'."""
        self.callers: list[tuple[object, Location | None]] = []
        """The functions being inlined, outermost first, each with the place of its call."""
        self.library_file: str | None = None
        """The file of the kernel, if it is one of the library's own."""
        self.inline_path: tuple[Hashable, ...] = ()
        """The calls and unrolled iterations that led here. With a node, it names one copy of that node's code."""
        self.ambiguous_classes: dict[frozenset[type], type] = {}
        """The class that was made for a tuple that may have any of several."""
        self.warnings: dict[tuple[str, Location], None] = {}
        self._dead_ends: dict[ir.Region, ir.Statement] = {}
        self.depth = 0
        """How many branches and loops are open."""
        self.steps = 0
        """How many statements and calls have been translated."""
        self.retypings = 0
        """How often a provisional int has taken another integer's type."""

    def operation(self, opcode: ir.Opcode, args: tuple[ir.Value, ...], type: ir.Type) -> ir.Value:
        """Emit an operation, or fold it, so that constants of NumPy's types too can size arrays and decide branches."""
        if isinstance(args[0], ir.Const) and all(isinstance(arg, ir.Const) for arg in args):
            folded = evaluate(opcode, cast("tuple[ir.Const, ...]", args), type)
            if folded is not None:
                return folded
        return self.emit(ir.Op(opcode, args, type, self.exact))

    def finish(self) -> ir.Kernel:
        self.fields += self._axis_fields
        if self.prints:
            from anabranch.frontend.model import print_lowering

            self.lines = print_lowering.lower_prints(self, self.target.debug)
        return super().finish()

    @property
    def user_location(self) -> Location | None:
        """The place that an error names. Inside the library's own kernels it is None, which means the user's call."""
        return self.where if self._is_users(self.where) else None

    def _is_users(self, place: Location | None) -> bool:
        return place is not None and place.filename != self.library_file

    def error(self, code: str, message: str, hint: str | None = None, note: str | None = None) -> CompileError:
        """The error for a mistake at the current place."""
        return CompileError(message, code=code, location=self.user_location, hint=hint, note=note, related=self.calls())

    def unsupported(self, code: str, message: str, hint: str | None = None) -> UnsupportedError:
        """The error for what this device cannot do at the current place."""
        return UnsupportedError(message, code=code, location=self.user_location, hint=hint, related=self.calls())

    def warn(self, message: str) -> None:
        """Note a warning at the current line. It is given once, if the kernel compiles."""
        if self.user_location is not None:
            self.warnings[message, self.user_location] = None

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Undo all that the block emitted, if a `CompileError` leaves it."""
        statements = self.current.statements
        emitted, sites, memories = len(statements), len(self.sites), len(self.memories)
        before = (set(self.reads), set(self.writes), dict(self.warnings), self.where, self.exact, self.retypings)
        try:
            yield
        except CompileError:
            del statements[emitted:], self.sites[sites:], self.memories[memories:]
            self.reads, self.writes, self.warnings, self.where, self.exact, self.retypings = before
            raise

    def calls(self) -> list[tuple[str, Location | None]]:
        """The calls of helpers that led here, innermost first, as an error lists them."""
        places = dict.fromkeys(place for _, place in reversed(self.callers))
        calls = [("called from", place) for place in places if place != self.where and self._is_users(place)]
        return calls[:_SHOWN_CALLS] + calls[_SHOWN_CALLS:][-1:]  # the kernel's own line is always shown

    def supports(self, type: ir.Type) -> bool:
        """Whether the device has memory of this type."""
        return type not in _CAPABILITIES or _CAPABILITIES[type] in self.target.capabilities

    def require(self, type: ir.Type, subject: str = "this") -> ir.Type:
        """The type itself. Raises `UnsupportedError` if the device has no memory of it."""
        if not self.supports(type):
            raise self.unsupported(
                code="missing-capability",
                message=f"{subject} needs {type.value}, but the device lacks the capability {_CAPABILITIES[type]!r}",
                hint="use a 32-bit type, or another device",
            )
        return type

    def fault_unless(
        self,
        condition: ir.Value,
        kind: Literal["index", "division", "power", "step", "shape", "assert"],
        template: str,
        values: Sequence[ir.Value] = (),
    ) -> None:
        """Emit a run-time check, unless the condition is known to hold."""
        if not (isinstance(condition, ir.Const) and condition.value):
            self.check(condition, ir.Site(kind, template, self.user_location), values)

    def end_path(self) -> None:
        """Note that no item gets past the statement that was just emitted, as with a helper that always raises."""
        self._dead_ends[self.current] = self.current.statements[-1]

    def is_dead_end(self, region: ir.Region) -> bool:
        """Whether a path was ended in this region, by a statement that has not been undone since."""
        return region in self._dead_ends and self._dead_ends[region] in region.statements

    def step(self, count: int = 1) -> None:
        """Count work against the limit on the size of a kernel."""
        self.steps += count
        self.expect_steps(0)

    def expect_steps(self, count: int) -> None:
        """Refuse a kernel now if that many more steps would pass the limit, rather than after taking them."""
        if self.steps + count > limits.STEPS:
            raise self.error(
                code="kernel-too-large",
                message=f"the kernel has more than {limits.STEPS} statements and calls",
                note="each call of a helper is inlined, and each loop over a tuple is unrolled",
                hint="loop over a range instead of repeating code, or split the kernel",
            )

    @contextmanager
    def inside(self, region: ir.Region | None = None) -> Iterator[ir.Region]:
        """Emit into a region, counting its depth, and put `where` back at the end."""
        if self.depth >= limits.NESTING:
            raise self.error(
                code="kernel-too-large",
                message=f"branches and loops are nested more than {limits.NESTING} deep",
                hint="flatten them, for instance by returning early",
            )
        outer, where = self.current, self.where
        self.current = region or ir.Region()
        self.depth += 1
        try:
            yield self.current
        finally:
            self.current, self.where = outer, where
            self.depth -= 1


def escape(text: str) -> str:
    """The user's text, made safe to be part of a `str.format` template."""
    return text.replace("{", "{{").replace("}", "}}")
