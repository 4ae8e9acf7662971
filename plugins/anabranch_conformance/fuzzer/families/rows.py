"""Kernels whose items loop along rows of their own, as the body of a `prange` loop does.

Some iterations are independent, and some only just are not: they read what a near or a distant one wrote, perhaps under
another name. Some loops carry sums and extremes, and some carry what only resembles those.
"""

from __future__ import annotations

import textwrap

from anabranch_conformance.comparing import Setting
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import block, statement
from anabranch_conformance.samples import Buffer, View

_RANGES = (
    *("range(w)", "range(w)", "range(x.shape[1])", "range(n, w - n)", "range(i % 7, w)", "range(min(i + 9, w))"),
    *("range(w - 1, -1, -1)", "range(i % 2, w, 2)", "range(-n, w - 3)", "range(abs(keys[i, 0]) % 9, w)", "range(16)"),
)
_READS = (
    *(
        "x[i, j]",
        "x[i, j]",
        "y[i, j]",
        "y[n, j]",
        "x[i, n]",
        "y[i, w - 1 - abs(j)]",
        "x[i, j - 1]",
        "x[i, (j + 1) % w]",
    ),
    *("x[i, max(j - 2, 0)]", "y[i, min(j + n, w - 1)]", "(x[i, j + 1] if j + 1 < w else y[i, 0])", "x[i, j // 2]"),
    *("table[keys[i, j]]", "y[keys[i, 1] % 3, j]", "x[i, j * (n > 0)]"),
)
_READS_BACK = (
    *("out[i, j]", "out[i, j]", "out[i, j]", "out[i, n]", "out[i, j - 1]", "out[i, j - n]", "out[i, j - {far}]"),
    *("out[i, (j + {far}) % w]", "out[i, w - 1 - j]", "same[i, j]", "same[i, j]"),
)
# Adding 0 makes 0.0 of -0.0, since which of the two `np.maximum` gives depends on how NumPy was built.
_UPDATES = (
    *(
        "{r} += {v}",
        "{r} += {v}",
        "{r} -= {v}",
        "{r} = max({r}, {v})",
        "{r} = min({v}, {r})",
        "{r} = np.maximum({r}, {v} + 0)",
    ),
    *(
        "if {v} > {r}:\n    {r} = {v}",
        "if {r} >= {v}:\n    {r} = {v}",
        "if {c}:\n    {r} += {v}",
        "{r} += {v}\n{r} += {u}",
    ),
    *("if {c}:\n    {r} = min({r}, {v})", "for k in range(n):\n    {r} += {v}", "{r} = {v} - {r}", "{r} = {v}"),
    *("if {v} > {r}:\n    {r} = {u}", "{r} += {v}\nmore[i, j] = {r}", "{r} = max({r}, {v}) + {u}"),
)
_EXPRESSIONS = (
    *("out[i, :w] = x[i, :w] + y[i, :w]", "out[i, :w] -= y[n, :w]", "more[i, 1:w] = x[i, 1:w] - x[i, : w - 1]"),
    *("out[i, :w] = x[i, :w] - x[i, :w].max()", "more[i, :w] = y[i, :w] - y[i, :w].sum()", "out[i, n:w] = x[i, 0]"),
    *(
        "out[i, :w] = x[i, :w][::-1] * y[i, : 1 if n == 0 else w]",
        "more[i, :w] = np.where(x[i, :w] > 0, y[i, :w], out[i, :w])",
    ),
)


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _RowWriter(rng).write()


