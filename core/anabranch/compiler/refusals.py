"""What to say about Python that is outside the language."""

from __future__ import annotations

import ast
import builtins
import sys
from types import FunctionType

from anabranch.compiler.context import Context
from anabranch.compiler.things import Thing, View, describe
from anabranch.errors import CompileError

_LOOP = "write a `for` loop over a range"
_HELPER = "define the function outside the kernel, and call it"
_FAULT = "use `assert condition, message`, which raises ab.KernelError on the host"
_RESULTS = "a kernel cannot change Python's variables: store results in an array argument"

_SYNTAX: dict[str, tuple[str, str]] = {
    name: advice
    for names, advice in {
        "List": ("a list", "use a tuple, or ab.private(shape, dtype) for elements that change"),
        "Dict": ("a dict", "use a NamedTuple, or a tuple indexed by an integer"),
        "Set": ("a set", "use a tuple"),
        "ListComp SetComp DictComp GeneratorExp": ("a comprehension", _LOOP),
        "Lambda": ("a lambda", _HELPER),
        "FunctionDef AsyncFunctionDef": ("a nested function", _HELPER),
        "ClassDef TypeAlias": ("a type definition", "define it outside the kernel"),
        "NamedExpr": ("`:=`", "assign in a statement of its own"),
        "JoinedStr TemplateStr": ("an f-string", "f-strings work only in `print` and as the message of `assert`"),
        "Starred": ("`*` here", "unpack into a tuple or a call"),
        "Import ImportFrom": ("`import`", "import at the top of the file"),
        "Global Nonlocal": ("`global` or `nonlocal`", _RESULTS),
        "Try TryStar": ("`try`", "test for the bad case with `if`; float errors give inf or NaN"),
        "Raise": ("`raise`", _FAULT),
        "With": ("`with`", "enter it around the launch instead"),
        "Delete": ("`del`", "remove it: variables cost nothing once they are no longer used"),
        "Match": ("`match`", "use `if` and `elif`"),
        "MatMult": ("`@`", f"{_LOOP} that sums the products"),
    }.items()
    for name in names.split()
}

_CALLS: dict[object, str] = {
    getattr(builtins, name): advice
    for names, advice in {
        "sum any all map filter sorted": _LOOP,
        "enumerate zip iter next": "loop over `range(len(a))`, and index",
        "reversed": "loop over `range(n - 1, -1, -1)`",
        "range": "a range can only follow `for ... in` directly, and takes no keywords",
        "list dict set tuple": "write a tuple in brackets, or use ab.private(shape, dtype)",
        "isinstance type": "test `x.dtype`, which is known while compiling",
        "complex": "keep the real and imaginary parts in a tuple",
    }.items()
    for name in names.split()
}


def syntax(cx: Context, node: ast.AST) -> CompileError:
    name = type(node).__name__
    what, hint = _SYNTAX.get(name, (f"this syntax ({name})", "use assignments, `if`, loops and calls"))
    return cx.error(code="unsupported-syntax", message=f"{what} cannot be used in a kernel", hint=hint)


def has_advice(callee: object) -> bool:
    return any(callee is function for function in _CALLS)


def is_host_only(function: FunctionType) -> bool:
    """Whether a function is the host's side of this library, of NumPy or of Python, and so not worth looking into."""
    package, _, rest = str(function.__globals__.get("__name__")).partition(".")
    if package == "anabranch":
        layer = rest.partition(".")[0]
        if layer == "algorithms":  # its public functions launch kernels, and the rest are those kernels' helpers
            return getattr(sys.modules.get("anabranch.algorithms"), function.__name__, None) is function
        return layer in ("kernels", "modules", "runtime")
    return package == "numpy" or (package in ("random", "time", "logging", "warnings") and not rest)


def call(cx: Context, callee: Thing) -> CompileError:
    if not callable(callee):
        return cx.error(code="unsupported-call", message=f"{describe(callee)} cannot be called")
    hint = next((advice for function, advice in _CALLS.items() if function is callee), None)
    if hint is None and isinstance(callee, type):
        hint = "group values in a NamedTuple"
    if hint is None and str(getattr(callee, "__module__", "")).startswith(("numpy", "anabranch")):
        hint = "a kernel works on one element at a time: loop over a range, and use ab.private for scratch arrays"
    return cx.error(
        code="unsupported-call",
        message=f"{describe(callee)} cannot be called in a kernel",
        hint=hint or "write it as a plain Python function on numbers, or compute it before the launch",
    )


def subscript(cx: Context, container: Thing) -> CompileError:
    hint = None
    if isinstance(container, list | dict):
        hint = "make it a tuple or a NumPy array, which a kernel can use as a constant table"
    elif hasattr(container, "__dlpack__"):
        hint = "pass it to the kernel as an argument"
    elif callable(container):
        hint = "a kernel cannot launch another: put the shared code in a plain function, and call that"
    return cx.error(code="bad-subscript", message=f"{describe(container)} cannot be indexed in a kernel", hint=hint)


def iteration(cx: Context, thing: Thing) -> CompileError:
    return cx.error(
        code="bad-operand",
        message=f"{describe(thing)} cannot be looped over or unpacked",
        hint="loop over `range(len(a))`, and index" if isinstance(thing, View) else "use a range or a tuple",
    )
