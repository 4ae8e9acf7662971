"""Translates one kernel for one set of argument types."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Literal

from anabranch import ir
from anabranch.codegen import Target
from anabranch.errors import CompileError, Error
from anabranch.frontend import limits
from anabranch.frontend.library import parameters, python_builtins, type_queries
from anabranch.frontend.memory import allocation
from anabranch.frontend.memory.strided_views import BaseArray, StridedView
from anabranch.frontend.model import records
from anabranch.frontend.model.dependencies import is_library
from anabranch.frontend.model.signature import (
    ArgumentType,
    ArrayType,
    Constant,
    FieldSource,
    Options,
    Path,
    Sample,
    ScalarType,
    Translation,
)
from anabranch.frontend.numbers.promotion import require_dtype
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.source.kernel_source import Annotation, Source
from anabranch.frontend.syntax.statement_frame import StatementFrame
from anabranch.frontend.values.containers.record_values import assemble
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.ndarrays import small_arrays
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator, lift


def translate(
    source: Source,
    arguments: Sequence[ArgumentType],
    ndim: int,
    options: Options,
    target: Target,
    sample: Sample | None = None,
) -> Translation:
    """Translate a kernel to IR.

    `arguments` has a type for each of the source's parameters, and `ndim` is the grid's. `sample` gives the integers of
    a launch, for those that must be compiled in.
    """
    source = source.current()
    lessons: set[Hashable] = set()
    for _ in range(limits.ATTEMPTS):
        cx = Translator(source.name, ndim, options, target, lessons, sample)
        try:
            fields = _attempt(cx, source, arguments)
        except Error:
            lessons.update(cx.extents.guards)  # as constants, they may rule out the branch that has the error
            if lessons == cx.lessons:
                raise
        else:
            if lessons == cx.lessons:
                return _finish(cx, source, fields)
        finally:
            cx.extents.sample = None  # `cx` lives until the next collection, and must not keep the launch's arrays
    raise CompileError(
        f"the kernel's arrays did not settle in {limits.ATTEMPTS} translations",
        code="kernel-too-large",
        location=source.location,
        hint="split the kernel",
    )


def _attempt(cx: Translator, source: Source, arguments: Sequence[ArgumentType]) -> list[FieldSource]:
    """Run the kernel's body, and give the source of each field."""
    cx.where = source.location
    if is_library(source.function):
        cx.library_file = source.location.filename
    _check_group(cx)
    if cx.target.debug:
        cx.watch()
    block = _ParameterBlock(cx)
    with limits.bounded_recursion(source.location):
        args, named = block.declare(source, arguments)
        function = source.function
        frame = StatementFrame(cx, function, source.definition, parameters.bind(cx, function, args, named), {})
        cx.callers.append((function, None))
        try:
            frame.run()
        except CompileError as error:  # a method that was ignored may be the cause
            error.related += [(f"warning: {message}", place) for message, place in cx.warnings]
            raise
    small_arrays.check_unshared(cx)
    return block.sources


def _finish(cx: Translator, source: Source, fields: list[FieldSource]) -> Translation:
    if cx.library_file is None:
        _depend_on_source(cx, source)
    kernel = cx.finish()
    allocation.check_shared_choices(cx.arrays, kernel)
    for message, place in cx.warnings:
        warnings.warn_explicit(message, RuntimeWarning, place.filename, place.lineno)
    dependencies = tuple(cx.dependencies.found.values())
    guards = tuple(cx.extents.guards.values())
    axes = cx.axes.group or (1,) * len(cx.axes.grid)
    return Translation(
        kernel, tuple(fields), frozenset(cx.reads), frozenset(cx.writes), dependencies, axes, cx.lines, guards
    )


def _depend_on_source(cx: Translator, source: Source) -> None:
    parameters.depend_on_code(cx, source.function)
    cx.dependencies.read(source.name, "item", vars(source.revision), "successor")
    for parameter in source.signature.parameters.values():
        if parameter.default is not parameter.empty:
            parameters.depend_on_default(cx, source.revision.function, parameter)


def _check_group(cx: Translator) -> None:
    size, limit = math.prod(cx.group or ()), cx.target.limits.group_size
    if cx.group and size > limit:
        raise cx.unsupported(
            code="group-limit",
            message=f"a group of {size} items is more than the device's limit of {limit}",
            hint="give the kernel a smaller `group=`",
        )


