"""Builds the kernels and modules that a manifest describes."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

from anabranch.errors import Location
from anabranch.frontend import Annotation, Source, definition_of
from anabranch.kernels import Kernel, stored_options
from anabranch.kernels.options import KernelOptions
from anabranch.modules import container, stored_functions
from anabranch.modules.fields import Fields, item_at, require, within
from anabranch.modules.snapshots import SYSTEM
from anabranch.modules.value_reader import ValueReader
from anabranch.spi import Binary

M = TypeVar("M")
MakeModule: TypeAlias = Callable[[str, dict[str, Kernel], list[M]], M]
"""Makes a module from its name, its kernels and its imports."""

_MOST_MODULES = 256
_ROLES = ("any", "scalar", "array", "in", "const")
_PASSING = {
    "positional_only": inspect.Parameter.POSITIONAL_ONLY,
    "positional_or_keyword": inspect.Parameter.POSITIONAL_OR_KEYWORD,
    "var_positional": inspect.Parameter.VAR_POSITIONAL,
    "keyword_only": inspect.Parameter.KEYWORD_ONLY,
}


def read_manifest(contents: container.Contents, name: str, make_module: MakeModule[M], system: M) -> M:
    """Check a manifest, make each of its modules, and give the last. `name` is what errors call the file."""
    try:
        manifest = Fields(contents.manifest)
        reader = _KernelReader(manifest, _split(contents.data, manifest.list_of("blobs", int)))
        kernels = []
        for number, record in enumerate(manifest.records("kernels")):
            with within(f"kernel {number}"):
                kernels.append(reader.kernel(record))
        records = manifest.records("modules")
        require(1 <= len(records) <= _MOST_MODULES, f"it must hold between 1 and {_MOST_MODULES} modules")
        modules: list[M] = []
        for number, record in enumerate(records):
            with within(f"module {number}"):
                modules.append(_module(record, kernels, modules, make_module, system))
        return modules[-1]
    except ValueError as error:
        raise container.malformed(name, str(error)) from None


def _split(data: bytes, sizes: list[int]) -> list[bytes]:
    require(min(sizes, default=0) >= 0 and sum(sizes) == len(data), "the sizes of its blobs do not match its data")
    return [data[start:stop] for start, stop in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _module(record: Fields, kernels: Sequence[Kernel], earlier: Sequence[M], make: MakeModule[M], system: M) -> M:
    name = record.text("name")
    held = {key: item_at(kernels, number, "a kernel") for key, number in record.get("kernels", dict).items()}
    imports = record.get("imports", list)
    require(len(imports) <= _MOST_MODULES, f"it has more than {_MOST_MODULES} imports")
    return make(name, held, [system if other == SYSTEM else item_at(earlier, other, "a module") for other in imports])


class _KernelReader:
    """Builds kernels from their records, which share the manifest's objects and blobs."""

    def __init__(self, manifest: Fields, blobs: Sequence[bytes]) -> None:
        self._blobs = blobs
        self._values = ValueReader(manifest.records("objects"), blobs)
        self._text = functools.cache(lambda blob: blob.decode(errors="surrogatepass"))

    def kernel(self, record: Fields) -> Kernel:
        function = self._values.value(record.raw("function"))
        is_stored = isinstance(function, FunctionType) and stored_functions.ON_HOST in function.__globals__
        require(is_stored, "its function is not a stored one")
        function.__doc__ = record.optional("doc", str)
        parameters = record.records("parameters")
        source = Source(
            function=function,
            definition=definition_of(function),
            name=record.text("name"),
            location=_location(Fields(record.raw("place"))),
            signature=inspect.Signature([self._parameter(parameter) for parameter in parameters]),
            annotations={parameter.text("name"): self._annotation(parameter) for parameter in parameters},
            is_stub=record.get("stub", bool),
            shipped={binary.text("key"): self._binary(binary) for binary in record.records("binaries")},
        )
        require(source.name, "it has no name")
        kernel = Kernel(source, KernelOptions().changed(self._options(record)))
        vars(kernel)["__signature__"] = source.signature  # The function's own may be a decorator's `*args`.
        return kernel

    def _options(self, record: Fields) -> dict[str, Any]:
        require(record.text("float_type") in ("float32", "float64"), "`float_type` must be float32 or float64")
        tune = [{name: self._values.value(form) for name, form in one.items()} for one in record.list_of("tune", dict)]
        return {
            "group": None if record.raw("group") is None else record.list_of("group", int),
            "math": record.text("math"),
            "float_type": record.text("float_type"),
            "checked": record.get("checked", bool),
            "flow_only": record.get("flow_only", bool),
            "native": stored_options.native_from_data(record.get("native", dict)) or None,
            "tune": tune or None,
        }

    def _parameter(self, record: Fields) -> inspect.Parameter:
        name, passing, default = record.text("name"), record.text("passing"), record.get("default", list)
        require(name.isidentifier(), "the name of a parameter is no identifier")
        require(passing in _PASSING and len(default) <= 1, f"the parameter `{name}` is of no known sort")
        value = self._values.value(default[0]) if default else inspect.Parameter.empty
        return inspect.Parameter(name, _PASSING[passing], default=value)

    def _annotation(self, record: Fields) -> Annotation:
        role: Any = record.text("role")
        name = record.optional("type", str)
        kind = None if name is None else self._values.value({"symbol": name})
        require(role in _ROLES, "a parameter has no known role")
        require(isinstance(kind, type) or (kind is None and role != "scalar"), "a parameter's type is no type")
        return Annotation(role, kind)

    def _binary(self, record: Fields) -> Binary:
        code, source = (item_at(self._blobs, record.raw(part), "a blob") for part in ("code", "source"))
        return Binary(code=code, source=self._text(source))


def _location(place: Fields) -> Location:
    start, end = (None if place.raw(name) is None else place.number(name) for name in ("start", "end"))
    return Location(place.text("file"), place.number("line", 1), start, end, place.text("text"))
