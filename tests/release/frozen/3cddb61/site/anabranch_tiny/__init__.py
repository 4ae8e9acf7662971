"""A whole backend: it prints kernels as C, builds them with `cc`, and runs one item at a time."""

import shutil
from collections.abc import Sequence

import anabranch as ab
from anabranch.spi import Backend, Binary, DeviceInfo, Driver, Limits, Target, codegen, hookimpl, ir

LIMITS = Limits(group_size=256, shared_bytes=32 << 10, allocation_bytes=1 << 28)


class TinyBackend(Backend):
    name = "tiny"
    spi_version = 1

    def devices(self) -> Sequence[DeviceInfo]:
        if shutil.which("cc") is None:
            raise ab.BackendUnavailableError("there is no C compiler", code="no-cc", hint="install gcc or clang")
        from anabranch_tiny import cc

        target = Target(backend=self.name, arch="host", toolchain=cc.version(), capabilities=frozenset(), limits=LIMITS)
        return [DeviceInfo(name="One core", kind="cpu", target=target, priority=-1)]

    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        from anabranch_tiny import cc, dialect

        source = codegen.print_c(dialect.TinyC(kernel, target))
        return Binary(code=cc.build(source), source=source)

    def open(self, index: int) -> Driver:
        from anabranch_tiny.driver import TinyDriver

        return TinyDriver()


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [TinyBackend()]
