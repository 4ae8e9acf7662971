"""Arrays: making them, viewing them, and moving their data."""

import copy
import ctypes
import gc
import pickle
import typing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import anabranch as ab
from anabranch_conformance.support.capabilities import DTYPES, require_dtypes

pytestmark = pytest.mark.usefixtures("device")

many = settings(max_examples=4 * settings.default.max_examples)
shapes = hnp.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5)


def counting(*shape, dtype=np.int32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


READ_ONLY, IS_COPIED = 1, 2


def flags_of(capsule):
    """Returns the flags in a DLPack capsule, which follow the version and two pointers."""
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    start = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return ctypes.c_uint64.from_address(start + 8 + 2 * ctypes.sizeof(ctypes.c_void_p)).value


def assert_holds(array, expected):
    np.testing.assert_array_equal(array.numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_bit_pattern_survives_a_round_trip_and_a_strided_copy(device, dtype):
    require_dtypes(device, dtype)
    raw = np.random.default_rng(0).integers(0, 2 if np.dtype(dtype) == bool else 256, 8 * 67, np.uint8)
    host = raw.view(dtype)
    array = ab.asarray(host)
    assert (array.dtype, array.nbytes, array.device, array.context) == (host.dtype, host.nbytes, device, device.context)
    assert array.numpy().tobytes() == host.tobytes()
    assert array[::-3].numpy().tobytes() == host[::-3].tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
def test_fills_take_the_extremes_of_each_dtype(device, dtype):
    require_dtypes(device, dtype)
    kind = np.dtype(dtype).kind
    limits = np.finfo(dtype) if kind == "f" else None if kind == "b" else np.iinfo(dtype)
    for value in (True, False) if limits is None else (limits.min, limits.max):
        assert_holds(ab.full(37, value, dtype), np.full(37, value, dtype))
    assert_holds(ab.zeros((2, 3), dtype), np.zeros((2, 3), dtype))
    assert_holds(ab.ones(5, dtype), np.ones(5, dtype))


@pytest.mark.needs("float64", "int64", "small-ints")
def test_dtypes_default_as_in_numpy():
    made = [ab.empty(1), ab.zeros(1), ab.ones(1), ab.full(1, 2), ab.full(1, True), ab.asarray([1.5]), ab.arange(3)]
    assert [array.dtype.name for array in made] == [*["float64"] * 3, "int64", "bool", "float64", "int64"]
    assert_holds(ab.arange(1, 2, 0.25), np.arange(1, 2, 0.25))
    assert_holds(ab.arange(5, -5, -3, ab.int8), np.arange(5, -5, -3, np.int8))
    assert np.signbit(ab.full(3, -0.0).numpy()).all()


def test_the_like_forms_follow_their_model(device):
    context = ab.Context(device)
    model = ab.asarray(counting(2, 3), device=context).T
    assert_holds(ab.ones_like(model), np.ones((3, 2), np.int32))
    assert_holds(ab.full_like(model, 7, ab.float32), np.full((3, 2), 7, np.float32))
    assert_holds(ab.zeros_like(counting(4)), np.zeros(4, np.int32))
    assert ab.empty_like(model).context is context
    assert ab.empty_like(model, device=device).context is device.context


NEAR_MISSES = [pytest.param("V2", id="float16"), pytest.param("f4,f4", id="complex64")]
"""Raw bytes and records with the layout of a dtype that arrays have."""


@pytest.mark.parametrize("dtype", [*NEAR_MISSES, "U3", "O", "datetime64[s]", "i4,i4"])
def test_other_dtypes_are_refused_by_name(dtype):
    for make in (lambda: ab.empty(1, dtype), lambda: ab.asarray(np.zeros(1, dtype))):
        with pytest.raises(ab.UnsupportedError) as caught:
            make()
        assert str(np.dtype(dtype)) in caught.value.message


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda host: host[::-1, ::2],
        lambda host: host.astype(">i4"),
        lambda host: np.broadcast_to(host[0], host.shape),
        lambda host: np.frombuffer(b"\0" + host.tobytes(), np.int32, offset=1),
    ],
    ids=["fortran", "strided", "big-endian", "broadcast", "misaligned"],
)
def test_any_arrangement_of_host_data_gives_the_same_values(arrange, size):
    host = arrange(counting(size, size))
    assert_holds(ab.asarray(host), host.astype(np.int32))


@pytest.mark.needs("small-ints")
def test_byte_order():
    assert ab.asarray(np.array([5, 258], ">i2")).numpy().tolist() == [5, 258]


@pytest.mark.parametrize("size", [4, 1 << 16])
def test_host_data_is_read_at_once_and_read_backs_are_fresh(size):
    host = counting(size)
    array, assigned = ab.asarray(host), ab.empty(size, ab.int32)
    assigned[...] = host
    host[:] = -1
    array.numpy()[:] = -2
    assert_holds(array, counting(size))
    assert_holds(assigned, counting(size))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (0, 3, 2)])
