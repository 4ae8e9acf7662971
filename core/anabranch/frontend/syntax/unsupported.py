"""What to say about Python that is outside the language."""

from __future__ import annotations

import ast
import builtins
import enum
import sys
from types import FunctionType, SimpleNamespace

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.values.symbolic import Thing, View, describe, views_in

_LOOP = "write a `for` loop over a range"
_HELPER = "define the function outside the kernel, and call it"
_FAULT = "use `assert condition, message`, which raises ab.KernelError on the host"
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
        "list dict set frozenset tuple": "write a tuple in brackets, or use ab.private(shape, dtype)",
        "isinstance type": "test `x.dtype`, which is known while compiling",
        "complex": "keep the real and imaginary parts in a tuple",
        "slice": "loop over a range of indices",
        "super": "name the base class, as in `Base.method(self)`",
    }.items()
    for name in names.split()
}

_NESTED = "write one `for` loop inside another"
_RANDOM = (
    "use ab.random, which has no state: `ab.random.uniform(seed, i)` is in [0, 1), `ab.random.normal(seed, i)` is "
    "standard normal, and `ab.random.bits(seed, i) % n` is an integer below n; each draw needs counters of its own"
)
# By module and name, since these modules need not be installed. An empty name stands for all the rest.
_FOREIGN_CALLS: dict[tuple[str, str], str] = {
    ("numba", "prange"): "write `range`; to run its passes in parallel, make them the kernel's items: `i = ab.index()`",
    ("numba", "pndindex"): f"{_NESTED}, with a `range` for each axis",
    ("numpy", "ndindex"): f"{_NESTED}, with a `range` for each axis",
    ("numpy", "ndenumerate"): f"{_NESTED}, with `range(a.shape[k])` for each axis, and index",
    ("numpy", "nditer"): f"{_NESTED}, with `range(a.shape[k])` for each axis, and index",
    ("itertools", "product"): f"{_NESTED}, one for each range or tuple",
    ("itertools", "count"): "count in a variable, in a `while True` loop",
    ("itertools", ""): "write it out as `for` loops over ranges or tuples",
    ("collections", "deque"): "keep the items in ab.private(shape, dtype), and its ends in two variables",
    ("numpy.random", ""): _RANDOM,
    ("random", ""): _RANDOM,
}


def syntax(cx: Context, node: ast.AST) -> CompileError:
    name = type(node).__name__
    what, hint = _SYNTAX.get(name, (f"this syntax ({name})", "use assignments, `if`, loops and calls"))
    return cx.error(code="unsupported-syntax", message=f"{what} cannot be used in a kernel", hint=hint)


def advice(callee: object) -> str | None:
    """What to write in place of a call that is known to be outside the language."""
    if found := next((hint for function, hint in _CALLS.items() if function is callee), None):
        return found
    module = _module_of(callee)
    home = "numpy.random" if module.startswith("numpy.random") else module.partition(".")[0]
    return _FOREIGN_CALLS.get((home, str(getattr(callee, "__name__", "")))) or _FOREIGN_CALLS.get((home, ""))


def _module_of(callee: object) -> str:
    """A built-in method has no module of its own, and `functools.wraps` copies that of another function."""
    if isinstance(function := getattr(callee, "__func__", callee), FunctionType):
        return str(function.__globals__.get("__name__"))
    return str(getattr(callee, "__module__", None) or type(getattr(callee, "__self__", None)).__module__)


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
    hint = advice(callee) or (_instead_of_class(callee) if isinstance(callee, type) else None)
    if hint is None and _module_of(callee).startswith(("numpy", "anabranch")):
        hint = "a kernel works on one element at a time: loop over a range, and use ab.private for scratch arrays"
    return cx.error(
        code="unsupported-call",
        message=f"{describe(callee)} cannot be called in a kernel",
        hint=hint or "write it as a plain Python function on numbers, or compute it before the launch",
    )


def _instead_of_class(kind: type) -> str | None:
    if issubclass(kind, enum.Enum):
        return "name its members instead; an integer can be compared with those of an IntEnum"
    if issubclass(kind, int | float) or hasattr(kind, "__float__"):
        return None
    is_foreign = kind.__module__.partition(".")[0] in (*sys.stdlib_module_names, "numpy", "anabranch")
    holds_values = issubclass(kind, tuple) or not hasattr(kind, "__iter__")
    return "group values in a NamedTuple" if kind is SimpleNamespace or (holds_values and not is_foreign) else None


def assignment(cx: Context, target: ast.expr, container: Thing) -> CompileError:
    hint = (
        "only variables and the elements of array arguments, ab.shared and ab.private can be assigned; "
        "a NamedTuple has `_replace`"
    )
    if isinstance(container, tuple) and any(view.ndim == 0 for view in views_in([container])):
        hint += f"; if this is a 0-d array, its element is `{ast.unparse(target)}[()]`"
    return cx.error(code="bad-assignment", message=f"a kernel cannot change {describe(container)}", hint=hint)


def lost_update(node: ast.AugAssign, array: View) -> str:
    """The warning for `t += dt` on a 0-d array, which NumPy would change in place."""
    name, written = ast.unparse(node.target), ast.unparse(node)
    local = ast.unparse(ast.BinOp(node.target, node.op, node.value))
    message = (
        f"`{written}` changes only the variable, and not the 0-d array `{array.name}`. "
        f"Write `{name}[()]{written.removeprefix(name)}` to change the array, or `{name} = {local}` to leave it alone"
    )
    atomic = _ATOMIC_UPDATES.get(type(node.op))
    is_private = any(origin.memory.space is ir.Space.PRIVATE for origin in array.origins)
    if atomic is None or is_private or array.element.bits < 32:
        return message
    value = ast.unparse(ast.UnaryOp(ast.USub(), node.value) if isinstance(node.op, ast.Sub) else node.value)
    return f"{message}. If several items change it, write `ab.atomic_{atomic}({name}, (), {value})`"


def subscript(cx: Context, container: Thing) -> CompileError:
    hint = None
    if isinstance(container, list | dict):
        hint = "make it a tuple or a NumPy array, which a kernel can use as a constant table"
    elif hasattr(container, "__dlpack__"):
        hint = "pass it to the kernel as an argument"
    elif callable(container):
        hint = "a kernel cannot launch another: put the shared code in a plain function, and call that"
    return cx.error(code="bad-subscript", message=f"{describe(container)} cannot be indexed in a kernel", hint=hint)


def iteration(cx: Context, thing: Thing, node: ast.expr) -> CompileError:
    has_items = isinstance(thing, View) and thing.ndim
    if not isinstance(node, ast.Starred):
        hint = "loop over `range(len(a))`, and index" if has_items else "use a range or a tuple"
        return cx.error(code="bad-operand", message=f"{describe(thing)} cannot be looped over", hint=hint)
    array = ast.unparse(node.value)
    hint = f"say how many items it has: unpack it first, as in `a, b, c = {array}`, and write `a, b, c` here"
    message = f"{describe(thing)} cannot be unpacked with `*`"
    return cx.error(code="bad-operand", message=message, hint=hint if has_items else "`*` takes a tuple")
