"""The errors and advice for calls of functions that are outside the kernel language."""

from __future__ import annotations

import sys
from types import FunctionType, SimpleNamespace

from anabranch.errors import CompileError
from anabranch.frontend.model.descriptions import describe_object
from anabranch.frontend.model.emitter import Emitter

NO_DICT = "use a NamedTuple or a frozen dataclass for names, and a list or a tuple for integer keys"
NO_SET = "use a tuple or a list, which `in` searches too"
NO_TEXT = "a kernel makes text only in `print`, `assert` and `raise`: write the values in an f-string there"

_RANDOM = (
    "use ab.random, which has no state: `ab.random.uniform(seed, i)` is in [0, 1), `ab.random.normal(seed, i)` is "
    "standard normal, and `ab.random.bits(seed, i) % n` is an integer below n; each draw needs counters of its own"
)
# By package and name, since these packages need not be installed. An empty name stands for all of one.
_ADVICE: dict[tuple[str, str], str] = {
    (package, name): hint
    for package, hints in {
        "builtins": {
            "dict": NO_DICT,
            "set frozenset": NO_SET,
            "str repr ascii format bin hex oct chr": NO_TEXT,
            "iter": "loop over it directly, or index it with a counter of your own",
            "slice": "write the slice in the brackets, as in `a[start:stop]`",
            "super": "name the base class, as in `Base.method(self)`",
        },
        "collections": {"deque": "keep the items in a list of fixed length, and its ends in two variables"},
        "functools": {"reduce": "write a loop, as in `for x in a: total = f(total, x)`"},
        "itertools": {
            "accumulate": "write `np.cumsum(a)`, or keep the total in a variable as you loop",
            "chain from_iterable": "write `(x for part in (a, b) for x in part)`",
            "count": "count in a variable, in a `while True` loop",
            "cycle": "index it with `a[k % len(a)]`",
            "islice": "slice the array, as in `a[start:stop]`, or leave the loop with `break`",
            "pairwise": "write `zip(a, a[1:])`",
            "repeat": "write `(x for _ in range(n))`",
            "starmap": "write `(f(*arguments) for arguments in a)`",
        },
        "math": {"fsum": "write `sum(np.float64(x) for x in a)`, which rounds at each step"},
        "numba": {
            "grid": "write `ab.index()`, whose last axis is the one that CUDA calls x",
            "gridsize": "write `ab.grid_size()`",
            "syncthreads": "write `ab.barrier()`, and give the kernel a `group=`",
        },
        "numpy": {
            "argsort": "write `sorted(range(len(a)), key=lambda k: a[k])`",
            "argwhere nonzero flatnonzero": "loop over `(k for k, x in enumerate(a) if x)`",
            "array_equal": "write `(a == b).all()`",
            "average": "write `np.dot(a, weights) / weights.sum()`",
            "diff": "write `a[..., 1:] - a[..., :-1]`",
            "median": "write `(sorted(a)[len(a) // 2] + sorted(a)[(len(a) - 1) // 2]) / 2`",
            "nditer": "write `for _, x in np.ndenumerate(a)`",
            "ptp": "write `a.max() - a.min()`",
            "roll": "write `np.array([a[(k - shift) % len(a)] for k in range(len(a))])`",
            "sort": "write `np.array(sorted(a))`, for one row at a time",
        },
        "numpy.random": {"": _RANDOM},
        "random": {"": _RANDOM},
    }.items()
    for names, hint in hints.items()
    for name in names.split(" ")
}

_BY_PACKAGE = {
    "itertools": "write it out as `for` loops",
    "numpy": "write it as a loop over the elements, or compute it before the launch",
}
"""The advice for what a package has besides the functions of the language."""


def advice(callee: object) -> str | None:
    """The hint for a callee that is known to be outside the language."""
    package = _package_of(callee)
    return _ADVICE.get((package, str(getattr(callee, "__name__", "")))) or _ADVICE.get((package, ""))


def _package_of(callee: object) -> str:
    module = _module_of(callee)
    return "numpy.random" if module.startswith("numpy.random") else module.partition(".")[0].removeprefix("_")


def _module_of(callee: object) -> str:
    """The module that defines a callee. A built-in method has no `__module__`, and `functools.wraps` copies it."""
    if isinstance(function := getattr(callee, "__func__", callee), FunctionType):
        return str(function.__globals__.get("__name__"))
    owner = getattr(callee, "__self__", None)
    return str(getattr(callee, "__module__", None) or (owner if isinstance(owner, type) else type(owner)).__module__)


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
    hint = hint or (_instead_of_host(callee) if _package_of(callee) == "anabranch" else None)
    hint = hint or _BY_PACKAGE.get(_package_of(callee))
    return cx.error(
        code="unsupported-call",
        message=f"{describe_object(callee)} cannot be called in a kernel",
        hint=hint or "write it as a plain Python function on numbers, or compute it before the launch",
    )


def _instead_of_host(callee: object) -> str:
    """The advice for one of this library's functions that only the host has."""
    name = getattr(callee, "__name__", "")
    if name in ("empty", "zeros", "ones", "full", "sum", "min", "max"):
        return f"write `np.{name}`, which works within one item; or call this outside the kernel"
    return "call it outside the kernel, and pass its result as an argument"


def _instead_of_class(cls: type) -> str | None:
    if hasattr(cls, "__dataclass_fields__"):
        return "declare it with @dataclass(frozen=True)"
    if issubclass(cls, int | float) or hasattr(cls, "__float__"):
        return None
    is_foreign = cls.__module__.partition(".")[0] in (*sys.stdlib_module_names, "numpy", "anabranch")
    holds_values = issubclass(cls, tuple) or not hasattr(cls, "__iter__")
    return "group values in a NamedTuple" if cls is SimpleNamespace or (holds_values and not is_foreign) else None
