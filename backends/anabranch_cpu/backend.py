"""The backend as the core first meets it. LLVM is loaded only when a method needs it."""

from __future__ import annotations

from collections.abc import Sequence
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
    name = "cpu"
    spi_version = 1
    survives_fork = True

    def devices(self) -> Sequence[DeviceInfo]:
        _require_llvm()
        from anabranch_cpu import system
        from anabranch_cpu.pool import thread_count
        from anabranch_cpu.processors import Processor

        processor, threads = Processor.chosen(), thread_count()
        name = f"{system.processor_name()} ({processor.arch}, {threads} thread{'s' if threads > 1 else ''})"
        return [DeviceInfo(name=name, kind="cpu", target=_target(processor), priority=100)]

    def target(self, arch: str) -> Target:
        _require_llvm()
        from anabranch_cpu.processors import Processor

        return _target(Processor.named(arch))

    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        from anabranch_cpu.compiler import compile_kernel

        return compile_kernel(kernel, target)

    def explain(self, kernel: ir.Kernel, target: Target) -> Sequence[codegen.Remark]:
        from anabranch_cpu.compiler import explain_kernel

        return explain_kernel(kernel, target)

    def open(self, index: int) -> Driver:
        from anabranch_cpu.driver import CpuDriver
        from anabranch_cpu.pool import thread_count

        return CpuDriver(thread_count())


def _require_llvm() -> None:
    try:
        import anabranch_cpu.llvm  # noqa: F401
    except (ImportError, OSError) as error:
        raise ab.BackendUnavailableError(
            f"the cpu backend could not load LLVM: {error}", code="no-llvm", hint="pip install --upgrade llvmlite"
        ) from None


def _target(processor: Processor) -> Target:
    from anabranch_cpu import llvm, system
    from anabranch_cpu.compiler import OPERATIONS

    lacking = {"native-source"} if system.CAN_SHARE else {"native-source", "interprocess"}
    return Target(
        backend=CpuBackend.name,
        arch=processor.arch,
        toolchain=f"anabranch {ab.__version__}, {llvm.VERSION}",
        capabilities=CAPABILITIES - lacking,
        limits=Limits(group_size=1024, shared_bytes=1 << 20, allocation_bytes=system.memory_capacity()),
        features=processor.target_features,
        operations=OPERATIONS | {"fma"} if processor.has_fma else OPERATIONS,
        ir_version=2,
    )
