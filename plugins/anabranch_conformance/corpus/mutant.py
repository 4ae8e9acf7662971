"""A case that is being mutated: its syntax tree, what is known at each statement, and the means to edit it."""

from __future__ import annotations

import ast
import itertools
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from anabranch_conformance.comparing import Case
from anabranch_conformance.corpus.type_inference import INTEGER_TYPES, InvalidMutantError, TypeInference, Variable
from anabranch_conformance.oracle.numbers import Numbers

X = TypeVar("X")
Names = frozenset[str]


@dataclass(frozen=True)
class StatementSite:
    """A statement, and where it stands."""

    node: ast.stmt
    block: list[ast.stmt]
    function: ast.FunctionDef
    assigned: Names
    """The variables that every path to it has set."""
    in_loop: bool

    def put(self, *pieces: str | ast.stmt) -> None:
        """Replaces the statement."""
        at = self.block.index(self.node)
        self.block[at : at + 1] = statements(*pieces)

    def expressions(self) -> Iterator[ast.expr]:
        """Yields the statement's own expressions, and not those of the statements inside it."""
        for child in ast.iter_child_nodes(self.node):
            if isinstance(child, ast.expr):
                yield from (node for node in ast.walk(child) if isinstance(node, ast.expr))


def statements(*pieces: str | ast.stmt) -> list[ast.stmt]:
    return [node for piece in pieces for node in (ast.parse(piece).body if isinstance(piece, str) else [piece])]


def text(node: ast.expr) -> str:
    """Returns the source of an expression, in parentheses."""
    return f"({ast.unparse(node)})"


def lines(block: Iterable[ast.stmt], depth: int = 1) -> str:
    """Returns the source of some statements, each line of it after a line break and indented."""
    source = ast.unparse(ast.fix_missing_locations(ast.Module(list(block), []))) or "pass"
    return "".join(f"\n{'    ' * depth}{line}" for line in source.splitlines())


def names_in(nodes: Iterable[ast.AST], context: type = ast.expr_context) -> Names:
    """Returns the names that the nodes use, without the targets of comprehensions, which have their own scope."""
    found = [inner for node in nodes for inner in ast.walk(node)]
    targets = {inner for node in found if isinstance(node, ast.comprehension) for inner in ast.walk(node.target)}
    names = (node for node in found if isinstance(node, ast.Name) and node not in targets)
    return frozenset(node.id for node in names if isinstance(node.ctx, context))


def jumps(block: Iterable[ast.stmt]) -> set[type]:
    """Returns which of `break`, `continue` and `return` leave the block."""
    found: set[type] = set()
    for node in block:
        inner = jumps(getattr(node, "body", []))
        found |= inner & {ast.Return} if isinstance(node, ast.For | ast.While) else inner
        found |= jumps(getattr(node, "orelse", [])) | ({type(node)} & {ast.Break, ast.Continue, ast.Return})
    return found


