"""Write a kernel once in Python, choose the device at run time, and get the same answer everywhere, fast."""

from anabranch.dtypes import bool_, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64
from anabranch.errors import (
    BackendUnavailableError,
    CompileError,
    ContextError,
    DeviceLostError,
    Error,
    FlowError,
    KernelError,
    LaunchError,
    ModuleError,
    NestedFlowError,
    OutOfMemoryError,
    OutsideFlowError,
    ScopeError,
    UnsupportedError,
)
from anabranch.version import __version__

__all__ = [
    "BackendUnavailableError",
    "CompileError",
    "ContextError",
    "DeviceLostError",
    "Error",
    "FlowError",
    "KernelError",
    "LaunchError",
    "ModuleError",
    "NestedFlowError",
    "OutOfMemoryError",
    "OutsideFlowError",
    "ScopeError",
    "UnsupportedError",
    "__version__",
    "bool_",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
