"""Random numbers for kernels. Each is a pure function of a seed and some counters, by Philox4x32-10.

These are ordinary helpers, so they also run as plain Python. What they return for given arguments never changes:
docs/algorithms.md states the mapping.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__all__ = ["bits", "normal", "uniform"]

_Integer: TypeAlias = int | np.integer[Any]
_Words: TypeAlias = tuple[np.uint32, ...]

_MULTIPLIERS = (np.uint32(0xD2511F53), np.uint32(0xCD9E8D57))
_KEY_STEPS = (np.uint32(0x9E3779B9), np.uint32(0xBB67AE85))
_ROUNDS = 10
_BITS, _UNIFORM, _NORMAL = 1, 2, 3


def bits(seed: _Integer, *counters: _Integer) -> np.uint32:
    """32 random bits. The seed and each counter are integers, taken modulo 2**64."""
    return _words(_BITS, seed, counters)[0]


def uniform(seed: _Integer, *counters: _Integer, dtype: DTypeLike = np.float32) -> Any:
    """A float from the uniform distribution on [0, 1)."""
    words = _words(_UNIFORM, seed, counters)
    asked: Any = np.dtype(dtype)
    assert asked.kind != "c", "uniform has no complex dtype: draw each part with a counter of its own"
    if _is_half(asked):  # Rounding a float32 could give 1.
        digits = 11 if asked.kind == "f" else 8
        return asked.type(np.float32(words[0] >> (32 - digits)) * 2.0**-digits)
    return _fraction(words[0], words[1], _float_type(asked))


def normal(seed: _Integer, *counters: _Integer, dtype: DTypeLike = np.float32) -> Any:
    """A float or a complex number from the standard normal distribution, by the Box-Muller transform."""
    words = _words(_NORMAL, seed, counters)
    asked: Any = np.dtype(dtype)
    real = _float_type(np.float32 if _is_half(asked) else asked)
    # This is in (0, 1]. It keeps all its digits near zero, which is where the tails come from.
    tail = (real(words[0]) + (real(words[1]) + 0.5) * 2.0**-32) * 2.0**-32
    angle = math.tau * (_fraction(words[2], words[3], real) - 0.5)
    if asked.kind == "c":
        return np.sqrt(-np.log(tail)) * asked.type(complex(np.cos(angle), np.sin(angle)))
    return asked.type(np.sqrt(-2.0 * np.log(tail)) * np.cos(angle))


def _is_half(dtype: Any) -> Any:
    return dtype.name == "float16" or dtype.name == "bfloat16"


def _float_type(dtype: Any) -> Any:
    limits = np.finfo(dtype)
    assert limits.bits in (32, 64), "dtype must be one that arrays have"
    return limits.dtype.type


def _fraction(high: np.uint32, low: np.uint32, real: Any) -> Any:
    """As many leading bits of the two words as the type holds, over a power of two. No step rounds."""
    if real is np.float32:
        return real(high >> 8) * 2.0**-24
    return real(high) * 2.0**-32 + real(low >> 11) * 2.0**-53


def _words(function: int, seed: _Integer, counters: tuple[_Integer, ...]) -> _Words:
    """Chain one block for every two counters, from a start that tells the functions and the lengths apart.

    Arithmetic that may wrap is spelled with ufuncs in this module, because NumPy's operators warn of it.
    """
    key, label = _halves(seed), np.uint32(4 * len(counters) + function)
    state: _Words = ()
    for constant in _MULTIPLIERS + _KEY_STEPS:
        state += (np.multiply(constant, label),)
    held: _Words = ()
    for counter in counters:
        if len(held) == 4:
            state, held = _absorb(state, held, key), ()
        held += _halves(counter)
    return _absorb(state, held + (np.uint32(0),) * (4 - len(held)), key)


def _absorb(state: _Words, words: _Words, key: _Words) -> _Words:
    return _philox((state[0] ^ words[0], state[1] ^ words[1], state[2] ^ words[2], state[3] ^ words[3]), key)


def _philox(block: _Words, key: _Words) -> _Words:
    """Philox4x32-10, of Salmon, Moraes, Dror and Shaw."""
    for _ in range(_ROUNDS):
        high0, low0 = _product(_MULTIPLIERS[0], block[0])
        high1, low1 = _product(_MULTIPLIERS[1], block[2])
        block = (high1 ^ block[1] ^ key[0], low1, high0 ^ block[3] ^ key[1], low0)
        key = (np.add(key[0], _KEY_STEPS[0]), np.add(key[1], _KEY_STEPS[1]))
    return block


def _has_wide_integers(one: int = 1) -> bool:
    """Whether Python ints have more than 32 bits. It is settled while compiling."""
    return one << 32 != 0


def _halves(number: _Integer) -> _Words:
    """The low word and the high word."""
    if _has_wide_integers():
        return np.uint32(int(number) & 0xFFFFFFFF), np.uint32(int(number >> 32) & 0xFFFFFFFF)
    return np.uint32(number), np.uint32(number >> 32)


def _product(a: np.uint32, b: np.uint32) -> _Words:
    """The high word and the low word of `a * b`."""
    if _has_wide_integers():
        return np.uint32(np.uint64(a) * np.uint64(b) >> 32), np.multiply(a, b)
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    middle = a_high * b_low + (a_low * b_low >> 16)
    carry = (a_low * b_high + (middle & 0xFFFF)) >> 16
    return a_high * b_high + (middle >> 16) + carry, a * b
