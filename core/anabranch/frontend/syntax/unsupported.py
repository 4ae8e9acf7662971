"""The errors and advice for syntax that is outside the kernel language."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.library.unsupported_calls import USE_A_LOOP
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.values.array_values import SymbolicArray, views_in
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.tuple_values import SymbolicTuple

_HELPER = "define the function outside the kernel, and call it"
_RESULTS = "a kernel cannot change Python's variables: store results in an array argument"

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
        "Dict": ("a dict", "use a NamedTuple, or a tuple indexed by an integer"),
        "Set": ("a set", "use a tuple"),
        "ListComp SetComp DictComp GeneratorExp": ("a comprehension", USE_A_LOOP),
        "ClassDef TypeAlias": ("a type definition", "define it outside the kernel"),
        "JoinedStr TemplateStr": ("an f-string", "f-strings work only in `print`, `assert` and `raise`"),
        "Starred": ("`*` here", "unpack into a tuple or a call"),
        "Global Nonlocal": ("`global` or `nonlocal`", _RESULTS),
        "Try TryStar": ("`try`", "test for the bad case with `if`; float errors give inf or NaN"),
        "With": ("`with`", "enter it around the launch instead"),
        "Delete": ("`del`", "remove it: variables cost nothing once they are no longer used"),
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
    hint = (
        "only variables and the elements of array arguments, ab.shared and ab.private can be assigned; "
        "a NamedTuple has `_replace`"
    )
    if isinstance(container, SymbolicTuple) and any(view.ndim == 0 for view in views_in([container])):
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
    if atomic is None or is_private or array.element.bits < 32:
        return message
    value = ast.unparse(ast.UnaryOp(ast.USub(), node.value) if isinstance(node.op, ast.Sub) else node.value)
    return f"{message}. If several items change it, write `ab.atomic_{atomic}({name}, (), {value})`"


def unpacking(cx: Translator, value: Symbolic, items: Sequence[Symbolic] | None, count: int) -> CompileError:
    """The error for an assignment of a value, whose `items` are the wrong number or unknown, to `count` variables."""
    hint = None
    if items is None:
        hint = (
            "index each element" if isinstance(value, SymbolicArray) else "ab.index() has one part for each grid axis"
        )
    elif items is not value.parts:
        value = SymbolicTuple(items)
    message = f"{value.describe()} cannot be unpacked into {count} variables"
    return cx.error(code="bad-operand", message=message, hint=hint)
