"""Captures a kernel's function, from a function object or from text, at the moment when the kernel is defined."""

from __future__ import annotations

import ast
import inspect
import operator
import sys
import textwrap
import typing
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from anabranch.errors import CompileError, Error, Location
from anabranch.frontend import limits
from anabranch.frontend.source import texts
from anabranch.frontend.source.definitions import Definition, definition_of
from anabranch.language import Marker

if TYPE_CHECKING:
    from anabranch.spi import Binary


class Annotation(NamedTuple):
    """The meaning of a parameter's annotation. `type` is the scalar or element class, if it names one."""

    kind: Literal["any", "scalar", "array", "in", "const"]
    type: Any = None


class Revision:
    """The parts of a kernel's function that can be edited in place, as they were when it was captured."""

    successor: Source | None = None
    """The source that has taken its place."""

    def __init__(self, function: FunctionType) -> None:
        self.function = _declaring(function)
        self.code = self.function.__code__
        self.defaults = self.function.__defaults__
        self.keyword_defaults = dict(self.function.__kwdefaults__ or {})
        self._wrapper, self._wrapper_code = function, function.__code__

    def is_edited(self) -> bool:
        """Whether the function's code or defaults have been replaced since."""
        function, old = self.function, self.keyword_defaults
        if function.__code__ is not self.code or self._wrapper.__code__ is not self._wrapper_code:
            return True
        new = function.__kwdefaults__ or {}
        same = new.keys() == old.keys() and all(map(operator.is_, map(new.get, old), old.values()))
        return not same or function.__defaults__ is not self.defaults


@dataclass(frozen=True, eq=False)
class Source:
    """A kernel's function, as it was when the kernel was defined."""

    function: FunctionType
    definition: Definition
    name: str
    location: Location
    signature: inspect.Signature
    annotations: dict[str, Annotation]
    is_stub: bool
    """Whether the body is `...`."""
    shipped: Mapping[str, Binary] = field(default_factory=dict)
    """Binaries that came with the kernel in a module file, under their keys."""
    revision: Revision = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "revision", Revision(self.function))

    def current(self) -> Source:
        """The newest source: this one, unless the function was edited or the kernel redefined, as by autoreload."""
        source = self
        while source.revision.successor or source.revision.is_edited():
            revision = source.revision
            source = revision.successor = revision.successor or capture(source.function, earlier=source)
        return source


def capture(function: object, earlier: Source | None = None) -> Source:
    """Capture a kernel's function. `earlier` lends its annotations, whose names may have gone out of scope since."""
    if isinstance(function, staticmethod):
        function = function.__func__
    if not isinstance(function, FunctionType):
        raise CompileError.also(TypeError)(
            f"a kernel is made from a Python function, not from an object of type {type(function).__name__}",
            code="not-a-function",
            hint="put @ab.kernel directly above a `def`, and give it options by keyword",
        )
    declaring = _declaring(function)
    with limits.bounded_recursion():
        outermost, definition = definition_of(function), definition_of(declaring)
    if definition.filename != declaring.__code__.co_filename:
        # It would miss later edits to the globals. Faced with this error, autoreload reloads the whole module.
        raise CompileError(
            f"`{declaring.__name__}` was added by %autoreload, which gave it a copy of its module's globals",
            code="no-source",
            hint="reload the module with importlib.reload",
        )
    texts.remember_helpers(function)
    location = definition.locate(definition.node)
    signature = inspect.signature(declaring, follow_wrapped=False)
    if definition.node.args.kwarg:
        raise CompileError(
            "a kernel cannot take `**` parameters",
            code="unsupported-syntax",
            location=definition.locate(definition.node.args.kwarg),
            hint="name each parameter, or pass a NamedTuple",
        )
    annotations = {}
    for name, parameter in signature.parameters.items():
        before = earlier and earlier.signature.parameters.get(name)
        if earlier and before and before.annotation is parameter.annotation:
            annotations[name] = earlier.annotations[name]
        else:
            annotations[name] = _interpret(_evaluate(parameter.annotation, declaring, location))
    return Source(function, outermost, function.__name__, location, signature, annotations, _is_stub(definition))


