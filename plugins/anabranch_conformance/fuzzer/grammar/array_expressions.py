"""Expressions of a wanted shape and dtype. With the shape `()` they are numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from anabranch_conformance.fuzzer.grammar.array_scope import (
    HELPERS,
    LONG,
    SHORT,
    STORAGE,
    ArrayScope,
    Extent,
    NamedArray,
    Shape,
    depends_on_data,
    kind_of,
    longest,
    spelled,
)
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, array_type, node
from anabranch_conformance.oracle.numbers import UnspecifiedError

Production = Callable[[ArrayScope, Shape, str, int], SourceNode | None]
"""Gives an expression of at most that depth, or None if it has none of that shape and dtype."""


def _make(shape: Shape, dtype: str, template: str, *children: SourceNode) -> SourceNode:
    simplest = f"np.ones({_tuple(shape)}, {spelled(dtype)})" if shape else f"{spelled(dtype)}(1)"
    return node(array_type(simplest), template, *children)


def _tuple(shape: Shape) -> str:
    return f"({', '.join(map(str, shape))}{',' * (len(shape) == 1)})"


def _is_long(shape: Shape) -> bool:
    return any(longest(extent) > SHORT for extent in shape)


def _is_fixed(scope: ArrayScope, shape: Shape) -> bool:
    """Returns whether a new array of this shape can be made here."""
    return bool(shape) and not scope.is_lazy and not depends_on_data(shape) and 0 not in shape


def expression(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    """Returns a view or a new array, which must not be written."""
    if depth <= 0 or scope.rng.chance(0.25):
        return read(scope, shape, dtype)
    return computed(scope, shape, dtype, depth)


def computed(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    """Returns an array that nothing else holds."""
    with scope.nested():
        scope.is_lazy |= depends_on_data(shape)
        for _ in range(30):
            weights = {each: weight for each, (weight, kinds) in PRODUCTIONS.items() if kind_of(dtype) in kinds}
            production = scope.rng.pick(weights)
            if result := production(scope, shape, dtype, depth - 1):
                return result
            scope.rng.features[production.__name__] -= 1
        return converted(scope, shape, dtype, depth - 1)


def read(scope: ArrayScope, shape: Shape, dtype: str) -> SourceNode:
    """Returns a view, converted if no array has that dtype."""
    sources = [each for each in (*scope.arrays, *scope.variables) if each.dtype == dtype]
    if found := scope.view(shape, sources):
        return _make(shape, dtype, found[0])
    return converted(scope, shape, dtype, 0)


def operand(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    """Returns a value that broadcasts to the shape, and does not widen the dtype."""
    rng = scope.rng
    if kind_of(dtype) != "bool" and rng.chance(0.15):
        weak = {"float": ("0.5", "1.25"), "complex": ("0.5", "1j", "(2 - 0.5j)")}.get(kind_of(dtype), ())
        return node(array_type("1"), rng.choice(("1", "2", "3", "key", "i", *weak * 2)))
    if "m" in shape and rng.chance(0.5):
        shape = tuple((2 if scope.omits_guard() else "m_or_1") if extent == "m" else extent for extent in shape)
    elif rng.chance(0.4):
        shape = tuple(rng.choice((extent, 1)) for extent in shape[rng.randint(0, len(shape)) :])
    narrower = [each for each in scope.dtypes if _absorbs(scope, dtype, each)]
    return expression(scope, shape, rng.choice(narrower) if narrower and rng.chance(0.3) else dtype, depth)


def _absorbs(scope: ArrayScope, dtype: str, other: str) -> bool:
    """Returns whether arithmetic between the two dtypes gives the first."""
    if kind_of(dtype) in ("bool", "storage"):
        return False
    read_as = (np.float32 if "float" in other else int) if other in STORAGE else np.dtype(other).type
    try:
        return scope.numbers.promote(np.dtype(dtype).type, read_as) is np.dtype(dtype).type
    except UnspecifiedError:
        return False


def _pair(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> list[SourceNode]:
    return scope.rng.sample([expression(scope, shape, dtype, depth), operand(scope, shape, dtype, depth)], 2)


def condition(scope: ArrayScope) -> SourceNode:
    rng = scope.rng
    if rng.chance(0.25):
        return comparison(scope, (), "bool", 1)
    return node(bool, rng.choice(("key & 1", "key > 7", "i % 3", "n != 1", *(f"{k} == 1" for k in scope.counters))))


# Element by element


def converted(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    source = scope.rng.choice(scope.dtypes)
    value = expression(scope, shape, source, depth)
    text = "{0}" + scope.rng.choice((".real", ".imag")) * (kind_of(source) == "complex" != kind_of(dtype))
    if source in STORAGE and scope.rng.chance(0.5):  # Neither wraps nor rounds to the narrow type.
        text = "({0} * 3 + 200)"
    return _make(shape, dtype, f"{text}.astype({spelled(dtype)})" if shape else f"{spelled(dtype)}({text})", value)


def arithmetic(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    symbols = {"bool": "&|^", "int": "++--**&|^", "float": "++--**" + "/" * scope.numbers.is_ieee, "complex": "+-*"}
    symbol = scope.rng.choice(symbols[kind_of(dtype)])
    return _make(shape, dtype, f"({{0}} {symbol} {{1}})", *_pair(scope, shape, dtype, depth))


def unary(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    forms = {
        "bool": ("(~{0})" if shape else "(not {0})", "np.logical_not({0})"),
        "int": ("(-{0})", "(~{0})", "abs({0})", "({0} // 3)", "({0} % 5)", "({0} >> 1)", "np.clip({0}, 1, 9)"),
        "float": ("(-{0})", "np.abs({0})", "np.floor({0})", "({0} ** 2)", "np.sqrt(abs({0}))", "np.clip({0}, 1, 9)"),
        "complex": ("(-{0})", "np.conj({0})", "{0}.conjugate()"),
    }
    return _make(shape, dtype, scope.rng.choice(forms[kind_of(dtype)]), expression(scope, shape, dtype, depth))


def extreme(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    name = scope.rng.choice(("minimum", "maximum"))
    # NumPy leaves open which of two zeros it gives.
    return _make(shape, dtype, f"(np.{name}({{0}}, {{1}}) + 0)", *_pair(scope, shape, dtype, depth))


def comparison(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    compared = scope.rng.choice(scope.dtypes)
    symbol = scope.rng.choice(("==", "!=", *("<", "<=", ">", ">=") * 2 * (kind_of(compared) != "complex")))
    return _make(shape, dtype, f"({{0}} {symbol} {{1}})", *_pair(scope, shape, compared, depth))


def where(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode:
    test = comparison(scope, shape[scope.rng.randint(0, len(shape)) :], "bool", depth - 1)
    return _make(shape, dtype, "np.where({0}, {1}, {2})", test, *_pair(scope, shape, dtype, depth))


# Reductions and products


def _inner_extent(scope: ArrayScope, shape: Shape, may_be_empty: bool = True) -> Extent:
    """Returns the length of an axis to reduce. Only an array of one or two axes may have a long one."""
    long = [LONG] * (len(shape) < 2 and not _is_long(shape))
    if not may_be_empty and scope.omits_guard():
        return "m"
    empty: list[Extent] = ["n", "m", "m", 0] if may_be_empty else []
    return scope.rng.choice([1, 2, 3, 3, 4, SHORT, *long, *empty])


def reduction(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    rng, kind, widest = scope.rng, kind_of(dtype), np.dtype(scope.numbers.int_type).name
    if len(shape) > 2 or (len(shape) == 2 and _is_long(shape)):
        return None
    names = {"bool": ["any", "all"], "int": ["min", "max"], "float": ["min", "max", "sum", "sum", "prod", "mean"]}
    options = [(name, dtype) for name in names.get(kind, ["sum", "prod"])]
    options += [("linalg.norm", dtype)] * (kind == "float")
    if dtype == widest:
        whole = [each for each in scope.dtypes if kind_of(each) == "int" and each[0] != "u"]
        options += [(name, each) for name in ("sum", "sum", "prod") for each in (*whole, widest)] + [("sum", "bool")]
        options += [(name, each) for name in ("argmin", "argmax") for each in scope.dtypes if "complex" not in each]
    name, source = rng.choice(options)
    skips_nans = kind != "complex" and name in ("sum", "prod", "mean", "min", "max") and rng.chance(0.25)
    extent, axis = _inner_extent(scope, shape, name[-3:] not in ("min", "max")), rng.randint(0, len(shape))
    full, options_text = (*shape[:axis], extent, *shape[axis:]), f"axis={axis - rng.choice((0, len(shape) + 1))}"
    if not shape and rng.chance(0.8):
        full, options_text = (*[rng.randint(1, 3)] * rng.chance(0.3), extent), ""
    with scope.nested():
        scope.is_lazy |= depends_on_data(full)
        value = expression(scope, full, source, depth)
    if skips_nans and kind == "float" and scope.numbers.is_ieee:
        value = _make(full, source, "np.sqrt({0})", value)  # Half of the elements are negative.
    as_function = f"np.{'nan' * skips_nans}{name}({{0}}{', ' * bool(options_text)}{options_text})"
    is_method = not ("." in name or skips_nans or rng.chance(0.3))
    return _make(shape, dtype, f"{{0}}.{name}({options_text})" if is_method else as_function, value)


def searched(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    """Returns the places of some keys in a part of a sorted table."""
    rng = scope.rng
    if not scope.sorted_tables:
        return None
    source, table = rng.choice(list(scope.sorted_tables.items()))
    table += rng.choice(("", "[::9]", "[3::23]", "[30:30 + m]", "[key::7]", "[35:35 + n]"))
    side = rng.choice(("", ", side='left'", ", side='right'", ", 'right'"))
    text = rng.choice((f"np.searchsorted({table}, {{0}}{side})", f"{table}.searchsorted({{0}}{side})"))
    if dtype != np.dtype(scope.numbers.int_type).name:
        text = f"{text}.astype({spelled(dtype)})" if shape else f"{spelled(dtype)}({text})"
    return _make(shape, dtype, text, expression(scope, shape, source, depth))


def product(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    rng = scope.rng
    if len(shape) > 2 or math.prod(map(longest, shape)) > 25:
        return None
    inner, split = _inner_extent(scope, (*shape, *shape)), rng.randint(0, 1) if len(shape) == 1 else len(shape) // 2
    forms = [(text, [(*shape[:split], inner), (inner, *shape[split:])]) for text in ("({0} @ {1})", "np.dot({0}, {1})")]
    forms += [("np.outer({0}, {1})", [shape[:1], shape[1:]])] * (len(shape) == 2)
    forms += [("np.cross({0}, {1})", [shape, shape])] * (shape == (3,))
    if not shape and (kind_of(dtype) != "int" or dtype == np.dtype(scope.numbers.int_type).name):
        forms.append(("np.trace({0})", [(3, rng.randint(2, 4))]))
    text, shapes = rng.choice(forms)
    with scope.nested():
        scope.is_lazy |= any(map(depends_on_data, shapes))
        return _make(shape, dtype, text, *(expression(scope, each, dtype, depth) for each in shapes))


# New arrays


def filled(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    rng = scope.rng
    if not _is_fixed(scope, shape):
        return None
    is_default = dtype == np.dtype(scope.numbers.float_type).name
    typed = "" if is_default else f", {rng.choice(('', 'dtype='))}{spelled(dtype)}"
    size = str(shape[0]) if len(shape) == 1 and rng.chance(0.7) else _tuple(shape)
    number, model = expression(scope, (), dtype, depth), read(scope, shape, dtype)
    forms = [(f"np.{name}({size}{typed})", model) for name in ("zeros", "ones")]
    forms += [(f"np.full({size}, {{0}}, {spelled(dtype)})", number), ("np.zeros_like({0})", model)]
    forms += [("np.full_like({0}, key)", model)]
    if len(shape) == 2 and shape[0] == shape[1] and rng.chance(0.6):
        diagonal = read(scope, shape[1:], dtype)
        forms = [(f"np.eye({shape[0]}, dtype={spelled(dtype)})", model), ("np.diag({0})", diagonal)]
    text, child = rng.choice(forms)
    return _make(shape, dtype, text, *[child] * ("{0}" in text))


def assembled(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    """Returns an array made of its rows, its columns or two pieces."""
    rng = scope.rng
    if not _is_fixed(scope, shape):
        return None
    axis = rng.randrange(len(shape))
    length, rest = shape[axis], (*shape[:axis], *shape[axis + 1 :])
    if isinstance(length, str) or length < 2:
        return None
    if length > 4 or rng.chance(0.3):
        cut = rng.randint(1, length - 1)
        shapes = [(*shape[:axis], each, *shape[axis + 1 :]) for each in (cut, length - cut)]
        text = f"np.concatenate(({{0}}, {{1}}), axis={axis})"
    else:
        shapes, items = [rest] * length, ", ".join(f"{{{at}}}" for at in range(length))
        is_stacked = bool(rest) and (axis > 0 or rng.chance(0.5))
        text = f"np.stack([{items}], axis={axis})" if is_stacked else f"np.array([{items}], {spelled(dtype)})"
    return _make(shape, dtype, text, *(expression(scope, each, dtype, depth - 1) for each in shapes))


def comprehension(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    """Returns the sum of a generator's arrays, or an array of a list of rows."""
    if not _is_fixed(scope, shape):
        return None
    counter = scope.rng.name("j")
    scope.counters.append(counter)
    if shape[0] in (1, 2, 3, 4) and scope.rng.chance(0.6):
        row = expression(scope, shape[1:], dtype, depth)
        return _make(shape, dtype, f"np.array([({{0}}) for {counter} in range({shape[0]})])", row)
    return _make(shape, dtype, f"sum(({{0}}) for {counter} in range(3))", expression(scope, shape, dtype, depth))


