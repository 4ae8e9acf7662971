"""Mistakes that would otherwise pass in silence, or raise an error from deep inside."""

import copy
import pickle
import sys

import pytest
from runtime_rig import numbers

import anabranch as ab

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.mark.parametrize("make", [ab.Context, ab.Stream, ab.Event, ab.flow, ab.scope])
@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_what_stands_for_a_driver_object_is_neither_pickled_nor_copied(make, duplicate):
    with pytest.raises(TypeError, match="export") as caught:
        duplicate(make())
    assert (caught.value.code, caught.value.location.filename) == ("not-picklable", __file__)


def test_an_element_is_not_silently_unequal_to_its_value():
    a = numbers()
    for compare in (lambda: a[0] == 0, lambda: a[0] != 0.0):
        with pytest.raises(TypeError, match=r"\.item\(\)"):
            compare()
    assert a in [None, numbers(), a]
    assert {a: 1}[a] == 1


@pytest.mark.parametrize("shape", [sys.maxsize // 16, (1 << 40, 1 << 40)])
def test_pinned_memory_can_run_out(shape):
    with pytest.raises(ab.OutOfMemoryError):
        ab.pinned(shape)


@pytest.mark.parametrize("kind", [ab.Error, ab.ModuleError, ab.ScopeError, ab.KernelError])
@pytest.mark.parametrize("builtin", [TimeoutError, FileNotFoundError, IndexError, MemoryError])
def test_an_error_that_is_also_a_builtin_can_be_pickled(kind, builtin):
    error = kind.also(builtin)("it failed", code="some-code")
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), str(restored)) == (type(error), str(error))


def test_an_error_holds_nothing_that_a_terminal_would_act_on():
    error = ab.Error("a\x1b[2Jb\u202e\udc80", note="größe\x07")
    error.add_note("\x9b0m")
    assert str(error).startswith("a\ufffd[2Jb\ufffd\ufffd [error]")
    assert str(error).endswith("note: größe\ufffd")
    assert error.__notes__ == ["\ufffd0m"]
