"""An array's values as text, for `str` and `format`. Showing an array never raises a fault, nor uses one up."""

from __future__ import annotations

import numpy as np

from anabranch.errors import Error
from anabranch.runtime.arrays import transfers
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base.layouts import Layout
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.scheduling import current


def text(view: View) -> str | None:
    """What `str` gives for a NumPy array of these values, or None if reading them would raise."""
    options = np.get_printoptions()
    if view.size <= options["threshold"] or not view.shape:
        host = _read(view)
        return None if host is None else str(host)
    corners = _read_corners(view, max(options["edgeitems"], 1))
    return None if corners is None else np.array2string(corners, threshold=0)


def formatted(view: View, spec: str) -> str | None:
    """What `format` gives for a NumPy array of these values, or None if reading them would raise."""
    if not view.shape:
        host = _read(view)
        return None if host is None else format(host.item(), spec)
    if spec:
        message = f"only a 0-d array takes a format such as {spec!r}, and this has the shape {view.shape}"
        raise Error.also(TypeError)(message, code="bad-shape", hint="index it first")
    return text(view)


def _read_corners(view: View, edge: int) -> Host | None:
    """The elements that a summary shows, with one more in the middle of each axis for it to leave out."""
    shape: list[int] = []
    strides: list[int] = []
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if extent > 2 * edge:
            shape += [2, edge]
            strides += [(extent - edge) * stride, stride]
        elif extent > 1:
            shape.append(extent)
            strides.append(stride)
    corners = _read(view, Layout(view.offset, tuple(shape), tuple(strides)))
    if corners is None:
        return None
    corners = corners.reshape([min(extent, 2 * edge) for extent in view.shape])
    for axis, extent in enumerate(view.shape):
        if extent > 2 * edge:
            corners = corners.take([*range(edge), 0, *range(edge, 2 * edge)], axis)
    return corners


def _read(view: View, layout: Layout | None = None) -> Host | None:
    if (flow := current.recording()) is not None and flow.is_of_function:  # It would be shown once, not at each call.
        raise flow.refusal("reading an array back", "values")
    try:
        current.refuse_in_flow("reading an array back")
        part = view.with_layout(layout or view.layout)
        host = np.empty(part.shape, part.dtype)
        download = transfers.begin_download(part, host)
        download.block("download")
    except Error:
        return None
    return None if download.has_faults() else host
