"""`ab.load_module`: reads one of our files, or finds the plugin that reads another kind."""

from __future__ import annotations

import os
from pathlib import Path

from anabranch.errors import ModuleError
from anabranch.modules import container, file_io
from anabranch.modules.registry import Module, SourcedModule, stored_module
from anabranch.modules.system import system_library
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.discovery import plugins
from anabranch.spi import ModuleLoader

_HEAD_BYTES = 64


@in_default_mode
def load_module(path: str | os.PathLike[str]) -> Module:
    """Load the module in a file that `Module.export` wrote, or that a plugin reads, such as a shared library.

    No Python from the file is run. Binaries in it are native code: trust it as you would a shared library.
    """
    path = file_io.as_path(path)
    with file_io.reading(path) as (file, size):
        head = file.read(_HEAD_BYTES)
        if container.MAGIC.startswith(head[: len(container.MAGIC)]):
            file.seek(0)
            return read_module(container.unpack(file, size, str(path)), str(path))
    return _load_by_plugin(path.absolute(), head)


def read_module(contents: container.Contents, name: str) -> Module:
    """The module in the contents of one of our files. `name` is what errors call the file."""
    from anabranch.modules.manifest_reader import read_manifest  # A plugin's file needs no front end.

    return read_manifest(contents, name, stored_module, system_library)


def _load_by_plugin(path: Path, head: bytes) -> Module:
    problems = []
    offers = plugins.contributions("anabranch_module_loaders", ModuleLoader)  # type: ignore[type-abstract]
    for plugin, loaders, problem in offers:
        for loader in loaders:
            try:
                accepted = loader.accepts(path, head)
            except Exception as error:
                problem = plugins.describe_failure(error)
                continue
            if accepted:
                return _load(plugin, loader, path)
        if problem:
            problems.append(f"{plugin}: {problem}")
    raise ModuleError(
        f"{path} is not a module file, or its signature is damaged, and no plugin reads it",
        code="not-a-module",
        note="; ".join(problems) or None,
        hint="module files are written by Module.export",
    )


def _load(plugin: str, loader: ModuleLoader, path: Path) -> Module:
    try:
        return SourcedModule(path.stem, loader.load(path))
    except ModuleError:
        raise
    except Exception as error:
        message = f"the plugin {plugin} could not load {path}: {type(error).__name__}: {error}"
        raise ModuleError(message, code="module-file") from error
