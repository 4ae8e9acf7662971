"""A native variant, made ready for one target and one set of argument types."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterator

from anabranch import ir
from anabranch.errors import LaunchError, UnsupportedError
from anabranch.frontend import ArrayType, Constant, Dependency, Path, ScalarType, Source
from anabranch.ir.folding import MOST_AXES
from anabranch.kernels.arguments import Argument, Arguments
from anabranch.kernels.launcher import LauncherWriter, variable_of
from anabranch.kernels.native import includes, macros
from anabranch.kernels.native.files import SourceFiles
from anabranch.kernels.native.variants import Native
from anabranch.kernels.options import KernelOptions
from anabranch.kernels.specialisation import Specialisation
from anabranch.runtime.cache.compilation import compile_cached
from anabranch.runtime.scheduling.commands import LoadedKernel
from anabranch.spi import (
    NATIVE_CELL_BYTES,
    Backend,
    Binary,
    Driver,
    NativeBackend,
    NativeDriver,
    NativeKernel,
    NativeParameter,
    Target,
)

_FORMATS = dict(zip(ir.Type, "?bhiqBHIQfd", strict=True))


class NativeSpecialisation(Specialisation):
    """A specialisation made from hand-written source."""

    backend: NativeBackend

    def __init__(
        self,
        source: Source,
        options: KernelOptions,
        native: Native,
        ndim: int,
        arguments: Arguments,
        backend: Backend,
        target: Target,
    ) -> None:
        if not isinstance(backend, NativeBackend) or "native-source" not in target.capabilities:
            raise UnsupportedError(
                f"the kernel {source.name} has native source for {backend.name}, which lacks native-source",
                code="no-native-source",
                hint=f"take {backend.name!r} out of native=, and the Python body serves it",
            )
        if ndim > MOST_AXES:
            raise LaunchError(
                f"native source takes a grid of at most {MOST_AXES} dimensions, and this one has {ndim}",
                code="bad-grid",
                hint=f"launch it over fewer axes; or take {backend.name!r} out of native=, to run the Python body",
            )
        _check_limits(options.group, native.shared_bytes, target)
        self.source = source
        self._parameters = dict(self._read_parameters(arguments, options, target))
        names = list(source.signature.parameters)
        arrays = [path for path, parameter in self._parameters.items() if parameter.is_array]
        writes = frozenset(path for path in arrays if source.annotations[names[path[0]]].kind != "in")
        constants = [(part.name, part.type.value) for part in arguments.parts.values() if type(part.type) is Constant]
        files = SourceFiles()
        text = "".join(macros.definition(name, value, backend) for name, value in constants)
        text += includes.flatten(native, backend.name, source, files)
        parameters = tuple(self._parameters.values())
        slots = tuple(ir.Slot(self._parameters[path].type, True, path in writes) for path in arrays)
        abi = ir.Abi(source.name, ndim, options.group, slots, "<" + "".join(map(_cell, parameters)))
        entry = native.entry or source.name
        self.kernel = NativeKernel(abi, entry, parameters, text, native.options, native.shared_bytes, options.math)
        watched = (Dependency("its source", "attribute", files, "current", True),) if files.texts else ()
        super().__init__(source, backend, target, frozenset(arrays), writes, watched)

    def recipe(self) -> str:
        return repr(self.kernel)

    def check(self, arguments: Arguments) -> None:
        for path, view in arguments.views.items():
            if not view.contiguous:
                message = f"must be contiguous, but it has the shape {view.shape} and steps of {view.strides}"
                raise self._refusal(arguments.parts[path].name, message, "native-strides", "pass its .copy()")

    def explain(self) -> str:
        return f"{self.source.name} on {self.target.backend}:{self.target.arch}\n  native source, with no checks"

    def writer(self, arguments: Arguments) -> LauncherWriter:
        return _NativeWriter(arguments, self.reads, self.writes, self.dependencies, self._parameters)

    def _compile(self) -> Binary:
        build = functools.partial(self.backend.compile_native, self.kernel, self.target)
        return compile_cached(self.recipe(), self.backend, self.target, build, name=self.source.name)

    def _load(self, driver: Driver) -> LoadedKernel:
        assert isinstance(driver, NativeDriver)
        return LoadedKernel(
            driver, self.binary, self.kernel.abi, load=lambda code: driver.load_native(code, self.kernel)
        )

    def _read_parameters(
        self, arguments: Arguments, options: KernelOptions, target: Target
    ) -> Iterator[tuple[Path, NativeParameter]]:
        declared = list(self.source.signature.parameters.values())
        for path, part in arguments.parts.items():
            parameter = declared[path[0]]
            is_direct = len(path) == 1 + (parameter.kind is parameter.VAR_POSITIONAL)
            is_number = is_direct and self.source.annotations[parameter.name].kind == "scalar"
            if isinstance(part.type, ArrayType):
                if is_number:
                    hint = "pass its .item(), or drop the annotation and take a pointer"
                    raise self._refusal(part.name, "must be a number, but it is a 0-d array", "argument-type", hint)
                yield path, NativeParameter(part.name, part.type.element, True)
            elif isinstance(part.type, ScalarType):
                if part.type.dtype is not None:
                    hint = "pass it in a 0-d array with no annotation, and take a pointer"
                    raise self._refusal(part.name, f"is a number of {part.type.dtype}", "argument-type", hint)
                if not is_number:
                    hint = f"write its type, as in `{parameter.name}: ab.int32`"
                    hint = hint if is_direct else "pass it as a parameter of its own, with an annotation"
                    raise self._refusal(part.name, "is a number with no annotation", "native-annotation", hint)
                yield path, NativeParameter(part.name, _passed_as(part, part.type, options, target), False)

    def _refusal(self, name: str, problem: str, code: str, hint: str) -> LaunchError:
        return LaunchError(
            f"for its native source, the argument {name} of {self.source.name} {problem}",
            code=code,
            hint=hint,
            related=[("the kernel is defined here", self.source.location)],
        )


class _NativeWriter(LauncherWriter):
    """Writes the launcher of native source, which takes pointers and numbers."""

    def __init__(
        self,
        arguments: Arguments,
        reads: frozenset[Path],
        writes: frozenset[Path],
        dependencies: tuple[Dependency, ...],
        parameters: dict[Path, NativeParameter],
    ) -> None:
        super().__init__(arguments, reads, writes, dependencies)
        self.parameters = parameters

    def guard_layouts(self) -> None:
        """Check that each array is contiguous. With one axis, its signature says so."""
        arrays = self.arguments.arrays
        self.require(f"{variable_of(path)}.contiguous" for path, each in arrays.items() if each.ndim > 1)

    def buffers(self) -> list[str]:
        return list(self.leases.values())

    def fields(self, exact: bool) -> list[str]:
        return [
            f"{variable_of(path)}.offset * {self.arguments.arrays[path].dtype.itemsize}"
            if is_array
            else self.number(path, type, exact)
            for path, (_, type, is_array) in self.parameters.items()
        ]


def _cell(parameter: NativeParameter) -> str:
    code = _FORMATS[ir.Type.I64 if parameter.is_array else parameter.type]
    return code + "x" * (NATIVE_CELL_BYTES - struct.calcsize("<" + code))


def _passed_as(part: Argument, scalar: ScalarType, options: KernelOptions, target: Target) -> ir.Type:
    """The type of a number's parameter. `int` and `float` have the width that they have in the Python body."""
    type = options.float_type if scalar.weak and scalar.type.is_float else scalar.type
    if type.bits < 64 or (capability := "float64" if type.is_float else "int64") in target.capabilities:
        return type
    if scalar.weak:
        return ir.Type.F32 if type.is_float else ir.Type.I32
    raise UnsupportedError(f"`{part.name}` needs the capability {capability}", code="missing-capability")


def _check_limits(group: tuple[int, ...] | None, shared_bytes: int, target: Target) -> None:
    size, limits = math.prod(group or ()), target.limits
    if size > limits.group_size:
        raise UnsupportedError(
            f"a group of {size} items is more than the device's limit of {limits.group_size}",
            code="group-limit",
            hint="give the kernel a smaller `group=`",
        )
    if shared_bytes > limits.shared_bytes:
        message = f"{shared_bytes:,} bytes of shared memory are more than the device's limit of {limits.shared_bytes:,}"
        raise UnsupportedError(message, code="shared-limit")
