"""Kernels that are shaped like a matrix product, and near misses that must not be treated as one.

A backend may run several rows of such a kernel together, copy its operands, and break its loop into stretches.
"""

from __future__ import annotations

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement
from anabranch_conformance.samples import Buffer, View

_SHAPES = ((3, 135, 6), (4, 70, 13), (11, 19, 12), (20, 9, 7), (7, 33, 18), (5, 18, 35))
"""Rows, columns and iterations. The oracle's time goes with their product."""


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _ProductWriter(rng).write()


class _ProductWriter:
    """Writes one kernel, whose item `(i, j)` has a loop over `k`. On a grid of three axes, `p` is the first."""

    def __init__(self, rng: KernelRandom) -> None:
        self.rng = rng
        rows, columns, depth = rng.choice(_SHAPES)
        self.extents = {"p": 2, "i": rows, "j": columns + rng.randint(0, 3), "k": depth}
        self.item = "pij" if rng.chance(0.2) else "ij"
        self.loops_over_columns = rng.chance(0.4)
        dtypes = ("float32", "float32", "float64", "int32", "int64")
        self.dtype = rng.choice([dtype for dtype in dtypes if dtype in rng.dtypes])
        self.arguments: dict[str, View] = {}
        self.before: list[SourceNode] = []
        self.after: list[SourceNode] = []
        self.has_variables = False

    def write(self) -> GeneratedKernel:
        rng, depth = self.rng, self.extents["k"]
        updates = {self.total: 4, self.in_place: 4, self.extreme: 2, self.near_miss: 1}
        body = [statement(f"x = {self._operand('i')}"), statement(f"y = {self._operand('j')}")]
        body += [rng.pick(updates)() for _ in range(rng.choice((1, 1, 2)))]
        limits = rng.choice((depth, depth, f"{depth} - n", f"n, {depth}", f"n - 1, {depth}", f"{depth - 1}, -1, -1"))
        if rng.may_fault and rng.chance(0.4):
            self.after.insert(rng.randint(0, len(self.after)), statement(f"assert {self._element('ij')} != n"))
        item = self.item[:-1] if self.loops_over_columns else self.item
        work = block(self._loops(f"for k in range({limits}):\n{{0}}", body))
        rows, columns = self.extents["i"], self.extents["j"]
        within = f"i < {rows} and {f'j < {columns}' if 'j' in item else 'i < 9'} - n"
        guards = (within, within, "n != 2", rng.choice(("i >= n", f"{item[-1]} <= i")))
        guard = rng.choice(guards) if rng.chance(0.4) else ""
        if guard:
            forms = (f"if {guard}:\n{{0}}", f"if not ({guard}):\n    return\nif True:\n{{0}}")
            work = block([statement(rng.choice(forms), work)])
        tree = block([statement(f"def kernel(PARAMETERS):\n    {', '.join(item)} = ab.index()\n{{0}}", work)])
        whole = tuple(self.extents[axis] + 2 * (" and " in guard and axis != "p") for axis in item)
        grids = whole, tuple(rng.randint(1, extent) for extent in whole)
        launches = [LaunchInputs(grid, {**self.arguments, "n": rng.choice((0, 1, 1, 2, 3))}) for grid in grids]
        return GeneratedKernel(tree, tuple(launches), None, rng.features)

    def _loops(self, header: str, body: list[SourceNode]) -> list[SourceNode]:
        """Returns the loop over `k` with what is before and after it, perhaps for an item that is a whole row."""
        rng, lines = self.rng, [*self.before, statement(header, block(body)), *self.after]
        if not self.loops_over_columns:
            return lines
        columns = self.extents["j"]
        limits = rng.choice((columns, columns, f"{columns} - n", f"n, {columns}"))

        def along_row(lines: list[SourceNode]) -> SourceNode:
            chosen = limits if rng.chance(0.9) else f"{columns} - n"
            return statement(f"for j in range({chosen}):\n{{0}}", block(lines))

        if self.has_variables:
            return [along_row(lines)]
        return [along_row(self.before), statement(header, block([body[0], along_row(body[1:])])), along_row(self.after)]

    def _element(self, axes: str, dtype: str = "", *, is_written: bool = False) -> str:
        """Returns an element of a new array, whose axes may be in another order, reversed, strided or transposed."""
        rng, name = self.rng, self.rng.name("a")
        if len(axes) == 2:
            axes = axes[:: rng.choice((1, 1, -1))]
            axes = "p" * (len(self.item) == 3 and (is_written or rng.chance(0.7))) + axes
        steps = [rng.choice((1, 1, 1, 1, 1, 1, -1, 2)) for _ in axes]
        lengths = [self.extents[axis] - (rng.may_fault and axis != "p" and rng.chance(0.07)) for axis in axes]
        order = rng.choice((1, 1, -1))
        shape = tuple(length * abs(step) for length, step in zip(lengths, steps, strict=True))
        buffer = Buffer(dtype or self.dtype, shape[::order], "small", rng.getrandbits(30))
        self.arguments[name] = View(buffer, tuple(slice(None, None, step) for step in steps[::order]), order < 0)
        return f"{name}[{', '.join(axes)}]"

    def _operand(self, axis: str) -> str:
        """Returns a value that depends on `k` and one axis of the grid."""
        rng = self.rng
        narrow = [dtype for dtype in ("uint8", "int16") if dtype in rng.dtypes]
        element = self._element(f"{axis}k", rng.choice([self.dtype] * 6 + narrow))
        forms = ("{0}", "{0}", "{0}", "{0} - {1}", "{0} * {2}", "{0} + {3}", "{0} if k != {3} else {1}", "abs({0})")
        return f"np.{self.dtype}({rng.choice(forms).format(element, self._element(axis), self._element('k'), axis)})"

    def _term(self) -> str:
        forms = ("x * y", "x * y", "x * y", "(x - y) * (x - y)", "abs(x - y)", "x * y * {0}", "x if x < y else y + 1")
        return f"np.{self.dtype}({self.rng.choice(forms).format(self._element('k'))})"

    def _variable(self) -> str:
        """Returns a new variable, which is set before the loop and stored after it."""
        rng, name, out = self.rng, self.rng.name("acc"), self._element("ij", is_written=True)
        self.has_variables = True
        first = rng.choice(("0", "0", "n", self._element("j"), self._element("i"), out))
        self.before.append(statement(f"{name} = np.{self.dtype}({first})"))
        forms = ("{0} = {1}", "{0} += {1}", "{0} = max({1} + {2}, 0)", "if {1} > 0:\n    {0} = {1} - {2}")
        self.after.append(statement(rng.choice(forms).format(out, name, self._element("j"))))
        return name

    def total(self) -> SourceNode:
        return statement(f"{self._variable()} += {self._term()}")

    def in_place(self) -> SourceNode:
        """Returns an update of an element of the output, which may also be used before the loop and after it."""
        rng, out = self.rng, self._element("ij", is_written=True)
        self.before.append(statement(rng.choice(("pass", f"{out} = 0", f"{out} *= 2", f"if i > n:\n    {out} = 1"))))
        # A row's own item may also read the column before, which ties its columns together.
        earlier = out.replace("j", "max(j - 1, 0)") if self.loops_over_columns else "1"
        self.after.append(statement(rng.choice(("pass", "pass", f"{out} *= 3", f"{out} += {earlier}"))))
        forms = ("{0} += {1}", "{0} += {1}", "if {1} < {0}:\n    {0} = {1}", "{0} += {1}\n{0} -= y")
        return statement(rng.choice(forms).format(out, self._term()))

    def extreme(self) -> SourceNode:
        best, place = self._variable(), self.rng.name("place")
        self.before.append(statement(f"{place} = -1"))
        self.after.append(statement(f"{self._element('ij', 'int32', is_written=True)} = {place}"))
        forms = ("{0} = min({0}, x + y)", "if x + y < {0}:\n    {0}, {1} = x + y, k", "{1} += x == y")
        return statement(self.rng.choice(forms).format(best, place))

    def near_miss(self) -> SourceNode:
        """Returns an update that some part of the kernel makes unfit for blocking."""
        rng, total, out = self.rng, self._variable(), self._element("ij", is_written=True)
        old, alias, name = rng.name("old"), rng.name("alias"), out.partition("[")[0]
        self.arguments[alias] = self.arguments[name]
        self.before.append(statement(f"{old} = {out}\n{out} = 5"))
        forms = (
            f"{total} += x * y + {old}",
            f"if x > 0:\n    {out} = y",
            f"{out} += x\n{total} += y * {out.replace(name, alias)}",
            f"{total} += x * y\nif {total} > 90:\n    break",
            f"{total} += x * y",
        )
        self.after.append(statement(f"{out} += {old}"))
        return statement(rng.choice(forms))
