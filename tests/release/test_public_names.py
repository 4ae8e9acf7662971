"""What a release promises to keep does not change by accident."""

import pickle
import traceback

import public_names
import pytest

import anabranch as ab


def test_the_public_names_and_signatures_are_those_on_record():
    advice = "if the change is meant and breaks no user, run: python tests/release/public_names.py"
    assert public_names.describe().splitlines() == public_names.STORED.read_text("utf-8").splitlines(), advice


def test_completion_offers_only_public_names():
    assert {name for name in dir(ab) if not name.startswith("__")} == {*ab.__all__, "spi"} - {"__version__"}


@pytest.mark.parametrize("kind", [ab.Error, ab.KernelError, ab.NestedFlowError, ab.ModuleError.also(KeyError)])
def test_an_error_goes_by_its_public_name(kind):
    error = kind("wrong")
    assert traceback.format_exception_only(error)[0].startswith(f"anabranch.{kind.__name__}: wrong")
    assert type(pickle.loads(pickle.dumps(error))) is kind
