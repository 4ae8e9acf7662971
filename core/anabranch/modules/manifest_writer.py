"""Describes kernels and modules in a manifest."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from anabranch.errors import CompileError, ModuleError
from anabranch.frontend import Annotation, Source
from anabranch.kernels import Kernel, stored_options
from anabranch.kernels.definition import options_of, source_of
from anabranch.modules import container, symbols, versions
from anabranch.modules.class_writer import JsonRecord
from anabranch.modules.value_writer import ValueWriter
from anabranch.runtime.arrays import Array
from anabranch.spi import Binary


class ManifestWriter:
    """Collects the records of one file."""

    def __init__(self) -> None:
        self.values = ValueWriter()
        self._modules: list[JsonRecord] = []
        self._kernels: list[JsonRecord] = []
        self._numbers: dict[Kernel, int] = {}

    def kernel(self, kernel: Kernel, binaries: Mapping[str, Binary]) -> int:
        """Add a kernel, with more binaries than it came with, and give its number."""
        if kernel not in self._numbers:
            try:
                record = self._describe(kernel, {**source_of(kernel).shipped, **binaries})
                self.values.finish()
            except RecursionError:
                raise refusal(source_of(kernel), "its constants are nested too deeply") from None
            except CompileError as error:
                raise refusal(source_of(kernel), error.message) from error
            self._numbers[kernel] = len(self._kernels)
            self._kernels.append(record)
        return self._numbers[kernel]

    def module(self, name: str, kernels: dict[str, int], imports: list[int | str]) -> int:
        """Add a module after those that it imports, and give its number. The last is the one that is loaded."""
        self._modules.append({"name": name, "kernels": kernels, "imports": imports})
        return len(self._modules) - 1

    def pack(self) -> bytes:
        """The bytes of the file."""
        blobs = list(self.values.blobs)
        manifest = {"modules": self._modules, "kernels": self._kernels, "objects": self.values.objects}
        version = 2 if self.values.has_later_names else versions.needed_by(manifest)
        return container.pack(manifest | {"blobs": [len(blob) for blob in blobs]}, blobs, version)

    def _describe(self, kernel: Kernel, binaries: Mapping[str, Binary]) -> JsonRecord:
        source, options, values = source_of(kernel), options_of(kernel), self.values
        function = values.value(source.function)
        if values.record_of(source.function).get("kind") != "function":
            raise refusal(source, f"it {values.obstacles.get(id(source.function), 'is a function of the library')}")
        place = source.location
        return {
            "name": source.name,
            "doc": source.function.__doc__ if isinstance(source.function.__doc__, str) else None,
            "function": function,
            "stub": source.is_stub,
            "place": {
                "file": place.filename,
                "line": place.lineno,
                "start": place.column,
                "end": place.end_column,
                "text": place.line,
            },
            "parameters": [self._parameter(source, parameter) for parameter in source.signature.parameters.values()],
            "group": options.group and list(options.group),
            "math": options.math,
            "float_type": options.float_type.dtype.name,
            "checked": options.checked,
            "flow_only": options.flow_only,
            "native": stored_options.native_to_data(kernel),
            "tune": [
                {name: values.value(value) for name, value in configuration.items()}
                for configuration in stored_options.tune_to_data(kernel)
            ],
            "binaries": [
                {
                    "key": key,
                    "code": values.blob(binary.code),
                    "source": values.blob(binary.source.encode(errors="surrogatepass")),
                }
                for key, binary in sorted(binaries.items())
            ],
        }

    def _parameter(self, source: Source, parameter: inspect.Parameter) -> JsonRecord:
        annotation: Annotation = source.annotations[parameter.name]
        record = {
            "name": parameter.name,
            "passing": parameter.kind.name.lower(),
            "role": annotation.kind,
            "type": symbols.name_of(annotation.type) if isinstance(annotation.type, type) else None,
            "default": [] if parameter.default is parameter.empty else [self.values.argument(parameter.default)],
        }
        is_array = isinstance(parameter.default, Array | np.ndarray)
        if is_array and self.values.record_of(parameter.default)["kind"] != "table":
            cause = f"the default of `{parameter.name}` is an array on a device, or of more than 64 KiB"
            raise refusal(source, cause, hint="pass it at the launch")
        return record


def refusal(source: Source, cause: str, **details: Any) -> ModuleError:
    """The error for a kernel that cannot be stored."""
    related = [("the kernel is defined here", source.location), *details.pop("related", ())]
    message = f"the kernel {source.name} cannot be stored: {cause}"
    return ModuleError(message, code="cannot-export", related=related, **details)
