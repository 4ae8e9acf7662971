"""Liveness analysis: which variables a statement assigns, and which may be read after it. A set is a bit mask."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

RESULT = "<result>"
"""The variable that holds what a function returns."""
RESULT_MASK = 1
EVERYTHING = -1

# These are errors if they are reached, so what they assign must not count.
_REFUSED_BINDERS = (ast.NamedExpr, ast.comprehension)


class LoopLiveness(NamedTuple):
    """The variables that matter at the head of a loop."""

    head: int
    """Live when an iteration may begin."""
    reassigned: int
    """Assigned on some path that leads to another iteration."""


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
    """The liveness of one function's variables. It is found in time linear in its length, however deep its loops."""

    def __init__(self, parameters: ast.arguments, body: Sequence[ast.stmt]) -> None:
        self._names = [RESULT]
        self._bits = {RESULT: RESULT_MASK}
        self._mentions: dict[ast.AST, tuple[int, int]] = {}
        self._exposed: dict[ast.stmt, int] = {}
        self._onward: dict[ast.stmt, int] = {}
        self.assigned: dict[ast.stmt, int] = {}
        self.before: dict[ast.stmt, int] = {}
        self.after: dict[ast.stmt, int] = {}
        self.loops: dict[ast.stmt, LoopLiveness] = {}
        declared = [*parameters.posonlyargs, *parameters.args, *parameters.kwonlyargs]
        declared += filter(None, (parameters.vararg, parameters.kwarg))
        for parameter in declared:
            self._bit(parameter.arg)
        assigned, _ = self._assignments(body)
        self.locals = frozenset([*self.names(assigned), *(parameter.arg for parameter in declared)])
        self.is_debugged = any(
            isinstance(node, ast.Expr) and getattr(getattr(node.value, "func", None), "id", None) == "breakpoint"
            for node in self._mentions
        )
        """Whether it calls `breakpoint()`. Every variable then stays live, for the debugger to show."""
        self._always = EVERYTHING if self.is_debugged else 0
        self._live(body, self._always, _Targets(), record=True)

    def names(self, mask: int) -> Iterator[str]:
        """The variables in a mask."""
        mask &= (1 << len(self._names)) - 1
        while mask:
            lowest = mask & -mask
            yield self._names[lowest.bit_length() - 1]
            mask ^= lowest

    def includes(self, mask: int, name: str) -> bool:
        return bool(mask & self._bits[name])

    def _bit(self, name: str) -> int:
        if name not in self._bits:
            self._bits[name] = 1 << len(self._names)
            self._names.append(name)
        return self._bits[name]

    def _scan(self, root: ast.AST) -> tuple[int, int]:
        """The names that an expression or a simple statement reads, and those that it assigns."""
        if root not in self._mentions:
            reads = writes = 0
            for node in _names_in(root):
                if isinstance(node.ctx, ast.Load):
                    reads |= self._bit(node.id)
                else:
                    writes |= self._bit(node.id)
            self._mentions[root] = (reads | writes if isinstance(root, ast.AugAssign) else reads, writes)
        return self._mentions[root]

    def _assignments(self, block: Sequence[ast.stmt]) -> tuple[int, int]:
        """The variables that a block assigns, and those of them that may reach the loop's next iteration."""
        assigned = onward = 0
        for node in block:
            if isinstance(node, ast.If):
                here, kept = self._branch_assignments(node)
            elif isinstance(node, ast.For | ast.While):
                target = self._scan(node.target)[1] if isinstance(node, ast.For) else 0
                inside, repeated = self._assignments(node.body)
                self._onward[node] = repeated | target
                here = kept = inside | target | self._assignments(node.orelse)[0]
            else:
                here = kept = self._scan(node)[1]
            self.assigned[node] = here
            assigned, onward = assigned | here, onward | kept
        leaves = block and isinstance(block[-1], ast.Break | ast.Return) and not _may_continue(block)
        return assigned, 0 if leaves else onward

    def _branch_assignments(self, node: ast.If) -> tuple[int, int]:
        chain = clauses(node)
        assigned, onward = self._assignments(chain[-1].orelse)
        for clause in reversed(chain):
            here, kept = self._assignments(clause.body)
            assigned, onward = assigned | here, onward | kept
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
                reads, writes = self._scan(node)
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
            live |= self._scan(clause.test)[0] | self._live(clause.body, after, targets, record)
        if record:
            self.before.update(dict.fromkeys(chain, live))
            self.after.update(dict.fromkeys(chain, after))
        return live

    def _live_before_loop(self, node: ast.For | ast.While, after: int, targets: _Targets, record: bool) -> int:
        if node not in self._exposed:
            self._exposed[node] = self._live(node.body, 0, _Targets(), record=False)
        reads, writes = self._scan(node.target if isinstance(node, ast.For) else node.test)
        head = self._exposed[node] & ~writes | reads | after | self._live(node.orelse, after, targets, record)
        if record:
            self.after[node] = after
            self.loops[node] = LoopLiveness(head, self._onward[node])
            self._live(node.body, head, _Targets(after, head), record)
        return head | self._scan(node.iter)[0] if isinstance(node, ast.For) else head


def _names_in(root: ast.AST) -> Iterator[ast.Name]:
    """The names under a node. This is several times faster than `ast.walk`."""
    pending: list[object] = [root]
    for node in pending:
        if type(node) is ast.Name:
            yield node
        elif isinstance(node, ast.AST) and not isinstance(node, _REFUSED_BINDERS):
            pending += [getattr(node, field, None) for field in node._fields]
        elif isinstance(node, list):
            pending += node


def _may_continue(block: Iterable[ast.stmt]) -> bool:
    pending = list(block)
    for node in pending:
        if isinstance(node, ast.Continue):
            return True
        if isinstance(node, ast.If | ast.For | ast.While):
            pending += [*node.body, *node.orelse] if isinstance(node, ast.If) else node.orelse
    return False
