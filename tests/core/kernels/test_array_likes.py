"""A launch takes whatever offers NumPy an array, and never writes to a copy of it."""

import array
import functools

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance import assert_same


@pytest.fixture(params=["cpu", "sim"], autouse=True)
def device(request):
    with ab.device(request.param):
        yield


@ab.kernel
def double(target, source):
    target[ab.index()] = 2 * source[ab.index()]


class Viewing:
    def __init__(self, values=(1.0, 2.0)):
        self.values, self.calls = np.asanyarray(values), 0

    def __array__(self, dtype=None, copy=None):
        self.calls += 1
        return self.values[...]


class Copying(Viewing):
    """It copies even when it is asked not to."""

    def __array__(self, dtype=None, copy=None):
        return super().__array__().copy()


class Interface:
    def __init__(self):
        self.values = np.array([1.0, 2.0])
        self.__array_interface__ = self.values.__array_interface__


class Packed(Copying):
    """Like Arrow's bools, which DLPack cannot describe."""

    def __dlpack__(self, **_options):
        raise TypeError("bit-packed")

    def __dlpack_device__(self):
        return 1, 0


WRITABLE = [Viewing, Interface, lambda: array.array("d", [1, 2]), lambda: memoryview(np.array([1.0, 0, 2.0]))[::2]]
READ_ONLY = [Copying, Packed, lambda: memoryview(np.array([1.0, 2.0])).toreadonly()]


@pytest.mark.parametrize("make", WRITABLE)
def test_a_writable_view_is_updated_in_place(make):
    theirs = make()
    for _ in range(2):
        double[2](theirs, theirs)
    assert np.asarray(theirs).tolist() == [4, 8]


@pytest.mark.parametrize("make", READ_ONLY)
def test_anything_else_is_read_but_not_written(make):
    theirs, out = make(), np.zeros(2)
    double[2](out, theirs)
    assert out.tolist() == [2, 4]
    double[2](out, np.ones(2))  # Its launcher would fit a writable copy.
    with pytest.raises(ab.LaunchError, match=r"(?s)writes to target.*ab\.asarray\(\.\.\.\)\.copy\(\)"):
        double[2](theirs, out)
    double[2](ours := ab.asarray(theirs).copy(), theirs)
    assert ours.numpy().tolist() == [2, 4]


def test_assert_same_works_on_copies_of_them():
    for make in WRITABLE:
        assert_same(double, 2, theirs := make(), theirs, devices=["cpu", "sim"])
        assert np.asarray(theirs).tolist() == [1, 2]
    with pytest.raises(ab.LaunchError, match="read-only"):
        assert_same(double, 2, Copying(), np.ones(2), devices=["cpu", "sim"])


def test_what_is_only_read_is_converted_once():
    double[2](np.zeros(2), theirs := Copying())
    assert theirs.calls == 1


def test_a_write_to_pandas_data_is_made_or_refused():
    """Which of the two depends on pandas' copy-on-write."""
    pandas = needs.module("pandas")
    kinds = (pandas.Series, functools.partial(pandas.Series, dtype="category"), pandas.array)
    for series in (kind([1.0, 2.0]) for kind in kinds):
        double[2](out := np.zeros(2), series)
        try:
            double[2](series, out)
        except ab.LaunchError as error:
            outcome = error.code
        else:
            outcome = series.tolist()
        assert out.tolist() == [2, 4]
        assert outcome in ("read-only-argument", [4, 8])


def test_an_index_is_never_written():
    with pytest.raises(ab.LaunchError, match="read-only"):
        double[2](needs.module("pandas").RangeIndex(2), np.ones(2))


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (Viewing(np.ma.array([1.0, 2.0], mask=[0, 1])), "argument-type"),
        (Viewing(["a", "b"]), "unsupported-dtype"),
        (np.float32, "argument-type"),
    ],
)
def test_what_a_kernel_cannot_take_is_refused(value, code):
    with pytest.raises(ab.Error) as caught:
        double[2](np.zeros(2), value)
    assert (caught.value.code, caught.value.location.filename) == (code, __file__)