def copied(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    """Returns a copy, perhaps in another shape."""
    if not _is_fixed(scope, shape):
        return None
    if "n" in shape or _is_long(shape) or scope.rng.chance(0.6):
        function = scope.rng.choice(("", "", "np.array", "stashed", "flipped"))
        scope.helpers |= {function} & HELPERS.keys()
        return _make(shape, dtype, f"{function}({{0}})" if function else "{0}.copy()", read(scope, shape, dtype))
    size = math.prod(map(longest, shape))
    other = scope.rng.choice([shape[::-1], *[(size,)] * (size <= LONG)])
    wanted = _tuple((-1, *shape[1:]) if scope.rng.chance(0.3) else shape)
    return _make(shape, dtype, f"{{0}}.copy().reshape({wanted})", expression(scope, other, dtype, depth))


def part_of_result(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    """Returns a view of an array that has just been computed."""
    if scope.is_lazy or len(shape) > 2 or _is_long(shape):
        return None
    lengths = tuple(min(max(longest(each), 1) + scope.rng.randint(0, 2), SHORT) for each in shape or (2,))
    found = scope.view(shape, [NamedArray("{0}", lengths, dtype)])
    return found and _make(shape, dtype, found[0], computed(scope, lengths, dtype, depth))


def helper_result(scope: ArrayScope, shape: Shape, dtype: str, depth: int) -> SourceNode | None:
    """Returns a call of a helper, or an expression whose first operand a later call changes."""
    if not _is_fixed(scope, shape):
        return None
    found = scope.view(shape, [each for each in scope.arrays if each.is_writable and each.dtype == dtype])
    if found and scope.rng.chance(0.5):
        scope.helpers.add("bumped")
        earlier = scope.rng.choice((found[0], f"{found[0]} * 2", "{0}"))
        children = [expression(scope, shape, dtype, depth)] * (earlier == "{0}")
        return _make(shape, dtype, f"({earlier} + bumped({found[0]}))", *children)
    scope.helpers.add("combined")
    return _make(shape, dtype, "combined({0}, {1})", *_pair(scope, shape, dtype, depth))


_NUMBERS = ("int", "float", "complex")
_ANY = (*_NUMBERS, "bool", "storage")
PRODUCTIONS: dict[Production, tuple[float, tuple[str, ...]]] = {
    converted: (1, (*_NUMBERS, "storage")),
    arithmetic: (6, (*_NUMBERS, "bool")),
    unary: (1.5, (*_NUMBERS, "bool")),
    extreme: (0.7, ("int", "float")),
    comparison: (8, ("bool",)),
    where: (1, _NUMBERS),
    reduction: (3, (*_NUMBERS, "bool")),
    searched: (0.7, ("int", "float")),
    product: (2.5, _NUMBERS),
    filled: (1, _ANY),
    assembled: (1.5, _ANY),
    comprehension: (0.7, _NUMBERS),
    copied: (1.5, _ANY),
    part_of_result: (1, _NUMBERS),
    helper_result: (1, _NUMBERS),
}
"""The weight of each production, and the kinds of dtype that it can give."""
