"""Kernels on JAX's arrays. test_frameworks.py runs this."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from runtime_rig import assign, increment

import anabranch as ab
from anabranch_conformance import assert_same


@pytest.fixture(params=["cpu", "sim"], autouse=True)
def device(request):
    with ab.device(request.param) as chosen:
        yield chosen


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.bool_, jnp.bfloat16])
def test_an_array_is_read_but_never_written(dtype):
    theirs, out = jnp.ones(4, dtype), np.zeros(4, dtype)
    assign[4](out, theirs)
    assert out.all()
    assign[4](out, np.zeros(4, dtype))
    with pytest.raises(ab.LaunchError, match=r"(?s)read-only.*pass ab\.asarray\(\.\.\.\)\.copy\(\)"):
        assign[4](theirs, out)
    with pytest.raises(ValueError, match="read-only"):
        ab.from_dlpack(theirs)[...] = 0
    assign[2](ours := ab.asarray(theirs).copy(), out)
    assert (np.asarray(theirs).tolist(), ours.numpy().tolist()) == ([1] * 4, [0, 0, 1, 1])


@pytest.mark.parametrize("dtype", [np.int32, np.float16, jnp.bfloat16, np.complex64])
def test_an_imported_array_can_go_back(dtype):
    ours = ab.from_dlpack(jnp.asarray(np.arange(3).astype(dtype)))
    back = jnp.from_dlpack(ours)
    assert (ours.dtype, back.dtype, back.tolist()) == (dtype, dtype, [0, 1, 2])


def test_a_dtype_that_dlpack_cannot_carry_can_be_assigned():
    ours = ab.zeros(2, ab.float32)
    ours[...] = jnp.full(2, 1.5, jnp.float8_e4m3fn)
    assert ours.numpy().tolist() == [1.5, 1.5]


def test_a_launch_names_a_dtype_that_dlpack_cannot_carry():
    with pytest.raises(ab.UnsupportedError, match="float8_e4m3fn"):
        increment[2](jnp.full(2, 1.5, jnp.float8_e4m3fn))


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.grad])
@pytest.mark.parametrize(
    "use",
    [
        lambda x: increment[1](x),
        lambda x: ab.asarray(x),
        lambda x: ab.from_dlpack(x),
        lambda x: ab.algorithms.sum(x),
        lambda x: ab.zeros(1).__setitem__(..., x),
    ],
)
def test_a_tracer_is_refused_as_what_it_is(transform, use):
    with pytest.raises(ab.Error, match=r"(?s)JAX tracer.*jax\.pure_callback") as caught:
        transform(use)(jnp.ones(1))
    assert (caught.value.location.filename, caught.value.location.lineno) == (__file__, use.__code__.co_firstlineno)


def test_the_hint_for_a_tracer_works(device):
    def copied(x):
        with device:
            assign[len(x)](out := np.empty_like(x), x)
        return out

    traced = jax.jit(lambda x: jax.pure_callback(copied, jax.ShapeDtypeStruct(x.shape, x.dtype), x + 1) * 2)
    assert traced(jnp.arange(3.0)).tolist() == [2, 4, 6]


def test_assert_same_takes_arrays_as_a_launch_does():
    assert_same(assign, 4, np.zeros(4, np.float32), jnp.ones(4), devices=["cpu", "sim"])
    with pytest.raises(ab.LaunchError, match="read-only"):
        assert_same(increment, 4, jnp.ones(4), devices=["cpu", "sim"])
