"""NumPy's views, expressions, reductions, new arrays and stores mean in a kernel what they mean to NumPy."""

import textwrap

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

ITEMS = 5

BODIES = {
    "small": """
        d = x[i] - m[i, 0]
        y = x[i]
        for k in range(i):
            y = y + 0.25 * np.cross(y, d)
        y += np.where(d > 0, d, -1) * ~(y > 1)
        m[i] = (np.eye(3) + np.outer(d, y)) @ m[i].T - m[i].max(axis=1, keepdims=True)
        t = np.zeros(7)
        alias = t[::-2]
        alias[1:] = y
        t[i] += np.linalg.norm(d) + np.trace(m[i])
        out[i, :10] = np.concatenate((t, m[i].argmin(axis=0)))
    """,
    "loops": """
        s, e = ends[i], ends[i + 1]
        out[i] = 2 * rows[i] + rows[i, ::-1] / rows[i].std()
        out[i, 1:] -= out[i, :-1]
        out[i, 0] = np.dot(rows[0, s:e], rows[1, s:e]) + rows[i, e : s : -i - 1].sum() + np.searchsorted(ends, 9 * i)
        out[i, -3:] = rows[i, 200:].sum(), rows[i, i:].argmax(), (rows[1:3, i : i + 3] * x[i]).mean()
    """,
}


def arguments():
    random = np.random.default_rng(0)
    shapes = (ITEMS, 3), (ITEMS, 3, 3), (ITEMS, 70), (ITEMS, 70)
    return *[random.normal(size=shape).astype(np.float32) for shape in shapes], np.int32([0, 3, 3, 10, 25, 99])


@pytest.mark.parametrize("name", BODIES)
def test_array_code_gives_what_numpy_gives(name):
    body = textwrap.indent(textwrap.dedent(BODIES[name]), "    ")
    names, expected, found = {"np": np, "ab": ab}, arguments(), arguments()
    exec(f"def plain(i, x, m, rows, out, ends):{body}", names)
    for i in range(ITEMS):
        names["plain"](i, *expected)
    source = f"import numpy as np\ndef kernel(x, m, rows, out, ends):\n    i = ab.index(){body}"
    ab.kernel_from_source(source).with_options(float_type=ab.float32)[ITEMS](*found)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4)


def test_shapes_that_do_not_broadcast_are_a_fault_at_their_line():
    @ab.kernel
    def add(a, b, out):
        out[ab.index()] = (a + b).sum()

    out, a = np.zeros(1, np.float32), np.arange(70, dtype=np.float32)
    add[1](a, a[5:6], out)
    assert out[0] == a.sum() + 350
    with pytest.raises(ab.KernelError, match="length 70 meets one of length 69") as caught:
        add[1](a, a[1:], out)
    assert caught.value.location.text == "a + b"
