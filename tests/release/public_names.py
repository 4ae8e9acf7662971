"""Describes all that a release promises to keep. Run it to write `public_names.txt` again.

The text is the same on every version of Python and NumPy, so it holds no annotation, and nothing inherited from theirs.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import tomllib
import typing
from pathlib import Path

import click
import numpy as np

import anabranch as ab
from anabranch.cli import main
from anabranch.kernels.launch import Launch
from anabranch.runtime.discovery.device_state import BackendStatus
from anabranch.runtime.memory.pool import MemoryUse
from anabranch.spi import hooks

STORED = Path(__file__).with_suffix(".txt")
ROOT = Path(__file__).parents[2]

MODULES = (
    "anabranch",
    "anabranch.algorithms",
    "anabranch.random",
    "anabranch.spi",
    "anabranch.spi.ir",
    "anabranch.spi.codegen",
    "anabranch_conformance",
    "anabranch_dask",
    "anabranch_trace",
)
# Users hold these, although no public module names them.
UNNAMED = {"anabranch.backends()[0]": BackendStatus, "context.memory()": MemoryUse, "kernel[grid]": Launch}
MADE_BY_THE_LIBRARY = {ab.Array, ab.CompiledKernel, ab.Device, ab.Flow, ab.Kernel, ab.Scope, ab.Task, Launch}
PROTOCOLS = """aenter aexit anabranch_send array await bool call contains cuda_array_interface cuda_stream dlpack
    dlpack_device enter exit float getitem int iter len setitem"""
SPECIAL_NAMES = {f"__{name}__" for name in PROTOCOLS.split()}


def find(path):
    package, *names = path.split(".")
    return functools.reduce(getattr, names, importlib.import_module(package))


def describe():
    named = {f"{path}.{name}": getattr(find(path), name) for path in MODULES for name in sorted(find(path).__all__)}
    named |= UNNAMED
    public = {value for value in named.values() if isinstance(value, type)}
    lines = [line for name, value in named.items() for line in _describe(name, value, public)]
    lines += [f"hook {name}{_signature(hook)}" for name, hook in vars(hooks).items() if name.startswith("anabranch_")]
    lines += _commands(main, "anabranch")
    lines += _packaging()
    return "\n".join(lines) + "\n"


def _describe(name, value, public):
    if inspect.ismodule(value):
        return [f"module {name}"]
    if isinstance(value, type) and _is_ours(value):
        return _class(name, value, public)
    if inspect.isfunction(value):
        return [f"def {name}{_signature(value)}"]
    return [name if name.endswith("__version__") else f"{name} = {_value(value)}"]


def _is_ours(kind):
    return kind.__module__.startswith("anabranch")


def _class(name, kind, public):
    """Members of private bases count as the class's own, and public bases are only named."""
    bases = [base for base in kind.__mro__[1:] if base in public or base.__module__ == "builtins"]
    bases = [base for base in bases if not any(base in other.__mro__[1:] for other in bases) and base is not object]
    members = {}
    for owner in reversed(kind.__mro__):
        if _is_ours(owner) and not any(issubclass(base, owner) for base in bases):
            members |= {each: each for each in _instance_attributes(owner)}
            members |= {each: _member(each, value) for each, value in vars(owner).items() if _is_public(each)}
    lines = [members[each] for each in sorted(members) if _is_public(each) and members[each]]
    if issubclass(kind, enum.Enum):
        lines = [f"{each.name} = {_value(each.value)}" for each in kind] + [each for each in lines if " = " not in each]
    elif dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
        fields = inspect.signature(kind).parameters
        lines = [f"fields{_signature(kind)}", *(each for each in lines if each.split()[0] not in fields)]
    elif "__init__" in vars(kind) and not getattr(kind, "_is_protocol", False) and kind not in MADE_BY_THE_LIBRARY:
        lines.insert(0, f"__init__{_signature(kind.__init__)}")
    heading = f"({', '.join(base.__name__ for base in bases)})" if bases else ""
    return [f"class {name}{heading}", *(f"    {line}" for line in lines)]


def _is_public(name):
    return not name.startswith("_") or name in SPECIAL_NAMES


def _instance_attributes(kind):
    """Those that the class declares, and those that its methods assign."""
    names = set(inspect.get_annotations(kind))
    for method in filter(inspect.isfunction, vars(kind).values()):
        if method.__code__.co_qualname.startswith(kind.__qualname__):
            tree = ast.parse(f"if True:\n{inspect.getsource(method)}")
            names |= {node.attr for node in ast.walk(tree) if _is_assigned_on_self(node)}
    return names


def _is_assigned_on_self(node):
    return isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"


def _member(name, value):
    abstract = "abstract " * getattr(value, "__isabstractmethod__", False)
    if isinstance(value, classmethod | staticmethod):
        return f"{abstract}{type(value).__name__} {name}{_signature(value.__func__)}"
    if inspect.isfunction(value):
        return f"{abstract}def {name}{_signature(value)}"
    if isinstance(value, property):
        return f"{abstract}{name}{' (settable)' * (value.fset is not None)}"
    return name if hasattr(value, "__get__") and not isinstance(value, enum.Enum) else f"{name} = {_value(value)}"


class _Shown(str):
    __repr__ = str.__str__


def _signature(function):
    parameters = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else _Shown(_value(each.default))
        )
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def _value(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, type) and issubclass(value, np.generic):
        return f"numpy.{np.dtype(value)}"
    if typing.get_origin(value) is typing.Literal:
        return " | ".join(map(repr, typing.get_args(value)))
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_value, value)))}}}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_value, value))})"
    return repr(value) if value is None or isinstance(value, int | float | str | bytes) else "..."


def _commands(command, name):
    context = click.Context(command)
    spellings = ["/".join([*each.opts, *each.secondary_opts]) for each in command.params]
    yield " ".join(["command", name, *spellings])
    for child in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(command.get_command(context, child), f"{name} {child}")


def _packaging():
    for folder in (ROOT, ROOT / "backends" / "webgpu"):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        yield from (f"extra {project['name']}[{extra}]" for extra in sorted(project.get("optional-dependencies", ())))
        for group, entries in sorted(project["entry-points"].items()):
            yield from (f"entry point {group}: {entry}" for entry in sorted(entries))


if __name__ == "__main__":
    STORED.write_text(describe(), encoding="utf-8", newline="\n")