def define(text: str, namespace: Mapping[str, object]) -> object:
    """Run the text in a copy of the namespace, and return what its last function is bound to."""
    if not isinstance(text, str):
        raise CompileError.also(TypeError)(f"source text must be a str, not {type(text).__name__}", code="bad-source")
    lines = texts.split(textwrap.dedent("".join(texts.split(text.removeprefix("\ufeff")))))
    text = "".join(lines)
    filename = f"<kernel source {zlib.crc32(text.encode(errors='replace')):08x}>"
    texts.register(filename, lines)
    scope = {**namespace, "__name__": "__kernel_source__"}
    try:
        with limits.bounded_recursion():
            tree = ast.parse(text, filename)
            exec(compile(tree, filename, "exec", dont_inherit=True), scope)
    except Error:
        raise
    except Exception as error:
        raise _source_error(error, filename) from error
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    if not names or names[-1] not in scope:
        raise CompileError("the text defines no function", code="bad-source", hint="write the kernel as a `def`")
    return scope[names[-1]]


def _source_error(error: Exception, filename: str) -> CompileError:
    if isinstance(error, SyntaxError):
        location = Location(filename, error.lineno or 1, max((error.offset or 1) - 1, 0))
        return CompileError(f"the text is not valid Python: {error.msg}", code="bad-source", location=location)
    place, entry = None, error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_code.co_filename == filename:
            place = Location(filename, entry.tb_lineno)
        entry = entry.tb_next
    return CompileError(f"running the text raised {type(error).__name__}: {error}", code="bad-source", location=place)


def _declaring(function: FunctionType) -> FunctionType:
    """The function whose parameters the kernel has: a decorator's `wrapper(*args, **kwargs)` stands for another."""

    def has_own_parameters(wrapper: Any) -> bool:
        return not (wrapper.__code__.co_flags & inspect.CO_VARARGS and isinstance(wrapper.__wrapped__, FunctionType))

    return typing.cast("FunctionType", inspect.unwrap(function, stop=has_own_parameters))


def _is_stub(definition: Definition) -> bool:
    constants = [
        node.value.value
        for node in definition.body
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ]
    return len(constants) == len(definition.body) and constants[-1] is Ellipsis


def _evaluate(annotation: object, function: FunctionType, location: Location) -> object:
    """An annotation's value, even if it was postponed, quoted, or both."""
    for _ in range(2):
        if isinstance(annotation, str):
            try:
                annotation = eval(annotation, function.__globals__, _defining_locals(function))
            except Exception as error:
                if isinstance(error, NameError) and error.name in function.__qualname__.split(".")[:-1]:
                    return None  # It is the class of which the kernel is a method, and which does not exist yet.
                raise CompileError(
                    f"the annotation `{annotation}` cannot be evaluated: {error}",
                    code="bad-annotation",
                    location=location,
                    hint="annotations of kernels are used at run time, so define or import their names before it",
                ) from None
    return annotation


def _defining_locals(function: FunctionType) -> dict[str, Any]:
    """The variables of the function or class in which this one was defined, if that is still running."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if any(constant is function.__code__ for constant in frame.f_code.co_consts):
            return dict(frame.f_locals)
        frame = frame.f_back
    return texts.closure_of(function)


def _interpret(annotation: Any) -> Annotation:
    if typing.get_origin(annotation) is typing.Annotated:
        inner, *marks = typing.get_args(annotation)
        if any(mark is Marker.CONST for mark in marks):
            return Annotation("const", None if isinstance(inner, typing.TypeVar) else inner)
        if any(mark is Marker.IN for mark in marks):
            return Annotation("in", _element(inner))
        return _interpret(inner)
    if _is_scalar_class(annotation):
        return Annotation("scalar", annotation)
    if hasattr(typing.get_origin(annotation) or annotation, "__dlpack__"):
        return Annotation("array", _element(annotation))
    return Annotation("any")


def _is_scalar_class(value: object) -> bool:
    if not isinstance(value, type):
        return False
    return value in (bool, int, float, complex) or value in np.sctypeDict.values()


def _element(annotation: object) -> type | None:
    """The class in the last brackets of `Array[float32]` or `ndarray[..., dtype[float32]]`."""
    while arguments := typing.get_args(annotation):
        annotation = arguments[-1]
    return typing.cast("type", annotation) if _is_scalar_class(annotation) else None
