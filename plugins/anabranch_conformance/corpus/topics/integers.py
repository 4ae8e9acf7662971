"""Number theory and tricks with bits."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import BITS, T
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _pairs(d: Draw) -> Inputs:
    common = d.ints(1, 12, d.n)
    return {"a": d.sizes(10, d.n) * common, "b": d.sizes(10, d.n) * common, "out": d.out()}


@algorithm(_pairs, items=FEW_ITEMS)
def binary_gcd(a, b, out):
    i = ab.index()
    u, v = a[i], b[i]
    if u == 0 or v == 0:
        out[i] = u | v
        return
    shift = 0
    while (u | v) & 1 == 0:
        u >>= 1
        v >>= 1
        shift += 1
    while v != 0:
        while u % 2 == 0:
            u //= 2
        while v % 2 == 0:
            v //= 2
        u, v = min(u, v), max(u, v) - min(u, v)
    out[i] = u << shift


def _residues(d: Draw) -> Inputs:
    modulus = np.maximum(d.sizes(31, d.n), 2)
    return {"a": d.sizes(31, d.n), "exponent": d.sizes(12, d.n), "modulus": modulus, "out": d.out()}


@algorithm(_residues)
def modular_inverse(a, modulus, out):
    i = ab.index()
    r0, r1 = modulus[i], a[i] % modulus[i]
    t0, t1 = 0, 1
    while r1:
        quotient, remainder = divmod(r0, r1)
        r0, r1 = r1, remainder
        t0, t1 = t1, t0 - int(quotient) * t1
    out[i] = t0 % int(modulus[i]) if r0 == 1 else 0


@algorithm(_residues, needs=("int64",))
def modular_power(a, exponent, modulus, out):
    i = ab.index()
    m = np.int64(modulus[i])
    base, e = a[i] % m, exponent[i]
    result = 1
    while e > 0:
        if e & 1:
            result = result * base % m
        base = base * base % m
        e >>= 1
    out[i] = result


def _words(d: Draw) -> Inputs:
    x = d.mix(d.values(d.n), d.ints(d.least, d.most, d.n), 0.3)
    return {"x": x, "size": d.mix(d.sizes(31, d.n), d.most, 0.05), "small": d.ints(1, 400, d.n), "out": d.out()}


@algorithm(_words, items=FEW_ITEMS)
def integer_square_root(size, out):
    i = ab.index()
    rest = size[i]
    root = 0
    bit = T(1) << (BITS - 2)
    while bit > rest:
        bit >>= 2
    while bit != 0:
        if rest >= root + bit:
            rest -= root + bit
            root = (root >> 1) + bit
        else:
            root >>= 1
        bit >>= 2
    out[i] = root


@algorithm(_words, items=FEW_ITEMS)
def totient(small, out):
    i = ab.index()
    n = result = small[i]
    p = 2
    while p * p <= n:
        if n % p == 0:
            result -= result // p
            while n % p == 0:
                n //= p
        p += 1 if p == 2 else 2
    if n > 1:
        result -= result // n
    out[i] = result


@algorithm(_words, items=FEW_ITEMS)
def count_set_bits(x, out):
    i = ab.index()
    v = x[i]
    count = 0
    while v:
        v &= v - 1
        count += 1
    out[i] = count


def spread(word):
    v = np.uint32(word) & 0xFFFF
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        v = (v | v << shift) & mask
    return v


@algorithm(_words)
def morton_code(x, small, out):
    i = ab.index()
    out[i] = spread(x[i]) | spread(small[i]) << 1


DAYS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


def _days(d: Draw) -> Inputs:
    """Counted from the start of 1999."""
    return {"days": d.mix(d.ints(-1500, 2500, d.n), d.ints(422, 426, d.n), 0.1), "out": d.out(d.n, 3)}


def is_leap(year):
    return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


@algorithm(_days, items=FEW_ITEMS)
def calendar_date(days, out):
    i = ab.index()
    day = days[i]
    year = 1999
    while day < 0:
        year -= 1
        day += 365 + is_leap(year)
    while day >= 365 + is_leap(year):
        day -= 365 + is_leap(year)
        year += 1
    month = 0
    while day >= DAYS[month] + (month == 1 and is_leap(year)):
        day -= DAYS[month] + (month == 1 and is_leap(year))
        month += 1
    out[i, 0], out[i, 1], out[i, 2] = year, month + 1, day + 1
