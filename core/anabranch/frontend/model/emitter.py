"""The state of one translation: the IR so far, the device's abilities, and where in the source the compiler is."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, cast

from anabranch import ir
from anabranch.codegen import Target
from anabranch.codegen.optimise.constant_folding import evaluate
from anabranch.errors import CompileError, Location, UnsupportedError
from anabranch.frontend import limits
from anabranch.frontend.model.dependencies import Dependencies
from anabranch.frontend.model.signature import Options, Path
from anabranch.frontend.values.symbolic import Origin

if TYPE_CHECKING:
    from anabranch.frontend.syntax.statements import Frame

_SHOWN_CALLS = 5
_CAPABILITIES = {
    ir.Type.F64: "float64",
    **dict.fromkeys((ir.Type.I64, ir.Type.U64), "int64"),
    **dict.fromkeys((ir.Type.BOOL, ir.Type.I8, ir.Type.I16, ir.Type.U8, ir.Type.U16), "small-ints"),
}


class Context(ir.KernelBuilder):
    def __init__(self, name: str, ndim: int, options: Options, target: Target) -> None:
        self.int_type = ir.Type.I64 if "int64" in target.capabilities else ir.Type.I32
        """The type of a Python int."""
        self.float_type = options.float_type if "float64" in target.capabilities else ir.Type.F32
        """The type of a Python float, and of any float64 that nothing asked for."""
        super().__init__(
            name,
            ndim,
            group=options.group,
            math=options.math,
            wide=options.wide,
            short_row=options.short_row,
            index_type=self.int_type,
        )
        self.target = target
        self.checked = options.checked
        self.dependencies = Dependencies()
        self.reads: set[Path] = set()
        self.writes: set[Path] = set()
        self.callers: list[tuple[object, Location | None]] = []
        """The functions being inlined, outermost first, each with the place of its call."""
        self.frames: list[Frame] = []
        """The bodies that are being run, outermost first."""
        self.library_file: str | None = None
        """The file of the kernel, if it is one of the library's own."""
        self.trail: tuple[Hashable, ...] = ()
        """The calls and unrolled passes that led here. With a node, it names one copy of that node's code."""
        self.memo: dict[Hashable, Any] = {}
        """What is kept when a loop is translated again: tables, allocations and the types of inner loops."""
        self.origins: list[Origin] = []
        self.shared_choices: dict[ir.Statement, tuple[ir.Value, CompileError]] = {}
        """By its barrier, each run-time choice of a shared array's memory, and the error if items may disagree."""
        self.warnings: dict[tuple[str, Location], None] = {}
        self.depth = 0
        self.steps = 0
        self.adaptations = 0
        """How often a provisional int has taken another integer's type."""

    def operation(self, opcode: ir.Opcode, args: tuple[ir.Value, ...], type: ir.Type) -> ir.Value:
        """Constants of NumPy's types are folded here, so that they too can size arrays and decide branches."""
        if isinstance(args[0], ir.Const) and all(isinstance(arg, ir.Const) for arg in args):
            folded = evaluate(opcode, cast("tuple[ir.Const, ...]", args), type)
            if folded is not None:
                return folded
        return self.emit(ir.Op(opcode, args, type, self.exact))

    @property
    def culprit(self) -> Location | None:
        """The place to blame. Inside one of the library's own kernels there is none, which means the user's call."""
        return self.where if self._is_users(self.where) else None

    def _is_users(self, place: Location | None) -> bool:
        return place is not None and place.filename != self.library_file

    def error(self, code: str, message: str, hint: str | None = None, note: str | None = None) -> CompileError:
        return CompileError(message, code=code, location=self.culprit, hint=hint, note=note, related=self.calls())

    def unsupported(self, code: str, message: str, hint: str | None = None) -> UnsupportedError:
        return UnsupportedError(message, code=code, location=self.culprit, hint=hint, related=self.calls())

    def warn(self, message: str) -> None:
        """Note a warning at the current line. It is given once, if the kernel compiles."""
        if self.culprit is not None:
            self.warnings[message, self.culprit] = None

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """If a `CompileError` leaves the block, nothing that the block emitted stays."""
        statements = self.current.statements
        emitted, sites, memories = len(statements), len(self.sites), len(self.memories)
        before = (set(self.reads), set(self.writes), dict(self.warnings), self.where, self.exact, self.adaptations)
        try:
            yield
        except CompileError:
            del statements[emitted:], self.sites[sites:], self.memories[memories:]
            self.reads, self.writes, self.warnings, self.where, self.exact, self.adaptations = before
            raise

    def calls(self) -> list[tuple[str, Location | None]]:
        places = dict.fromkeys(place for _, place in reversed(self.callers))
        calls = [("called from", place) for place in places if place != self.where and self._is_users(place)]
        return calls[:_SHOWN_CALLS] + calls[_SHOWN_CALLS:][-1:]  # the kernel's own line is always shown

    def supports(self, type: ir.Type) -> bool:
        """Whether the device has memory of this type."""
        return type not in _CAPABILITIES or _CAPABILITIES[type] in self.target.capabilities

    def require(self, type: ir.Type, subject: str = "this") -> ir.Type:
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
        kind: Literal["index", "division", "power", "step", "assert"],
        template: str,
        values: Sequence[ir.Value] = (),
    ) -> None:
        if not (isinstance(condition, ir.Const) and condition.value):
            self.check(condition, ir.Site(kind, template, self.culprit), values)

    def adopt(self, origin: Origin) -> Origin:
        origin.number = len(self.origins)
        self.origins.append(origin)
        return origin

    def step(self, count: int = 1) -> None:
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
        """Also keeps `depth`, and puts `where` back at the end."""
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
