"""The base class of most passes, which copies IR statement by statement for a subclass to alter."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence

from anabranch import ir


class Rewriter(ir.Builder):
    """The base for a pass, which builds a copy of a kernel. Override a `rewrite_` method to alter the copy.

    The original's statements and values are called old, and the copy's are called new. The original is left alone. A
    new operation has no `bounds` unless the pass claims them.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel.memories, kernel.index[0].type)
        self.kernel = kernel
        """The kernel that is copied."""
        self.new: dict[ir.Value, ir.Value] = {}
        """The new value that replaces each old one. Values from outside the copied part stand for themselves."""

    def run(self) -> ir.Kernel:
        """Return the rewritten kernel, with any memories that the pass added."""
        body = self.copy_of(self.kernel.body)
        return dataclasses.replace(self.kernel, body=body, memories=tuple(self.memories))

    def get(self, old: ir.Value) -> ir.Value:
        """Return the new value that replaces an old one."""
        return self.new.get(old, old)

    def get_all(self, olds: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
        """Return the new value that replaces each old one."""
        return tuple([self.new.get(old, old) for old in olds])

    def bind(self, olds: Iterable[ir.Value], news: Iterable[ir.Value]) -> None:
        """Record that each old value is replaced by the new one at the same position."""
        self.new.update(zip(olds, news, strict=True))

    def copy_of(self, region: ir.Region) -> ir.Region:
        """Rewrite an old region into a new one, and return that."""
        return self.region(lambda: self.splice(region))

    def splice(self, region: ir.Region) -> tuple[ir.Value, ...]:
        """Rewrite an old region's statements onto the end of the current region, and return its new yields."""
        outer = self.where, self.exact
        for statement in region.statements:
            self.where = statement.where
            self.exact = isinstance(statement, ir.Op) and statement.exact
            self.rewrite(statement)
        self.where, self.exact = outer
        return self.get_all(region.yields)

    def rewrite(self, old: ir.Statement) -> None:
        """Rewrite one statement by the `rewrite_` method for its kind, and record what replaces its results."""
        if isinstance(old, ir.Op):
            self.new[old] = self.rewrite_op(old)
        elif isinstance(old, ir.If):
            self.bind(old.results, self.rewrite_if(old))
        elif isinstance(old, ir.For):
            self.bind(old.results, self.rewrite_for(old))
        elif isinstance(old, ir.While):
            self.bind(old.results, self.rewrite_while(old))
        else:
            self.rewrite_effect(old)

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        """Rewrite an operation, and return the value that replaces it."""
        return self.operation(old.opcode, tuple(map(self.new.get, old.args, old.args)), old.type)

    def rewrite_effect(self, old: ir.Statement) -> None:
        """Rewrite any statement that is not an operation, a branch or a loop.

        An override records in `new` what replaces the statement's result, if it has one.
        """
        self.clone(old, self.get_all(old.args))

    def clone(self, old: ir.Statement, args: tuple[ir.Value, ...]) -> None:
        """Append a copy of an old statement, with new `args` and rewritten regions, as its replacement."""
        new = self.emit(copy.copy(old))
        new.args = args
        if old.regions:  # A backend's own statement may hold its regions under other names too.
            new.regions = tuple(map(self.copy_of, old.regions))
            copies = dict(zip(map(id, old.regions), new.regions, strict=True))
            vars(new).update({name: copies[id(held)] for name, held in vars(old).items() if id(held) in copies})
        if isinstance(new, ir.Access) and new.subscript:
            new.subscript = new.subscript._replace(indices=self.get_all(new.subscript.indices))
        if isinstance(old, ir.Value) and isinstance(new, ir.Value):
            self.new[old] = new

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        """Rewrite a branch, and return the values that replace its results."""
        then, otherwise = (self.copy_of(region) for region in old.regions)
        return self.keep_bounds(old, copied_if(old, self.get(old.condition), then, otherwise))

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        """Rewrite a counted loop, and return the values that replace its results."""
        counter, *carried = self.fresh([old.counter, *old.carried])
        body = self.copy_of(old.body)
        start, stop, *inits = self.get_all(old.args)
        proceed = old.proceed and self.get(old.proceed)
        return self.keep_bounds(old, ir.For(counter, start, stop, carried, inits, body, proceed, old.schedule))

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        """Rewrite a `While` loop, and return the values that replace its results."""
        carried = self.fresh(old.carried)
        head, body = (self.copy_of(region) for region in old.regions)
        return self.keep_bounds(old, ir.While(carried, self.get_all(old.inits), head, body))

    def fresh(self, olds: Sequence[ir.Variable]) -> list[ir.Variable]:
        """Return new variables that replace a loop's old ones, with the same types and bounds."""
        news = [ir.Variable(old.type, old.bounds) for old in olds]
        self.bind(olds, news)
        return news

    def keep_bounds(self, old: ir.If | ir.Loop, new: ir.If | ir.Loop) -> Sequence[ir.Value]:
        """Append `new` in place of `old`, and return its results, which get the bounds of the old ones."""
        self.emit(new)
        return [self.claim(result, was.bounds) for was, result in zip(old.results, new.results, strict=True)]


def copied_if(old: ir.If, condition: ir.Value, then: ir.Region, otherwise: ir.Region) -> ir.If:
    """Return a new branch with the `unlikely` and `chooses_version` of an old one."""
    new = ir.If(condition, then, otherwise, old.unlikely)
    new.chooses_version = old.chooses_version
    return new
