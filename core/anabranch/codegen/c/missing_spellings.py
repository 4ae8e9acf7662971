"""The errors for a table, an entry or a hook that a kernel needs and its dialect lacks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.codegen.c.dialect import CDialect
from anabranch.errors import CompileError, Error
from anabranch.ir import Opcode, Space, Type

_WITHOUT_DEFAULT = ("types", "spaces", "atomics", "barrier")


@contextmanager
def reporting_missing_spellings(dialect: CDialect) -> Iterator[None]:
    """Turn a failed look-up in a `with` block, the printer's or the dialect's own, into an error that names it."""
    try:
        yield
    except KeyError as error:
        key = error.args[0] if error.args else None
        table = _table_of(key)
        if table is None or key in getattr(dialect, table, ()):
            raise
        raise _incomplete_dialect(dialect, KeyError, f"{table} has no entry for {_spelled(key)}") from error
    except AttributeError as error:
        if error.obj is not dialect or error.name not in _WITHOUT_DEFAULT:
            raise
        raise _incomplete_dialect(dialect, AttributeError, f"{error.name} is not defined") from error
    except NotImplementedError as error:
        if error.args != ("collective",):
            raise
        raise _incomplete_dialect(dialect, NotImplementedError, "collective is not defined") from error


def _table_of(key: object) -> str | None:
    """Return the name of the dialect's table that has keys of this kind."""
    match key:
        case Type():
            return "types"
        case Space():
            return "spaces"
        case Opcode() | (Opcode(), Type()):
            return "operations"
        case (str(), Type()):
            return "atomics"
    return None


def _spelled(key: object) -> str:
    if isinstance(key, tuple):
        return f"({', '.join(map(_spelled, key))})"
    return f"{type(key).__name__}.{key.name}" if isinstance(key, Opcode | Space | Type) else repr(key)


def _incomplete_dialect(dialect: CDialect, builtin: type[Exception], problem: str) -> Error:
    backend = dialect.target.backend
    return CompileError.also(builtin)(
        f"the backend {backend!r} cannot print this kernel: {type(dialect).__name__}.{problem}",
        code="incomplete-dialect",
        hint="this is the backend's fault: it must add that, or drop the capability or operation that needs it",
    )
