"""All that a backend or a plugin may use besides `anabranch` itself."""

from typing import TYPE_CHECKING

from anabranch import codegen, ir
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
    InterprocessDriver,
    LaunchCommand,
    OfflineBackend,
    PinningDriver,
    SharedEvent,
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

if TYPE_CHECKING:
    from anabranch.spi.hooks import hookimpl
else:

    def __getattr__(name: str) -> object:
        """`hookimpl` brings in pluggy, which `import anabranch` should not wait for."""
        if name != "hookimpl":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from anabranch.spi.hooks import hookimpl

        return hookimpl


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
    "HostWaited",
    "InterprocessDriver",
    "LaunchCommand",
    "Limits",
    "Location",
    "Mark",
    "MarkOptions",
    "MemoryChanged",
    "ModuleLoader",
    "NativeBackend",
    "NativeDriver",
    "NativeKernel",
    "NativeParameter",
    "Observer",
    "OfflineBackend",
    "Origin",
    "PinningDriver",
    "Program",
    "Queue",
    "QueueOptions",
    "Report",
    "Sendable",
    "SharedEvent",
    "Target",
    "TimedMark",
    "UnloadingDriver",
    "WatchingDriver",
    "WorkDone",
    "WorkQueued",
    "codegen",
    "hookimpl",
    "interrupt_safe",
    "ir",
    "pip_install",
]
