"""Finds all that a call depends on, and writes the lines that check it is still so.

That is its arguments, and whatever the function can reach by the names that it and its helpers mention. The lines walk
from the arguments and the functions' namespaces, so they hold no array, and no object that holds one.
"""

from __future__ import annotations

import argparse
import collections
import functools
import importlib.util
import io
import keyword
import pickle
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from anabranch.errors import Error
from anabranch.frontend import MISSING, records
from anabranch.frontend.model.dependencies import is_stable
from anabranch.kernels.definition import Kernel, source_of
from anabranch.programs.functions import trees
from anabranch.programs.functions.mentions import Use, mentions_of
from anabranch.runtime.arrays.array import VIEW_ATTRIBUTE, Array, view_of

_READ: AbstractSet[Use] = frozenset({"read"})
_REFLECTION = frozenset(
    {"getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple", "replace", "copy", "deepcopy", "format", "eval"}
)
"""Names by which code may read attributes that it does not mention."""
_WRAPPED = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget",),
}
"""For objects that are nothing but their parts, the attributes that hold those."""


class Input(NamedTuple):
    """An array that a call finds."""

    variable: str
    """The variable that holds it. That of its view ends in `v`."""
    array: Array


class _Place(NamedTuple):
    """A value that is yet to be looked at."""

    expression: str | None
    """How a call gets it, or None if it is taken never to be replaced."""
    name: str
    value: Any
    uses: AbstractSet[Use] = _READ


