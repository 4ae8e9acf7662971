"""Translates one kernel for one set of argument types."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Literal

from anabranch import ir
from anabranch.codegen import Target
from anabranch.errors import CompileError
from anabranch.frontend import limits
from anabranch.frontend.library import python_builtins
from anabranch.frontend.memory import allocation
from anabranch.frontend.memory.tables import lift
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.model.signature import (
    ArgumentType,
    ArrayType,
    Constant,
    FieldSource,
    Options,
    Path,
    ScalarType,
    Translation,
)
from anabranch.frontend.source.kernel_source import Annotation, Source
from anabranch.frontend.syntax import call_sites
from anabranch.frontend.syntax.statements import Frame
from anabranch.frontend.values.host_objects import is_library
from anabranch.frontend.values.symbolic import Origin, Scalar, Thing, View, make_tuple


def translate(
    source: Source, arguments: Sequence[ArgumentType], ndim: int, options: Options, target: Target
) -> Translation:
    """`arguments` has a type for each of the source's parameters, and `ndim` is the grid's."""
    source = source.current()
    cx = Context(source.name, ndim, options, target)
    cx.where = source.location
    if is_library(source.function):
        cx.library_file = source.location.filename
    _check_group(cx)
    if target.debug:
        cx.watch()
    parameters = _Parameters(cx)
    with limits.bounded_recursion(source.location):
        args, named = parameters.declare(source, arguments)
        function = source.function
        frame = Frame(cx, function, source.definition, call_sites.bind(cx, function, args, named))
        cx.callers.append((function, None))
        try:
            frame.run()
        except CompileError as error:  # a method that was passed over may be the cause
            error.related += [(f"warning: {message}", place) for message, place in cx.warnings]
            raise
    if cx.library_file is None:
        _depend_on_source(cx, source)
    kernel = cx.finish()
    allocation.check_shared_choices(cx, kernel)
    for message, place in cx.warnings:
        warnings.warn_explicit(message, RuntimeWarning, place.filename, place.lineno)
    dependencies = tuple(cx.dependencies.found.values())
    return Translation(kernel, tuple(parameters.sources), frozenset(cx.reads), frozenset(cx.writes), dependencies)


def _depend_on_source(cx: Context, source: Source) -> None:
    call_sites.depend_on_code(cx, source.function)
    cx.dependencies.read(source.name, "item", vars(source.revision), "successor")
    for parameter in source.signature.parameters.values():
        if parameter.default is not parameter.empty:
            call_sites.depend_on_default(cx, source.revision.function, parameter)


def _check_group(cx: Context) -> None:
    size, limit = math.prod(cx.group or ()), cx.target.limits.group_size
    if cx.group and size > limit:
        raise cx.unsupported(
            code="group-limit",
            message=f"a group of {size} items is more than the device's limit of {limit}",
            hint="give the kernel a smaller `group=`",
        )


class _Parameters:
    """Gives each argument its fields and its buffer."""

    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.sources: list[FieldSource] = []
        self.buffers: dict[int, ir.Memory] = {}
        self.leaves = 0

    def declare(self, source: Source, arguments: Sequence[ArgumentType]) -> tuple[list[Thing], dict[str, Thing]]:
        """The positional and keyword arguments with which to call the kernel's function."""
        args: list[Thing] = []
        named = {}
        for position, (parameter, type) in enumerate(zip(source.signature.parameters.values(), arguments, strict=True)):
            thing = self._argument(type, (position,), parameter.name)
            thing = self._annotated(thing, source.annotations[parameter.name])
            if parameter.kind is parameter.KEYWORD_ONLY:
                named[parameter.name] = thing
            else:
                args += thing if parameter.kind is parameter.VAR_POSITIONAL else [thing]
        return args, named

    def _annotated(self, thing: Thing, annotation: Annotation) -> Thing:
        if isinstance(thing, View) and annotation.kind == "in":
            thing.origins[0].read_only = True
        if isinstance(thing, View) and annotation.kind == "scalar" and thing.ndim == 0:
            if annotation.type in (bool, int, float):
                return python_builtins.FUNCTIONS[annotation.type](self.cx, thing)
            return python_builtins.cast(self.cx, annotation.type, thing)
        return thing

    def _argument(self, type: ArgumentType, path: Path, name: str) -> Thing:
        if isinstance(type, Constant):
            return lift(self.cx, type.value, name)
        if not isinstance(type, ArrayType | ScalarType):
            labels = [f".{field}" for field in getattr(type.kind, "_fields", ())]
            labels = labels or [f"[{number}]" for number in range(len(type.items))]
            parts = enumerate(zip(type.items, labels, strict=True))
            return make_tuple(
                type.kind, [self._argument(item, (*path, at), name + label) for at, (item, label) in parts]
            )
        self.leaves += 1
        if self.leaves > limits.ARGUMENTS:
            raise self.cx.error(
                code="kernel-too-large",
                message=f"the arguments hold more than {limits.ARGUMENTS} arrays and numbers",
                hint="pass the numbers in an array",
            )
        return self._array(type, path, name) if isinstance(type, ArrayType) else self._scalar(type, path, name)

    def _field(self, source: FieldSource, name: str, type: ir.Type, bounds: ir.Bounds | None) -> ir.Value:
        self.sources.append(source)
        return self.cx.field(name, type, bounds)

    def _scalar(self, scalar: ScalarType, path: Path, name: str) -> Scalar:
        cx, type, source = self.cx, scalar.type, FieldSource(path, "value")
        if type is ir.Type.BOOL:
            return Scalar(cx.ne(self._field(source, name, ir.Type.U32, (0, 1)), 0), True)
        if type.bits < 32:
            return Scalar(
                cx.convert(self._field(source, name, type.loaded, (type.lowest, type.highest)), cx.int_type), True
            )
        if scalar.weak:
            type = cx.float_type if type.is_float else cx.int_type
        return Scalar(self._field(source, name, cx.require(type, f"`{name}`"), None), scalar.weak)

    def _array(self, array: ArrayType, path: Path, name: str) -> View:
        cx, limit = self.cx, self.cx.limit
        if array.slot not in self.buffers:
            element = cx.require(array.element, f"`{name}`")
            self.buffers[array.slot] = cx.buffer(name, element, may_alias=array.may_alias)

        def part(what: Literal["offset", "extent", "stride"], axis: int, lowest: int) -> Scalar:
            label = f"{name}.{what}" if what == "offset" else f"{name}.{what}{axis}"
            is_row = array.short_row and (what, array.ndim - axis) in (("extent", 1), ("stride", 2))
            bounds = (array.short_row, array.short_row) if is_row else (lowest, limit)
            return Scalar(self._field(FieldSource(path, what, axis), label, cx.index_type, bounds), True)

        unit = [1] if array.unit_stride and array.ndim else []
        offset = part("offset", 0, 0)
        shape = [part("extent", axis, 0 if array.empty else 1) for axis in range(array.ndim)]
        strides = [part("stride", axis, -limit) for axis in range(array.ndim - len(unit))]
        origin = cx.adopt(Origin(name, self.buffers[array.slot], array.element, array.ndim, path))
        return View((origin,), array.ndim, (origin.number, offset, *shape, *strides, *unit))
