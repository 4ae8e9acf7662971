"""`Module.export`: gathers a module and its imports, refuses what could never run, and writes the file."""

from __future__ import annotations

import enum
import io
import os
from collections.abc import Iterable
from types import FunctionType

from anabranch.errors import ModuleError
from anabranch.frontend import MISSING, Source, definition_of, records
from anabranch.kernels import Kernel, stored_binaries
from anabranch.kernels.compiled import CompiledKernel, specialisation_of
from anabranch.kernels.definition import source_of
from anabranch.modules import container, file_io
from anabranch.modules.manifest_reader import read_manifest
from anabranch.modules.manifest_writer import ManifestWriter, refusal
from anabranch.modules.mentions import Mention, mentions_of
from anabranch.modules.snapshots import ModuleSnapshot
from anabranch.modules.value_writer import ValueWriter
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.spi import Binary

_ONLY_A_NAME = ("object", "callable", "class", "subclass", "module")


@in_default_mode
def export(
    module: ModuleSnapshot, path: str | os.PathLike[str], compiled: CompiledKernel | Iterable[CompiledKernel]
) -> None:
    """Write a module and its imports to one file."""
    path = file_io.as_path(path)
    exporter = _Exporter(_binaries(compiled))
    exporter.add(module)
    for source in exporter.binaries.keys() - exporter.sources:
        raise ModuleError(
            f"`compiled` holds code for the kernel {source.name}, which is not in the module {module.name!r}",
            code="cannot-export",
            hint="add the kernel to the module",
        )
    content, name = exporter.writer.pack(), f"the export of {module.name!r}"
    # Never replace a good file with one that is past a limit of the loader.
    read_manifest(container.unpack(io.BytesIO(content), len(content), name), name, lambda *_: None, system=None)
    file_io.replace(path, content)


def _binaries(compiled: CompiledKernel | Iterable[CompiledKernel]) -> dict[Source, dict[str, Binary]]:
    found: dict[Source, dict[str, Binary]] = {}
    for result in compiled if isinstance(compiled, Iterable) and not isinstance(compiled, Kernel) else [compiled]:
        if not isinstance(result, CompiledKernel):
            raise ModuleError.also(TypeError)(
                f"`compiled` must hold compiled kernels, not an object of type {type(result).__name__}",
                code="cannot-export",
                hint="pass what kernel[grid].compile(...) returns",
            )
        made = specialisation_of(result)
        key = stored_binaries.key_of(made.recipe(), made.backend, made.target)
        found.setdefault(made.source, {})[key] = made.binary
    return found


class _Exporter:
    """Adds modules to a manifest, and checks their kernels."""

    def __init__(self, binaries: dict[Source, dict[str, Binary]]) -> None:
        self.writer = ManifestWriter()
        self.binaries = binaries
        self.sources: set[Source] = set()
        self._modules: dict[ModuleSnapshot, int] = {}
        self._checked: set[FunctionType] = set()

    def add(self, module: ModuleSnapshot) -> int:
        """Add a module after its imports, and give its number."""
        if module not in self._modules:
            if module.uses_plugins:
                raise _host_code(f"the module {module.name!r} finds host functions through plugins")
            imports = [other if isinstance(other, str) else self.add(other) for other in module.imports]
            kernels = {name: self._kernel(module, name, held) for name, held in module.functions.items()}
            self._modules[module] = self.writer.module(module.name, kernels, imports)
        return self._modules[module]

    def _kernel(self, module: ModuleSnapshot, name: str, kernel: object) -> int:
        if not isinstance(kernel, Kernel):
            raise _host_code(f"{name!r} in the module {module.name!r} is a host callable")
        source = source_of(kernel)
        number = self.writer.kernel(kernel, self.binaries.get(source, {}))
        self.sources.add(source)
        self._check(source)
        return number

    def _check(self, source: Source) -> None:
        """Tell the author now of a name that every launch of the loaded kernel would fail on."""
        values, pending = self.writer.values, [source.function]
        for function in pending:
            if function in self._checked:
                continue
            self._checked.add(function)
            definition = definition_of(function, may_yield=True)
            for mention in (mention for mention in mentions_of(definition).outer if mention.certain):
                value, rest = values.follow(function, mention.path)
                if problem := _problem(values, mention, value, rest):
                    related = [("it is used here", definition.locate(mention.node))]
                    raise refusal(source, f"`{'.'.join(mention.path)}` {problem}", related=related)
                if mention.use == "call" and isinstance(value, FunctionType) and "names" in values.record_of(value):
                    pending.append(value)


def _problem(values: ValueWriter, mention: Mention, value: object, rest: tuple[str, ...]) -> str | None:
    """Why a loaded kernel could not use this value as it is mentioned, or None if it could."""
    if value is MISSING:
        return "is not defined"
    if id(value) in values.obstacles:
        return values.obstacles[id(value)]
    kind = value if isinstance(value, type) else type(value)
    if records.is_record(kind) or issubclass(kind, enum.Enum | BaseException):
        return None
    if mention.use != "other" and not rest and values.record_of(value).get("kind") in _ONLY_A_NAME:
        verb = "call" if mention.use == "call" else "index"
        return f"is of type {type(value).__name__}, and a kernel cannot {verb} it"
    return None


def _host_code(cause: str) -> ModuleError:
    return ModuleError(
        f"{cause}, and only kernels can be exported",
        code="cannot-export",
        hint="put the kernels in a module of their own, export that, and import it into this one",
    )
