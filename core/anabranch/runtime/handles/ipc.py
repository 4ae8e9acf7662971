"""Interprocess handles: the bytes by which one process hands an array or an event to another.

Each is a header, and then the driver's own handle.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anabranch.errors import ContextError, Error
from anabranch.runtime.handles.devices import Context, Device, DeviceLike, current_device, engine_of, resolve, state_of
from anabranch.spi import InterprocessDriver

_MAGIC = b"anabranch-handle-1\n"


def interprocess_driver(context: Context, purpose: str) -> InterprocessDriver:
    """The context's driver. It raises unless that can share with other processes."""
    engine_of(context).check_open()
    state_of(context.device).require("interprocess", purpose)
    driver = engine_of(context).driver
    assert isinstance(driver, InterprocessDriver)
    return driver


def pack(kind: str, device: Device, handle: bytes, **details: Any) -> bytes:
    import json

    header = {"kind": kind, "backend": device.backend, "index": device.index, **details}
    return _MAGIC + json.dumps(header).encode() + b"\n" + handle


def unpack(kind: str, data: bytes, device: DeviceLike) -> tuple[Context, bytes, dict[str, Any]]:
    """The context to open it in, the driver's handle, and the details. Call it within `reading`."""
    import json

    if not data.startswith(_MAGIC):
        raise ValueError("it does not begin as one")
    text, _, handle = data[len(_MAGIC) :].partition(b"\n")
    header = json.loads(text)
    if header["kind"] != kind:
        raise ValueError(f"it is the handle of an {header['kind']}")
    if device is None and current_device().backend != header["backend"]:
        device = f"{header['backend']}:{header['index']}"
    context = resolve(device)
    if context.device.backend != header["backend"]:
        message = f"an {kind} exported from {header['backend']} cannot be opened on {context.device}"
        raise ContextError(message, code="mixed-contexts")
    return context, handle, header


@contextmanager
def reading(kind: str, data: object) -> Iterator[None]:
    """A block that turns whatever a damaged handle causes into one error."""
    hint = f"pass the bytes that {kind}.export() gave"
    if not isinstance(data, bytes | bytearray | memoryview):
        raise Error.also(TypeError)(f"a handle is bytes, not {type(data).__name__}", code="bad-handle", hint=hint)
    try:
        yield
    except (ValueError, TypeError, KeyError) as error:
        if isinstance(error, Error):
            raise
        raise Error.also(ValueError)(f"this is not an {kind}'s handle: {error}", code="bad-handle", hint=hint) from None
