"""Describes GPUs and architectures. A GPU's target follows from its architecture, so offline code fits it."""

from __future__ import annotations

import sys

from cupy.cuda import nvrtc, runtime

import anabranch as ab
from anabranch.spi import CAPABILITIES, DeviceInfo, Limits, Target, ir
from anabranch_cuda.discovery.hints import install_hint

_OLDEST = 60
"""The first architecture with atomic addition of float64."""
_SHARED_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 89: 99, 90: 227, 100: 227, 103: 227}
_SHARED_KIB |= {110: 227, 120: 99, 121: 99}
"""The most shared memory that a block can opt in to. Every architecture allows 48."""
_SHARED_RESERVED = 1024
"""The shared memory that is kept back for group operations, fault flags and alignment."""
_OPERATIONS = ir.MATHS | {"collective", ir.Opcode.POPCOUNT, ir.Opcode.COPYSIGN, ir.Opcode.MULADD, ir.Opcode.FMA}
_OPERATIONS |= {ir.Opcode.UNPACK_HALF, ir.Opcode.PACK_HALF, ir.Opcode.SATURATE}
"""The operations that CUDA has."""


def offline_target(arch: str) -> Target:
    """The target that a name such as `sm_90` stands for."""
    choices = {f"sm_{number}": number for number in _supported()}
    if arch not in choices:
        raise ab.UnsupportedError(
            f"the installed NVRTC has no architecture {arch!r}",
            code="unknown-target",
            hint=f"use one of {', '.join(f'cuda:{choice}' for choice in choices)}",
        )
    return _target(arch, _shared_bytes(choices[arch]), 1 << 62, CAPABILITIES)


def describe_devices(count: int) -> list[DeviceInfo]:
    """A description for each of CUDA's ordinals, which DLPack uses too. A GPU that is too old keeps its place."""
    found = [_describe(runtime.getDeviceProperties(index)) for index in range(count)]
    if all(info.priority < 0 for info in found):
        raise too_old_error(found[0].target)
    return found


def can_compile(target: Target) -> bool:
    """Whether the installed NVRTC supports the target's architecture."""
    return int(target.arch.partition("_")[2]) in _supported()


def too_old_error(target: Target) -> ab.Error:
    """The error for a GPU that the installed NVRTC cannot compile for."""
    message = f"the GPU is {target.arch}, and the oldest that {target.toolchain} serves is sm_{min(_supported())}"
    return ab.BackendUnavailableError(message, code="no-cuda-device", hint=install_hint())


def _describe(properties: dict[str, int]) -> DeviceInfo:
    number = 10 * properties["major"] + properties["minor"]
    older = max((each for each in _supported() if each <= number), default=number)
    # A cubin serves later minor versions. For a later major one, the driver compiles PTX.
    arch = f"sm_{older}" if older // 10 == number // 10 else f"compute_{older}"
    shared_bytes = min(_shared_bytes(older), max(properties["sharedMemPerBlockOptin"], properties["sharedMemPerBlock"]))
    can_share = sys.platform == "linux" and not properties["integrated"]
    capabilities = CAPABILITIES if can_share else CAPABILITIES - {"interprocess"}
    target = _target(arch, shared_bytes, properties["totalGlobalMem"], capabilities)
    name = properties["name"]
    return DeviceInfo(
        name=name.decode(errors="replace") if isinstance(name, bytes) else str(name),
        kind="gpu",
        target=target,
        priority=300 if can_compile(target) else -1,
    )


def _supported() -> list[int]:
    """The numbers of the architectures that both NVRTC and this backend support."""
    return [number for number in nvrtc.getSupportedArchs() if number >= _OLDEST]


def _shared_bytes(number: int) -> int:
    return _SHARED_KIB.get(number, 48) << 10


def _target(arch: str, shared_bytes: int, allocation_bytes: int, capabilities: frozenset[str]) -> Target:
    return Target(
        backend="cuda",
        arch=arch,
        toolchain="NVRTC {}.{}".format(*nvrtc.getVersion()),
        capabilities=capabilities,
        limits=Limits(group_size=1024, shared_bytes=shared_bytes - _SHARED_RESERVED, allocation_bytes=allocation_bytes),
        operations=frozenset(_OPERATIONS),
        ir_version=3,
        lockstep=True,
    )
