"""The cpu backend's entry point. LLVM is loaded only when a method needs it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import anabranch as ab
from anabranch.spi import (
    CAPABILITIES,
    Binary,
    DeviceInfo,
    Driver,
    ExplainingBackend,
    Limits,
    OfflineBackend,
    Target,
    codegen,
    ir,
)

if TYPE_CHECKING:
    from anabranch_cpu.processors import Processor


class CpuBackend(OfflineBackend, ExplainingBackend):
    """Describes the one cpu device, compiles for it or for another processor, and opens it."""

    name = "cpu"
    spi_version = 1
    survives_fork = True

    def devices(self) -> Sequence[DeviceInfo]:
        with _starting_llvm():
            from anabranch_cpu import system
            from anabranch_cpu.processors import Processor
            from anabranch_cpu.thread_pool import thread_count

            processor, threads = Processor.chosen(), thread_count()
        if not system.allows_new_code():
            raise ab.BackendUnavailableError(
                "the system does not let this process make memory executable, so the cpu backend cannot load kernels",
                code="no-jit",
                hint="lift the ban (systemd's MemoryDenyWriteExecute, SELinux's deny_execmem, or macOS's hardened "
                'runtime), or choose another device, such as "opencl" or "sim"',
            )
        name = f"{system.processor_name()} ({processor.arch}, {threads} thread{'s' if threads > 1 else ''})"
        target = _target(processor)
        return [DeviceInfo(name=name, kind="cpu", target=target, priority=100, vector_bytes=processor.vector_bytes)]

    def target(self, arch: str) -> Target:
        with _starting_llvm():
            from anabranch_cpu.processors import Processor

            return _target(Processor.named(arch))

    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        from anabranch_cpu.compiler import compile_kernel

        return compile_kernel(kernel, target)

    def explain(self, kernel: ir.Kernel, target: Target) -> Sequence[codegen.Remark]:
        from anabranch_cpu.compiler import explain_kernel

        return explain_kernel(kernel, target)

    def open(self, index: int) -> Driver:
        from anabranch_cpu import native
        from anabranch_cpu.driver import CpuDriver
        from anabranch_cpu.thread_pool import thread_count

        try:
            native.load()
        except Exception as error:
            raise ab.BackendUnavailableError(
                "the cpu backend could not load compiled code into this process",
                code="no-jit",
                note=(error.note if isinstance(error, ab.Error) else None) or f"{type(error).__name__}: {error}",
                hint='install another release of llvmlite, or choose another device, such as "opencl" or "sim"',
            ) from None
        return CpuDriver(thread_count())


@contextlib.contextmanager
def _starting_llvm() -> Iterator[None]:
    """Turns any failure to load LLVM within the block into a `BackendUnavailableError`."""
    try:
        yield
    except ab.Error:
        raise
    except Exception as error:
        raise ab.BackendUnavailableError(
            f"the cpu backend could not load LLVM: {error}",
            code="no-llvm",
            hint="pip install --force-reinstall --only-binary llvmlite llvmlite",
        ) from None


def _operations(processor: Processor) -> frozenset[str]:
    """Returns the operations that the core must not lower: the planner learns more from them whole."""
    lacking = set() if processor.converts_halves else {ir.Opcode.UNPACK_HALF, ir.Opcode.PACK_HALF}
    return frozenset({*ir.Opcode, "check", "collective"} - lacking - (set() if processor.has_fma else {ir.Opcode.FMA}))


def _target(processor: Processor) -> Target:
    from anabranch_cpu import llvm, system

    lacking = {"native-source"} if system.CAN_SHARE else {"native-source", "interprocess"}
    return Target(
        backend=CpuBackend.name,
        arch=processor.arch,
        toolchain=f"anabranch {ab.__version__}, {llvm.VERSION}",
        capabilities=CAPABILITIES - lacking,
        limits=Limits(group_size=1024, shared_bytes=1 << 20, allocation_bytes=system.memory_capacity()),
        features=processor.target_features,
        operations=_operations(processor),
        ir_version=3,
    )
