"""Makes a failing kernel small. Each try costs a compile, so it cuts whole statements before it looks at details."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.tree import (
    TYPES,
    ArrayType,
    BlockType,
    SourceNode,
    StatementType,
    converted,
    number,
)
from anabranch_conformance.samples import View

Path = tuple[int, ...]
"""The position of a node in a tree, as the number of the child at each level."""


def shrink(kernel: GeneratedKernel, still_fails: Callable[[GeneratedKernel], bool], seconds: float) -> GeneratedKernel:
    """Returns the smallest kernel found within the time that still fails. `kernel` has one launch."""
    shrinker = _Shrinker(kernel, still_fails, time.monotonic() + seconds)
    before = None
    while shrinker.best is not before:
        before = shrinker.best
        shrinker.shrink_launch()
        shrinker.shrink_tree(_fewer_statements)
        shrinker.shrink_tree(_simpler_expressions)
    return shrinker.best


class _Shrinker:
    """A greedy search, which keeps the smallest failing kernel so far in `best`."""

    def __init__(
        self, kernel: GeneratedKernel, still_fails: Callable[[GeneratedKernel], bool], deadline: float
    ) -> None:
        self.best = kernel
        self._still_fails = still_fails
        self._deadline = deadline

    def _accept_any(self, candidates: Iterator[GeneratedKernel]) -> bool:
        """Makes the first candidate that still fails the best, and returns whether there was one."""
        for candidate in candidates:
            if time.monotonic() > self._deadline:
                break
            if self._still_fails(candidate):
                self.best = candidate
                return True
        return False

    def shrink_launch(self) -> None:
        while self._accept_any(replace(self.best, launches=(launch,)) for launch in _smaller_launches(self.best)):
            pass

    def shrink_tree(self, smaller: Callable[[SourceNode], Iterator[SourceNode]], path: Path = ()) -> None:
        while self._accept_any(
            replace(self.best, tree=_replaced(self.best.tree, path, node)) for node in smaller(self._at(path))
        ):
            pass
        for child in reversed(range(len(self._at(path).children))):
            self.shrink_tree(smaller, (*path, child))

    def _at(self, path: Path) -> SourceNode:
        node = self.best.tree
        for child in path:
            node = node.children[child]
        return node


def _replaced(tree: SourceNode, path: Path, new: SourceNode) -> SourceNode:
    if not path:
        return new
    children = list(tree.children)
    children[path[0]] = _replaced(children[path[0]], path[1:], new)
    return replace(tree, children=tuple(children))


def _fewer_statements(node: SourceNode) -> Iterator[SourceNode]:
    """Yields a block with some statements cut out, or with a compound statement replaced by its body."""
    if node.type_ is not BlockType:
        return
    lines = node.children
    for length in sorted({len(lines), len(lines) // 2, len(lines) // 4, 1} - {0}, reverse=True):
        for start in reversed(range(0, len(lines), length)):
            yield replace(node, children=lines[:start] + lines[start + length :])
    for position, line in enumerate(lines):
        for inner in line.children:
            if inner.type_ in (BlockType, StatementType):
                unwrapped = inner.children if inner.type_ is BlockType else (inner,)
                yield replace(node, children=lines[:position] + unwrapped + lines[position + 1 :])


def _simpler_expressions(node: SourceNode) -> Iterator[SourceNode]:
    """Yields shorter expressions of the same type, so that variables keep theirs."""
    if issubclass(node.type_, ArrayType):
        constants = [SourceNode(node.type_, node.type_.simplest)]
    elif node.type_ in TYPES and node.children:
        constants = [converted(node.type_, number(value)) for value in (1, 0)]
    else:
        return
    parts = {str(part): part for part in (*node.walk(), *constants) if part.type_ is node.type_}
    shorter = sorted((text for text in parts if len(text) < len(str(node))), key=len)
    yield from (parts[text] for text in dict.fromkeys(shorter[:3] + shorter[-2:]))


def _smaller_launches(kernel: GeneratedKernel) -> Iterator[LaunchInputs]:
    """Yields the launch with a smaller grid, or with plainer data in one buffer."""
    (launch,) = kernel.launches
    for axis, length in enumerate(launch.grid):
        unit = kernel.group[axis] if kernel.group else 1
        count = length // unit
        for fewer in sorted({1, count // 2, count * 3 // 4, count - 1} - {0, count}):
            yield replace(launch, grid=(*launch.grid[:axis], fewer * unit, *launch.grid[axis + 1 :]))
    used = kernel.cases()[0].arguments
    for buffer in dict.fromkeys(value.buffer for value in used.values() if isinstance(value, View)):
        if buffer.fill not in ("zeros", "ramp", "shuffled"):
            for fill in ("zeros", "ramp"):
                changes = {
                    name: replace(value, buffer=replace(buffer, fill=fill))
                    for name, value in used.items()
                    if isinstance(value, View) and value.buffer == buffer
                }
                yield replace(launch, arguments={**launch.arguments, **changes})
