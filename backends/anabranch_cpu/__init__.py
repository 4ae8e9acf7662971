"""The cpu backend: items become SIMD lanes, on all cores."""

from anabranch.spi import Backend, hookimpl
from anabranch_cpu import forking  # noqa: F401  (It registers its hooks.)
from anabranch_cpu.backend import CpuBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [CpuBackend()]
