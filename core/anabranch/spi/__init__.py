"""All that a backend or a plugin may use besides `anabranch` itself."""

from anabranch import codegen, ir
from anabranch.codegen import CAPABILITIES, Limits, Target
from anabranch.errors import Location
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
    WatchingDriver,
)
from anabranch.spi.hooks import hookimpl

__all__ = [
    "CAPABILITIES",
    "SPI_VERSION",
    "AddressedDriver",
    "Backend",
    "Binary",
    "Buffer",
    "CopyCommand",
    "DeviceInfo",
    "Driver",
    "ExternalStreamDriver",
    "Finding",
    "Graph",
    "GraphDriver",
    "InterprocessDriver",
    "LaunchCommand",
    "Limits",
    "Location",
    "Mark",
    "MarkOptions",
    "OfflineBackend",
    "PinningDriver",
    "Program",
    "Queue",
    "QueueOptions",
    "SharedEvent",
    "Target",
    "TimedMark",
    "WatchingDriver",
    "codegen",
    "hookimpl",
    "ir",
]
