"""The oracle's arrays, everyday Python, halves and complex numbers: against NumPy, and where they depart from it."""

import math
import textwrap

import ml_dtypes
import numpy as np
import pytest

from anabranch_conformance import oracle
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES, numbers_for

PRELUDE = """
import cmath, dataclasses, enum, itertools, typing

class Side(enum.IntEnum):
    LEFT = -1
    RIGHT = 1

class Pair(typing.NamedTuple):
    x: float
    y: float

    def __rmul__(self, k):
        return Pair(k * self.x, k * self.y)

@dataclasses.dataclass(frozen=True)
class Box:
    low: int

    def __neg__(self):
        return Box(-self.low)
"""
EXPRESSIONS = """
m[::-1, 1:99:2]; m[None, ..., -1]; m.T[1:, None] - v[:3]; v[5:1]; m[:0].sum(axis=0); v * k; k / 2; k + (1, 2, 3, 4)
~(v > 0) | (k == 2); -abs(m); np.where(m > 0, m, k); np.clip(v, -1, 1); np.minimum(m, 0.5); divmod(k, 3)[1]
m @ v; v[:3] @ m; m @ m.T; np.dot(k, k); np.stack([m, m]) @ m.T; np.cross(v[:3], m[:, 0]); np.outer(k, v); np.trace(m)
k.sum(); m.prod(axis=1); m.mean(axis=-1, keepdims=True); k.mean(); m.min(0); k.argmax(); np.argmin(m, axis=1)
(m > 0).any(axis=0); np.all(v); (m > 0).sum() * v; np.linalg.norm(m, axis=0)
np.searchsorted([1, 2, 2, 5], k, side="right")
np.nansum(np.where(m > 2, np.nan, m), axis=0); np.nanprod(np.where(m > -9, np.nan, m)); np.nansum(k); np.nanmin(k)
np.nanmean(np.where(m > 2, np.nan, m), axis=1); np.nanmax(np.where(m > 2, np.nan, m), axis=1, keepdims=True)
np.array([v[0], 1.0]); np.array([k, k]); np.zeros((2, 3)); np.ones_like(k); np.full(2, k[0]); np.full_like(v, 3)
np.eye(2, 3); np.diag(v); np.diag(m); np.stack([v, k], axis=1); np.concatenate((m, m[:1])); m.T.reshape(2, -1)
np.ones(2, k.sum(keepdims=True).dtype); np.zeros(2, np.dtype(float))
v.astype(np.int32); m.copy(); np.float64(v); z * z.conj(); z.real - z.imag; (z + 1j).sum(); z * k; z == z[0]
np.array([a * b for a, b in zip(v, reversed(k))]); sum(x * j for j, x in enumerate(v)); max(k); min(*v)
sum(m[at] for at in np.ndindex(m.shape)); (lambda x: x + v)(1); 2.5 * Side.LEFT; (2 * Pair(v[0], v[1])).y
(-Box(k[0])).low; np.bool_(isinstance(v, np.ndarray) and type(v[0]) is np.float32 and k[0] in (3, 4))
np.frexp(v)[1]; np.ldexp(v, k); np.gcd(k, 6); np.heaviside(v, 0.5); np.modf(m)[0]; np.nextafter(v, 9)
"""
APPROXIMATE = """
np.exp(v); np.linalg.inv(m[:, 1:]); np.linalg.det(m[:, :3]); np.linalg.svd(m[:, :3]).S; np.linalg.solve(m[:, 1:], k[1:])
z / (z + 9); abs(z); np.angle(z); z**3; np.sinc(v); np.logaddexp(v, k); np.complex64(cmath.exp(z[0])); abs(v) ** 1.5
"""
STATEMENTS = [
    "v[1:] = v[:-1]",
    "m[:, :3] = m[:, :3].T",
    "v -= v[0]; m /= m.sum(); k[::-1] += k",
    "w = v; w *= 2; w = w + 1; w[0] = 9; m[0] = w",
    "row = m[1]; m[1] = 7; v[:] = row; m[2] = (1, 2, 3, 4)",
    "m[0], m[1] = m[1], m[0]",
    "m.reshape(12)[5] = 9; m.T.reshape(12)[0] = 8",
    "m[:, :3] @= m[:, 1:]",
    "parts = z.imag; z *= 2; z.real[::-1] = parts; v.real[0] = 5",
    "xs = [1, 2]; ys = xs; ys += [3]; xs[0] += 4; k[:3] = ys",
    "match k[1]:\n    case -1: k[0] = 5\n    case _: k[0] = 6",
]


def arguments():
    m = np.array([[1, -2, 3, 0.5], [4, 0.25, -6, 2], [-7, 8, 1.5, 1]], np.float32)
    return [m, m[0] * 3, np.array([3, -1, 2, 7], np.int32), (m[0] + 1j * m[1]).astype(np.complex64)]


def source_of(body, parameters="m, v, k, z"):
    return f"{PRELUDE}\ndef kernel({parameters}):\n{textwrap.indent(body, '    ')}"


def by_python(source, *values):
    exec(source, names := {"np": np, "math": math})
    return names["kernel"](*values)


