"""Makes a `Target` of an adapter's features and limits, and reads the backend's own entries back from it."""

from __future__ import annotations

from collections.abc import Mapping, Set

from anabranch.spi import Limits, Target, codegen

PORTABLE = "portable"
BUFFERS_LIMIT = "max-storage-buffers-per-shader-stage"
PORTABLE_LIMITS = {
    "max-buffer-size": 256 << 20,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-storage-size": 16 << 10,
    "max-storage-buffer-binding-size": 128 << 20,
    BUFFERS_LIMIT: 8,
}
"""The limits that the WebGPU specification promises of every adapter."""
NEEDED_FEATURES = {
    "int64": {"shader-int64"},
    "float64": {"shader-int64", "shader-f64"},
    "atomics64": {"shader-int64", "shader-int64-atomic-all-ops"},
}
"""The capabilities that rest on wgpu's extensions of WGSL."""

_LLVMPIPE = "llvmpipe"
_BUFFERS = "buffers="
_SHARED_PADDING = 256
"""Each shared array is rounded up to 16 bytes."""
_LARGEST_ALLOCATION = 1 << 31
"""Elements are indexed in 32 bits, and may be bytes."""


def make_target(arch: str, features: Set[str], limits: Mapping[str, int], *, is_llvmpipe: bool = False) -> Target:
    """The target of an adapter with these features and limits.

    WGSL lets a device flush subnormal numbers and ignore NaN, so none has `ieee-specials` or `strict-math`.
    """
    group_size = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
    reserved = codegen.shared_bytes_reserved(group_size) + _SHARED_PADDING
    largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], _LARGEST_ALLOCATION)
    optional = {capability for capability, needed in NEEDED_FEATURES.items() if needed <= features}
    return Target(
        backend="webgpu",
        arch=arch,
        toolchain="WGSL",  # A binary is text, which the driver compiles when it is loaded.
        capabilities=frozenset({"small-ints", "timing", *optional}),
        limits=Limits(
            group_size=group_size,
            shared_bytes=limits["max-compute-workgroup-storage-size"] - reserved,
            allocation_bytes=largest - largest % 256,
        ),
        features=(f"{_BUFFERS}{limits[BUFFERS_LIMIT]}", *[_LLVMPIPE] * is_llvmpipe),
        # llvmpipe runs both sides of every branch, so a second body without checks would only double its work.
        operations=frozenset(["check"] * is_llvmpipe),
    )


def portable_target(*, is_llvmpipe: bool = False) -> Target:
    """The target that every adapter can run."""
    return make_target(PORTABLE, frozenset(), PORTABLE_LIMITS, is_llvmpipe=is_llvmpipe)


def is_llvmpipe(target: Target) -> bool:
    """Whether the target is Mesa's software adapter, which silently cuts long loops short, and compiles slowly."""
    return _LLVMPIPE in target.features


def most_buffers(target: Target) -> int:
    """The number of storage buffers that a kernel may bind."""
    return next(int(text.removeprefix(_BUFFERS)) for text in target.features if text.startswith(_BUFFERS))
