"""The service provider interface: all that a backend or a plugin may use besides `anabranch` itself.

- `driver` has the four interfaces that every backend implements, and `extensions` and `native` the optional ones.
- `hooks`, `observers`, `functions` and `sending` are how plugins join in.
- `polling`, `handle_format` and `locks`, with `codegen.gpu`, are ready-made parts that a backend may use.
- `ir` and `codegen` are the core's own packages, for writing a backend's compiler.
"""

from typing import TYPE_CHECKING

from anabranch import codegen, ir, lazy_names
from anabranch.codegen import CAPABILITIES, Limits, Target
from anabranch.errors import Location
from anabranch.errors.hints import pip_install
from anabranch.spi.driver import (
    SPI_VERSION,
    Backend,
    Binary,
    Buffer,
    DeviceInfo,
    Driver,
    Mark,
    MarkOptions,
    Program,
    Queue,
    QueueOptions,
)
from anabranch.spi.extensions import (
    AddressedDriver,
    CopyCommand,
    ExplainingBackend,
    ExternalStreamDriver,
    Finding,
    Graph,
    GraphDriver,
    InlineQueue,
    InterprocessDriver,
    LaunchCommand,
    MirroringDriver,
    OfflineBackend,
    PinningDriver,
    SharedEvent,
    TiledStage,
    TilingDriver,
    TimedMark,
    UnloadingDriver,
    WatchingDriver,
)
from anabranch.spi.functions import FunctionSource, ModuleLoader
from anabranch.spi.locks import interrupt_safe
from anabranch.spi.native import (
    NATIVE_CELL_BYTES,
    DeclaredParameter,
    NativeBackend,
    NativeDriver,
    NativeKernel,
    NativeParameter,
)
from anabranch.spi.observers import Compiled, HostWaited, MemoryChanged, Observer, Origin, Report, WorkDone, WorkQueued
from anabranch.spi.sending import Sendable

# Only backends and plugins need these.
if TYPE_CHECKING:
    from anabranch.codegen.gpu.coarsening import coarsening_pass
    from anabranch.codegen.gpu.launch_shape import choose_group_shape, choose_group_size, split_grid
    from anabranch.codegen.gpu.offsets import offset_folding_pass
    from anabranch.spi.handle_format import HandleFormat
    from anabranch.spi.hooks import hookimpl
    from anabranch.spi.polling import PolledMark
else:
    lazy_names.defer(
        __name__,
        {
            "anabranch.codegen.gpu.coarsening": ("coarsening_pass",),
            "anabranch.codegen.gpu.launch_shape": ("choose_group_shape", "choose_group_size", "split_grid"),
            "anabranch.codegen.gpu.offsets": ("offset_folding_pass",),
            "anabranch.spi.handle_format": ("HandleFormat",),
            "anabranch.spi.hooks": ("hookimpl",),
            "anabranch.spi.polling": ("PolledMark",),
        },
    )


__all__ = [
    "CAPABILITIES",
    "NATIVE_CELL_BYTES",
    "SPI_VERSION",
    "AddressedDriver",
    "Backend",
    "Binary",
    "Buffer",
    "Compiled",
    "CopyCommand",
    "DeclaredParameter",
    "DeviceInfo",
    "Driver",
    "ExplainingBackend",
    "ExternalStreamDriver",
    "Finding",
    "FunctionSource",
    "Graph",
    "GraphDriver",
    "HandleFormat",
    "HostWaited",
    "InlineQueue",
    "InterprocessDriver",
    "LaunchCommand",
    "Limits",
    "Location",
    "Mark",
    "MarkOptions",
    "MemoryChanged",
    "MirroringDriver",
    "ModuleLoader",
    "NativeBackend",
    "NativeDriver",
    "NativeKernel",
    "NativeParameter",
    "Observer",
    "OfflineBackend",
    "Origin",
    "PinningDriver",
    "PolledMark",
    "Program",
    "Queue",
    "QueueOptions",
    "Report",
    "Sendable",
    "SharedEvent",
    "Target",
    "TiledStage",
    "TilingDriver",
    "TimedMark",
    "UnloadingDriver",
    "WatchingDriver",
    "WorkDone",
    "WorkQueued",
    "choose_group_shape",
    "choose_group_size",
    "coarsening_pass",
    "codegen",
    "hookimpl",
    "interrupt_safe",
    "ir",
    "offset_folding_pass",
    "pip_install",
    "split_grid",
]
