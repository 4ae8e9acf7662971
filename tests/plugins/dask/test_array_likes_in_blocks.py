"""`map_blocks` takes what a launch takes."""

import array
import dataclasses

import dask.array as da

import anabranch as ab
from anabranch_dask import map_blocks


@dataclasses.dataclass(frozen=True)
class Inputs:
    x: object
    factors: object


@ab.kernel
def scale(inputs, out):
    out[ab.index()] = inputs.x[ab.index()] * inputs.factors[1]


def test_a_dataclass_of_a_dask_array_and_an_array_like():
    result = map_blocks(scale, Inputs(da.ones(4, chunks=2), array.array("d", [2, 3])), dtype=float, device="cpu")
    assert result.compute(scheduler="synchronous").tolist() == [3] * 4
