"""Small linear algebra, and the special and complex functions, on operands that keep them well conditioned.

Each device rounds these in its own way, so they are compared with NumPy's within a tolerance.
"""

from __future__ import annotations

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement
from anabranch_conformance.samples import Buffer, View

_LARGEST = 8
_OF_REALS = (
    "math.gamma({0} + 1.5)",
    "math.lgamma({0} + 3)",
    "math.remainder({0}, 0.4375)",
    "round({0} * 10.1, 3)",
)
_OF_ARRAYS = ("np.sinc({0})", "np.logaddexp({0}, 1)", "np.exp({0}) / np.exp({0}).sum()", "np.tanh({0}) ** 3")
_OF_COMPLEX = ("np.exp", "np.log", "np.sqrt", "np.sin", "np.cos", "np.tanh", "np.angle", "abs", "1 / ", "2 ** ")


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _ApproximationWriter(rng).write()


class _ApproximationWriter:
    """Writes one kernel. The elements of `a[i] / 16` are between -1 and 1, and each statement has a plane of `out`."""

    def __init__(self, rng: KernelRandom) -> None:
        self.rng = rng
        self._dtype = rng.choice([each for each in ("float32", "float64") if each in rng.dtypes])

    def write(self) -> GeneratedKernel:
        rng, items, count = self.rng, self.rng.choice((5, 19)), self.rng.some_count(1, 2, 3)
        productions = {self.elimination: 3, self.decomposition: 2, self.real_function: 1.5, self.complex_function: 1.5}
        lines = [rng.pick(productions)(f"out[i, {plane}]") for plane in range(count)]
        if rng.may_fault:
            lines.append(statement("out[i, 0, 0, 0] += a[i + n, 0, 0]"))
        arrays = {
            "a": View(Buffer(self._dtype, (items, _LARGEST, _LARGEST), "quarters", rng.getrandbits(30))),
            "out": View(Buffer(self._dtype, (items, count, _LARGEST, _LARGEST), "zeros", 0)),
        }
        tree = block([statement("import cmath\ndef kernel(PARAMETERS):\n    i = ab.index()\n{0}", block(lines))])
        launch = LaunchInputs((items,), {**arrays, "n": rng.randint(0, 3)})
        is_single = self._dtype == "float32"
        float_type, tolerance = ("float32", 1e-3) if is_single else (None, 1e-10)
        return GeneratedKernel(tree, (launch,), None, rng.features, float_type=float_type, tolerance=tolerance)

    def _matrix(self, size: int) -> str:
        first = self.rng.randint(0, _LARGEST - size)
        return f"(a[i, {first}:{first + size}, :{size}]{self.rng.choice(('', '.T', '[::-1]'))} / 16)"

    def elimination(self, out: str) -> SourceNode:
        """Returns a use of a matrix with a dominant element in each row, which may be off the diagonal."""
        size = self.rng.choice((1, 2, 3, 3, 4, 5, *[_LARGEST] * (not self.rng.small)))
        m, square = self._matrix(size), f"{out}[:{size}, :{size}]"
        regular = f"({m} / {size} + np.eye({size})){self.rng.choice(('', '[::-1]'))}"
        forms = (
            f"{out}[0, 0] = np.linalg.det({regular})",
            f"{square} = np.linalg.inv({regular})",
            f"{square} = np.linalg.solve({regular}, {self._matrix(size)})",
            f"{out}[0, :{size}] = np.linalg.solve({regular}, a[i, 0, :{size}])",
            f"{square} = np.linalg.cholesky({m} @ {m}.T + np.eye({size}))",
        )
        return statement(self.rng.choice(forms))

    def decomposition(self, out: str) -> SourceNode:
        """Returns the values, and the product of the factors, in which the signs of the vectors cancel."""
        size = self.rng.choice((2, 3))
        m = self._matrix(size)
        forms = (f"u, s, vt = np.linalg.svd({m})", f"s, u = np.linalg.eigh({m} + {m}.T)\nvt = u.T")
        return statement(f"{self.rng.choice(forms)}\n{out}[-1, :{size}] = s\n{out}[:{size}, :{size}] = (u * s) @ vt")

    def real_function(self, out: str) -> SourceNode:
        if self.rng.chance(0.5):
            return statement(f"{out}[0] = {self.rng.choice(_OF_ARRAYS).format('a[i, 1] / 16')}")
        return statement(f"{out}[0] = [{self.rng.choice(_OF_REALS).format('x')} for x in a[i, 1, :8] / 16]")

    def complex_function(self, out: str) -> SourceNode:
        function, z = self.rng.choice(_OF_COMPLEX), "a[i, 0] / 16 + 0.7 + 1j * (a[i, 1] / 16)"
        if function.startswith("np.") and function != "np.angle" and self.rng.chance(0.3):
            value = f"np.array([cmath{function[2:]}(z) for z in {z}])"
        else:
            value = f"{function}({z})"
        return statement(f"w = {value}\n{out}[0], {out}[1] = w.real, w.imag")
