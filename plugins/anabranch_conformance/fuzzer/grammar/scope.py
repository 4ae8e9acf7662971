"""What a generator knows at one point of a kernel, and the dice that it throws."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from anabranch_conformance.fuzzer.grammar.tree import KINDS, Node
from anabranch_conformance.oracle.numbers import numbers_for
from anabranch_conformance.support.capabilities import dtypes_with

Production = TypeVar("Production", bound=Callable[..., Any])
_MOST_PICKS, _MOST_PICKS_IF_SMALL = 300, 10


class Dice(random.Random):
    """Each kernel has its own taste: it leaves some productions out, and favours others.

    A kernel with a little of everything would hardly ever qualify for a backend's fast paths.
    The dice also know what the device has, and whether the kernel is to be a small one.
    """

    def __init__(self, seed: int, capabilities: Set[str], small: bool) -> None:
        super().__init__(seed)
        self.numbers = numbers_for(capabilities)
        self.any_int = self.numbers.limits[int]
        self.dtypes = dtypes_with(capabilities)
        self.kinds = tuple(kind for kind in KINDS if not issubclass(kind, np.generic) or kind.__name__ in self.dtypes)
        self.small = small
        self.used: Counter[str] = Counter()
        self._taste: dict[Callable[..., Any], float] = {}
        self._names: Counter[str] = Counter()

    def is_spent(self) -> bool:
        """Whether the kernel is large enough. A huge one costs more to compile than it finds."""
        return self.used.total() >= (_MOST_PICKS_IF_SMALL if self.small else _MOST_PICKS)

    def some(self, *counts: int) -> int:
        """One of the counts, and in a small kernel the least."""
        return min(counts) if self.small else self.choice(counts)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, weights: Mapping[Production, float]) -> Production:
        for production in weights:
            if production not in self._taste:
                self._taste[production] = self.choice((0.02, 0.02, 1, 1, 1, 3))
        chosen = self.choices(list(weights), [weight * self._taste[key] for key, weight in weights.items()])[0]
        self.used[chosen.__name__] += 1
        return chosen

    def avoid(self, *productions: Callable[..., Any]) -> None:
        self._taste.update(dict.fromkeys(productions, 0))

    def recent(self, nodes: list[Node]) -> Node:
        """One of the nodes, more likely a late one."""
        return nodes[max(self.randrange(len(nodes)), self.randrange(len(nodes)))]

    def name(self, prefix: str) -> str:
        self._names[prefix] += 1
        return f"{prefix}{self._names[prefix]}"


@dataclass(frozen=True)
class Source:
    """An array that nobody writes at this point, so any element may be read."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    is_table: bool = False
    is_shared: bool = False


@dataclass(frozen=True)
class Cells:
    """The elements of an array that are this item's alone. A hole in `template` takes a number under `slots`."""

    template: str
    dtype: str
    slots: int = 1
    readable: bool = True


@dataclass(frozen=True)
class Tally:
    """An array that items only update, all by the same commutative atomic."""

    array: Source
    operation: str


@dataclass(frozen=True)
class Helper:
    """`call` has a hole for each parameter."""

    call: str
    parameters: tuple[type, ...]
    results: tuple[type, ...]


@dataclass
class Scope:
    dice: Dice
    trips: int
    """How many times loops may still repeat a statement here."""
    risk: float = 0.0
    """The chance that something which can fault is left unguarded."""
    depth: int = 0
    in_loop: bool = False
    results: tuple[type, ...] | None = None
    """What a `return` here gives, or None where there may be none."""
    coordinates: list[Node] = field(default_factory=list)
    """The item's position, the last axis last."""
    counters: list[Node] = field(default_factory=list)
    fixed: list[Node] = field(default_factory=list)
    """Python ints that are never assigned again, with their bounds."""
    values: list[Node] = field(default_factory=list)
    """Whatever else can be read."""
    variables: list[Node] = field(default_factory=list)
    """The values that can also be assigned."""
    uniform: list[Node] = field(default_factory=list)
    """The fixed ints and values that are the same in a whole group, or without groups in a whole row."""
    seen: list[Node] = field(default_factory=list)
    """Expressions that came earlier. Repeating them tempts an optimiser."""
    compared: list[tuple[Node, Node]] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    cells: list[Cells] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    helpers: list[Helper] = field(default_factory=list)

    def inner(self, **changes: Any) -> Scope:
        """A scope whose additions do not show here."""
        copies = {name: list(value) for name, value in vars(self).items() if isinstance(value, list)}
        return replace(self, **{**copies, "depth": self.depth + 1, **changes})

    def uniform_part(self) -> Scope:
        return Scope(
            self.dice,
            self.trips,
            fixed=[value for value in self.fixed if value in self.uniform],
            values=[value for value in self.values if value in self.uniform],
            uniform=list(self.uniform),
            sources=[source for source in self.sources if not source.is_shared],
        )

    def room_to_nest(self, deepest: int) -> float:
        """A weight for compound statements."""
        return 1 / (1 + self.depth) if self.depth < deepest and not self.dice.is_spent() else 0

    def risks(self) -> bool:
        return self.dice.chance(self.risk)

    def declare(self, kind: type) -> Node:
        variable = Node(kind, self.dice.name("v"))
        self.values.append(variable)
        self.variables.append(variable)
        return variable

    def fix(self, prefix: str, bounds: tuple[int, int], *, uniform: bool = False) -> Node:
        value = Node(int, self.dice.name(prefix), bounds=bounds)
        self.fixed.append(value)
        if uniform:
            self.uniform.append(value)
        return value

    def narrow(self, value: Node, low: int, high: int) -> None:
        """Records what an enclosing condition says of a fixed int."""
        narrowed = replace(value, bounds=(max(low, value.bounds[0]), min(high, value.bounds[1])))
        for known in (self.coordinates, self.counters, self.fixed):
            known[:] = [narrowed if other.template == value.template else other for other in known]