class _RowWriter:
    """Writes one kernel. Its item is `i`, its rows have `w` elements, and its scalar `n` is 0 to 3."""

    def __init__(self, rng: KernelRandom) -> None:
        self.rng = rng
        is_tall = rng.chance(0.3)  # There are then enough items for those to be lanes.
        self.height, self.width = (rng.randint(33, 40), rng.randint(20, 24)) if is_tall else (4, rng.randint(40, 150))
        self.dtype = rng.choice(
            [each for each in ("float32", "float32", "float64", "int32", "int64") if each in rng.dtypes]
        )
        self.is_float = self.dtype.startswith("float")

    def write(self) -> GeneratedKernel:
        rng, productions = self.rng, {self.plain_loop: 4, self.reduction: 4, self.expression: 1.5, self.special_loop: 2}
        parts = [rng.pick(productions)() for _ in range(rng.randint(1, 2 if rng.small else 3))]
        if rng.chance(0.25):
            parts = [_under(rng.choice(("if i != n:", "if x[i, 0] < 5:")), "\n".join(parts))]
        tree = block(
            [statement("def kernel(PARAMETERS):\n    i = ab.index()\n{0}", block(list(map(statement, parts))))]
        )
        arrays = self._arrays()
        sizes = (self.height, self.width), (rng.randint(1, 4), rng.randint(17, self.width))
        launches = [LaunchInputs((rows,), {**arrays, "w": w, "n": rng.randint(0, 3)}) for rows, w in sizes]
        return GeneratedKernel(tree, tuple(launches), None, rng.features, Setting())

    def _arrays(self) -> dict[str, View]:
        rng, height, width = self.rng, self.height, self.width

        def array(fill: str, *shape: int, dtype: str = self.dtype) -> View:
            short_by = rng.choice((0, 0, 0, 1, 9)) if rng.may_fault else 0
            return View(Buffer(dtype, (*shape[:-1], shape[-1] - short_by), fill, rng.getrandbits(30)))

        fill = rng.choice(("small", "small", "sorted", "edges" if self.is_float else "small"))
        shift, whole = rng.choice((0, 1, 7, 8, 15, 16, 31, 32, 64)), array("small", height, width + 64).buffer
        halves = [View(whole, (slice(None), slice(start, start + width))) for start in rng.sample((0, shift), 2)]
        return {
            **{name: array(fill, height, width) for name in ("x", "y")},
            **dict(zip(("out", "same"), halves, strict=True)),
            "more": array("small", height, width),
            "pixels": array("small", height, 3 * width),
            "keys": array(rng.choice(("small", "runs", "chains")), height, width, dtype="int32"),
            "table": array("small", height * width),
            "results": View(Buffer(self.dtype, (height, 4), "small", 0)),
            "counts": View(Buffer("int32", (width,), "small", 0)),
        }

    def _read(self, reads_back: float = 0) -> str:
        rng = self.rng
        far = rng.choice([each for each in (2, 3, 4, 7, 8, 15, 16, 17, 31, 32, 33) if each < self.width])
        return rng.choice(_READS_BACK if rng.chance(reads_back) else _READS).format(far=far)

    def _value(self, reads_back: float = 0) -> str:
        formula = self.rng.choice(("{0}", "{0}", "({0} + {1})", "({0} - 2 * {1})", "abs({0})", "max({0}, {1})"))
        return formula.format(self._read(reads_back), self._read(reads_back))

    def _condition(self) -> str:
        return self.rng.choice(("x[i, j] > 0", "j != n", "j % 3 != 1", "0 < j < w - 1", "keys[i, j] < n", "n > 1"))

    def _store(self) -> str:
        rng = self.rng
        place = rng.choice(
            ("out[i, j]", "out[i, j]", "out[i, j]", "more[i, j]", "more[i, j - 1]", "more[i, keys[i, j] % w]")
        )
        line = f"{place} {rng.choice(('=', '=', '+='))} {self._value(0.25)}"
        return _under(f"if {self._condition()}:", line) if rng.chance(0.25) else line

    def _loop(self, *lines: str) -> str:
        return _under(f"for j in {self.rng.choice(_RANGES)}:", "\n".join(lines))

    def plain_loop(self) -> str:
        loop = self._loop(*(self._store() for _ in range(self.rng.choice((1, 1, 2)))))
        return _under("for sweep in range(n):", loop) if self.rng.chance(0.15) else loop

    def reduction(self) -> str:
        rng, name = self.rng, self.rng.name("r")
        first, update = rng.choice(
            (
                *[("x[i, 0]", rng.choice(_UPDATES))] * 6,
                ("0", "if {c}:\n    {r} += 1"),
                ("False", "if {c}:\n    {r} = True"),
                ("True", "{r} = {r} & ({v} != 3)"),
            )
        )
        update = update.format(r=name, v=self._value(), u=self._read(), c=self._condition())
        lines = rng.sample([update, self._store()], 2) if rng.chance(0.3) else [update]
        use = self._loop(f"out[i, j] = {self._read()} - {name}") if first == "x[i, 0]" and rng.chance(0.5) else ""
        return f"{name} = {first}\n{self._loop(*lines)}\nresults[i, {rng.randrange(4)}] = {name}\n{use}".strip()

    def expression(self) -> str:
        return self.rng.choice(_EXPRESSIONS)

    def special_loop(self) -> str:
        rng, name, value = self.rng, self.rng.name("v"), self._value()
        return rng.choice(
            (
                self._loop(f"for c in range(3):\n    pixels[i, {rng.choice((2, 3, 3))} * j + c] += {value}"),
                self._loop(
                    f"{name} = x[i, 0]", f"for k in range(n):\n    {name} += x[i, j - k]", f"out[i, j] = {name}"
                ),
                f"{name} = n - 3\n{self._loop(f'more[i, {name}] = {value}', f'{name} += 1')}\nresults[i, 0] = {name}",
                f"j = n\nwhile j < w:\n    out[i, j] = {value}\n    j += 1",
                self._loop(f"if {self._condition()}:\n    continue", self._store()),
                self._loop(self._store(), f"assert keys[i, j] != {12 if rng.may_fault else -99}", self._store()),
                self._loop(f"ab.atomic_add(counts, {rng.choice(('j', 'j', 'n'))}, keys[i, j])"),
                f"{name} = np.zeros(70, x.dtype)\nfor j in range(min(w, 70)):\n    {name}[j] = {value}\n"
                f"for j in range(min(w, 70)):\n    out[i, j] = {name}[j - n]",
            )
        )


def _under(heading: str, lines: str) -> str:
    return f"{heading}\n{textwrap.indent(lines, '    ')}"
