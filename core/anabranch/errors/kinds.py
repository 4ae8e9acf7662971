"""The exceptions that the library raises."""

from __future__ import annotations

import copyreg
import functools
import itertools
import types
from collections.abc import Iterable
from typing import Any, Self, cast

from anabranch.errors.location import Location, user_location

_HARMFUL = (range(0x09), range(0x0B, 0x20), range(0x7F, 0xA0), range(0x202A, 0x202F), range(0x2066, 0x206A))
"""The control characters but for tab and newline, and the characters that reorder text."""
_REPLACEMENTS = dict.fromkeys(itertools.chain(*_HARMFUL, range(0xD800, 0xE000)), "\ufffd")


def printable(text: str) -> str:
    """Return the text with nothing that a terminal acts on. Its length is kept, so that underlines stay in place."""
    return text.translate(_REPLACEMENTS)


class Error(Exception):
    """The base of every error that the library raises. It prints its message, the user's line, a note and a hint.

    `code` names the kind of error in one word. `location` defaults to the user's innermost frame. `related` holds
    further places, each with a caption.
    """

    __module__ = "anabranch"
    code: str = "error"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        location: Location | None = None,
        note: str | None = None,
        hint: str | None = None,
        related: Iterable[tuple[str, Location | None]] = (),
    ) -> None:
        if not isinstance(self, UnicodeError):  # Its subclasses want more than a message. `__new__` has set `args`.
            super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.location = location or user_location()
        self.note = note
        self.hint = hint
        self.related = [(caption, place) for caption, place in related if place is not None]

    def __init_subclass__(cls) -> None:
        """Give the library's own errors their public module, which tracebacks and pickles name."""
        if cls.__module__ == __name__:
            cls.__module__ = Error.__module__

    @classmethod
    def also(cls, builtin: type[Exception]) -> type[Self]:
        """Return this class with one more base: the builtin that a user would catch, such as `IndexError`."""
        return cls if issubclass(cls, builtin) else cast("type[Self]", _variant(cls, builtin))

    def __str__(self) -> str:
        lines = [f"{self.message} [{self.code}]"]
        if self.location is not None:
            lines.append(self.location.render())
        for caption, place in self.related:
            lines += [f"{caption}:", place.render()]
        if self.note:
            lines.append(f"note: {self.note}")
        if self.hint:
            lines.append(f"help: {self.hint}")
        return printable("\n".join(lines))

    def add_note(self, note: str) -> None:
        super().add_note(printable(note) if isinstance(note, str) else note)

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        bases = kind.__bases__ if _is_variant(kind) else (kind, Exception)
        return _restore, (*bases, self.args), self.__dict__


def builtin_of(error: Exception) -> type[Exception]:
    """Return the nearest builtin class of another library's error, for `Error.also`."""
    return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


_variants: dict[tuple[type[Error], type[Exception]], type[Error]] = {}


def _variant(kind: type[Error], builtin: type[Exception]) -> type[Error]:
    """Return the one class that has these two bases, and the name of the first."""
    bases = (kind, builtin)
    if bases not in _variants:
        metaclass = _picklable(types.prepare_class(kind.__name__, bases)[0])
        members: dict[str, object] = {"__module__": kind.__module__}
        if issubclass(builtin, SyntaxError):  # A traceback shows its `msg`, and not its `str`.
            members["msg"] = property(str)
        _variants.setdefault(bases, metaclass(kind.__name__, bases, members))
    return _variants[bases]


@functools.cache
def _picklable(metaclass: type) -> type:
    """Return a metaclass by which variants can be pickled. By name, pickle would find a variant's first base."""
    made = type("Variant", (metaclass,), {"__module__": __name__})
    copyreg.pickle(made, _reduce_class)
    return made


def _reduce_class(kind: Any) -> Any:
    return (_variant, kind.__bases__) if _is_variant(kind) else kind.__qualname__


def _is_variant(kind: Any) -> bool:
    return _variants.get(kind.__bases__) is kind


def _restore(kind: type[Error], builtin: type[Exception], args: tuple[Any, ...]) -> Error:
    """Make an error again from a pickle. Pickles name this function and `_variant`, so both must stay here."""
    variant = kind.also(builtin)
    layout: Any = variant
    while layout.__module__ != "builtins":  # Python lets only the builtin whose layout a class has make one.
        layout = layout.__base__
    error: Error = layout.__new__(variant)
    error.args = args
    return error


class BackendUnavailableError(Error, RuntimeError):
    """A backend or device that was asked for cannot be used on this machine."""

    code = "backend-unavailable"


class UnsupportedError(Error, NotImplementedError):
    """The request needs a capability, a dtype or a limit that the device lacks."""

    code = "unsupported"


class CompileError(Error):
    """A kernel is outside the language, or a backend could not build it."""

    code = "compile"


class LaunchError(Error, TypeError, ValueError):
    """The grid or the arguments of a launch are wrong. Nothing ran."""

    code = "launch"


class KernelError(Error, RuntimeError):
    """An item faulted while a kernel ran. `item` is its `ab.index()`, and `values` are the operands at fault."""

    code = "fault"

    def __init__(
        self, message: str, *, item: int | tuple[int, ...] | None = None, values: tuple[Any, ...] = (), **details: Any
    ) -> None:
        super().__init__(message, **details)
        self.item = item
        self.values = values


class ContextError(Error, RuntimeError):
    """Objects of different contexts were mixed, or their context is closed."""

    code = "context"


class ScopeError(Error, RuntimeError):
    """An array was used after its release, or a scope was misused."""

    code = "scope"


class FlowError(Error, RuntimeError):
    """An operation that a flow cannot record was made inside one, or a flow was misused."""

    code = "flow"


class NestedFlowError(FlowError):
    """A flow was opened inside another."""

    code = "nested-flow"


class OutsideFlowError(FlowError):
    """An operation that needs a flow was made outside one."""

    code = "outside-flow"


class ModuleError(Error, LookupError):
    """A name is missing from a module, or a module file cannot be written or read."""

    code = "module"


class OutOfMemoryError(Error, MemoryError):
    """The device is out of memory, or the context has reached its memory limit. The context stays usable."""

    code = "out-of-memory"


class DeviceLostError(Error, RuntimeError):
    """The device, or a process that shared its work, is gone."""

    code = "device-lost"