def test_arrays_with_no_axis_or_no_element(shape):
    array = ab.asarray(counting(*shape))
    array[...] = 4
    array[...] = array.T.T.copy()
    assert_holds(array, np.full(shape, 4, np.int32))
    assert_holds(ab.asarray(counting(2)), counting(2))


@many
@given(st.data(), shapes)
def test_views_are_numpys(data, shape):
    host = counting(*shape)
    array = ab.asarray(host)
    for _ in range(2):
        key = data.draw(hnp.basic_indices(host.shape, allow_newaxis=True))
        parts = key if isinstance(key, tuple) else (key,)
        host, array = host[parts if ... in parts else (*parts, ...)].T, array[key].T
    assert (array.shape, array.ndim, array.size, array.nbytes) == (host.shape, host.ndim, host.size, host.nbytes)
    if host.size:
        assert all(
            n == 1 or ours == theirs for n, ours, theirs in zip(host.shape, array.strides, host.strides, strict=True)
        )
    assert_holds(array, host)


@many
@given(st.data(), hnp.array_shapes(max_dims=4, max_side=6))
def test_reshape_is_a_view_wherever_numpys_is(data, shape):
    key = tuple(data.draw(st.sampled_from([slice(None), slice(None, None, -1), slice(0, None, 2)])) for _ in shape)
    host, array = counting(*shape)[key], ab.asarray(counting(*shape))[key]
    new, left = [], host.size
    for _ in range(data.draw(st.integers(0, 3))):
        new.append(data.draw(st.sampled_from([n for n in range(1, left + 1) if left % n == 0])))
        left //= new[-1]
    expected = host.reshape(*new, -1)
    if np.shares_memory(expected, host):
        assert_holds(array.reshape(*new, -1), expected)
    else:
        with pytest.raises(ValueError, match="without a copy"):
            array.reshape(*new, -1)


@many
@given(st.data(), hnp.array_shapes(max_dims=4, max_side=4), st.sampled_from(["scalar", "host", "other", "itself"]))
def test_assignment_is_numpys_even_between_views_that_overlap(data, shape, origin):
    def window(whole, steps, starts, shape):
        return whole[tuple(slice(None, None, step) for step in steps)][
            tuple(slice(start, start + n) for start, n in zip(starts, shape, strict=True))
        ]

    def draw_window(shape):
        steps = [data.draw(st.sampled_from([1, 1, -1, 2, -2])) for _ in shape]
        return steps, [data.draw(st.integers(0, 1)) for _ in shape], shape

    host = counting(*[10] * len(shape))
    array = ab.asarray(host)
    into = draw_window(shape)
    out_of = draw_window([data.draw(st.sampled_from([n, n, 1])) for n in shape[::-1]])
    source = window(host, *out_of).T.copy()
    value = {"scalar": -5, "host": source, "other": ab.asarray(source), "itself": window(array, *out_of).T}[origin]
    window(array, *into)[...] = value
    window(host, *into)[...] = -5 if origin == "scalar" else source
    assert_holds(array, host)


@pytest.mark.parametrize("shape", [(37, 50), (16, 32), (100, 3), (3, 100), (5, 20, 33)])
def test_transposing_copies(shape):
    host = counting(*shape)
    assert_holds(ab.asarray(host).T.copy(), host.T)
    assert_holds(ab.asarray(host)[..., 1:].copy(), host[..., 1:])


@pytest.mark.needs("small-ints", "ieee-specials")
def test_a_copy_between_dtypes_converts_as_a_store_does():
    floats = ab.asarray(np.array([-1e20, -1.9, 0.0, 1.9, 300, np.nan], np.float32))
    assert ab.asarray(floats, ab.uint8).numpy().tolist() == [0, 0, 0, 1, 255, 0]
    assert ab.asarray(floats, ab.int32).numpy().tolist() == [-(2**31), -1, 0, 1, 300, 0]
    assert ab.asarray(floats, ab.bool_).numpy().tolist() == [True, True, False, True, True, True]
    assert ab.asarray(ab.asarray([-1, 300], ab.int32), ab.int8).numpy().tolist() == [-1, 44]
    assert ab.asarray(ab.asarray([True, False]), ab.float32).numpy().tolist() == [1, 0]


def test_an_element_is_a_view_and_a_number():
    array = ab.asarray(counting(4))
    element = array[-1]
    array[3] = 9
    assert (element.shape, element.item(), int(element), float(element), bool(array[0])) == ((), 9, 9, 9.0, False)
    assert [each.item() for each in array] == np.asarray(array).tolist() == [0, 1, 2, 9]


