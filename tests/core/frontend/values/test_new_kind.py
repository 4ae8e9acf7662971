"""A new kind of symbolic value is one class, and works everywhere with no change to the front end."""

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch.frontend.values import operator_dispatch, symbolic
from anabranch.frontend.values.methods import Method
from anabranch.frontend.values.number_values import ZERO, SymbolicNumber, bool_value
from anabranch.frontend.values.symbolic import Operation, Symbolic


@pytest.fixture
def complex_numbers(monkeypatch):
    """Kernels have complex numbers until the test ends."""
    monkeypatch.setattr(symbolic, "_KINDS", dict(symbolic._KINDS))

    class Complex(Symbolic, host_types=[complex]):
        python_class = complex

        def __init__(self, real, imag):
            self.real, self.imag = real, imag

        @classmethod
        def from_host(cls, cx, constant, name):
            return cls(SymbolicNumber(constant.real), SymbolicNumber(constant.imag))

        @property
        def parts(self):
            return self.real, self.imag

        def with_parts(self, parts):
            return Complex(*parts)

        def parts_of(self, other):
            return (other, ZERO) if other.is_number else super().parts_of(other)

        def binary(self, cx, operation, left, right):
            def real(symbol, x, y):
                return operator_dispatch.binary(cx, Operation(symbol), x, y)

            if None in (operands := (self.parts_of(left), self.parts_of(right))):
                return None
            (a, b), (c, d) = operands
            if operation.symbol == "*":
                return Complex(real("-", real("*", a, c), real("*", b, d)), real("+", real("*", a, d), real("*", b, c)))
            if operation.symbol in ("+", "-"):
                return Complex(real(operation.symbol, a, c), real(operation.symbol, b, d))
            return None

        def unary(self, cx, operation):
            if operation.symbol == "abs":
                return cx.frames[-1].invoke(np.hypot, [self.real, self.imag])
            return Complex(*[part.unary(cx, operation) for part in self.parts]) if operation.symbol == "-" else None

        def compare(self, cx, symbol, left, right):
            if symbol != "==" or None in (operands := (self.parts_of(left), self.parts_of(right))):
                return None
            pairs = zip(*operands, strict=True)
            return bool_value(cx.and_(*[operator_dispatch.compare(cx, "==", x, y).truth(cx) for x, y in pairs]))

        def truth(self, cx):
            return cx.or_(self.real.truth(cx), self.imag.truth(cx))

        def attribute(self, cx, name, spelling):
            return getattr(self, name) if name in ("real", "imag") else super().attribute(cx, name, spelling)

        def conjugate(self, cx):
            return Complex(self.real, self.imag.unary(cx, Operation("-")))

        def method(self, cx, name):
            return Method(self, name, lambda cx, z: z.conjugate(cx)) if name == "conjugate" else None

        def intercept(self, cx, function, args, named):
            return self.conjugate(cx) if function is np.conjugate else None

        def format(self, cx, template, conversion="!s", spec=""):
            return "({}{}j)".format(self.real.format(cx, template, "", "g"), self.imag.format(cx, template, "", "+g"))


def squared(z, plus=0):
    return z * z + plus


def folded(z):
    if z.real < 0:
        return -z
    if z.imag < 0:
        return 1.5
    return z


def operators(x, y):
    z = x + y * 1j
    z *= 2 - z
    return 3 * z - (z - y) + abs(z)


def attributes_and_functions(x, y):
    z = x + y * 1j
    return z.conjugate() * z.imag + np.conjugate(z * z) + z.real


def helpers(x, y):
    return folded(squared(x + y * 1j, plus=0.5j))


def branches(x, y):
    z = x
    if y > 0:
        z = x + y * 1j
    elif z + 0j == 1:
        z = 2j
    pair = (z, 1) if z - 1 else (1j, 2)
    return (pair[0] or 4j) * pair[1] + (1j, z, 2)[int(abs(y)) % 3]


def loops(x, y):
    z = 0.0
    for _ in range(int(abs(x) * 4)):
        z = squared(z, 0.25 * x + 0.25j * y)
        if abs(z) > 0.75:
            break
    while abs(z) < 2:
        z += 1j
    for turn in (1j, -1, 2j):
        z = z * turn
    return z


