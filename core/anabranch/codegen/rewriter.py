"""The base of the passes: builds a copy of some IR, statement by statement, for a subclass to alter on the way."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Sequence

from anabranch import ir


class Rewriter(ir.Builder):
    """`new` maps each old value to its replacement. Values from outside the copied part stand for themselves."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel.memories, kernel.index[0].type)
        self.kernel = kernel
        self.new: dict[ir.Value, ir.Value] = {}

    def run(self) -> ir.Kernel:
        body = self.copy_of(self.kernel.body)
        return dataclasses.replace(self.kernel, body=body, memories=tuple(self.memories))

    def get(self, old: ir.Value) -> ir.Value:
        return self.new.get(old, old)

    def get_all(self, olds: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple([self.new.get(old, old) for old in olds])

    def bind(self, olds: Iterable[ir.Value], news: Iterable[ir.Value]) -> None:
        self.new.update(zip(olds, news, strict=True))

    def copy_of(self, region: ir.Region) -> ir.Region:
        return self.region(lambda: self.splice(region))

    def splice(self, region: ir.Region) -> tuple[ir.Value, ...]:
        """Rewrite a region's statements into the current region, and give its yields."""
        outer = self.where, self.exact
        for statement in region.statements:
            self.where = statement.where
            self.exact = isinstance(statement, ir.Op) and statement.exact
            self.rewrite(statement)
        self.where, self.exact = outer
        return self.get_all(region.yields)

    def rewrite(self, old: ir.Statement) -> None:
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
        return self.operation(old.opcode, self.get_all(old.args), old.type)

    def rewrite_effect(self, old: ir.Statement) -> None:
        """Any statement that is not an operation, a branch or a loop."""
        self.clone(old, self.get_all(old.args))

    def clone(self, old: ir.Statement, args: tuple[ir.Value, ...]) -> None:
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
        then, otherwise = (self.copy_of(region) for region in old.regions)
        return self.keep_bounds(old, copied_if(old, self.get(old.condition), then, otherwise))

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        counter, *carried = self.fresh([old.counter, *old.carried])
        body = self.copy_of(old.body)
        start, stop, *inits = self.get_all(old.args)
        proceed = old.proceed and self.get(old.proceed)
        return self.keep_bounds(old, ir.For(counter, start, stop, carried, inits, body, proceed, old.schedule))

    def rewrite_while(self, old: ir.While) -> Sequence[ir.Value]:
        carried = self.fresh(old.carried)
        head, body = (self.copy_of(region) for region in old.regions)
        return self.keep_bounds(old, ir.While(carried, self.get_all(old.inits), head, body))

    def fresh(self, olds: Sequence[ir.Variable]) -> list[ir.Variable]:
        """New variables in place of a loop's old ones."""
        news = [ir.Variable(old.type, old.bounds) for old in olds]
        self.bind(olds, news)
        return news

    def keep_bounds(self, old: ir.If | ir.Loop, new: ir.If | ir.Loop) -> Sequence[ir.Value]:
        """Emit `new` in place of `old`, and give its results."""
        self.emit(new)
        return [self.claim(result, was.bounds) for was, result in zip(old.results, new.results, strict=True)]


def copied_if(old: ir.If, condition: ir.Value, then: ir.Region, otherwise: ir.Region) -> ir.If:
    """A new branch with the marks of an old one."""
    new = ir.If(condition, then, otherwise, old.unlikely)
    new.chooses_version = old.chooses_version
    return new
