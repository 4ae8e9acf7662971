"""The mutations: rewrites of an algorithm that tempt an optimiser.

Most mutations keep the meaning, so that a mutant still does real work, but none has to: the oracle runs the mutant.
"""

from __future__ import annotations

import ast
import contextlib
import random
from collections.abc import Callable, Set

import numpy as np

from anabranch_conformance.comparing import Case
from anabranch_conformance.corpus.mutant import Mutant, StatementSite, jumps, lines, names_in, statements, text
from anabranch_conformance.corpus.registry import ALGORITHMS, corpus_case
from anabranch_conformance.corpus.type_inference import INTEGER_TYPES, ArrayOf, InvalidMutantError, Untyped, cast_name
from anabranch_conformance.oracle.numbers import UnspecifiedError, numbers_for
from anabranch_conformance.support.capabilities import INTEGERS as INTEGER_DTYPES
from anabranch_conformance.support.capabilities import dtypes_with

Mutation = Callable[[Mutant], None]
MUTATIONS: dict[Mutation, float] = {}
"""Every mutation, with its weight. One that does not suit the kernel raises `InvalidMutantError`."""

_NEVER_MET = 1_234_567_891
_WILD = (-1, 0, 1, 255, 1000, -77_777, 2_000_000_000, -2_000_000_000, 2**31 - 1)
_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def mutated_case(seed: int, capabilities: Set[str]) -> Case:
    """Returns an algorithm after one to four mutations. The oracle refuses a few, which race or never end."""
    rng = random.Random(seed)
    while True:
        name = rng.choice(sorted(ALGORITHMS))
        if case := corpus_case(name, rng.choice(ALGORITHMS[name].dtypes), rng.getrandbits(32), capabilities):
            break
    mutant, wanted = Mutant(case, numbers_for(capabilities), rng, {}), rng.randint(1, 4)
    while wanted:
        (mutation,) = rng.choices(list(MUTATIONS), list(MUTATIONS.values()))
        with contextlib.suppress(InvalidMutantError, UnspecifiedError):
            mutant = mutate(mutant, mutation)
            wanted -= 1
    return mutant.finished()


def mutate(mutant: Mutant, mutation: Mutation) -> Mutant:
    """Returns a copy of the mutant with one more mutation."""
    copy = mutant.reparsed()
    mutation(copy)
    return copy.reparsed()


def _mutation(weight: float) -> Callable[[Mutation], Mutation]:
    def add(mutation: Mutation) -> Mutation:
        MUTATIONS[mutation] = weight
        return mutation

    return add


# Loops


def _counted_loop(m: Mutant) -> tuple[StatementSite, ast.For, str, str, str]:
    """Picks a loop over a range, and returns it with its start, stop and step."""
    site, loop, bounds = m.pick(
        (site, site.node, [ast.unparse(bound) for bound in site.node.iter.args])
        for site in m.sites
        if isinstance(site.node, ast.For) and isinstance(site.node.iter, ast.Call)
        if ast.unparse(site.node.iter.func) == "range"
    )
    start, stop, step = ["0", *bounds, "1"] if len(bounds) == 1 else [*bounds, "1"][:3]
    return site, loop, start, stop, step


@_mutation(4)
def for_to_while(m: Mutant) -> None:
    site, loop, start, stop, step = _counted_loop(m)
    name, end, falls = ast.unparse(loop.target), m.fresh("end"), step.startswith("-")
    if ast.Continue in jumps(loop.body) or name in names_in(loop.body, ast.Store) or m.rng.random() < 0.3:
        counter = m.fresh("counter")
        body = statements(f"{name} = {counter}", f"{counter} += {step}", *loop.body)
    else:
        counter, body = name, statements(*loop.body, f"{name} += {step}")
    # An unsigned counter could not go below 0.
    types = [type_ for type_ in _integer_types(m) if type_ not in (np.uint32, np.uint64) or "-" not in start + step]
    m.pinned[site.function.name, counter] = m.pick([int, *types])
    test = ast.parse(f"{counter} {'>' if falls else '<'} {end}", mode="eval").body
    site.put(f"{counter}, {end} = {start}, {stop}", ast.While(test, body, loop.orelse))


