"""String matching, parsing and codes."""

import numpy as np

import anabranch as ab
from anabranch_conformance.corpus.inputs import Draw, Inputs
from anabranch_conformance.corpus.placeholders import MOST, NIL, T
from anabranch_conformance.corpus.registry import FEW_ITEMS, algorithm


def _texts(d: Draw) -> Inputs:
    starts, text = d.packed([d.text(b"aab", d.number(0, 12)) for _ in range(d.n - 1)] + [b"abaab"])
    pattern = d.text(b"aab", d.number(1, 4))
    shifts = np.full(128, len(pattern))
    for k, letter in enumerate(pattern[:-1]):
        shifts[letter] = len(pattern) - 1 - k
    return {"starts": starts, "text": text, "pattern": pattern, "shifts": d.array(shifts), "out": d.out()}


@algorithm(_texts, also=("uint8",), items=FEW_ITEMS)
def knuth_morris_pratt(starts, text, pattern, out):
    """Counts the matches, which may overlap."""
    i = ab.index()
    m = len(pattern)
    border = ab.private(5, np.int32)
    border[0] = k = -1
    for q in range(m):
        while k >= 0 and pattern[k] != pattern[q]:
            k = border[k]
        k += 1
        border[q + 1] = k
    count = k = 0
    for p in range(starts[i], starts[i + 1]):
        while k >= 0 and pattern[k] != text[p]:
            k = border[k]
        k += 1
        if k == m:
            count += 1
            k = border[k]
    out[i] = count


@algorithm(_texts, also=("uint8",))
def horspool(starts, text, pattern, shifts, out):
    i = ab.index()
    m = len(pattern)
    at = starts[i]
    while at + m <= starts[i + 1]:
        for k in range(m - 1, -1, -1):
            if text[at + k] != pattern[k]:
                break
        else:
            out[i] = at - starts[i]
            return
        at += shifts[text[at + m - 1]]
    out[i] = NIL


PRIME = 1_000_003


@algorithm(_texts, also=("uint8",), items=FEW_ITEMS)
def rabin_karp(starts, text, pattern, out):
    """Counts the windows that have the pattern's hash."""
    i = ab.index()
    m = len(pattern)
    wanted, power = 0, 1
    for k in range(m):
        wanted = (wanted * 256 + pattern[k]) % PRIME
        power = power * 256 % PRIME
    rolling = count = 0
    for p in range(starts[i], starts[i + 1]):
        rolling = (rolling * 256 + text[p]) % PRIME
        if p - m >= starts[i]:
            rolling = (rolling + PRIME - text[p - m] * power % PRIME) % PRIME
        count += p + 1 - m >= starts[i] and rolling == wanted
    out[i] = count


@algorithm(_texts, also=("uint8",), items=FEW_ITEMS)
def bitap(starts, text, pattern, out):
    i = ab.index()
    masks = ab.private(4, np.uint32)
    for letter in range(4):
        masks[letter] = 0xFFFFFFFF
    for k in range(len(pattern)):
        masks[pattern[k] - 97] &= ~(np.uint32(1) << k)
    state = ~np.uint32(0)
    out[i] = NIL
    for p in range(starts[i], starts[i + 1]):
        state = (state << 1) | masks[text[p] - 97]
        if (state >> (len(pattern) - 1)) & 1 == 0:
            out[i] = p + 1 - len(pattern) - starts[i]
            break


def _globs(d: Draw) -> Inputs:
    """Each row ends in a zero."""
    names, globs = d.text(b"aab", d.n, 7), d.text(b"aab?**", d.n, 5)
    for rows in (names, globs):
        rows[np.arange(rows.shape[1]) >= d.random.integers(0, rows.shape[1], (d.n, 1))] = 0
    return {"names": names, "globs": globs, "out": d.out()}


@algorithm(_globs, also=("uint8",))
def glob_match(names, globs, out):
    i = ab.index()
    name, glob = names[i], globs[i]
    p = q = resume = 0
    star = -1
    while name[p]:
        if glob[q] == 42:
            star, resume = q, p
            q += 1
        elif glob[q] == 63 or glob[q] == name[p]:
            p += 1
            q += 1
        elif star >= 0:
            resume += 1
            p, q = resume, star + 1
        else:
            out[i] = False
            return
    while glob[q] == 42:
        q += 1
    out[i] = glob[q] == 0


def _utf8(d: Draw) -> Inputs:
    points = [0, 0x41, 0x7F, 0x80, 0xE9, 0x7FF, 0x800, 0x20AC, 0xFFFF, 0x10000, 0x1F600, 0x10FFFF]
    lines = ["".join(map(chr, d.random.choice(points, d.number(k == 0, 4)))).encode() for k in range(d.n)]
    starts, data = d.packed(lines)
    return {"starts": starts, "data": data, "out": np.zeros((d.n, 4), np.int32)}


@algorithm(_utf8, also=("uint8",), items=FEW_ITEMS)
def utf8_decode(starts, data, out):
    i = ab.index()
    p = starts[i]
    count = 0
    while p < starts[i + 1]:
        lead = data[p]
        if lead < 0x80:
            point, more = lead, 0
        elif lead >> 5 == 6:
            point, more = lead & 0x1F, 1
        elif lead >> 4 == 14:
            point, more = lead & 0x0F, 2
        else:
            point, more = lead & 0x07, 3
        for k in range(1, more + 1):
            point = point << 6 | data[p + k] & 0x3F
        out[i, count] = point
        count += 1
        p += more + 1


def _numbers(d: Draw) -> Inputs:
    x = d.mix(d.sizes(31, d.n), d.ints(d.most - 1, d.most, d.n), 0.1)
    return {"x": x, "code": d.ints(0, 0, d.n, 10), "out": d.out()}


@algorithm(_numbers)
def varint_round_trip(x, code, out):
    i = ab.index()
    v = x[i]
    k = 0
    while v >= 0x80:
        code[i, k] = v & 0x7F | 0x80
        v >>= 7
        k += 1
    code[i, k] = v
    value = T(0)
    shift = k = 0
    while True:
        byte = code[i, k]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
        shift += 7
        k += 1
    out[i] = value


def _runs(d: Draw) -> Inputs:
    width = d.number(1, 10)
    return {"a": d.text(b"aaab", d.n, width), "runs": d.out(d.n, 2 * width), "out": d.out()}


@algorithm(_runs, also=("uint8",))
def run_length_encode(a, runs, out):
    i = ab.index()
    n = a.shape[1]
    start = written = 0
    while start < n:
        end = start + 1
        while end < n and a[i, end] == a[i, start]:
            end += 1
        runs[i, written] = a[i, start]
        runs[i, written + 1] = end - start
        written += 2
        start = end
    out[i] = written // 2


def _numerals(d: Draw) -> Inputs:
    """Some are one too large for the dtype."""
    numbers = [d.most + d.number(-1, 1) if d.random.random() < 0.2 else d.number(0, 999) for _ in range(d.n)]
    lines = [f"{' ' * d.number(0, 2)}{number}".encode().ljust(22, b",") for number in numbers]
    return {"text": d.array([list(line) for line in lines]), "out": d.out()}


@algorithm(_numerals, items=FEW_ITEMS)
def parse_integer(text, out):
    """A number that is too large gives 0."""
    i = ab.index()
    p = 0
    while text[i, p] == 32:
        p += 1
    value = 0
    while 48 <= text[i, p] <= 57:
        digit = text[i, p] - 48
        if value > (MOST - digit) // 10:
            value = 0
            break
        value = value * 10 + digit
        p += 1
    out[i] = value
