"""Finds all that a call depends on: its arguments, and whatever the function can reach by the names that it mentions.

The guards walk from the arguments and the functions' namespaces, so they hold no array, and no object that holds one.
An attribute is watched if any code that was met mentions its name.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import functools
import importlib.util
import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from anabranch.errors import Error
from anabranch.frontend import MISSING, records
from anabranch.frontend.model.dependencies import is_stable
from anabranch.kernels.definition import Kernel, source_of
from anabranch.programs.functions import libraries, trees
from anabranch.programs.functions.guards import READ, Guards, Place, attribute
from anabranch.programs.functions.mentions import Use, mentions_of
from anabranch.runtime.arrays.array import Array

_REFLECTION = frozenset({"getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple"})
"""Names by which code may read attributes that it does not mention."""
_MAKING = ("__init__", "__post_init__", "__new__")
_UNCALLED = ("__repr__", "__del__", "__getstate__", "__setstate__", "__reduce__", "__annotate_func__")
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
}
"""For objects that are nothing but their parts, the attributes that hold those."""


class Watch(Guards):
    """The state of a function, and the arguments of a call, at one moment."""

    def __init__(self, function: Any, owners: Sequence[Place], arguments: Sequence[Place]) -> None:
        """The `owners` are the `self` of a method, which may be any object."""
        package = str(function.__module__).partition(".")[0] if isinstance(function, FunctionType | MethodType) else ""
        self._is_users = functools.cache(functools.partial(libraries.is_users, own_package=package))
        self._attributes: dict[str, set[Use]] = {}
        self._dotted: set[tuple[str, str]] = set()
        self._reflects = False
        known = None
        # An object's attributes may be named by code that is met later, so it starts again until no name is new.
        while known != (known := (sum(map(len, self._attributes.values())), len(self._dotted), self._reflects)):
            super().__init__()
            self.shared: set[str] = set()
            """The variables of the inputs that the function can reach other than as the leaves of its arguments."""
            self.tallied: set[str] = set()
            """The names of what the code only adds to, which is not watched."""
            self.unwatchable: str | None = None
            """The name of something whose changes cannot be seen."""
            self._met: set[tuple[int, str]] = set()
            for place in arguments:
                self._argument(place)
            self.pending += [*owners, Place(None, getattr(function, "__name__", "the function"), function)]
            while self.pending:
                self._visit(self.pending.popleft())

    def _is_new(self, holder: object, key: str) -> bool:
        count = len(self._met)
        self._met.add((id(holder), key))
        return len(self._met) > count

    def _argument(self, place: Place) -> None:
        value, kind = place.value, type(place.value)
        if isinstance(value, Array):
            self.array(place)
        elif trees.is_plain(value):
            self.plain(place)
        elif (entries := trees.entries(value)) is not None:
            self._class(kind)
            for inner in self.container(place, self.typed(place), entries):
                self._argument(inner)
        elif libraries.has_equality(kind) or callable(value) or libraries.is_known_by_identity(value):
            self.pending.append(place)
        else:
            raise Error.also(TypeError)(
                f"a fused function cannot take {place.name}, since a {kind.__name__} cannot be compared by value",
                code="fused-argument",
                hint="pass the numbers and arrays that it holds, or make its class a dataclass or a NamedTuple",
            )

    def _visit(self, place: Place) -> None:
        value, kind = place.value, type(place.value)
        parts = next((parts for base, parts in _PARTS.items() if isinstance(value, base)), None)
        if kind is BuiltinMethodType and not isinstance(value.__self__, ModuleType | type | None):
            parts = "__name__", "__self__"
        if place.uses == {"tallied"} and _is_tally(value):
            self.tallied.add(place.name.rpartition(".")[2])
        elif isinstance(value, Array):
            self.shared.add(self.array(place))
        elif trees.is_plain(value):
            self.plain(place)
        elif isinstance(value, ModuleType):
            self._module(place)
        elif place.uses == {"measured"} and not self._is_users(kind.__module__) and trees.is_foreign(value):
            self._compared(place, self.typed(place), libraries.measures_of)
        elif parts is not None:
            variable = self.typed(place)
            self.pending += [Place(f"{variable}.{part}", place.name, getattr(value, part)) for part in parts]
        elif isinstance(value, Kernel):
            self._kernel(place)
        elif self.again(place) is None:
            self.note(self._object(place), value)

    def _compared(self, place: Place, variable: str, read: Any) -> bool:
        """Require that a function of the value gives the same, unless it gives None."""
        if (state := read(place.value)) is not None:
            self.facts.append((place.name, state))
            self.require(f"{self.constant(read)}({variable}) == {self.constant(state)}")
        return state is not None

    def _object(self, place: Place) -> str:
        value, kind = place.value, type(place.value)
        is_users = self._is_users(kind.__module__) or kind in (SimpleNamespace, argparse.Namespace)
        if isinstance(value, type) or (not is_users and libraries.is_known_by_identity(value)):
            self._code(place, variable := self.same(place))
            return variable
        variable, is_opaque = self.typed(place), not is_users or isinstance(value, (*libraries.SCALARS, np.ndarray))
        if isinstance(value, tuple | list | dict):
            entries = dict(value.items() if isinstance(value, dict) else enumerate(value))
            self.pending += self.container(place, variable, entries)
        elif isinstance(value, Mapping):
            self.pending.append(Place(f"dict({variable})", place.name, dict(value)))
        elif isinstance(value, AbstractSet | collections.deque):
            self.pending.append(Place(f"[*{variable}]", place.name, [*value]))
        elif is_opaque and not self._compared(place, variable, libraries.state_of):
            self.same(place)
            if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                self.unwatchable = place.name
            is_users = hasattr(value, "__dict__")
        if is_users:
            self._instance(place, variable)
        return variable

    def _code(self, place: Place, variable: str) -> None:
        """Follow a class or a function of the user's, or the functions that a library's has wrapped."""
        value = place.value
        if isinstance(value, type):
            self._class(value, is_called=True)
        elif type(value) is FunctionType and self._is_users(value.__globals__.get("__name__")):
            self._function(variable, value)
        elif callable(value):
            inner = [getattr(value, "__wrapped__", None), *map(_contents, getattr(value, "__closure__", None) or ())]
            self.pending += [Place(None, place.name, each) for each in inner if callable(each)]

    def _instance(self, place: Place, variable: str) -> None:
        value, kind = place.value, type(place.value)
        if not libraries.has_equality(kind):
            # By number, so that it can die. An heir to that number must still match in all else.
            self.facts.append((place.name, id(value)))
            self.require(f"id({variable}) == {id(value)}")
        self._class(kind)
        own = dict(getattr(value, "__dict__", {}))
        if hasattr(value, "__dict__"):
            self.facts.append((f"the attributes of {place.name}", frozenset(own)))
            self.require(f"{variable}.__dict__.keys() == {self.constant(set(own))}")
        reads = {
            key: f"{variable}.__dict__[{key!r}]" if hasattr(kind, key) else attribute(variable, key) for key in own
        }
        for base in kind.__mro__:
            for key, member in vars(base).items():
                if type(member) is MemberDescriptorType:
                    own[key], reads[key] = getattr(value, key, None), f"getattr({variable}, {key!r}, None)"
        forwards = hasattr(kind, "__getattr__") and self._is_users(kind.__module__)
        unnamed = READ if self._reflects or forwards or records.is_record(kind) else None
        for key, found in own.items():
            if uses := self._attributes.get(key, unnamed):
                self.pending.append(Place(reads[key], f"{place.name}.{key}", found, uses))

    def _class(self, kind: type, *, is_called: bool = False) -> None:
        for base in kind.__mro__:
            for key, member in list(vars(base).items()) if self._is_users(base.__module__) else ():
                function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
                if key.startswith("__") and key.endswith("__"):
                    is_read = callable(function) and key not in _UNCALLED and (is_called or key not in _MAKING)
                    is_read = is_read and not records.is_generated(function)
                else:
                    is_read = (key in self._attributes or self._reflects) and type(member) is not MemberDescriptorType
                if is_read and self._is_new(base, key):
                    read = f"{self.constant(vars(base))}[{key!r}]" + ".__func__" * (function is not member)
                    self.pending.append(
                        Place(read, f"{base.__name__}.{key}", function, self._attributes.get(key, READ))
                    )

    def _module(self, place: Place) -> None:
        """A user's module is watched as an object is, and a library's only for what the code spells out."""
        module, spelling, variable = place.value, place.name.rpartition(".")[2], self.same(place)
        if self._is_users(module.__name__):
            keys = [
                key for key in list(vars(module)) if key in self._attributes or (self._reflects and key[:2] != "__")
            ]
        else:
            keys = sorted(key for owner, key in self._dotted if owner == spelling)
        for key in keys:
            if self._is_new(module, key) and (found := getattr(module, key, MISSING)) is not MISSING:
                read = None if is_stable(module.__name__) else attribute(variable, key)
                self.pending.append(Place(read, f"{place.name}.{key}", found, self._attributes.get(key, READ)))

    def _kernel(self, place: Place) -> None:
        """What a kernel compiles in is learnt from its launches, but not what it reads of `self` at each."""
        if hasattr(place.value, "__self__"):
            variable = self.typed(place)
            self.require(f"hash({variable}) == {hash(place.value)}")
            self.pending.append(Place(f"{variable}.__self__", place.name, place.value.__self__))
        else:
            self.same(place)
        if "self" in (source := source_of(place.value)).signature.parameters:
            self.pending.append(Place(None, place.name, source.function))

    def _function(self, variable: str, function: FunctionType) -> None:
        code, names, name, places = function.__code__, function.__globals__, function.__name__, self.pending
        mentions = mentions_of(code)
        for key, uses in mentions.attributes.items():
            self._attributes.setdefault(key, set()).update(uses)
        self._dotted |= mentions.dotted
        self._reflects |= not _REFLECTION.isdisjoint([*mentions.globals, *mentions.attributes])
        self.same(Place(f"{variable}.__code__", f"the code of {name}", code))
        for key in ("__defaults__", "__kwdefaults__"):
            if (defaults := getattr(function, key)) is not None:
                places.append(Place(f"{variable}.{key}", f"a default of {name}", defaults))
        for key in sorted(vars(function).keys() & self._attributes.keys()):
            read = f"{variable}.__dict__[{key!r}]"
            places.append(Place(read, f"{name}.{key}", vars(function)[key], self._attributes[key]))
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if key in mentions.cells and (found := _contents(cell)) is not MISSING:
                places.append(Place(f"{self.constant(cell)}.cell_contents", key, found, mentions.cells[key]))
        for key, uses in mentions.globals.items():
            if key in names:
                places.append(Place(f"{self.constant(names)}[{key!r}]", key, names[key], uses))
            elif key in ("globals", "eval", "exec"):
                self.unwatchable = f"names through {key}()"
            elif self._is_new(names, key):
                self.facts.append((key, None))
                self.require(f"{key!r} not in {self.constant(names)}")
        for level, module in sorted(mentions.imports):
            whole = importlib.util.resolve_name("." * level + module, names.get("__package__"))
            for key in dict.fromkeys((whole.partition(".")[0], whole)):
                self.facts.append((f"the module {key}", key in sys.modules))
                places += [Place(None, key, sys.modules[key])] if key in sys.modules else []


def _contents(cell: Any) -> object:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return MISSING


def _is_tally(value: Any) -> bool:
    """Whether a value is a count or a log, and not an array that is updated, nor an object with such a method."""
    if not isinstance(value, int | float | list | dict | set | collections.deque):
        return False
    leaves: list[object] = []
    trees.flatten([*value] if isinstance(value, set | collections.deque) else value, leaves)
    return all(map(trees.is_plain, leaves))
