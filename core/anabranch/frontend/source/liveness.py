"""Liveness analysis: which variables a statement assigns, and which may be read after it. A set is a bit mask."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from anabranch.frontend.source.mentions import Comprehension, Scope, mentions

RESULT = "<result>"
"""The variable that holds what a function returns."""
RESULT_MASK = 1
EVERYTHING = -1


class LoopLiveness(NamedTuple):
    """The variables that matter at the head of a loop."""

    head: int
    """Live when an iteration may begin."""
    reassigned: int
    """Assigned on some path that leads to another iteration."""
    target: int
    """Assigned by the `for` itself."""


class _Uses(NamedTuple):
    """The variables that an expression or a simple statement uses."""

    reads: int
    writes: int
    """Always assigned."""
    binds: int
    """Perhaps assigned, while an expression is evaluated."""
    captured: int
    """Read by the scopes inside it."""
    has_scopes: bool


class _Targets(NamedTuple):
    """The variables that are live where `break` and `continue` go."""

    on_break: int = 0
    on_continue: int = 0


def clauses(node: ast.If) -> list[ast.If]:
    """An `if` and each of its `elif`s."""
    chain = [node]
    while len(rest := chain[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        chain.append(rest[0])
    return chain


class Liveness:
    """The liveness of one function's variables. It is found in time linear in its length, however deep its loops.

    A nested function may be called at any time, so the variables that it captures are always live. But a lambda or a
    generator that is written as an argument, or after `for ... in`, is taken to end with its statement unless `wary`.
    """

    def __init__(
        self, parameters: ast.arguments, body: Sequence[ast.stmt], nested: Callable[[Scope], Liveness], wary: bool
    ) -> None:
        self._nested = nested
        self._wary = wary
        self._names = [RESULT]
        self._bits = {RESULT: RESULT_MASK}
        self._uses: dict[ast.AST, _Uses] = {}
        self._exposed: dict[ast.stmt, int] = {}
        self._onward: dict[ast.stmt, int] = {}
        self._always = self._changed_by_calls = 0
        self.assigned: dict[ast.stmt, int] = {}
        self.before: dict[ast.stmt, int] = {}
        self.after: dict[ast.stmt, int] = {}
        self.loops: dict[ast.stmt, LoopLiveness] = {}
        self.nonlocals: list[str] = []
        """The variables of enclosing functions that this one assigns. It works on copies, which count as its own."""
        declared = [*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs]
        declared += filter(None, (parameters.vararg, parameters.kwarg))
        own = self.mask(parameter.arg for parameter in declared)
        assigned, _ = self._assignments(body)
        self.returned = RESULT_MASK | self.mask(self.nonlocals)
        """The variables that are live when it returns."""
        self.locals = frozenset(self.names((own | assigned | self.returned) & ~RESULT_MASK))
        self.free = [name for name in self._names[1:] if name not in self.locals or name in self.nonlocals]
        """The names that it, or a function inside it, takes from outside."""
        self._changed_by_calls = (self._changed_by_calls | self.returned & ~RESULT_MASK) & self.mask(self.locals)
        if self._changed_by_calls:
            self._uses.clear()
            self._assignments(body)
        self.has_scopes = any(uses.has_scopes for uses in self._uses.values())
        self.binds = any(uses.binds for uses in self._uses.values())
        """Whether any of its expressions may assign a variable."""
        self.is_debugged = any(
            isinstance(node, ast.Expr) and getattr(getattr(node.value, "func", None), "id", None) == "breakpoint"
            for node in self._uses
        )
        """Whether it calls `breakpoint()`. Every variable then stays live, for the debugger to show."""
        self._always = EVERYTHING if self.is_debugged else self._always | self._changed_by_calls
        self._live(body, self._always, _Targets(), record=True)

    def names(self, mask: int) -> Iterator[str]:
        """The variables in a mask."""
        mask &= (1 << len(self._names)) - 1
        while mask:
            lowest = mask & -mask
            yield self._names[lowest.bit_length() - 1]
            mask ^= lowest

    def mask(self, names: Iterable[str]) -> int:
        """The mask of some variables."""
        mask = 0
        for name in names:
            if name not in self._bits:
                self._bits[name] = 1 << len(self._names)
                self._names.append(name)
            mask |= self._bits[name]
        return mask

    def includes(self, mask: int, name: str) -> bool:
        return bool(mask & self._bits[name])

    def bound_by(self, node: ast.expr) -> int:
        """The variables that an expression may assign."""
        return self._scan(node).binds if self.binds else 0

    def _scan(self, root: ast.AST) -> _Uses:
        if root in self._uses:
            return self._uses[root]
        found, captured = mentions(root), 0
        reads, writes, binds = self.mask(found.reads), self.mask(found.writes), self.mask(found.binds)
        if isinstance(root, ast.Nonlocal):
            self.nonlocals += [name for name in root.names if name not in self.nonlocals]
        for scope in found.scopes:
            inner = self._nested(scope)
            free = self.mask(inner.free)
            captured |= free | (binds if isinstance(scope, Comprehension) else 0)
            self._changed_by_calls |= self.mask(inner.nonlocals)
            if not self._is_brief(scope, root, found.calls):
                self._always |= free
        reads |= captured | (writes if isinstance(root, ast.AugAssign) else 0)
        binds |= self._changed_by_calls if found.calls else 0
        self._uses[root] = _Uses(reads, writes, binds, captured, bool(found.scopes))
        return self._uses[root]

    def _is_brief(self, scope: Scope, root: ast.AST, calls: list[ast.Call]) -> bool:
        """Whether a scope is taken to need its captured variables only while `root` runs."""
        if self._wary or isinstance(scope, ast.FunctionDef):
            return False
        arguments = (part for call in calls for part in (*call.args, *(each.value for each in call.keywords)))
        return isinstance(scope, ast.ListComp) or scope is root or scope in arguments

    def _assignments(self, block: Sequence[ast.stmt]) -> tuple[int, int]:
        """The variables that a block assigns, and those of them that may reach the loop's next iteration."""
        assigned = onward = 0
        for node in block:
            if isinstance(node, ast.If):
                here, kept = self._branch_assignments(node)
            elif isinstance(node, ast.For | ast.While):
                target = self._scan(node.target).writes if isinstance(node, ast.For) else 0
                header = self._scan(node.iter if isinstance(node, ast.For) else node.test).binds
                inside, repeated = self._assignments(node.body)
                self._onward[node] = repeated | target
                here = kept = inside | target | header | self._assignments(node.orelse)[0]
            else:
                uses = self._scan(node)
                here = kept = uses.writes | uses.binds
            self.assigned[node] = here
            assigned, onward = assigned | here, onward | kept
        leaves = block and isinstance(block[-1], ast.Break | ast.Return) and not _may_continue(block)
        return assigned, 0 if leaves else onward

    def _branch_assignments(self, node: ast.If) -> tuple[int, int]:
        chain = clauses(node)
        assigned, onward = self._assignments(chain[-1].orelse)
        for clause in reversed(chain):
            here, kept = self._assignments(clause.body)
            tested = self._scan(clause.test).binds
            assigned, onward = assigned | here | tested, onward | kept | tested
            self.assigned[clause] = assigned
        return assigned, onward

    def _live(self, block: Sequence[ast.stmt], live: int, targets: _Targets, record: bool) -> int:
        """The variables that are live before a block, given those that are live after it."""
        for node in reversed(block):
            if isinstance(node, ast.If):
                live = self._live_before_branch(node, live, targets, record)
            elif isinstance(node, ast.For | ast.While):
                live = self._live_before_loop(node, live, targets, record)
            elif isinstance(node, ast.Break | ast.Continue):
                live = targets.on_break if isinstance(node, ast.Break) else targets.on_continue
            else:
                reads, writes, *_ = self._scan(node)
                if isinstance(node, ast.AnnAssign) and node.value is None:
                    writes = 0
                live = (reads if isinstance(node, ast.Return) else live & ~writes | reads) | self._always
            if record:
                self.before[node] = live
        return live

    def _live_before_branch(self, node: ast.If, after: int, targets: _Targets, record: bool) -> int:
        chain = clauses(node)
        live = self._live(chain[-1].orelse, after, targets, record)
        for clause in chain:
            live |= self._scan(clause.test).reads | self._live(clause.body, after, targets, record)
        if record:
            self.before.update(dict.fromkeys(chain, live))
            self.after.update(dict.fromkeys(chain, after))
        return live

    def _live_before_loop(self, node: ast.For | ast.While, after: int, targets: _Targets, record: bool) -> int:
        if node not in self._exposed:
            self._exposed[node] = self._live(node.body, 0, _Targets(), record=False)
        reads, writes, *_ = self._scan(node.target if isinstance(node, ast.For) else node.test)
        reads |= self._always | (self._scan(node.iter).captured if isinstance(node, ast.For) else 0)
        head = self._exposed[node] & ~writes | reads | after | self._live(node.orelse, after, targets, record)
        if record:
            self.after[node] = after
            self.loops[node] = LoopLiveness(head, self._onward[node], writes)
            self._live(node.body, head, _Targets(after, head), record)
        return head | self._scan(node.iter).reads if isinstance(node, ast.For) else head


def _may_continue(block: Iterable[ast.stmt]) -> bool:
    pending = list(block)
    for node in pending:
        if isinstance(node, ast.Continue):
            return True
        if isinstance(node, ast.If | ast.For | ast.While):
            pending += [*node.body, *node.orelse] if isinstance(node, ast.If) else node.orelse
    return False
