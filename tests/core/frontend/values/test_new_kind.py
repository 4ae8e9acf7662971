"""A new kind of symbolic value is one class, and works everywhere with no change to the front end."""

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch.frontend.values import operator_dispatch, symbolic
from anabranch.frontend.values.methods import Method
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber, bool_value
from anabranch.frontend.values.symbolic import Operation, Symbolic


class Dual:
    """A number that carries its derivative, as plain Python has it."""

    __array_ufunc__ = None

    def __init__(self, value, slope=0):
        self.value, self.slope = (value.value, value.slope) if isinstance(value, Dual) else (value, slope)

    def __add__(self, other):
        return Dual(self.value + Dual(other).value, self.slope + Dual(other).slope)

    def __mul__(self, other):
        other = Dual(other)
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __abs__(self):
        return abs(self.value)

    def __eq__(self, other):
        return (self.value, self.slope) == (Dual(other).value, Dual(other).slope)

    def __bool__(self):
        return bool(self.value or self.slope)

    def mirrored(self):
        return Dual(self.value, -self.slope)


def mirror(number):
    """Kernels must not inline this, since they cannot call a `Dual`."""
    return Dual(number).mirrored()


E = Dual(0.0, 1.0)


@pytest.fixture
def dual_numbers(monkeypatch):
    """Kernels have dual numbers until the test ends."""
    monkeypatch.setattr(symbolic, "_KINDS", dict(symbolic._KINDS))

    class SymbolicDual(Symbolic, host_types=[Dual]):
        python_class = Dual

        def __init__(self, value, slope):
            self.value, self.slope = value, slope

        @classmethod
        def from_host(cls, cx, constant, name):
            return cls(SymbolicNumber(constant.value), SymbolicNumber(constant.slope))

        @property
        def parts(self):
            return self.value, self.slope

        def with_parts(self, parts):
            return SymbolicDual(*parts)

        def parts_of(self, other):
            return (other, ZERO) if other.is_number else super().parts_of(other)

        def binary(self, cx, operation, left, right):
            def real(symbol, x, y):
                return operator_dispatch.binary(cx, Operation(symbol), x, y)

            if None in (operands := (self.parts_of(left), self.parts_of(right))):
                return None
            (a, b), (c, d) = operands
            if operation.symbol == "*":
                return SymbolicDual(real("*", a, c), real("+", real("*", a, d), real("*", b, c)))
            if operation.symbol in ("+", "-"):
                return SymbolicDual(real(operation.symbol, a, c), real(operation.symbol, b, d))
            return None

        def unary(self, cx, operation):
            if operation.symbol == "abs":
                return cx.frames[-1].invoke(abs, [self.value])
            return (
                SymbolicDual(*[part.unary(cx, operation) for part in self.parts]) if operation.symbol == "-" else None
            )

        def compare(self, cx, symbol, left, right):
            if symbol != "==" or None in (operands := (self.parts_of(left), self.parts_of(right))):
                return None
            pairs = zip(*operands, strict=True)
            return bool_value(cx.and_(*[operator_dispatch.compare(cx, "==", x, y).truth(cx) for x, y in pairs]))

        def truth(self, cx):
            return cx.or_(self.value.truth(cx), self.slope.truth(cx))

        def attribute(self, cx, name, spelling):
            return getattr(self, name) if name in ("value", "slope") else super().attribute(cx, name, spelling)

        def mirrored(self, cx):
            return SymbolicDual(self.value, self.slope.unary(cx, Operation("-")))

        def method(self, cx, name):
            return Method(self, name, lambda cx, z: z.mirrored(cx)) if name == "mirrored" else None

        def intercept(self, cx, function, args, named):
            return self.mirrored(cx) if function is mirror else None

        def format(self, cx, template, conversion="!s", spec=""):
            return "({}{}e)".format(self.value.format(cx, template, "", "g"), self.slope.format(cx, template, "", "+g"))


def squared(z, plus=0):
    return z * z + plus


def folded(z):
    if z.value < 0:
        return -z
    if z.slope < 0:
        return 1.5
    return z


def operators(x, y):
    z = x + y * E
    z *= 2 - z
    return 3 * z - (z - y) + abs(z)


def attributes_and_functions(x, y):
    z = x + y * E
    return z.mirrored() * z.slope + mirror(z * z) + z.value


def helpers(x, y):
    return folded(squared(x + y * E, plus=0.5 * E))


def branches(x, y):
    z = x
    if y > 0:
        z = x + y * E
    elif z + 0 * E == 1:
        z = 2 * E
    pair = (z, 1) if z - 1 else (E, 2)
    return (pair[0] or 4 * E) * pair[1] + (E, z, 2)[int(abs(y)) % 3]


def loops(x, y):
    z = 0.0
    for _ in range(int(abs(x) * 4)):
        z = squared(z, 0.25 * x + 0.25 * E * y)
        if abs(z) > 0.75:
            break
    while abs(z) < 2:
        z += 1 + E
    for turn in (E, -1, 2 * E):
        z = z * turn
    return z


@pytest.mark.parametrize("function", [operators, attributes_and_functions, helpers, branches, loops])
def test_dual_numbers_agree_with_plain_python(device, dual_numbers, function):
    @ab.kernel
    def apply(x, y, out):
        i = ab.index()
        z = function(x[i], y[i])
        out[i, 0], out[i, 1] = z.value, z.slope

    x, y = (axis.ravel() for axis in np.meshgrid(*[np.float32([-2.5, -1, 0, 0.5, 1, 2])] * 2))
    out = np.zeros((len(x), 2), np.float32)
    apply[len(x)](x, y, out)
    expected = [Dual(function(a, b)) for a, b in zip(x, y, strict=True)]
    np.testing.assert_allclose(out, [(z.value, z.slope) for z in expected], rtol=1e-5, atol=1e-5)


def test_a_dual_number_is_printed(dual_numbers, capsys):
    def show(x):
        print((x[0] - 2 * E, 1))

    with ab.device("sim"):
        ab.kernel(show)[1](np.float32([1.5]))
        ab.synchronize()
    assert "((1.5-2e), 1)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x[i] = w", "an element of `x` needs a number, not a Dual"),
        ("w = 1 // w", "`//` needs a number, not a Dual"),
        ("w = ~w", "this operator needs a number, not a Dual"),
        ("w = w < 1", "`<` needs a number, not a Dual"),
        ("w = w == x", "a Dual cannot be compared with a 1-D float32 array"),
        ("w = np.sin(w)", "`sin` needs a number, not a Dual"),
        ("w = w.angle", "a Dual has no attribute `angle` here"),
        ("w = w()", "a Dual cannot be called"),
        ("w = w[0]", "a Dual cannot be indexed in a kernel"),
        ("w[0] = 1", "a kernel cannot change a Dual"),
        ("w = len(w)", "a Dual has no length"),
        ("w = 1 in w", "`in` needs a tuple, not a Dual"),
        ("p, q = w", "a Dual cannot be unpacked into 2 variables"),
        ("for p in w: pass", "a Dual cannot be looped over"),
        ("w = w if i else (1, 2)", "one path gives a Dual and another gives a tuple of 2"),
    ],
)
def test_what_a_kind_does_not_override_gets_the_usual_error(dual_numbers, line, message):
    with pytest.raises(ab.CompileError) as caught:
        translate(f"w = x[i] * E\n{line}", names={"E": E})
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