class Watch:
    """The state of a function, and the arguments of a call, at one moment."""

    def __init__(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], labels: list[str], owners: int
    ) -> None:
        """`labels` names the positional arguments. The first `owners` of those are `self`, and may be any object."""
        self._owners = owners
        self._package = str(getattr(function, "__module__", "")).partition(".")[0]
        self._attributes: dict[str, set[Use]] = {}
        self._dotted: set[tuple[str, str]] = set()
        self._reflects = False
        self.tallied: set[str] = set()
        """The names of what the code adds to, and is not watched unless it reads that too."""
        known = None
        while known != (known := (sum(map(len, self._attributes.values())), len(self._dotted), self._reflects)):
            self._walk(function, args, kwargs, labels)  # An object's attributes may be named by code that is met later.

    def _walk(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], labels: list[str]) -> None:
        self.lines: list[str] = []
        """They return `MISS` or raise, unless all is as it was."""
        self.namespace: dict[str, Any] = {"MISS": MISSING}
        self.inputs: list[Input] = []
        self.shared: set[str] = set()
        """The variables of the inputs that the function can reach other than as the leaves of its arguments."""
        self.facts: dict[str, Hashable] = {}
        """A key for each value but arrays, by the user's name for it."""
        self.variables: dict[int, str] = {}
        """The variable of each array and each object, by identity."""
        self.unwatchable: str | None = None
        """The name of something whose changes cannot be seen."""
        self.objects: dict[str, object] = {}
        """The value of each of those variables."""
        self._namespaces: set[tuple[int, str]] = set()
        self._places = collections.deque([_Place(None, getattr(function, "__name__", "the function"), function)])
        self._require(f"len(args) == {len(args)}", f"[*kwargs] == {[*kwargs]!r}" if kwargs else "not kwargs")
        for at, value in enumerate(args):
            place = _Place(f"args[{at}]", labels[at], value)
            (self._places.append if at < self._owners else self._argument)(place)
        for name, value in kwargs.items():
            self._argument(_Place(f"kwargs[{name!r}]", name, value))
        while self._places:
            self._visit(self._places.popleft())

    def constant(self, value: object) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def _require(self, *conditions: str) -> None:
        self.lines.append(f"if not ({' and '.join(conditions)}): return MISS")

    def _bind(self, place: _Place) -> str:
        self.lines.append(f"t{len(self.lines)} = {place.expression or self.constant(place.value)}")
        return f"t{len(self.lines) - 1}"

    def _argument(self, place: _Place) -> None:
        value = place.value
        if isinstance(value, Array):
            self._array(place)
        elif not trees.is_plain(value) and (entries := trees.entries(value)) is not None:
            self._class(type(value))
            for inner in self._container(place, self._bind(place), entries):
                self._argument(inner)
        elif type(value).__eq__ is not object.__eq__ or trees.is_plain(value) or _is_known_by_identity(value):
            self._places.append(place)
        else:
            raise Error.also(TypeError)(
                f"a fused function cannot take {place.name}, since a {type(value).__name__} cannot be compared by value",
                code="fused-argument",
                hint="pass the numbers and arrays that it holds, or make its class a dataclass or a NamedTuple",
            )

    def _array(self, place: _Place) -> str:
        array, name = place.value, self.constant
        if (variable := self.variables.get(id(array))) is not None:
            self._require(f"{place.expression or name(array)} is {variable}")
            return variable
        variable = self.variables[id(array)] = self._bind(place)
        self.objects[variable] = array
        view, v = view_of(array), f"{variable}v"
        self._require(
            f"type({variable}) is {name(type(array))}",
            f"({v} := {variable}.{VIEW_ATTRIBUTE}).signature is {name(view.signature)}",
            f"{v}.shape == {name(view.shape)} and {v}.strides == {name(view.strides)}",
        )
        if hasattr(array, "__dict__"):
            self._places.append(_Place(f"{variable}.__dict__", f"vars({place.name})", vars(array)))
        self.inputs.append(Input(variable, array))
        return variable

    def _container(self, place: _Place, variable: str, entries: dict[Any, Any]) -> Iterator[_Place]:
        value, name, kind = place.value, self.constant, type(place.value)
        self._require(f"type({variable}) is {name(kind)}")
        self.facts[f"the contents of {place.name}"] = len(entries)
        if trees.has_attributes(kind):
            if hasattr(value, "__dict__"):
                self._require(f"len({variable}.__dict__) == {len(vars(value))}")
            for key, item in entries.items():
                yield _Place(_attribute(variable, key), f"{place.name}.{key}", item)
            return
        self._require(f"len({variable}) == {len(entries)}")
        if isinstance(value, Mapping) and all(type(key) is str for key in entries):
            self._require(f"[*{variable}] == {[*entries]!r}")
        elif isinstance(value, Mapping):
            self._places.append(_Place(f"[*{variable}]", f"the keys of {place.name}", [*entries]))
        held = variable if kind in (tuple, list) else self._bind(place._replace(expression=_listed(variable, value)))
        if len(entries) > 8 and all(map(trees.is_plain, entries.values())):
            self._plain(_Place(f"tuple({held})", place.name, tuple(entries.values())))
            return
        for at, (key, item) in enumerate(entries.items()):
            label = repr(key) if trees.is_plain(key) else at
            yield _Place(f"{held}[{at}]", f"{place.name}[{label}]", item)

    def _plain(self, place: _Place) -> None:
        name, key = self.constant, trees.plain_key(place.value)
        self.facts[place.name] = key
        if place.expression is not None:
            kind, value = type(place.value), name(place.value)
            same = f"{name(trees.plain_key)}(t) == {name(key)}"
            if kind in (int, str) or (kind is float and 0 != place.value == place.value):
                same = f"type(t) is {name(kind)} and t == {value}"
            self._require(f"(t := {place.expression}) is {value} or {same}")

    def _same(self, place: _Place) -> str:
        """Require the very object, which is then held."""
        variable = self.constant(place.value)
        self.facts[place.name] = id(place.value)
        if place.expression is not None:
            self._require(f"{place.expression} is {variable}")
        return variable

    def _visit(self, place: _Place) -> None:
        value, kind = place.value, type(place.value)
        if place.uses == {"tallied"} and _is_tally(value):
            self.tallied.add(place.name.rpartition(".")[2])
        elif isinstance(value, Array):
            self.shared.add(self._array(place))
        elif trees.is_plain(value):
            self._plain(place)
        elif isinstance(value, ModuleType):
            self._module(place)
        elif id(value) in self.variables:
            self._require(f"{place.expression or self.constant(value)} is {self.variables[id(value)]}")
        elif kind in _WRAPPED or (kind is BuiltinMethodType and _has_state(value.__self__)):
            variable = self._bind(place)
            self._require(f"type({variable}) is {self.constant(kind)}")
            for part in _WRAPPED.get(kind, ("__name__", "__self__")):
                self._places.append(_Place(f"{variable}.{part}", f"{place.name}.{part}", getattr(value, part)))
        elif isinstance(value, Kernel):
            self._kernel(place)
        else:
            self.variables[id(value)] = variable = self._object(place)
            self.objects[variable] = value

    def _object(self, place: _Place) -> str:
        value, kind, name = place.value, type(place.value), self.constant
        if isinstance(value, type):
            self._class(value)
            return self._same(place)
        if kind is FunctionType and self._is_users(value.__globals__.get("__name__")):
            self._function(variable := self._same(place), value)
            return variable
        is_users = self._is_users(kind.__module__) or kind in (SimpleNamespace, argparse.Namespace)
        if not is_users and _is_known_by_identity(value):
            variable = self._same(place)
            if (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")) is not None:
                self._places.append(_Place(None, place.name, wrapped))
            return variable
        variable = self._bind(place)
        if isinstance(value, tuple | list | Mapping | AbstractSet | collections.deque):
            entries = dict(value.items() if isinstance(value, Mapping) else enumerate(value))
            self._places += self._container(place, variable, entries) if not trees.has_attributes(kind) else ()
            if trees.has_attributes(kind):
                items = _Place(f"[*{variable}]", place.name, [*value])
                self._places.append(
                    _Place(f"dict({variable})", place.name, entries) if hasattr(value, "keys") else items
                )
        elif not is_users:
            read = _measures if place.uses == {"measured"} and trees.is_foreign(value) else _state
            if (state := read(value)) is not None:
                self.facts[place.name] = state
                self._require(f"{name(read)}({variable}) == {name(state)}")
                return variable
            if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                self.unwatchable = place.name
            self._same(place)
        if is_users or (hasattr(value, "__dict__") and not isinstance(value, Mapping)):
            self._instance(place, variable)
        return variable

    def _instance(self, place: _Place, variable: str) -> None:
        value, kind = place.value, type(place.value)
        self._require(f"type({variable}) is {self.constant(kind)}")
        if kind.__eq__ is object.__eq__:  # By number, so that it can die. An heir to that must still match in all else.
            self.facts[place.name] = id(value)
            self._require(f"id({variable}) == {id(value)}")
        self._class(kind)
        own = list(getattr(value, "__dict__", ()))
        if hasattr(value, "__dict__"):
            self.facts[f"the attributes of {place.name}"] = frozenset(own)
            self._require(f"{variable}.__dict__.keys() == {self.constant(set(own))}")
        slots = [key for base in kind.__mro__ for key, member in vars(base).items() if type(member) is _SLOT]
        everything = self._reflects or records.is_record(kind) or hasattr(kind, "__getattr__")
        for key in [*own, *slots]:
            if not (uses := self._attributes.get(key, _READ if everything else None)):
                continue
            if key in slots:
                found, read = getattr(value, key, None), f"getattr({variable}, {key!r}, None)"
            else:
                found = vars(value)[key]
                read = f"{variable}.__dict__[{key!r}]" if hasattr(kind, key) else _attribute(variable, key)
            self._places.append(_Place(read, f"{place.name}.{key}", found, uses))

    def _class(self, kind: type) -> None:
        for base in kind.__mro__:
            for key, member in list(vars(base).items()) if self._is_users(base.__module__) else ():
                function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
                if key.startswith("__") and key.endswith("__"):
                    is_read = isinstance(function, FunctionType) and not records.is_generated(function)
                    is_read = is_read and (key != "__init__" or base.__name__ in self._called)
                else:
                    is_read = (key in self._attributes or self._reflects) and type(member) is not _SLOT
                if is_read and self._is_new(base, key):
                    read = f"{self.constant(vars(base))}[{key!r}]" + ".__func__" * (function is not member)
                    uses = self._attributes.get(key, _READ)
                    self._places.append(_Place(read, f"{base.__name__}.{key}", function, uses))

    @property
    def _called(self) -> set[str]:
        return {key for _, key in self._namespaces} | self._attributes.keys()

    def _is_new(self, holder: object, key: str) -> bool:
        count = len(self._namespaces)
        self._namespaces.add((id(holder), key))
        return len(self._namespaces) > count

    def _module(self, place: _Place) -> None:
        """A user's module is watched as an object is. In a library's, only what the code spells out may have state."""
        module, spelling = place.value, place.name.rpartition(".")[2]
        variable, is_users = self._same(place), self._is_users(module.__name__)
        if is_users:
            keys = [key for key in vars(module) if key in self._attributes]
        else:
            keys = sorted(key for owner, key in self._dotted if owner == spelling)
        for key in keys:
            if self._is_new(module, key) and (found := getattr(module, key, MISSING)) is not MISSING:
                read = None if is_stable(module.__name__) else _attribute(variable, key)
                self._places.append(_Place(read, f"{place.name}.{key}", found, self._attributes[key]))

    def _kernel(self, place: _Place) -> None:
        """What a kernel compiles in is learnt from its launches, but not what it reads of `self` at each."""
        if hasattr(place.value, "__self__"):
            variable = self._bind(place)
            self._require(f"hash({variable}) == {hash(place.value)}")
            self._places.append(_Place(f"{variable}.__self__", f"{place.name}.__self__", place.value.__self__))
        else:
            self._same(place)
        if "self" in (source := source_of(place.value)).signature.parameters:
            self._places.append(_Place(None, place.name, source.function))

    def _function(self, variable: str, function: FunctionType) -> None:
        code, names, places = function.__code__, function.__globals__, self._places
        mentions = mentions_of(code)
        for key, uses in mentions.attributes.items():
            self._attributes.setdefault(key, set()).update(uses)
        self._dotted |= mentions.dotted
        self._reflects |= not _REFLECTION.isdisjoint([*mentions.variables, *mentions.attributes])
        self._same(_Place(f"{variable}.__code__", f"the code of {function.__name__}", code))
        for key in ("__defaults__", "__kwdefaults__"):
            if (defaults := getattr(function, key)) is not None:
                places.append(_Place(f"{variable}.{key}", f"a default of {function.__name__}", defaults))
        for key in vars(function).keys() & self._attributes.keys():
            read = f"{variable}.__dict__[{key!r}]"
            places.append(_Place(read, f"{function.__name__}.{key}", vars(function)[key], self._attributes[key]))
        cells, holder = dict(zip(code.co_freevars, function.__closure__ or (), strict=True)), self.constant(names)
        for key, uses in mentions.variables.items():
            if key in cells:
                try:
                    places.append(
                        _Place(f"{self.constant(cells[key])}.cell_contents", key, cells[key].cell_contents, uses)
                    )
                except ValueError:
                    self.unwatchable = key
            elif key in names:
                self._is_new(names, key)
                places.append(_Place(f"{holder}[{key!r}]", key, names[key], uses))
            elif key not in code.co_cellvars and self._is_new(names, key):
                self.facts[key] = None
                self._require(f"{key!r} not in {holder}")
        for level, module in mentions.imports:
            self._imported(importlib.util.resolve_name("." * level + module, names.get("__package__")))

    def _imported(self, module: str) -> None:
        for name in dict.fromkeys((module.partition(".")[0], module)):
            self.facts[f"the module {name}"] = name in sys.modules
            if name in sys.modules:
                self._places.append(_Place(None, name, sys.modules[name]))

    def _is_users(self, module_name: object) -> bool:
        """Whether a module is the user's, or of a library of kernels. The insides of other libraries are not watched."""
        name = str(module_name)
        package = name.partition(".")[0]
        if is_stable(name) or package.startswith("anabranch_"):
            return False
        names = getattr(sys.modules.get(name), "__dict__", {})
        if package in (self._package, "__main__"):
            return True
        if package in sys.stdlib_module_names:
            return False
        return "-packages" not in str(names.get("__file__")) or any(map(_is_ours, list(names.values())))


class _Slotted:
    __slots__ = ("slot",)


_SLOT = type(vars(_Slotted)["slot"])


def _attribute(variable: str, key: str) -> str:
    return f"{variable}.{key}" if key.isidentifier() and not keyword.iskeyword(key) else f"getattr({variable}, {key!r})"


def _listed(variable: str, value: Iterable[Any]) -> str:
    return f"[*{variable}.values()]" if isinstance(value, Mapping) else f"[*{variable}]"


def _is_ours(value: object) -> bool:
    module = value.__name__ if type(value) is ModuleType else type(value).__module__
    return str(module).partition(".")[0] == "anabranch"


def _is_known_by_identity(value: object) -> bool:
    """Whether a value is code, or a handle such as a device, so that it means the same while it is the same object."""
    return callable(value) or isinstance(value, ModuleType) or _is_ours(value)


def _has_state(owner: object) -> bool:
    return owner is not None and not isinstance(owner, ModuleType | type)


def _is_tally(value: Any) -> bool:
    """Whether a value is a count or a log, and not an array that is updated, nor an object with such a method."""
    if isinstance(value, list | set | dict | collections.deque):
        return not any(isinstance(each, Array) for each in (value.values() if isinstance(value, dict) else value))
    return trees.is_plain(value)


def _measures(array: Any) -> Hashable:
    return type(array), tuple(array.shape), array.dtype


def _state(value: object) -> Hashable:
    """All that can be seen of a library's object, such as a table or a random generator; or None."""
    if type(value) is np.ndarray:
        return value.shape, value.dtype, value.tobytes()
    try:
        return None if isinstance(value, Iterator) else pickle.dumps(value)
    except Exception:
        return None
