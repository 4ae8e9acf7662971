"""The description of a device for which code is generated."""

from __future__ import annotations

from dataclasses import dataclass

CAPABILITIES = frozenset(
    {
        "atomics64",
        "dlpack",
        "float64",
        "graphs",
        "ieee-specials",
        "int64",
        "interprocess",
        "native-source",
        "small-ints",
        "strict-math",
        "timing",
    }
)
"""The names of the optional abilities that a `Target` may have.

| Capability | What the backend takes on | Without it |
|---|---|---|
| `int64` | Values and elements of `I64` and `U64`, and wide launches | Python ints, indices and the grid are `I32` |
| `float64` | Values and elements of `F64`. Lowered maths functions also need `int64` | Python floats are `F32` |
| `small-ints` | Elements of `BOOL` and of 8 and 16 bits | Only private memory may hold `BOOL` |
| `atomics64` | Atomics on 64-bit elements | They are refused |
| `ieee-specials` | Infinities, NaNs, signed zeros, subnormals; functions within 16 ULP | Those are unspecified |
| `strict-math` | Under `math="strict"`, `+ - * /` and `sqrt` are correctly rounded | No such promise |

With `small-ints`, a store must leave its neighbours alone. For each of `timing`, `graphs`, `dlpack`, `interprocess` and
`native-source`, the backend implements the extension that names it. Without one the feature is refused, but the core
replays flows itself.
"""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The largest sizes that a device takes. The core refuses what exceeds them."""

    group_size: int
    """The most items in a group."""
    shared_bytes: int
    """The most bytes of shared memory that a kernel may ask for in a group."""
    allocation_bytes: int
    """The most bytes in one allocation."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """All about a device that affects compiled code.

    Cache keys hold it, apart from `limits.allocation_bytes`, with the kernel's text, and the sizes and times of the
    backend's own files.
    """

    backend: str
    """The backend's name."""
    arch: str
    """The backend's name for the kind of device."""
    toolchain: str
    """The version of whatever turns the generated text into `Binary.code`."""
    capabilities: frozenset[str]
    """The device's optional abilities: a frozen subset of `CAPABILITIES`."""
    limits: Limits
    """The largest sizes that the device takes."""
    features: tuple[str, ...] = ()
    """Strings for the backend's own use. The core does not read them."""
    operations: frozenset[str] = frozenset()
    """The parts of the IR that the backend implements beyond `ir.BASIC`: opcodes, "check" and "collective".

    The rest is lowered.
    """
    debug: bool = False
    """Whether the IR is left unoptimised, names its accesses, and may print and stop at breakpoints."""
    ir_version: int = 1
    """The `ir.VERSION` that the backend was written for, as a literal. Later operations are lowered even if listed."""
    lockstep: bool = False
    """Whether items run in lockstep, as on a GPU, so that a loop is faster without branches. It changes no result."""
