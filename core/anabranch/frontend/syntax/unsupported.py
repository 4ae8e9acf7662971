"""The errors and advice for syntax that is outside the kernel language."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Sequence

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.library.unsupported_calls import NO_DICT, NO_SET, NO_TEXT
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.values.containers.record_values import ObjectValue, Record
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.ndarrays.array_values import views_in
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue
from anabranch.frontend.values.symbolic import Symbolic, Translator

_RESULTS = "a kernel cannot change Python's variables, so store results in an array argument"

_ATOMIC_UPDATES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "add",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}

_SYNTAX: dict[str, tuple[str, str]] = {
    name: advice
    for names, advice in {
        "Dict DictComp": ("a dict", NO_DICT),
        "Set SetComp": ("a set", NO_SET),
        "ClassDef TypeAlias": ("a type definition", "define it outside the kernel"),
        "AsyncFunctionDef": ("`async`", "write a plain `def`"),
        "JoinedStr TemplateStr": ("an f-string here", NO_TEXT),
        "Starred": ("`*` here", "unpack into a tuple, a list or a call"),
        "Global": ("`global`", f"reading a global needs no declaration; {_RESULTS}"),
        "Nonlocal": ("`nonlocal` for a variable from outside", _RESULTS),
        "Try TryStar": ("`try`", "test for the bad case with `if`; float errors give inf or NaN"),
        "With": ("`with`", "enter it around the launch instead; float errors are silent without np.errstate"),
        "Delete": ("`del` of anything but a variable", "take an item out of a list with `pop`"),
    }.items()
    for name in names.split()
}


def syntax(cx: Translator, node: ast.AST) -> CompileError:
    """The error for a statement or an expression that has no handler."""
    name = type(node).__name__
    what, hint = _SYNTAX.get(name, (f"this syntax ({name})", "use assignments, `if`, loops and calls"))
    return cx.error(code="unsupported-syntax", message=f"{what} cannot be used in a kernel", hint=hint)


def assignment(cx: Translator, target: ast.expr, container: Symbolic) -> CompileError:
    """The error for an assignment to an item or an attribute of a value that cannot change."""
    if container.host is not MISSING:
        hint = _RESULTS
    elif isinstance(target, ast.Subscript):
        hint = "make it a list or an array, whose items can be assigned"
    elif isinstance(container, ObjectValue):
        hint = f"keep it in an array, and store into that, as in `{ast.unparse(target)}[0] = x`"
    elif dataclasses.is_dataclass(container.python_class):
        hint = "make a changed copy, as in `p = dataclasses.replace(p, x=1)`"
    elif hasattr(container.python_class, "_fields"):
        hint = "make a changed copy, as in `p = p._replace(x=1)`"
    else:
        hint = "only variables, and the items of lists and arrays, can be assigned"
    if isinstance(container, SymbolicTuple | Record) and any(view.ndim == 0 for view in views_in([container])):
        hint += f"; if this is a 0-d array, its element is `{ast.unparse(target)}[()]`"
    return cx.error(code="bad-assignment", message=f"a kernel cannot change {container.describe()}", hint=hint)


def lost_update(node: ast.AugAssign, array: StridedView) -> str:
    """The warning for `t += dt` on a 0-d array, which NumPy would change in place."""
    name, written = ast.unparse(node.target), ast.unparse(node)
    local = ast.unparse(ast.BinOp(node.target, node.op, node.value))
    message = (
        f"`{written}` changes only the variable, and not the 0-d array `{array.name}`. "
        f"Write `{name}[()]{written.removeprefix(name)}` to change the array, or `{name} = {local}` to leave it alone"
    )
    atomic = _ATOMIC_UPDATES.get(type(node.op))
    is_private = any(base.memory.space is ir.Space.PRIVATE for base in array.bases)
    if atomic is None or is_private or array.dtype.itemsize < 4:
        return message
    value = ast.unparse(ast.UnaryOp(ast.USub(), node.value) if isinstance(node.op, ast.Sub) else node.value)
    return f"{message}. If several items change it, write `ab.atomic_{atomic}({name}, (), {value})`"


def unpacking(cx: Translator, value: Symbolic, items: Sequence[Symbolic] | None, count: int) -> CompileError:
    """The error for an assignment of a value, whose `items` are the wrong number or unknown, to `count` variables."""
    hint = None
    if items is None and value.is_number:
        hint = "ab.index() has one part for each axis of the grid, and is a number if there is one"
    elif isinstance(value, ArrayValue):
        hint = f"slice it, as in `a[:{count}]`" if value.ndim else None
    elif items is not None and value.python_class is not list and items is not value.parts:
        value = SymbolicTuple(items)
    message = f"{value.describe()} cannot be unpacked into {count} variables"
    return cx.error(code="bad-operand", message=message, hint=hint)
