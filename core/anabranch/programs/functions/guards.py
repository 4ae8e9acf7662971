"""Writes the lines that check that arrays, containers and plain values are like those of an earlier call."""

from __future__ import annotations

import collections
import keyword
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, NamedTuple

from anabranch.frontend import MISSING
from anabranch.programs.functions import trees
from anabranch.programs.functions.mentions import Use
from anabranch.runtime.arrays.array import VIEW_ATTRIBUTE, Array, view_of

READ: AbstractSet[Use] = frozenset({"read"})
_FEW = 8
"""The most plain values of a container that get a line each."""


class Input(NamedTuple):
    """An array that a call finds."""

    variable: str
    """The variable that holds it. That of its view ends in `v`."""
    array: Array


class Place(NamedTuple):
    """A value, and where it was found."""

    expression: str | None
    """How a call gets it, or None if it is taken never to be replaced."""
    name: str
    """The user's name for it."""
    value: Any
    uses: AbstractSet[Use] = READ


class Guards:
    """Lines that return `MISS`, or raise, unless each value that was shown to this is still alike."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"MISS": MISSING}
        self.inputs: list[Input] = []
        self.array_tests: dict[str, range] = {}
        """The numbers of the lines that test the class and the layout of each input."""
        self.facts: list[tuple[str, Hashable]] = []
        """The user's name and a key for each value but arrays."""
        self.variables: dict[int, str] = {}
        """The variable of each array and each object, by identity."""
        self.objects: dict[str, object] = {}
        """The value of each of those variables."""
        self.pending: collections.deque[Place] = collections.deque()
        """The places that are yet to be looked at."""

    def constant(self, value: object) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def require(self, *conditions: str) -> None:
        if conditions:
            self.lines.append(f"if not ({' and '.join(conditions)}): return MISS")

    def bind(self, place: Place) -> str:
        """A new variable with the value."""
        self.lines.append(f"t{len(self.lines)} = {place.expression or self.constant(place.value)}")
        return f"t{len(self.lines) - 1}"

    def typed(self, place: Place) -> str:
        """A new variable with the value, which must have the same class."""
        variable = self.bind(place)
        self.require(f"type({variable}) is {self.constant(type(place.value))}")
        return variable

    def note(self, variable: str, value: object) -> None:
        self.variables[id(value)], self.objects[variable] = variable, value

    def again(self, place: Place) -> str | None:
        """If the object has been met before, require that it still is that one, and return its variable."""
        if (variable := self.variables.get(id(place.value))) is not None:
            self.require(f"{place.expression or self.constant(place.value)} is {variable}")
        return variable

    def same(self, place: Place) -> str:
        """Require the very object, which is then held."""
        variable = self.constant(place.value)
        self.facts.append((place.name, id(place.value)))
        if place.expression is not None:
            self.require(f"{place.expression} is {variable}")
        return variable

    def plain(self, place: Place) -> None:
        name, key = self.constant, trees.plain_key(place.value)
        self.facts.append((place.name, key))
        if place.expression is not None:
            kind, value = type(place.value), name(place.value)
            same = f"{name(trees.plain_key)}(t) == {name(key)}"
            if kind in (int, str) or (kind is float and 0 != place.value == place.value):
                same = f"type(t) is {name(kind)} and t == {value}"
            self.require(f"(t := {place.expression}) is {value} or {same}")

    def array(self, place: Place) -> str:
        if (variable := self.again(place)) is not None:
            return variable
        array, name, variable = place.value, self.constant, self.typed(place)
        view, v = view_of(array), f"{variable}v"
        self.require(
            f"({v} := {variable}.{VIEW_ATTRIBUTE}).signature is {name(view.signature)}",
            f"{v}.shape == {name(view.shape)} and {v}.strides == {name(view.strides)}",
        )
        self.array_tests[variable] = range(len(self.lines) - 2, len(self.lines))
        if hasattr(array, "__dict__"):
            self.pending.append(Place(f"{variable}.__dict__", f"vars({place.name})", vars(array)))
        self.note(variable, array)
        self.inputs.append(Input(variable, array))
        return variable

    def container(self, place: Place, variable: str, entries: dict[Any, Any]) -> Iterator[Place]:
        """Require its keys, and yield what it holds."""
        value, name, kind = place.value, self.constant, type(place.value)
        self.facts.append((f"the length of {place.name}", len(entries)))
        if trees.has_attributes(kind):
            if hasattr(value, "__dict__"):
                self.require(f"len({variable}.__dict__) == {len(vars(value))}")
            for key, item in entries.items():
                yield Place(attribute(variable, key), f"{place.name}.{key}", item)
            return
        held = variable
        if isinstance(value, Mapping):
            held = self.bind(place._replace(expression=f"[*{variable}.values()]"))
            if all(type(key) is str for key in entries):
                self.facts.append((f"the keys of {place.name}", tuple(entries)))
                self.require(f"[*{variable}] == {name([*entries])}")
            else:
                self.pending.append(Place(f"[*{variable}]", f"the keys of {place.name}", [*entries]))
        elif kind not in (tuple, list):
            held = self.bind(place._replace(expression=f"[*{variable}]"))
        self.require(f"len({held}) == {len(entries)}")
        if len(entries) > _FEW and all(map(trees.is_plain, items := tuple(entries.values()))):
            self.facts.append((place.name, trees.plain_key(items)))
            self.require(f"{name(_are_alike)}({held}, {name(items)})")
            return
        for at, (key, item) in enumerate(entries.items()):
            yield Place(f"{held}[{at}]", f"{place.name}[{repr(key) if trees.is_plain(key) else at}]", item)


def attribute(variable: str, key: str) -> str:
    return f"{variable}.{key}" if key.isidentifier() and not keyword.iskeyword(key) else f"getattr({variable}, {key!r})"


def _are_alike(items: Sequence[object], earlier: tuple[object, ...]) -> bool:
    return all(map(operator.is_, items, earlier)) or trees.plain_key(tuple(items)) == trees.plain_key(earlier)
