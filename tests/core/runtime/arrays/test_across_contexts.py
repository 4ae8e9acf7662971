"""Assigning an array of one context to an array of another."""

import numpy as np
import pytest
from runtime_rig import PlainDriver, increment, make_device, numbers

import anabranch as ab

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.mark.parametrize("spec", ["cpu", "sim"])
def test_it_follows_pending_work_and_broadcasts(spec):
    source, target = numbers(4, ab.Context(spec)), ab.zeros((2, 8), ab.int32)
    with ab.Stream(source.context):
        increment[4](source)
    target[:, ::2] = source[::-1]
    assert target.numpy().tolist() == [[4, 0, 3, 0, 2, 0, 1, 0]] * 2
    ab.copy(source, target[0, :4]).synchronize()
    assert source.numpy().tolist() == [4, 0, 3, 0]


@pytest.mark.parametrize("lacking", ["source", "target"])
def test_it_converts_as_within_a_context_even_if_one_device_lacks_the_other_dtype(lacking):
    without = {"source": {"source": ["small-ints"]}, "target": {"target": ["float64"]}}[lacking]
    here, there = (make_device(PlainDriver(), without=without.get(side, ())) for side in ("source", "target"))
    target = ab.empty(4, ab.uint8, device=there)
    target[...] = ab.asarray([-1.0, 2.7, 300.0, np.nan], device=here)
    assert target.numpy().tolist() == [0, 2, 255, 0]


def test_a_fault_or_a_wrong_shape_changes_nothing():
    source, target = numbers(device=ab.Context()), ab.zeros(8, ab.int32)
    with pytest.raises(ValueError, match="shape"):
        target[:3] = source
    increment[9](source)
    with pytest.raises(ab.KernelError):
        target[...] = source
    assert not target.numpy().any()


def test_a_flow_cannot_record_it():
    source, target = numbers(device=ab.Context()), numbers()
    with ab.flow(), pytest.raises(ab.ContextError):
        target[...] = source