@_mutation(1)
def split_range(m: Mutant) -> None:
    site, loop, start, stop, step = _counted_loop(m)
    if step != "1" or loop.orelse or ast.Break in jumps(loop.body):
        raise InvalidMutantError("the loop cannot be split")
    first, middle, end = (m.fresh(stem) for stem in ("first", "middle", "end"))
    head = f"for {ast.unparse(loop.target)} in range"
    site.put(
        f"{first}, {end} = int({start}), int({stop})",
        f"{middle} = {m.pick([f'min({first} + 1, {end})', f'max({end} - 1, {first})', f'({first} + {end}) // 2'])}",
        f"{head}({first}, {middle}):{lines(loop.body)}",
        f"{head}({middle}, {end}):{lines(loop.body)}",
    )


def _conditional_loop(m: Mutant) -> tuple[StatementSite, ast.While]:
    return m.pick(
        (site, site.node)
        for site in m.sites
        if isinstance(site.node, ast.While) and not site.node.orelse and not isinstance(site.node.test, ast.Constant)
    )


@_mutation(3)
def while_to_break(m: Mutant) -> None:
    site, loop = _conditional_loop(m)
    head = m.pick(["while True", "while True", f"for {m.fresh('trip')} in range(1000)"])
    site.put(f"{head}:\n    if not {text(loop.test)}: break{lines(loop.body)}")


@_mutation(3)
def reshape_while(m: Mutant) -> None:
    """Unrolls a `while` loop, tests it at its end, drives it by a flag, or peels off its first iteration."""
    site, loop = _conditional_loop(m)
    test, body, going = text(loop.test), lines(loop.body), m.fresh("going")
    forms = [f"while {test}:{body}\n    if not {test}: break{body}"]
    if ast.Continue not in jumps(loop.body):
        forms.append(f"if {test}:\n    while True:{lines(loop.body, 2)}\n        if not {test}: break")
        forms.append(f"{going} = not not {test}\nwhile {going}:{body}\n    {going} = not not {test}")
    if jumps(loop.body) <= {ast.Return}:
        forms.append(f"if {test}:{body}{lines([loop])}")
    site.put(m.pick(forms))


# Widths


def _integer_types(m: Mutant) -> list[type]:
    return [type_ for type_ in INTEGER_TYPES if type_ not in (np.int64, np.uint64) or "int64" in m.numbers.capabilities]


@_mutation(4)
def retype_variable(m: Mutant) -> None:
    variable = m.pick(
        (function, name)
        for (function, name), type_ in m.types.variables.items()
        if function in m.functions and type_ in INTEGER_TYPES and name in names_in([m.functions[function]], ast.Load)
    )
    m.pinned[variable] = m.pick(type_ for type_ in _integer_types(m) if type_ is not m.types.variables[variable])


@_mutation(3)
def retype_argument(m: Mutant) -> None:
    """Gives an argument another dtype that holds the same values."""
    name = m.pick(name for name, value in m.arguments.items() if np.asarray(value).dtype.kind in "iu")
    old, capabilities = np.asarray(m.arguments[name]), m.numbers.capabilities
    dtypes = [each for each in dtypes_with(capabilities) if each in INTEGER_DTYPES and each != old.dtype]
    if not old.ndim or "ab.atomic_" in ast.unparse(m.module):
        dtypes = [each for each in dtypes if "32" in each or ("64" in each and "atomics64" in capabilities)]
    new = old.astype(m.pick(each for each in dtypes if old.astype(each).tolist() == old.tolist()))
    m.arguments[name] = new if old.ndim else new[()]


@_mutation(1.5)
def cast_operand(m: Mutant) -> None:
    node = m.pick(node for node in _read(m) if m.is_integer(node))
    types = [*_integer_types(m), *([np.int16, np.uint8] if "small-ints" in m.numbers.capabilities else [])]
    m.swap(node, f"{cast_name(m.pick(types))}({text(node)})")


def _read(m: Mutant) -> list[ast.expr]:
    """Returns the expressions that are read, and not assigned to."""
    return [node for node in m.nodes(ast.expr) if not isinstance(getattr(node, "ctx", None), ast.Store)]


# Helpers