class Mutant:
    """A parsed case that takes one edit, after which `reparsed` gives the next.

    Making one raises `InvalidMutantError` or `UnspecifiedError` unless the compiler is sure to accept the case.
    """

    def __init__(self, case: Case, numbers: Numbers, rng: random.Random, pinned: Mapping[Variable, type]) -> None:
        self.numbers, self.rng = numbers, rng
        self.arguments, self.pinned = dict(case.arguments), dict(pinned)
        self.has_groups = case.group is not None
        self.module = ast.parse(case.source)
        self.functions = {node.name: node for node in self.module.body if isinstance(node, ast.FunctionDef)}
        self.kernel = [*self.functions.values()][-1]
        self.sites: list[StatementSite] = []
        self._case = case
        self._taken = {*names_in([self.module]), *self.functions}
        for function in self.functions.values():
            self._find_sites(function.body, function, frozenset(each.arg for each in function.args.args), None)
        self.types = TypeInference(self.module, case, numbers, pinned)

    def reparsed(self) -> Mutant:
        """Returns a new mutant of the edited source, without the helpers that nothing calls."""
        called = names_in([self.module]) | {self.kernel.name}
        kept = [node for node in self.module.body if not isinstance(node, ast.FunctionDef) or node.name in called]
        case = replace(self._case, source=lines(kept, 0), arguments=self.arguments)
        return Mutant(case, self.numbers, self.rng, self.pinned)

    def finished(self) -> Case:
        """Returns the case, with the casts that give each variable one type."""
        return replace(self._case, source=self.types.source())

    def _find_sites(
        self, block: list[ast.stmt], function: ast.FunctionDef, assigned: Names, breaks: list[Names] | None
    ) -> Names | None:
        """Records the block's sites. Returns the variables assigned at its end, or None if no path gets there."""
        own = names_in([function], ast.Store)
        for node in block:
            site = StatementSite(node, block, function, assigned, breaks is not None)
            self.sites.append(site)
            read = names_in(site.expressions(), ast.Load)
            if (read | names_in([node.target] if isinstance(node, ast.AugAssign) else [])) & own - assigned:
                raise InvalidMutantError("some path leaves a variable unassigned")
            ends = [end for end in self._ends(site, breaks) if end is not None]
            if not ends:
                del block[block.index(node) + 1 :]
                return None
            assigned = frozenset.intersection(*ends)
        return assigned

    def _ends(self, site: StatementSite, breaks: list[Names] | None) -> Sequence[Names | None]:
        """Returns the variables assigned on each path from a statement to the next."""
        function, assigned = site.function, site.assigned
        match site.node:
            case ast.If(_, body, orelse):
                return [self._find_sites(side, function, assigned, breaks) for side in (body, orelse)]
            case ast.For() | ast.While() as loop:
                inner: list[Names] = []
                counters = names_in([loop.target] if isinstance(loop, ast.For) else [])
                self._find_sites(loop.body, function, assigned | counters, inner)
                if isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant):
                    return inner
                return [*inner, self._find_sites(loop.orelse, function, assigned, breaks)]
            case ast.Break() if breaks is not None:
                breaks.append(assigned)
                return []
            case ast.Continue() | ast.Return():
                return []
        return [assigned | names_in([site.node], ast.Store)]

    def pick(self, options: Iterable[X]) -> X:
        """Returns one of the options at random, and abandons the mutation if there are none."""
        if not (listed := list(options)):
            raise InvalidMutantError("the mutation has nothing to work on")
        return self.rng.choice(listed)

    def nodes(self, wanted: type[X]) -> list[X]:
        """Returns the expressions of a class that have a type, which leaves out the shapes of local arrays."""
        found = (node for site in self.sites for node in site.expressions())
        return [node for node in found if node in self.types.of and isinstance(node, wanted)]

    def is_integer(self, node: ast.expr) -> bool:
        """Returns whether an expression is an integer, and not a literal one."""
        return self.types.of.get(node) in INTEGER_TYPES

    def is_pure(self, node: ast.expr) -> bool:
        """Returns whether an expression may be evaluated twice."""
        return not names_in([node]) & {"ab", *self.functions}

    def variables(self, site: StatementSite) -> dict[str, Any]:
        """Returns the types of the variables that may be read at a site."""
        return {name: self.types.variables[site.function.name, name] for name in sorted(site.assigned)}

    def integers(self, site: StatementSite) -> list[str]:
        return [name for name, type_ in self.variables(site).items() if type_ in INTEGER_TYPES and name != "zero"]

    def fresh(self, stem: str) -> str:
        """Returns a name that is not in use."""
        name = next(name for number in itertools.count(1) if (name := f"{stem}{number}") not in self._taken)
        self._taken.add(name)
        return name

    def swap(self, old: ast.expr, source: str) -> None:
        """Replaces an expression with `source`."""
        new = ast.parse(source, mode="eval").body
        for parent in ast.walk(self.module):
            for field, value in ast.iter_fields(parent):
                if value is old:
                    setattr(parent, field, new)
                elif isinstance(value, list) and old in value:
                    value[value.index(old)] = new

    def provide_zero(self) -> None:
        """Gives every function the parameter `zero`, of which the compiler does not know that it is 0."""
        if "zero" not in self.arguments:
            self.arguments["zero"] = 0
        for function in self.functions.values():
            if "zero" not in [each.arg for each in function.args.args]:
                function.args.args.append(ast.arg("zero"))
                for node in ast.walk(self.module):
                    if isinstance(node, ast.Call) and ast.unparse(node.func) == function.name:
                        node.args.append(ast.Name("zero", ast.Load()))
