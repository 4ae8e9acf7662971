"""NumPy's options, types and errors for `np.linalg` in a kernel. The conformance rules hold its accuracy."""

import pickle

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch import ir
from anabranch_conformance.support.maths import matrices

GENERAL = np.array([[2.0, -1, 0.5], [4, 3, -2], [1, 7, 5]])
# Its two triangles differ, and each is that of a positive definite matrix.
LOPSIDED = np.array([[9.0, 2, -1], [1, 8, 3], [0.5, -2, 7]])


@pytest.fixture(autouse=True)
def _on_sim():
    with ab.device("sim"):
        yield


def check(expression, a, **options):
    expected = np.asarray(eval(expression, {"np": np, "la": np.linalg, "a": a}))
    lines = ["def apply(out, a):", "la = np.linalg", f"result = {expression}", "out[...] = result"]
    lines.append("assert result.dtype == out.dtype")
    out = np.zeros((1, *expected.shape), expected.dtype)
    ab.kernel_from_source("\n    ".join(lines), **options)[1](out, a)
    tolerance = 100 * np.finfo(out.dtype).eps if out.dtype.kind in "fc" else 0
    np.testing.assert_allclose(out[0], expected, rtol=0, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize(
    ("expression", "a"),
    [
        ("la.svd(a, compute_uv=False)", GENERAL.astype(np.float32)),
        ("la.svd(a, False).S", GENERAL.astype(np.int32)),
        ("abs(la.svd(a.T).U) + abs(la.svd(a[:, ::-1]).Vh)", GENERAL),
        ("la.svd(a, hermitian=True)[1]", LOPSIDED - 8),
        ("la.svdvals([[a[0, 0], 1], [2, 3]])", GENERAL),
        ("la.eigh(a).eigenvalues", LOPSIDED),
        ("abs(la.eigh(a, 'U').eigenvectors)", LOPSIDED),
        ("la.eigvalsh(a[:2, :2], UPLO='u')", LOPSIDED.astype(np.float32)),
        ("la.det(a > 0)", LOPSIDED),
        ("la.det(a[:1, :1]) * la.inv(a[1:2, 1:2])", GENERAL),
        ("la.slogdet(-a).sign * la.slogdet(a * 1e200).logabsdet", GENERAL),
        ("la.slogdet(a).sign", GENERAL + 1j * LOPSIDED),
        ("la.solve(a, a[:, 1:] + 1)", GENERAL),
        ("la.solve(a, (1, 2, 3))", GENERAL.astype(np.float32)),
        ("la.solve(a.real, a[0])", (GENERAL + 1j * LOPSIDED).astype(np.complex64)),
        ("la.cholesky(a)", LOPSIDED.astype(np.float32)),
        ("la.cholesky(a, upper=True)", LOPSIDED),
        (
            "la.cholesky(a) - 2 * la.cholesky(a, upper=True)",
            LOPSIDED + 1j * (GENERAL - np.diag(GENERAL.diagonal())) / 9,
        ),
        ("la.cholesky(a @ a.T + np.eye(8))", np.random.default_rng(0).normal(size=(8, 8))),
        ("la.matrix_power(a, 5) + la.matrix_power(a, 0)", GENERAL.astype(np.int32)),
        ("la.matrix_power(a, -2)", GENERAL),
    ],
)
def test_as_in_numpy(expression, a):
    check(expression, a)


@pytest.mark.parametrize(("size", "dtype"), [(2, "float32"), (3, "float64"), (8, "float32"), (3, "complex64")])
def test_elimination_is_as_accurate_in_other_sizes_and_dtypes(size, dtype):
    assert all(error <= 16 for error in matrices.elimination_errors(size, dtype, 20).values())


@pytest.mark.parametrize(("size", "dtype"), [(2, "float32"), (3, "float64")])
def test_decompositions_are_as_accurate_in_other_sizes_and_dtypes(size, dtype):
    errors = matrices.decomposition_errors(size, dtype, 40)
    # NumPy's own singular values of a 3 x 3 float64 matrix may be 50 epsilons off. The product bounds ours.
    assert errors.pop("svd values") <= (128 if dtype == "float64" else 16)
    assert all(error <= 16 for error in errors.values())


def test_a_small_matrix_is_eliminated_only_in_a_branch_that_is_marked_rare():
    body = translate("x[i] = np.linalg.det(x[i] + np.eye(3))", checked=False).kernel.body
    assert [branch.unlikely for branch in body.statements if isinstance(branch, ir.If)] == [True]


def test_a_narrow_float_type_leaves_a_float64_matrix_its_digits():
    check("la.svd(a).S + la.eigh(a).eigenvalues + la.inv(a) + la.det(a)", GENERAL / 3, float_type=ab.float32)


def test_a_result_may_be_written_in_a_kernel_that_was_pickled_or_saved(tmp_path):
    @ab.kernel
    def nearest_rotation(a):
        u, _, vt = np.linalg.svd(a)
        if np.linalg.det(u @ vt) < 0:
            u[:, 2] *= -1
        a[...] = u @ vt

    expected = -GENERAL
    nearest_rotation.__wrapped__(expected)
    module = ab.Module("rotations")
    module.add(nearest_rotation)
    module.export(tmp_path / "rotations.abm")
    loaded = ab.load_module(tmp_path / "rotations.abm")["nearest_rotation"]
    for kernel in (loaded, pickle.loads(pickle.dumps(nearest_rotation))):
        kernel[1](found := -GENERAL)
        np.testing.assert_allclose(found, expected, atol=1e-14)


def test_a_diagonal_or_a_whole_matrix_gives_exact_results():
    a = np.array(
        [np.diag([3, -49, 0]), [[1, 2, 3], [4, 5, 6], [7, 8, 9]], [[2, 1, 0], [1, 3, 1], [0, 1, 4]]], np.float32
    )
    u, s, vt, w, _ = matrices.decomposed(a, a.copy())
    assert (s[0].tolist(), w[0].tolist()) == ([49, 3, 0], [-49, 0, 3])
    assert (u[0] * s[0] @ vt[0] == a[0]).all()
    det, inv, _ = matrices.eliminated(a, a[:, 0].copy())
    assert det.tolist() == [0, 0, 18]
    assert not np.isfinite(inv[:2]).any()


@pytest.mark.parametrize("corner", [4, 3, np.nan])
def test_cholesky_of_a_matrix_that_is_not_positive_definite_has_a_nan(corner):
    kernel = ab.kernel_from_source("def factor(a):\n    a[...] = np.linalg.cholesky(a)\n")
    kernel[1](a := np.array([[1.0, 2], [2, corner]]))
    np.testing.assert_array_equal(a, [[1, 0], [2, np.nan]])


def test_svd_is_small_needs_32_bits_and_uses_no_memory():
    body = "a = x[i] * np.ones((3, 3))\nu, s, vt = np.linalg.svd(a)\nx[i] = (u * s @ vt).sum()"
    kernel = translate(body, arrays="x", without=("float64", "int64")).kernel
    assert not any(memory.space is ir.Space.PRIVATE for memory in kernel.memories)
    assert len(list(kernel.body.walk())) < 600


@pytest.mark.parametrize(
    ("expression", "code", "words"),
    [
        ("np.linalg.inv(np.ones((9, 9)))", "bad-shape", "from 1 x 1 to 8 x 8, not 9 x 9(?s:.*)outside the kernel"),
        ("np.linalg.eigh(np.eye(4))", "bad-shape", "from 2 x 2 to 3 x 3, not 4 x 4"),
        ("np.linalg.svd(np.ones((3, 2)))", "bad-shape", "square matrix, not one of 3 x 2(?s:.*)outside the kernel"),
        ("np.linalg.det(np.ones((2, 3)))", "bad-shape", "square matrix"),
        ("np.linalg.det(np.ones((2, 3, 3)))", "bad-shape", "one at a time"),
        ("np.linalg.det(x[i])", "bad-shape", "needs one matrix"),
        ("np.linalg.det(m[: n[i], :2])", "not-constant", "shape"),
        ("np.linalg.solve(np.eye(3), np.ones(2))", "bad-shape", "3 rows, and a right side of 2"),
        ("np.linalg.solve(np.eye(3), np.ones((3, 17)))", "bad-shape", "1 to 16 columns"),
        ("np.linalg.svd(np.eye(2) * 1j)", "unsupported-type", "only real"),
        ("np.linalg.eigh(np.eye(2), 'X')", "bad-call", "'L' or 'U'"),
        ("np.linalg.svd(np.eye(2), compute_uv=x[i] > 0)", "not-constant", "compute_uv"),
        ("np.linalg.inv(np.eye(2), 1)", "bad-call", "wrong arguments for `inv`"),
    ],
)
def test_a_mistake_is_an_error_at_the_call(expression, code, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        translate(f"y = {expression}")
    assert (caught.value.code, caught.value.location.text) == (code, expression)
