"""float16 and bfloat16. What is expected comes from the formats' definitions, and from no library's conversion."""

import functools
import itertools

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

FRACTION_BITS = {"float16": 10, "bfloat16": 7}
SIGN = 0x8000


def infinity(kind):
    """Returns the bits of a half's infinity."""
    return SIGN - (1 << FRACTION_BITS[kind])


@functools.cache
def ladder(kind):
    """Returns each half from 0 up, as a float64. Infinity's place has the power of two that it replaces."""
    width = FRACTION_BITS[kind]
    exponent, fraction = np.divmod(np.arange(infinity(kind) + 1), 1 << width)
    bias = (1 << 14 - width) - 1
    return np.ldexp(np.where(exponent, fraction + (1 << width), fraction) * 1.0, np.maximum(exponent, 1) - bias - width)


def value_of(bits, kind):
    """Returns the float32 that each half stands for."""
    table = np.full(SIGN, np.nan)
    table[: infinity(kind) + 1] = [*ladder(kind)[:-1], np.inf]
    return np.copysign(table[bits % SIGN], np.where(bits >= SIGN, -1, 1)).astype(np.float32)


@functools.cache
def hard_floats(kind, dtype):
    """Returns each half, each tie and its neighbours, extremes and NaNs, with the bits that they round to."""
    bits, limits = np.arange(infinity(kind)), np.finfo(dtype)
    ties = ((ladder(kind)[:-1] + ladder(kind)[1:]) / 2).astype(dtype)
    word = np.dtype(f"u{limits.bits // 8}")
    payloads = np.array([1, 1 << limits.nmant - 1], word) | dtype(np.inf).view(word)
    far = np.array([limits.smallest_subnormal, limits.max, np.inf], dtype)
    values = [ladder(kind)[:-1].astype(dtype), np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), far]
    nearest = [bits, bits, bits + bits % 2, bits + 1, [0, *[infinity(kind)] * 2], [infinity(kind) + 1] * 2]
    values, nearest = np.concatenate([*values, payloads.view(dtype)]), np.concatenate(nearest)
    return np.concatenate([values, -values]), np.concatenate([nearest, nearest + SIGN])


def assert_same(got, expected):
    """Any NaN will do for another, and all else must have the same bits."""
    wrong = np.flatnonzero((got.view(np.uint32) != expected.view(np.uint32)) & ~(np.isnan(got) & np.isnan(expected)))
    assert not len(wrong), f"{len(wrong)} are wrong, first item {wrong[0]}: {got[wrong[0]]} for {expected[wrong[0]]}"


def assert_stored(halves, nearest, kind):
    assert_same(value_of(halves.view(np.uint16).astype(int), kind), value_of(nearest, kind))


@ab.kernel
def convert(*pairs):
    i = ab.index()
    for source, target in pairs:
        target[i] = source[i]


@pytest.mark.needs("small-ints")
@pytest.mark.parametrize("math", ["strict", "fast"])
def test_every_half_is_read_exactly_and_every_tie_rounds_to_even_once(device, math):
    has_float64 = {"float64", "int64"} <= set(device.capabilities)
    count, reads, stores = 4 << 16, {}, []
    bits = np.arange(count) % (1 << 16)
    for kind in FRACTION_BITS:
        half = getattr(ab, kind)
        reads[kind] = bits.astype(np.uint16).view(half), np.zeros(count, np.float32)
        for dtype in (np.float32, np.float64)[: 1 + has_float64]:
            values, nearest = (np.resize(each, count) for each in hard_floats(kind, dtype))
            stores.append((values, np.zeros(count, half), nearest, kind))
    convert.with_options(math=math)[count](*reads.values(), *[store[:2] for store in stores])
    for kind, (_, read) in reads.items():
        assert_same(read, value_of(bits, kind))
    for _, halves, nearest, kind in stores:
        assert_stored(halves, nearest, kind)


