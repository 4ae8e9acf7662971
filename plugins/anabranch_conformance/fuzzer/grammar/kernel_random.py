"""The source of every random choice in one generated kernel."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Mapping, Set
from typing import Any, TypeVar

import numpy as np

from anabranch_conformance.fuzzer.grammar.tree import TYPES, SourceNode
from anabranch_conformance.oracle.numbers import numbers_for
from anabranch_conformance.support.capabilities import dtypes_with

Production = TypeVar("Production", bound=Callable[..., Any])
_MOST_PICKS, _MOST_PICKS_IF_SMALL = 300, 10


class KernelRandom(random.Random):
    """The random generator of one kernel, with what the device has and what sort of kernel is wanted.

    Each kernel has its own bias, as in swarm testing: it all but leaves some productions out, and favours others. A
    kernel with a little of everything would hardly ever qualify for a backend's fast paths.
    """

    def __init__(self, seed: int, capabilities: Set[str], largest_group: int, may_fault: bool, small: bool) -> None:
        super().__init__(seed)
        self.initial_seed = seed
        self.capabilities = capabilities
        self.largest_group = largest_group
        self.may_fault = may_fault
        self.numbers = numbers_for(capabilities)
        self.any_int = self.numbers.limits[int]
        self.dtypes = dtypes_with(capabilities)
        self.types = tuple(
            type_ for type_ in TYPES if not issubclass(type_, np.generic) or type_.__name__ in self.dtypes
        )
        self.small = small
        self.features: Counter[str] = Counter()
        """How often each production has been picked."""
        self._bias: dict[Callable[..., Any], float] = {}
        self._names: Counter[str] = Counter()

    def is_large_enough(self) -> bool:
        """Returns whether the kernel should stop growing. A huge one costs more to compile than it finds."""
        return self.features.total() >= (_MOST_PICKS_IF_SMALL if self.small else _MOST_PICKS)

    def some_count(self, *counts: int) -> int:
        """Returns one of the counts, and in a small kernel the least."""
        return min(counts) if self.small else self.choice(counts)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, weights: Mapping[Production, float]) -> Production:
        """Returns one of the productions, by its weight and this kernel's bias."""
        for production in weights:
            if production not in self._bias:
                self._bias[production] = self.choice((0.02, 0.02, 1, 1, 1, 3))
        chosen = self.choices(list(weights), [weight * self._bias[key] for key, weight in weights.items()])[0]
        self.features[chosen.__name__] += 1
        return chosen

    def avoid(self, *productions: Callable[..., Any]) -> None:
        """Leaves these productions out of the kernel."""
        self._bias.update(dict.fromkeys(productions, 0))

    def recent(self, nodes: list[SourceNode]) -> SourceNode:
        """Returns one of the nodes, more likely a late one."""
        return nodes[max(self.randrange(len(nodes)), self.randrange(len(nodes)))]

    def name(self, prefix: str) -> str:
        """Returns a new name that begins with `prefix`."""
        self._names[prefix] += 1
        return f"{prefix}{self._names[prefix]}"
