"""Finds the places where items load an element whose address they share, and store something made from it."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator

from anabranch import ir
from anabranch.codegen.analysis.pattern_matching import conjuncts, ordering
from anabranch.codegen.analysis.polynomials import Polynomials
from anabranch.codegen.analysis.uniformity import among_all_items, launch_invariants
from anabranch.ir import Opcode


@dataclasses.dataclass(eq=False)
class Update:
    """A store of a value that depends on what was loaded from the same element."""

    load: ir.Load
    store: ir.Store
    old: ir.Value
    """The element's value: the load, or the result of a branch that chooses among the loads of several arrays."""
    chain: list[ir.Op]
    """The operations that make the stored value from `old`, in order."""
    obstacle: str | None
    """The reason that the load and the store cannot be one step, if there is one."""


class Updates:
    """The updates of one kernel. `offsets` and `strides` are the fields that lay out its array arguments."""

    def __init__(self, kernel: ir.Kernel, offsets: Collection[ir.Field], strides: Collection[ir.Field]) -> None:
        self._kernel = kernel
        self._uniformity = among_all_items(kernel)
        self._polynomials = Polynomials(kernel.body)
        self._offsets = set(map(self._polynomials.monomial, offsets))
        self._strides = {(), *map(self._polynomials.monomial, strides)}
        self._statements = list(kernel.body.walk())
        self._order = {statement: at for at, statement in enumerate(self._statements)}
        self._parents: dict[ir.Statement, tuple[ir.Statement, ir.Region]] = {}
        self._users: dict[ir.Value, list[ir.Statement]] = defaultdict(list)
        self._accesses: dict[ir.Memory, list[ir.Access]] = defaultdict(list)
        self.definitions: dict[ir.Value, ir.Statement] = {}
        self._invariant = launch_invariants(kernel)
        for statement in self._statements:
            self._note(statement)
        self.found = [update for memory in kernel.buffers for update in self._updates_of(memory)]
        loads = Counter(update.store for update in self.found)
        for update in self.found:
            if loads[update.store] > 1:  # as in `t[0] += t[0] * v`
                update.obstacle = "the element is read more than once for the update"
        updating = {access for update in self.found for access in (update.load, update.store)}
        # One access stands for all that are like it, since an unrolled loop may make thousands.
        others = (access for memory in kernel.buffers for access in self._accesses[memory] if access not in updating)
        self._others = {self._element(access): access for access in others}
        self._makers = {(self._element(u.store), self._only_item(u.store)): u.store for u in self.found}

    def _note(self, statement: ir.Statement) -> None:
        self._parents.update(
            {inner: (statement, region) for region in statement.regions for inner in region.statements}
        )
        self.definitions.update(dict.fromkeys(statement.defines(), statement))
        for value in statement.uses():
            self._users[value].append(statement)
        if isinstance(statement, ir.Load | ir.Store):
            self._accesses[statement.memory].append(statement)

    def _updates_of(self, memory: ir.Memory) -> Iterator[Update]:
        shared = [access for access in self._accesses[memory] if self._uniformity.is_uniform(access.index)]
        stored = {self._polynomials.of(access.index) for access in shared if isinstance(access, ir.Store)}
        for load in shared:
            if isinstance(load, ir.Load) and self._polynomials.of(load.index) in stored:
                origin, old = self._origin(load)
                users = self._dependents(old)
                chain = [user for user in users if isinstance(user, ir.Op)]
                for store in users:
                    if isinstance(store, ir.Store) and self._element(load) == self._element(store):
                        yield Update(load, store, old, chain, self._obstacle(origin, store, users))

    def _element(self, access: ir.Access) -> Hashable:
        return access.memory, self._polynomials.of(access.index)

    def _origin(self, load: ir.Load) -> tuple[ir.Statement, ir.Value]:
        """Return the statement that reads the element, and its value: the load, or a choice among loads."""
        origin: tuple[ir.Statement, ir.Value] = load, load
        for parent, region in self._enclosing(load):
            if not isinstance(parent, ir.If) or region.yields != (origin[1],) or not self._choices(parent, ir.Load):
                break
            origin = parent, parent.results[0]
        return origin

    def _choices(self, statement: ir.Statement, kind: type[ir.Access]) -> Hashable:
        """Describe an access, or a branch that only chooses among accesses of one kind. For anything else, None."""
        if isinstance(statement, kind):
            return self._element(statement)
        if not isinstance(statement, ir.If) or not self._uniformity.is_uniform(statement.condition):
            return None
        sides = [[s for s in region.statements if not isinstance(s, ir.Op)] for region in statement.regions]
        choices = [self._choices(side[0], kind) if len(side) == 1 else None for side in sides]
        return (self._polynomials.of(statement.condition), *choices) if all(choices) else None

    def _dependents(self, value: ir.Value) -> list[ir.Statement]:
        """Return the statements that use a value, or anything made from it, in order."""
        found: set[ir.Statement] = set()
        pending = [value]
        while pending:
            fresh = set(self._users[pending.pop()]) - found
            found |= fresh
            pending += [result for statement in fresh for result in statement.defines()]
        return sorted(found, key=self._order.__getitem__)

    def _obstacle(self, origin: ir.Statement, store: ir.Store, users: list[ir.Statement]) -> str | None:
        around = [store, *(parent for parent, _ in self._enclosing(store))]
        last = next((each for each in around if self._parents.get(each) == self._parents.get(origin)), None)
        if last is None or self._choices(last, ir.Store) != self._choices(origin, ir.Load):
            return "a branch or a loop lies between its load and its store"
        own = list(ir.Region([last]).walk())
        if not all(isinstance(user, ir.Op) or user in own for user in users):
            return "the element's value is used for more than the update"
        for other in self._statements[self._order[origin] : self._order[last]]:
            is_write = isinstance(other, ir.Access) and other.effects.may_change(store.memory)
            if other.effects.synchronises or (
                is_write and isinstance(other, ir.Access) and not self._differ(store, other)
            ):
                return "the element may change between its load and its store"
        return None

    def _differ(self, one: ir.Access, other: ir.Access) -> bool:
        """Return whether two accesses are to one array, at indices that differ by constants."""
        difference = self._polynomials.difference(one.index, other.index)
        return one.memory is other.memory and bool(difference) and all(term in self._strides for term, _ in difference)

    def _may_meet(self, one: ir.Access, other: ir.Access) -> bool:
        """Return whether two accesses may be to the same element of the same argument."""
        if one.memory is not other.memory:
            return False
        first, second = ({term for term, _ in self._polynomials.of(a.index)} & self._offsets for a in (one, other))
        return not (first and second and first != second) and not self._differ(one, other)

    def other_use(self, update: Update) -> ir.Access | None:
        """Return a load or a store that may be of the update's element, and is no part of any update."""
        return next((other for other in self._others.values() if self._may_meet(update.store, other)), None)

    def _enclosing(self, statement: ir.Statement) -> Iterator[tuple[ir.Statement, ir.Region]]:
        while statement in self._parents:
            yield self._parents[statement]
            statement = self._parents[statement][0]

    def is_made_by_all(self, update: Update) -> bool:
        """Return whether every item makes an update if any does."""
        controls = (parent for parent, _ in self._enclosing(update.store) if isinstance(parent, ir.If | ir.Loop))
        return not any(map(self._uniformity.diverges, controls))

    def is_made_by_one(self, update: Update) -> bool:
        """Return whether guards such as `if i == 0:` leave all the updates of an element to one and the same item."""
        item = self._only_item(update.store)
        rivals = (store for (_, maker), store in self._makers.items() if maker != item)
        return item is not None and not any(self._may_meet(update.store, rival) for rival in rivals)

    def _only_item(self, store: ir.Store) -> Hashable:
        """Return the coordinates of the item that makes a store, or None unless its branches fix them all."""
        kernel, fixed = self._kernel, dict[ir.Value, Hashable]()
        for parent, region in self._enclosing(store):
            if isinstance(parent, ir.If):
                for condition, holds in self._conditions(parent.condition, region is parent.then):
                    fixed.update(self._fixed_by(condition, holds))
        whole = [kernel.index, kernel.local_index + kernel.group_index]
        return frozenset(fixed.items()) if any(places and fixed.keys() >= set(places) for places in whole) else None

    def _conditions(self, condition: ir.Value, holds: bool) -> Iterator[tuple[ir.Value, bool]]:
        """Yield the parts of a condition, as `conjuncts` does, and of an `and` or an `or` that is still a branch."""
        for part, outcome in conjuncts(condition, holds):
            yield part, outcome
            branch = self.definitions.get(part)
            if isinstance(branch, ir.If) and branch.results == (part,):
                for taken, side, skipped in (
                    (True, branch.then, branch.otherwise),
                    (False, branch.otherwise, branch.then),
                ):
                    (other,) = skipped.yields
                    given = (not taken) if other is branch.condition else getattr(other, "value", outcome)
                    if given != outcome:
                        yield from self._conditions(branch.condition, taken)
                        yield from self._conditions(side.yields[0], outcome)

    def _fixed_by(self, condition: ir.Value, holds: bool) -> Iterator[tuple[ir.Value, Hashable]]:
        if isinstance(condition, ir.Op) and condition.opcode is (Opcode.EQ if holds else Opcode.NE):
            for one, other in (condition.args, condition.args[::-1]):
                if isinstance(one, ir.Coordinate) and (isinstance(other, ir.Const) or other in self._invariant):
                    yield one, self._polynomials.of(other)
        elif order := ordering(condition, holds):
            lesser, greater, gap = order
            if isinstance(lesser, ir.Coordinate) and isinstance(greater, ir.Const) and greater.value == gap:
                yield lesser, self._polynomials.of(ir.Const(0, lesser.type))
