"""The errors and advice for calls of functions that are outside the kernel language."""

from __future__ import annotations

import builtins
import sys
from types import FunctionType, SimpleNamespace

from anabranch.errors import CompileError
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.model.emitter import Emitter

USE_A_LOOP = "write a `for` loop over a range"

# Keyed by identity, because a callee need not be hashable.
_CALLS = {
    id(getattr(builtins, name)): advice
    for names, advice in {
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
    ("numpy", "nditer"): f"{_NESTED}, with `range(a.shape[k])` for each axis, and index",
    ("itertools", "count"): "count in a variable, in a `while True` loop",
    ("collections", "deque"): "keep the items in ab.private(shape, dtype), and its ends in two variables",
    ("numpy.random", ""): _RANDOM,
    ("random", ""): _RANDOM,
}


def advice(callee: object) -> str | None:
    """The hint for a callee that is known to be outside the language."""
    if found := _CALLS.get(id(callee)):
        return found
    module = _module_of(callee)
    home = "numpy.random" if module.startswith("numpy.random") else module.partition(".")[0]
    return _FOREIGN_CALLS.get((home, str(getattr(callee, "__name__", "")))) or _FOREIGN_CALLS.get((home, ""))


def _module_of(callee: object) -> str:
    """The module that defines a callee. A built-in method has no `__module__`, and `functools.wraps` copies it."""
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


def refusal(cx: Emitter, callee: object) -> CompileError:
    """The error for a call of this object."""
    if not callable(callee):
        return cx.error(code="unsupported-call", message=f"{describe_object(callee)} cannot be called")
    hint = advice(callee) or (_instead_of_class(callee) if isinstance(callee, type) else None)
    if hint is None and _module_of(callee).startswith(("numpy", "anabranch")):
        hint = "a kernel works on one element at a time: loop over a range, and use ab.private for scratch arrays"
    return cx.error(
        code="unsupported-call",
        message=f"{describe_object(callee)} cannot be called in a kernel",
        hint=hint or "write it as a plain Python function on numbers, or compute it before the launch",
    )


def _instead_of_class(cls: type) -> str | None:
    if hasattr(cls, "__dataclass_fields__"):
        return "declare it with @dataclass(frozen=True)"
    if issubclass(cls, int | float) or hasattr(cls, "__float__"):
        return None
    is_foreign = cls.__module__.partition(".")[0] in (*sys.stdlib_module_names, "numpy", "anabranch")
    holds_values = issubclass(cls, tuple) or not hasattr(cls, "__iter__")
    return "group values in a NamedTuple" if cls is SimpleNamespace or (holds_values and not is_foreign) else None
