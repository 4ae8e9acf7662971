"""The extension through which a backend compiles hand-written source, in a language with C's preprocessor."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from anabranch import ir
from anabranch.codegen import Target, listings
from anabranch.errors import CompileError, Location
from anabranch.spi.driver import Backend, Binary, Driver, Program

NATIVE_CELL_BYTES = 8
"""The bytes that each parameter of a native kernel takes in the parameter block."""


class NativeParameter(NamedTuple):
    """The argument that a launch passes for one parameter of the entry point.

    `type` is that of the number, or of the elements.
    """

    name: str
    type: ir.Type
    is_array: bool


class DeclaredParameter(NamedTuple):
    """A parameter as the entry point declares it. `type` is None if it is not known to be, or point to, one of ours."""

    spelling: str
    type: ir.Type | None
    is_pointer: bool


class NativeKernel(NamedTuple):
    """Hand-written source, made ready for one set of argument types.

    A launch has one buffer for each array parameter, in order, and the same buffer may come twice. Its parameter block
    has a cell of `NATIVE_CELL_BYTES` for each parameter, in order, and nothing else, so it may be empty. A cell starts
    with the number (a bool is one byte), or holds an int64: the bytes from the buffer's start to the array's.
    """

    abi: ir.Abi
    """The ABI of a launch.

    The grid need not be whole groups: the driver rounds it up, and chooses a group if there is none.
    """
    entry: str
    """The name of the entry point."""
    parameters: tuple[NativeParameter, ...]
    text: str
    """The macros, and then the source with the user's own headers in place. `#line` keeps the user's numbering."""
    options: tuple[str, ...]
    """The user's options for the compiler."""
    shared_bytes: int
    """Shared memory to give each group at launch, beyond what the source declares."""
    math: ir.MathMode

    def bare_text(self) -> str:
        """The text with a space for each character of a comment, for searching."""
        return listings.without_comments(self.text)

    def build_error(self, log: str) -> CompileError:
        """The error for a failed build, at the first line of the user's source that the log blames."""
        place, complaint = listings.first_error(self.text, log)
        message = f"the native source of {self.abi.name} does not build{': ' * bool(complaint)}{complaint}"
        return CompileError(message, code="native-build", location=place, note=log.strip() or None)

    def missing_entry(self, found: Sequence[str] = (), hint: str | None = None) -> CompileError:
        """The error for source that lacks the entry point. `found` names the kernels that it has."""
        return CompileError(
            f"the native source of {self.abi.name} has no kernel named {self.entry}",
            code="native-entry",
            location=self.entry_location(),
            note=f"it has {', '.join(found)}" if found else None,
            hint=hint or "name the kernel with ab.Native(source, entry=...)",
        )

    def check_signature(self, declared: Sequence[DeclaredParameter]) -> None:
        """Raise `CompileError` if the entry point would misread the parameters. Integers may differ in sign."""
        problems = [
            f"{given.name} is {_described(given)}, but {self.entry} takes it as `{taken.spelling}`"
            for given, taken in zip(self.parameters, declared, strict=False)
            if not _fits(given, taken)
        ]
        if len(declared) != len(self.parameters):
            problems = [f"{self.entry} takes {len(declared)} parameters, but a launch passes {len(self.parameters)}"]
        if problems:
            raise CompileError(
                f"the native source of {self.abi.name} does not match its arguments: {problems[0]}",
                code="native-signature",
                location=self.entry_location(),
                note="a launch passes " + (", ".join(f"{p.name} ({_described(p)})" for p in self.parameters) or "none"),
                hint="declare one parameter for each array and each number, in order; an ab.Const is a macro instead",
            )

    def entry_location(self) -> Location | None:
        """The place where the source seems to declare the entry point, for errors."""
        return listings.declaration(self.text, self.entry)


def _described(parameter: NativeParameter) -> str:
    return f"{'an array' if parameter.is_array else 'a scalar'} of {parameter.type.dtype}"


def _fits(given: NativeParameter, taken: DeclaredParameter) -> bool:
    if given.is_array != taken.is_pointer:
        return False
    return taken.type is None or (taken.type.nbytes, taken.type.is_float) == (given.type.nbytes, given.type.is_float)


class NativeBackend(Backend):
    """A backend that compiles hand-written source: the `native-source` capability. Its drivers are `NativeDriver`s."""

    native_prelude: str
    """Macros through which the conformance suite writes in the backend's language.

    `KERNEL` and `DEVICE` begin an entry point and a helper, before the return type. `GLOBAL` and `SHARED` qualify
    memory. `BARRIER` is a statement. `GLOBAL_ID(d)`, `LOCAL_ID(d)` and `LOCAL_SIZE(d)` take 0 for x, 1 or 2. The memory
    of `shared_bytes` gets its name from `SCRATCH_PARAMETER(type, name)`, which follows the last parameter with no comma
    before it, and from the statement `SCRATCH(type, name)`; one of the two is empty.
    """

    @abstractmethod
    def native_type(self, type: ir.Type) -> str:
        """The language's name for a type, for a `Const` parameter whose value is a dtype."""

    @abstractmethod
    def compile_native(self, kernel: NativeKernel, target: Target) -> Binary:
        """Compile hand-written source, under the rules of `compile`.

        Failures are the kernel's `build_error`, `missing_entry` and `check_signature`, which all backends share.
        """


class NativeDriver(Driver):
    """A driver that runs what a `NativeBackend` compiled."""

    @abstractmethod
    def load_native(self, binary: Binary, kernel: NativeKernel) -> Program:
        """Load a binary of `compile_native`, under the rules of `load`.

        The program goes to `Queue.launch` and into graphs as any other does.
        """
