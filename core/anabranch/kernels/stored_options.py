"""The `native=` and `tune=` options as plain data, for module files and pickles."""

from __future__ import annotations

from typing import Any

from anabranch.kernels.definition import Kernel, options_of, source_of
from anabranch.kernels.native import includes
from anabranch.kernels.native.files import SourceFiles
from anabranch.kernels.native.variants import FlatNative, Native

_FIELDS = {"text", "entry", "options", "shared_bytes"}


def native_to_data(kernel: Kernel) -> dict[str, dict[str, Any]]:
    """Each variant, with the present text of its file and headers."""
    return {
        backend: {
            "text": includes.flatten(native, backend, source_of(kernel), SourceFiles()),
            "entry": native.entry,
            "options": list(native.options),
            "shared_bytes": native.shared_bytes,
        }
        for backend, native in options_of(kernel).native
    }


def native_from_data(data: object) -> dict[str, Native]:
    """The value for `native=`. Raises `TypeError` or `ValueError` if the data is not what `native_to_data` gives."""
    if not isinstance(data, dict) or not all(isinstance(each, dict) and set(each) == _FIELDS for each in data.values()):
        raise ValueError("the native variants are malformed")
    return {
        backend: FlatNative(
            each["text"], entry=each["entry"], options=each["options"], shared_bytes=each["shared_bytes"]
        )
        for backend, each in data.items()
    }


def tune_to_data(kernel: Kernel) -> list[dict[str, Any]]:
    return [configuration.as_given() for configuration in options_of(kernel).tune]