@_mutation(4)
def inline_helper(m: Mutant) -> None:
    """Puts a helper's body ahead of the statement that calls it."""
    site, call = m.pick(
        (site, node)
        for site in m.sites
        if not isinstance(site.node, ast.While)
        for node in site.expressions()
        if isinstance(node, ast.Call) and ast.unparse(node.func) in m.functions
    )
    helper = m.functions[ast.unparse(call.func)]
    parameters, body = [each.arg for each in helper.args.args], statements(lines(helper.body, 0))
    renamed = {name: m.fresh(f"{name}_") for name in sorted({*parameters, *names_in(body, ast.Store)})}
    for node in ast.walk(ast.Module(body, [])):
        if isinstance(node, ast.Name):
            node.id = renamed.get(node.id, node.id)
    type_ = m.types.of[call]
    results = ", ".join(m.fresh("result") for _ in (type_ if isinstance(type_, tuple) else [type_]))
    body = _without_returns(body, results)
    if ast.Break in jumps(body[:-1]) or not isinstance(body[-1], ast.Break):
        body = statements(f"while True:{lines(body)}\n    break")
    else:
        body.pop()
    passed = [f"{renamed[name]} = {text(value)}" for name, value in zip(parameters, call.args, strict=True)]
    site.put(*passed, *body, *([] if isinstance(site.node, ast.Expr) else [site.node]))
    m.swap(call, results)


def _without_returns(block: list[ast.stmt], results: str) -> list[ast.stmt]:
    """Returns a helper's body in which each `return` sets the results and breaks.

    A `return` may be inside a loop only if that loop ends the block, since the `break` leaves no more than the loop.
    """
    kept: list[ast.stmt] = []
    for node in block:
        if isinstance(node, ast.Return):
            kept += [*statements(f"{results} = {text(node.value)}" if node.value else ""), ast.Break()]
            continue
        kept.append(node)
        if isinstance(node, ast.If):
            node.body, node.orelse = _without_returns(node.body, results), _without_returns(node.orelse, results)
        elif isinstance(node, ast.For | ast.While) and ast.Return in jumps([node]):
            inner = [each for each in ast.walk(node) if isinstance(each, ast.For | ast.While) and each is not node]
            if node is not block[-1] or node.orelse or ast.Return in jumps(inner):
                raise InvalidMutantError("a break would not leave the helper")
            node.body = _without_returns(node.body, results)
    return kept


@_mutation(3)
def outline_piece(m: Mutant) -> None:
    """Moves a few statements into a new helper."""
    site = m.pick(m.sites)
    at = site.block.index(site.node)
    piece = site.block[at : at + m.rng.randint(1, 4)]
    source, name = lines(piece), m.fresh("piece")
    if jumps(piece) or "ab.private" in source or "ab.shared" in source:
        raise InvalidMutantError("the piece cannot stand alone")
    site.block[at : at + len(piece)] = [site.node]
    site.put(place := ast.Pass())
    outside = names_in([site.function])
    taken = ", ".join(sorted(names_in(piece) & site.assigned))
    given = ", ".join(sorted(names_in(piece, ast.Store) & outside))
    site.block[site.block.index(place)] = statements(f"{given} = {name}({taken})" if given else f"{name}({taken})")[0]
    definition = f"def {name}({taken}):{source}" + (f"\n    return {given}" if given else "")
    m.module.body.insert(m.module.body.index(site.function), *statements(definition))


# Branches


def _never(m: Mutant, site: StatementSite) -> str:
    """Returns a condition that the data never meets, and that tells the compiler something about a variable."""
    v = m.pick(m.integers(site) or ["zero"])
    bound = f"{v} {m.pick(_MIRRORED)} {m.pick((0, 0, 1, 2, 7, 100))}"
    forms = ["zero != 0", f"{v} == {_NEVER_MET}", f"{v} * zero > 0", f"{bound} and zero", f"zero and {bound}"]
    return m.pick([*forms, f"0 <= {v} < zero", f"{v} & zero"])


@_mutation(5)
def add_dead_branch(m: Mutant) -> None:
    site = m.pick(m.sites)
    integers = m.integers(site)

    def wild() -> str:
        return f"{m.pick(['zero', *(f'int({name}) + zero' for name in integers)])} + {m.pick(_WILD)}"

    arrays = [(name, type_.ndim) for name, type_ in m.variables(site).items() if isinstance(type_, ArrayOf)]
    stores = m.rng.sample(arrays, min(len(arrays), m.rng.randint(0, 2)))
    body = [f"{name}[{', '.join(wild() for _ in range(ndim))}] = {wild()}" for name, ndim in stores]
    if not m.has_groups:  # There, an assignment or a jump could part the items ahead of a barrier.
        if integers and m.rng.random() < 0.7:
            name = m.pick(integers)
            value = m.pick([str(m.pick(_WILD)), wild(), f"{name} // zero", f"-{name}", f"{name} << 20"])
            body.append(f"{name} = {cast_name(m.variables(site)[name])}({value})")
        exits = ["break", "continue"] * site.in_loop + ["return"] * (site.function is m.kernel)
        body.append(m.pick(["", "", *exits]))
    if not any(body):
        raise InvalidMutantError("the branch would be empty")
    site.put(f"if {_never(m, site)}: {'; '.join(filter(None, body))}", site.node)
    m.provide_zero()


