"""ab.random is Philox4x32-10, mapped as the manual says, and gives the same numbers on every device."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import anabranch as ab
from anabranch_conformance.support.capabilities import FLOATS, require_dtypes
from anabranch_conformance.support.internals import philox_block

pytestmark = pytest.mark.usefixtures("device")

DRAWS = 1 << 16
WORD = 2**32
CONSTANTS = (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85)
# The counter, the key and the result, from the known-answer file of Random123.
KNOWN_ANSWERS = (
    "00000000 00000000 00000000 00000000  00000000 00000000  6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff  ffffffff ffffffff  408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344  a4093822 299f31d0  d16cfe09 94fdcceb 5001e420 24126ea1",
)


def philox(block, key):
    for step in range(10):
        (high0, low0), (high1, low1) = divmod(CONSTANTS[0] * block[0], WORD), divmod(CONSTANTS[1] * block[2], WORD)
        key0, key1 = ((key[side] + step * CONSTANTS[2 + side]) % WORD for side in (0, 1))
        block = [high1 ^ block[1] ^ key0, low1, high0 ^ block[3] ^ key1, low0]
    return block


def documented_words(function, seed, counters):
    key, *halves = (divmod(int(number) % 2**64, WORD)[::-1] for number in (seed, *counters))
    words = list(itertools.chain(*halves))
    state = [(4 * len(counters) + function) * constant % WORD for constant in CONSTANTS]
    for start in range(0, len(words) or 1, 4):
        state = philox([a ^ b for a, b in itertools.zip_longest(state, words[start : start + 4], fillvalue=0)], key)
    return state


def documented(seed, counters, digits):
    """Returns the manual's bits, uniform and normal, for floats of this many binary digits."""
    bits, uniform, normal = (documented_words(function, seed, counters) for function in (1, 2, 3))

    def fraction(high, low):
        return ((high * WORD + low) >> (64 - digits)) / 2**digits

    radius = math.sqrt(-2 * math.log((normal[0] * WORD + normal[1] + 0.5) / 2**64))
    return bits[0], fraction(*uniform[:2]), radius * math.cos(math.tau * (fraction(*normal[2:]) - 0.5))


core_philox = philox_block()


@ab.kernel
def one_block(rows, results):
    row, result = rows[ab.index()], results[ab.index()]
    result[0], result[1], result[2], result[3] = core_philox((row[0], row[1], row[2], row[3]), (row[4], row[5]))


@ab.kernel
def draw_once(seed, counters, word, floats):
    word[0] = ab.random.bits(seed, *counters)
    floats[0] = ab.random.uniform(seed, *counters, dtype=floats.dtype)
    floats[1] = ab.random.normal(seed, *counters, dtype=floats.dtype)


@ab.kernel
def draw_many(uniforms, normals):
    i = ab.index()
    uniforms[i] = ab.random.uniform(1, i, dtype=uniforms.dtype)
    normals[i] = ab.random.normal(1, i, dtype=normals.dtype)


def check_draw(seed, counters, dtype):
    word, floats = np.zeros(1, np.uint32), np.zeros(2, dtype)
    draw_once[1](seed, counters, word, floats)
    bits, uniform, normal = documented(seed, counters, np.finfo(dtype).nmant + 1)
    assert (word[0], floats[0]) == (bits, uniform)
    assert floats[1] == pytest.approx(normal, abs=200 * float(np.finfo(dtype).eps))
    assert ab.random.bits(seed, *counters) == bits
    assert ab.random.uniform(seed, *counters, dtype=dtype) == uniform


def test_the_published_known_answers():
    rows = np.array([[int(word, 16) for word in line.split()] for line in KNOWN_ANSWERS], np.uint32)
    results = np.zeros((len(rows), 4), np.uint32)
    one_block[len(rows)](rows, results)
    assert results.tolist() == rows[:, 6:].tolist() == [philox(row[:4], row[4:6]) for row in rows.tolist()]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 5])
