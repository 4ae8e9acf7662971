"""Reads the integers of a launch that its kernel may compile in: extents, strides and int arguments."""

from __future__ import annotations

from anabranch.frontend import FieldSource
from anabranch.kernels.arguments import Arguments


def sample(arguments: Arguments, source: FieldSource) -> int:
    """The value of an integer field. A stride counts elements."""
    path, part, axis = source
    value = arguments.parts[path].value
    if part == "value":
        return int(value)
    if part in ("extent", "is_long"):
        return int(value.shape[axis] if part == "extent" else value.shape[axis] > 1)
    view = arguments.views.get(path)
    return view.strides[axis] if view is not None else int(value.strides[axis] // value.itemsize)
