"""The names, arrays and helpers that are in scope at one point of a generated kernel."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode


@dataclass(frozen=True)
class InputArray:
    """An array that nobody writes at this point, so any element may be read."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    is_table: bool = False
    is_shared: bool = False


@dataclass(frozen=True)
class OwnedCells:
    """The elements of an array that are this item's alone. A placeholder in `template` takes a number under `slots`."""

    template: str
    dtype: str
    slots: int = 1
    readable: bool = True


@dataclass(frozen=True)
class AtomicTarget:
    """An array that items only update, all by the same commutative atomic."""

    array: InputArray
    operation: str


@dataclass(frozen=True)
class HelperFunction:
    """A helper that the kernel may call. `call` has a placeholder for each parameter."""

    call: str
    parameters: tuple[type, ...]
    results: tuple[type, ...]


@dataclass
class BlockScope:
    """Everything that the statements of one block may use."""

    rng: KernelRandom
    trip_budget: int
    """How many times loops may still repeat a statement here."""
    fault_chance: float = 0.0
    """The chance that something which can fault is left unguarded."""
    depth: int = 0
    in_loop: bool = False
    results: tuple[type, ...] | None = None
    """The types that a `return` here gives, or None where there may be no `return`."""
    coordinates: list[SourceNode] = field(default_factory=list)
    """The item's position, the last axis last."""
    counters: list[SourceNode] = field(default_factory=list)
    """The counters of the enclosing loops, if they are small."""
    fixed: list[SourceNode] = field(default_factory=list)
    """Python ints that are never assigned again, with their bounds."""
    values: list[SourceNode] = field(default_factory=list)
    """The other scalars that can be read."""
    variables: list[SourceNode] = field(default_factory=list)
    """The values that can also be assigned."""
    uniform: list[SourceNode] = field(default_factory=list)
    """The fixed ints and values that are the same in a whole group, or without groups in a whole row."""
    seen: list[SourceNode] = field(default_factory=list)
    """Expressions that came earlier. Repeating them tempts an optimiser."""
    compared: list[tuple[SourceNode, SourceNode]] = field(default_factory=list)
    """The operands of earlier comparisons."""
    sources: list[InputArray] = field(default_factory=list)
    cells: list[OwnedCells] = field(default_factory=list)
    atomic_targets: list[AtomicTarget] = field(default_factory=list)
    helpers: list[HelperFunction] = field(default_factory=list)

    def inner(self, **changes: Any) -> BlockScope:
        """Returns a nested scope, whose additions do not show here."""
        copies = {name: list(value) for name, value in vars(self).items() if isinstance(value, list)}
        return replace(self, **{**copies, "depth": self.depth + 1, **changes})

    def uniform_part(self) -> BlockScope:
        """Returns a scope from which only uniform expressions can be made."""
        return BlockScope(
            self.rng,
            self.trip_budget,
            fixed=[value for value in self.fixed if value in self.uniform],
            values=[value for value in self.values if value in self.uniform],
            uniform=list(self.uniform),
            sources=[source for source in self.sources if not source.is_shared],
        )

    def nesting_weight(self, deepest: int) -> float:
        """Returns a weight for compound statements, which falls with the depth and is 0 from `deepest` on."""
        return 1 / (1 + self.depth) if self.depth < deepest and not self.rng.is_large_enough() else 0

    def omits_guard(self) -> bool:
        """Decides at random whether to leave an operation that can fault unguarded."""
        return self.rng.chance(self.fault_chance)

    def declare(self, type_: type) -> SourceNode:
        """Adds a variable, and returns its name."""
        variable = SourceNode(type_, self.rng.name("v"))
        self.values.append(variable)
        self.variables.append(variable)
        return variable

    def fix(self, prefix: str, bounds: tuple[int, int], *, uniform: bool = False) -> SourceNode:
        """Adds a Python int that is never assigned again, and returns its name."""
        value = SourceNode(int, self.rng.name(prefix), bounds=bounds)
        self.fixed.append(value)
        if uniform:
            self.uniform.append(value)
        return value

    def narrow(self, value: SourceNode, low: int, high: int) -> None:
        """Records what an enclosing condition says of a fixed int."""
        narrowed = replace(value, bounds=(max(low, value.bounds[0]), min(high, value.bounds[1])))
        for known in (self.coordinates, self.counters, self.fixed):
            known[:] = [narrowed if other.template == value.template else other for other in known]