def test_copies_are_separate_and_moves_within_a_context_are_not_copies(device):
    array = ab.asarray(counting(3))
    copies = [array.copy(), copy.copy(array), copy.deepcopy(array), pickle.loads(pickle.dumps(array))]
    copies += [array.to(ab.Context(device)), array.to("cpu").to(ab.Context(device))]
    array[...] = 0
    for each in copies:
        assert_holds(each, counting(3))
    assert array.to(device) is ab.asarray(array) is array


def test_copy_to_and_from_the_host_gives_events():
    source, result = ab.pinned((4, 4), ab.int32), ab.pinned((4, 4), ab.int32)
    source[...] = counting(4, 4)
    array, other = ab.empty((4, 4), ab.int32), ab.empty((4, 4), ab.int32)
    with ab.Stream():
        ab.copy(array, source)
    ab.copy(other, array.T)
    with ab.Stream():
        ab.copy(result, other).synchronize()
    assert (result == source.T).all()
    ab.copy(result[::-1], other[0]).synchronize()
    assert (result == source[:, 0]).all()


@pytest.mark.parametrize(
    ("misuse", "builtin"),
    [
        (lambda a: a[3], IndexError),
        (lambda a: a[0, 0, 0], IndexError),
        (lambda a: a[..., ...], IndexError),
        (lambda a: a[[0, 1]], IndexError),
        (lambda a: a[True], IndexError),
        (lambda a: a[np.array(1.0)], IndexError),
        (lambda a: a[::0], ValueError),
        (lambda a: a[0.5:], TypeError),
        (lambda a: a.reshape(5), ValueError),
        (lambda a: a.reshape(-1, -1), ValueError),
        (lambda a: a.reshape(-2, -3), ValueError),
        (lambda a: a.item(), ValueError),
        (lambda a: len(a[0, 0]), TypeError),
        (lambda a: a.__setitem__(..., [1, 2, 3]), ValueError),
        (lambda a: a.__setitem__(..., a.T), ValueError),
        (lambda a: a.__setitem__(..., "text"), ValueError),
        (lambda a: a.__setitem__(..., 2**40), OverflowError),
        (lambda a: ab.asarray([[1], [1, 2]]), ValueError),
        (lambda a: ab.empty(-1, ab.int32), ValueError),
        (lambda a: ab.empty((2.0, 3), ab.int32), TypeError),
        (lambda a: ab.empty((0, 2**62, 2**62), ab.int32), ValueError),
        (lambda a: ab.empty((2**40, 2**20), ab.int32), MemoryError),
        (lambda a: ab.arange(0, 5, 0), ZeroDivisionError),
        (lambda a: ab.copy(np.zeros(2), a), ValueError),
        (lambda a: ab.copy(np.frombuffer(bytes(24), np.int32).reshape(3, 2), a), ValueError),
        (lambda a: ab.copy(np.zeros(2), np.zeros(2)), TypeError),
        (lambda a: ab.from_dlpack([1]), TypeError),
        (lambda a: a.export(), ValueError),
    ],
)
def test_a_misuse_points_at_its_line_and_changes_nothing(misuse, builtin):
    array = ab.asarray(counting(3, 2))
    with pytest.raises(ab.Error) as caught:
        misuse(array)
    assert isinstance(caught.value, builtin)
    assert caught.value.location.lineno == misuse.__code__.co_firstlineno
    assert_holds(array, counting(3, 2))


def test_a_released_array_shows_where_it_was_made_and_released():
    array = ab.asarray(counting(4))
    view, queued = array[1:], array.copy()
    view.release()
    array.release()
    for use in (array.numpy, view.copy, lambda: array[0], lambda: queued.__setitem__(..., array)):
        with pytest.raises(ab.ScopeError, match=r"(?s)ab\.asarray\(counting.*view\.release\(\)"):
            use()
    assert_holds(queued, counting(4))


def test_the_class_is_an_annotation():
    annotation = ab.Array[ab.float32]
    assert (typing.get_origin(annotation), typing.get_args(annotation)) == (ab.Array, (np.float32,))


def test_host_memory_can_be_imported_and_a_copy_exported():
    array = ab.from_dlpack(counting(3, 4)[::-1, 1:])
    assert_holds(array, counting(3, 4)[::-1, 1:])
    assert (np.from_dlpack(array, device="cpu", copy=True) == counting(3, 4)[::-1, 1:]).all()


