"""NaN, infinities, signed zeros, subnormal numbers and extreme integers, in every atomic and group operation."""

import itertools
import math

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import differs
from anabranch_conformance.probing import GROUPS, group_results, usable
from anabranch_conformance.support.capabilities import FLOATS, require, require_dtypes, supported_dtypes

pytestmark = pytest.mark.usefixtures("device")

MARKER = 42


def bits(values):
    return values.view(f"u{values.itemsize}")


def specials(dtype):
    """Returns the special values that the current device is bound to keep.

    Some differ only in their upper or their lower half.
    """
    dtype = np.dtype(dtype)
    half = 4 * dtype.itemsize
    if dtype.kind != "f":
        top, upper = 1 << 2 * half - 1, 1 << half
        patterns = [0, 1, top, top - 1, top + 1, upper, upper - 1, upper >> 1, upper + 1, 2 * upper + 1, top // 2 + 1]
        return np.array([*patterns, top // 2, *(2 * top - each for each in (1, 2, upper))], f"u{half // 4}").view(dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal - info.smallest_subnormal, info.smallest_normal]
    sizes = np.array([*sizes, 1, 1 + info.eps, info.max, np.inf, np.nan], dtype)
    values = np.concatenate([sizes, -sizes, (bits(sizes[-1:]) + 5).view(dtype)])
    has_specials = "ieee-specials" in ab.current_device().capabilities
    return values[usable(values) & (has_specials | (values != 0) | ~np.signbit(values))]


def rows_with_specials(dtype, width):
    """Rows whose sums are the same in any order: one special value, a whole row of one, and each pair.

    A NaN is tried in every position, and the others at both ends and in every eighth.
    """
    values, dtype = specials(dtype), np.dtype(dtype)
    columns, rows = np.arange(width), []
    plain = (columns * 7 % 11 + 2).astype(dtype)
    for number, value in enumerate(values):
        for at in columns if np.isnan(value) else [0, *columns[1 + number % 8 : -1 : 8], width - 1]:
            ground = (plain, -plain)[len(rows) % 2] if dtype.kind != "f" or not np.isfinite(value) else 0
            rows.append(np.where(columns == at, value, ground)[None])
        if dtype.kind != "f" or not np.isfinite(value) or np.frexp(value)[0] in (0, 0.5, -0.5):
            rows.append(np.full((1, width), value))
    for number, (one, other) in enumerate(itertools.permutations(values, 2)):
        row = np.full(width, other if dtype.kind != "f" else 0, dtype)
        row[number % width], row[(number + 1 + number % (width - 1)) % width] = one, other
        rows.append(row[None])
    return np.concatenate(rows)


def is_fixed(sums, is_exact):
    """Returns where the device must give these sums."""
    return usable(sums) & (is_exact | ("strict-math" in ab.current_device().capabilities))


def needs_no_rounding(one, other):
    total = one + other
    return ~np.isfinite(one) | ~np.isfinite(other) | ((total - one == other) & (total - other == one))


def rows_add_exactly(rows):
    running = np.cumsum(rows, axis=1, dtype=rows.dtype)
    exact = needs_no_rounding(running[:, :-1], rows[:, 1:]).all(axis=1, keepdims=True)
    return is_fixed(running, exact).all(axis=1, keepdims=True)


def assert_none(wrong, name, found, expected, **operands):
    if wrong.any():
        at = np.unravel_index(wrong.argmax(), wrong.shape)
        given = ", ".join(f"{key} = {values[at[0]]}" for key, values in operands.items())
        found, expected = (np.broadcast_to(each, wrong.shape)[at] for each in (found, expected))
        pytest.fail(f"{name} gave {found!r} in place of {expected!r}, with {given}")


@pytest.fixture(params=GROUPS)
def dtype(request, device):
    require_dtypes(device, request.param)
    with np.errstate(all="ignore"):
        yield np.dtype(request.param)


def test_group_operations(dtype):
    check_group_operations(rows_with_specials(dtype, math.prod(GROUPS[dtype.name])), GROUPS[dtype.name])


@pytest.mark.parametrize("dtype", ["float32"], indirect=True)
def test_group_operations_in_the_largest_group(device, dtype):
    check_group_operations(rows_with_specials(dtype, device.limits.group_size)[::61], (1, device.limits.group_size))


def check_group_operations(rows, group):
    """Asserts that the group operations agree with NumPy.

    A minimum or a maximum of zeros of both signs may be either.
    """
    sums, running_sums, least, greatest = group_results(rows, group)
    running, fixed = np.cumsum(rows, axis=1, dtype=rows.dtype), rows_add_exactly(rows)
    assert_none(differs(sums, running[:, -1:]) & fixed, "group_sum", sums, running[:, -1:], row=rows)
    assert_none(differs(running_sums, running) & fixed, "group_cumsum", running_sums, running, row=rows)
    zeros = rows == 0
    has_both = ((zeros & np.signbit(rows)).any(axis=1) & (zeros & ~np.signbit(rows)).any(axis=1))[:, None]
    for name, found, expected in [
        ("group_min", least, rows.min(1)[:, None]),
        ("group_max", greatest, rows.max(1)[:, None]),
    ]:
        assert_none(differs(found, expected) & ~(has_both & (found == expected)), name, found, expected, row=rows)


UPDATES = {
    "add": np.add,
    "min": lambda old, operand: np.where(operand < old, operand, old),
    "max": lambda old, operand: np.where(operand > old, operand, old),
    "exchange": lambda old, operand: operand,
    "cas": lambda old, operand: np.where(bits(old) == bits(operand), old.dtype.type(MARKER), old),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


@pytest.fixture
def kinds(device, dtype):
    require(device, *["atomics64"] * (dtype.itemsize == 8))
    return list(UPDATES)[: 5 if dtype.kind == "f" else None]


def atomic(kind, memory, index, operand):
    return f"ab.atomic_{kind}({memory}, {index}, {operand}{f', {MARKER}' * (kind == 'cas')})"


def test_each_atomic_on_each_pair_of_values(dtype, kinds):
    """In an argument and in a shared array, with the old value used and unused: hardware has code for each."""
    lines = ["i, local = ab.index(), ab.local_index()", "own, operand = ab.shared((2, 32), cells.dtype), operands[i]"]
    for row, kind in enumerate(kinds):
        lines += [
            f"own[0, local] = own[1, local] = cells[0, {row}, i]",
            f"old[0, {row}, i] = {atomic(kind, 'cells', f'(0, {row}, i)', 'operand')}",
            f"old[1, {row}, i] = {atomic(kind, 'own', '(0, local)', 'operand')}",
            atomic(kind, "cells", f"(2, {row}, i)", "operand"),
            atomic(kind, "own", "(1, local)", "operand"),
            f"cells[1, {row}, i], cells[3, {row}, i] = own[0, local], own[1, local]",
        ]
    kernel = ab.kernel_from_source(
        "\n    ".join(["def update(cells, old, operands):", *lines]), group=32, checked=False
    )
    values = specials(dtype)
    count = -(-(values.size**2) // 32) * 32
    starts, operands = (np.resize(each, count) for each in np.meshgrid(values, values))
    cells, old = np.tile(starts, (4, len(kinds), 1)), np.zeros((2, len(kinds), count), dtype)
    kernel[count](cells, old, operands)
    for (row, kind), variant in itertools.product(enumerate(kinds), range(4)):
        name = f"atomic_{kind} on {('an argument', 'a shared array')[variant % 2]}"
        found, expected = cells[variant, row], UPDATES[kind](starts, operands)
        wrong = bits(found) != bits(expected)
        if kind == "add":
            wrong = differs(found, expected) & is_fixed(expected, needs_no_rounding(starts, operands))
        assert_none(wrong, name, found, expected, element=starts, operand=operands)
        if variant < 2:
            wrong = bits(old[variant, row]) != bits(starts)
            assert_none(wrong, f"the old value of {name}", old[variant, row], starts, element=starts, operand=operands)


def test_atomics_of_many_items_on_one_element(dtype, kinds):
    """A device may combine the operands of neighbouring items first. The element starts as the row's first value."""
    kinds = [kind for kind in kinds if kind not in ("exchange", "cas")]
    lines = [
        "row, i = ab.index()",
        *(atomic(kind, "cells", f"({n}, row)", "operands[row, i]") for n, kind in enumerate(kinds)),
    ]
    kernel = ab.kernel_from_source("\n    ".join(["def meet(cells, operands):", *lines]), checked=False)
    rows = rows_with_specials(dtype, 35)
    cells = np.tile(rows[:, 0], (len(kinds), 1))
    kernel[len(rows), 34](cells, rows[:, 1:].copy())
    for kind, found in zip(kinds, cells, strict=True):
        expected = rows[:, 0]
        for column in rows.T[1:]:
            expected = UPDATES[kind](expected, column)
        wrong = differs(found, expected)
        if kind == "add":
            wrong &= rows_add_exactly(rows)[:, 0]
        elif kind in ("min", "max"):  # Of two zeros the first one stays.
            wrong &= (found != expected) | (rows[:, 0] == 0)
        assert_none(wrong, f"atomic_{kind}", found, expected, row=rows)


def test_each_value_passes_unchanged_through_each_kind_of_place(device):
    origins = ("an argument", "a literal", "a table", "a private array", "a shared array")
    values = {name: specials(name) for name in GROUPS if name in supported_dtypes(device)}
    lines, constants = ["i = ab.index()"], {}
    for name, each in values.items():
        constants |= {f"{name}_literals": tuple(each), f"{name}_table": each}
        lines.append("if i == 0:")
        for at in range(each.size):
            lines.append(f"    {name}[0, {at}], {name}[1, {at}] = {name}_scalars[{at}], {name}_literals[{at}]")
        lines += [
            f"own, ours = ab.private(2, {name}.dtype), ab.shared(32, {name}.dtype)",
            f"own[i & 1] = ours[i] = {name}[2, i] = {name}_table[i % {each.size}]",
            f"{name}[3, i], {name}[4, i] = own[i * one & 1], ours[i * one]",
        ]
    parameters = ", ".join(f"{name}, {name}_scalars" for name in values)
    source = "\n    ".join([f"def carry(one, {parameters}):", *lines])
    outs = {name: np.zeros((len(origins), 32), name) for name in values}
    arguments = itertools.chain(*((outs[name], tuple(each)) for name, each in values.items()))
    ab.kernel_from_source(source, constants, group=32, checked=False)[32](1, *arguments)
    for name, each in values.items():
        for origin, found in zip(origins, outs[name][:, : each.size], strict=True):
            assert_none(differs(found, each), f"{origin} of {name}", found, each, value=each)


EXACT_ON_SUBNORMALS = (
    *("x + x", "normal - (normal - x)", "x + scalar", "x + TINY", "x * two", "x * two + x", "(normal + x) * 0.5"),
    *("-x", "abs(x)", "x != 0", "x < x + x", "max(x, x + x)", "np.minimum(x, -x)", "np.ceil(x)", "np.floor(x)"),
    "float(x)",
)
ROUNDED_ON_SUBNORMALS = ("x / two", "x / normal", "np.sqrt(abs(x))")


@pytest.mark.needs("ieee-specials")
@pytest.mark.parametrize("dtype", FLOATS, indirect=True)
@pytest.mark.parametrize("mode", ["default", "strict"])
def test_subnormal_numbers_are_kept(dtype, mode):
    """As elements, arguments, constants and results, with `strict-math` or without."""
    info, expressions = np.finfo(dtype), (*EXACT_ON_SUBNORMALS, *ROUNDED_ON_SUBNORMALS)
    constants = {"TINY": info.smallest_subnormal, "np": np}
    scalars = {"normal": info.smallest_normal, "two": dtype.type(2), "scalar": 8 * info.smallest_subnormal}
    lines = ["i = ab.index()", "x = xs[i]", *(f"out[{row}, i] = {text}" for row, text in enumerate(expressions))]
    source = "\n    ".join([f"def compute(out, xs, {', '.join(scalars)}):", *lines])
    xs = np.resize([64, -64, 1024, -(2**22)], 70).astype(dtype) * info.smallest_subnormal
    out = np.zeros((len(expressions), xs.size), dtype)
    ab.kernel_from_source(source, constants, math=mode)[xs.size](out, xs, *scalars.values())
    for text, found in zip(expressions, out, strict=True):
        expected = np.array([eval(text, constants | scalars | {"x": x}) for x in xs], dtype)
        wrong = abs(found - expected) > 3 * np.spacing(abs(expected)) * (text in ROUNDED_ON_SUBNORMALS)
        assert_none(wrong | np.isnan(found), text, found, expected, x=xs)
