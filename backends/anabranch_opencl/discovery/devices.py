"""Finds the devices of every platform, and reads what each can do."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Iterator

import pyopencl as cl

import anabranch as ab
from anabranch.spi import DeviceInfo, Limits, Target, codegen, interrupt_safe, ir
from anabranch_opencl.discovery import features, hints, priorities
from anabranch_opencl.error_translation import translating_open_errors

_NO_PLATFORM = -1001
_LARGEST_GROUP = 1024
"""CPU drivers allow more, but keep every item's variables on one thread's stack."""
_SHARED_PADDING = 512
"""Drivers align each shared array, and keep a few bytes for themselves."""
_EXTENSIONS = ("cl_khr_fp64", "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics")
"""The extensions that generated code uses."""
_UNTRUSTED = frozenset({ir.Opcode.TANH, ir.Opcode.LOG1P})
"""PoCL has these wrong at infinity and beside zero, so the core builds them."""


class OpenClDevice:
    """One device, and the OpenCL context in which code is built and run for it."""

    def __init__(self, handle: cl.Device) -> None:
        self.handle = handle
        self.is_cpu = _is_cpu(handle)
        self.info = DeviceInfo(
            name=f"{handle.name.strip()} ({handle.platform.name.strip()})",
            kind="cpu" if self.is_cpu else "gpu",
            target=_target(handle),
            priority=_priority(handle),
        )
        self._lock = interrupt_safe(threading.Lock())
        self._context: cl.Context | None = None

    @property
    def context(self) -> cl.Context:
        """The device's OpenCL context, which is made on first use."""
        with self._lock, translating_open_errors(self.info.name):
            self._context = self._context or cl.Context([self.handle])
            return self._context


def find_devices() -> list[OpenClDevice]:
    """Every usable device. If there is none, raises `BackendUnavailableError` with what is wrong with each."""
    devices: list[OpenClDevice] = []
    problems: list[str] = []
    for platform in _platforms():
        with _noting_problems(problems, "a driver"), _noting_problems(problems, platform.name):
            handles = platform.get_devices()
            problems += [] if handles else [_why_none(platform)]
            for handle in handles:
                with _noting_problems(problems, platform.name):
                    if reason := _why_unusable(handle):
                        problems.append(f"{handle.name} {reason}")
                    else:
                        devices.append(OpenClDevice(handle))
    if not devices:
        raise ab.BackendUnavailableError(
            "the installed OpenCL drivers have no usable device",
            code="no-opencl-device",
            note="; ".join(problems),
            hint=hints.for_driver(),
        )
    return devices


def _platforms() -> list[cl.Platform]:
    """The installed OpenCL drivers. Raises `BackendUnavailableError` if none loads."""
    try:
        if platforms := cl.get_platforms():
            return platforms
        problem = None
    except cl.Error as error:
        problem = None if error.code == _NO_PLATFORM else str(error)
    # The loader skips a driver that it cannot load, without a word.
    if problem is None and (registered := priorities.registered_drivers()):
        problem = f"the loader could not start those of {', '.join(map(str, registered))}"
    message = "no OpenCL driver (ICD) could be loaded" if problem else "no OpenCL driver (ICD) is installed"
    raise ab.BackendUnavailableError(message, code="no-opencl-driver", note=problem, hint=hints.for_driver())


@contextlib.contextmanager
def _noting_problems(problems: list[str], culprit: str) -> Iterator[None]:
    """Add an error of the block to `problems`, so that one broken driver or device does not hide the others."""
    try:
        yield
    except (cl.Error, ValueError) as error:  # The second is for text that is not UTF-8.
        problems.append(f"{culprit}: {error}")


def _why_none(platform: cl.Platform) -> str:
    """The reason to give for a platform that has no device."""
    is_pocl = platform.name == "Portable Computing Language"
    return f"{platform.name} has none" + " (set POCL_CACHE_DIR if it cannot write to its cache folder)" * is_pocl