@given(data=st.data())
def test_the_documented_mapping(device, count, data):
    top = 2**63 if "int64" in device.capabilities else 2**31
    seed, *counters = data.draw(st.lists(st.integers(-top, top - 1), min_size=count + 1, max_size=count + 1))
    check_draw(seed, tuple(counters), np.float32)


@pytest.mark.needs("float64", "int64")
@given(st.integers(0, 2**64 - 1), st.integers(0, 2**64 - 1))
def test_float64_from_unsigned_64_bit_integers(seed, counter):
    check_draw(np.uint64(seed), (np.uint64(counter),), np.float64)


def test_only_the_value_of_an_integer_matters():
    check_draw(np.int32(-5), (np.uint32(WORD - 1), np.int32(-1), True), np.float32)


def test_a_constant_seed_has_64_bits_on_any_device():
    @ab.kernel
    def draw(word):
        word[0] = ab.random.bits(0xFEDCBA9876543210, 2**40)

    draw[1](word := np.zeros(1, np.uint32))
    assert word[0] == documented_words(1, 0xFEDCBA9876543210, [2**40])[0]


def greatest_gap(probabilities):
    """Returns Kolmogorov and Smirnov's statistic, which exceeds 1.95 for one true sample in a thousand."""
    steps = (np.arange(len(probabilities)) + 0.5) / len(probabilities)
    return np.abs(np.sort(probabilities) - steps).max() * math.sqrt(len(probabilities))


@pytest.mark.parametrize("dtype", FLOATS)
def test_distributions(device, dtype):
    require_dtypes(device, dtype)
    uniforms, normals = np.zeros((2, DRAWS), dtype)
    draw_many[DRAWS](uniforms, normals)
    assert 0 <= uniforms.min() <= uniforms.max() < 1
    assert greatest_gap(uniforms) < 1.95
    assert greatest_gap([math.erfc(-value / math.sqrt(2)) / 2 for value in normals.tolist()]) < 1.95
    for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(normals.astype(np.float64) ** power) - moment) < 4 * math.sqrt(variance / DRAWS)


def test_every_bit_is_fair_and_independent():
    @ab.kernel
    def draw(words):
        words[ab.index()] = ab.random.bits(2, ab.index())

    draw[DRAWS](words := np.zeros(DRAWS, np.uint32))
    signs = np.unpackbits(words.view(np.uint8)).reshape(DRAWS, 32) * 2.0 - 1
    assert np.abs(signs.mean(axis=0)).max() < 4.5 / math.sqrt(DRAWS)
    assert np.abs(signs.T @ signs / DRAWS - np.eye(32)).max() < 4.5 / math.sqrt(DRAWS)


def test_functions_seeds_and_counters_are_independent():
    @ab.kernel
    def draw(rows):
        i, row = ab.index(), 0
        for seed, counters in ((0, (i,)), (1, (i,)), (0, (i + 1,)), (0, (i, 0)), (0, (0, i)), (0, (i, 0, 0)), (i, ())):
            rows[row, i] = ab.random.uniform(seed, *counters)
            row += 1
        rows[row, i], rows[row + 1, i] = ab.random.bits(0, i), ab.random.normal(0, i)

    draw[DRAWS](rows := np.zeros((9, DRAWS), np.float32))
    # Distances from the middle show what depends on a normal's size, whatever its sign.
    features = np.concatenate([rows, np.abs(rows - np.median(rows, axis=1, keepdims=True))])
    assert np.abs(np.corrcoef(features) - np.eye(len(features))).max() < 4.5 / math.sqrt(DRAWS)


@pytest.mark.parametrize("call", ["uniform(0.5, 1)", "bits(1, x[0])", "normal(1, dtype=ab.int32)", "bits(1, (2, 3))"])
def test_a_mistake_is_an_error_at_the_call(call):
    kernel = ab.kernel_from_source(f"def draw(x):\n    x[0] = ab.random.{call}")
    with pytest.raises(ab.CompileError) as caught:
        kernel[1](ab.zeros(1, ab.float32))
    assert caught.value.location.text == f"ab.random.{call}"