def listed(text):
    return [each.strip() for each in text.replace("\n", ";").split(";") if each.strip()]


@pytest.mark.parametrize("approximate", [False, True])
def test_expressions_have_numpys_values_shapes_and_dtypes(approximate):
    for expression in listed(APPROXIMATE if approximate else EXPRESSIONS):
        expected = np.asarray(by_python(source_of(f"return {expression}"), *arguments()))
        body = f"r = np.asarray({expression})\nprint(r.dtype, r.shape)\nout[...] = r"
        found = np.zeros_like(expected, order="C")
        source = source_of(body, "out, m, v, k, z")
        result = oracle.run(source, (1,), [found, *arguments()], approximate=approximate)
        assert result.printed == f"{expected.dtype} {expected.shape}\n", expression
        np.testing.assert_allclose(found, expected, rtol=1e-6 * approximate, err_msg=expression)


def test_what_each_device_rounds_in_its_own_way_has_no_exact_result():
    for expression in listed(APPROXIMATE):
        with pytest.raises(oracle.UnspecifiedError, match="no exact result"):
            oracle.run(source_of(expression), (1,), arguments())


@pytest.mark.parametrize("body", STATEMENTS)
def test_stores_and_aliases_are_numpys(body):
    found, expected = arguments(), arguments()
    by_python(source_of(body), *expected)
    assert not oracle.run(source_of(body), (1,), found).faults
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


def printed(expression, float_type=None, **values):
    source = source_of(f"print({expression})", ", ".join(values))
    return oracle.run(source, (1,), [*values.values()], float_type=float_type).printed.strip()


def test_elements_follow_the_departures_of_numbers():
    small, halves = np.array([200, 100], np.uint8), np.array([2048, 1], np.float16)
    assert printed("*(b + b), b @ b, *(b * 1.5).astype(np.uint8), *((b > 0) + (b > 0))", b=small) == (
        "400 200 50000 255 150 2 2"
    )
    assert printed("h.sum(), (h + h).dtype, h.copy().dtype", h=halves) == "2049.0 float32 float16"
    assert printed("x.sum()", x=np.array([2**24, *[1] * 16], np.float32)) == str(np.float32(2**24))


def test_float_type_narrows_what_nothing_asked_for():
    dtypes = "np.zeros(2).dtype, (k / 2).dtype, (k * 1j).dtype, (k * d).dtype, np.zeros(2, np.float64).dtype"
    assert printed(dtypes, np.float32, k=np.ones(2, np.int32), d=np.ones(2)) == (
        "float32 float32 complex64 float64 float64"
    )


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_a_store_rounds_to_a_half_once(half):
    cast, random = numbers_for(NUMERIC_CAPABILITIES).cast, np.random.default_rng(0)
    bits = random.integers(0, 2**32, 3000, np.uint32)
    with np.errstate(all="ignore"):
        singles = np.concatenate([bits, bits & 0xFFFF8000, bits & 0xFFFFF000]).view(np.float32)
        np.testing.assert_array_equal([cast(half, each) for each in singles], singles.astype(half).astype(np.float32))
    step = float(ml_dtypes.finfo(half).eps)
    assert (cast(half, 1 + step / 2), cast(half, 1 + step / 2 + 2**-40)) == (1, 1 + step)


@pytest.mark.parametrize(
    ("body", "values", "raised"),
    [
        ("m[..., None, 4]", (4,), None),
        ("v[:3] + v[:2]", (), None),
        ("v[:1] += v", (), None),
        ("m[0] = v[:2]", (), None),
        ("v[:1] @ v", (), None),
        ("v[:0].max()", (), None),
        ("v[:: k[0] - 3]", (), None),
        ("raise KeyError(f'{v[0]}')", (), KeyError),
    ],
)
def test_faults(body, values, raised):
    source = source_of(body)
    assert oracle.run(source, (1,), arguments()).faults == {0: oracle.Fault(source.count("\n") + 1, values, raised)}


def after(body, total, grid=(4,)):
    oracle.run(source_of(f"i = ab.index()\n{body}", "total"), grid, [total])
    return total.tolist()


def test_reductions_and_atomics_on_rows_count_every_item():
    assert after("total[0] += i\ntotal[len(total) - 1] -= 1", np.zeros(2, np.int32)) == [6, -4]
    assert after("for k in range(2):\n    total[k] = max(total[k], i * k)", np.zeros(2, np.int32)) == [0, 3]
    assert after("total += sum(i)", np.zeros((), np.int32), (2,) * 8) == 1024
    assert after("total += i\nother = total", np.zeros((), np.int32)) == 0
    assert after("ab.atomic_sub(total, i % 2, (i, 1))", np.zeros((2, 2), np.int32)) == [[-2, -2], [-4, -2]]


@pytest.mark.parametrize(
    "body", ["total[i // 9] += 1", "total[0] += total[1]", "total[0] += 1\ntotal[0] |= 2", "total[0] *= 2"]
)
def test_what_is_no_reduction_still_races(body):
    with pytest.raises(oracle.UnspecifiedError, match="race"):
        after(body, np.zeros(2, np.int32))
