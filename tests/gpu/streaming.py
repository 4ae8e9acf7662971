"""Generates short kernels of the kind that cuda coarsens and gives vector accesses, and launches to try them with."""

import random

import numpy as np

DTYPES = "int32", "float32", "float64", "uint8", "int16", "int64", "complex64", "float16", "bool"
TABLE = 7
STATEMENTS = (
    "out[{at}] = x[{at}] + y[{at}]",
    "if {lower} and j < x.shape[-1] - 1:\n        out[{at}] = x[{row}j - 1] + x[{row}j + 1] + x[{at}]",
    "out[{at}] += table[keys[{at}]]",
    "ab.atomic_add(counts, keys[{at}], 1)",
    "rows[{at}, 2] = rows[{at}, 0] + x[{at}]\n    rows[{at}, 0] = y[{at}]\n    rows[{at}, 1] = x[{at}]",
    "if keys[{at}] > 2:\n        y[{at}] = table[keys[{at}] - 1]\n    else:\n        out[{at}] = x[{at}]",
    "y[{at}] = x[{at}]\n    out[{at}] = y[{at}] + out[{at}]",
    "out[{at}] = x[{row}j + shift]",
    "out[{at}] += x[{row}x.shape[-1] - 1 - j]",
    "if j == 0 or j == shift:\n        y[{at}] = table[0]\n    else:\n        y[{at}] = x[{row}j - 1]",
    "if (j + shift) % 2 == 0:\n        out[{at}] = table[12 // (keys[{at}] + 8)]",
    "y[{at}] = out[{at}]\n    out[{at}] = x[{at}]\n    out[{at}] = table[keys[{at}]]",
    "assert keys[{at}] < 90\n    if shift > 3:\n        out[{at}] = x[{at}]",
    "out[{at}] = x[{row}j + 4] + x[{row}j + 2] + x[{at}]",
    "low, high = 0, len(table)\n    while low < high:\n        middle = (low + high) // 2\n"
    "        if middle < keys[{at}] + abs(table[middle]):\n            low = middle + 1\n        else:\n"
    "            high = middle\n    out[{at}] = table[low - 1]",
    "low, high = 0, len(table) - 1\n    while low <= high:\n        middle = low + (high - low) // 2\n"
    "        if middle < keys[{at}]:\n            low = middle + 1\n        else:\n"
    "            high = middle - 1\n    y[{at}] = table[high]",
    "step, total = j, 1\n    while step > 0 and total > 0:\n        step //= 2\n        total = total * 70000 - step\n"
    "    out[{at}] = table[total % 7]",
    "reach = keys[{at}] * shift**19 if j % 2 else shift\n"
    "    for k in range(max(j - reach, 0), min(j + reach, len(table))):\n        y[{at}] = table[k]",
)
PAIRS = (0, 2), (1,), (3, 4), (5, 10), (6, 7), (8, 9, 12), (14, 15, 16, 17)
"""The statements of the first kernels, which are all that CI has time for."""


class Streaming:
    """One kernel's source, and the arguments of its launches. Its numbers are small integers, so none is rounded."""

    def __init__(self, seed):
        self._random, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self._dtype, self._ndim = DTYPES[seed % len(DTYPES)], 1 + seed % 2 + (seed % 10 == 9)
        self._varies = seed >= len(PAIRS)
        drawn = self._random.choices(range(len(STATEMENTS)), k=self._random.randint(1, 3))
        self._chosen = drawn if self._varies else PAIRS[seed]
        names = ["h", "i", "j"][-self._ndim :]
        words = {"at": ", ".join(names), "row": "".join(name + ", " for name in names[:-1])}
        words["lower"] = " and ".join(f"0 < {name}" for name in names)
        lines = [f"{words['at']} = ab.index()", *(STATEMENTS[each].format(**words) for each in self._chosen)]
        self.source = "def stream(x, y, out, rows, keys, table, counts, shift):\n    " + "\n    ".join(lines)

    def launches(self):
        """Each as its grid, the arrays to upload, and a function that makes the arguments from those."""
        rows = (2, 3)[: self._ndim - 1]
        yield self._launch(rows, 136, start=8, width=152)
        yield self._launch(rows, 530 if self._ndim == 1 else 515, start=0, width=544, lowest_key=-TABLE)
        yield self._launch(rows, 37, start=1, width=47, shift=3, wrong_key=True)
        yield self._launch(rows, 136, start=0, width=136, spare=-2)
        yield self._launch(rows, 136, start=0, width=152, wrong_key=True)
        for _ in range(4 * self._varies):
            length, start, spare = (self._random.choice(each) for each in ((4, 16, 129, 1100), (0, 1, 2, 4), (0, 4, 8)))
            width = start + length + spare + self._random.choice((0, 1, 2, 4))
            kind = self._random.choice(["plain"] * 4 + ["reversed", "aliased"])
            yield self._launch(rows, length, start, width, spare, self._random.choice((-4, 0, 1, 4)), kind=kind)

    def _launch(self, rows, length, start, width, spare=8, shift=4, lowest_key=0, wrong_key=False, kind="plain"):
        shape = (*rows, width)
        whole = [self._numbers.integers(0, 9, each).astype(self._dtype) for each in (shape, shape, shape, (*shape, 3))]
        keys = self._numbers.integers(lowest_key, TABLE, shape).astype(np.int32)
        keys[..., start + length // 2] += 100 * wrong_key
        whole += [keys, self._numbers.integers(0, 9, TABLE).astype(self._dtype), np.zeros(TABLE, np.int32)]

        def arguments(arrays):
            part = (slice(None),) * len(rows) + (slice(start, start + length + spare),)
            x, y, out, *others = (each[part] for each in arrays[:5])
            return (
                x[::-1] if kind == "reversed" else x,
                out if kind == "aliased" else y,
                out,
                *others,
                *arrays[5:],
                shift,
            )

        return (*rows, length), whole, arguments