@functools.cache
def hard_integers(kind, dtype):
    """Returns the whole ties of a dtype's range, with their neighbours, and the bits that they round to."""
    steps, limits = [int(step) for step in ladder(kind)], np.iinfo(dtype)
    cases = {0: 0, 1: steps.index(1)}
    for bits, (low, high) in enumerate(itertools.pairwise(steps)):
        if high - low >= 4:
            tie = (low + high) // 2
            cases |= {tie - 1: bits, tie: bits + bits % 2, tie + 1: bits + 1}
    cases |= {-number: bits + SIGN for number, bits in cases.items() if number}
    for limit in (limits.min, limits.max):  # each is a power of two, or rounds to one
        power = 1 << (abs(limit) - 1).bit_length()
        cases[limit] = limit and (steps.index(power) if power in steps else infinity(kind)) + SIGN * (limit < 0)
    cases = {number: bits for number, bits in cases.items() if limits.min <= number <= limits.max}
    return np.array(list(cases), dtype), np.array(list(cases.values()))


@pytest.mark.needs("small-ints")
def test_an_integer_is_rounded_to_a_half_once(device):
    count, stores = 1 << 16, []
    for dtype in (np.int32, np.uint32, np.int64, np.uint64)[: 4 if "int64" in device.capabilities else 2]:
        for kind in FRACTION_BITS:
            values, nearest = (np.resize(each, count) for each in hard_integers(kind, dtype))
            stores.append((values, np.zeros(count, getattr(ab, kind)), nearest, kind))
    convert[count](*[store[:2] for store in stores])
    for _, halves, nearest, kind in stores:
        assert_stored(halves, nearest, kind)


def test_a_cast_to_a_half_rounds_and_gives_a_float32():
    """It needs no capability, so only numbers that every device has are tried."""

    @ab.kernel
    def cast(x, y, from_x, from_y):
        i = ab.index()
        assert np.float16(x[i]).dtype == y[i].astype(ab.bfloat16).dtype == np.float32
        from_x[i], from_y[i] = np.float16(x[i]), ab.bfloat16(y[i])

    count, inputs, expected = 4 << 16, [], []
    for kind in FRACTION_BITS:
        values, nearest = hard_floats(kind, np.float32)
        rounded = value_of(nearest, kind)
        is_ordinary = np.isfinite(rounded) & (abs(rounded) > np.finfo(np.float32).tiny)
        inputs.append(np.resize(values[is_ordinary], count))
        expected.append(np.resize(rounded[is_ordinary], count))
    results = [np.zeros(count, np.float32) for _ in inputs]
    cast[count](*inputs, *results)
    for got, rounded in zip(results, expected, strict=True):
        assert_same(got, rounded)


@pytest.mark.needs("small-ints")
def test_halves_as_scalars_constants_tables_and_shared_and_private_arrays():
    table, constant = np.array([0.1, 300, -2, 7], ab.bfloat16), np.float16(0.3)

    @ab.kernel(group=4)
    def mix(x, given, declared: ab.float16, out):
        i = ab.index()
        tile, own = ab.shared(4, x.dtype), ab.private(2, ab.bfloat16)
        tile[i] = x[i] / 3
        own[0], own[1] = x[i], 257
        ab.barrier()
        out[0, i], out[1, i], out[2, i], out[3, i] = tile[3 - i], own[i % 2], table[i], table[0] + constant
        out[4, i] = (given, declared, np.finfo(x.dtype).max, np.finfo(table.dtype).eps)[i]
        out[5, i] = x[i] * x[i]
        x[i] += 1

    x, out = np.float16([1, 301, 2049, -6e4]), np.zeros((6, 4), np.float32)
    wide = x.astype(np.float32)
    mix[4](x, ab.bfloat16(1.5), 1 + 2**-11 + 2**-40, out)
    assert out[0].tolist() == (wide / 3).astype(np.float16)[::-1].tolist()
    assert out[1].tolist() == [1, 256, 2048, 256]
    assert out[2].tolist() == table.tolist()
    assert out[3].tolist() == [np.float32(table[0]) + np.float32(constant)] * 4
    assert out[4].tolist() == [1.5, 1 + 2**-10, 65504, 2**-7]
    assert out[5].tolist() == (wide * wide).tolist()
    assert x.tolist() == [2, 302, 2048, -6e4]