@_mutation(4)
def add_guard(m: Mutant) -> None:
    """Guards a statement by a test that holds wherever it would not fault, or that denies what never happens."""
    site = m.pick(site for site in m.sites if isinstance(site.node, ast.Assign | ast.AugAssign | ast.Expr))
    if m.has_groups and (names_in([site.node], ast.Store) or "ab" in names_in([site.node])):
        raise InvalidMutantError("the guard could part the items of a group")
    tests = [f"not ({_never(m, site)})"]
    for _, index, length in _indices(m, [node for node in site.expressions() if isinstance(node, ast.Subscript)]):
        k = text(index)
        tests += [f"{k} < {length}", f"-{length} <= {k} < {length}", f"{k} >= 0 and {k} < {length} or {k} < 0"]
    test = m.pick(tests)
    forms = [f"if {test}:{lines([site.node])}", f"assert {test}{lines([site.node], 0)}"]
    if site.function is m.kernel and not m.has_groups:
        forms.append(f"if not ({test}): return{lines([site.node], 0)}")
    site.put(m.pick(forms))
    if "zero" in test:
        m.provide_zero()


@_mutation(3)
def reshape_branch(m: Mutant) -> None:
    """Swaps the sides of an `if`, names or splits its condition, or makes it a conditional expression."""
    site, branch = m.pick((site, site.node) for site in m.sites if isinstance(site.node, ast.If))
    test, body, orelse, flag = text(branch.test), lines(branch.body), lines(branch.orelse), m.fresh("flag")
    forms = [
        f"if not {test}:{orelse}\nelse:{body}",
        f"{flag} = not {test}\nif not {flag}:{body}\nif {flag}:{orelse}",
    ]
    if isinstance(branch.test, ast.BoolOp):
        first, rest = text(branch.test.values[0]), branch.test.values[1:]
        inner = ast.If(ast.BoolOp(branch.test.op, rest) if rest[1:] else rest[0], branch.body, branch.orelse)
        sides = (lines([inner]), orelse) if isinstance(branch.test.op, ast.And) else (body, lines([inner]))
        forms += [f"if {first}:{sides[0]}\nelse:{sides[1]}"] * 2
    match branch.body, branch.orelse:
        case [ast.Assign([ast.Name(name)], value)], []:
            forms += [f"{name} = {text(value)} if {test} else {name}"] * 3
        case [ast.AugAssign(ast.Name(name), ast.Add(), value)], []:
            forms += [f"{name} += {text(value)} if {test} else 0"] * 3
    site.put(m.pick(forms))


# Expressions


@_mutation(4)
def respell_comparison(m: Mutant) -> None:
    node = m.pick(node for node in m.nodes(ast.Compare) if m.is_pure(node) and m.types.of[node] is bool)
    operands = [node.left, *node.comparators]
    links = []
    for left, operator, right in zip(operands, node.ops, operands[1:], strict=False):
        a, symbol, b = text(left), _SYMBOLS[type(operator)], text(right)
        forms = [f"{b} {_MIRRORED[symbol]} {a}", f"not {a} {_NEGATED[symbol]} {b}"]
        if m.is_integer(left) and m.is_integer(right):
            forms += [f"int({a}) - int({b}) {symbol} 0", f"({a} < {b}) - ({a} > {b}) {_MIRRORED[symbol]} 0"]
            forms += {"<": [f"{a} <= {b} - 1"], "<=": [f"min({a}, {b}) == {a}"], "!=": [f"{a} ^ {b} != 0"]}.get(
                symbol, []
            )
        links.append(f"({m.pick(forms)})")
    m.swap(node, " and ".join(links))


@_mutation(2)
def respell_arithmetic(m: Mutant) -> None:
    options: list[tuple[ast.expr, str]] = []
    for node in filter(m.is_pure, filter(m.is_integer, _read(m))):
        match node:
            case ast.BinOp(left, operator, right):
                options += [(node, form) for form in _equals(text(left), operator, right)]
            case ast.Call(ast.Name("min" | "max" as name), [left, right]):
                a, b = text(left), text(right)
                options.append((node, f"{b} if {b} {'<' if name == 'min' else '>'} {a} else {a}"))
    m.swap(*m.pick(options))


