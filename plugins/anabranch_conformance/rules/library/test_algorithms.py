"""ab.algorithms gives NumPy's results, and with `out=` it neither waits nor reads back."""

import functools
import itertools
import operator
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anabranch as ab
from anabranch_conformance.samples import Buffer, View
from anabranch_conformance.support.capabilities import DTYPES, INTEGERS, require_dtypes

pytestmark = pytest.mark.usefixtures("device")
some = settings(max_examples=max(settings.default.max_examples // 3, 1))

# Either side of each length at which an algorithm changes its shape, or needs one more chunk.
LENGTHS = (0, 1, 2, 31, 33, 64, 65, 256, 257, 1023, 1792, 1793, 4097, 9001)
SHAPES = ((), (0, 3), (3, 0), (1, 1), (5, 3), (3, 300), (300, 3), (130, 17), (17, 70), (2, 67, 19), (3, 2, 4, 5))
REDUCTIONS = ("sum", "min", "max", "argmin", "argmax")
seeds = st.integers(0, 99)


def lines(dtype, fills=("edges", "small", "wide", "runs")):
    return st.builds(
        Buffer, st.just(dtype), st.sampled_from(LENGTHS).map(lambda n: (n,)), st.sampled_from(fills), seeds
    )


@st.composite
def views(draw):
    """Views of int32, which every device has, with any steps and either order."""
    shape = draw(st.sampled_from(SHAPES))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    buffer = Buffer("int32", tuple(n * abs(step) for n, step in zip(shape, steps, strict=True)), "small", draw(seeds))
    return View(buffer, tuple(slice(None, None, step) for step in steps), draw(st.booleans()))


def both(view):
    host = view.buffer.build()
    return view.of(host), view.of(ab.asarray(host))


def axes_of(array):
    return st.sampled_from([None, *range(-array.ndim, array.ndim)])


def on_device(array):
    """Returns a result as the current device holds it: NumPy's 64-bit defaults narrow where there are none."""
    array = np.asarray(array)
    needed = "float64" if array.dtype.kind == "f" else "int64"
    is_held = array.dtype.itemsize < 8 or needed in ab.current_device().capabilities
    return array if is_held else array.astype(f"{array.dtype.kind}4")


def assert_same(got, want):
    assert isinstance(got, ab.Array)
    np.testing.assert_array_equal(got.numpy(), on_device(want), strict=True)


def assert_same_bits(got, want):
    assert_same(got, want)
    assert got.numpy().tobytes() == on_device(want).tobytes()


def compare(name, host, array, **options):
    """Asserts that the algorithm and NumPy give the same result, or an error of the same class."""
    stable = {"stable": True} if "sort" in name else {}
    try:
        want = getattr(np, name)(host, **options, **stable)
    except ValueError as refusal:
        with pytest.raises(type(refusal)) as caught:
            getattr(ab.algorithms, name)(array, **options)
        assert caught.value.location.filename == __file__
    else:
        assert_same(getattr(ab.algorithms, name)(array, **options), want)


def whole(buffer):
    """Returns whole numbers, for which a float sum is exact in any order."""
    host = buffer.build()
    return np.clip(np.nan_to_num(host), -99, 99).round() if host.dtype.kind == "f" else host


@pytest.mark.parametrize("dtype", DTYPES)
@some
@given(data=st.data())
def test_extremes_of_each_dtype(device, dtype, data):
    require_dtypes(device, dtype)
    host = data.draw(lines(dtype)).build()
    if "ieee-specials" not in device.capabilities:
        host = np.nan_to_num(host)
    for name in ("min", "max", "argmin", "argmax"):
        compare(name, host, ab.asarray(host))


@pytest.mark.parametrize("dtype", DTYPES)
@some
@given(data=st.data())
def test_sums_of_each_dtype(device, dtype, data):
    require_dtypes(device, dtype)
    host = whole(data.draw(lines(dtype)))
    for name in ("sum", "cumsum"):
        compare(name, host, ab.asarray(host))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("length", "fill"), [(200, "edges"), (2100, "edges"), (4200, "wide")])
def test_sorting_each_dtype_is_stable_and_keeps_every_bit(device, dtype, length, fill):
    require_dtypes(device, dtype)
    host = Buffer(dtype, (length,), fill, 0).build()
    if host.dtype.kind == "f":
        host[::37] = -np.nan
    assert_same_bits(ab.algorithms.sort(ab.asarray(host)), np.sort(host, stable=True))
    assert_same(ab.algorithms.argsort(ab.asarray(host)), np.argsort(host, stable=True))


@pytest.mark.parametrize("name", [*REDUCTIONS, "cumsum", "sort", "argsort"])
@given(view=views(), data=st.data())
def test_any_axis_of_any_view(name, view, data):
    host, array = both(view)
    options = {"keepdims": data.draw(st.booleans())} if name in REDUCTIONS else {}
    compare(name, host, array, axis=data.draw(axes_of(host)), **options)


@given(view=views(), data=st.data())
def test_several_axes_at_once(view, data):
    host, array = both(view)
    axes = tuple(data.draw(st.permutations(range(host.ndim)))[: data.draw(st.integers(0, host.ndim))])
    for name in ("sum", "max"):
        compare(name, host, array, axis=axes)


@pytest.mark.needs("ieee-specials")
@pytest.mark.parametrize("length", [5, 5000])
@pytest.mark.parametrize("special", [np.nan, -np.nan, np.inf, -np.inf])
def test_special_floats_are_found_wherever_they_are(length, special):
    for at in (0, length // 2, length - 1):
        host = np.ones(length, np.float32)
        host[at] = host[-1] = special
        for name in (*REDUCTIONS, "cumsum"):
            compare(name, host, ab.asarray(host))


@pytest.mark.needs("ieee-specials")
@pytest.mark.parametrize("length", [2, 5000])
def test_signed_zeros(length):
    negative = np.full(length, -0.0, np.float32)
    assert_same_bits(ab.algorithms.sum(negative), np.sum(negative))
    assert_same_bits(ab.algorithms.cumsum(negative), np.cumsum(negative))
    assert_same_bits(ab.algorithms.max(negative), np.float32(-0.0))
    for mixed in (np.resize(np.float32([0.0, -0.0]), length), np.resize(np.float32([-0.0, 0.0]), length)):
        assert_same_bits(ab.algorithms.min(mixed), np.float32(-0.0))
        assert_same_bits(ab.algorithms.max(mixed), np.float32(0.0))
        assert ab.algorithms.argmin(mixed).item() == ab.algorithms.argmax(mixed).item() == 0


def test_long_input_crosses_every_level():
    host = np.random.default_rng(0).integers(0, 1000, 140_001, np.int32)
    array = ab.asarray(host)
    for name in (*REDUCTIONS, "cumsum", "bincount"):
        compare(name, host, array)
    compare("cumsum", host[1:].reshape(-1, 20), array[1:].reshape(-1, 20), axis=0)
    assert_same(ab.algorithms.compress(array, array), host[host != 0])


def test_float_sums_are_accurate_and_repeatable():
    host = np.random.default_rng(0).random(50_000, np.float32)
    labels = (host * 7).astype(np.int32)
    for run, want in [
        (lambda: ab.algorithms.sum(host), np.sum(host, dtype=np.float64)),
        (lambda: ab.algorithms.cumsum(host), np.cumsum(host, dtype=np.float64)),
        (lambda: ab.algorithms.bincount(labels[:5000], host[:5000]), np.bincount(labels[:5000], host[:5000])),
    ]:
        first = run().numpy()
        np.testing.assert_allclose(first, want, rtol=5e-6)
        assert_same_bits(run(), first)


@pytest.mark.needs("int64", "float64", "small-ints")
def test_dtype_and_a_wider_out_choose_the_arithmetic():
    bytes_, floats = np.full(300, 200, np.uint8), np.float32([2**24, 1, 1, 1])
    compare("sum", bytes_, bytes_, dtype=np.uint8)
    compare("cumsum", bytes_, bytes_, dtype=np.int16)
    compare("sum", floats / 2, floats / 2, dtype=np.int64)
    assert ab.algorithms.sum(floats, out=ab.empty((), ab.float64)).item() == 2**24 + 3
    assert ab.algorithms.sum(bytes_, out=ab.empty((), ab.int32)).item() == 60_000


def compose(first, second):
    """Composes two maps x -> scale * x + shift modulo 251, each packed in one number. It is not commutative."""
    assert min(first, second) >> 8, "only values made from the data may be combined"
    scale = second >> 8
    return ((first >> 8) * scale % 251) << 8 | ((first & 255) * scale + (second & 255)) % 251


def maps(shape, seed):
    random = np.random.default_rng(seed)
    return random.integers(1, 251, shape, np.int32) << 8 | random.integers(0, 251, shape, np.int32)


@given(st.sampled_from([(n,) for n in LENGTHS] + [(130, 17), (3, 300), (0, 3)]), seeds, st.integers(-1, 0))
def test_reduce_and_scan_keep_the_order(shape, seed, axis):
    host, initial = maps(shape, seed), 7 << 8 | 3
    ordered = np.frompyfunc(compose, 2, 1)
    total = np.asarray(ordered.reduce(host.astype(object), axis, initial=initial), np.int32)
    assert_same(ab.algorithms.reduce(compose, ab.asarray(host), initial, axis), total)
    assert_same(ab.algorithms.scan(compose, host, axis), ordered.accumulate(host.astype(object), axis).astype(np.int32))


def test_reduce_and_scan_flatten_in_row_major_order():
    host = maps((9, 11), 0)
    flat, array = host.T.reshape(-1).tolist(), ab.asarray(host).T
    assert ab.algorithms.reduce(compose, array, 256).item() == functools.reduce(compose, flat, 256)
    assert ab.algorithms.scan(compose, array).numpy().tolist() == list(itertools.accumulate(flat, compose))


@pytest.mark.parametrize("dtype", DTYPES)
def test_reduce_and_scan_of_each_dtype(device, dtype):
    require_dtypes(device, dtype)
    host = Buffer(dtype, (2000,), "wide", 0).build()
    assert_same(ab.algorithms.reduce(np.maximum, host, host[0]), host.max())
    assert_same(ab.algorithms.scan(np.maximum, host), np.maximum.accumulate(host))


def test_the_initial_value_counts_once_and_is_promoted():
    ones = ab.ones(5000, ab.int32)
    assert_same(ab.algorithms.reduce(operator.add, ones, 10), np.int32(5010))
    assert_same(ab.algorithms.reduce(lambda a, b: a + b, ones, 0.5), np.float64(5000.5))
    total = ab.asarray(np.int32(1))
    with ab.flow() as flow:
        ab.algorithms.reduce(operator.add, ones, total, out=total)
    flow.replay(2)
    assert total.item() == 15_001


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_bincount_of_each_dtype(device, dtype):
    require_dtypes(device, dtype)
    host = np.random.default_rng(0).integers(0, 128, 3000).astype(dtype)
    assert_same(ab.algorithms.bincount(host), np.bincount(host.astype(np.int64)))


@some
@given(st.sampled_from(LENGTHS), st.sampled_from([1, 3, 256, 5000]), st.integers(0, 300), seeds)
def test_bincount(length, bins, minlength, seed):
    random = np.random.default_rng(seed)
    host, weights = random.integers(0, bins, length, np.int32), random.integers(-9, 9, length).astype(np.float32)
    assert_same(ab.algorithms.bincount(ab.asarray(host)[::-1], minlength=minlength), np.bincount(host, None, minlength))
    want = np.bincount(host, weights, minlength).astype(np.float64)
    assert_same(ab.algorithms.bincount(host, ab.asarray(weights), minlength), want)


@pytest.mark.parametrize("dtype", DTYPES)
def test_compress_of_each_dtype(device, dtype):
    require_dtypes(device, dtype)
    host = Buffer(dtype, (4000,), "edges" if "ieee-specials" in device.capabilities else "small", 0).build()
    assert_same_bits(ab.algorithms.compress(host, host), np.compress(host, host))


@given(views(), st.sampled_from([0.0, 0.5, 1.0]), st.integers(-2, 2), st.data())
def test_compress_along_any_axis(view, share, spare, data):
    host, array = both(view)
    axis = data.draw(axes_of(host))
    length = host.size if axis is None else host.shape[axis]
    condition = np.random.default_rng(view.buffer.seed).random(max(length + spare, 0)) < share
    condition[length:] = False
    assert_same(ab.algorithms.compress(condition, array, axis), np.compress(condition, host, axis))


@pytest.mark.parametrize("shape", [(3000,), (40, 3)])
def test_compress_fills_the_front_of_out_and_counts(shape):
    host = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    condition, array, count = np.arange(len(host)) % 3 == 1, ab.asarray(host), ab.empty((), ab.int32)
    assert ab.algorithms.compress(condition, array, 0, array, count=count) is array
    assert count.item() == condition.sum()
    assert_same(array, np.concatenate([host[condition], host[count.item() :]]))


@pytest.mark.parametrize("name", ["cumsum", "sort", "argsort"])
@pytest.mark.parametrize("target", [np.s_[:600], np.s_[5:605], np.s_[599::-1], np.s_[::2]])
def test_out_may_overlap_the_input(name, target):
    host = Buffer("int32", (1200,), "shuffled", 0).build()
    array = ab.asarray(host)
    out = array[target]
    assert getattr(ab.algorithms, name)(array[:600], out=out) is out
    host[target] = getattr(np, name)(host[:600])
    assert_same(array, host)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_may_overwrite_its_input(name):
    host = Buffer("int32", (20, 20), "shuffled", 0).build()
    array = ab.asarray(host)
    getattr(ab.algorithms, name)(array, 0, out=array[:, 3])
    host[:, 3] = getattr(np, name)(host, 0)
    assert_same(array, host)


def test_everything_replays_on_new_data():
    size, bins = 2100, 50
    x, count, library = ab.zeros(size, ab.int32), ab.empty((), ab.int32), ab.algorithms
    outs = {name: ab.empty((), ab.int32) for name in (*REDUCTIONS, "reduce")}
    outs |= {name: ab.empty(size, ab.int32) for name in ("cumsum", "sort", "argsort", "scan", "compress")}
    outs |= {"bincount": ab.empty(bins, ab.int32), "weighed": ab.empty(bins, ab.float32)}
    with ab.flow(run=False) as flow:
        for name in (*REDUCTIONS, "cumsum", "sort", "argsort", "bincount"):
            getattr(library, name)(x, out=outs[name])
        library.reduce(operator.add, x, 5, out=outs["reduce"])
        library.scan(max, x, out=outs["scan"])
        library.bincount(x, x, out=outs["weighed"])
        library.compress(x, x, out=outs["compress"], count=count)
    for seed in range(2):
        x[...] = host = np.random.default_rng(seed).integers(0, bins, size, np.int32)
        flow.replay()
        want = {name: getattr(np, name)(host) for name in (*REDUCTIONS, "cumsum", "sort", "bincount")}
        want |= {"argsort": np.argsort(host, stable=True), "scan": np.maximum.accumulate(host)}
        want |= {"reduce": host.sum() + 5, "weighed": np.bincount(host, host)}
        for name, values in want.items():
            np.testing.assert_array_equal(outs[name].numpy(), values, name)
        assert_same(outs["compress"][: count.item()], host[host != 0])


def numbers(*values):
    return ab.asarray(values, ab.int32)


def output(*shape):
    return ab.empty(shape, ab.int32)


FAULTS = {
    "too great": (lambda: ab.algorithms.bincount(numbers(1, 4), out=output(4)), (4, 4)),
    "negative": (lambda: ab.algorithms.bincount(numbers(-1, 2), out=output(3000)), (-1, 3000)),
    "no bins": (lambda: ab.algorithms.bincount(numbers(0), out=output(0)), (0, 0)),
    "weighed": (lambda: ab.algorithms.bincount(numbers(1, 17, 1), numbers(1, 2, 3), out=output(4)), (17, 4)),
    "no room": (lambda: ab.algorithms.compress(numbers(1, 1, 1), numbers(1, 2, 3), out=output(2)), (3, 2)),
    "none at all": (lambda: ab.algorithms.compress(numbers(1), numbers(1), out=output(0)), (1, 0)),
    "no rows": (lambda: ab.algorithms.compress(numbers(1, 1), numbers([1], [2]), 0, output(1, 1)), (2, 1)),
    "beyond": (lambda: ab.algorithms.compress(numbers(0, 0, 1), numbers(1, 2), out=output(2)), (2,)),
}


@pytest.mark.parametrize("case", FAULTS)
def test_what_does_not_fit_is_a_fault_at_the_call(case):
    call, values = FAULTS[case]
    call()
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert caught.value.values == values
    assert caught.value.location[:2] == (__file__, call.__code__.co_firstlineno)
    assert not hasattr(caught.value, "__notes__")


REFUSALS = [
    (lambda x: ab.algorithms.sum(x, 1), np.exceptions.AxisError, "bad-axis"),
    (lambda x: ab.algorithms.sum(x, (0, -1)), ValueError, "bad-axis"),
    (lambda x: ab.algorithms.argmin(x, (0,)), TypeError, "bad-axis"),
    (lambda x: ab.algorithms.cumsum(x, 0.0), TypeError, "bad-axis"),
    (lambda x: ab.algorithms.sort(x[0]), np.exceptions.AxisError, "bad-axis"),
    (lambda x: ab.algorithms.sort(x, kind="bubble"), ValueError, "bad-argument"),
    (lambda x: ab.algorithms.max(x[:0]), ValueError, "empty-reduction"),
    (lambda x: ab.algorithms.sum(x, out=x), ValueError, "bad-out"),
    (lambda x: ab.algorithms.sort(x, out=np.empty(3, np.int32)), TypeError, "bad-out"),
    (lambda x: ab.algorithms.argsort(x, out=ab.empty(3, ab.float32)), TypeError, "bad-out"),
    (lambda x: ab.algorithms.max(np.ones(3, np.complex64)), TypeError, "unsupported-dtype"),
    (lambda x: ab.algorithms.sum(np.ma.array(np.int32([1, 2]), mask=[0, 1])), TypeError, "bad-data"),
    (lambda x: ab.algorithms.reduce(x, operator.add, 0), TypeError, "bad-argument"),
    (lambda x: ab.algorithms.reduce(operator.add, x, x), ValueError, "bad-argument"),
    (lambda x: ab.algorithms.reduce(operator.add, x, 2**40), OverflowError, "bad-data"),
    (lambda x: ab.algorithms.scan(abs, x), ab.CompileError, "bad-call"),
    (lambda x: ab.algorithms.scan(divmod, x), ab.CompileError, "bad-operand"),
    (lambda x: ab.algorithms.scan(lambda a, b: {a, b}, x), ab.CompileError, "unsupported-syntax"),
    (lambda x: ab.algorithms.bincount(x), ValueError, "bad-argument"),
    (lambda x: ab.algorithms.bincount(np.float32([1])), TypeError, "bad-argument"),
    (lambda x: ab.algorithms.bincount(x[None]), ValueError, "bad-argument"),
    (lambda x: ab.algorithms.bincount(x[:2], x), ValueError, "bad-argument"),
    (lambda x: ab.algorithms.bincount(x[:2], minlength=-1), ValueError, "bad-argument"),
    (lambda x: ab.algorithms.bincount(x[:2], minlength=9, out=output(5)), ValueError, "bad-out"),
    (lambda x: ab.algorithms.compress(x[None], x), ValueError, "bad-argument"),
    (lambda x: ab.algorithms.compress(x, x[:2]), IndexError, "bad-argument"),
    (lambda x: ab.algorithms.compress(x, x, out=output(3, 1)), ValueError, "bad-out"),
    (lambda x: ab.algorithms.compress(x, x, count=output(1)), ValueError, "bad-out"),
    (lambda x: ab.algorithms.sum(x, out=ab.empty((), ab.int32, device=ab.Context())), RuntimeError, "mixed-contexts"),
]


@pytest.mark.parametrize(("call", "kind", "code"), REFUSALS)
def test_a_mistake_is_an_error_at_the_call(call, kind, code):
    with pytest.raises(kind) as caught:
        call(numbers(1, 2, -3))
    assert caught.value.code == code
    assert caught.value.location[:2] == (__file__, call.__code__.co_firstlineno)


def test_a_fault_in_the_function_points_into_it():
    ab.algorithms.scan(compose, numbers(256, 0))
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert "assert min(first, second)" in caught.value.location.render()
    assert sys._getframe().f_code.co_firstlineno + 1 in [place.lineno for _, place in caught.value.related]


@pytest.mark.parametrize(
    "call",
    [ab.algorithms.bincount, lambda x: ab.algorithms.compress(x, x), lambda x: ab.algorithms.sum(np.int32([1]))],
)
def test_a_flow_refuses_what_it_could_not_replay(call):
    x = numbers(1, 2)
    with pytest.raises(ab.FlowError), ab.flow():
        call(x)


def test_host_data_is_read_before_the_call_returns():
    host = np.ones(100_000, np.int32)
    totals = [ab.algorithms.sum(host), ab.algorithms.sum(host, out=output())]
    host[...] = 0
    assert [total.item() for total in totals] == [100_000, 100_000]
    assert ab.algorithms.sum(np.array([5, 258], ">i4")).item() == 263


def test_results_belong_to_the_context_of_the_input(device):
    context = ab.Context(device)
    x = ab.asarray(np.int32([3, 0, 2]), device=context)
    results = [ab.algorithms.argsort(x), ab.algorithms.compress([1, 0], x), ab.algorithms.reduce(min, x, 1)]
    assert all(result.context is context for result in results)
    assert [result.numpy().tolist() for result in results] == [[1, 2, 0], [3], 0]
    context.close()
