"""Complex numbers, against NumPy."""

import itertools

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.complex_numbers import from_parts, grid_of, hard_numbers, run_both, worst_error

pytestmark = pytest.mark.usefixtures("device")


def test_exact_operators_give_numpys_results_and_its_signs_of_zero(device):
    """Those signs choose the side of a branch cut."""

    def operators(z, w, x):
        return z * w, x * z, z / -4, 1 - x * z, x + 1j * x, z - w, z.conjugate(), z == w

    numbers = grid_of([0.0, -0.0, 1.5, -2])
    columns = map(np.array, zip(*itertools.product(numbers, numbers, np.float32([0, 3, -1])), strict=True))
    got, expected = run_both(operators, *columns)
    np.testing.assert_array_equal(got, expected)
    if "ieee-specials" in device.capabilities:
        np.testing.assert_array_equal(np.signbit(got.view(np.float32)), np.signbit(expected.view(np.float32)))


@pytest.mark.needs("ieee-specials")
def test_functions_keep_their_range_and_their_branch_cuts():
    """A device's own functions may be 16 ULP out, and a formula uses several."""

    def functions(z):
        return np.exp(z), np.log(z), np.sqrt(z), abs(z), z.conjugate() / z

    z = hard_numbers(np.complex64)
    got, _ = run_both(functions, z)
    with np.errstate(all="ignore"):
        exact = functions(z.astype(complex))
    for row, results in enumerate(got):
        error, at = worst_error(results, exact[row])
        assert error <= 32, f"result {row} of {z[at]} is {results[at]}, not {exact[row][at]}"


def test_complex_arguments_memory_and_groups():
    @ab.kernel(group=4)
    def mix(z, weak, strong, declared: ab.complex64, held: complex, out, totals):
        i = ab.index()
        tile, own = ab.shared(4, z.dtype), ab.private((2, 2), np.complex64)
        tile[ab.local_index()] = z[i]
        own[0, 1], own[1, 1] = i, z[i] * weak
        ab.barrier()
        out[i, 0], out[i, 1] = tile[3 - ab.local_index()], own[i % 2, 1]
        out[i, 2], out[i, 3] = ab.group_sum(z[i]), strong + declared * held
        ab.atomic_add(totals, i % 2, z[i])

    z = from_parts(np.arange(16), np.arange(16) ** 2)[::-2]
    out, totals = np.zeros((4, 8), np.complex64).T, np.ones(2, np.complex64)
    mix[8](z, 2 - 1j, np.complex64(3j), 2, np.array(1 + 1j, np.complex64), out, totals)
    groups = z.reshape(2, 4)
    assert out[:, 0].tolist() == groups[:, ::-1].ravel().tolist()
    assert out[:, 1].tolist() == [z[i] * (2 - 1j) if i % 2 else i for i in range(8)]
    assert out[:, 2].tolist() == groups.sum(axis=1).repeat(4).tolist()
    assert out[:, 3].tolist() == [2 + 5j] * 8
    assert totals.tolist() == [1 + z[::2].sum(), 1 + z[1::2].sum()]
