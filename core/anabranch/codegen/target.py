"""What code is generated for."""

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


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most items in a group, bytes of shared memory in a group, and bytes in one allocation."""

    group_size: int
    shared_bytes: int
    allocation_bytes: int


@dataclass(frozen=True, kw_only=True)
class Target:
    """All about a device that affects compiled code. Apart from `limits.allocation_bytes`, it goes into cache keys."""

    backend: str
    arch: str
    toolchain: str
    """The versions of the backend's own code generator and of the compiler under it."""
    capabilities: frozenset[str]
    limits: Limits
    features: tuple[str, ...] = ()
    """Whatever else the backend's compiler needs to know. The core does not read it."""
    operations: frozenset[str] = frozenset()
    """What the backend implements beyond the basic IR: opcodes, "check" and "collective". The rest is lowered."""
    debug: bool = False
    """Asks for IR that is not optimised, names its accesses, and may print and stop at breakpoints."""
    ir_version: int = 1
    """The `ir.VERSION` that the backend was written for. Later operations are lowered even if it lists them."""