@pytest.mark.needs("dlpack")
def test_an_export_shares_memory_that_outlives_the_array():
    class Relay:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    array = ab.asarray(counting(6))
    with ab.Stream():
        array[...] = array[::-1]
    shared = ab.from_dlpack(Relay(array[::2]))
    array[0] = 9
    array.release()
    del array
    gc.collect()
    ab.zeros(6, ab.int32)
    assert shared.numpy().tolist() == [9, 3, 1]


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_read_only_memory_stays_read_only(dtype):
    array = ab.from_dlpack(np.frombuffer(bytes(8), dtype))
    with pytest.raises(ValueError, match="read-only"):
        array[1:][...] = 1
    writable = array.copy()
    writable[1:] = 1
    assert (array.numpy().tolist(), writable.numpy().tolist()) == ([0, 0], [0, 1])


@pytest.mark.needs("dlpack")
def test_an_export_of_read_only_memory_is_read_only_or_a_copy():
    array = ab.from_dlpack(np.frombuffer(bytes(8), np.int32))
    assert flags_of(array.__dlpack__(max_version=(1, 0))) == READ_ONLY
    array.__dlpack__()  # The older form has no flags.
    with pytest.raises(BufferError):
        array.__dlpack__(copy=False)


def test_an_export_says_whether_it_is_a_copy(device):
    array, shares = ab.asarray(counting(3)), "dlpack" in device.capabilities
    assert flags_of(array.__dlpack__(max_version=(1, 0), copy=True)) == IS_COPIED
    assert flags_of(array.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=True)) == IS_COPIED
    assert flags_of(array.__dlpack__(max_version=(1, 0))) == (0 if shares else IS_COPIED)


def test_numpy_gets_a_copy_of_memory_that_it_cannot_share_unless_it_forbids_one(device):
    array = ab.asarray(counting(2, 3))
    on_host = array.__dlpack_device__()[0] == 1
    options = {} if on_host else {"device": "cpu"}
    assert np.from_dlpack(array.T, **options).tolist() == counting(2, 3).T.tolist()
    if not (on_host and "dlpack" in device.capabilities):
        with pytest.raises(BufferError):
            np.from_dlpack(array, copy=False, **options)


MASKED = np.ma.masked_equal(counting(3), 1)


@pytest.mark.parametrize(
    "use",
    [
        lambda a: ab.asarray(MASKED),
        lambda a: ab.asarray(MASKED, ab.float32),
        lambda a: ab.asarray([[counting(3)], [MASKED]]),
        lambda a: ab.from_dlpack(MASKED),
        lambda a: ab.full(3, MASKED),
        lambda a: a.__setitem__(..., MASKED),
        lambda a: a.__setitem__(0, np.ma.masked),
        lambda a: ab.copy(a, MASKED),
        lambda a: ab.copy(MASKED, a),
    ],
)
def test_a_mask_is_never_dropped(use):
    array = ab.ones(3, ab.int32)
    with pytest.raises(ab.Error, match=r"(?s)mask.*\.filled") as caught:
        use(array)
    assert caught.value.location.lineno == use.__code__.co_firstlineno
    assert (array.numpy().tolist(), MASKED.data.tolist()) == ([1, 1, 1], [0, 1, 2])


def test_a_masked_array_with_nothing_masked_is_its_data():
    assert_holds(ab.asarray(np.ma.masked_equal(counting(3), 7)), counting(3))
    assert ab.asarray(MASKED.filled(9)).numpy().tolist() == [0, 9, 2]
    assert_holds(ab.zeros_like(MASKED), np.zeros(3, np.int32))


def test_a_broadcast_source_is_assigned_as_in_numpy():
    array, row = ab.zeros((4, 2, 3), ab.int32), counting(2, 1, dtype=np.int8)
    for source in (np.broadcast_to(row, (4, 2, 3)), np.broadcast_to(row[1], (2, 3))):
        array[...] = source
        assert_holds(array, np.broadcast_to(source, array.shape).astype(np.int32))
    with pytest.raises(ValueError, match=r"shape \(5, 2, 3\)"):
        array[...] = np.broadcast_to(row, (5, 2, 3))


SHIFTS = [(np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:]), (np.s_[:], np.s_[::-1]), (np.s_[::2], np.s_[:50_000])]


@pytest.mark.needs("dlpack")
@pytest.mark.parametrize(("to", "source"), SHIFTS)
@pytest.mark.parametrize("owner", ["numpy", "array"])
@pytest.mark.parametrize("method", ["assign", "upload", "download"])
def test_host_memory_that_overlaps_an_array_is_read_first(owner, method, to, source):
    array, expected = ab.asarray(counting(100_000)), counting(100_000)
    if array.__dlpack_device__()[0] != 1:
        pytest.skip("the device copies host memory")
    host = expected.copy() if owner == "numpy" else np.from_dlpack(array)
    array = ab.from_dlpack(host) if owner == "numpy" else array
    expected[to] = expected[source].copy()
    if method == "assign":
        array[to] = host[source]
    elif method == "upload":
        ab.copy(array[to], host[source])
    else:
        ab.copy(host[to], array[source])
    assert_holds(array, expected)
