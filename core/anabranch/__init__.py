"""Write a kernel once in Python, choose the device at run time, and get the same answer everywhere, fast."""

import typing as _typing

from anabranch import lazy_names as _lazy_names
from anabranch import modules as _modules  # noqa: F401  (It teaches pickle about kernels.)
from anabranch import moved_modules as _moved_modules
from anabranch.dtypes import (
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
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
from anabranch.kernels import Kernel, Native, kernel, kernel_from_source
from anabranch.language import (
    Const,
    In,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_sub,
    atomic_xor,
    barrier,
    grid_size,
    group_cumsum,
    group_index,
    group_max,
    group_min,
    group_size,
    group_sum,
    index,
    local_index,
    private,
    shared,
)
from anabranch.programs.flows import Flow, current_flow, flow
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.arrays.creation import (
    arange,
    asarray,
    copy,
    empty,
    empty_like,
    from_dlpack,
    full,
    full_like,
    ones,
    ones_like,
    pinned,
    zeros,
    zeros_like,
)
from anabranch.runtime.discovery.device_state import backends
from anabranch.runtime.handles.devices import (
    Context,
    Device,
    current_device,
    device,
    devices,
    set_default_device,
    synchronize,
)
from anabranch.runtime.handles.streams import Event, Stream, current_stream
from anabranch.runtime.interop import dynamo as _dynamo
from anabranch.runtime.scheduling.stream_state import set_stream_policy, stream_policy
from anabranch.runtime.scopes import Scope, current_scope, scope, send
from anabranch.version import __version__

_dynamo.hide_library()
_moved_modules.install()

if _typing.TYPE_CHECKING:
    from anabranch import algorithms, random
    from anabranch.dtypes import bfloat16
    from anabranch.kernels.compiled import CompiledKernel
    from anabranch.modules.loading import load_module
    from anabranch.modules.registry import Module
    from anabranch.modules.system import system_library
    from anabranch.programs.functions.definition import fuse
    from anabranch.runtime.scopes.tasks import Task
else:
    _lazy_names.defer(
        __name__,
        {
            "anabranch.algorithms": (),
            "anabranch.random": (),
            "anabranch.dtypes": ("bfloat16",),
            "anabranch.kernels.compiled": ("CompiledKernel",),
            "anabranch.modules.loading": ("load_module",),
            "anabranch.modules.registry": ("Module",),
            "anabranch.modules.system": ("system_library",),
            "anabranch.programs.functions.definition": ("fuse",),
            "anabranch.runtime.scopes.tasks": ("Task",),
        },
    )

    def __dir__() -> list[str]:
        """The packages inside are private, but for `spi`, so completion does not offer them."""
        return sorted({*__all__, "spi", *(name for name in globals() if name.startswith("__"))})


__all__ = [
    "Array",
    "BackendUnavailableError",
    "CompileError",
    "CompiledKernel",
    "Const",
    "Context",
    "ContextError",
    "Device",
    "DeviceLostError",
    "Error",
    "Event",
    "Flow",
    "FlowError",
    "In",
    "Kernel",
    "KernelError",
    "LaunchError",
    "Module",
    "ModuleError",
    "Native",
    "NestedFlowError",
    "OutOfMemoryError",
    "OutsideFlowError",
    "Scope",
    "ScopeError",
    "Stream",
    "Task",
    "UnsupportedError",
    "__version__",
    "algorithms",
    "arange",
    "asarray",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
    "backends",
    "barrier",
    "bfloat16",
    "bool_",
    "complex64",
    "complex128",
    "copy",
    "current_device",
    "current_flow",
    "current_scope",
    "current_stream",
    "device",
    "devices",
    "empty",
    "empty_like",
    "float16",
    "float32",
    "float64",
    "flow",
    "from_dlpack",
    "full",
    "full_like",
    "fuse",
    "grid_size",
    "group_cumsum",
    "group_index",
    "group_max",
    "group_min",
    "group_size",
    "group_sum",
    "index",
    "int8",
    "int16",
    "int32",
    "int64",
    "kernel",
    "kernel_from_source",
    "load_module",
    "local_index",
    "ones",
    "ones_like",
    "pinned",
    "private",
    "random",
    "scope",
    "send",
    "set_default_device",
    "set_stream_policy",
    "shared",
    "stream_policy",
    "synchronize",
    "system_library",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "zeros",
    "zeros_like",
]