@pytest.mark.parametrize("function", [operators, attributes_and_functions, helpers, branches, loops])
def test_complex_numbers_agree_with_numpy(device, complex_numbers, function):
    @ab.kernel
    def apply(x, y, out):
        i = ab.index()
        z = function(x[i], y[i])
        out[i, 0], out[i, 1] = z.real, z.imag

    x, y = (axis.ravel() for axis in np.meshgrid(*[np.float32([-2.5, -1, 0, 0.5, 1, 2])] * 2))
    out = np.zeros((len(x), 2), np.float32)
    apply[len(x)](x, y, out)
    expected = [complex(function(a, b)) for a, b in zip(x, y, strict=True)]
    np.testing.assert_allclose(out[:, 0] + 1j * out[:, 1], expected, rtol=1e-5, atol=1e-5)


def test_a_complex_number_is_printed(complex_numbers, capsys):
    with ab.device("sim"):
        ab.kernel_from_source("def show(x):\n    print((x[0] - 2j, 1))")[1](np.float32([1.5]))
        ab.synchronize()
    assert "((1.5-2j), 1)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x[i] = w", "an element of `x` needs a number, not a complex"),
        ("w = 1 // w", "`//` needs a number, not a complex"),
        ("w = ~w", "this operator needs a number, not a complex"),
        ("w = w < 1", "`<` needs a number, not a complex"),
        ("w = w == x", "a complex cannot be compared with a 1-D float32 array"),
        ("w = np.sin(w)", "`sin` needs a number, not a complex"),
        ("w = w.angle", "a complex has no attribute `angle` here"),
        ("w = w()", "a complex cannot be called"),
        ("w = w[0]", "a complex cannot be indexed in a kernel"),
        ("w[0] = 1", "a kernel cannot change a complex"),
        ("w = len(w)", "a complex has no length"),
        ("w = 1 in w", "`in` needs a tuple, not a complex"),
        ("p, q = w", "a complex cannot be unpacked into 2 variables"),
        ("for p in w: pass", "a complex cannot be looped over"),
        ("w = w if i else (1, 2)", "one path gives a complex and another gives a tuple of 2"),
    ],
)
def test_what_a_kind_does_not_override_gets_the_usual_error(complex_numbers, line, message):
    with pytest.raises(ab.CompileError) as caught:
        translate(f"w = x[i] * 1j\n{line}")
    assert caught.value.message == message


class Ring(Symbolic):
    """An array whose indices go round. Calling the one without an array makes another."""

    is_callable = has_assignable_items = True

    def __init__(self, array=None):
        self.array = array

    def call(self, cx, args, named):
        return Ring(*args)

    @property
    def parts(self):
        return [self.array]

    def with_parts(self, parts):
        return Ring(*parts)

    def length(self, cx):
        return self.array.length(cx)

    def wrapped(self, cx, index):
        return operator_dispatch.binary(cx, Operation("%"), index, self.length(cx))

    def subscript(self, cx, index, spelling):
        return self.array.subscript(cx, self.wrapped(cx, index), spelling)

    def place(self, cx, index):
        return self.array.place(cx, self.wrapped(cx, index))

    def iterate(self, cx):
        count = self.length(cx).constant_integer()
        return None if count is None else self.unpack(cx, count)

    def unpack(self, cx, count):
        return [self.subscript(cx, SymbolicNumber(index), "") for index in range(count)]


def test_a_container_is_indexed_assigned_unpacked_and_looped_over(device):
    ring, weights = Ring(), np.int32([1, 10])

    @ab.kernel
    def mix(a, b, out):
        source, other, target = ring(a), ring(b), ring(out)
        for k in range(len(source)):
            first, _, _, fourth = source
            target[k + 7] = source[k + 5] + first * fourth
            for weight in ring(weights):
                target[k + 7] += weight
            source, other = other, source

    a, b, out = np.int32([1, 2, 3]), np.int32([4, 5, 6]), np.zeros(3, np.int32)
    mix[1](a, b, out)
    assert list(np.roll(out, -7)) == [source[(k + 5) % 3] + source[0] ** 2 + 11 for k, source in enumerate((a, b, a))]
