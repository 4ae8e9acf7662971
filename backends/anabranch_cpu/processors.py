"""Processor families and levels: what each can do, and what it is called."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from typing import NamedTuple

import anabranch as ab
from anabranch.spi import Target
from anabranch_cpu import llvm

_X86_V2 = ("cx16", "popcnt", "sse3", "sse4.1", "sse4.2", "ssse3")
_X86_V3 = (*_X86_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_X86_V4 = (*_X86_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")

# For each name: the family, LLVM's name for the processor, and the features that a host needs to run its code.
_LEVELS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "x86-64-v2": ("x86_64", "x86-64-v2", _X86_V2),
    "x86-64-v3": ("x86_64", "x86-64-v3", _X86_V3),
    "x86-64-v4": ("x86_64", "x86-64-v4", _X86_V4),
    "aarch64": ("aarch64", "generic", ()),
}
_ALIASES = {"avx2": "x86-64-v3", "avx512": "x86-64-v4", "arm64": "aarch64"}
_CHOICES = ", ".join(["native", *_LEVELS, *_ALIASES])


class Processor(NamedTuple):
    """A processor that code is generated for. The first three fields are LLVM's, and the rest follow from them."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    has_mask_registers: bool
    has_masked_memory: bool
    has_gather: bool

    @classmethod
    def of(cls, target: Target) -> Processor:
        """Returns the processor of a cpu target."""
        return _describe(*target.features)

    @classmethod
    def host(cls) -> Processor:
        """Returns this machine's processor, with all that it can do."""
        triple, cpu, features = llvm.host()
        return _describe(triple, cpu, _tuned(features))

    @classmethod
    def named(cls, name: str) -> Processor:
        """Returns the processor of the target `"cpu:<name>"`."""
        name = name.strip().lower()
        host = cls.host()
        if name in ("native", host.arch):
            return host
        if (level := _LEVELS.get(_ALIASES.get(name, name))) is None:
            raise ab.UnsupportedError(
                f"the cpu backend has no target {name!r}", code="unknown-cpu-target", hint=f"choose from {_CHOICES}"
            )
        family, cpu, required = level
        triple = host.triple if family == host.family else f"{family}-unknown-linux-gnu"
        return _describe(triple, cpu, _tuned(f"+{feature}" for feature in required))

    @classmethod
    def chosen(cls) -> Processor:
        """Returns the device's processor: the host, or the lesser level that `ANABRANCH_CPU_ARCH` names."""
        name = os.environ.get("ANABRANCH_CPU_ARCH", "").strip().lower().removeprefix("cpu:") or "native"
        try:
            processor = cls.named(name)
        except ab.UnsupportedError:
            raise _refusal(name, f"which is not one of {_CHOICES}") from None
        host = cls.host()
        if processor.family != host.family:
            raise _refusal(name, f"but this processor is {host.family}")
        if missing := _enabled(processor.features) - _enabled(host.features):
            raise _refusal(name, f"but this processor lacks {', '.join(sorted(missing))}")
        return processor

    @property
    def family(self) -> str:
        return _family(self.triple)

    @property
    def arch(self) -> str:
        """The processor's name in a target."""
        return self.family if self.cpu == "generic" else self.cpu

    @property
    def target_features(self) -> tuple[str, ...]:
        """The value of `Target.features`, from which `of` finds this processor again."""
        return self.triple, self.cpu, self.features

    @property
    def baseline(self) -> Processor:
        """The least processor of the family, for code that gains nothing from a better one."""
        return _describe(self.triple, "x86-64" if self.family == "x86_64" else "generic", "")

    @property
    def converts_int64(self) -> bool:
        """Whether it converts vectors between 64-bit integers and floats."""
        return self.has_mask_registers or self.family == "aarch64"

    @property
    def converts_halves(self) -> bool:
        """Whether it converts between float16 and float32. Otherwise LLVM would call a library."""
        return "f16c" in _enabled(self.features) or self.family == "aarch64"

    def compresses(self, lanes: int) -> bool:
        """Whether one instruction packs the chosen ones of so many int32. LLVM's own stand-in for it is faulty."""
        return self.has_mask_registers and "avx512vl" in _enabled(self.features) and 4 <= lanes <= 16

    def needs_short_lanes(self, lanes: int) -> bool:
        """Whether so many integers fit in a register only if they have fewer than 32 bits."""
        return lanes * 4 > self.vector_bytes

    def permutes(self, bits: int) -> bool:
        """Whether one instruction picks any elements of this size from two registers."""
        return self.has_mask_registers and ("avx512vbmi" if bits == 8 else "avx512bw") in _enabled(self.features)

    def masks_memory(self, bits: int) -> bool:
        """Whether it has masked loads and stores for elements of this size."""
        return self.has_mask_registers or (self.has_masked_memory and bits >= 32)

    @property
    def spin_hint(self) -> str:
        """An LLVM instruction that eases a busy-wait loop, where the family has one."""
        mnemonic = {"x86_64": "@llvm.x86.sse2.pause()", "aarch64": "@llvm.aarch64.hint(i32 1)"}.get(self.family)
        return f"call void {mnemonic}" if mnemonic else ""


@functools.cache
def _describe(triple: str, cpu: str, features: str) -> Processor:
    enabled = _enabled(features)
    arm = _family(triple) == "aarch64"
    avx2 = "avx2" in enabled
    avx512 = enabled.issuperset(_X86_V4)
    return Processor(
        triple,
        cpu,
        features,
        vector_bytes=64 if avx512 else 32 if avx2 else 16,
        vector_registers=32 if avx512 or arm else 16,
        has_fma=arm or "fma" in enabled,
        has_mask_registers=avx512,
        has_masked_memory=avx2,
        has_gather=avx2,
    )


def _tuned(flags: Iterable[str]) -> str:
    """Returns a feature string that overrules LLVM where it would halve 512-bit vectors, or take gathers apart."""
    features = sorted(flags)
    if "+avx2" in features:
        features.append("+fast-gather")
    if "+avx512f" in features:
        features.append("-prefer-256-bit")
    return ",".join(features)


@functools.cache
def _enabled(features: str) -> frozenset[str]:
    return frozenset(flag[1:] for flag in features.split(",") if flag.startswith("+"))


def _family(triple: str) -> str:
    family = triple.partition("-")[0]
    return _ALIASES.get(family, family)


def _refusal(name: str, reason: str) -> ab.Error:
    return ab.BackendUnavailableError.also(ValueError)(
        f"ANABRANCH_CPU_ARCH is {name!r}, {reason}",
        code="bad-cpu-arch",
        hint="unset it, or name a level that this processor can run",
    )