class _ParameterBlock:
    """Gives each argument its fields and its buffer."""

    def __init__(self, cx: Translator) -> None:
        self.cx = cx
        self.sources: list[FieldSource] = []
        self.buffers: dict[int, ir.Memory] = {}
        self.leaves = 0

    def declare(self, source: Source, arguments: Sequence[ArgumentType]) -> tuple[list[Symbolic], Named]:
        """The positional and keyword arguments with which to call the kernel's function."""
        args: list[Symbolic] = []
        named = {}
        for position, (parameter, type) in enumerate(zip(source.signature.parameters.values(), arguments, strict=True)):
            value = self._argument(type, (position,), parameter.name)
            value = self._annotated(value, source.annotations[parameter.name])
            if parameter.kind is parameter.KEYWORD_ONLY:
                named[parameter.name] = value
            else:
                args += (value.parts or ()) if parameter.kind is parameter.VAR_POSITIONAL else [value]
        return args, named

    def _annotated(self, value: Symbolic, annotation: Annotation) -> Symbolic:
        """An argument as its annotation asks for it."""
        if isinstance(value, SymbolicArray) and annotation.kind == "in":
            value.view.bases[0].read_only = True
        if isinstance(value, SymbolicArray) and annotation.kind == "scalar" and not value.view.ndim:
            value = elements.load(self.cx, value.view)
            if annotation.type is complex:
                from anabranch.frontend.library import complex_functions

                return complex_functions.FUNCTIONS[complex](self.cx, value)
            if annotation.type in (bool, int, float):
                return python_builtins.FUNCTIONS[annotation.type](self.cx, value)
            return elements.convert(self.cx, value, elements.resolve(self.cx, HostObject(annotation.type)))
        return value

    def _argument(self, type: ArgumentType, path: Path, name: str) -> Symbolic:
        if isinstance(type, Constant):
            return lift(self.cx, type.value, name)
        if not isinstance(type, ArrayType | ScalarType):
            parts = enumerate(zip(type.items, records.labels(type.kind, len(type.items)), strict=True))
            return assemble(type.kind, [self._argument(item, (*path, at), name + label) for at, (item, label) in parts])
        self.leaves += 1
        if self.leaves > limits.ARGUMENTS:
            raise self.cx.error(
                code="kernel-too-large",
                message=f"the arguments hold more than {limits.ARGUMENTS} arrays and numbers",
                hint="pass the numbers in an array",
            )
        if isinstance(type, ArrayType):
            return SymbolicArray(self._array(type, path, name))
        if type.dtype is not None and type.dtype.kind == "c":
            real = self._scalar(type, FieldSource(path, "real"), f"{name}.real")
            return elements.from_parts([real, self._scalar(type, FieldSource(path, "imag"), f"{name}.imag")])
        return type_queries.passed_number(self._scalar(type, FieldSource(path, "value"), name), type.kind)

    def _field(self, source: FieldSource, name: str, type: ir.Type, bounds: ir.Bounds | None) -> ir.Value:
        self.sources.append(source)
        field = self.cx.field(name, type, bounds)
        self.cx.extents.declare(field, source)
        return ir.Const(self.cx.extents.pin_field(source), type) if source in self.cx.lessons else field

    def _scalar(self, scalar: ScalarType, source: FieldSource, name: str) -> Scalar:
        cx, type = self.cx, scalar.type
        if type is ir.Type.BOOL:
            return Scalar(cx.ne(self._field(source, name, ir.Type.U32, (0, 1)), 0), True)
        if type.bits < 32:
            return Scalar(
                cx.convert(self._field(source, name, type.loaded, (type.lowest, type.highest)), cx.int_type), True
            )
        if scalar.weak:
            type = cx.float_type if type.is_float else cx.int_type
        return Scalar(self._field(source, name, cx.require(type, f"`{name}`"), None), scalar.weak)

    def _array(self, array: ArrayType, path: Path, name: str) -> StridedView:
        cx, limit = self.cx, self.cx.limit
        dtype = array.element.dtype if array.dtype is None else array.dtype
        if array.slot not in self.buffers:
            element = require_dtype(cx, dtype, f"`{name}`")
            self.buffers[array.slot] = cx.buffer(name, element, may_alias=array.may_alias)

        def part(what: Literal["offset", "extent", "stride"], axis: int, lowest: int) -> Integer:
            label = f"{name}.{what}" if what == "offset" else f"{name}.{what}{axis}"
            is_row = array.short_row and (what, array.ndim - axis) in (("extent", 1), ("stride", 2))
            bounds = (array.short_row, array.short_row) if is_row else (lowest, limit)
            value = self._field(FieldSource(path, what, axis), label, cx.index_type, bounds)
            return int(value.value) if isinstance(value, ir.Const) else Scalar(value, True)

        if array.short_row:
            cx.extents.large.add(path)
        unit = [1] if array.unit_stride and array.ndim else []
        offset = part("offset", 0, 0)
        shape = [part("extent", axis, 0 if array.empty else 1) for axis in range(array.ndim)]
        strides = [part("stride", axis, -limit) for axis in range(array.ndim - len(unit))]
        base = cx.arrays.add(BaseArray(name, self.buffers[array.slot], dtype, array.ndim, path))
        return StridedView((base,), array.ndim, (base.number, offset, *shape, *strides, *unit))