def _equals(a: str, operator: ast.operator, right: ast.expr) -> list[str]:
    """Returns other spellings of an operation."""
    b = text(right)
    n = right.value if isinstance(right, ast.Constant) and type(right.value) is int else 0
    shift = n.bit_length() - 1 if 0 < n < 2**31 and n.bit_count() == 1 else None
    match operator:
        case ast.Mult() if shift is not None:
            return [f"{a} << {shift}"]
        case ast.FloorDiv() if shift is not None:
            return [f"{a} >> {shift}"]
        case ast.Mod():
            return [f"{a} - {a} // {b} * {b}", f"{a} if 0 <= {a} < {b} else {a} % {b}"]
        case ast.RShift() if 0 < n < 31:
            return [f"{a} // {1 << n}"]
        case ast.LShift() if 0 < n < 31:
            return [f"{a} * {1 << n}"]
        case ast.BitAnd() if 0 < n < 2**30 and (n + 1).bit_count() == 1:
            return [f"{a} % {n + 1}"]
        case ast.Add() if n == 1:
            return [f"-~{a}"]
        case ast.Sub():
            return [f"{a} + ~{b} + 1"] if 0 < n < 2**30 else []
    return []


@_mutation(1.5)
def hide_value(m: Mutant) -> None:
    """Combines a number with `zero`, so that the compiler loses what it knew of it."""
    node = m.pick(node for node in _read(m) if m.is_integer(node))
    m.swap(node, f"{text(node)} {m.pick(['+ zero', '^ zero', '>> zero', '* (zero + 1)'])}")
    m.provide_zero()


# Memory


def _indices(m: Mutant, subscripts: list[ast.Subscript]) -> list[tuple[ast.Subscript, ast.expr, str]]:
    """Returns each index of an array that may be evaluated twice, with the length of its axis."""
    return [
        (node, index, f"{node.value.id}.shape[{axis}]" if axis else f"len({node.value.id})")
        for node in subscripts
        if isinstance(node.value, ast.Name) and isinstance(m.types.of.get(node.value), ArrayOf)
        for axis, index in enumerate(node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice])
        if m.is_pure(index) and m.types.of[index] is not Untyped
    ]


@_mutation(4)
def respell_index(m: Mutant) -> None:
    """Makes an index count from the end, or wraps or clamps it. One that is negative already stays as it is."""
    _, index, n = m.pick(each for each in _indices(m, m.nodes(ast.Subscript)) if text(each[1])[1] != "-")
    k = f"int({text(index)})"
    m.swap(
        index, m.pick([f"{k} - {n}", f"{k} - {n}", f"{k} % {n}", f"min({text(index)}, {n} - 1)", f"~({n} - 1 - {k})"])
    )


@_mutation(3)
def store_twice(m: Mutant) -> None:
    """Puts a wrong store to the same place ahead of a store, or reads a store back and makes it again."""
    site, target, value = m.pick(
        (site, site.node.targets[0], site.node.value)
        for site in m.sites
        if isinstance(site.node, ast.Assign) and len(site.node.targets) == 1
        if isinstance(site.node.targets[0], ast.Subscript) and m.is_pure(site.node.targets[0])
    )
    place, kept = ast.unparse(target), m.fresh("kept")
    steps = m.pick([["1", kept], [kept, place], ["0", f"{place} + {kept}"], [f"{kept} + 1", f"{place} - 1"]])
    site.put(f"{kept} = {text(value)}", *(f"{place} = {step}" for step in steps))


@_mutation(1.5)
def spill_variable(m: Mutant) -> None:
    """Sends a number through a private array."""
    site = m.pick(site for site in m.sites if not m.has_groups)
    name, slots = m.pick(m.integers(site)), m.fresh("slots")
    type_ = m.variables(site)[name]
    place = f"{slots}[{m.pick(['0', '-1', f'{name} & 1'])}]"
    site.put(f"{place} = {name}", f"{name} = {cast_name(type_)}({place})", site.node)
    dtype = cast_name(m.numbers.int_type if type_ is int else type_)
    site.function.body[:0] = statements(f"{slots} = ab.private(2, {dtype})")
