"""The members of `Array` that are the same on every device: `transpose`, `view`, `astype`, `str` and `format`."""

import itertools
import operator
import warnings

import numpy as np
import pytest

import anabranch as ab

CUBE = np.arange(2 * 3 * 8, dtype=np.int32).reshape(2, 3, 8)


@pytest.fixture(autouse=True)
def device():
    with ab.Context("sim") as context:
        yield context


def assert_like_numpy(use, host):
    """The same result, or the same class of error."""
    try:
        expected = use(host)
    except (TypeError, ValueError) as error:
        with pytest.raises(type(error)) as caught:
            use(ab.asarray(host))
        assert caught.value.location.filename == __file__
    else:
        found = use(ab.asarray(host))
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "axes", [(), (None,), (2, 0, 1), ((1, -1, 0),), ([0, 2, 1],), (0, 1), (0, 1, 1), (0, 1, 3), (0, 1, 2.0), (0,)]
)
def test_transpose_is_numpys(axes):
    assert_like_numpy(lambda a: a[:, ::-1].transpose(*axes), CUBE)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32", "complex64", "complex128"])
def test_view_is_numpys(dtype):
    keys = np.s_[..., ::-1, np.s_[:, ::2, 4:], np.s_[..., ::2], np.s_[..., :3], np.s_[:0], np.s_[0, 0, 0, ...]]
    for key in (*keys, np.s_[..., 2::9], np.s_[..., :0]):
        assert_like_numpy(lambda a, key=key: a[key].view(getattr(ab, dtype)), CUBE)
    assert_like_numpy(lambda a: a.T.view(getattr(ab, dtype)), CUBE)


def test_a_view_that_would_not_be_aligned_is_refused():
    memory = np.arange(24, dtype=np.uint8)
    rows = ab.asarray(memory[:18].reshape(3, 6))
    for array in (rows[0, 1:5], rows[:, :4], ab.from_dlpack(memory[1:9], device="cpu")):
        with pytest.raises(ValueError, match=r"(?s)aligned.*\.copy\(\)\.view"):
            array.view(ab.int32)
        assert array.copy().view(ab.int32).numpy().tobytes() == array.numpy().tobytes()


def test_astype_between_all_kinds():
    kinds = (ab.bool_, ab.int8, ab.uint64, ab.float16, ab.bfloat16, ab.float64, ab.complex64, ab.complex128)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        for source, target in itertools.product(kinds, repeat=2):
            host = np.array([0, 1, 2.5 + 1j, 100, 3j]).astype(source)
            expected = host.astype(np.complex128).astype(bool if target is ab.bool_ else np.complex128).astype(target)
            np.testing.assert_array_equal(ab.asarray(host).astype(target).numpy(), expected, strict=True)


def test_astype_converts_as_a_store_does():
    assert ab.asarray(np.float16([300, -np.inf, np.nan, -1.5])).astype(ab.int8).numpy().tolist() == [127, -128, 0, -1]
    just_over_a_tie = np.array([2**60 + 2**52 + 1, -(2**30 + 2**22 + 1)])
    for array in (ab.asarray(just_over_a_tie).astype(ab.bfloat16), ab.asarray(just_over_a_tie, ab.bfloat16)):
        assert array.numpy().tolist() == [2**60 + 2**53, -(2**30 + 2**23)]
    ab.copy(halves := np.zeros(2, ab.bfloat16), ab.asarray(just_over_a_tie))
    assert halves.tolist() == [2**60 + 2**53, -(2**30 + 2**23)]


def test_astype_makes_an_array_and_the_others_only_view_one():
    outside = ab.ones(2, ab.float32)
    with ab.scope():
        made, views = outside.astype(ab.float32), (outside.view(ab.int32), outside.transpose())
        assert outside.astype("f4", copy=False) is outside
    assert [each.numpy().tobytes() for each in views] == [outside.numpy().tobytes()] * 2
    with pytest.raises(ab.ScopeError):
        made.astype(ab.int32)
    with pytest.raises(ValueError, match="read-only"):
        ab.from_dlpack(np.frombuffer(bytes(8), np.int32)).view(ab.uint8)[0] = 1


@pytest.mark.parametrize("options", [{}, {"threshold": 5, "edgeitems": 1, "precision": 2, "linewidth": 20}])
@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (1000,), (1001,), (6, 7, 1, 40), (2, 600)])
def test_str_is_numpys(shape, options):
    host = np.asarray(np.random.default_rng(0).normal(size=shape), np.float32)
    with np.printoptions(**options):
        assert (str(ab.asarray(host).T), f"{ab.asarray(host)}") == (str(host.T), f"{host}")


@pytest.mark.parametrize("dtype", ["bool_", "int8", "float16", "bfloat16", "complex64"])
def test_str_and_format_of_each_kind(dtype):
    host = np.arange(2000).astype(getattr(ab, dtype))
    array = ab.asarray(host)
    assert (str(array), str(array[:3]), str(array[1])) == (str(host), str(host[:3]), str(host[1]))
    assert f"{array[1]:6.2f}" == f"{host[1].item():6.2f}"
    with pytest.raises(TypeError, match="0-d"):
        format(array, ".2f")


def test_only_the_corners_of_a_huge_array_are_read():
    huge = np.broadcast_to(np.arange(9, dtype=np.int32), (10**6, 10**6, 9))
    assert str(ab.from_dlpack(huge)) == str(huge)


@ab.kernel
def overrun(x):
    x[ab.index() + 1] = 1


def test_showing_an_array_leaves_its_fault_to_the_next_wait():
    broken, other = ab.zeros(2000, ab.int32), ab.zeros((), ab.int32)
    overrun[2000](broken)
    assert (str(broken), f"{other:d}") == (repr(broken), repr(other))
    with pytest.raises(ab.KernelError):
        ab.synchronize()
    assert (str(broken), f"{other:d}") == (repr(broken), "0")


def test_an_array_that_cannot_be_read_shows_its_repr():
    large = ab.zeros(2000, ab.int32)
    with ab.flow(run=False) as flow:
        unmade = large.astype(ab.float32)
        assert str(large) == repr(large)
    assert str(unmade) == repr(unmade)
    flow.replay()
    assert str(unmade) == "[0. 0. 0. ... 0. 0. 0.]"
    large.release()
    assert f"{large}" == repr(large)


def test_arithmetic_is_refused_with_a_hint_but_numpy_may_still_do_it():
    array = ab.ones(2)
    for combine, left, right in [(operator.add, array, 1), (operator.mul, 2.0, array), (operator.matmul, array, array)]:
        with pytest.raises(TypeError, match=r"\.numpy\(\)"):
            combine(left, right)
    assert (array + np.ones(2)).tolist() == (np.float64(2) * array).tolist() == [2, 2]
