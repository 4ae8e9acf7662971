"""The opencl backend: AMD, Intel and every other device with OpenCL 1.2 or later."""

from anabranch.spi import Backend, hookimpl
from anabranch_opencl.backend import OpenClBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [OpenClBackend()]