def _why_unusable(handle: cl.Device) -> str | None:
    """The reason that the device cannot be used, or None if it can."""
    if not handle.available:
        return "is not available"
    if not handle.compiler_available:
        return "has no compiler"
    if not handle.endian_little:
        return "is big-endian"
    # Such a PoCL lists the device, and then fails every build with "unknown target CPU 'generic'".
    if re.search(r"pocl HSTR: \S*x86_64\S*-generic$", handle.version, re.IGNORECASE):
        return f"is newer than PoCL {handle.driver_version} can compile for, and needs a later one (conda-forge's pocl)"
    version = re.match(r"OpenCL C (\d+)\.(\d+)", handle.opencl_c_version)
    if version is None or (int(version[1]), int(version[2])) < (1, 2):
        return f"has only {handle.opencl_c_version.strip()}, and 1.2 is needed"
    return None


def _is_cpu(handle: cl.Device) -> bool:
    """Whether the device is a processor, or a simulator such as Oclgrind, which claims to be every type at once."""
    return bool(handle.type & cl.device_type.CPU)


def _priority(handle: cl.Device) -> int:
    is_software = "Basic Render Driver" in handle.name  # Windows's, which its layer over Direct3D may call a GPU.
    if is_software or _is_cpu(handle) or not handle.type & cl.device_type.GPU:
        return priorities.OTHER
    return priorities.INTEGRATED_GPU if handle.host_unified_memory else priorities.DISCRETE_GPU


def _target(handle: cl.Device) -> Target:
    extensions = set(handle.extensions.split())
    group_size = min(handle.max_work_group_size, _LARGEST_GROUP)
    return Target(
        backend="opencl",
        arch=handle.name.strip(),
        toolchain=f"{handle.platform.version}, {handle.version}, driver {handle.driver_version}",
        capabilities=_capabilities(handle, extensions),
        limits=Limits(
            group_size=group_size,
            shared_bytes=max(handle.local_mem_size - codegen.shared_bytes_reserved(group_size) - _SHARED_PADDING, 0),
            allocation_bytes=handle.max_mem_alloc_size,
        ),
        features=(
            *(name for name in _EXTENSIONS if name in extensions),
            *[features.CPU] * _is_cpu(handle),
            *[features.BOUNDS_LOOPS_BY_EXITS] * (_is_cpu(handle) and "Intel" in handle.platform.vendor),
        ),
        operations=_operations(handle),
        ir_version=3,
        lockstep=not _is_cpu(handle),
    )


def _capabilities(handle: cl.Device, extensions: set[str]) -> frozenset[str]:
    config = cl.device_fp_config
    specials = config.INF_NAN | config.DENORM | config.ROUND_TO_NEAREST
    strict = specials | config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    has_int64 = handle.profile == "FULL_PROFILE" or "cles_khr_int64" in extensions
    held = {
        "atomics64": has_int64 and "cl_khr_int64_base_atomics" in extensions,
        "float64": has_int64 and "cl_khr_fp64" in extensions,
        "ieee-specials": handle.single_fp_config & specials == specials,
        "int64": has_int64,
        "native-source": has_int64,
        "small-ints": True,
        "strict-math": handle.single_fp_config & strict == strict,
        "timing": handle.profiling_timer_resolution > 0,
    }
    return frozenset(name for name, holds in held.items() if holds)


def _operations(handle: cl.Device) -> frozenset[str]:
    """The operations beyond the basic IR that the device is trusted with."""
    operations = {ir.Opcode.POPCOUNT, ir.Opcode.COPYSIGN, ir.Opcode.MULADD}
    if handle.single_fp_config & cl.device_fp_config.FMA:
        operations.add(ir.Opcode.FMA)
    if handle.profile == "FULL_PROFILE" and not _is_cpu(handle):  # For a CPU, the core's own code vectorises better.
        operations |= {ir.Opcode.UNPACK_HALF, ir.Opcode.PACK_HALF}
    # The embedded profile allows the maths functions more error than we do.
    return frozenset(operations | (ir.MATHS - _UNTRUSTED) if handle.profile == "FULL_PROFILE" else operations)
