"""Errors, and the places in the user's source that they point at."""

from anabranch.errors.kinds import (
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
from anabranch.errors.location import CallSite, Location, fallback_site, hide_package, user_location, user_site

__all__ = [
    "BackendUnavailableError",
    "CallSite",
    "CompileError",
    "ContextError",
    "DeviceLostError",
    "Error",
    "FlowError",
    "KernelError",
    "LaunchError",
    "Location",
    "ModuleError",
    "NestedFlowError",
    "OutOfMemoryError",
    "OutsideFlowError",
    "ScopeError",
    "UnsupportedError",
    "fallback_site",
    "hide_package",
    "user_location",
    "user_site",
]
